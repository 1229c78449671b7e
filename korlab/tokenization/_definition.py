"""What a `tokenizer.json` holds: how it spells bytes, splits text and merges, and its writing."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby, pairwise, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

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


# A split cuts text into pieces that no token crosses. These are the patterns that runtimes
# implement, and those that a fast engine may get.
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
# Digits in threes from the right, as in 1|234|567.
THOUSANDS = r"[0-9]{1,3}(?=(?:[0-9]{3})*(?![0-9]))|\p{N}"


def _by_letters(digits: str) -> str:
    return rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|{digits}|{_SIGNS}[\r\n]*|{_SPACES}"


def _by_case(digits: str, ending: str) -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{ending}|{_LEAD}{_UPPER}+{_LOWER}*{ending}"
    return rf"{words}|{digits}|{_SIGNS}[\r\n/]*|{_SPACES}"


class NamedSplit(NamedTuple):
    """`llama_cpp` is its name there, and `whole_words` whether a piece that is a token is taken
    there without merging. A split that lets tokens cross spaces has a finer one in `words`."""

    pattern: str
    llama_cpp: str
    whole_words: bool = False
    words: str = ""


SPLITS = {
    "llama3": NamedSplit(_by_letters(r"\p{N}{1,3}"), "llama-bpe", whole_words=True),
    "o200k": NamedSplit(_by_case(r"\p{N}{1,3}", f"{_CONTRACTION}?"), "gpt-4o"),
    "qwen2": NamedSplit(_by_letters(r"\p{N}"), "qwen2"),
    # Qwen 3.5's also keeps combining marks inside a word, as Hindi and Thai need.
    "qwen35": NamedSplit(
        rf"{_CONTRACTION}|{_LEAD}[\p{{L}}\p{{M}}]+|\p{{N}}"
        rf"| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{_SPACES}",
        "qwen35",
    ),
    "tekken": NamedSplit(_by_case(r"\p{N}", ""), "tekken", whole_words=True),
    "gpt2": NamedSplit(
        rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_SIGNS}|\s+(?!\S)|\s+", "gpt-2"
    ),
    # SmolLM2 and StarCoder cut at each digit, and then by GPT-2's pattern. This does both at once.
    "smollm": NamedSplit(
        rf"\p{{N}}|'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+|{_SIGNS}|\s+(?![^\s\p{{N}}])|\s+", "smollm"
    ),
    "superbpe": NamedSplit(rf"{THOUSANDS}|\P{{N}}+", "superbpe", words=_by_letters(THOUSANDS)),
}

# `THOUSANDS` looks to a number's end from each of its groups, which takes quadratic time. Only
# the first group can be short, so looking once is enough.
_THOUSANDS_LOOKING_ONCE = r"(?<![0-9])[0-9]{1,2}(?=(?:[0-9]{3})*+(?![0-9]))|[0-9]{3}|\p{N}"

# The two are equal only where no other alternative takes a digit, so whole patterns are listed.
LINEAR = {
    pattern: pattern.replace(THOUSANDS, _THOUSANDS_LOOKING_ONCE)
    for pattern in (SPLITS["superbpe"].pattern, SPLITS["superbpe"].words)
}

# Stored tokenizers have these two, korlab-128k among them: a word, and a sentence up to a digit.
_BREAKS = r"\n\r\x{0b}\x{0c}\x{85}\x{2028}\x{2029}"
_ALONE = rf"\r\n|[{_BREAKS}]| ?\p{{N}}{{1,3}}"  # a line break or three digits join nothing
_SPACE = rf"[^\S{_BREAKS}]"
_WORDS = rf"{_ALONE}| ?[\p{{L}}\p{{M}}]+| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+|{_SPACE}+(?!\S)|{_SPACE}"
_PHRASES = rf"{_ALONE}|[^\p{{N}}{_BREAKS}.!?]+(?!(?<= )\p{{N}})[.!?]*|[.!?]+"

# fastokens reuses the matches of the text before, and matches a long text in parts. Both assume
# that a match looks no further ahead than a run of spaces and 64 bytes. These patterns keep to
# that, those of `LINEAR` on all but long numbers. Each matches every character, and means the
# same to the regex libraries in use.
KNOWN = {
    *(split.pattern for split in SPLITS.values() if split.pattern not in LINEAR),
    *LINEAR.values(),
    _WORDS,
    _PHRASES,
}


def pattern_of(data: Mapping[str, Any]) -> str:
    """Return the one pattern that a byte-level `tokenizer.json` splits by, or else nothing."""
    step = data.get("pre_tokenizer") or {}
    match step.get("pretokenizers") or [step]:
        case [{"type": "ByteLevel", "add_prefix_space": False} as spelling]:
            if spelling.get("use_regex", True):  # older files leave it out
                return SPLITS["gpt2"].pattern
        case cuts:
            return own_pattern(cuts)
    return ""


def own_pattern(cuts: list[dict[str, Any]]) -> str:
    """Return the pattern of steps that only keep each of its matches, and spell the bytes."""
    match cuts:
        case [
            {"type": "Digits", "individual_digits": True},
            {"type": "ByteLevel", "use_regex": True, "add_prefix_space": False},
        ]:
            return SPLITS["smollm"].pattern
        case [
            {"pattern": {"Regex": pattern}, "behavior": behavior, "invert": invert},
            {"type": "ByteLevel", "use_regex": False, "add_prefix_space": False},
        ] if (behavior, invert) in (("Isolated", False), ("Removed", True)):
            return pattern
    return ""
