"""What a `tokenizer.json` holds: how it spells bytes, how it merges, and how it is written."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby, pairwise, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any

from korlab.files import CacheEntry

# Byte-level vocabularies spell each byte as one printable character: Latin-1 where that is
# printable, else the next free code point from U+0100.
_PRINTABLE = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_SHIFTED = [byte for byte in range(256) if byte not in _PRINTABLE]
_ALPHABET = "".join(chr(b if b in _PRINTABLE else 0x100 + _SHIFTED.index(b)) for b in range(256))
_BYTES = codecs.charmap_build(_ALPHABET)
FALLBACK = re.compile(r"<0x([0-9A-F]{2})>")

_NEVER = 2**62  # the rank of a pair that does not merge

_BYTE_LEVEL = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": False,
    "use_regex": False,
}


def spell(data: bytes) -> str:
    """Return bytes as a byte-level vocabulary writes them.

    >>> spell(b" a")
    'Ġa'
    """
    return codecs.charmap_decode(data, "strict", _ALPHABET)[0]


def unspell(token: str) -> bytes:
    """Invert `spell`. Like the ByteLevel decoder, take any other token as plain text."""
    try:
        return codecs.charmap_encode(token, "strict", _BYTES)[0]
    except UnicodeEncodeError:
        return token.encode()


def is_whole(data: bytes) -> bool:
    """Whether bytes are UTF-8 with no character cut off.

    >>> is_whole("가".encode()), is_whole("가".encode()[:2])
    (True, False)
    """
    return data.decode(errors="ignore").encode() == data


def readable(tokens: Sequence[bytes]) -> list[str]:
    """Return neighbouring tokens as text. Part of a character is that character with the
    numbers of the bytes that the token holds, and a stray byte is its hex code.

    >>> readable([b"a\\xea\\xb0", b"\\x80!", b"\\xec"])
    ['a가¹²', '가³!', '<EC>']
    """
    owners = iter([index for index, token in enumerate(tokens) for _ in token])  # of each byte
    shown = [""] * len(tokens)
    for character in b"".join(tokens).decode(errors="surrogateescape"):
        data = character.encode(errors="surrogateescape")
        sign = f"<{data[0]:02X}>" if "\udc80" <= character <= "\udcff" else character
        for owner, group in groupby("¹²³⁴"[: len(data)], key=lambda _: next(owners)):
            numbers = "".join(group)
            shown[owner] += sign if len(numbers) == len(data) else sign + numbers
    return shown


def merges_of(model: Mapping[str, Any]) -> list[list[str]]:
    """Return a BPE model's merges as pairs; older files write each as one string."""
    return [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]


def ranks_of(merges: Iterable[Sequence[str]]) -> dict[tuple[str, ...], int]:
    return {(left, right): rank for rank, (left, right) in enumerate(merges)}


def merged(
    token: str, ranks: Mapping[Any, int], *, at_least: int = 1, key: Any = tuple
) -> list[str]:
    """Return the pieces that the merges leave of `token`, stopping at so many.

    `key` gives what a pair of pieces is looked up by in `ranks`.

    >>> ranks = ranks_of([("b", "c"), ("a", "bc")])
    >>> merged("abcd", ranks), merged("abc", ranks, at_least=2)
    (['abc', 'd'], ['a', 'bc'])
    """
    parts = list(token)
    while len(parts) > at_least:
        order: list[int] = list(map(ranks.get, map(key, pairwise(parts)), repeat(_NEVER)))
        if (best := min(order)) == _NEVER:
            break
        at = order.index(best)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts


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
