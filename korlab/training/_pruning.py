"""Removing the tokens that a corpus needs least, so that a text which uses none is cut as before.

A BPE loses its leaves, the tokens that no other is made of, as in Purason and others,
arXiv 2512.03989. WordPiece and Unigram can lose any token, and keep the corpus's alphabets.
"""

import heapq
import json
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import takewhile
from numbers import Integral
from typing import Any

import numpy as np

from korlab.corpora import Batch
from korlab.errors import InputError
from korlab.learning import TrainedTokenizer, Vocabulary, vocabulary_of
from korlab.study import CorpusParameters, Reading
from korlab.tokenization import (
    Tokenizer,
    by_id,
    dump,
    load_tokenizer,
    merged,
    portable_files,
    ranks_of,
    training_record,
)

_ALPHABET_SHARE = 0.01  # of a domain's tokens; less is a stray foreign name


def prune(
    base: Any, corpus: Any, vocab_size: int | None = None, **options: Any
) -> TrainedTokenizer:
    """Remove the tokens that `corpus` needs least from a BPE, WordPiece or Unigram tokenizer.

    `vocab_size` tokens are left, or by default all that the corpus uses. A text whose tokens all
    stay is tokenized as before, and any text in the corpus's alphabets can still be spelled.
    `options` say how to read the corpus, as in `Parameters`.

    Ids are renumbered in order. `save` also writes `old_to_new.json`, which lists each old id's
    new one, or null. In `results`, `uses` counts each old id in the corpus, and `removal_order`
    lists the old ids that can be removed at all, the least needed first.
    """
    tokenizer = load_tokenizer(base)
    start = vocabulary_of(tokenizer)
    size = len(start.ids)
    if not isinstance(vocab_size, Integral | None) or (vocab_size or 0) >= size:
        raise InputError(f"vocab_size must be a whole number under {size:,}.")

    def count(batch: Batch) -> tuple[Any, list[int]]:
        ids = tokenizer.encode(batch.texts).ids
        return np.bincount(ids, minlength=tokenizer.vocab_size), batch.hashes.tolist()

    reading = Reading(CorpusParameters.check({"corpus": corpus, **options}))
    counted = reading.scan(count, "counting")
    order = _removal_order(start, [own for own, _ in counted.summaries.values()])
    uses, hashes = counted.total()
    if vocab_size is None:
        removed = list(takewhile(lambda index: not uses[index], order))
    elif vocab_size >= size - len(order):
        removed = order[: size - int(vocab_size)]
    else:
        raise InputError(
            f"vocab_size must be at least {size - len(order):,}, to hold the alphabet and "
            f"the special and added tokens of {tokenizer.name}."
        )
    made = _without(start, removed)
    files = {**made.files, **training_record(made, hashes, tokenizer)}
    before = after = int(uses.sum())
    if uses[removed].any():  # otherwise every text is cut as before
        after = reading.scan(lambda batch: int(made.count(batch.texts).sum()), "measuring").total()
    results = {
        "base": tokenizer.name,
        "vocab_size": made.vocab_size,
        "sha256": made.sha256,
        "tokens_before": before,
        "tokens_after": after,
        "unreachable": len(made.unreachable_ids()),
        "uses": uses.tolist(),
        "removal_order": order,
    }
    return replace(made, files=files, results=results)


def _removal_order(vocabulary: Vocabulary, uses: Any) -> list[int]:
    """Return the ids that may go, the least needed first. `uses` has a row of counts per domain."""
    base = vocabulary.base
    named: Any = defaultdict(int)  # notes each id that the post-processor or the padding holds
    _renumbered(vocabulary.data, named)
    fixed = {*base.special_tokens, *base.special_ids.values(), *base.added_tokens, *named}
    if base.kind == "Unigram":
        # An unknown character is scored by the worst piece. Without it, other cuts would win.
        fixed.add(np.argmin([score for _, score in vocabulary.data["model"]["vocab"]]))
    candidates = {
        index: token.removeprefix(base.prefix) or token
        for token, index in vocabulary.ids.items()
        if index not in fixed
        if not (base.byte_fallback and token.startswith("<0x") and len(token) == 6)
    }
    if base.kind == "BPE":
        return list(_leaves_first(vocabulary, candidates, sum(uses)))
    # Shares, not counts: a small domain must not lose its words to a large one's rare names.
    return _rarest_first(base, candidates, sum(row / (row.sum() or 1) for row in uses))


def _without(vocabulary: Vocabulary, removed: Iterable[int]) -> TrainedTokenizer:
    """Return the tokenizer that lacks these ids. The others keep their order."""
    base, original = vocabulary.base, vocabulary.data["model"]
    new_ids = {old: new for new, old in enumerate(sorted({*vocabulary.ids.values()} - {*removed}))}
    data = _renumbered(vocabulary.data, new_ids)
    vocab = {token: new_ids[old] for token, old in vocabulary.ids.items() if old in new_ids}
    data["model"] = model = original | {"vocab": by_id(vocab)}
    if base.kind == "BPE":
        model["merges"] = [[a, b] for a, b in vocabulary.merges if {a, b, a + b} <= vocab.keys()]
    elif base.kind == "Unigram":
        # An added token that became a piece could be matched where it was not before.
        own = base.backend.engine.get_vocab_size(with_added_tokens=False)
        model["vocab"] = [original["vocab"][old] for old in new_ids if old < own]
        model["unk_id"] = new_ids.get(model.get("unk_id"))
    files = portable_files(base)
    files.pop("new_tokens.jsonl", None)  # these two list the old ids
    files.pop("added_tokens.json", None)
    config = json.loads(files["tokenizer_config.json"])
    if added := config.get("added_tokens_decoder"):
        config["added_tokens_decoder"] = {str(new_ids[int(i)]): t for i, t in added.items()}
    files["tokenizer_config.json"] = json.dumps(config, ensure_ascii=False, indent=1) + "\n"
    files["old_to_new.json"] = dump([new_ids.get(old) for old in range(base.vocab_size)]) + "\n"
    name = f"{base.name}-{base.vocab_size - len(new_ids)}"
    return TrainedTokenizer(name, dump(data), "<pruned>", files=files)


def _leaves_first(
    vocabulary: Vocabulary, candidates: Mapping[int, str], cost: Any
) -> Iterator[int]:
    """Remove the leaf with the fewest uses, add those to its parts' `cost`, and repeat."""
    base, ids, ranks = vocabulary.base, vocabulary.ids, ranks_of(vocabulary.merges)
    if base.prefix or vocabulary.data["model"].get("end_of_word_suffix"):
        raise InputError(f"{base.name} marks parts of words, and such a BPE cannot be pruned.")
    parts: dict[int, list[int]] = {}
    unreachable = set(base.unreachable_ids())
    for index, token in candidates.items():
        if len(token) > 1:
            pieces = merged(token, ranks, at_least=2)
            parts[index] = [ids[piece] for piece in pieces if piece in ids]
            if tuple(pieces) not in ranks:
                unreachable.add(index)
    dependants = Counter(part for pieces in parts.values() for part in pieces)

    def priority(index: int) -> tuple[bool, int, int]:
        """Of two that are used as often, the one that was learned later goes first."""
        return cost[index] > 0 or index not in unreachable, cost[index], -index

    leaves = [priority(index) for index in parts if not dependants[index]]
    heapq.heapify(leaves)
    while leaves:
        leaf = -heapq.heappop(leaves)[2]
        yield leaf
        for part in parts[leaf]:
            cost[part] += cost[leaf]
            dependants[part] -= 1
            if not dependants[part] and part in parts:
                heapq.heappush(leaves, priority(part))


def _rarest_first(base: Tokenizer, texts: Mapping[int, str], shares: Any) -> list[int]:
    """Order a WordPiece's or Unigram's tokens by their shares, less the letters that must stay.

    An unused token is as likely as its least familiar character, where familiarity is the share
    of the tokens with that character that the corpus uses. So on Russian text, Ukrainian and
    Thai words go before Russian ones.
    """
    holding, used, alphabets = Counter("".join(texts.values())), Counter[str](), Counter[str]()
    for index, text in texts.items():
        if shares[index]:
            used.update(text)
            alphabets[_alphabet(text[-1])] += shares[index]
    staying = {
        c
        for c in holding
        if c in used  # a letter of the corpus
        or alphabets[_alphabet(c)] >= _ALPHABET_SHARE  # or of one of its alphabets
        or c.isascii()
        or not c.isalpha()  # digits, marks, punctuation, emoji and ▁
        or base.byte_level  # then each character stands for a byte
    }
    return sorted(
        (index for index in texts if texts[index] not in staying),
        key=lambda i: (shares[i], min(used[c] / holding[c] for c in texts[i]), -i),
    )


def _alphabet(character: str) -> str:
    """Return the first word of a character's name.

    >>> _alphabet("й"), _alphabet("가"), _alphabet("語")
    ('CYRILLIC', 'HANGUL', 'CJK')
    """
    return unicodedata.name(character, "?").split()[0]


def _renumbered(value: Any, new_ids: Mapping[int, int], key: str = "") -> Any:
    """Return a `tokenizer.json` with the new ids in every part but its model."""
    if isinstance(value, dict) and key != "model":
        return {name: _renumbered(item, new_ids, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_renumbered(item, new_ids, key) for item in value]
    if key in ("id", "ids", "pad_id", "cls", "sep") and isinstance(value, int):
        return new_ids[value]
    return value
