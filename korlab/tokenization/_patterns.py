"""The split patterns that a fast engine may get, and equal ones that are quicker to match."""

from korlab.tokenization._splits import SPLITS, THOUSANDS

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
