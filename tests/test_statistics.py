import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from korlab.statistics import (
    Smallest,
    bucket_sums,
    paired_bootstrap,
    percentile,
    reduction,
    student_t,
)


@given(st.lists(st.integers(0, 50), min_size=1), st.sampled_from([0, 0.5, 0.9, 0.95, 0.99]))
def test_percentile_is_the_sorted_index(values, q):
    assert percentile(Counter(values), q) == sorted(values)[int(len(values) * q)]


@given(st.lists(st.integers(0, 9)), st.integers(0, 9), st.booleans())
def test_smallest_does_not_depend_on_batches(values, cut, distinct):
    def of(part):
        return Smallest.of(3, np.array(part, int), lambda _: (), distinct=distinct)

    right = sorted(set(values) if distinct else values)[:3]
    assert [key for (key,) in of(values[:cut]).merge(of(values[cut:])).items] == right


@pytest.mark.parametrize(
    ("texts", "domains", "copies"), [(20, 1, 1), (60, 3, 1), (60, 1, 3), (1500, 1, 1)]
)
def test_the_interval_covers_the_true_reduction_95_percent_of_the_time(texts, domains, copies):
    """Lengths are skewed and each text has its own saving, 20% on average."""
    generator, covered, trials = np.random.default_rng(1), 0, 300
    for trial in range(trials):
        strata = []
        for _ in range(domains):
            baseline = 1 + generator.lognormal(3, 0.6, texts).astype(int)
            candidate = generator.binomial(baseline, generator.beta(16, 4, texts))
            hashes = generator.integers(2**64, size=texts, dtype=np.uint64)
            columns = [candidate.repeat(copies), baseline.repeat(copies)]
            strata.append(bucket_sums(hashes.repeat(copies), columns))
        low, high = paired_bootstrap(strata, reduction, seed=trial)
        covered += low <= 20 <= high
    assert 0.915 <= covered / trials <= 0.985  # 95%, give or take three standard errors


@pytest.mark.parametrize("freedom", [1, 2, 3, 19, 1023])
def test_95_percent_of_students_density_lies_within_t(freedom):
    x = np.linspace(0, student_t(freedom), 200_001)
    scale = math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2))
    density = scale / math.sqrt(freedom * math.pi) * (1 + x**2 / freedom) ** (-(freedom + 1) / 2)
    assert 2 * np.trapezoid(density, x) == pytest.approx(0.95, abs=1e-9)
