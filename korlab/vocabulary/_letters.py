"""How many of a language's letters or syllables have a token of their own."""

from collections.abc import Collection, Mapping

import pandas as pd

from korlab.learning import ALPHABETS
from korlab.vocabulary.results import Coverage

_KNOWN = {
    "Russian letters, both cases": ALPHABETS["cyrillic"],
    "common Hangul syllables": ALPHABETS["hangul"][:2350],
    "all Hangul syllables": list(map(chr, range(0xAC00, 0xD7A4))),
}


def coverage(entries: pd.DataFrame, scripts: Mapping[str, Collection[str]]) -> dict[str, Coverage]:
    """Count the letters that are a reachable entry, in the known alphabets and in `scripts`."""
    tokens = set(entries["text"][~entries["unreachable"]])
    alphabets = _KNOWN | {f"{name} in the corpus": scripts[name] for name in sorted(scripts)}
    return {
        name: Coverage(total=len(letters), with_token=len(tokens.intersection(letters)))
        for name, letters in alphabets.items()
    }
