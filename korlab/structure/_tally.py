"""Counts of tokens, pairs and repeat distances, found by sorting. They merge exactly."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from korlab.errors import InputError
from korlab.statistics import run_starts, sort_stably
from korlab.study import merge
from korlab.tokenization import TokenBatch, as_batch

_HALF = 32


def _gaps(starts: NDArray[np.intp], end: int) -> NDArray[np.intp]:
    gaps = np.empty_like(starts)
    np.subtract(starts[1:], starts[:-1], out=gaps[:-1])
    gaps[-1:] = end - starts[-1:]
    return gaps


def pack(left: NDArray[Any], right: NDArray[Any], *, wide: bool) -> NDArray[Any]:
    """Return one key per pair that sorts as the pair does: 64 bits or, if `wide`, 16 bytes."""
    if wide:
        return np.stack([left, right], axis=1).astype(">u8").view("S16").ravel()
    keys = left.astype(np.uint64)
    keys <<= _HALF
    return np.bitwise_or(keys, right, out=keys, dtype=np.uint64, casting="unsafe")


def left_of(keys: NDArray[Any]) -> NDArray[np.uint64]:
    return keys.view(">u8")[::2] if keys.dtype.kind == "S" else keys >> _HALF


class Frequencies:
    """How often each key occurs. Merged parts wait until they outweigh the settled one."""

    _GROWTH = 2.0

    def __init__(self, keys: NDArray[Any], counts: NDArray[Any]) -> None:
        self._parts = [(keys, self._stored(counts))]
        self._size = len(keys)

    @classmethod
    def of(cls, keys: NDArray[Any]) -> Self:
        """Count `keys`, sorting them in place."""
        keys.sort()
        starts = run_starts(keys)
        return cls(keys[starts], _gaps(starts, len(keys)))

    def merge(self, other: Self) -> Self:
        self._parts = self._parts + other._parts
        self._size += other._size
        if self._size > self._GROWTH * len(self._parts[0][0]):
            self.settled()
        return self

    def settled(self) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """Return the distinct keys in order, and their counts."""
        if len(self._parts) > 1:
            parts = [keys for keys, _ in self._parts]
            if len({keys.dtype for keys in parts}) > 1:  # some pairs needed wide keys
                parts = [
                    k if k.dtype.kind == "S" else pack(k >> _HALF, k.astype(np.uint32), wide=True)
                    for k in parts
                ]
            keys, counts = np.concatenate(parts), np.concatenate([n for _, n in self._parts])
            self._parts, parts = [], []
            order = keys.argsort(kind="stable")  # merges the sorted runs in linear time
            keys, counts = keys[order], counts[order]
            starts = run_starts(keys)
            self._parts = [
                (keys[starts], self._stored(np.add.reduceat(counts, starts, dtype=np.int64)))
            ]
            self._size = len(starts)
        return self._parts[0]

    def _stored(self, counts: NDArray[np.int64]) -> NDArray[Any]:
        return counts


class _SmallFrequencies(Frequencies):
    """For keys that mostly occur once: a count takes one byte, and fewer parts wait."""

    _GROWTH = 1.25

    def _stored(self, counts: NDArray[np.int64]) -> NDArray[Any]:
        return counts.astype(np.min_scalar_type(-int(counts.max(initial=0)) - 1))


class FileCopies(NamedTuple):
    """The `distinct` documents, and by file its `copies` and its documents that are `repeated`."""

    distinct: int
    copies: list[float]
    repeated: list[float]


@dataclass
class Copies:
    """How often each 64-bit hash occurs, in little memory: only one of 16 parts sorts at a time."""

    parts: tuple[_SmallFrequencies, ...]

    @classmethod
    def of(cls, hashes: NDArray[np.uint64]) -> Self:
        part = hashes >> 60
        return cls(tuple(_SmallFrequencies.of(hashes[part == number]) for number in range(16)))

    def counts(self) -> NDArray[np.int64]:
        """Return the copies of each distinct hash."""
        return np.concatenate([part.settled()[1] for part in self.parts])

    def by_file(self, file_bits: int, files: int) -> FileCopies:
        """Count by file, where the low bits of each hash are its file's number.

        Of a document that occurs n times, each occurrence is (n − 1) / n of a copy, so that the
        order of the files does not matter.
        """
        distinct, copies, repeated = 0, np.zeros(files), np.zeros(files)
        for keys, counts in (part.settled() for part in self.parts):
            # Most documents occur once. Setting those aside first keeps the arrays below small.
            recurs = counts > 1
            twins = np.flatnonzero((keys[1:] ^ keys[:-1]) < 2**file_bits)
            recurs[twins] = recurs[twins + 1] = True
            distinct += len(keys) - len(twins)
            keys, counts = keys[recurs], counts[recurs]
            starts = run_starts(keys >> file_bits)
            totals = np.add.reduceat(counts, starts, dtype=np.int64)
            shares = counts * np.repeat(1 - 1 / totals, _gaps(starts, len(keys)))
            numbers = (keys & (2**file_bits - 1)).astype(np.intp)
            copies += np.bincount(numbers, shares, files)
            repeated += np.bincount(numbers, counts, files)
        return FileCopies(distinct, copies.round(6).tolist(), repeated.tolist())


@dataclass
class Tally:
    """All that `TokenStructure` is computed from."""

    tokens: Frequencies
    pairs: Frequencies
    distances: Frequencies


def clean(batch: TokenBatch, vocab_size: int | None, ignore_id: int | None) -> TokenBatch:
    """Leave out `ignore_id`, and refuse ids that are out of range."""
    if ignore_id is not None:
        batch = batch.dropping(batch.ids == ignore_id)
    if len(batch.ids) and (low := int(batch.ids.min())) < 0:
        raise InputError(f"ids must not be negative, but one is {low}. For padding, set ignore_id.")
    if len(batch.ids) and vocab_size is not None and (high := int(batch.ids.max())) >= vocab_size:
        raise InputError(f"The id {high} is not below vocab_size, {vocab_size}. Raise vocab_size.")
    return batch


def rows_as_bytes(batch: TokenBatch, dtype: DTypeLike = "<u8") -> Iterator[bytes]:
    """Return each row's bytes. By default they are the same whatever type the ids were read as."""
    ids = batch.ids.astype(dtype, copy=False)
    data, cuts = ids.tobytes(), (batch.boundaries * ids.itemsize).tolist()
    return (data[start:end] for start, end in pairwise(cuts))


def _by_token(
    ids: NDArray[Any],
) -> tuple[NDArray[np.uint64], NDArray[np.intp], NDArray[np.int64]]:
    """Sort positions by id. Return the distinct ids, where each one starts, and the positions."""
    ordered = ids.astype(np.uint64)
    positions = sort_stably(ordered, int(ids.max()) + 1)
    starts = run_starts(ordered)
    return ordered[starts], starts, positions


def _count(batch: TokenBatch) -> tuple[Tally, NDArray[np.int64], NDArray[np.int64]]:
    """Return the tally, and each distinct id's first and last position."""
    ids, size = batch.ids, len(batch.ids)
    distinct, starts, positions = _by_token(ids)
    counts = _gaps(starts, size)
    first, last = positions[starts], positions[starts + counts - 1]
    distances = positions[1:] - positions[:-1]
    distances[starts[1:] - 1] = 0
    if len(batch) > 1:  # a repeat that reaches back past its row's start is none
        small = np.min_scalar_type(size)
        into_row = np.arange(size, dtype=small)
        into_row -= np.repeat(batch.boundaries[:-1].astype(small), batch.lengths)
        distances *= distances <= into_row[positions[1:]]  # a mask, and quicker than indexing
        del into_row
    histogram = np.bincount(distances, minlength=1)
    del distances
    seen = np.flatnonzero(histogram[1:] > 0) + 1
    repeats = Frequencies(seen, histogram[seen])
    del histogram

    follows = np.ones(size, bool)
    follows[batch.boundaries[batch.boundaries < size]] = False
    del positions
    keys = pack(ids[:-1], ids[1:], wide=bool(distinct[-1] >> _HALF))
    pairs = Frequencies.of(keys[follows[1:]] if len(batch) > 1 else keys)
    return Tally(Frequencies(distinct, counts), pairs, repeats), first, last


def tally(batch: TokenBatch) -> Tally:
    """Count a cleaned batch that has a token."""
    return _count(batch)[0]


def tally_stream(blocks: Iterator[NDArray[Any]]) -> Tally | None:
    """Count one sequence that comes in blocks, in memory that follows its distinct pairs."""
    total, done = None, 0
    known, latest, previous = np.empty(0, np.uint64), np.empty(0, np.int64), np.empty(0, np.uint64)
    for block in filter(len, blocks):
        part, first, last = _count(as_batch(block))
        distinct, _ = part.tokens.settled()
        _, old, new = np.intersect1d(known, distinct, assume_unique=True, return_indices=True)
        part.distances.merge(Frequencies.of(done + first[new] - latest[old]))
        seam = np.append(previous, np.uint64(block[0]))
        part.pairs.merge(Frequencies.of(pack(seam[:-1], seam[1:], wide=bool(seam.max() >> _HALF))))
        known, newest = np.unique(np.concatenate([distinct, known]), return_index=True)
        latest = np.concatenate([done + last, latest])[newest]
        previous, done = block[-1:].astype(np.uint64), done + len(block)
        total = merge(total, part)
    return total
