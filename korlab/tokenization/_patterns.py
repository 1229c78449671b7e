"""The split patterns that a fast engine may get, and equal ones that are quicker to match."""

from korlab.tokenization._splits import PHRASES, SPLITS, THOUSANDS, WORDS

# `THOUSANDS` looks to a number's end from each of its groups, which takes quadratic time. Only
# the first group can be short, so looking once is enough.
_THOUSANDS_LOOKING_ONCE = r"(?<![0-9])[0-9]{1,2}(?=(?:[0-9]{3})*+(?![0-9]))|[0-9]{3}|\p{N}"

# The two are equal only where no other alternative takes a digit, so whole patterns are listed.
LINEAR = {
    pattern: pattern.replace(THOUSANDS, _THOUSANDS_LOOKING_ONCE)
    for pattern in (SPLITS["superbpe"].pattern, SPLITS["superbpe"].words)
}

_QWEN_3_5 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

# fastokens reuses the matches of the text before, and matches a long text in parts. Both assume
# that a match looks no further ahead than a run of spaces and 64 bytes. These patterns keep to
# that, those of `LINEAR` on all but long numbers. Each matches every character, and means the
# same to the regex libraries in use.
KNOWN = {
    *(split.pattern for split in SPLITS.values() if split.pattern not in LINEAR),
    *LINEAR.values(),
    _QWEN_3_5,
    WORDS,
    PHRASES,
}
