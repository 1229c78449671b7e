"""From token counts to a reduction against one baseline, its interval and a status."""

from collections.abc import Sequence

import numpy as np

from korlab.compression._counting import DomainTotals
from korlab.compression._traffic import Traffic
from korlab.compression.parameters import Parameters
from korlab.compression.results import Comparison
from korlab.errors import counted
from korlab.report import Status
from korlab.statistics import paired_bootstrap, reduction
from korlab.study import MIN_TEXTS, Scan


def compare(
    column: int, scan: Scan[DomainTotals], traffic: Traffic, parameters: Parameters, lossy: bool
) -> tuple[Comparison, str]:
    """Judge the candidate against the baseline in a column. Return that, and its reason."""
    pairs = {domain: totals.buckets[:, [0, column]] for domain, totals in scan.summaries.items()}
    by_domain = {domain: float(reduction(sums.sum(axis=0))) for domain, sums in pairs.items()}
    ordered, gate = sorted(pairs), parameters.gate_percent
    interval = paired_bootstrap([pairs[d] for d in ordered], reduction, seed=parameters.seed)
    weighted, weighted_interval = traffic.reduction(column)
    if parameters.weights:
        status, reason = judge(weighted_interval, gate, traffic.distinct)
        reason = f"on your traffic, {reason}"
    else:
        status, reason = judge(interval, gate, [scan.used[d].distinct for d in ordered])

    limit, weakest = (
        parameters.max_domain_regression_percent,
        min(ordered, key=by_domain.__getitem__),
    )
    if limit is not None and -by_domain[weakest] > limit and status != "fail":
        status = "fail" if scan.used[weakest].distinct >= MIN_TEXTS else "undecided"
        reason = (
            f"the domain {weakest!r} gets {-by_domain[weakest]:.1f}% longer, over the limit of "
            f"{limit:g}%; choose a candidate that was trained on such text too"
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
    return comparison, reason


def judge(
    interval: tuple[float, float], gate: float, distinct: Sequence[int]
) -> tuple[Status, str]:
    """Return the status of an interval, given each domain's different texts, and the reason.

    >>> [judge(interval, 5, [20])[0] for interval in [(5, 9), (4, 9), (1, 4.9)]]
    ['pass', 'undecided', 'fail']
    """
    low, high = interval
    too_few = (
        f"a domain has {counted(min(distinct), 'different text')} (a group counts once), under "
        f"{MIN_TEXTS}; add more"
    )
    if np.isnan(low):
        return "undecided", "the baseline gives no tokens for too much of the text"
    if max(distinct) < MIN_TEXTS:
        return "undecided", too_few
    if high < gate:
        return "fail", (
            f"the whole interval is below the gate of {gate:g}%; choose another candidate, or "
            "train one on such text"
        )
    if low < gate:
        return "undecided", f"the interval spans the gate of {gate:g}%; measure more texts"
    if min(distinct) < MIN_TEXTS:
        return "undecided", too_few
    return "pass", f"the whole interval reaches the gate of {gate:g}%"
