"""Entity F1 on the source tokens, and the best that a tagger could score."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.alignment._labels import Span, label_count
from korlab.alignment._predict import to_source
from korlab.alignment._scheme import Scheme
from korlab.alignment._windows import Framed
from korlab.alignment.results import Score
from korlab.statistics import bucket_sums, paired_bootstrap, ratio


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
    labels = np.array(item.alignment.labels, np.int64).clip(min=0)
    size = label_count(int(labels.max(initial=0)))
    certain = (labels[:, None] == np.arange(size)).astype(np.float32)
    return to_source(item.alignment, certain, Scheme.of(size)).spans


def ceiling(framed: Iterable[Framed], seed: int) -> Score:
    """Score the round trip against the entities on the source's tokens."""
    counts = [matches(item.alignment.spans, round_trip(item)) for item in framed]
    return scores(np.array(counts).reshape(-1, 3), seed)


def ceiling_on_spans(framed: Iterable[Framed], types: Sequence[str], seed: int) -> Score | None:
    """Score the round trip against the spans as they were given, in the rows that give some."""
    counts = [
        matches(
            _by_content(item.row.text, item.row.given_spans(types)),
            _by_content(item.alignment.text, round_trip(item)),
        )
        for item in framed
        if item.row.text is not None
    ]
    return scores(np.array(counts), seed) if counts else None


def _by_content(text: str, spans: Sequence[Span]) -> list[Span]:
    """Count offsets in decomposed non-space characters, which normalizing the text leaves alone.

    >>> _by_content(" 한 b", [Span(3, 4, 1)])
    [Span(start=3, end=4, label=1)]
    """

    def before(at: int) -> int:
        return len("".join(unicodedata.normalize("NFKD", text[:at]).split()))

    return [Span(before(start), before(end), label) for start, end, label in spans]
