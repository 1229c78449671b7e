"""Which texts train, which are held out, and which are dropped as evaluation text."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from korlab.corpora import Batch
from korlab.learning._overlap import EvaluationText, content
from korlab.statistics import hashes_of, mix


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

    def merge(self, other: "Split") -> "Split":
        for name in ("training", "copies", "contents", "held_out", "hashes"):
            getattr(self, name).extend(getattr(other, name))
        self.counts.update(other.counts)
        return self


@dataclass(frozen=True)
class Splitter:
    """Decides by a text's content alone, so that its copies, in any domain, share its fate."""

    evaluation: EvaluationText
    holdout_percent: float
    weights: Mapping[str, float]
    seed: int

    def __call__(self, batch: Batch) -> Split:
        contents = [content(text) for text in batch.texts]
        keys = hashes_of(contents)
        equal = self.evaluation.holds(keys)
        overlapping = self.evaluation.overlaps(contents) & ~equal
        clean = ~equal & ~overlapping

        lots = mix(keys, self.seed)
        held = clean & (lots / 2**64 < self.holdout_percent / 100)
        # A weight of 2.3 gives two copies, and a third to 30% of the texts.
        copies = (self.weights.get(batch.domain, 1) + mix(lots) / 2**64).astype(np.int64)
        used = np.flatnonzero(clean & ~held & (copies > 0))
        return Split(
            training=[batch.texts[row] for row in used],
            copies=copies[used].tolist(),
            contents=keys[used].tolist(),
            held_out=[batch.texts[row] for row in np.flatnonzero(held)],
            hashes=batch.hashes[used].tolist(),
            counts=Counter(
                trained_on=len(used),
                dropped_equal=int(equal.sum()),
                dropped_overlapping=int(overlapping.sum()),
                held_out=int(held.sum()),
                left_out_by_weight=int((clean & ~held & (copies == 0)).sum()),
            ),
        )
