"""Counting a source of ids, as rows or as one long sequence."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from korlab.corpora import OnRead
from korlab.errors import InputError
from korlab.statistics import Smallest, mix
from korlab.structure._sources import Source
from korlab.structure._summary import BLOCK, SAMPLE_TOKENS, Sample, Totals, summarize_ids
from korlab.structure._tally import Copies, Counts, clean, tally_stream
from korlab.study import merge
from korlab.tokenization import TokenBatch


@dataclass
class Extent:
    """How much one file holds."""

    rows: int = 0
    tokens: int = 0


@dataclass(frozen=True)
class IdReader:
    """Summarizes one source: its totals, its part of the sample, and its extent by its name."""

    vocab_size: int | None
    ignore_id: int | None
    seed: int

    def __call__(
        self, source: Source, on_read: OnRead
    ) -> tuple[Totals | None, Sample | None, dict[str, Extent]]:
        extent = Extent()

        def cleaned() -> Iterator[TokenBatch]:
            for batch in source.batches(on_read):
                try:
                    kept = clean(batch, self.vocab_size, self.ignore_id)
                except InputError as error:
                    raise InputError(f"{source.name}: {error}") from None
                extent.rows += len(kept)
                extent.tokens += len(kept.ids)
                yield kept

        total: tuple[Totals | None, Sample | None] = (None, None)
        if length := source.lone_length:
            total = self._lone(cleaned(), length)
            extent.rows = 1
        else:
            for batch in cleaned():
                total = merge(total, summarize_ids(batch, self.seed))
        return *total, {source.name: extent}

    def _lone(self, batches: Iterator[TokenBatch], size: int) -> tuple[Totals, Sample]:
        """Count one long sequence, and sample stretches of it by their position."""
        width = min(BLOCK, max(32, size // 100))
        sample = Smallest(SAMPLE_TOKENS, budget=8 * SAMPLE_TOKENS)
        done, digest = 0, xxh3_64()

        def sampled() -> Iterator[NDArray[Any]]:
            nonlocal sample, done
            for batch in batches:
                data = batch.ids.astype("<u8").tobytes()
                digest.update(data)
                starts = np.arange(0, len(batch.ids), width)
                lots = mix((starts + done).astype(np.uint64), self.seed).tolist()
                stretches = (data[8 * at : 8 * (at + width)] for at in starts)
                sample = sample.merge(
                    replace(sample, items=list(zip(lots, stretches, strict=True)))
                )
                done += len(batch.ids)
                yield batch.ids

        counted = tally_stream(sampled())
        copies = Copies.of(np.array([digest.intdigest()], np.uint64))
        return Totals(counted, copies, Counts.of(np.array([done]))), Sample(sample)
