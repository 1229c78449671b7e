"""The compression study, step by step."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from korlab.compression._analyzers import count_morphemes
from korlab.compression._costs import nfd_cost, parallel_cost
from korlab.compression._counting import DomainTotals, Settings, count
from korlab.compression._examples import examples
from korlab.compression._timing import time_counting
from korlab.compression._traffic import Traffic, check_names
from korlab.compression._verdict import judge
from korlab.compression.parameters import Parameters
from korlab.compression.results import Metric, Results
from korlab.corpora import interface_pairs
from korlab.statistics import ratio
from korlab.study import Findings, Reading, Scan, study
from korlab.tokenization import ChatTemplate, Tokenizer


@study("compression", Parameters)
def run(parameters: Parameters, folder: Path | None) -> Findings:
    """Count a corpus with a candidate and its baselines, and judge the reduction.

    Takes the fields of `Parameters` by keyword, and returns a `korlab.Report`.
    """
    reading = Reading(parameters, group=parameters.group_field, whole=parameters.chat_template)
    tokenizers = reading.prepare([parameters.candidate, *parameters.baselines])
    check_names(parameters, list(reading.corpus), [tokenizer.name for tokenizer in tokenizers])
    templates = list(map(ChatTemplate.of, tokenizers)) if parameters.chat_template else []
    settings = Settings(parameters.seed, parameters.unit, parameters.context_length, templates)
    scan = reading.scan(partial(count, tokenizers, settings), "counting")
    totals, traffic = scan.summaries, Traffic(scan, parameters)
    samples = {domain: [text for _, text in own.sample.items] for domain, own in totals.items()}
    comparisons, lossless, verdict = judge(tokenizers, templates, scan, traffic, parameters)
    lossy = [bool(lossless.lost_texts or lossless.lost_probes)]
    lossy += [comparison.lossy for comparison in comparisons.values()]
    nfd = {tokenizer.name: nfd_cost(tokenizer, samples.values()) for tokenizer in tokenizers}
    messages = interface_pairs("ko")
    parallel = {tokenizer.name: parallel_cost(tokenizer, messages) for tokenizer in tokenizers}
    morphemes, missing = count_morphemes(samples) if parameters.include_morphological else ({}, {})
    results = Results(
        candidate=tokenizers[0].name,
        sample={d: f"{scan.used[d].texts:,} of {scan.whole[d].texts:,} texts" for d in totals},
        metrics={
            tokenizer.name: _metrics(tokenizer, column, scan, samples, parameters.repeats)
            for column, tokenizer in enumerate(tokenizers)
        },
        comparisons=comparisons,
        ranking=traffic.ranking(tokenizers, lossy),
        weights=traffic.weights,
        volume=traffic.volume,
        small_domains=traffic.small,
        lossless=lossless,
        morphemes=morphemes,
        nfd=nfd,
        parallel=parallel,
        unavailable=reading.corpus.unavailable | missing,
        skipped_files=reading.corpus.skipped,
        examples=examples(tokenizers, totals) if parameters.quotes else None,
    )
    return Findings(scan.inputs(tokenizers), results, verdict)


def _metrics(
    tokenizer: Tokenizer,
    column: int,
    scan: Scan[DomainTotals],
    samples: Mapping[str, Sequence[str]],
    repeats: int,
) -> dict[str, Metric]:
    """Return one tokenizer's figures by domain. Repeats are timed on the `samples`."""
    medians = time_counting(tokenizer, samples, repeats) if repeats > 1 else {}
    metrics = {}
    for domain, totals in scan.summaries.items():
        tokens, sizes = totals.buckets[:, column].sum(), scan.used[domain].sizes
        timed, size, seconds = sizes["texts"], sizes["bytes"], totals.nanoseconds[column] / 1e9
        if medians:
            timed, seconds = len(samples[domain]), medians[domain]
            size = len("".join(samples[domain]).encode())
        metrics[domain] = Metric(
            texts=sizes["texts"],
            characters=sizes["characters"],
            utf8_bytes=sizes["bytes"],
            whitespace_units=totals.whitespace_units,
            tokens=tokens,
            fertility=tokens / totals.whitespace_units,
            characters_per_token=ratio(sizes["characters"], tokens),
            bytes_per_token=ratio(sizes["bytes"], tokens),
            unk_tokens=totals.unknown[column],
            lossless_share=totals.lossless[column] / sizes["texts"],
            timed_texts=timed,
            elapsed_s_median=seconds,
            throughput_mib_s=ratio(size / 2**20, seconds),
        )
    return metrics
