"""Removing the least useful leaves of a BPE vocabulary. A leaf is a token that no other is made of.

The method follows Purason and others, arXiv 2512.03989.
"""

import heapq
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.errors import InputError
from korlab.learning import Vocabulary
from korlab.tokenization import Tokenizer, by_id, dump, merged, portable_files, ranks_of


def pruned(vocabulary: Vocabulary, uses: NDArray[np.int64], size: int) -> Tokenizer:
    """Return the tokenizer with `size` entries. `uses` counts each id in the corpus."""
    base, model = vocabulary.base, vocabulary.data["model"]
    if base.kind != "BPE":
        raise InputError(f"{base.name} is a {base.kind} tokenizer; only BPE can be pruned.")
    if base.prefix or model.get("end_of_word_suffix"):
        raise InputError(f"{base.name} marks parts of words, and such a BPE cannot be pruned.")
    kept = _survivors(vocabulary, uses, size)
    new_ids = {old: new for new, old in enumerate(sorted(kept))}
    vocab = {token: new_ids[old] for token, old in vocabulary.ids.items() if old in kept}
    data = _renumbered({**vocabulary.data, "model": None}, new_ids)
    data["model"] = model | {
        "vocab": by_id(vocab),
        "merges": [[a, b] for a, b in vocabulary.merges if {a, b, a + b} <= vocab.keys()],
    }
    files = portable_files(base)
    files.pop("new_tokens.jsonl", None)  # these two list the old ids
    files.pop("added_tokens.json", None)
    config = json.loads(files["tokenizer_config.json"])
    if added := config.get("added_tokens_decoder"):
        config["added_tokens_decoder"] = {str(new_ids[int(i)]): t for i, t in added.items()}
    files["tokenizer_config.json"] = json.dumps(config, ensure_ascii=False, indent=1) + "\n"
    files["old_to_new.json"] = dump([new_ids.get(old) for old in range(base.vocab_size)]) + "\n"
    return replace(base.as_converted(), definition=dump(data), files=files, revision=None)


def _survivors(vocabulary: Vocabulary, uses: NDArray[np.int64], size: int) -> set[int]:
    """Remove the leaf with the fewest uses, hand those to its parts, and repeat."""
    base, ids, ranks = vocabulary.base, vocabulary.ids, ranks_of(vocabulary.merges)
    fixed = {*base.special_tokens, *base.added_tokens}
    parts: dict[int, list[int]] = {}
    unreachable = set(base.unreachable_ids())
    for token, index in ids.items():
        is_byte = base.byte_fallback and token.startswith("<0x") and len(token) == 6
        if len(token) > 1 and index not in fixed and not is_byte:
            pieces = merged(token, ranks, at_least=2)
            parts[index] = [ids[piece] for piece in pieces if piece in ids]
            by_lookup = vocabulary.data["model"].get("ignore_merges") and uses[index]
            if tuple(pieces) not in ranks and not by_lookup:
                unreachable.add(index)
    kept, cost = set(ids.values()), uses.tolist()
    if size < len(kept) - len(parts):
        raise InputError(
            f"vocab_size must be at least {len(kept) - len(parts):,}, to hold the alphabet and "
            f"the special and added tokens of {base.name}."
        )
    dependants = Counter(part for pieces in parts.values() for part in pieces)

    def priority(index: int) -> tuple[bool, int, int]:
        """Of two that are used as often, the one that was learned later goes first."""
        return index not in unreachable, cost[index], -index

    leaves = [priority(index) for index in parts if not dependants[index]]
    heapq.heapify(leaves)
    while len(kept) > size:
        leaf = -heapq.heappop(leaves)[2]
        kept.remove(leaf)
        for part in parts[leaf]:
            cost[part] += cost[leaf]
            dependants[part] -= 1
            if not dependants[part] and part in parts:
                heapq.heappush(leaves, priority(part))
    return kept


def _renumbered(value: Any, new_ids: Mapping[int, int], key: str = "") -> Any:
    """Return the parts of a `tokenizer.json` beside its model, with the new ids."""
    if isinstance(value, dict):
        return {name: _renumbered(item, new_ids, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_renumbered(item, new_ids, key) for item in value]
    is_id = key in ("id", "ids", "pad_id", "cls", "sep") and isinstance(value, int)
    return new_ids[value] if is_id else value
