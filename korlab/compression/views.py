"""Views of a compression report."""

from collections.abc import Sequence

from korlab.compression.results import Comparison, Results
from korlab.display import (
    BLUE,
    GREY,
    ORANGE,
    WITHHELD,
    Plot,
    Shown,
    fewer,
    interval,
    paragraphs,
    percent,
    plot,
    short,
    table,
)
from korlab.errors import counted
from korlab.report import Report


def headline(report: Report) -> list[str]:
    """Return the answer as sentences."""
    results, sentences = Results.of(report), []
    for baseline, comparison in results.comparisons.items():
        if (saved := comparison.macro_reduction_percent) is None:
            sentences.append(f"{baseline} gives no tokens in a domain, so nothing can be saved.")
            continue
        sentences.append(
            f"{results.candidate} needs {fewer(saved)} tokens than {baseline} "
            f"(95% interval of the reduction: {interval(comparison.interval)})."
        )
    corpora = report.inputs.corpora
    used, held = sum(item.used_texts or 0 for item in corpora), sum(item.texts for item in corpora)
    sizes = f"Measured on {used:,} of {held:,} texts in {counted(len(corpora), 'domain')}."
    return [*sentences, sizes]


def _named(name: str, comparison: Comparison) -> str:
    return short(name, 40) + (" (lossy)" if comparison.lossy else "")


def domains(report: Report) -> Shown:
    """Return the size of each domain."""
    results = Results.of(report)
    metrics = results.metrics[results.candidate]
    rows = [
        {
            "domain": item.name,
            "sample": results.sample[item.name],
            "characters": metrics[item.name].characters,
            "words": metrics[item.name].whitespace_units,
            "not NFC": percent(100 * (item.not_nfc_share or 0)),
        }
        for item in report.inputs.corpora
    ]
    return table(rows, "The text that was measured. A word is a run of non-space characters.")


def counts(report: Report) -> Shown:
    """Return each tokenizer's counts by domain."""
    results = Results.of(report)
    rows = [
        {
            "domain": domain,
            "tokenizer": short(name, 40),
            "lossless": percent(100 * metrics[domain].lossless_share),
            "per word": metrics[domain].fertility,
            "tokens": metrics[domain].tokens,
            "bytes per token": metrics[domain].bytes_per_token,
            "unknown": metrics[domain].unk_tokens,
        }
        for domain in results.sample
        for name, metrics in results.metrics.items()
    ]
    return table(rows, "Tokens by domain, without special tokens.")


def reductions(report: Report) -> Shown:
    """Return the reductions against each baseline."""
    results = Results.of(report)
    rows = [
        {
            "baseline": _named(name, comparison),
            "status": comparison.status,
            "mean": percent(comparison.macro_reduction_percent),
            "95% interval": interval(comparison.interval),
            **{f"in {d}": percent(saved) for d, saved in comparison.reduction_percent.items()},
        }
        for name, comparison in results.comparisons.items()
    ]
    return table(rows, f"Tokens that {results.candidate} saves; negative means more.")


def reduction_plot(report: Report, *, row_height: float = 0.45) -> Plot:
    """Return the reductions with their intervals, against the gate."""
    results, gate = Results.of(report), report.parameters["gate_percent"]
    comparisons = results.comparisons
    label = (
        f"Tokens that {results.candidate} saves against each baseline: the mean over domains "
        f"with its 95% interval, each domain alone, and the gate of {gate:g}%."
    )
    with plot(label, height=1.5 + row_height * len(comparisons)) as made:
        axes = made.axes
        axes.axvline(gate, color=ORANGE, linestyle="--", label="gate")
        axes.axvline(0, color=GREY, linewidth=0.8)
        for row, comparison in enumerate(comparisons.values()):
            each = [saved for saved in comparison.reduction_percent.values() if saved is not None]
            axes.plot(each, [row + 0.25] * len(each), "|", c=GREY, label=None if row else "domain")
            if None not in comparison.interval:
                axes.plot(comparison.interval, [row, row], "-|", color=BLUE, markersize=10)
                mean = comparison.macro_reduction_percent
                axes.plot(mean, row, "o", color=BLUE, markersize=4, label=None if row else "mean")
        axes.set_yticks(range(len(comparisons)), [short(name, 18) for name in comparisons])
        axes.set(xlabel="fewer tokens (%)", ylim=(len(comparisons) - 0.4, -0.5))
        axes.figure.legend(loc="outside upper right", ncols=3)
    return made


def side_by_side(reports: Sequence[Report]) -> Shown:
    """Return the reductions of several runs that share a candidate and baselines."""
    runs = list(map(Results.of, reports))
    rows = []
    for name, first in runs[0].comparisons.items():
        rows.append({"baseline": _named(name, first)})
        for results in runs:
            found = results.comparisons[name]
            saved = f"{percent(found.macro_reduction_percent)} ({interval(found.interval)})"
            rows[-1][", ".join(results.sample)] = saved
    return table(rows, f"Tokens that {runs[0].candidate} saves, with 95% intervals.")


def by_domain(report: Report, baseline: str) -> Shown:
    """Return the candidate's tokens beside one baseline's."""
    results = Results.of(report)
    rows = [
        {"text": domain, "ratio": None if saved is None else 1 - saved / 100}
        | {name: results.metrics[name][domain].tokens for name in (results.candidate, baseline)}
        for domain, saved in results.comparisons[baseline].reduction_percent.items()
    ]
    return table(rows, f"Tokens in each text. A ratio above 1 is longer than with {baseline}.")


def weakest_domain(report: Report) -> Shown:
    """Return where the candidate saves least, in words."""
    found = [
        (saved, domain, baseline)
        for baseline, comparison in Results.of(report).comparisons.items()
        for domain, saved in comparison.reduction_percent.items()
        if saved is not None
    ]
    if not found:
        return paragraphs("No reduction is defined.")
    saved, domain, baseline = min(found)
    side = "reaches" if saved >= report.parameters["gate_percent"] else "is below"
    return paragraphs(
        f"The smallest reduction is {percent(saved)}, on {domain} against {baseline}. "
        f"On its own it {side} the gate."
    )


def worst_texts(report: Report) -> Shown:
    """Return the texts on which the candidate does worst, and some that it loses."""
    if not (examples := Results.of(report).examples):
        return WITHHELD
    rows = [
        {
            "text": example.text,
            "candidate's tokens": example.tokens,
            "baseline's": example.baseline_tokens,
            "baseline": short(baseline),
        }
        for baseline, found in examples.worst.items()
        for example in found[:3]
    ]
    shown = table(rows, "The texts that cost the most extra tokens, or save the fewest.")
    if lost := [example.stored() for example in examples.lost]:
        shown += table(lost, "Texts that the candidate does not give back.")
    return shown


def nfd(report: Report) -> Shown:
    """Return what decomposed input costs."""
    results = Results.of(report)
    rows = [
        {
            "tokenizer": short(name, 40),
            "ratio": cost.ratio,
            "NFC tokens": cost.nfc_tokens,
            "NFD tokens": cost.nfd_tokens,
            "unknown in NFC": cost.nfc_unk_tokens,
            "unknown in NFD": cost.nfd_unk_tokens,
        }
        for name, cost in results.nfd.items()
    ]
    own = results.nfd[results.candidate]
    reading = own.ratio and f"NFD input takes the candidate {own.ratio:.2f} times the tokens."
    label = f"The beginnings of {own.texts:,} texts, in both forms."
    return table(rows, label) + paragraphs(reading or "")


def parallel(report: Report) -> Shown:
    """Return English beside Korean."""
    results = Results.of(report)
    rows = [
        {
            "tokenizer": short(name, 40),
            "Korean / English": cost.ratio,
            "English": cost.english_tokens,
            "Korean": cost.korean_tokens,
        }
        for name, cost in results.parallel.items()
    ]
    own = results.parallel[results.candidate]
    reading = own.ratio and (
        f"With the candidate, Korean takes {own.ratio:.2f} times the tokens of English."
    )
    return table(rows, f"Tokens in {own.texts:,} interface messages.") + paragraphs(reading or "")


def morphemes(report: Report) -> Shown:
    """Return the analyzers' counts, and why any is missing."""
    results = Results.of(report)
    rows = [
        {"analyzer": name, **{domain: count.fertility for domain, count in counts.items()}}
        for name, counts in results.morphemes.items()
    ]
    missing = [f"Unavailable: {name}, {why}" for name, why in results.unavailable.items()]
    return table(rows, "Morphemes per word.", empty="No analyzer ran.") + paragraphs(*missing)


def timings(report: Report) -> Shown:
    """Return each tokenizer's throughput, beside its engine."""
    engines = {item.name: item.engine for item in report.inputs.tokenizers}
    rows = [
        {"tokenizer": short(name, 40), "engine": engines[name]}
        | {domain: metric.throughput_mib_s for domain, metric in metrics.items()}
        for name, metrics in Results.of(report).metrics.items()
    ]
    return table(rows, "MiB of text per second. Compare rows of the same engine only.")
