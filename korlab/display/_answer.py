"""What every report shows in the same way: its answer, what it read, and its signature."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import groupby
from pathlib import Path

from korlab.display._html import Shown, escape, paragraphs, table
from korlab.errors import counted, some, visible
from korlab.report import CorpusInput, Report, read_report
from korlab.studies import module_of

_PACKAGE = Path(__file__).parent.parent
_RECORDED = _PACKAGE / "results"  # an installed package holds a copy of the book's
# White text stands out on each of these, in any theme. The words carry the meaning too.
_VERDICTS = {
    "pass": ("#17692f", "✓"),
    "fail": ("#b3261e", "✕"),
    "undecided": ("#7a5200", "?"),
    None: ("#3c4a5a", ""),
}
_SHOWN_DOMAINS = 12


def recorded(name: str) -> Report:
    """Return one of the book's recorded runs, such as `compression-klue`."""
    folder = _RECORDED if _RECORDED.is_dir() else _PACKAGE.parent / "book/results"
    return read_report(folder / f"{name}.json")


def title(report: Report) -> str:
    """Return the verdict, the first tokenizer and the corpus in one line."""
    status = report.verdict.status.capitalize() if report.verdict else "Done"
    line, inputs = f"{status}: {report.study}", report.inputs
    if report.verdict and inputs.tokenizers:
        line += f" of {inputs.tokenizers[0].name}"
    if inputs.corpora:
        line += f" on {some([item.name for item in inputs.corpora], 2)}"
    return visible(line)


def answer(report: Report) -> Shown:
    """Return the verdict, what it is about and why, then the findings and the warnings."""
    verdict = report.verdict
    colour, sign = _VERDICTS[verdict.status if verdict else None]
    words = f"Verdict: {verdict.status}" if verdict else "Measured; this run gives no verdict"
    style = f"background:{colour};color:#fff;print-color-adjust:exact;padding:.4em .7em"
    banner = f'<p class="korlab-verdict" style="{style}"><strong>{sign} {words}</strong></p>'
    names = [item.name for item in report.inputs.tokenizers]
    subject = [f"Tokenizers: {some(names)}."] if names else []
    headline = report.headline
    if headline is None:
        headline = module_of(report.study, ".views").headline(report)
    warnings = verdict.warnings if verdict else report.results.get("warnings", [])
    return (
        Shown(banner, words)
        + paragraphs(*subject, *_read(report.inputs.corpora))
        + _items(verdict.reasons if verdict else [], "korlab-reasons")
        + paragraphs(*headline)
        + _items([f"Warning: {text}" for text in warnings], "korlab-warnings")
    )


def _items(notes: Sequence[str], kind: str) -> Shown:
    items = "".join(f"<li>{escape(note)}</li>" for note in notes)
    text = "\n".join(f"- {visible(note)}" for note in notes)
    return Shown(f'<ul class="{kind}">{items}</ul>' if notes else "", text)


def _read(corpora: Sequence[CorpusInput]) -> Iterator[str]:
    """Yield a line for each run of domains that were read in the same way."""
    for (layout, field), group in groupby(corpora, lambda item: (item.layout, item.field)):
        items = list(group)
        records = counted(sum(item.records or item.texts for item in items), "record")
        how = filter(None, [records, layout, field and f"field {field}"])
        yield f"Read: {some([item.name for item in items], 4)} ({'; '.join(how)})."


def what_was_read(report: Report) -> Shown:
    """Return how each domain and tokenizer was read, and the first texts if they may be quoted."""
    corpora = report.inputs.corpora
    rows = [
        {
            "domain": item.name,
            "records": item.records,
            "texts": item.texts,
            "used": item.used_texts,
            "field": item.field,
            "layout": item.layout,
            "blank, skipped": item.blank_texts,
        }
        for item in corpora
    ]
    shown = table(rows, "What was read. A record is a line, a row or a conversation.")
    firsts = [
        {"domain": item.name, "text": text}
        for item in corpora[:_SHOWN_DOMAINS]
        for text in (item.first_texts or [])[: 3 if len(corpora) < 3 else 1]
    ]
    if firsts:
        shown += table(firsts, "The first texts. If these are not your text, set text_field.")
    tokenizers = [
        {"tokenizer": item.name, "entries": item.vocab_size, "read as": item.read_as}
        for item in report.inputs.tokenizers
    ]
    return shown + table(tokenizers, "How each tokenizer was read.") if tokenizers else shown


def signature(report: Report) -> Shown:
    """Return what identifies a run: tokenizers and corpora by hash, seed and version."""
    parts = [f"{item.name}:{item.sha256[:8]}" for item in report.inputs.tokenizers]
    corpora = report.inputs.corpora
    if len(corpora) > _SHOWN_DOMAINS:  # one hash of all their hashes
        joined = sha256("".join(item.sha256 for item in corpora).encode()).hexdigest()
        parts.append(f"{len(corpora):,} inputs:{joined[:8]}")
    else:
        parts += [f"{item.name}:{item.sha256[:8]}" for item in corpora]
    if "seed" in report.parameters:
        parts.append(f"seed:{report.parameters['seed']}")
    parts.append(f"korlab:{report.environment['packages'].get('korlab')}")
    text = "Signature: " + " | ".join(parts)
    return Shown(f"<p><small>{escape(text)}</small></p>", visible(text))
