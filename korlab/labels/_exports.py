"""Text with spans, as people write it and as Label Studio, doccano, Prodigy and spaCy export it.

An export also holds what is not gold: rejected rows, skipped tasks, a model's predictions, and
annotations that contradict each other.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, chain
from typing import Any

from korlab.corpora import json_field, lookup
from korlab.errors import InputError, some
from korlab.labels._row import Given, Row, checked_spans

_TASK, _ANNOTATION = "Label Studio JSON", "Label Studio JSON-MIN"
_BESIDE_THE_TEXT = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time")
_NOT_ACCEPTED = {"reject": "rejected", "ignore": "ignored"}
_DISAGREE, _NOT_ANNOTATED = "annotators_disagree", "not_annotated"
_DOCCANO_FIELDS = ("label", "labels", "entities")
_LAST_SHORT = "\uffff"  # later characters take two units of UTF-16
_WORD = re.compile(r"(?<!\w)\S")


def from_text(record: Any, text_field: str, label_field: str, labelled: bool) -> Row:
    """Return a row with the record's text and its gold spans, or the reason why it has none.

    In Label Studio, each project names the text's field.
    """
    layout, fields, data = "text with spans", record, record.get("data")
    if isinstance(data, Mapping) and lookup(record, "text") is None:
        layout, fields = _TASK, data
    elif "annotation_id" in record and ("lead_time" in record or "spans" not in record):
        layout = _ANNOTATION
    texts = [lookup(fields, text_field or "text")]
    if texts == [None] and not text_field:
        texts = [data]  # where doccano used to put it
        if layout in (_TASK, _ANNOTATION):
            texts = [value for name, value in fields.items() if name not in _BESIDE_THE_TEXT]
            texts = [text for text in texts if isinstance(text, str) and text[:2] not in ("", "[{")]
    if len(texts) != 1 or not isinstance(texts[0], str):
        raise InputError(
            "a row needs input_ids, tokens or text. If the text is in another field, name that "
            "as text_field. A file with one token on each line needs a column of tags such as O "
            "and B-PER, between tabs or spaces and without quotes."
        )
    row = Row(layout, text=texts[0])
    if not labelled:
        return row
    if layout == _TASK:
        _from_task(row, record, label_field)
    elif layout == _ANNOTATION and record["annotation_id"] in (None, ""):
        row.leave_out(_NOT_ANNOTATED)
    elif layout == _ANNOTATION:  # a record for each annotation, with a field for each control
        row.task = str(record.get("id", ""))
        lists = span_lists(record, [label_field] if label_field else record)
        _from_browser(row, _regions(chain(*lists.values())))
    elif reason := _NOT_ACCEPTED.get(_answer(record)):
        row.leave_out(reason)
    else:
        _from_fields(row, record, label_field)
    return row


def agreed(rows: Iterable[Row]) -> Iterator[Row]:
    """Keep one of a task's annotations if all agree, and none otherwise.

    They may stand anywhere in a file, so the rows are held from the first task on.
    """
    held, tasks = list[Row](), defaultdict(list)
    for row in rows:
        if row.task and not row.left_out:
            tasks[row.task, row.text].append(row)
        if tasks:
            held.append(row)
        else:
            yield row
    for first, *others in tasks.values():
        if any(row.spans != first.spans for row in others):
            first.leave_out(_DISAGREE)
        for row in others:
            row.leave_out(first.left_out or "repeated")
    yield from held


def _from_task(row: Row, task: Any, control: str) -> None:
    """Label Studio's JSON has a record for each task. Its predictions and drafts are not read."""
    annotations = _objects(task.get("annotations") or task.get("completions"))
    done = [item for item in annotations if not (item.get("was_cancelled") or item.get("skipped"))]
    if not done:
        row.leave_out("skipped" if annotations else _NOT_ANNOTATED)
        return
    versions = []
    for annotation in [item for item in done if item.get("ground_truth")] or done:
        results = _objects(annotation.get("result"))
        values = [item.get("value") for item in results if control in ("", item.get("from_name"))]
        versions.append(_regions(values))
    _from_browser(row, *versions)


def _regions(values: Iterable[Any]) -> list[Any]:
    """Return the results that label a region, without the choices, relations and free text."""
    return [
        value
        for value in values
        if isinstance(value, Mapping) and any(value[key] for key in value if key.endswith("labels"))
    ]


def _from_fields(row: Row, record: Any, label_field: str) -> None:
    """Read `spans` (korlab, Prodigy), else `ents` (spaCy), else a span group or doccano's field."""
    own = json_field(record, "spans")
    groups = own if isinstance(own, Mapping) else {}
    fields = {**record, **groups}
    if label_field:
        lists = span_lists(fields, [label_field])
    elif isinstance(own, list | tuple):
        lists = {"spans": own}
    else:
        lists = span_lists(fields, ["ents"]) or span_lists(fields, [*groups, *_DOCCANO_FIELDS])
    filled = [name for name in lists if lists[name]]
    if len(filled) > 1:
        raise InputError(f"{some(filled)} could each be its spans. Name one as label_field.")
    spans = lists[filled[0]] if filled else []

    if lists.keys() & _DOCCANO_FIELDS:
        _from_browser(row, spans)
    elif lists or _answer(record) == "accept":  # Prodigy may write no spans where there are none
        text = row.text or ""
        # There a span may also have an answer of its own.
        row.spans = checked_spans([s for s in spans if _answer(s) not in _NOT_ACCEPTED], text)
        row.unlabelled = [checked_spans([s], text)[0][:2] for s in spans if _answer(s) == "ignore"]
        if record.get("_view_id") == "ner":  # a yes to one span says nothing of the other words
            row.unlabelled = [(0, len(text))]
        else:
            row.task = str(record.get("_input_hash") or "")
    elif span_lists(record, ["tokens"]):  # spaCy writes no ents for a Doc that never got any
        row.leave_out(_NOT_ANNOTATED)
    else:
        raise InputError(
            "text needs spans, a list that is empty if it has no entity. If they are in another "
            "field, name that as label_field."
        )


def _from_browser(row: Row, *versions: Sequence[Any]) -> None:
    """Take the spans that one or several annotators made in a browser."""
    first, *others = (_in_code_points(spans, row.text or "") for spans in versions)
    if first is None:
        row.leave_out("unclear_offsets")
    elif any(spans != first for spans in others):
        row.leave_out(_DISAGREE)
    else:
        row.spans = first


def _in_code_points(spans: Any, text: str) -> list[Given] | None:
    """Return spans that may count an emoji as two, as JavaScript does, or None if it is unclear.

    A span's own `text` decides. Without one, the right count must be the only one by which every
    span starts where a word does, and ends in no space.

    >>> [_in_code_points([span], "😀 Anna met") for span in ([3, 7, "PER"], [2, 6, "PER"])]
    [[(2, 6, 'PER')], [(2, 6, 'PER')]]
    """
    readings = []
    if max(text, default="") > _LAST_SHORT:
        units = accumulate((2 if character > _LAST_SHORT else 1 for character in text), initial=0)
        for places in (None, {unit: at for at, unit in enumerate(units)}):
            with suppress(InputError):
                readings.append(checked_spans(spans, text, places))
    if len(readings) < 2 or readings[0] == readings[1]:
        return readings[0] if readings else checked_spans(spans, text)
    fitting = [
        reading
        for reading in readings
        if all(_WORD.match(text, start) and text[end - 1].strip() for start, end, _ in reading)
    ]
    return fitting[0] if len(fitting) == 1 else None


def span_lists(record: Any, names: Iterable[str]) -> dict[str, Sequence[Any]]:
    """Return those of the fields that could be spans. Tags and a whole text's classes cannot."""
    lists: dict[str, Sequence[Any]] = {}
    for name in names:
        value = lookup(record, name)
        if isinstance(value, str) and "".join(value.split())[:2] in ("[]", "[[", "[{"):
            value = json_field(record, name)
        if isinstance(value, list | tuple) and not any(isinstance(x, str | int) for x in value):
            lists[name] = value
    return lists


def _answer(item: Any) -> str:
    return str(lookup(item, "answer")).strip().lower() if isinstance(item, Mapping) else ""


def _objects(items: Any) -> list[Any]:
    if items and not (isinstance(items, list) and all(isinstance(i, Mapping) for i in items)):
        raise InputError("a task's annotations and their results must be lists of objects.")
    return items or []
