"""Documents: the ids between two end tokens, wherever rows happen to be cut."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import OnRead
from korlab.statistics import Smallest, hashes_of, mix
from korlab.structure._sources import Source
from korlab.structure._summary import BLOCK, SAMPLE_SEQUENCES, SAMPLE_TOKENS, rows_as_bytes
from korlab.structure._tally import Copies, Counts
from korlab.study import merge
from korlab.tokenization import TokenBatch, as_batch

_HASHED = 2**20  # a longer document is known by so many tokens, and by its length


@dataclass(frozen=True)
class Shard:
    """A source, and whether its documents run on from row to row. If so it is read in one go."""

    source: Source
    packed: bool

    @property
    def size(self) -> int:
        return self.source.size

    def split(self, size: int, workers: int) -> list[Self]:
        parts = [self.source] if self.packed else self.source.split(size, workers)
        return [replace(self, source=part) for part in parts]


@dataclass
class Documents:
    """The totals of some documents. `ends` counts the end tokens of each file."""

    copies: Copies
    lengths: Counts
    unended: int
    ends: dict[str, int]
    sample: Smallest


@dataclass(frozen=True)
class Splitter:
    """Cuts sources into documents. Neither `padding` nor the end token is part of one."""

    eos_id: int
    padding: tuple[int, ...]
    seed: int

    def shard(self, source: Source) -> Shard:
        """Rows are packed if they have one length, or if end tokens fall inside them."""
        rows = self._unpadded(source.head())
        lengths, closed = rows.lengths, int(self._closed(rows).sum())
        if len(rows) < 2 or np.mean(lengths[:-1] == lengths.max()) >= 0.9:
            return Shard(source, packed=True)
        inside = int(np.count_nonzero(rows.ids == self.eos_id)) - closed
        return Shard(source, packed=inside > closed and 2 * closed < len(rows))

    def __call__(self, shard: Shard, on_read: OnRead) -> Documents | None:
        batches = map(self._unpadded, shard.source.batches(on_read))
        total = None
        for documents, lengths in (self._across if shard.packed else self._within)(batches):
            total = merge(total, self._summarize(shard, documents, lengths))
        return total

    def _unpadded(self, batch: TokenBatch) -> TokenBatch:
        for padding in self.padding:
            batch = batch.dropping(batch.ids == padding)
        return batch

    def _closed(self, rows: TokenBatch) -> NDArray[np.bool_]:
        """Return which of the rows that have a token end with the end token."""
        return rows.ids[rows.boundaries[1:][rows.lengths > 0] - 1] == self.eos_id

    def _within(self, batches: Iterator[TokenBatch]) -> Iterator[tuple[TokenBatch, NDArray[Any]]]:
        """Cut after each end token, and at the end of each row."""
        for batch in batches:
            cuts = np.union1d(batch.boundaries, np.flatnonzero(batch.ids == self.eos_id) + 1)
            yield TokenBatch(batch.ids, cuts), np.diff(cuts)

    def _across(self, batches: Iterator[TokenBatch]) -> Iterator[tuple[TokenBatch, NDArray[Any]]]:
        """Cut after each end token. Of an open document, keep only what will be hashed."""
        carried, dropped = np.empty(0, np.uint64), 0
        for batch in batches:
            ids = np.concatenate([carried, batch.ids.astype(np.uint64)])
            cuts = np.append(0, np.flatnonzero(ids == self.eos_id) + 1)
            if len(cuts) > 1:
                lengths = np.diff(cuts)
                lengths[0] += dropped
                dropped = 0
                yield TokenBatch(ids[: cuts[-1]], cuts), lengths
            carried = ids[cuts[-1] :][:_HASHED]
            dropped += len(ids) - int(cuts[-1]) - len(carried)
        if len(carried):
            yield as_batch(carried), np.array([len(carried) + dropped])

    def _summarize(self, shard: Shard, cut: TokenBatch, lengths: NDArray[Any]) -> Documents:
        closed = self._closed(cut)
        lengths = lengths - closed
        filled = np.flatnonzero(lengths)
        rows = list(rows_as_bytes(cut.dropping(cut.ids == self.eos_id).take(filled)))
        hashes = hashes_of(row[: 8 * _HASHED] for row in rows) + lengths[filled].astype(np.uint64)
        lots = mix(hashes, self.seed).tolist()
        beginnings = [(lot, row[: 8 * BLOCK]) for lot, row in zip(lots, rows, strict=True)]
        return Documents(
            copies=Copies.of(hashes),
            lengths=Counts.of(lengths[filled]),
            # A packed file may stop in the middle of a document.
            unended=0 if shard.packed else int(np.count_nonzero(~closed)),
            ends={shard.source.name: int(closed.sum())},
            sample=Smallest(SAMPLE_SEQUENCES, beginnings, distinct=True, budget=8 * SAMPLE_TOKENS),
        )
