"""Split patterns that runtimes implement. A split cuts text into pieces that no token crosses."""

from typing import Any, NamedTuple

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
# Digits in threes from the right, as in 1|234|567.
_THOUSANDS = r"[0-9]{1,3}(?=(?:[0-9]{3})*(?![0-9]))|\p{N}"


def _by_letters(digits: str) -> str:
    return rf"{_CONTRACTION}|{_LEAD}\p{{L}}+|{digits}|{_SIGNS}[\r\n]*|{_SPACES}"


def _by_case(digits: str, ending: str) -> str:
    words = f"{_LEAD}{_UPPER}*{_LOWER}+{ending}|{_LEAD}{_UPPER}+{_LOWER}*{ending}"
    return rf"{words}|{digits}|{_SIGNS}[\r\n/]*|{_SPACES}"


class Split(NamedTuple):
    """`llama_cpp` is its name there, and `whole_words` whether a piece that is a token is taken
    there without merging. A split that lets tokens cross spaces has a finer one in `words`."""

    pattern: str
    llama_cpp: str
    whole_words: bool = False
    words: str = ""


SPLITS = {
    "llama3": Split(_by_letters(r"\p{N}{1,3}"), "llama-bpe", whole_words=True),
    "o200k": Split(_by_case(r"\p{N}{1,3}", f"{_CONTRACTION}?"), "gpt-4o"),
    "qwen2": Split(_by_letters(r"\p{N}"), "qwen2"),
    "tekken": Split(_by_case(r"\p{N}", ""), "tekken", whole_words=True),
    "gpt2": Split(
        rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_SIGNS}|\s+(?!\S)|\s+", "gpt-2"
    ),
    "superbpe": Split(rf"{_THOUSANDS}|\P{{N}}+", "superbpe", words=_by_letters(_THOUSANDS)),
}


def pattern_of(data: dict[str, Any]) -> str | None:
    """Return the one pattern that a byte-level `tokenizer.json` splits by, if it has one."""
    step = data.get("pre_tokenizer") or {}
    *before, last = step.get("pretokenizers") or [step]
    if last.get("type") != "ByteLevel" or last.get("add_prefix_space"):
        return None
    if last.get("use_regex", True):
        return None if before else SPLITS["gpt2"].pattern
    if len(before) != 1 or before[0]["type"] != "Split":
        return None
    how = (before[0]["behavior"], before[0]["invert"])
    keeps_matches = how in (("Isolated", False), ("Removed", True))
    return before[0]["pattern"].get("Regex") if keeps_matches else None


def known_split(data: dict[str, Any]) -> Split | None:
    pattern = pattern_of(data)
    return next((split for split in SPLITS.values() if split.pattern == pattern), None)
