"""A file as the check reads it: without its padding, as packed rows or as a document a row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import Source
from korlab.statistics import run_starts
from korlab.structure._sources import first_batch
from korlab.structure._widths import read_too_narrow, read_too_wide
from korlab.tokenization import TokenBatch

LONG_RUN = 16  # so many end tokens in a row are padding, wherever they stand
_EDGE_RUN = 3  # two may be an end and a start


@dataclass(frozen=True)
class Opening:
    """What the first ids of a file show."""

    tokens: int
    id_bits: int
    too_narrow: bool
    too_wide: bool
    starts_with_end: bool
    unknown_padding: int | None  # an id that fills most rows, and was not named as padding


@dataclass(frozen=True)
class CheckedFile:
    """A source with what the check knows of it. `number` is its place in the set.

    `padding` has the ids that are always left out, and `padded_edge` is where its rows are filled
    up with the end token, if they are. If it is `packed`, documents run on from row to row.
    """

    source: Source
    number: int
    eos_id: int
    padding: set[int]
    opening: Opening
    padded_edge: str
    packed: bool = False

    @classmethod
    def of(cls, source: Source, number: int, eos_id: int, padding: set[int]) -> Self:
        head = first_batch(source)
        first = head.ids[:10_000]
        share, filler, edge = _filler(head)
        opening = Opening(
            tokens=len(head.ids),
            id_bits=8 * first.itemsize,
            too_narrow=read_too_narrow(first),
            too_wide=read_too_wide(first),
            starts_with_end=first[:1].tolist() == [eos_id],
            unknown_padding=filler if share > 0.5 and filler not in (eos_id, *padding) else None,
        )
        padded_edge = edge if filler == eos_id and share > 0.05 else ""
        file = cls(source, number, eos_id, padding, opening, padded_edge)
        return replace(file, packed=_is_packed(file.unpadded(head), eos_id))

    @property
    def size(self) -> int:
        return self.source.size

    def split(self, size: int, workers: int) -> list[Self]:
        """A packed file is read in one go, since a cut would fall inside a document."""
        if self.packed:
            return [self]
        return [replace(self, source=part) for part in self.source.split(size, workers)]

    def unpadded(self, rows: TokenBatch) -> TokenBatch:
        """Of end tokens that pad, the one that follows a document stays: it may be its end."""
        for padding in self.padding:
            rows = rows.dropping(rows.ids == padding)
        places, firsts, lengths = end_runs(rows, self.eos_id)
        opens_row = np.isin(places[firsts], rows.boundaries)
        pads = lengths >= LONG_RUN
        if self.padded_edge == "left":
            pads |= opens_row
        elif self.padded_edge == "right":
            pads |= np.isin(places[firsts] + lengths, rows.boundaries)
        if not pads.any():
            return rows
        unwanted = np.zeros(len(rows.ids), bool)
        unwanted[places] = np.repeat(pads, lengths)
        kept = firsts[~opens_row] if self.padded_edge == "left" else firsts
        unwanted[places[kept]] = False
        return rows.dropping(unwanted)


def end_runs(
    rows: TokenBatch, eos_id: int
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Return where the end tokens are, which of them starts a run, and each run's length.

    >>> [part.tolist() for part in end_runs(TokenBatch.from_rows([[5, 0, 0], [0, 7]]), 0)]
    [[1, 2, 3], [0, 2], [2, 1]]
    """
    places = np.flatnonzero(rows.ids == eos_id)
    # This sum stays the same from one end token to the next only if they touch within a row.
    firsts = run_starts(
        places - np.arange(len(places)) + np.searchsorted(rows.boundaries, places, "right")
    )
    return places, firsts, np.diff(firsts, append=len(places))


def closed_rows(rows: TokenBatch, eos_id: int) -> NDArray[np.bool_]:
    """Return which of the rows that have a token end with the end token."""
    return rows.ids[rows.boundaries[1:][rows.lengths > 0] - 1] == eos_id


def _filler(rows: TokenBatch) -> tuple[float, int | None, str]:
    """Of the id that most often fills a row's edge, return its share of rows, it, and the edge.

    The last row does not count, since a packed file pads that one too.
    """
    lengths = rows.lengths
    best: tuple[float, int | None, str] = (0, None, "")
    if len(rows) < 3 or np.ptp(lengths) or lengths[0] < LONG_RUN:
        return best
    table = rows.ids.reshape(len(rows), -1)[:-1]
    for side, edge in (("right", table[:, -_EDGE_RUN:]), ("left", table[:, :_EDGE_RUN])):
        ids, counts = np.unique(edge[(edge == edge[:, :1]).all(axis=1), 0], return_counts=True)
        if (share := counts.max(initial=0) / len(table)) > best[0]:
            best = (share, int(ids[counts.argmax()]), side)
    return best


def _is_packed(rows: TokenBatch, eos_id: int) -> bool:
    """Rows are packed if they have one length, or if end tokens fall inside them."""
    lengths, closed = rows.lengths, int(closed_rows(rows, eos_id).sum())
    if len(rows) < 2 or np.mean(lengths[:-1] == lengths.max()) >= 0.9:
        return True
    inside = int(np.count_nonzero(rows.ids == eos_id)) - closed
    return inside > closed and 2 * closed < len(rows)
