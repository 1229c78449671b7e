"""The verdict over all baselines, and what a reader should know beside it."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from korlab.compression._counting import DomainTotals
from korlab.compression._gate import compare
from korlab.compression._traffic import Traffic
from korlab.compression.parameters import Parameters
from korlab.compression.results import Comparison, LosslessCheck
from korlab.report import Verdict, worst
from korlab.study import MIN_TEXTS, Scan
from korlab.tokenization import EVERYDAY, EXOTIC, Tokenizer, share_trained_on

_TRAINED_ON = 0.1  # below this share, matches may be stock phrases that any corpus has


def judge(
    tokenizers: Sequence[Tokenizer],
    scan: Scan[DomainTotals],
    traffic: Traffic,
    parameters: Parameters,
) -> tuple[dict[str, Comparison], LosslessCheck, Verdict]:
    """Return the comparison with each baseline, what the candidate loses, and the verdict."""
    candidate, *baselines = tokenizers
    texts = sum(census.texts for census in scan.used.values())
    lost = texts - np.sum([totals.lossless for totals in scan.summaries.values()], axis=0)
    comparisons, reasons = {}, []
    warnings = [*scan.warnings(tokenizers), *_flattery(tokenizers, scan)]
    for column, baseline in enumerate(baselines, 1):
        comparisons[baseline.name], why = compare(
            column, scan, traffic, parameters, lost[column] > 0
        )
        reasons.append(f"Against {baseline.name}: {why}.")
        if lost[column]:
            warnings.append(
                f"The baseline {baseline.name} is lossy: {lost[column]:,} of {texts:,} texts do "
                "not decode back, and what it drops costs it few tokens or none."
            )

    # The probes are added because a sample can miss every rare character.
    check = LosslessCheck(
        texts=texts,
        lost_texts=lost[0],
        probes=len(EVERYDAY),
        lost_probes=_lost_probes(candidate, EVERYDAY),
        lost_exotic_probes=len(_lost_probes(candidate, EXOTIC)),
    )
    loss = _loss(candidate.name, check)
    if loss and parameters.require_lossless:
        remedy = "That fails however short the output. Choose another, or unset require_lossless."
        reasons = [loss, remedy]
        for comparison in comparisons.values():
            comparison.status = "fail"
    elif loss:
        warnings.append(loss)
    else:
        held = sum(census.texts for census in scan.whole.values())
        reasons.append(
            f"No text was lost in {texts:,} of {held:,} texts, nor in {check.probes} awkward "
            "probes."
        )
        if check.lost_exotic_probes:
            warnings.append(
                f"{candidate.name} changes some exotic text, such as control characters or a "
                f"leading space: {check.lost_exotic_probes} of those probes do not decode back."
            )
    warnings += _corpus_warnings(scan, parameters.normalize)
    status = worst(comparison.status for comparison in comparisons.values())
    return comparisons, check, Verdict(status=status, reasons=reasons, warnings=warnings)


def _lost_probes(candidate: Tokenizer, probes: Sequence[str]) -> list[str]:
    return list(compress(probes, ~candidate.round_trips(probes, candidate.encode(probes))))


def _loss(name: str, check: LosslessCheck) -> str:
    """Say how the candidate loses text, if it does."""
    if check.lost_texts:
        return (
            f"{name} loses text: {check.lost_texts:,} of {check.texts:,} texts do not decode back."
        )
    if check.lost_probes:
        return (
            f"{name} loses text: all {check.texts:,} texts checked decode back, but "
            f"{len(check.lost_probes)} of {check.probes} awkward probes do not, such as "
            f"{min(check.lost_probes, key=len)!r}."
        )
    return ""


def _flattery(tokenizers: Sequence[Tokenizer], scan: Scan[DomainTotals]) -> Iterator[str]:
    for tokenizer in tokenizers:
        shares = {d: share_trained_on(tokenizer, c.sketch.hashes) for d, c in scan.whole.items()}
        if seen := [domain for domain, share in shares.items() if share >= _TRAINED_ON]:
            yield (
                f"{tokenizer.name} was trained on texts of {', '.join(seen)}, which flatters it. "
                "Measure it on text that it has not seen."
            )


def _corpus_warnings(scan: Scan[DomainTotals], normalize: str) -> Iterator[str]:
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
