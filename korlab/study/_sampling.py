"""A uniform sample of each domain that depends on the seed and the texts, not on their order."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import Batch, Beside, Corpus, InMemory, OnRead, Shard
from korlab.statistics import mix
from korlab.study._scan import Runner
from korlab.study._summaries import merge

_BATCH_CHARACTERS = 1_900_000


class _Item(NamedTuple):
    """One chosen text. Of its copies, the same one wins in any order."""

    text: str
    beside: Beside

    def merge(self, other: "_Item") -> "_Item":
        return min(self, other, key=lambda item: repr(item.beside))


@dataclass(frozen=True)
class _Sample(Shard):
    """Texts that were read already, with what stood beside them."""

    items: Sequence[_Item] = ()

    def batches(self, on_read: OnRead | None = None) -> Iterator[Batch]:
        batch, size = Batch(self.domain or ""), 0
        for item in self.items:
            batch.add(*item)
            if (size := size + len(item.text)) >= _BATCH_CHARACTERS:
                yield batch
                batch, size = Batch(batch.domain), 0
        yield batch


def hashes(batch: Batch) -> list[NDArray[np.uint64]]:
    return [batch.hashes]


def draw(
    corpus: Corpus,
    all_hashes: Mapping[str, list[NDArray[np.uint64]]],
    runner: Runner,
    limit: int,
    seed: int,
) -> Corpus:
    """Choose by the hashes of a first pass, and collect the chosen texts in a second."""
    chosen = {name: _choose(np.concatenate(all_hashes[name]), limit, seed) for name in corpus}
    collected, _ = runner.scan(corpus, partial(_collect, chosen), "sampling")
    domains = []
    for name, domain in corpus.items():
        items = [collected[name][key] for key in sorted(chosen[name].elements())]
        sample = _Sample(InMemory([], domain.source, 0), name, items=items)
        domains.append(replace(domain, shards=(sample,)))
    return corpus.with_domains(domains)


def _choose(hashes: NDArray[np.uint64], limit: int, seed: int) -> Counter[int]:
    """Return a uniform sample of `hashes` that does not depend on their order.

    Each copy of a text draws its own lot, so a text that fills a third of the corpus fills
    about a third of the sample, not all of it or none.
    """
    hashes.sort()
    copy_number = np.arange(len(hashes)) - np.searchsorted(hashes, hashes)
    lots = mix(mix(hashes, seed) + copy_number.astype(np.uint64))
    return Counter(hashes[np.argpartition(lots, min(limit, len(lots)) - 1)[:limit]].tolist())


def _collect(chosen: Mapping[str, Counter[int]], batch: Batch) -> dict[int, _Item]:
    wanted, items = chosen[batch.domain], dict[int, _Item]()
    for key, text, beside in zip(batch.hashes.tolist(), batch.texts, batch.beside, strict=True):
        if key in wanted:
            items[key] = merge(items.get(key), _Item(text, beside))
    return items
