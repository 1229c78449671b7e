"""BIO labels: 0 is outside, an odd number is B, the next even one its I, and −100 ignored."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from korlab.errors import InputError
from korlab.statistics import run_starts
from korlab.tokenization import TokenBatch

IGNORE = -100


class _Place(NamedTuple):
    start: int
    end: int
    label: int


class Span(_Place):
    """An entity at `text[start:end]`; `label` is its B label, and `name` its type, if known.

    It unpacks and compares as `(start, end, label)`, which are plain integers even if NumPy's
    were given.
    """

    name: str | None = None

    def __new__(cls, start: int, end: int, label: int, name: str | None = None) -> Self:
        plain = (int(n) if isinstance(n, np.integer) else n for n in (start, end, label))
        span = super().__new__(cls, *plain)
        span.name = name
        return span

    def named(self, types: Sequence[str]) -> "Span":
        """Return it with the name that its label has among `types`."""
        known = self.label // 2 < len(types)
        return Span(*self[:3], types[self.label // 2] if known else None)

    def __repr__(self) -> str:
        return super().__repr__()[:-1] + (f", name={self.name!r})" if self.name else ")")


def are_tags(labels: Any) -> bool:
    """Whether a row of labels is written as tags such as `B-PER`."""
    if hasattr(labels, "dtype") and str(labels.dtype)[:2] not in ("<U", "ob"):
        return False
    return (
        isinstance(labels, Collection)
        and not isinstance(labels, str)
        and any(isinstance(x, str) for x in labels)
    )


def check(labels: TokenBatch, ids: TokenBatch) -> NDArray[np.int64]:
    """Return the labels as one array, if there is a valid one for each id."""
    if not np.array_equal(labels.boundaries, ids.boundaries):
        raise InputError(
            f"labels must match ids one to one in every row, but there are {len(labels.ids):,} "
            f"labels for {len(ids.ids):,} ids."
        )
    if (wrong := labels.ids[(labels.ids < 0) & (labels.ids != IGNORE)]).size:
        raise InputError(f"A label is 0, positive or {IGNORE}, not {wrong[0]}.")
    return labels.ids.astype(np.int64)


def label_count(largest: int) -> int:
    """Return how many labels a tagger needs for this one: outside, then a B and an I per type."""
    return max(3, (largest + 1) // 2 * 2 + 1)


def entities(labels: NDArray[np.int64], boundaries: NDArray[np.int64]) -> NDArray[np.int64]:
    """Number each token's entity, or give −1. An I with nothing to continue opens one.

    >>> entities(np.array([1, -100, 2, 0, 2, 1]), np.array([0, 6])).tolist()
    [0, -1, 0, -1, 1, 2]
    """
    kept = np.flatnonzero(labels != IGNORE)
    own, rows = labels[kept], np.searchsorted(boundaries, kept, "right")
    continues = np.zeros(len(kept), bool)
    continues[1:] = (own[1:] == (own[:-1] + 1) // 2 * 2) & (rows[1:] == rows[:-1])
    numbers = np.full(len(labels), -1)
    numbers[kept] = np.where(own > 0, np.cumsum((own > 0) & ~continues) - 1, -1)
    return numbers


def project(
    labels: NDArray[np.int64], numbers: NDArray[np.int64], links: TokenBatch
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the label and entity of each row of `links`, which lists the tokens it overlaps."""
    rows, linked = links.row_numbers, labels[links.ids]
    projected, given = np.full(len(links), IGNORE), np.full(len(links), -1)
    projected[rows] = 0
    projected[rows[linked == IGNORE]] = IGNORE
    positive = np.flatnonzero(linked > 0)
    first = positive[run_starts(rows[positive])]
    given[rows[first]] = numbers[links.ids[first]]
    projected[rows[first]] = (linked[first] + 1) // 2 * 2
    _, opening = np.unique(given[rows[first]], return_index=True)
    projected[rows[first[opening]]] -= 1
    return projected, given


def extents(numbers: NDArray[np.int64], spans: NDArray[np.int64], size: int) -> NDArray[np.int64]:
    """Return the start and end of `size` entities. One with no span ends before it starts."""
    edges = np.tile([np.iinfo(np.int64).max, -1], (size, 1))
    used = (numbers >= 0) & (spans[:, 0] < spans[:, 1])
    np.minimum.at(edges[:, 0], numbers[used], spans[used, 0])
    np.maximum.at(edges[:, 1], numbers[used], spans[used, 1])
    return edges


def spans_of(text: str, offsets: NDArray[np.int64], labels: NDArray[np.int64]) -> list[Span]:
    """Return one row's entities in characters, without the space around them."""
    numbers = entities(labels, np.array([0, len(labels)]))
    _, firsts = np.unique(numbers[numbers >= 0], return_index=True)
    kinds = (labels[numbers >= 0][firsts] + 1) // 2 * 2 - 1
    spans = []
    for (start, end), kind in zip(
        extents(numbers, offsets, len(kinds)).tolist(), kinds, strict=True
    ):
        if inner := (whole := text[start : max(end, 0)]).strip():
            start += len(whole) - len(whole.lstrip())
            spans.append(Span(start, start + len(inner), kind))
    return spans
