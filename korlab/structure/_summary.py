"""What a batch of sequences adds to a stream's totals, and to the guards' sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import Batch
from korlab.statistics import Smallest, hashes_of, mix
from korlab.structure._measures import SequenceStructure, from_copies
from korlab.structure._tally import Copies, Frequencies, Tally, rows_as_bytes, tally
from korlab.tokenization import TokenBatch, Tokenizer, as_batch

SAMPLE_SEQUENCES = 50_000
SAMPLE_TOKENS = 2_000_000
SAMPLE_CHARACTERS = 4_000_000
BLOCK = 4096  # tokens or characters; a longer sequence enters the sample in blocks


@dataclass
class StreamTotals:
    """One stream's totals. A sequence is known by a 64-bit hash."""

    tally: Tally | None
    copies: Copies
    lengths: Frequencies
    unknown: int = 0

    @classmethod
    def of(cls, batch: TokenBatch, hashes: NDArray[np.uint64], unknown_id: int = -1) -> Self:
        return cls(
            tally(batch) if len(batch.ids) else None,
            Copies.of(hashes),
            Frequencies.of(batch.lengths),
            int(np.count_nonzero(batch.ids == unknown_id)),
        )

    def sequences(self) -> SequenceStructure:
        return from_copies(self.copies.counts(), self.lengths.settled()[0])


class Sample:
    """A `Smallest` whose merged parts wait, or else each small file would sort the whole of it."""

    def __init__(self, kept: Smallest) -> None:
        self._kept = kept
        self._waiting: list[tuple[Any, ...]] = []
        self._bytes = 0

    def merge(self, other: Self) -> Self:
        items = other.settled().items
        self._waiting = self._waiting + items
        self._bytes += sum(len(data) for _, data in items)
        if len(self._waiting) > SAMPLE_SEQUENCES / 4 or self._bytes > 2 * SAMPLE_TOKENS:
            self.settled()
        return self

    def settled(self) -> Smallest:
        if self._waiting:
            self._kept = replace(self._kept, items=self._kept.items + self._waiting)
            self._waiting, self._bytes = [], 0
        return self._kept


def sampled_rows(sample: Smallest) -> TokenBatch:
    return as_batch([np.frombuffer(data, "<u8") for _, data in sample.items])


def sample_blocks(
    sequences: Sequence[Any],
    hashes: NDArray[np.uint64],
    seed: int,
    block: int,
    size: int = SAMPLE_SEQUENCES,
    budget: int | None = None,
) -> Smallest:
    """Cut texts or bytes into blocks, and sample `size` of those. Copies count once.

    `budget` bounds their total length.
    """
    counts = -(-np.fromiter(map(len, sequences), np.int64) // block)
    rows = np.repeat(np.arange(len(sequences)), counts)
    numbers = np.arange(len(rows)) - np.searchsorted(rows, rows)
    lots = mix(mix(hashes[rows], seed) + numbers.astype(np.uint64))
    starts = numbers * block
    drawn = Smallest.of(
        size,
        lots,
        lambda at: (sequences[rows[at]][starts[at] : starts[at] + block],),
        distinct=True,
    )
    return replace(drawn, budget=budget)


def summarize_texts(
    tokenizers: Sequence[Tokenizer], seed: int, batch: Batch
) -> tuple[dict[str, StreamTotals], Smallest]:
    """The sample holds texts, so that every tokenizer is scored on the same ones."""
    streams = {}
    for tokenizer in tokenizers:
        ids = tokenizer.encode(batch.texts)
        streams[tokenizer.name] = StreamTotals.of(
            ids, hashes_of(rows_as_bytes(ids)), tokenizer.unknown_id
        )
    return streams, sample_blocks(batch.texts, batch.hashes, seed, BLOCK, budget=SAMPLE_CHARACTERS)
