"""The runner: summarize every batch of a corpus, and merge the summaries by domain."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import Batch, Corpus, OnRead, Shard, Unit
from korlab.errors import require
from korlab.progress import progress
from korlab.statistics import Smallest
from korlab.study._parameters import CorpusParameters, ScaledParameters
from korlab.study._summaries import merge

S = TypeVar("S")

SKETCH_SIZE = 128


def _sketch(hashes: NDArray[np.uint64]) -> Smallest:
    """Keep the smallest distinct hashes of a domain: enough to recognize it in any order."""
    smallest = np.unique(hashes)[:SKETCH_SIZE].tolist()
    return Smallest(SKETCH_SIZE, [(key,) for key in smallest], distinct=True)


@dataclass(frozen=True)
class Census:
    """What reading a domain met."""

    records: int
    texts: int
    blank: int
    not_nfc: int
    sizes: dict[Unit, int]
    sketch: Smallest
    groups: Smallest

    @property
    def distinct(self) -> int:
        """Texts that are different and unrelated, counted up to `SKETCH_SIZE`."""
        return min(len(self.sketch.items), len(self.groups.items))

    @classmethod
    def of(cls, batch: Batch) -> Self:
        sizes = {unit: int(batch.sizes(unit).sum()) for unit in get_args(Unit)}
        sketches = (_sketch(batch.hashes), _sketch(batch.groups))
        return cls(batch.records, len(batch.texts), batch.blank, batch.not_nfc, sizes, *sketches)


@dataclass(frozen=True)
class Runner:
    """Maps work over shards and merges the summaries in order, here or on a Dask cluster.

    A shard has a `size` in bytes, and `split(size, workers)` cuts it into smaller ones.
    """

    scheduler: str = ""
    shard_bytes: int = 0

    @classmethod
    def of(cls, parameters: CorpusParameters) -> Self:
        if not isinstance(parameters, ScaledParameters):
            return cls()
        return cls(parameters.scheduler, max(1, int(parameters.shard_mib * 2**20)))

    def run(self, shards: Sequence[Any], work: Callable[[Any, OnRead], S], description: str) -> S:
        total: Any = None
        with progress(description, sum(shard.size for shard in shards)) as bar:
            if not self.scheduler:
                for shard in shards:
                    total = merge(total, work(shard, bar.update))
                return total
            require("distributed", extra="cluster", purpose="The parameter scheduler")
            from korlab.study._cluster import connect, summaries

            with connect(self.scheduler) as client:
                workers = sum(client.nthreads().values())
                parts = [part for s in shards for part in s.split(self.shard_bytes, workers)]
                with closing(summaries(client, parts, work)) as futures:
                    for part, future in futures:
                        total = merge(total, future.result())
                        bar.update(part.size)
        return total

    def scan(
        self, corpus: Corpus, summarize: Callable[[Batch], S], description: str
    ) -> tuple[dict[str, S], Mapping[str, Census]]:
        """Read the corpus once. Return each domain's merged summary, and its census."""
        total = self.run(corpus.shards, partial(_summarize_shard, summarize), description)
        return {name: total[name][1] for name in corpus}, {name: total[name][0] for name in corpus}


def _summarize_shard(
    summarize: Callable[[Batch], Any], shard: Shard, on_read: OnRead
) -> dict[str, tuple[Census, Any]]:
    total: dict[str, tuple[Census, Any]] = {}
    for batch in shard.batches(on_read):
        merge(total, {batch.domain: (Census.of(batch), summarize(batch) if batch.texts else None)})
    return total
