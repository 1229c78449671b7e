"""Counting a source of ids, as rows or as one long sequence."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64

from korlab.corpora import OnRead, Source
from korlab.errors import InputError
from korlab.statistics import Smallest, hashes_of, mix
from korlab.structure._padding import CheckedFile
from korlab.structure._sources import id_batches, lone_length
from korlab.structure._summary import BLOCK, SAMPLE_TOKENS, Sample, StreamTotals, sample_blocks
from korlab.structure._tally import Copies, Frequencies, clean, rows_as_bytes, tally_stream
from korlab.study import merge
from korlab.tokenization import TokenBatch


@dataclass
class IdTotals:
    """The totals and the sample of some files, and each file's rows and tokens by its name."""

    rows: Counter[str] = field(default_factory=Counter)
    tokens: Counter[str] = field(default_factory=Counter)
    stream: StreamTotals | None = None
    sample: Sample | None = None


def count_ids(
    vocab_size: int | None,
    ignore_id: int | None,
    seed: int,
    part: Source | CheckedFile,
    on_read: OnRead,
) -> IdTotals:
    """Count one file, or a part of one. A file that is checked is counted without its padding."""
    source = part.source if isinstance(part, CheckedFile) else part
    name, total = source.label, IdTotals()

    def cleaned() -> Iterator[TokenBatch]:
        for batch in id_batches(source, on_read):
            if isinstance(part, CheckedFile):
                batch = part.unpadded(batch)
            try:
                batch = clean(batch, vocab_size, ignore_id)
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
            total.rows[name] += len(batch)
            total.tokens[name] += len(batch.ids)
            yield batch

    if length := lone_length(source):
        total.stream, total.sample = _count_lone(cleaned(), length, seed)
        total.rows[name] = 1
        return total
    for batch in cleaned():
        total.stream, total.sample = merge((total.stream, total.sample), _count_rows(batch, seed))
    return total


def _count_rows(batch: TokenBatch, seed: int) -> tuple[StreamTotals, Sample]:
    rows = list(rows_as_bytes(batch))
    hashes = hashes_of(rows)
    blocks = sample_blocks(rows, hashes, seed, 8 * BLOCK, budget=8 * SAMPLE_TOKENS)
    return StreamTotals.of(batch, hashes), Sample(blocks)


def _count_lone(
    batches: Iterator[TokenBatch], length: int, seed: int
) -> tuple[StreamTotals, Sample]:
    """Count one long sequence, and sample stretches of it by their position."""
    width = min(BLOCK, max(32, length // 100))
    sample = Smallest(SAMPLE_TOKENS, budget=8 * SAMPLE_TOKENS)
    done, digest = 0, xxh3_64()

    def sampled() -> Iterator[NDArray[Any]]:
        nonlocal sample, done
        for batch in batches:
            data = batch.ids.astype("<u8").tobytes()
            digest.update(data)
            starts = np.arange(0, len(batch.ids), width)
            lots = mix((starts + done).astype(np.uint64), seed).tolist()
            stretches = (data[8 * at : 8 * (at + width)] for at in starts)
            sample = replace(sample, items=[*sample.items, *zip(lots, stretches, strict=True)])
            done += len(batch.ids)
            yield batch.ids

    counted = tally_stream(sampled())
    copies = Copies.of(np.array([digest.intdigest()], np.uint64))
    return StreamTotals(counted, copies, Frequencies.of(np.array([done]))), Sample(sample)
