"""Marks that spell words, such as vowel signs and tone marks, and whether the ids show them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, compress
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import regex
from numpy.typing import NDArray

from korlab.audit._profiles import Profile
from korlab.tokenization import TokenBatch, Tokenizer, boundaries_of, ranges
from korlab.unicode import CODE_POINTS

_ATTACHED = regex.compile(r"[\p{M}\u200c\u200d]")  # a joiner may stand before a letter's mark
_OPTIONAL = regex.compile(
    r"""[\p{Me}\u20d0-\u20ff]                                  # keycaps, marks for symbols
      | [\u0305\u0332-\u0338]                                  # lines that decorate text
      | [\u064b-\u0652\u0670\p{Arabic}\p{Hebrew}\p{Syriac}]    # vowel points, cantillation
      | [\u0951-\u0954\u1cd0-\u1cff\ua8e0-\ua8f1]              # Vedic accents
      | [\p{Cyrillic}\p{Hangul}]                               # the titlo, Middle Korean tones
    """,
    regex.VERBOSE,
)
# Stress, and the parts of й, ё and ї, which are letters in their own right and judged as such.
_OPTIONAL_IN_CYRILLIC = "\u0300\u0301\u0306\u0308"
_CLUSTER = 16  # no script puts this many marks on a letter, so the rest are not looked at
_PLAIN, _MARK, _ACCENTED = range(3)
SPELLS, STRIPPED = 1, 2  # a character spells with a mark; it does, and the mark is stripped


@cache
def characters_of(pattern: str, end: int) -> list[str]:
    """Return the characters below the code point `end` that match a pattern."""
    return regex.findall(f"(?V1){pattern}", "".join(map(chr, range(end))))


def marks_of(script: str) -> list[str]:
    """Return the marks of a script, and those that scripts share, less variation selectors."""
    marks = r"[\p{M}--\p{Default_Ignorable_Code_Point}]"
    return characters_of(rf"[{marks}&&[\p{{Script={script}}}\p{{Inherited}}]]", 0x20000)


def alike(tokenizer: Tokenizer, pairs: Sequence[tuple[str, str]]) -> Iterator[bool]:
    """Yield whether the two texts of each pair reach the model alike.

    An unknown token hides any difference, so there the normalizer decides.
    """
    texts = list(chain(*pairs))
    ids = dict(zip(texts, tokenizer.encode(texts).tolist(), strict=True))
    for text, other in pairs:
        if tokenizer.unknown_id in ids[text]:
            yield tokenizer.normalize(text) == tokenizer.normalize(other)
        else:
            yield ids[text] == ids[other]


def spelling_marks(profile: Profile) -> frozenset[str]:
    """Return the marks that count as letters when they stand on a letter of the script.

    A profile adds an optional mark by listing it, and excuses one by a pair that only warns.
    """
    optional = set(_OPTIONAL_IN_CYRILLIC if profile.script == "Cyrillic" else "")
    for hazard in profile.dangers:
        if hazard.test == "merges" and not hazard.fails:
            text, other = (Counter(normalize("NFD", t)) for t in (hazard.text, hazard.other))
            optional.update(text - other, other - text)
    return frozenset(
        mark
        for mark in marks_of(profile.script)
        if mark in profile.alphabet
        or not (_OPTIONAL.match(mark) or normalize("NFD", mark) in optional)
    )


def own_signs(profile: Profile) -> set[str]:
    """Return the marks that spell and belong to the script itself, as its vowel signs do."""
    return set(regex.findall(rf"\p{{Script={profile.script}}}", "".join(spelling_marks(profile))))


class Marks:
    """What a tokenizer does to each *cluster*, a letter with its marks, learned as they turn up.

    A mark cannot be tested alone, since a normalizer may join it to its letter or drop it there.
    """

    def __init__(self, tokenizer: Tokenizer, profile: Profile) -> None:
        self.tokenizer, self.profile, self.spelling = tokenizer, profile, spelling_marks(profile)
        self._roles = np.full(CODE_POINTS, _PLAIN, np.uint8)
        self._flags: dict[str, list[int]] = {}

    def learn(self, characters: Iterable[str]) -> None:
        """Note which of these new characters are marks, or letters with one built in."""
        for character in characters:
            if _ATTACHED.match(character):
                self._roles[ord(character)] = _MARK
            elif self.within(character) and self.profile.own_letter.match(character):
                self._roles[ord(character)] = _ACCENTED

    def within(self, text: str) -> frozenset[str]:
        """Return the marks in a text that spell, by themselves or as parts of letters."""
        return self.spelling.intersection(normalize("NFD", text))

    def flags(self, codes: NDArray[np.uint32], starts: NDArray[np.int64]) -> NDArray[np.uint8]:
        """Return `SPELLS`, `STRIPPED` or 0 for each character of texts that begin at `starts`."""
        roles, flags = self._roles.take(codes), np.zeros(len(codes), np.uint8)
        if not roles.any():
            return flags
        attached = np.append(roles == _MARK, False)
        attached[starts] = False  # a mark does not belong to the text before its own
        edges = np.flatnonzero(~attached)
        begins, sizes = edges[:-1], np.diff(edges).clip(max=_CLUSTER)
        marked = (sizes > 1) | (roles[begins] == _ACCENTED)
        places = ranges(begins[marked], sizes[marked])

        # A text has few different clusters, and Arrow finds them without a loop in Python.
        ends = codes.itemsize * boundaries_of(sizes[marked])
        buffers = [None, pa.py_buffer(ends), pa.py_buffer(codes[places])]
        kinds = pa.Array.from_buffers(pa.large_binary(), marked.sum(), buffers).dictionary_encode()
        clusters = [data.decode("utf-32-le") for data in kinds.dictionary.to_pylist()]
        self._test([cluster for cluster in clusters if cluster not in self._flags])
        by_kind = TokenBatch.from_rows([self._flags[cluster] for cluster in clusters])
        flags[places] = by_kind.take(kinds.indices.to_numpy()).ids
        return flags

    def _test(self, clusters: Sequence[str]) -> None:
        """A mark is stripped if its cluster gets the same ids without it, or none at all."""
        places, trials = [], []
        for cluster in clusters:
            self._flags[cluster] = [0] * len(cluster)
            if not self.profile.own_letter.match(cluster):
                continue
            for at, character in enumerate(cluster):
                for mark in self.within(character):
                    self._flags[cluster][at] = SPELLS
                    rest = normalize("NFC", normalize("NFD", character).replace(mark, "", 1))
                    for without in (cluster[:at] + rest + cluster[at + 1 :], ""):
                        places.append((cluster, at))
                        trials.append((cluster, without))
        for cluster, at in compress(places, alike(self.tokenizer, trials)):
            self._flags[cluster][at] = STRIPPED
