"""Entities as people give them: spans of characters, or tags on words."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from numbers import Integral
from typing import Any

from korlab.alignment._tags import openings
from korlab.corpora import lookup
from korlab.errors import InputError

Place = tuple[int, int]
Given = tuple[int, int, Any]  # the type is a name, or the number of its B label
_LABEL_KEYS = ("label", "labels", "type", "entity", "entity_group", "tag")
_LAST_SHORT = "\uffff"  # later characters take two units of UTF-16
_WORD = re.compile(r"(?<!\w)\S")


def checked(spans: Any, text: str, places: Mapping[int, int] | None = None) -> list[Given]:
    """Return the spans in order. `places` turns offsets in other units into code points."""
    if not isinstance(spans, list | tuple):
        raise InputError("text needs spans, a list that is empty if it has no entity.")
    ordered = sorted((_span(span, text, places) for span in spans), key=lambda span: span[:2])
    if any(first[1] > second[0] for first, second in pairwise(ordered)):
        raise InputError(
            "two spans overlap, which BIO labels cannot express. If they are in different "
            "fields or controls, name one as label_field."
        )
    return ordered


def from_browser(spans: Any, text: str) -> list[Given] | None:
    """Return spans that may count an emoji as two, as JavaScript does, or None if it is unclear.

    A span's own `text` decides. Without one, the right count must be the only one by which every
    span starts where a word does, and ends in no space.

    >>> from_browser([[3, 7, "PER"]], "😀 Anna met"), from_browser([[2, 6, "PER"]], "😀 Anna met")
    ([(2, 6, 'PER')], [(2, 6, 'PER')])
    """
    readings = []
    if max(text, default="") > _LAST_SHORT:
        units = accumulate((2 if character > _LAST_SHORT else 1 for character in text), initial=0)
        for places in (None, {unit: at for at, unit in enumerate(units)}):
            with suppress(InputError):
                readings.append(checked(spans, text, places))
    if len(readings) < 2 or readings[0] == readings[1]:
        return readings[0] if readings else checked(spans, text)
    fitting = [
        reading
        for reading in readings
        if all(_WORD.match(text, start) and text[end - 1].strip() for start, end, _ in reading)
    ]
    return fitting[0] if len(fitting) == 1 else None


def placed(tokens: Sequence[str], text: Any) -> tuple[str, list[Place]]:
    """Return the tokens' text, and where each lies in it.

    That is the row's own text if they spell it. Otherwise a space goes between them, unless
    spaces are tokens themselves.

    >>> placed(["Hi", "!"], None), placed(["Hi", "!"], "Hi!")
    (('Hi !', [(0, 2), (3, 4)]), ('Hi!', [(0, 2), (2, 3)]))
    """
    own = isinstance(text, str) and _unspaced(text) == _unspaced("".join(tokens))
    joined = ("" if any(map(str.isspace, tokens)) else " ").join(tokens)
    for spelled in (text, joined) if own else (joined,):
        words, at = [], 0
        for token in tokens:
            start = spelled.find(token, at)
            if start < 0 or spelled[at:start].strip():
                break
            at = start + len(token)
            words.append((start, at))
        else:
            break
    return spelled, words


def tagged_spans(words: Sequence[Place], tags: Sequence[Any]) -> tuple[list[Given], list[Place]]:
    """Return the entities that a `Tag` on each word marks, and the words that have none."""
    spans: list[Given] = []
    unlabelled = []
    for (start, end), tag, opens in zip(words, tags, openings(tags), strict=True):
        if tag is None:
            unlabelled.append((start, end))
        elif tag.kind:
            spans.append((start if opens else spans.pop()[0], end, tag.kind))
    return [span for span in spans if span[0] < span[1]], unlabelled


def _span(span: Any, text: str, places: Mapping[int, int] | None) -> Given:
    quoted = None
    if isinstance(span, Mapping):
        span = lookup(span, "value") if isinstance(lookup(span, "value"), Mapping) else span
        edges = [lookup(span, edge, span.get(f"{edge}_offset")) for edge in ("start", "end")]
        span, quoted = [*edges, _label(span)], lookup(span, "text")
    if not isinstance(span, list | tuple) or len(span) not in (2, 3):
        raise InputError("a span is [start, end], [start, end, label], or an object with those.")
    start, end, kind = (*span, 1)[:3]
    whole = hasattr(start, "__index__") and hasattr(end, "__index__")
    if whole and places:
        start, end = places.get(start, -1), places.get(end, -1)
    if not (whole and 0 <= start < end <= len(text)):
        raise InputError(
            f"a span must lie inside the text's {len(text)} characters, start before end. "
            "Offsets count code points, not UTF-16 units."
        )
    if isinstance(quoted, str) and _unspaced(quoted) != _unspaced(text[start:end]):
        raise InputError(
            f"a span's text is not what stands from {start} to {end}. Count its offsets in code "
            "points; JavaScript tools count an emoji as two. If it belongs to another field, "
            "name that as text_field."
        )
    if isinstance(kind, str):
        kind = kind.strip()
    elif isinstance(kind, Integral):
        kind = int(kind)
    if not kind or not (isinstance(kind, str) or (isinstance(kind, int) and kind > 0 and kind % 2)):
        raise InputError("a span's label is a name, or the odd number of its B label.")
    return int(start), int(end), kind


def _unspaced(text: str) -> str:
    """In a span's text, Label Studio may join spaces, and drop line breaks or spell them out."""
    return re.sub(r"\s|\\n", "", text)


def _label(span: Mapping[str, Any]) -> Any:
    """Return a span object's label, under any of the names that labelling tools give it."""
    label = next((value for key in _LABEL_KEYS if (value := lookup(span, key)) is not None), 1)
    if isinstance(label, list) and len(label) != 1:
        raise InputError(f"a span has {len(label)} labels, and BIO can express one.")
    return label[0] if isinstance(label, list) else label
