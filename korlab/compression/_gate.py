"""From token counts to a reduction, its interval and a status, and from those to a verdict."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from korlab.compression.parameters import Parameters
from korlab.compression.results import Comparison, LosslessCheck
from korlab.errors import counted
from korlab.report import Status
from korlab.statistics import paired_bootstrap, reduction
from korlab.study import MIN_TEXTS
from korlab.tokenization import EVERYDAY, EXOTIC, Tokenizer


def check_lossless(candidate: Tokenizer, texts: int, lost_texts: int) -> LosslessCheck:
    """Add the probes to what the corpus showed, since a sample can miss every rare character."""

    def lost(probes: Sequence[str]) -> list[str]:
        intact = candidate.round_trips(probes, candidate.encode(probes))
        return [probe for probe, same in zip(probes, intact, strict=True) if not same]

    return LosslessCheck(
        texts=texts,
        lost_texts=lost_texts,
        probes=len(EVERYDAY),
        lost_probes=lost(EVERYDAY),
        lost_exotic_probes=len(lost(EXOTIC)),
    )


def losses(name: str, check: LosslessCheck) -> Iterator[str]:
    """Yield a sentence for each way in which the candidate loses text."""
    if check.lost_texts:
        yield (
            f"{name} loses text: {check.lost_texts:,} of {check.texts:,} texts do not decode back."
        )
    elif check.lost_probes:
        yield (
            f"{name} loses text: all {check.texts:,} texts checked decode back, but "
            f"{len(check.lost_probes)} of {check.probes} awkward probes do not, such as "
            f"{min(check.lost_probes, key=len)!r}."
        )


def compare(
    pairs: Mapping[str, NDArray[np.int64]],
    weighted: tuple[float, tuple[float, float]],
    distinct: Mapping[str, int],
    parameters: Parameters,
    *,
    lossy: bool,
) -> tuple[Comparison, str]:
    """Judge each domain's paired bucket sums. Return the comparison, and its reason."""
    by_domain = {domain: float(reduction(sums.sum(axis=0))) for domain, sums in pairs.items()}
    ordered, gate = sorted(pairs), parameters.gate_percent
    interval = paired_bootstrap([pairs[d] for d in ordered], reduction, seed=parameters.seed)
    if weights := parameters.weights:
        status, reason = judge(weighted[1], gate, [distinct[d] for d in ordered if weights[d]])
        reason = f"on your traffic, {reason}"
    else:
        status, reason = judge(interval, gate, list(distinct.values()))
    limit, weakest = (
        parameters.max_domain_regression_percent,
        min(ordered, key=by_domain.__getitem__),
    )
    if limit is not None and -by_domain[weakest] > limit and status != "fail":
        status = "fail" if distinct[weakest] >= MIN_TEXTS else "undecided"
        reason = (
            f"the domain {weakest!r} gets {-by_domain[weakest]:.1f}% longer, over the limit of "
            f"{limit:g}%; choose a candidate that was trained on such text too"
        )
    comparison = Comparison(
        reduction_percent=dict(by_domain),
        macro_reduction_percent=float(np.mean([by_domain[domain] for domain in ordered])),
        interval=interval,
        weighted_reduction_percent=weighted[0],
        weighted_interval=weighted[1],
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
