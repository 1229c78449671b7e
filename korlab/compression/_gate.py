"""From token counts to a reduction against one baseline, its interval and a status."""

from collections.abc import Collection

import numpy as np

from korlab.compression._counting import DomainTotals
from korlab.compression._traffic import Traffic
from korlab.compression.parameters import Parameters
from korlab.compression.results import Comparison
from korlab.report import Status, worst
from korlab.statistics import MIN_TEXTS, paired_bootstrap, reduction
from korlab.study import Scan


def compare(
    column: int, scan: Scan[DomainTotals], traffic: Traffic, parameters: Parameters, lossy: bool
) -> tuple[Comparison, list[str]]:
    """Judge the candidate against the baseline in a column. Return that, and any objections."""
    pairs = {domain: totals.buckets[:, [0, column]] for domain, totals in scan.summaries.items()}
    by_domain = {domain: float(reduction(sums.sum(axis=0))) for domain, sums in pairs.items()}
    ordered, limit = sorted(pairs), parameters.max_domain_regression_percent
    interval = paired_bootstrap([pairs[d] for d in ordered], reduction, seed=parameters.seed)
    weighted, weighted_interval = traffic.reduction(column)
    # Without weights, the traffic is the corpus as a whole, and the mean of domains must pass too.
    gated = [] if parameters.weights else [interval]
    if parameters.weights or len(pairs) > 1:
        gated.append(weighted_interval)
    bounds = np.min(gated, axis=0)
    status, reasons = judge(bounds, parameters.gate_percent, traffic.distinct.values())
    if over := [d for d in ordered if limit is not None and -by_domain[d] > limit]:
        longer = ", ".join(f"{-by_domain[d]:.1f}% more tokens on {d!r}" for d in over)
        telling = any(scan.used[domain].distinct >= MIN_TEXTS for domain in over)
        status = worst([status, "fail" if telling else "undecided"])
        remedy = "Choose a tokenizer that was trained on" if telling else "To be sure, measure more"
        reasons.append(
            f"it needs {longer}, over the limit of {limit:g}% for any one domain. {remedy} such "
            "text."
        )
    comparison = Comparison(
        reduction_percent=dict(by_domain),
        macro_reduction_percent=float(np.mean([by_domain[domain] for domain in ordered])),
        interval=interval,
        weighted_reduction_percent=weighted,
        weighted_interval=weighted_interval,
        status=status,
        lossy=lossy,
    )
    return comparison, reasons


def judge(
    interval: tuple[float, float], gate: float, distinct: Collection[int]
) -> tuple[Status, list[str]]:
    """Return the status of an interval, given each domain's different texts, and any objection.

    >>> [judge(interval, 5, [20])[0] for interval in [(5, 9), (4, 9), (1, 4.9)]]
    ['pass', 'undecided', 'fail']
    """
    low, high = interval
    required = f"the required {gate:g}% (gate_percent)"
    if np.isnan(low):
        return "undecided", ["the baseline drops too much of the text to compare. Choose another."]
    if high < gate and max(distinct) >= MIN_TEXTS:
        return "fail", [
            f"it does not save {required}. Choose another tokenizer, or train one on such text."
        ]
    if min(distinct) < MIN_TEXTS:
        return "undecided", []  # the verdict names the small domains, once for all baselines
    if low < gate:
        return "undecided", [f"the saving may be above or below {required}. Measure more texts."]
    return "pass", []
