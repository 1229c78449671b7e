"""Split patterns: those that runtimes implement, and those that a fast engine may get.

A split cuts text into pieces that no token crosses.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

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
