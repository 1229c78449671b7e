"""Documents: the ids between two end tokens, wherever rows happen to be cut."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import OnRead
from korlab.statistics import Smallest, hashes_of, mix
from korlab.structure._decoding import STRETCH_TOKENS
from korlab.structure._padding import Shard, closed_rows, end_runs
from korlab.structure._summary import BLOCK, SAMPLE_SEQUENCES, SAMPLE_TOKENS, Sample, rows_as_bytes
from korlab.structure._tally import Copies, Counts
from korlab.study import merge
from korlab.tokenization import TokenBatch, as_batch

_HASHED = 2**20  # a longer document is known by so many tokens, and by its length
# The files share this many stretches to decode, within the bounds for one file.
_STRETCHES, _FEWEST, _MOST = 16_000, 16, 500


@dataclass
class FileTotals:
    """What one file holds, padding aside.

    `counts` has its `tokens`, `documents` and `ends`, the documents that are `unclosed` or whose
    end is `doubled`, the `starts` and `unknown` tokens, the ids `beyond` the vocabulary, and
    the end tokens that were left out as `filling`.
    """

    counts: Counter[str] = field(default_factory=Counter)
    largest_id: int = 0
    longest: int = 0
    stretches: Smallest | None = None

    def merge(self, other: Self) -> Self:
        self.counts.update(other.counts)
        self.largest_id = max(self.largest_id, other.largest_id)
        self.longest = max(self.longest, other.longest)
        self.stretches = merge(self.stretches, other.stretches)
        return self


@dataclass
class Documents:
    """The totals of some documents."""

    copies: Copies
    lengths: Counts
    sample: Sample


@dataclass(frozen=True)
class Splitter:
    """Cuts shards into documents, and totals them for the set and for each of its `files`.

    The end token is no part of a document. `watched` names the ids that each file counts.
    """

    eos_id: int
    files: int
    watched: dict[str, int]
    vocab_size: int | None
    decodes: bool
    seed: int

    @property
    def file_bits(self) -> int:
        """The low bits of a document's hash that make way for its file's number."""
        return (self.files - 1).bit_length()

    def __call__(
        self, shard: Shard, on_read: OnRead
    ) -> tuple[Documents | None, dict[str, FileTotals]]:
        file, total = FileTotals(), None
        batches = (self._counted(shard, rows, file) for rows in shard.source.batches(on_read))
        for documents, lengths in (self._across if shard.packed else self._within)(batches):
            total = merge(total, self._summarize(shard, documents, lengths, file))
        return total, {shard.name: file}

    def _counted(self, shard: Shard, padded: TokenBatch, file: FileTotals) -> TokenBatch:
        """Add some rows' ids to the file's totals, and return the rows without their padding."""
        rows = shard.unpadded(padded)
        ends, _, run_lengths = end_runs(rows, self.eos_id)
        counts = Counter(
            tokens=len(rows.ids),
            ends=len(ends),
            doubled=int((run_lengths == 2).sum()),
            filling=int((padded.ids == self.eos_id).sum()) - len(ends),
            beyond=int((rows.ids >= self.vocab_size).sum()) if self.vocab_size else 0,
            **{name: int((rows.ids == index).sum()) for name, index in self.watched.items()},
        )
        file.merge(FileTotals(counts, largest_id=int(rows.ids.max(initial=0))))
        return rows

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

    def _summarize(
        self, shard: Shard, cut: TokenBatch, lengths: NDArray[Any], file: FileTotals
    ) -> Documents:
        closed = closed_rows(cut, self.eos_id)
        lengths = lengths - closed
        filled = np.flatnonzero(lengths)
        lengths = lengths[filled]
        rows = list(rows_as_bytes(cut.dropping(cut.ids == self.eos_id).take(filled)))
        hashes = hashes_of(row[: 8 * _HASHED] for row in rows) + lengths.astype(np.uint64)
        lots = mix(hashes, self.seed)
        file.merge(
            FileTotals(
                Counter(documents=len(rows), unclosed=int((~closed).sum())),
                longest=int(lengths.max(initial=0)),
                stretches=self._stretches(rows, lengths, lots) if self.decodes else None,
            )
        )
        beginnings = [(lot, row[: 8 * BLOCK]) for lot, row in zip(lots.tolist(), rows, strict=True)]
        bits = np.uint64(self.file_bits)
        return Documents(
            copies=Copies.of((hashes >> bits << bits) | np.uint64(shard.number)),
            lengths=Counts.of(lengths),
            sample=Sample(
                Smallest(SAMPLE_SEQUENCES, beginnings, distinct=True, budget=8 * SAMPLE_TOKENS)
            ),
        )

    def _stretches(
        self, rows: list[bytes], lengths: NDArray[Any], lots: NDArray[np.uint64]
    ) -> Smallest:
        """Sample stretches from anywhere in the documents, since foreign ids make one long one."""
        counts = -(-np.minimum(lengths, _HASHED) // STRETCH_TOKENS)
        owners = np.repeat(np.arange(len(rows)), counts)
        numbers = np.arange(len(owners)) - np.searchsorted(owners, owners)
        width = 8 * STRETCH_TOKENS
        return Smallest.of(
            min(max(_STRETCHES // self.files, _FEWEST), _MOST),
            mix(lots[owners] + numbers.astype(np.uint64)),
            lambda at: (rows[owners[at]][numbers[at] * width : (numbers[at] + 1) * width],),
            distinct=True,
        )
