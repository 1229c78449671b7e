"""Documents: the ids between two end tokens, wherever rows happen to be cut."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import OnRead
from korlab.statistics import Smallest, hashes_of, mix
from korlab.structure._decoding import STRETCH_TOKENS, FileSample
from korlab.structure._padding import CheckedFile, Opening, closed_rows, end_runs
from korlab.structure._sources import id_batches
from korlab.structure._summary import BLOCK, SAMPLE_SEQUENCES, SAMPLE_TOKENS, Sample, sample_blocks
from korlab.structure._tally import Copies, Frequencies, rows_as_bytes
from korlab.study import merge
from korlab.tokenization import TokenBatch, as_batch

_HASHED = 2**20  # a longer document is known by so many tokens, and by its length
# The files share this many stretches to decode, within the bounds for one file.
_STRETCHES, _FEWEST, _MOST = 16_000, 16, 500


@dataclass
class File:
    """What one file is judged by, padding aside. Its copies and sample come once all is read."""

    start: Opening
    packed: bool
    tokens: int = 0
    documents: int = 0
    ends: int = 0
    starts: int = 0
    unknown: int = 0
    beyond: int = 0  # ids that the vocabulary does not have
    unclosed: int = 0  # documents without the end token
    doubled: int = 0  # documents with two
    filling: int = 0  # end tokens that were left out as padding
    largest_id: int = 0
    longest: int = 0
    stretches: Smallest | None = None
    copies: float = 0
    repeated: float = 0
    sample: FileSample | None = None

    @property
    def missing_ends(self) -> int:
        """A packed file may stop within a document. Start tokens show ends missing inside it."""
        return (0 if self.packed else self.unclosed) + max(0, self.starts - self.documents)

    @property
    def is_cut(self) -> bool:
        """Whether it stops within a document, as the parts of one long stream do.

        If the end token opens each document, as in llm.c, the last one is never closed.
        """
        return bool(self.packed and self.ends and self.unclosed and not self.start.starts_with_end)

    def merge(self, other: Self) -> Self:
        """Add a later part of the same file."""
        for name, value in vars(other).items():
            if name in ("largest_id", "longest"):
                setattr(self, name, max(getattr(self, name), value))
            elif name not in ("start", "packed"):  # which are the same for every part
                setattr(self, name, merge(getattr(self, name), value))
        return self


@dataclass
class DocumentTotals:
    """The totals of some documents."""

    copies: Copies
    lengths: Frequencies
    sample: Sample


@dataclass(frozen=True)
class Splitter:
    """Cuts shards into documents, and totals them for the set and for each of its `files`.

    The end token is no part of a document. `bos_id` and `unk_id` are -1 if there is none.
    """

    eos_id: int
    files: int
    bos_id: int
    unk_id: int
    vocab_size: int | None
    decodes: bool
    seed: int

    @property
    def file_bits(self) -> int:
        """The low bits of a document's hash that make way for its file's number."""
        return (self.files - 1).bit_length()

    @property
    def sample_size(self) -> int:
        """The stretches that are kept of each file."""
        return min(max(_STRETCHES // self.files, _FEWEST), _MOST)

    def __call__(
        self, shard: CheckedFile, on_read: OnRead
    ) -> tuple[DocumentTotals | None, dict[str, File]]:
        file, total = File(shard.opening, shard.packed), None
        batches = (self._counted(shard, rows, file) for rows in id_batches(shard.source, on_read))
        for documents, lengths in self._documents(batches, shard.packed):
            total = merge(total, self._summarize(shard, documents, lengths, file))
        return total, {shard.source.label: file}

    def _counted(self, shard: CheckedFile, padded: TokenBatch, file: File) -> TokenBatch:
        """Add some rows' ids to the file's totals, and return the rows without their padding."""
        rows = shard.unpadded(padded)
        ends, _, run_lengths = end_runs(rows, self.eos_id)
        file.tokens += len(rows.ids)
        file.ends += len(ends)
        file.doubled += int((run_lengths == 2).sum())
        file.filling += int((padded.ids == self.eos_id).sum()) - len(ends)
        file.starts += int((rows.ids == self.bos_id).sum())
        file.unknown += int((rows.ids == self.unk_id).sum())
        if self.vocab_size:
            file.beyond += int((rows.ids >= self.vocab_size).sum())
        file.largest_id = max(file.largest_id, int(rows.ids.max(initial=0)))
        return rows

    def _documents(
        self, batches: Iterator[TokenBatch], packed: bool
    ) -> Iterator[tuple[TokenBatch, NDArray[Any]]]:
        """Cut after each end token and, unless rows are `packed`, at the end of each row.

        Yield the documents with their full lengths. Of one that is still open at the end of a
        batch, only what will be hashed is carried on.
        """
        carried, dropped = np.empty(0, np.uint64), 0
        for batch in batches:
            ids = np.concatenate([carried, batch.ids.astype(np.uint64)])
            ends = np.flatnonzero(ids == self.eos_id) + 1
            cuts = np.union1d([0] if packed else batch.boundaries, ends)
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
        self, shard: CheckedFile, cut: TokenBatch, lengths: NDArray[Any], file: File
    ) -> DocumentTotals:
        closed = closed_rows(cut, self.eos_id)
        lengths = np.where(closed, lengths - 1, lengths)
        filled = np.flatnonzero(lengths)
        lengths = lengths[filled]
        rows = list(rows_as_bytes(cut.dropping(cut.ids == self.eos_id).take(filled)))
        heads = [row[: 8 * _HASHED] for row in rows]
        hashes = hashes_of(heads) + lengths.astype(np.uint64)
        file.documents += len(rows)
        file.unclosed += int((~closed).sum())
        file.longest = max(file.longest, int(lengths.max(initial=0)))
        if self.decodes:
            # From anywhere in the documents, since foreign ids make one long one.
            stretches = sample_blocks(
                heads, hashes, self.seed, 8 * STRETCH_TOKENS, self.sample_size
            )
            file.stretches = merge(file.stretches, stretches)
        lots = mix(hashes, self.seed)
        beginnings = Smallest.of(
            SAMPLE_SEQUENCES, lots, lambda at: (rows[at][: 8 * BLOCK],), distinct=True
        )
        bits = np.uint64(self.file_bits)
        return DocumentTotals(
            copies=Copies.of((hashes >> bits << bits) | np.uint64(shard.number)),
            lengths=Frequencies.of(lengths),
            sample=Sample(replace(beginnings, budget=8 * SAMPLE_TOKENS)),
        )
