"""Marks that spell words, such as vowel signs and tone marks, and whether the ids show them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from unicodedata import normalize

import numpy as np
import regex
from numpy.typing import NDArray

from korlab.audit._profiles import Profile
from korlab.tokenization import Tokenizer, boundaries_of, ranges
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
_WEIGHTS = np.random.default_rng(0).integers(2**64, size=_CLUSTER, dtype=np.uint64)
_PLAIN, _MARK, _ACCENTED = range(3)
SPELLS, STRIPPED = 1, 2


@cache
def marks_of(script: str) -> list[str]:
    """Return the marks of a script, and those that scripts share, less variation selectors."""
    everything = "".join(map(chr, range(0x20000)))
    marks = "".join(regex.findall(r"(?V1)[\p{M}--\p{Default_Ignorable_Code_Point}]", everything))
    return regex.findall(rf"[\p{{Script={script}}}\p{{Inherited}}]", marks)


def alike(tokenizer: Tokenizer, texts: Sequence[str], others: Sequence[str]) -> list[bool]:
    """Return whether each text reaches the model as its other does.

    An unknown token hides any difference, so there the normalizer decides.
    """
    unknown = tokenizer.special_ids.get("unk")
    encoded = tokenizer.encode(texts).tolist(), tokenizer.encode(others).tolist()
    return [
        tokenizer.normalize(text) == tokenizer.normalize(other) if unknown in ids else ids == theirs
        for text, other, ids, theirs in zip(texts, others, *encoded, strict=True)
    ]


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
        self.tokenizer, self.spelling = tokenizer, spelling_marks(profile)
        self._letter = regex.compile(f"(?V1){profile.letter}")
        self._roles = np.full(CODE_POINTS, _PLAIN, np.uint8)
        self._flags: dict[str, list[int]] = {}

    def learn(self, characters: Iterable[str]) -> None:
        """Note which of these new characters are marks, or letters with one built in."""
        for character in characters:
            if _ATTACHED.match(character):
                self._roles[ord(character)] = _MARK
            elif self.hold(character) and self._letter.match(character):
                self._roles[ord(character)] = _ACCENTED

    def hold(self, text: str) -> bool:
        """Whether a text holds a mark that spells, by itself or as part of a letter."""
        return not self.spelling.isdisjoint(normalize("NFD", text))

    def flags(
        self, text: str, codes: NDArray[np.uint32], starts: NDArray[np.int64]
    ) -> NDArray[np.uint8]:
        """Flag the characters that `SPELLS` with a mark, and those whose mark is `STRIPPED`.

        `text` is several texts joined, which begin at `starts`.
        """
        roles, flags = self._roles.take(codes), np.zeros(len(codes), np.uint8)
        if not roles.any():
            return flags
        attached = np.append(roles == _MARK, False)
        attached[starts] = False  # a mark does not belong to the text before its own
        begins = np.flatnonzero(~attached)
        sizes = np.diff(begins).clip(max=_CLUSTER)
        marked = (sizes > 1) | (roles[begins[:-1]] == _ACCENTED)
        if not marked.any():
            return flags
        begins, sizes = begins[:-1][marked], sizes[marked]

        # A text has few different clusters, and a hash finds them without a loop.
        places = ranges(begins, sizes)
        weighted = codes[places] * _WEIGHTS[places - np.repeat(begins, sizes)]
        hashes = np.add.reduceat(weighted, boundaries_of(sizes)[:-1])
        _, firsts, kinds = np.unique(hashes, return_index=True, return_inverse=True)
        clusters = [text[begins[first] : begins[first] + sizes[first]] for first in firsts]
        self._test([cluster for cluster in clusters if cluster not in self._flags])
        known = np.concatenate([self._flags[cluster] for cluster in clusters])
        flags[places] = known[ranges(boundaries_of(sizes[firsts])[kinds], sizes)]
        return flags

    def _test(self, clusters: Sequence[str]) -> None:
        """A mark is stripped if its cluster gets the same ids without it, or none at all."""
        trials = []
        for cluster in clusters:
            self._flags[cluster] = [0] * len(cluster)
            if not self._letter.match(cluster):
                continue
            for at, character in enumerate(cluster):
                parts = normalize("NFD", character)
                for mark in self.spelling.intersection(parts):
                    self._flags[cluster][at] = SPELLS
                    rest = normalize("NFC", parts.replace(mark, "", 1))
                    trials.append((cluster, at, cluster[:at] + rest + cluster[at + 1 :]))
                    trials.append((cluster, at, ""))
        same = alike(self.tokenizer, [text for text, _, _ in trials], [t for _, _, t in trials])
        for (cluster, at, _), stripped in zip(trials, same, strict=True):
            if stripped:
                self._flags[cluster][at] = SPELLS | STRIPPED
