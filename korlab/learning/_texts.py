"""Which texts train, which are held out, and which are dropped as evaluation text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import Batch
from korlab.learning._overlap import EvaluationText, content
from korlab.statistics import hashes_of, mix
from korlab.study import Reading, Scan

MEMORY_GIB = 8
# What learning takes at its peak: in any case, for each byte of text, and for each text.
_FIXED_GIB, _PER_BYTE, _PER_TEXT = 1.25, 16, 400
_LOTS = 2**16


@dataclass
class Split:
    """One domain's texts by their fate.

    For each training text, `copies` says how often it counts, `contents` is the hash that its
    copies share, and `hashes` the hash of its exact bytes.
    """

    training: list[str] = field(default_factory=list)
    copies: list[int] = field(default_factory=list)
    contents: list[int] = field(default_factory=list)
    held_out: list[str] = field(default_factory=list)
    hashes: list[int] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


def split_corpus(
    reading: Reading,
    evaluation: EvaluationText,
    *,
    holdout_percent: float,
    weights: Mapping[str, float],
    seed: int,
    memory_gib: float = MEMORY_GIB,
) -> Scan[Split]:
    """Return each domain's texts by their fate. Of too large a corpus, a seeded share is taken."""

    def cost(batch: Batch) -> NDArray[Any]:
        kept = min(1, weights.get(batch.domain, 1) + holdout_percent / 100)
        needs = kept * (_PER_BYTE * batch.sizes("bytes") + _PER_TEXT)
        return np.bincount(_lots(batch, seed), needs.round(), _LOTS)

    needed = np.cumsum(reading.scan(cost, "sizing").total())
    lots_taken = int(np.searchsorted(needed, (memory_gib - _FIXED_GIB) * 2**30, "right"))

    def split(batch: Batch) -> Split:
        """Decide by a text's content alone, so that its copies, in any domain, share its fate."""
        rows = np.flatnonzero(_lots(batch, seed) < lots_taken)
        texts, hashes = [batch.texts[row] for row in rows], batch.hashes[rows]
        contents = [content(text) for text in texts]
        keys = hashes_of(contents)
        equal = evaluation.holds(keys)
        overlapping = evaluation.overlaps(contents) & ~equal
        clean = ~equal & ~overlapping

        lots = mix(keys, seed)
        held = clean & (lots / 2**64 < holdout_percent / 100)
        # A weight of 2.3 gives two copies, and a third to 30% of the texts.
        copies = (weights.get(batch.domain, 1) + mix(lots) / 2**64).astype(np.int64)
        used = np.flatnonzero(clean & ~held & (copies > 0))
        return Split(
            training=[texts[row] for row in used],
            copies=copies[used].tolist(),
            contents=keys[used].tolist(),
            held_out=[texts[row] for row in np.flatnonzero(held)],
            hashes=hashes[used].tolist(),
            counts=Counter(
                trained_on=len(used),
                dropped_equal=int(equal.sum()),
                dropped_overlapping=int(overlapping.sum()),
                held_out=int(held.sum()),
                left_out_by_weight=int((clean & ~held & (copies == 0)).sum()),
                left_out_by_budget=len(batch.texts) - len(texts),
            ),
        )

    return reading.scan(split, "reading")


def over_budget(splits: Iterable[Split]) -> Iterator[str]:
    """Yield a warning if the corpus was sampled."""
    fates = sum((part.counts for part in splits), Counter())
    if left := fates["left_out_by_budget"]:
        yield (
            f"The corpus does not fit in the memory budget, so a random {fates.total() - left:,} "
            f"of its {fates.total():,} texts were used."
        )


def _lots(batch: Batch, seed: int) -> NDArray[np.intp]:
    return (mix(mix(batch.hashes, seed)) % _LOTS).astype(np.intp)
