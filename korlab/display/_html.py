"""Tables, token strips and paragraphs. Whatever text they are given stays text."""

import html
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from korlab.errors import counted, visible

# Strips set both colours, so they read the same in light and dark themes.
TINTS = ("#cfe3fa", "#fde3b8", "#cdeccf", "#f3d3ec")
_PHONE_CHARACTERS = 42
_TOKEN = (
    "display:inline-block;white-space:pre-wrap;overflow-wrap:anywhere;color:#111;"
    "print-color-adjust:exact;padding:0 .2em;margin:1px;border-radius:3px;background:"
)


@dataclass(frozen=True)
class Shown:
    """Output for a notebook: HTML, with the same content as plain text."""

    markup: str
    text: str

    def _repr_html_(self) -> str:
        return f'<div class="korlab tex2jax_ignore mathjax_ignore">{self.markup}</div>'

    def __repr__(self) -> str:
        return self.text

    def __add__(self, other: "Shown") -> "Shown":
        return Shown(self.markup + other.markup, f"{self.text}\n{other.text}".strip())


def escape(text: str) -> str:
    """Return HTML for `text`. A lone `$` is wrapped so that Jupyter takes no pair for math."""
    return html.escape(visible(text)).replace("$", "<span>$</span>")


def paragraphs(*texts: str) -> Shown:
    """Return a paragraph for each text that is not empty."""
    kept = [text for text in texts if text]
    return Shown("".join(f"<p>{escape(text)}</p>" for text in kept), "\n".join(map(visible, kept)))


def caption(text: str) -> Shown:
    """Return the label of a table, strip or plot."""
    return Shown(f'<p class="korlab-caption"><em>{escape(text)}</em></p>', visible(text))


def cell(value: Any) -> str:
    """Return a value as a table shows it.

    >>> [cell(value) for value in (1234, 0.12345, 12.345, 3e-6, None, True)]
    ['1,234', '0.123', '12.35', '3.0e-06', '–', 'yes']
    """
    if getattr(value, "ndim", None) == 0:  # a NumPy number
        value = value.item()
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return format(
            value, ".1e" if 0 < abs(value) < 1e-3 else ".3f" if abs(value) < 1 else ",.2f"
        )
    return f"{value:,}" if isinstance(value, int) else str(value)


def percent(value: float | None, digits: int = 1) -> str:
    """Return a percentage. Rounding never turns a near miss into 0% or 100%.

    >>> percent(99.99), percent(100), percent(0.001)
    ('>99.9%', '100.0%', '<0.1%')
    """
    if value is None:
        return "undefined"
    step = 1 / 10.0**digits
    if 100 - step < value < 100:
        return f">{100 - step:.{digits}f}%"
    return f"<{step:.{digits}f}%" if 0 < value < step else f"{value:.{digits}f}%"


def interval(bounds: Sequence[float | None]) -> str:
    """Return an interval of percentages."""
    return " to ".join(map(percent, bounds))


def fewer(saved: float) -> str:
    """Return a reduction in words.

    >>> fewer(12.34), fewer(-5)
    ('12.3% fewer', '5.0% more')
    """
    return f"{percent(abs(saved))} {'fewer' if saved >= 0 else 'more'}"


def table(rows: Iterable[Mapping[str, Any]], label: str, *, empty: str = "") -> Shown:
    """Return a labelled table with a row per mapping, or the sentence `empty`."""
    import pandas as pd

    frame = pd.DataFrame([{key: cell(value) for key, value in row.items()} for row in rows])
    if frame.empty:
        return paragraphs(empty or f"{label} None.")
    frame = frame.fillna("–").rename(columns=str)
    safe = frame.map(escape).rename(columns=escape)
    with pd.option_context("display.max_colwidth", None):
        markup = safe.to_html(index=False, escape=False, border=0, justify="left")
    markup = "".join(line.strip() for line in markup.splitlines())
    plain = frame.map(visible).rename(columns=visible)
    text = plain.to_csv(sep="|", index=False, lineterminator="\n").strip()
    # Words do not wrap, so a table is about as wide as each column's longest word, plus margins.
    words = (" ".join([str(name), *frame[name]]).split() or [""] for name in frame)
    wide = sum(max(6, *map(len, column)) + 2 for column in words) > _PHONE_CHARACTERS
    hint = '<p class="korlab-hint" hidden>Swipe the table for more columns →</p>' if wide else ""
    scroller = f'<div class="korlab-table" tabindex="0" style="overflow-x:auto">{markup}</div>'
    return caption(label) + Shown(hint + scroller, text)


def strips(rows: Mapping[str, Sequence[str]] | Sequence[tuple[str, Any]], label: str) -> Shown:
    """Return a coloured strip of tokens for each name. A space shows as `·`."""
    shown = caption(label)
    for name, pieces in rows.items() if isinstance(rows, Mapping) else rows:
        marked = [piece.replace(" ", "·") for piece in pieces]
        tokens = "".join(
            f'<span style="{_TOKEN}{TINTS[index % len(TINTS)]}">{escape(piece)}</span>'
            for index, piece in enumerate(marked)
        )
        title = f"{name}: {counted(len(pieces), 'token')}"
        shown += Shown(
            f'<div style="margin:.5em 0"><small>{escape(title)}</small><br>{tokens}</div>',
            visible(f"{title}: {'|'.join(marked)}"),
        )
    return shown


WITHHELD = paragraphs("No text is quoted here, because include_examples is false.")
