"""Other vocabulary formats become the text of a `tokenizer.json`."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from korlab.files import CacheEntry
from korlab.tokenization._bytes import spell


def added_token(content: str, index: int, *, special: bool) -> dict[str, Any]:
    """Return an entry of `added_tokens` that matches its text exactly."""
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    return {"id": index, "content": content, **flags, "special": special}


def byte_level_definition(
    vocab: Mapping[str, int],
    merges: Iterable[Iterable[str]],
    *,
    pattern: str,
    specials: Mapping[str, int],
    bos: str | None = None,
    eos: str | None = None,
    nfc: bool = False,
    ignore_merges: bool = False,
) -> str:
    """Return a byte-level BPE's file. The same arguments give the same bytes."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}
    template = None
    if ends := [token for token in (bos, eos) if token]:
        first, last = ([{"SpecialToken": {"id": t, "type_id": 0}}] if t else [] for t in (bos, eos))
        a, b = ([*first, {"Sequence": {"id": side, "type_id": 0}}, *last] for side in "AB")
        template = {
            "type": "TemplateProcessing",
            "single": a,
            "pair": a + b,
            "special_tokens": {t: {"id": t, "ids": [specials[t]], "tokens": [t]} for t in ends},
        }
    data = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [
            added_token(token, index, special=True)
            for token, index in sorted(specials.items(), key=lambda item: item[1])
        ],
        "normalizer": {"type": "NFC"} if nfc else None,
        "pre_tokenizer": {
            "type": "Sequence",
            "pretokenizers": [{**split, "invert": False}, {**byte_level, "use_regex": False}],
        },
        "post_processor": template,
        "decoder": {**byte_level, "use_regex": False},
        "model": {
            "type": "BPE",
            "ignore_merges": ignore_merges,
            # Added tokens that the model lacks are renumbered on loading, so it lists them too.
            "vocab": dict(sorted({**vocab, **specials}.items(), key=lambda item: item[1])),
            "merges": [list(pair) for pair in merges],
        },
    }
    return dump(data)


def dump(data: Any) -> str:
    """Return a tokenizer's data as compact JSON."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def _last_merge(token: str, ranks: Mapping[str, int]) -> list[str] | None:
    """Return the two pieces that tiktoken joins last when it encodes `token` alone, if any.

    Inside any text a token forms just as it does alone, so its other splits never fire. Leaving
    them out halves the merges, and with them the time to load.

    >>> _last_merge("abc", {"bc": 0, "ab": 1, "abc": 2})
    ['a', 'bc']
    """
    parts, never = list(token), sys.maxsize
    while len(parts) > 2:
        found = [ranks.get(left + right, never) for left, right in pairwise(parts)]
        if (best := min(found)) == never:
            return None
        at = found.index(best)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts if len(parts) == 2 else None


def from_ranks(ranks: Mapping[bytes, int], *, pattern: str, **options: Any) -> str:
    """Convert a tiktoken vocabulary, in which any two neighbours that spell a token merge."""
    vocab = {spell(token): rank for token, rank in sorted(ranks.items(), key=lambda item: item[1])}
    merges = filter(None, (_last_merge(token, vocab) for token in vocab))
    # Oniguruma reads `{1,3}+` as a repeat, not as possessive, and `$` as any line's end.
    pattern = re.sub(r"(\{\d+,\d+\})\+", r"\1", pattern).replace("+$", r"+\z")
    return byte_level_definition(vocab, merges, pattern=pattern, ignore_merges=True, **options)


def cached(sources: Iterable[Path | bytes], convert: Callable[[], str]) -> str:
    """Return `convert()`, from disk if the same sources were converted by the same code."""
    entry = CacheEntry([*sources, Path(__file__)])
    if (definition := entry.read()) is None:
        entry.write(definition := convert())
    return definition
