"""Recognizing evaluation text in a training corpus: copies of it, and long shared runs."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from korlab.statistics import hashes_of
from korlab.tokenization import TokenBatch, run_hashes, starts_of

# Counted in bytes, a run holds about as much in any script: 40 Latin letters, 20 Cyrillic
# ones or 14 Hangul syllables.
RUN_BYTES = 40
_NOT_CONTENT = re.compile(r"[\W_]+")
_FILTER_BITS = 26


def content(text: str) -> bytes:
    """Return what copies of a text share: its letters and digits, composed and in one case.

    >>> content("Good, GOOD!") == content("good good"), content("?!")
    (True, b'?!')
    """
    return (_NOT_CONTENT.sub("", unicodedata.normalize("NFC", text)) or text).casefold().encode()


def _bytes_of(contents: Sequence[bytes]) -> TokenBatch:
    data = np.frombuffer(b"".join(contents), np.uint8)
    return TokenBatch(data, starts_of(contents))


def _leading_bits(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return hashes >> np.uint64(64 - _FILTER_BITS)


class EvaluationText:
    """The hashes of some texts, and of all their runs."""

    def __init__(self, batches: Iterable[Sequence[str]]) -> None:
        texts, runs = [np.empty(0, np.uint64)], [np.empty(0, np.uint64)]
        for batch in batches:
            contents = [content(text) for text in batch]
            texts.append(hashes_of(contents))
            runs.append(run_hashes(_bytes_of(contents), RUN_BYTES)[0])
        self._texts = np.unique(np.concatenate(texts))
        self._runs = np.sort(np.concatenate(runs))
        self._may_hold = np.zeros(2**_FILTER_BITS, bool)  # spares most runs a binary search
        self._may_hold[_leading_bits(self._runs)] = True

    def holds(self, keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """Return which hashes of contents are those of an evaluation text."""
        return np.isin(keys, self._texts, kind="sort")  # NumPy 2.0's table overflows on one hash

    def overlaps(self, contents: Sequence[bytes]) -> NDArray[np.bool_]:
        """Return which contents share a run with an evaluation text."""
        overlapping = np.zeros(len(contents), bool)
        if len(self._runs):
            rows = _bytes_of(contents)
            hashes, starts = run_hashes(rows, RUN_BYTES)
            likely = self._may_hold[_leading_bits(hashes)]
            hashes, starts = hashes[likely], starts[likely]
            nearest = np.searchsorted(self._runs, hashes).clip(max=len(self._runs) - 1)
            overlapping[rows.row_numbers[starts[self._runs[nearest] == hashes]]] = True
        return overlapping
