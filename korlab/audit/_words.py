"""The words of the audited script, and their letters."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
from numpy.typing import NDArray

from korlab.audit._profiles import Profile
from korlab.unicode import CODE_POINTS


class Words:
    """A word is letters of the script, with their marks, and with joiners between letters."""

    def __init__(self, profile: Profile) -> None:
        joiners = regex.escape(profile.joiners)
        word = rf"{profile.letter}[{profile.letter}\p{{M}}]*"
        joined = rf"(?:[{joiners}]{word})*" if joiners else ""
        self.pattern = regex.compile(f"(?V1){word}{joined}")
        self._inner = regex.compile(rf"(?V1)[\p{{M}}{joiners}]")
        self._joiners = profile.joiners

    def count(self, codes: NDArray[np.uint32], present: Iterable[str]) -> Counter[str]:
        """Count what `pattern` finds in the text of `codes`, whose characters are `present`.

        All that no word holds becomes a space. Only a run with a mark or a joiner then needs
        the pattern, which is several times slower than splitting.
        """
        blanking, inner = np.full(CODE_POINTS, ord(" "), "<u4"), set()
        for character in present:
            if self._inner.match(character):
                inner.add(character)
            if character in inner or self.pattern.match(character):
                blanking[ord(character)] = ord(character)
        text = pa.array([blanking.take(codes).tobytes().decode("utf-32-le")], pa.large_string())
        runs, counts = pc.value_counts(pc.ascii_split_whitespace(text).flatten()).flatten()
        words = Counter(dict(zip(runs.to_pylist(), counts.to_numpy().tolist(), strict=True)))
        del words[""]
        unsure = {run: words.pop(run) for run in list(words) if not inner.isdisjoint(run)}
        for run, count in unsure.items():
            for word in self.pattern.findall(run):
                words[word] += count
        return words

    def letters(self, words: Mapping[str, int]) -> NDArray[np.int64]:
        """Return each word's letters, composed and without joiners, times its count."""
        text = unicodedata.normalize("NFC", " ".join(words))
        for joiner in self._joiners:
            text = text.replace(joiner, "")
        return np.fromiter(map(len, text.split()), np.int64) * np.fromiter(words.values(), np.int64)
