"""Recognizing evaluation text in a training corpus: copies of it, and long shared runs."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from korlab.statistics import hashes_of, mix
from korlab.tokenization import boundaries_of

# Counted in bytes, a run holds about as much in any script: 40 Latin letters, 20 Cyrillic
# ones or 14 Hangul syllables. A multiple of 8, since it is hashed 8 bytes at a time.
RUN_BYTES = 40
_NOT_CONTENT = re.compile(r"[\W_]+")
_FILTER_BITS = 26


def content(text: str) -> bytes:
    """Return what copies of a text share: its letters and digits, composed and in one case.

    >>> content("Good, GOOD!") == content("good good"), content("?!")
    (True, b'?!')
    """
    return (_NOT_CONTENT.sub("", unicodedata.normalize("NFC", text)) or text).casefold().encode()


class Runs(NamedTuple):
    """The hash of every run of `RUN_BYTES` inside some texts, and the text that it lies in."""

    hashes: NDArray[np.uint64]
    rows: NDArray[np.intp]


def _runs(contents: Sequence[bytes]) -> Runs:
    lengths = [len(item) for item in contents]
    size = sum(lengths)
    padded = b"".join([*contents, bytes(RUN_BYTES + 8)])
    # With a stride of one byte, entry i is the 8 bytes from i on, read as one number.
    eights = mix(np.ndarray(shape=size + RUN_BYTES, dtype="<u8", buffer=padded, strides=1))
    hashes = np.zeros(size, np.uint64)
    for start in range(0, RUN_BYTES, 8):
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes += eights[start : start + size]
    rows = np.repeat(np.arange(len(contents)), lengths)
    ends_of_texts = boundaries_of(lengths)[rows + 1]
    inside = np.arange(size) + RUN_BYTES <= ends_of_texts
    return Runs(hashes[inside], rows[inside])


def _leading_bits(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return hashes >> np.uint64(64 - _FILTER_BITS)


class EvaluationText:
    """The hashes of some texts, and of all their runs."""

    def __init__(self, batches: Iterable[Sequence[str]]) -> None:
        texts, runs = [np.empty(0, np.uint64)], [np.empty(0, np.uint64)]
        for batch in batches:
            contents = [content(text) for text in batch]
            texts.append(hashes_of(contents))
            runs.append(_runs(contents).hashes)
        self._texts = np.unique(np.concatenate(texts))
        self._runs = np.sort(np.concatenate(runs))
        self._may_hold = np.zeros(2**_FILTER_BITS, bool)  # spares most runs a binary search
        self._may_hold[_leading_bits(self._runs)] = True

    def holds(self, keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """Return which hashes of contents are those of an evaluation text."""
        return np.isin(keys, self._texts)

    def overlaps(self, contents: Sequence[bytes]) -> NDArray[np.bool_]:
        """Return which contents share a run with an evaluation text."""
        found = np.zeros(len(contents), bool)
        if len(self._runs):
            runs = _runs(contents)
            likely = self._may_hold[_leading_bits(runs.hashes)]
            hashes, rows = runs.hashes[likely], runs.rows[likely]
            nearest = np.searchsorted(self._runs, hashes).clip(max=len(self._runs) - 1)
            found[rows[self._runs[nearest] == hashes]] = True
        return found
