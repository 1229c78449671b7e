"""Byte-pair encoding on an array of token ids: join the commonest pair, again and again.

It gives the merges of the trainer in `tokenizers`, ties included, but one at a time and in a
tenth of the memory. A token lies in as many cells as it had parts at the start, and its id
stands in the first and the last of them. A pair's count can only fall once it exists, so the
queue holds old counts, and a pair is counted again when it comes to the front.
"""

import heapq
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

BARRIER = -1  # no pair spans it; it also stands at both ends
_INSIDE = -2
_AT_ONCE = 2**22
Places = NDArray[np.int32]


class Merge(NamedTuple):
    """Two ids, and the cells at which they were joined."""

    left: int
    right: int
    places: Places


class _Pairs(NamedTuple):
    """Pairs in the order of the queue: a row of count, left, right, start and end in `places`."""

    rows: NDArray[np.int32]
    places: Places


class Merger:
    """Changes `cells` in place. `weights` says how often each cell counts; new ids from `size`."""

    def __init__(
        self, cells: NDArray[np.int32], weights: NDArray[np.uint8], size: int, least: int
    ) -> None:
        self._cells, self._weights, self._least = cells, weights, least
        self._lengths, self._size = np.ones(2 * size, np.int32), size
        self._queue: list[tuple[int, int, int, Any, int]] = []
        for places in _by_left_token(cells, size):
            self._add(places, cells[places], cells[places + 1])

    def __iter__(self) -> Iterator[Merge]:
        cells = self._cells
        while self._queue:
            old, left, right, held, row = heapq.heappop(self._queue)
            if row >= 0:  # it comes from its group, whose next pair takes its turn
                self._offer(held, row + 1)
                held = held.places[held.rows.item(row, 3) : held.rows.item(row, 4)]
            # A cell that was joined since has another id.
            after = cells[self._lengths.item(left) :].take(held)
            places = held.compress((cells.take(held) == left) & (after == right))
            count = int(np.add.reduce(self._weights.take(places), dtype=np.int64))
            if count == -old:
                yield Merge(left, right, self._join(left, right, places))
            elif count >= self._least:
                heapq.heappush(self._queue, (-count, left, right, places, -1))

    def _join(self, left: int, right: int, places: Places) -> Places:
        cells, new = self._cells, self._size
        if new == len(self._lengths):
            self._lengths = np.resize(self._lengths, 2 * new)
        first = self._lengths.item(left)
        length = first + self._lengths.item(right)
        self._lengths[new], self._size = length, new + 1
        if left == right:
            places = _every_other(places, first)
        cells[first:].put(places, _INSIDE)
        cells.put(places, new)
        cells[length - 1 :].put(places, new)

        before, after = cells.take(places - 1), cells[length:].take(places)
        leads = (before != BARRIER) & (before != new)  # two new tokens are counted from the left
        follows = after != BARRIER
        before, after = before[leads], after[follows]
        lefts, rights = np.full((2, len(before) + len(after)), new, np.int32)
        lefts[: len(before)], rights[len(before) :] = before, after
        starts = np.concatenate([places[leads] - self._lengths.take(before), places[follows]])
        self._add(starts, lefts, rights)
        return places

    def _add(self, places: Places, lefts: NDArray[np.int32], rights: NDArray[np.int32]) -> None:
        """Queue the pairs that are common enough. Each one's places come in rising order."""
        if not len(places):
            return
        keys = lefts.astype(np.int64) * self._size + rights
        places = places.take(_sort(keys, self._size**2))
        cuts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
        counts = np.add.reduceat(self._weights.take(places), cuts[:-1], dtype=np.int64)
        common = counts >= self._least
        if common.any():
            sizes = cuts[1:] - cuts[:-1]
            keys, ends = keys[cuts[:-1][common]], np.cumsum(sizes[common])
            columns = [counts[common], *np.divmod(keys, self._size), ends - sizes[common], ends]
            rows = np.array(columns).T[np.argsort(-columns[0], kind="stable")]
            narrow = rows.astype(np.int32) if rows[0, 0] < 2**31 else rows
            self._offer(_Pairs(narrow, places[np.repeat(common, sizes)]), 0)

    def _offer(self, pairs: _Pairs, row: int) -> None:
        if row < len(pairs.rows):
            count, left, right = pairs.rows[row, :3].tolist()
            heapq.heappush(self._queue, (-count, left, right, pairs, row))


def _sort(keys: NDArray[np.int64], bound: int) -> NDArray[np.int64]:
    """Sort keys under `bound` in place, and return where each was. Equal ones keep their order.

    The commonest token starts so many pairs that a copy of its keys shows in the peak memory.
    """
    bits = len(keys).bit_length()
    if bound << bits >= 2**63:
        order = np.argsort(keys, kind="stable")
        keys.sort()
        return order
    keys <<= bits  # sorting values, with their places in the low bits, is several times as fast
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & ((1 << bits) - 1)
    keys >>= bits
    return order


def _by_left_token(cells: NDArray[np.int32], size: int) -> Iterator[Places]:
    """Yield where pairs start, a few left tokens at a time, so that no sort is large."""
    blocks = range(0, len(cells) - 1, _AT_ONCE)
    counts = np.zeros(size + 1, np.int64)
    for at in blocks:
        counts += np.bincount(cells[at : at + _AT_ONCE] + 1, minlength=size + 1)
    group_of = (np.cumsum(np.append(0, counts[1:])) // _AT_ONCE)[:-1].astype(np.uint16)
    groups: dict[int, list[Places]] = {}
    for at in blocks:
        block = cells[at : at + _AT_ONCE + 1]
        places = np.flatnonzero((block[:-1] != BARRIER) & (block[1:] != BARRIER))
        own = group_of[block[places]]
        places = places[np.argsort(own, kind="stable")] + at
        for group, part in enumerate(np.split(places, np.cumsum(np.bincount(own)))):
            groups.setdefault(group, []).append(part.astype(np.int32))
    while groups:
        yield np.concatenate(groups.popitem()[1])


def _every_other(places: Places, step: int) -> Places:
    """In a run of one token, pairs overlap, and are joined from the left.

    >>> _every_other(np.array([0, 1, 2, 7, 8]), 1).tolist()
    [0, 2, 7]
    """
    index = np.arange(len(places))
    opens_run = np.diff(places, prepend=-step - 1) != step
    return places[(index - np.maximum.accumulate(index * opens_run)) % 2 == 0]
