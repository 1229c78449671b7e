"""Entity F1 on the source tokens, and the best that a tagger could score."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.alignment._labels import Span, label_count
from korlab.alignment._predict import to_source
from korlab.alignment._scheme import Scheme
from korlab.alignment._windows import Framed
from korlab.alignment.results import Score
from korlab.statistics import BUCKETS, bucket_sums, paired_bootstrap, ratio


def matches(gold: Sequence[Span], found: Sequence[Span]) -> tuple[int, int, int]:
    """Return the entities that are exactly right, the gold ones and the found ones."""
    return (Counter(gold) & Counter(found)).total(), len(gold), len(found)


def f1(totals: NDArray[Any]) -> NDArray[np.float64]:
    """Return F1 in percent, from the sums of `matches` on the last axis.

    >>> float(f1(np.array([3, 4, 6])))
    60.0
    """
    return 200 * totals[..., 0] / (totals[..., 1] + totals[..., 2])


def by_row(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    return bucket_sums(np.arange(len(counts), dtype=np.uint64), list(counts.T))


def scores(counts: NDArray[np.int64], seed: int) -> Score:
    """Return precision, recall and F1 with its interval, from a row of `matches` per text."""
    right, gold, found = counts.sum(axis=0).tolist()
    return Score(
        precision_percent=ratio(100 * right, found),
        recall_percent=ratio(100 * right, gold),
        f1_percent=ratio(200 * right, gold + found),
        interval=np.clip(paired_bootstrap([by_row(counts)], f1, seed=seed), 0, 100).tolist(),
    )


def round_trip(item: Framed) -> list[Span]:
    """Return the entities that the gold labels give after a trip to the encoder and back."""
    labels = item.alignment._label_array.clip(min=0)
    size = label_count(int(labels.max(initial=0)))
    certain = (labels[:, None] == np.arange(size)).astype(np.float32)
    return to_source(item.alignment, certain, Scheme.of(size)).spans


class Ceilings:
    """Scores the round trip as rows pass: against the source's tokens, and the given spans."""

    def __init__(self, types: Sequence[str] = ()) -> None:
        self._types = types
        self._counts = np.zeros((2, BUCKETS, 3), np.int64)
        self._rows = [0, 0]

    def add(self, item: Framed) -> None:
        back = round_trip(item)
        self._count(0, item.alignment.spans, back)
        if item.row.text is not None:
            given = by_content(item.row.text, item.row.given_spans(self._types))
            self._count(1, given, by_content(item.alignment.text, back))

    def _count(self, which: int, gold: Sequence[Span], found: Sequence[Span]) -> None:
        self._counts[which, self._rows[which] % BUCKETS] += matches(gold, found)
        self._rows[which] += 1

    def on_tokens(self, seed: int) -> Score:
        return scores(self._counts[0], seed)

    def on_spans(self, seed: int) -> Score | None:
        return scores(self._counts[1], seed) if self._rows[1] else None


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
