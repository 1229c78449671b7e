"""Rows of answers, as ids with labels or as text with spans, become checked `Row`s."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.alignment import _labels, _offsets
from korlab.alignment._labels import Span
from korlab.corpora import (
    MAX_TEXT_CHARACTERS,
    RecordFile,
    dev_rows,
    find_dev_file,
    json_field,
    lookup,
    text_encoding,
)
from korlab.errors import InputError, some
from korlab.tokenization import TokenBatch, Tokenizer, as_array

LabelsFn = Callable[[Mapping[str, Any]], Any]
_LABEL_KEYS = ("label", "labels", "type", "entity", "entity_group", "tag")
Located = Iterable[tuple[str, Any]]


@dataclass
class Row:
    """An answer's source ids and labels, its query and its variant."""

    ids: NDArray[Any]
    labels: NDArray[np.int64] | None
    query: str
    variant: str
    text: str | None = None
    spans: list[tuple[int, int, Any]] = field(default_factory=list)

    def given_spans(self, types: Sequence[str]) -> list[Span]:
        """Return the spans of a row of text, each with the number of its B label."""
        return [
            Span(start, end, 2 * types.index(kind) + 1 if isinstance(kind, str) else kind)
            for start, end, kind in self.spans
        ]


def rows_file(spec: str) -> Path:
    """Return the file behind a path or `klue:FOLDER`."""
    if not spec.startswith("klue:"):
        return Path(spec).expanduser()
    if not (path := find_dev_file(spec.removeprefix("klue:"), "ner")):
        raise InputError(f"{spec} holds no klue-ner-v1.1_dev.tsv.")
    return path


def locate(rows: Any, encoding: str = "utf-8-sig") -> Located:
    """Pair each record of a file, of KLUE-NER or of an iterable with where it stands."""
    if isinstance(rows, Mapping):
        raise InputError("Pass a list of rows, not one row.")
    if isinstance(rows, str | os.PathLike):
        spec = os.fspath(rows)
        if not spec.startswith("klue:"):
            wanted = ("input_ids", "text")
            file = RecordFile(
                rows_file(spec), spec, text_encoding(encoding), wanted, unique_keys=True
            )
            return ((file.locate(number), record) for number, record in file.records())
        rows = map(_from_tags, dev_rows("ner", rows_file(spec)))
    return ((f"Row {number}", record) for number, record in enumerate(rows, 1))


def _from_tags(row: Mapping[str, Any]) -> dict[str, Any]:
    spans: list[list[Any]] = []
    at = 0
    for token, tag in zip(row["tokens"], row["tags"], strict=True):
        if tag.startswith("I-") and spans and spans[-1][1:] == [at, tag[2:]]:
            spans[-1][1] += len(token)
        elif tag != "O":
            spans.append([at, at + len(token), tag[2:]])
        at += len(token)
    return {"text": "".join(row["tokens"]), "spans": spans}


def read_rows(
    source: Tokenizer,
    records: Located,
    *,
    labelled: bool,
    labels_fn: LabelsFn | None = None,
    entity_types: Sequence[str] = (),
) -> tuple[list[Row], list[str]]:
    """Return the rows, and the names of the entity types: type k has the labels 2k + 1, 2k + 2."""
    rows = []
    for where, record in records:
        try:
            rows.append(_parse(source, record, labelled, labels_fn))
        except InputError as error:
            raise InputError(f"{where}: {error.without_quotes}") from None
    names = {kind for row in rows for *_, kind in row.spans if isinstance(kind, str)}
    types = [name.strip() for name in entity_types] or sorted(names)
    if not entity_types and len({name.casefold() for name in names}) < len(names):
        raise InputError(
            f"Some span labels differ only in letter case: {some(types, 20)}. Spell each in one "
            "way, or list them all in entity_types."
        )
    if missing := sorted(names - set(types)):
        raise InputError(f"A span has the label {missing[0]!r}, which entity_types lacks.")
    if names and any(isinstance(kind, int) for row in rows for *_, kind in row.spans):
        raise InputError("Some spans have a named label and some do not. Name them all.")
    _encode_texts(source, [row for row in rows if row.text is not None], types)
    return rows, types


def _parse(source: Tokenizer, record: Any, labelled: bool, labels_fn: LabelsFn | None) -> Row:
    if not isinstance(record, Mapping):
        raise InputError("a row must be an object with input_ids or text.")
    query, variant = (lookup(record, name) or "" for name in ("query", "variant"))
    if not isinstance(query, str) or not isinstance(variant, str):
        raise InputError("query and variant must be text.")
    variant, given = variant.strip().lower(), json_field(record, "input_ids")
    if given is None:
        text, spans = lookup(record, "text"), json_field(record, "spans")
        if not isinstance(text, str) or len(text) > MAX_TEXT_CHARACTERS:
            raise InputError(
                f"a row needs input_ids, or a text of at most {MAX_TEXT_CHARACTERS:,} characters."
            )
        if labelled and not isinstance(spans, list | tuple):
            raise InputError("text needs spans, a list that is empty if it has no entity.")
        found = sorted((_span(s, text) for s in spans), key=lambda s: s[:2]) if labelled else []
        if any(first[1] > second[0] for first, second in pairwise(found)):
            raise InputError("two spans overlap, which BIO labels cannot express.")
        return Row(np.empty(0, np.int32), None, query, variant, text, found)

    ids, start = as_array(given, "input_ids"), json_field(record, "answer_start")
    if ids.ndim != 1 or not (hasattr(start, "__index__") and 0 <= start <= len(ids)):
        raise InputError(
            "input_ids must be a list, and answer_start an index into it (0 if there is no prompt)."
        )
    source.check_known(ids[start:])
    if not labelled:
        return Row(ids[start:], None, query, variant)
    if (labels := labels_fn(record) if labels_fn else json_field(record, "labels")) is None:
        raise InputError("it has no labels. Give one for each of input_ids.")
    array = as_array(labels, "labels").ravel()
    checked = _labels.check(*(TokenBatch(a, np.array([0, len(a)])) for a in (array, ids)))
    return Row(ids[start:], checked[start:], query, variant)


def _span(span: Any, text: str) -> tuple[int, int, Any]:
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


def _encode_texts(source: Tokenizer, rows: Sequence[Row], types: Sequence[str]) -> None:
    """Give each text its source ids. A token belongs to the first entity that it touches."""
    batch, spans = _offsets.encode(source, [row.text or "" for row in rows])
    entities = np.array(list(_joined_spans(rows, types)), np.int64).reshape(-1, 3)
    links = _offsets.overlaps(entities[:, :2], spans)
    labels, _ = _labels.project(entities[:, 2], np.arange(len(entities)), links)
    for number, row in enumerate(rows):
        row.ids, row.labels = batch[number], labels[batch.span(number)].clip(min=0)


def _joined_spans(rows: Sequence[Row], types: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    at = 0
    for row in rows:
        for start, end, label in row.given_spans(types):
            yield at + start, at + end, label
        at += len(row.text or "")
