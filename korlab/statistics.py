"""Statistics that merge exactly across shards: percentiles, samples and the paired bootstrap."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from statistics import NormalDist
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xxhash import xxh3_64_intdigest

from korlab.errors import InputError

BUCKETS = 1024
REPLICATES = 2000
MIN_TEXTS = 20  # the different texts that any pass needs
_NORMAL = NormalDist().inv_cdf(0.975)


def ratio(numerator: float, denominator: float) -> float:
    """Divide; with nothing to divide by, return NaN, which a report stores as null."""
    return numerator / denominator if denominator else float("nan")


def reduction(totals: NDArray[Any]) -> NDArray[np.float64]:
    """Return the percent saved, from (candidate, baseline) totals on the last axis.

    >>> float(reduction(np.array([75, 100])))
    25.0
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        return 100 * (1 - totals[..., 0] / totals[..., 1])


def percentile(histogram: Mapping[int, int], q: float) -> int:
    """Return `sorted(values)[int(n * q)]` of the values that `histogram` counts.

    >>> percentile({1: 2, 5: 1, 9: 1}, 0.5)
    5
    """
    values = sorted(histogram)
    reached = np.cumsum([histogram[value] for value in values])
    rank = min(int(reached[-1] * q), reached[-1] - 1)
    return values[int(np.searchsorted(reached, rank, side="right"))]


def run_starts(ordered: NDArray[Any]) -> NDArray[np.intp]:
    """Return where each run of equal values starts."""
    first = np.ones(len(ordered), bool)
    first[1:] = ordered[1:] != ordered[:-1]
    return np.flatnonzero(first)


def sort_stably(keys: NDArray[Any], bound: int) -> NDArray[np.int64]:
    """Sort 64-bit keys under `bound` in place, and return where each was. Ties keep their order.

    There can be so many keys that a copy of them shows in the peak memory.
    """
    bits = len(keys).bit_length()
    if bound << bits >= 2**63:
        order = np.argsort(keys, kind="stable")
        keys.sort()
        return order
    # Sorting values is several times as fast as `argsort`, so each key carries its own position
    # along in its low bits.
    keys <<= bits
    keys |= np.arange(len(keys), dtype=np.min_scalar_type(len(keys)))
    keys.sort()
    order = keys & ((1 << bits) - 1)
    keys >>= bits
    return order.view(np.int64)


def hashes_of(items: Iterable[bytes]) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each item: the same in every process and release."""
    return np.fromiter(map(xxh3_64_intdigest, items), np.uint64)


def mix(values: NDArray[np.uint64], seed: int = 0) -> NDArray[np.uint64]:
    """Scramble 64-bit values, one to one and differently for each seed (SplitMix64's mixer)."""
    mixed = values + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


@dataclass
class Smallest:
    """The `size` smallest tuples seen so far, whatever the order in which they came.

    Keyed by a hash it is a bounded random sample; keyed by a score, a list of extremes.
    With `budget`, it ends at the tuple whose last member brings their total length to that.

    >>> Smallest(2, [(3, "c"), (1, "a")]).merge(Smallest(2, [(2, "b")])).items
    [(1, 'a'), (2, 'b')]
    """

    size: int
    items: list[tuple[Any, ...]] = field(default_factory=list)
    distinct: bool = False
    budget: int | None = None

    def __post_init__(self) -> None:
        self.items = sorted(set(self.items) if self.distinct else self.items)[: self.size]
        if self.budget:
            spent = np.cumsum([len(item[-1]) for item in self.items])
            del self.items[np.searchsorted(spent, self.budget) + 1 :]

    @classmethod
    def of(
        cls,
        size: int,
        keys: NDArray[Any],
        describe: Callable[[int], tuple[Any, ...]],
        *,
        distinct: bool = False,
    ) -> Self:
        """Keep `(key, *describe(row))`, describing only the rows that stand a chance."""
        rows: Iterable[int] = range(len(keys))
        ranked = np.unique(keys) if distinct else keys
        if size < len(ranked):
            rows = np.flatnonzero(keys <= np.partition(ranked, size - 1)[size - 1]).tolist()
        return cls(size, [(keys[row].item(), *describe(row)) for row in rows], distinct)

    def merge(self, other: Self) -> Self:
        return replace(self, items=self.items + other.items)


def bucket_sums(hashes: NDArray[Any], columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Sum per-text counts into buckets chosen by each text's hash: `BUCKETS` × columns.

    Sums from different shards add up. Copies of a text share a bucket, so they do not pass
    for independent evidence.
    """
    sums = np.zeros((BUCKETS, len(columns)), np.result_type(np.int64, *columns))
    np.add.at(sums, hashes % BUCKETS, np.column_stack(columns))
    return sums


@cache
def student_t(freedom: int) -> float:
    """Return the t within which 95% of Student's distribution lies.

    For whole degrees of freedom that share is a finite series in the angle arctan(t / √freedom).

    >>> round(student_t(1), 3), round(student_t(10), 3)
    (12.706, 2.228)
    """
    powers = np.arange(freedom % 2, freedom - 1, 2)
    factors = np.cumprod(np.where(powers > 1, (powers - 1) / np.maximum(powers, 1), 1))
    low, high = 0.0, np.pi / 2
    for _ in range(60):
        angle = (low + high) / 2
        series = np.sin(angle) * (factors * np.cos(angle) ** powers).sum()
        within = 2 / np.pi * (angle + series) if freedom % 2 else series
        low, high = (angle, high) if within < 0.95 else (low, angle)
    return float(np.sqrt(freedom) * np.tan(low))


Statistic = Callable[[NDArray[np.float64]], NDArray[np.float64]]


def resampled(strata: Sequence[NDArray[Any]], statistic: Statistic, seed: int) -> NDArray[Any]:
    """Return `statistic(column totals)` in 2,000 resamples of each stratum, strata first.

    A stratum has a row per bucket and a column per count. Rows are resampled whole, which
    pairs the systems. `statistic` maps totals, columns on the last axis, to numbers. A plain
    percentile interval is too narrow on few rows, so each stratum's deviations are widened
    by Student's t over the normal quantile and by sqrt(n / (n - 1)).
    """
    generator, replicates = np.random.default_rng(seed), []
    for stratum in strata:
        filled = stratum.any(axis=1)
        rows = (stratum[filled] if filled.any() else np.zeros((1, stratum.shape[1]))).astype(float)
        n = len(rows)
        draws = generator.integers(n, size=(REPLICATES, n))
        totals = np.stack([column[draws].sum(axis=1) for column in rows.T], axis=-1)
        widening = student_t(n - 1) / _NORMAL * np.sqrt(n / (n - 1)) if n > 1 else 1
        with np.errstate(divide="ignore", invalid="ignore"):
            estimate = statistic(rows.sum(axis=0))
            replicates.append(estimate + widening * (statistic(totals) - estimate))
    return np.array(replicates)


def interval_of(replicates: NDArray[np.float64]) -> tuple[float, float]:
    """Return the middle 95% of the replicates, or NaN if any is undefined."""
    if not np.isfinite(replicates).all():
        return float("nan"), float("nan")
    low, high = np.quantile(replicates, [0.025, 0.975])
    return float(low), float(high)


def paired_bootstrap(
    strata: Sequence[NDArray[Any]], statistic: Statistic, *, seed: int
) -> tuple[float, float]:
    """Return the 95% interval of the mean over `strata` of `statistic(column totals)`."""
    with np.errstate(invalid="ignore"):
        return interval_of(resampled(strata, statistic, seed).mean(axis=0))


def paired_interval(
    candidate: ArrayLike, baseline: ArrayLike, *, groups: Iterable[Any], seed: int = 0
) -> tuple[float, float]:
    """Return the 95% interval of `100 * (sum(candidate) / sum(baseline) - 1)`, a change in percent.

    `candidate` and `baseline` hold a number for each text, such as its tokens. `groups` holds
    the texts themselves, or their document ids: equal ones are resampled together, so copies do
    not narrow the interval. With fewer than 20 different groups, both ends are NaN.

    If the numbers come from trained models, pass two 2-D arrays with a row for each seed, in the
    same order. The interval is then for the mean over the seeds. Its margin is √(a² + b²), where
    a is the margin from the texts and b that from the seeds (by Student's t). A single row cannot
    show how seeds vary, so it gives NaN.

    >>> paired_interval([3, 6] * 10, [4, 8] * 10, groups=range(20))
    (-25.0, -25.0)
    """
    hashes = hashes_of(str(group).encode(errors="surrogatepass") for group in groups)
    ours, theirs = np.asarray(candidate, float), np.asarray(baseline, float)
    fits = ours.shape == theirs.shape and hashes.shape in (ours.shape, ours.shape[1:])
    if not fits or not np.isfinite([ours, theirs]).all():
        raise InputError("candidate and baseline need one finite number for each of groups.")
    if len(np.unique(hashes)) < MIN_TEXTS or len(ours) < 2:
        return float("nan"), float("nan")
    sums = bucket_sums(hashes, [np.atleast_2d(side).mean(axis=0) for side in (ours, theirs)])
    low, high = paired_bootstrap([sums], lambda totals: -reduction(totals), seed=seed)
    if ours.ndim == 1:
        return low, high
    changes = 100 * (ours.sum(axis=1) / theirs.sum(axis=1) - 1)
    margin = student_t(len(changes) - 1) * changes.std(ddof=1) / math.sqrt(len(changes))
    change = float(-reduction(sums.sum(axis=0)))
    return change - math.hypot(change - low, margin), change + math.hypot(high - change, margin)
