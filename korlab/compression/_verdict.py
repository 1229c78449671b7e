"""The verdict over all baselines, and what a reader should know beside it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from korlab.compression._counting import DomainTotals
from korlab.compression._gate import compare
from korlab.compression._traffic import Traffic
from korlab.compression.parameters import Parameters
from korlab.compression.results import Comparison, LosslessCheck, too_little_text
from korlab.errors import some
from korlab.report import Verdict, worst
from korlab.study import Scan
from korlab.tokenization import EVERYDAY, EXOTIC, ChatTemplate, Tokenizer, share_trained_on

_TRAINED_ON = 0.1  # below this share, matches may be stock phrases that any corpus has


def judge(
    tokenizers: Sequence[Tokenizer],
    templates: Sequence[ChatTemplate],
    scan: Scan[DomainTotals],
    traffic: Traffic,
    parameters: Parameters,
) -> tuple[dict[str, Comparison], LosslessCheck, Verdict]:
    """Return the comparison with each baseline, what the candidate loses, and the verdict."""
    candidate, *baselines = tokenizers
    texts = sum(census.texts for census in scan.used.values())
    lost = texts - np.sum([totals.lossless for totals in scan.summaries.values()], axis=0)
    comparisons, against = {}, defaultdict(list)
    warnings = scan.warnings(tokenizers)
    flattered = dict(_flattery(tokenizers, templates, scan, traffic))
    for column, baseline in enumerate(baselines, 1):
        comparison, own = compare(column, scan, traffic, parameters, lost[column] > 0)
        comparisons[baseline.name] = comparison
        # A count that is too low cannot show that its tokenizer wins.
        winner = candidate if comparison.status == "pass" else baseline
        if winner.name in flattered:
            comparison.status, own = "undecided", []
        label = baseline.describe().label
        for reason in own:
            against[reason].append(label)
        if lost[column]:
            warnings.append(
                f"The baseline {label} is lossy: {lost[column]:,} of {texts:,} texts do not decode "
                "back. Its count may be too low, so check what it drops before you choose it."
            )
    reasons = [f"Against {some(names, 4)}: {reason}" for reason, names in against.items()]
    reasons += too_little_text(traffic.small)
    if all(comparison.status == "pass" for comparison in comparisons.values()):
        reasons.append(
            f"Against every baseline it saves the required {parameters.gate_percent:g}% "
            "(gate_percent), even at the low end of the interval. Before you adopt it, inspect its "
            "tokens with the vocabulary study."
        )
    reasons += flattered.values()

    # The probes are added because a sample can miss every rare character.
    check = LosslessCheck(
        texts=texts,
        lost_texts=lost[0],
        probes=len(EVERYDAY),
        lost_probes=_lost_probes(candidate, EVERYDAY),
        lost_exotic_probes=len(_lost_probes(candidate, EXOTIC)),
    )
    loss = _loss(check)
    if loss and parameters.require_lossless:
        reasons = [
            f"{loss} That fails against every baseline, whatever it saves. Choose another "
            "tokenizer, or set require_lossless to false."
        ]
        for comparison in comparisons.values():
            comparison.status = "fail"
    elif loss:
        warnings.append(f"{loss} Check on the page that you can do without what it drops.")
    else:
        reasons.append(
            f"It loses no text: every text that was measured ({texts:,}) decodes back to the "
            f"original, and so do {check.probes} test strings with emoji and rare characters."
        )
        if check.lost_exotic_probes:
            warnings.append(
                "The candidate changes some unusual text, such as control characters or a leading "
                "space. If your text must come back byte for byte, choose another."
            )
    warnings += _corpus_warnings(scan, parameters.normalize)
    status = worst(comparison.status for comparison in comparisons.values())
    return comparisons, check, Verdict(status=status, reasons=reasons, warnings=warnings)


def _lost_probes(candidate: Tokenizer, probes: Sequence[str]) -> list[str]:
    return list(compress(probes, ~candidate.round_trips(probes, candidate.encode(probes))))


def _loss(check: LosslessCheck) -> str:
    """Say how the candidate loses text, if it does."""
    if check.lost_texts:
        return (
            f"The candidate loses text: {check.lost_texts:,} of {check.texts:,} texts do not "
            "decode back to the original."
        )
    if check.lost_probes:
        return (
            f"The candidate loses text: all {check.texts:,} texts checked decode back, but "
            f"{len(check.lost_probes)} of {check.probes} test strings do not, such as "
            f"{min(check.lost_probes, key=len)!r}."
        )
    return ""


def _flattery(
    tokenizers: Sequence[Tokenizer],
    templates: Sequence[ChatTemplate],
    scan: Scan[DomainTotals],
    traffic: Traffic,
) -> Iterator[tuple[str, str]]:
    """Yield the name of each tokenizer whose count is too low, and why."""
    for tokenizer in tokenizers:
        if seen := [
            domain
            for domain in traffic.distinct
            if share_trained_on(tokenizer, [key for (key,) in scan.whole[domain].sketch.items])
            >= _TRAINED_ON
        ]:
            yield (
                tokenizer.name,
                f"{tokenizer.describe().label} was trained on texts of {some(seen)}, which makes "
                "it look better than it is. Measure it on text that it has not seen.",
            )
    for template in templates:
        if any(own.with_tools for own in scan.summaries.values()) and not template.shows_tools:
            yield (
                template.tokenizer.name,
                f"The chat template of {template.tokenizer.name} leaves tools out, so its count is "
                "too low. Give it a template that shows them, or leave out such conversations.",
            )


def _corpus_warnings(scan: Scan[DomainTotals], normalize: str) -> Iterator[str]:
    if absent := scan.reading.corpus.unavailable:
        yield (
            f"These domains were not found, and so not measured: {', '.join(absent)}. Add their "
            "files if they matter to you."
        )
    mixed = [
        f"{whole.not_nfc / whole.texts:.0%} of {domain!r}"
        for domain, whole in scan.whole.items()
        if whole.not_nfc > whole.texts / 100
    ]
    if mixed and not normalize:
        yield (
            f"Some texts are not NFC, the usual Unicode form: {some(mixed)}. They were measured "
            "as given. Set normalize to NFC if your pipeline applies it."
        )
