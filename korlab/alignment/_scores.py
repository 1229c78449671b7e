"""Entity F1 on the source tokens, and the best that a tagger could score."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.alignment._aligner import Alignment
from korlab.alignment._labels import Span, label_count
from korlab.alignment._predict import to_source
from korlab.alignment._scheme import Scheme
from korlab.alignment.results import Score
from korlab.statistics import BUCKETS, bucket_sums, paired_bootstrap, ratio


def matches(gold: Sequence[Span], predicted: Sequence[Span]) -> tuple[int, int, int]:
    """Return the entities that are exactly right, the gold ones and the predicted ones."""
    return (Counter(gold) & Counter(predicted)).total(), len(gold), len(predicted)


def f1(totals: NDArray[Any]) -> NDArray[np.float64]:
    """Return F1 in percent, from the sums of `matches` on the last axis.

    >>> float(f1(np.array([3, 4, 6])))
    60.0
    """
    return 200 * totals[..., 0] / (totals[..., 1] + totals[..., 2])


def by_row(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    return bucket_sums(np.arange(len(counts)), list(counts.T))


def scores(counts: NDArray[np.int64], seed: int) -> Score:
    """Return precision, recall and F1 with its interval, from a row of `matches` per text."""
    right, gold, predicted = counts.sum(axis=0).tolist()
    return Score(
        precision_percent=ratio(100 * right, predicted),
        recall_percent=ratio(100 * right, gold),
        f1_percent=ratio(200 * right, gold + predicted),
        interval=np.clip(paired_bootstrap([by_row(counts)], f1, seed=seed), 0, 100).tolist(),
    )


class Ceiling:
    """The score of one kind of gold entities against their round trip, as rows pass."""

    def __init__(self) -> None:
        self.counts, self.rows = np.zeros((BUCKETS, 3), np.int64), 0

    def add(self, gold: Sequence[Span], back: Sequence[Span]) -> None:
        self.counts[self.rows % BUCKETS] += matches(gold, back)
        self.rows += 1


def round_trip(alignment: Alignment) -> list[Span]:
    """Return the entities that the gold labels give after a trip to the encoder and back."""
    labels = alignment._label_array.clip(min=0)
    size = label_count(int(labels.max(initial=0)))
    certain = (labels[:, None] == np.arange(size)).astype(np.float32)
    return to_source(alignment, certain, Scheme.of(size)).spans


def by_content(text: str, spans: Sequence[Span], form: Any = "NFKD") -> list[Span]:
    """Count offsets in the non-space characters of one form, which normalizing the text keeps.

    >>> by_content(" 한 b", [Span(3, 4, 1)])
    [Span(start=3, end=4, label=1)]
    """
    places = sorted({0, *(at for span in spans for at in span[:2])})
    parts = (unicodedata.normalize(form, text[start:end]) for start, end in pairwise(places))
    sizes = accumulate((len("".join(part.split())) for part in parts), initial=0)
    before = dict(zip(places, sizes, strict=True))
    return [Span(before[start], before[end], label) for start, end, label in spans]
