"""What can be said of each entry from its own text."""

import unicodedata
from functools import cache

import pandas as pd
import regex

from korlab.tokenization import Tokenizer

_SCRIPTS = "Hangul Latin Cyrillic Han Hiragana Katakana Arabic Devanagari Thai Greek Hebrew"
_SCRIPT = regex.compile("|".join(rf"(?P<{name}>\p{{{name}}})" for name in _SCRIPTS.split()))
_EMPTIED = r"\([ ,;]*\)"  # brackets whose content was stripped; after Latin letters they are code
_PATTERNS = {
    "multiword": regex.compile(r"\S \S"),
    "letters_and_punctuation": regex.compile(r"\p{L}\p{P}|\p{P}\p{L}"),
    "markup": regex.compile(
        r"formula_|onlyinclude|includeonly|noinclude|nowiki|__NOTOC__|&(nbsp|amp|quot|lt|gt);"
        rf"|[^\P{{L}}\p{{Latin}}] ?{_EMPTIED}|{_EMPTIED} ?[^\P{{L}}\p{{Latin}}]"
    ),
}
_BOILERPLATE_WORDS, _BOILERPLATE_COLUMNS = 3, 28
KINDS = ("partial_character", "unreachable", *_PATTERNS, "boilerplate")


def entries(tokenizer: Tokenizer) -> pd.DataFrame:
    """Return a row per token that is not special, with a column for each of `KINDS`."""
    tokens = tokenizer.bytes_by_id()
    shown = [data.decode(errors="backslashreplace") for data in tokens.values()]
    texts = pd.Series([data.decode(errors="ignore") for data in tokens.values()], dtype=object)
    # Only a cut character is decoded in two ways. Against a list, pandas 2 would drop a last NUL.
    partial = texts != pd.Series(shown, dtype=object)
    frame = pd.DataFrame(
        {
            "id": list(tokens),
            "text": shown,
            "script": texts.map(_script).mask(partial, "partial"),
            "partial_character": partial,
            **{kind: texts.map(pattern.search).notna() for kind, pattern in _PATTERNS.items()},
            "boilerplate": texts.map(_is_boilerplate),
        }
    )
    frame["unreachable"] = frame["id"].isin(tokenizer.unreachable_ids())
    return frame


def _script(text: str) -> str:
    scripts = set(map(_script_of, text))
    scripts.discard("")
    return "mixed" if len(scripts) > 1 else next(iter(scripts), "no letters")


@cache
def _script_of(character: str) -> str:
    if not character.isalpha() or unicodedata.category(character) == "Lm":
        return ""
    name = match.lastgroup if (match := _SCRIPT.match(character)) else "other"
    return "Kana" if name in ("Hiragana", "Katakana") else str(name)


def _is_boilerplate(text: str) -> bool:
    if 2 * len(text) < _BOILERPLATE_COLUMNS:  # as nearly every entry is
        return False
    words = [word for word in text.split() if any(map(str.isalpha, word))]
    columns = sum(1 + (unicodedata.east_asian_width(c) == "W") for c in " ".join(words))
    return len(words) >= _BOILERPLATE_WORDS and columns >= _BOILERPLATE_COLUMNS
