"""Views of an alignment report."""

import html
from collections.abc import Iterator, Sequence
from typing import Any

from korlab.alignment.results import Experiment, Results
from korlab.display import (
    TINTS,
    WITHHELD,
    Shown,
    caption,
    interval,
    name_of,
    paragraphs,
    percent,
    short,
    table,
)
from korlab.errors import visible
from korlab.report import Report

_ROW, _BOX, _GAP = 27, 130, 70  # the drawing's measures, in pixels


def headline(report: Report) -> list[str]:
    """Return the best score that the two tokenizers allow, what is lost, and the experiment."""
    results = Results.of(report)
    counts, best, on_spans = results.counts, results.ceiling, results.ceiling_on_spans
    given = (
        f" Against the spans as labelled, it is {percent(on_spans.f1_percent)}." if on_spans else ""
    )
    return [
        f"With labels moved from {name_of(report, results.source)} to "
        f"{name_of(report, results.encoder)} and back, the best entity F1 that a tagger can reach "
        f"is {percent(best.f1_percent)}.",
        f"That is scored on the source's tokens (95% interval: {interval(best.interval)}).{given} "
        f"Entities that the encoder does not see: {counts.entities_lost:,} of {counts.entities:,}. "
        f"Source tokens whose text it does not see: {counts.uncovered_other:,} of "
        f"{counts.source_tokens:,}.",
        "If that F1 is enough, train a tagger on the saved windows.parquet. If not, try another "
        "encoder, since no training can raise it.",
        *_outcome(results.experiment),
    ]


def _outcome(compared: Experiment | None) -> Iterator[str]:
    marked = compared.with_marks if compared else None
    cuts: dict[str, Any] = {
        "text that was first cut at the source's token boundaries": compared,
        "the same cuts, with each piece inside a word still marked by ##": marked,
    }
    for other, gain in cuts.items():
        low, high = gain.interval if gain else (None, None)
        if gain and low is not None and high is not None:
            side = "better" if low > 0 else "worse" if high < 0 else "no differently"
            yield (
                f"A tagger scores {side} on the encoder's own tokens than on {other}: "
                f"{gain.native_gain_f1:+.1f} points of F1 (paired 95% interval: {low:+.1f} to "
                f"{high:+.1f})."
            )


def _tag(label: int, types: Sequence[str]) -> str:
    kind = (label - 1) // 2
    name = types[kind] if 0 <= kind < len(types) else str(kind + 1)
    return f"{'IB'[label % 2]}-{name}" if label > 0 else "O" if label == 0 else "–"


def links(report: Report) -> Shown:
    """Return both tokenizations of one answer, side by side, with a line for each link."""
    results = Results.of(report)
    if not results.examples:
        return WITHHELD
    drawn, types = results.examples.links, results.entity_types
    sides = [(drawn.source, drawn.source_labels), (drawn.encoder, drawn.labels)]
    shapes, lines = [], []
    for column, (pieces, labels) in enumerate(sides):
        for row, (piece, label) in enumerate(zip(pieces, labels, strict=True)):
            x, y = column * (_BOX + _GAP), row * _ROW
            fill = TINTS[(label - 1) // 2 % len(TINTS)] if label > 0 else "#e8e8e8"
            text = html.escape(visible(piece.replace(" ", "·"))[:9])
            shapes.append(
                f'<rect x="{x}" y="{y}" width="{_BOX}" height="{_ROW - 3}" rx="3" fill="{fill}"/>'
                f'<text x="{x + 5}" y="{y + 17}" fill="#111">{text}</text>'
                f'<text x="{x + _BOX - 5}" y="{y + 16}" fill="#444" font-size="11" '
                f'text-anchor="end">{html.escape(_tag(label, types)[:8])}</text>'
            )
    for row, targets in enumerate(drawn.source_to_encoder):
        shapes += [
            f'<path d="M{_BOX} {row * _ROW + 12}L{_BOX + _GAP} {target * _ROW + 12}" '
            'stroke="#888"/>'
            for target in targets
        ]
        lines.append(visible(f"{drawn.source[row]} -> {[drawn.encoder[t] for t in targets]}"))
    title = f"Left, {results.source}; right, {results.encoder}. Linked tokens share a character."
    width, height = 2 * _BOX + _GAP, _ROW * max(len(pieces) for pieces, _ in sides)
    drawing = (
        f'<svg role="img" aria-label="{html.escape(title)}" viewBox="0 0 {width} {height}" '
        f'width="{width}" font-size="15" style="max-width:100%">{"".join(shapes)}</svg>'
    )
    return caption(title) + Shown(drawing, "\n".join(lines))


def losses(report: Report) -> Shown:
    """Return what could not carry over."""
    counts = Results.of(report).counts
    names = {
        "source_tokens": "source tokens",
        "uncovered_space": "uncovered: only space",
        "uncovered_special": "uncovered: special token",
        "uncovered_deleted": "uncovered: deleted by the normalizer",
        "uncovered_other": "uncovered: any other cause",
        "unknown_only": "covered only by an unknown token",
        "entities": "entities",
        "entities_widened": "widened by an encoder token",
        "entities_merged": "merged with the one before",
        "entities_lost": "lost",
    }
    return table(
        ({"what": name, "count": getattr(counts, key)} for key, name in names.items()),
        f"All {counts.rows:,} rows.",
    )


def ceiling(report: Report) -> Shown:
    """Return the score of gold labels after a round trip."""
    results = Results.of(report)
    scores = {"the source's tokens": results.ceiling, "the given spans": results.ceiling_on_spans}
    rows = [
        {
            "scored against": name,
            "F1": percent(score.f1_percent),
            "95% interval": interval(score.interval),
            "precision": percent(score.precision_percent),
            "recall": percent(score.recall_percent),
        }
        for name, score in scores.items()
        if score
    ]
    return table(rows, "The ceiling.")


def side_by_side(reports: Sequence[Report]) -> Shown:
    """Return what the trip loses in several runs on the same rows."""
    runs = list(map(Results.of, reports))
    rows = [
        {
            "encoder": short(results.encoder, 40),
            "ceiling F1": percent(results.ceiling.f1_percent),
            "95% interval": interval(results.ceiling.interval),
            "against the given spans": percent(
                getattr(results.ceiling_on_spans, "f1_percent", None)
            ),
            "entities widened": results.counts.entities_widened,
            "lost": results.counts.entities_lost,
            "tokens uncovered": results.counts.uncovered_other,
            "only unknown": results.counts.unknown_only,
        }
        for results in runs
    ]
    counts = runs[0].counts
    return table(
        rows, f"Of {counts.source_tokens:,} source tokens and {counts.entities:,} entities."
    )


def windows(report: Report) -> Shown:
    """Return how many training windows were made."""
    results = Results.of(report)
    counts, types = results.counts, results.entity_types
    numbers = ", ".join(f"{2 * k + 1} and {2 * k + 2} for {name}" for k, name in enumerate(types))
    return paragraphs(
        f"{counts.rows:,} rows give {counts.windows:,} windows; {counts.empty_answers:,} "
        f"were empty and {counts.filtered_rows:,} filtered.",
        f"The B and I labels are {numbers}." if numbers else "",
    )


def tagged(report: Report) -> Shown:
    """Return what the model finds in the first rows."""
    if not (examples := Results.of(report).examples):
        return WITHHELD
    rows = [
        {
            "answer": row.text,
            "entities": ", ".join(f"{e.text} ({e.type})" for e in row.entities) or None,
        }
        for row in examples.tagged
    ]
    return table(rows, "The model's entities, on the source's tokens.", empty="No model was given.")


def experiment(report: Report) -> Shown:
    """Return the tagger's score on each reading."""
    if not (compared := Results.of(report).experiment):
        return paragraphs("The experiment was not run; set experiment to true.")
    native, cut = compared.readings.values()
    readings = {"its own tokens": native, "the source's cuts": cut}
    if compared.with_marks:
        readings["the source's cuts, ## kept"] = compared.with_marks.reading
    rows = [
        {
            "the encoder reads": name,
            "F1": percent(reading.f1_percent),
            "95% interval": interval(reading.interval),
            "ceiling": percent(reading.ceiling_f1_percent),
            "encoder tokens": reading.encoder_tokens,
        }
        for name, reading in readings.items()
    ]
    sizes = f"trained on {compared.train_rows:,} rows and scored on {compared.test_rows:,}"
    return table(rows, f"Entity F1 on the source's tokens, {sizes}.") + paragraphs(
        *_outcome(compared)
    )
