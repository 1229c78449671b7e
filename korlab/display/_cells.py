"""Figures as text that remembers its numbers, so that one table serves readers and pandas."""

from collections.abc import Sequence
from typing import Any, Self


class Cell(str):
    """Text for the reader, with the `parts` that a table's `frame` holds in its place.

    The part `value` takes the column's name. Any other adds a column: `low` in a column
    `saved` becomes `saved low`.
    """

    parts: dict[str, Any]

    def __new__(cls, text: str, **parts: Any) -> Self:
        made = super().__new__(cls, text)
        made.parts = parts
        return made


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


def percent(value: float | None, digits: int = 1) -> Cell:
    """Return a percentage. Rounding never turns a near miss into 0% or 100%.

    >>> percent(99.99), percent(100), percent(0.001)
    ('>99.9%', '100.0%', '<0.1%')
    """
    step = 1 / 10.0**digits
    if value is None:
        text = "undefined"
    elif 100 - step < value < 100:
        text = f">{100 - step:.{digits}f}%"
    else:
        text = f"<{step:.{digits}f}%" if 0 < value < step else f"{value:.{digits}f}%"
    return Cell(text, value=value)


def number(value: float | None, spec: str | None) -> Cell:
    """Return a number in Python's format `spec`, or as a percentage if that is None.

    >>> number(1234.56, ",.1f"), number(None, ",.1f")
    ('1,234.6', '–')
    """
    if spec is None:
        return percent(value)
    return Cell("–" if value is None else format(value, spec), value=value)


def interval(bounds: Sequence[float | None], spec: str | None = None) -> Cell:
    """Return an interval of percentages, or of numbers in the format `spec`.

    >>> interval((1, 2.25)), interval((-0.01, 0.02), "+.2f")
    ('1.0% to 2.2%', '-0.01 to +0.02')
    """
    low, high = bounds
    return Cell(f"{number(low, spec)} to {number(high, spec)}", low=low, high=high)


def estimate(value: float | None, bounds: Sequence[float | None], spec: str | None = None) -> Cell:
    """Return a percentage, or a number in the format `spec`, with its interval.

    >>> estimate(2.314, (2.29, 2.35), ".2f")
    '2.31 (2.29 to 2.35)'
    """
    around = interval(bounds, spec)
    return Cell(f"{number(value, spec)} ({around})", value=value, **around.parts)


def fewer(saved: float) -> Cell:
    """Return a reduction in words.

    >>> fewer(12.34), fewer(-5)
    ('12.3% fewer', '5.0% more')
    """
    return Cell(f"{percent(abs(saved))} {'fewer' if saved >= 0 else 'more'}", value=saved)
