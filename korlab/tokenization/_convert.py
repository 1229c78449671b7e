"""Other vocabulary formats become the text of a `tokenizer.json`."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

from korlab.files import CacheEntry
from korlab.tokenization._bytes import spell
from korlab.tokenization._merging import merged

_BYTE_LEVEL = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": False,
    "use_regex": False,
}


def added_token(content: str, index: int, *, special: bool) -> dict[str, Any]:
    """Return an entry of `added_tokens` that matches its text exactly."""
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    return {"id": index, "content": content, **flags, "special": special}


def by_id(vocab: Mapping[Any, int]) -> dict[Any, int]:
    """Return a vocabulary in the order of its ids."""
    return dict(sorted(vocab.items(), key=itemgetter(1)))


def splitting_by(pattern: str) -> dict[str, Any]:
    """Return the pre-tokenizer that cuts a text into a pattern's matches, and spells the bytes."""
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}
    return {"type": "Sequence", "pretokenizers": [split | {"invert": False}, _BYTE_LEVEL]}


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
            added_token(token, index, special=True) for token, index in by_id(specials).items()
        ],
        "normalizer": {"type": "NFC"} if nfc else None,
        "pre_tokenizer": splitting_by(pattern),
        "post_processor": template,
        "decoder": _BYTE_LEVEL,
        "model": {
            "type": "BPE",
            "ignore_merges": ignore_merges,
            # Added tokens that the model lacks are renumbered on loading, so it lists them too.
            "vocab": by_id({**vocab, **specials}),
            "merges": [list(pair) for pair in merges],
        },
    }
    return dump(data)


def dump(data: Any) -> str:
    """Return a tokenizer's data as compact JSON."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def from_ranks(ranks: Mapping[bytes, int], *, pattern: str, **options: Any) -> str:
    """Convert a tiktoken vocabulary, in which any two neighbours that spell a token merge."""
    vocab = {spell(token): rank for token, rank in by_id(ranks).items()}
    # Inside any text a token forms just as it does alone, so only its last merge ever fires.
    # Leaving its other splits out halves the merges, and with them the time to load.
    last_pieces = (merged(token, vocab, at_least=2, key="".join) for token in vocab)
    merges = (pieces for pieces in last_pieces if len(pieces) == 2)
    # Oniguruma reads `{1,3}+` as a repeat, not as possessive, and `$` as any line's end.
    pattern = re.sub(r"(\{\d+,\d+\})\+", r"\1", pattern).replace("+$", r"+\z")
    return byte_level_definition(vocab, merges, pattern=pattern, ignore_merges=True, **options)


def cached(sources: Iterable[Path | bytes], convert: Callable[[], str]) -> str:
    """Return `convert()`, from disk if the same sources were converted by the same code."""
    return CacheEntry([*sources, Path(__file__)]).read_or_make(convert)
