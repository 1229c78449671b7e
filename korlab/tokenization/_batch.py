"""Batches: lists of texts, and their rows of token ids as one flat array."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from korlab.errors import InputError
from korlab.statistics import mix

_BASE = 0x9E3779B97F4A7C15
# Enough for an engine to use several cores, and few enough at 100 bytes per token of `tokenizers`.
_CHUNK_CHARACTERS = 2_000_000


def boundaries_of(lengths: ArrayLike) -> NDArray[np.int64]:
    """Return where rows of these lengths start, and where the last one ends.

    >>> boundaries_of([2, 0, 1]).tolist()
    [0, 2, 2, 3]
    """
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def starts_of(parts: Iterable[Sized]) -> NDArray[np.int64]:
    """Return where each part starts once they are joined, and then where the last one ends.

    >>> starts_of(["ab", "", "c"]).tolist()
    [0, 2, 2, 3]
    """
    return boundaries_of(list(map(len, parts)))


def ranges(starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[np.int64]:
    """Return the ranges of these starts and lengths, end to end.

    >>> ranges(np.array([5, 0]), np.array([2, 3])).tolist()
    [5, 6, 0, 1, 2]
    """
    cuts = boundaries_of(lengths)
    return np.repeat(starts - cuts[:-1], lengths) + np.arange(cuts[-1])


@dataclass(frozen=True, eq=False)
class TokenBatch:
    """The ids of several texts. Those of text `i` are `ids[boundaries[i]:boundaries[i + 1]]`.

    `offsets`, when asked for, holds each token's start and end in characters of its text.

    >>> batch = TokenBatch.from_rows([[5, 6], [], [7]])
    >>> len(batch), batch[-1].tolist(), batch.lengths.tolist()
    (3, [7], [2, 0, 1])
    """

    ids: NDArray[Any]
    boundaries: NDArray[np.int64]
    offsets: NDArray[np.int64] | None = None

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[int]]) -> Self:
        boundaries = starts_of(rows)
        return cls(np.fromiter(chain.from_iterable(rows), np.int32, boundaries[-1]), boundaries)

    @classmethod
    def join(cls, parts: Sequence["TokenBatch"]) -> Self:
        """Return the rows of several batches, with offsets if all have them."""
        lengths = np.concatenate([np.empty(0, np.int64), *(part.lengths for part in parts)])
        ids = np.concatenate([np.empty(0, np.int32), *(part.ids for part in parts)])
        spans = [part.offsets for part in parts if part.offsets is not None]
        offsets = np.concatenate(spans) if spans and len(spans) == len(parts) else None
        return cls(ids, boundaries_of(lengths), offsets)

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of tokens in each text."""
        return np.diff(self.boundaries)

    @property
    def row_numbers(self) -> NDArray[np.int64]:
        """The row of each id."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def span(self, row: int) -> slice:
        """Return where a row lies in `ids` and `offsets`."""
        row = range(len(self))[row]
        return slice(int(self.boundaries[row]), int(self.boundaries[row + 1]))

    def rows(self, start: int, stop: int) -> "TokenBatch":
        """Return the ids of a range of rows, without copying them."""
        cuts = self.boundaries[start : stop + 1]
        return TokenBatch(self.ids[cuts[0] : cuts[-1]], cuts - cuts[0])

    def take(self, rows: NDArray[Any]) -> "TokenBatch":
        """Return these rows, in this order."""
        starts = self.boundaries[rows]
        lengths = self.boundaries[rows + 1] - starts
        places = ranges(starts, lengths)
        offsets = None if self.offsets is None else self.offsets[places]
        return TokenBatch(self.ids[places], boundaries_of(lengths), offsets)

    def dropping(self, unwanted: NDArray[np.bool_]) -> "TokenBatch":
        """Return the same rows without some of the ids."""
        before = np.searchsorted(np.flatnonzero(unwanted), self.boundaries)
        return TokenBatch(self.ids[~unwanted], self.boundaries - before)

    def tolist(self) -> list[list[int]]:
        ids = self.ids.tolist()
        return [ids[start:end] for start, end in pairwise(self.boundaries.tolist())]

    def __len__(self) -> int:
        return len(self.boundaries) - 1

    def __getitem__(self, row: int) -> NDArray[Any]:
        return self.ids[self.span(row)]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (self[row] for row in range(len(self)))


Encode = Callable[[list[str]], TokenBatch]


def chunks(texts: Iterable[str]) -> Iterator[list[str]]:
    """Yield the texts in lists of about two million characters."""
    if isinstance(texts, str):
        raise InputError("Pass a list of texts, not one string: encode([text]).")
    if (
        isinstance(texts, list)
        and set(map(type, texts)) == {str}
        and sum(map(len, texts)) + len(texts) <= _CHUNK_CHARACTERS
    ):
        yield texts
        return
    chunk: list[str] = []
    size = 0
    for text in texts:
        if not isinstance(text, str):
            raise InputError(f"A text must be a string, not {type(text).__name__}.")
        chunk.append(text)
        size += len(text) + 1
        if size >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def run_hashes(rows: TokenBatch, length: int) -> tuple[NDArray[np.uint64], NDArray[np.intp]]:
    """Return a polynomial hash, modulo 2⁶⁴, of each run within a row, and where it starts.

    >>> hashes, starts = run_hashes(TokenBatch.from_rows([[1, 2], [7, 1, 2]]), 2)
    >>> starts.tolist(), bool(hashes[0] == hashes[2] != hashes[1])
    ([0, 2, 3], True)
    """
    size = len(rows.ids)
    starts = np.flatnonzero(np.arange(size) + length <= rows.boundaries[1:][rows.row_numbers])
    powers, inverses = (
        np.cumprod(np.full(size, pow(_BASE, sign, 2**64), np.uint64)) for sign in (1, -1)
    )
    sums = np.cumsum(np.append(np.uint64(0), mix(rows.ids.astype(np.uint64)) * powers))
    return (sums[starts + length] - sums[starts]) * inverses[starts], starts
