"""Entities as people give them: spans of characters, or tags on words."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from korlab.alignment._tags import openings
from korlab.corpora import lookup
from korlab.errors import InputError

Given = tuple[int, int, Any]  # the type is a name, or the number of its B label
_LABEL_KEYS = ("label", "labels", "type", "entity", "entity_group", "tag")


def checked_spans(spans: Any, text: str) -> list[Given]:
    """Return the spans in order."""
    if not isinstance(spans, list | tuple):
        raise InputError("text needs spans, a list that is empty if it has no entity.")
    found = sorted((_span(span, text) for span in spans), key=lambda span: span[:2])
    if any(first[1] > second[0] for first, second in pairwise(found)):
        raise InputError("two spans overlap, which BIO labels cannot express.")
    return found


def placed(tokens: Sequence[str], text: Any) -> tuple[str, list[int]]:
    """Return the tokens' text, and where each starts.

    That is the row's own text if they spell it. Otherwise a space goes between them, unless
    spaces are tokens themselves.

    >>> placed(["Hi", "!"], None), placed(["Hi", "!"], "Hi!"), placed(["a", " ", "b"], None)
    (('Hi !', [0, 3]), ('Hi!', [0, 2]), ('a b', [0, 1, 2]))
    """
    own = isinstance(text, str) and "".join(text.split()) == "".join("".join(tokens).split())
    for spelled in [text] * own + [("" if any(map(str.isspace, tokens)) else " ").join(tokens)]:
        starts, at = [], 0
        for token in tokens:
            starts.append(spelled.find(token, at))
            if starts[-1] < 0 or spelled[at : starts[-1]].strip():
                break
            at = starts[-1] + len(token)
        else:
            break
    return spelled, starts


def tagged_spans(tokens: Sequence[str], starts: Sequence[int], tags: Sequence[Any]) -> list[Given]:
    """Return the entities that a `Tag` on each token marks."""
    if len(tags) != len(tokens):
        raise InputError(f"it has {len(tokens):,} tokens and {len(tags):,} tags.")
    if None in tags:
        raise InputError("a word cannot be ignored; tag it O, or leave the row out.")
    spans: list[Given] = []
    for token, start, tag, opens in zip(tokens, starts, tags, openings(tags), strict=True):
        if tag.kind:
            spans.append((start if opens else spans.pop()[0], start + len(token), tag.kind))
    return [span for span in spans if span[0] < span[1]]


def _span(span: Any, text: str) -> Given:
    quoted = None
    if isinstance(span, Mapping):
        span = lookup(span, "value") if isinstance(lookup(span, "value"), Mapping) else span
        span, quoted = (
            [lookup(span, "start"), lookup(span, "end"), _label(span)],
            lookup(span, "text"),
        )
    if not isinstance(span, list | tuple) or len(span) not in (2, 3):
        raise InputError("a span is [start, end], [start, end, label], or an object with those.")
    start, end, kind = (*span, 1)[:3]
    if not all(hasattr(at, "__index__") for at in (start, end)) or not 0 <= start < end <= len(
        text
    ):
        raise InputError(
            f"a span must lie inside the text's {len(text)} characters, start before end. "
            "Offsets count code points, not UTF-16 units."
        )
    if isinstance(quoted, str) and quoted.strip() != text[start:end].strip():
        raise InputError(
            f"a span's text is not what stands from {start} to {end}. Count its offsets in code "
            "points; JavaScript tools count an emoji as two."
        )
    kind = kind.strip() if isinstance(kind, str) else kind
    if not kind or not (isinstance(kind, str) or (isinstance(kind, int) and kind > 0 and kind % 2)):
        raise InputError("a span's label is a name, or the odd number of its B label.")
    return start, end, kind


def _label(span: Mapping[str, Any]) -> Any:
    """Return a span object's label, under any of the names that labelling tools give it."""
    label = next((found for key in _LABEL_KEYS if (found := lookup(span, key)) is not None), 1)
    if isinstance(label, list) and len(label) != 1:
        raise InputError(f"a span has {len(label)} labels, and BIO can express one.")
    return label[0] if isinstance(label, list) else label
