"""The verdict over all baselines, and what a reader should know beside it."""

from collections.abc import Iterator, Sequence

import numpy as np

from korlab.compression import _gate
from korlab.compression._counting import Counts
from korlab.compression._traffic import Traffic
from korlab.compression.parameters import Parameters
from korlab.compression.results import Comparison, LosslessCheck
from korlab.report import Verdict, worst
from korlab.study import MIN_TEXTS, Scan
from korlab.tokenization import Tokenizer, share_trained_on

_TRAINED_ON = 0.1  # below this share, matches may be stock phrases that any corpus has


def judge(
    tokenizers: Sequence[Tokenizer],
    scan: Scan[Counts],
    traffic: Traffic,
    parameters: Parameters,
) -> tuple[dict[str, Comparison], LosslessCheck, Verdict]:
    candidate, *baselines = tokenizers
    counts = scan.summaries
    total = sum(c.texts for c in counts.values())
    lost = total - np.sum([c.lossless for c in counts.values()], axis=0)
    check = _gate.check_lossless(candidate, total, lost[0])
    losses = list(_gate.losses(candidate.name, check))
    disqualified = parameters.require_lossless and bool(losses)
    distinct = {domain: census.distinct for domain, census in scan.used.items()}

    comparisons, reasons = {}, []
    warnings = [*scan.warnings(tokenizers), *_flattery(tokenizers, scan)]
    for column, baseline in enumerate(baselines, 1):
        pairs = {domain: c.buckets[:, [0, column]] for domain, c in counts.items()}
        comparison, why = _gate.compare(
            pairs, traffic.reduction(column), distinct, parameters, lossy=bool(lost[column])
        )
        comparisons[baseline.name] = comparison
        reasons.append(f"Against {baseline.name}: {why}.")
        if disqualified:
            comparison.status = "fail"
        if lost[column]:
            warnings.append(
                f"The baseline {baseline.name} is lossy: {lost[column]:,} of {total:,} texts do "
                "not decode back, and what it drops costs it few tokens or none."
            )
    if disqualified:
        remedy = "That fails however short the output. Choose another, or unset require_lossless."
        reasons = [*losses, remedy]
    elif losses:
        warnings += losses
    else:
        held = sum(census.texts for census in scan.whole.values())
        reasons.append(
            f"No text was lost in {total:,} of {held:,} texts, nor in {check.probes} awkward "
            "probes."
        )
        if check.lost_exotic_probes:
            warnings.append(
                f"{candidate.name} changes some exotic text, such as control characters or a "
                f"leading space: {check.lost_exotic_probes} of those probes do not decode back."
            )
    verdict = Verdict(
        status=worst(comparison.status for comparison in comparisons.values()),
        reasons=reasons,
        warnings=[*warnings, *_corpus_warnings(scan, parameters.normalize)],
    )
    return comparisons, check, verdict


def _flattery(tokenizers: Sequence[Tokenizer], scan: Scan[Counts]) -> Iterator[str]:
    for tokenizer in tokenizers:
        shares = {d: share_trained_on(tokenizer, c.sketch.hashes) for d, c in scan.whole.items()}
        if seen := [domain for domain, share in shares.items() if share >= _TRAINED_ON]:
            yield (
                f"{tokenizer.name} was trained on texts of {', '.join(seen)}, which flatters it. "
                "Measure it on text that it has not seen."
            )


def _corpus_warnings(scan: Scan[Counts], normalize: str) -> Iterator[str]:
    if absent := scan.reading.corpus.unavailable:
        yield f"These domains are absent and were not measured: {', '.join(absent)}."
    for domain, census in scan.used.items():
        whole = scan.whole[domain]
        if census.distinct < MIN_TEXTS:
            yield (
                f"The domain {domain!r} has only {census.distinct} different texts or groups, too "
                "few for the interval to be trusted."
            )
        if not normalize and whole.not_nfc > whole.texts / 100:
            yield (
                f"{whole.not_nfc / whole.texts:.0%} of the texts of {domain!r} are not NFC. They "
                "were measured as given; set normalize to NFC if your pipeline applies it."
            )
