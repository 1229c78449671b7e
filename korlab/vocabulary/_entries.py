"""What can be said of each entry from its own text."""

import unicodedata
from functools import cache

import pandas as pd
import regex

from korlab.tokenization import Tokenizer, is_whole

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
    texts = [data.decode(errors="ignore") for data in tokens.values()]
    partial = [not is_whole(data) for data in tokens.values()]
    frame = pd.DataFrame(
        {
            "id": list(tokens),
            "text": [data.decode(errors="backslashreplace") for data in tokens.values()],
            "script": [
                "partial" if cut else _script(t) for t, cut in zip(texts, partial, strict=True)
            ],
            "partial_character": partial,
            **{kind: [bool(p.search(text)) for text in texts] for kind, p in _PATTERNS.items()},
            "boilerplate": list(map(_is_boilerplate, texts)),
        }
    )
    frame["unreachable"] = frame["id"].isin(tokenizer.unreachable_ids())
    return frame


def _script(text: str) -> str:
    scripts = set(map(_script_of, text)) - {""}
    return "mixed" if len(scripts) > 1 else next(iter(scripts), "no letters")


@cache
def _script_of(character: str) -> str:
    if not character.isalpha() or unicodedata.category(character) == "Lm":
        return ""
    name = match.lastgroup if (match := _SCRIPT.match(character)) else "other"
    return "Kana" if name in ("Hiragana", "Katakana") else str(name)


def _is_boilerplate(text: str) -> bool:
    words = [word for word in text.split() if any(map(str.isalpha, word))]
    if len(words) < _BOILERPLATE_WORDS:
        return False
    columns = sum(1 + (unicodedata.east_asian_width(c) == "W") for c in " ".join(words))
    return columns >= _BOILERPLATE_COLUMNS
