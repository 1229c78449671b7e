"""The compression study, step by step."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from korlab.compression import _costs
from korlab.compression._analyzers import Analyzers
from korlab.compression._counting import Counts, Settings, count, side_sample
from korlab.compression._examples import examples
from korlab.compression._timing import time_counting
from korlab.compression._traffic import Traffic, check_names
from korlab.compression._verdict import judge
from korlab.compression.parameters import Parameters
from korlab.compression.results import Metric, Results
from korlab.statistics import Smallest, ratio
from korlab.study import MIN_TEXTS, Findings, Reading, study
from korlab.tokenization import ChatTemplate, Tokenizer, load_tokenizers


@study("compression", Parameters)
def run(parameters: Parameters, folder: Path | None) -> Findings:
    """Count a corpus with a candidate and its baselines, and judge the reduction.

    Takes the fields of `Parameters` by keyword, and returns a `korlab.Report`.
    """
    reading = Reading(parameters, group=parameters.group_field, whole=parameters.chat_template)
    with Analyzers() as analyzers:
        if parameters.include_morphological and reading.is_quick:
            samples = reading.scan(partial(side_sample, parameters.seed), "sampling").summaries
            analyzers.start({domain: _texts(sample) for domain, sample in samples.items()})
        return _measure(parameters, reading, analyzers)


def _texts(sample: Smallest) -> list[str]:
    return [text for _, text in sample.items]


def _measure(parameters: Parameters, reading: Reading, analyzers: Analyzers) -> Findings:
    tokenizers = reading.prepare(
        load_tokenizers([parameters.candidate, *parameters.baselines]).values()
    )
    check_names(parameters, list(reading.corpus), [tokenizer.name for tokenizer in tokenizers])
    templates = list(map(ChatTemplate.of, tokenizers)) if parameters.chat_template else []
    settings = Settings(parameters.seed, parameters.unit, parameters.context_length, templates)
    scan = reading.scan(partial(count, tokenizers, settings), "counting")
    counts = scan.summaries
    sizes = {domain: census.sizes[parameters.unit] for domain, census in scan.whole.items()}
    traffic = Traffic(counts, sizes, parameters)
    samples = {domain: _texts(c.sample) for domain, c in counts.items()}
    if parameters.include_morphological and not analyzers.samples:
        analyzers.start(samples)
    comparisons, lossless, verdict = judge(tokenizers, scan, traffic, parameters)
    if any(c.with_tools for c in counts.values()):
        verdict.warnings += [
            f"The chat template of {template.tokenizer.name} leaves tools out, so they cost it "
            "nothing."
            for template in templates
            if not template.shows_tools
        ]
    lossy = [
        bool(lossless.lost_texts or lossless.lost_probes),
        *(c.lossy for c in comparisons.values()),
    ]
    enough = all(c.distinct >= MIN_TEXTS for d, c in scan.used.items() if traffic.weights[d])
    nfd, parallel = _costs.nfd_cost(tokenizers, samples), _costs.parallel_cost(tokenizers)
    morphemes, missing = analyzers.results()
    results = Results(
        candidate=tokenizers[0].name,
        sample={d: f"{c.texts:,} of {scan.whole[d].texts:,} texts" for d, c in counts.items()},
        metrics={
            tokenizer.name: _metrics(tokenizer, column, counts, samples, parameters.repeats)
            for column, tokenizer in enumerate(tokenizers)
        },
        comparisons=comparisons,
        ranking=traffic.ranking(tokenizers, lossy, enough),
        weights=traffic.weights,
        volume=traffic.volume,
        lossless=lossless,
        morphemes=morphemes,
        nfd=nfd,
        parallel=parallel,
        unavailable=reading.corpus.unavailable | missing,
        skipped_files=reading.corpus.skipped,
        examples=examples(tokenizers, counts) if parameters.include_examples else None,
    )
    return Findings(scan.inputs(tokenizers), results, verdict)


def _metrics(
    tokenizer: Tokenizer,
    column: int,
    counts: Mapping[str, Counts],
    samples: Mapping[str, Sequence[str]],
    repeats: int,
) -> dict[str, Metric]:
    medians = time_counting(tokenizer, samples, repeats) if repeats > 1 else {}
    metrics = {}
    for domain, c in counts.items():
        tokens = int(c.tokens[column])
        timed, size, seconds = c.texts, c.utf8_bytes, c.nanoseconds[column] / 1e9
        if medians:
            timed, seconds = len(samples[domain]), medians[domain]
            size = sum(len(text.encode()) for text in samples[domain])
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
            timed_texts=timed,
            elapsed_s_median=seconds,
            throughput_mib_s=ratio(size / 2**20, seconds),
        )
    return metrics
