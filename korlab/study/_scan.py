"""The runner: summarize every batch of a corpus, and merge the summaries by domain.

A *summary* is one of these, nested in any way:

- a number or an array, which adds;
- a list, which joins;
- a dict, a tuple or a dataclass, which merges by key, position or field;
- an object with a rule of its own, as a method `merge(other)` that returns both together. That
  may assign to its own attributes, and changes nothing else, so that a shallow copy is independent;
- None, which stands for nothing yet.

Merging is exact and associative, so a result does not depend on how a corpus was cut up.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial, reduce
from typing import Any, Self, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import Batch, Corpus, OnRead, Shard, Unit
from korlab.errors import require
from korlab.progress import progress
from korlab.statistics import Smallest
from korlab.study._declaring import CorpusParameters, ScaledParameters

S = TypeVar("S")
SKETCH_SIZE = 128


def merge(total: Any, part: Any) -> Any:
    """Add `part` to `total`, and return the sum.

    `total` is used up, which keeps a long run of merges linear. `part` is never changed, now or
    by a later merge, since the sum shares nothing with it that merging changes.

    >>> part = {"b": [2], "c": [3]}
    >>> merge(merge({"a": 1, "b": [1]}, part), part), part
    ({'a': 1, 'b': [1, 2, 2], 'c': [3, 3]}, {'b': [2], 'c': [3]})
    """
    if part is None:
        return total
    if hasattr(part, "merge"):
        return copy(part) if total is None else total.merge(part)
    if isinstance(part, dict | list):
        total = type(part)() if total is None else total
        if isinstance(part, list):
            total += part
        elif isinstance(part, Counter):  # as any dict, but quicker
            total.update(part)
        else:
            for key, value in part.items():
                total[key] = merge(total.get(key), value)
        return total
    if isinstance(part, tuple):
        return tuple(map(merge, total or [None] * len(part), part))
    if is_dataclass(part) and not isinstance(part, type):
        names = [field.name for field in fields(part)]
        return replace(part, **{n: merge(getattr(total, n, None), getattr(part, n)) for n in names})
    return part if total is None else total + part


def merge_all(parts: Iterable[S]) -> S:
    """Return the sum of one or more summaries, and leave each as it is."""
    return reduce(merge, parts, None)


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
