"""The compression study, step by step."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from korlab.compression import _costs, _gate
from korlab.compression._analyzers import count_morphemes
from korlab.compression._counting import Counts, count
from korlab.compression._examples import examples
from korlab.compression._timing import time_counting
from korlab.compression.parameters import Parameters
from korlab.compression.results import Comparison, LosslessCheck, Metric, Results
from korlab.report import Verdict, worst
from korlab.statistics import ratio
from korlab.study import MIN_TEXTS, Findings, Reading, study
from korlab.tokenization import Tokenizer, load_tokenizers, share_trained_on

_TRAINED_ON = 0.1  # below this share, matches may be stock phrases that any corpus has


@study("compression", Parameters)
def run(parameters: Parameters, folder: Path | None) -> Findings:
    """Count a corpus with a candidate and its baselines, and judge the reduction.

    Takes the fields of `Parameters` by keyword, and returns a `korlab.Report`.
    """
    reading = Reading(parameters)
    tokenizers = reading.prepare(
        load_tokenizers([parameters.candidate, *parameters.baselines]).values()
    )
    counts = reading.scan(partial(count, tokenizers, parameters.seed), "counting")
    samples = {domain: [text for _, text in c.sample.items] for domain, c in counts.items()}
    comparisons, lossless, verdict = _judge(tokenizers, counts, reading, parameters)
    morphemes, missing = count_morphemes(samples) if parameters.include_morphological else ({}, {})
    results = Results(
        candidate=tokenizers[0].name,
        sample={d: f"{c.texts:,} of {reading.whole[d].texts:,} texts" for d, c in counts.items()},
        metrics={
            tokenizer.name: _metrics(tokenizer, column, counts, samples, parameters.repeats)
            for column, tokenizer in enumerate(tokenizers)
        },
        comparisons=comparisons,
        lossless=lossless,
        morphemes=morphemes,
        nfd=_costs.nfd_cost(tokenizers, samples),
        parallel=_costs.parallel_cost(tokenizers),
        unavailable=reading.corpus.unavailable | missing,
        skipped_files=reading.corpus.skipped,
        examples=examples(tokenizers, counts) if parameters.include_examples else None,
    )
    return Findings(reading.inputs(tokenizers), results, verdict)


def _judge(
    tokenizers: Sequence[Tokenizer],
    counts: Mapping[str, Counts],
    reading: Reading,
    parameters: Parameters,
) -> tuple[dict[str, Comparison], LosslessCheck, Verdict]:
    candidate, *baselines = tokenizers
    total = sum(c.texts for c in counts.values())
    lost = total - np.sum([c.lossless for c in counts.values()], axis=0)
    check = _gate.check_lossless(candidate, total, lost[0])
    losses = list(_gate.losses(candidate.name, check))
    disqualified = parameters.require_lossless and bool(losses)
    distinct = [census.distinct for census in reading.used.values()]

    comparisons, reasons = {}, []
    warnings = [*reading.warnings(), *_flattery(tokenizers, reading)]
    for column, baseline in enumerate(baselines, 1):
        pairs = {domain: c.buckets[:, [0, column]] for domain, c in counts.items()}
        comparison, why = _gate.compare(pairs, distinct, parameters, lossy=bool(lost[column]))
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
        held = sum(census.texts for census in reading.whole.values())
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
        warnings=[*warnings, *_corpus_warnings(reading, parameters.normalize)],
    )
    return comparisons, check, verdict


def _metrics(
    tokenizer: Tokenizer,
    column: int,
    counts: Mapping[str, Counts],
    samples: Mapping[str, Sequence[str]],
    repeats: int,
) -> dict[str, Metric]:
    elapsed = time_counting(tokenizer, samples, repeats)
    metrics = {}
    for domain, c in counts.items():
        tokens = int(c.tokens[column])
        timed_mib = sum(len(text.encode()) for text in samples[domain]) / 2**20
        metrics[domain] = Metric(
            texts=c.texts,
            characters=c.characters,
            utf8_bytes=c.utf8_bytes,
            whitespace_units=c.whitespace_units,
            tokens=tokens,
            fertility=tokens / c.whitespace_units,
            characters_per_token=ratio(c.characters, tokens),
            bytes_per_token=ratio(c.utf8_bytes, tokens),
            unk_tokens=c.unknown[column],
            lossless_share=c.lossless[column] / c.texts,
            timed_texts=len(samples[domain]),
            elapsed_s_median=elapsed[domain],
            throughput_mib_s=ratio(timed_mib, elapsed[domain]),
        )
    return metrics


def _flattery(tokenizers: Sequence[Tokenizer], reading: Reading) -> Iterator[str]:
    for tokenizer in tokenizers:
        shares = {d: share_trained_on(tokenizer, c.sketch.hashes) for d, c in reading.whole.items()}
        if seen := [domain for domain, share in shares.items() if share >= _TRAINED_ON]:
            yield (
                f"{tokenizer.name} was trained on texts of {', '.join(seen)}, which flatters it. "
                "Measure it on text that it has not seen."
            )


def _corpus_warnings(reading: Reading, normalize: str) -> Iterator[str]:
    if absent := reading.corpus.unavailable:
        yield f"These domains are absent and were not measured: {', '.join(absent)}."
    for domain, census in reading.used.items():
        whole = reading.whole[domain]
        if census.distinct < MIN_TEXTS:
            yield (
                f"The domain {domain!r} has only {census.distinct} different texts, too few for "
                "the interval to be trusted."
            )
        if not normalize and whole.not_nfc > whole.texts / 100:
            yield (
                f"{whole.not_nfc / whole.texts:.0%} of the texts of {domain!r} are not NFC. They "
                "were measured as given; set normalize to NFC if your pipeline applies it."
            )
