"""Tags and spans become a numbered label on each source token."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from korlab.alignment import _labels, _offsets, _spans, _tags
from korlab.alignment._row import Row
from korlab.tokenization import TokenBatch, Tokenizer, starts_of


def finish(
    source: Tokenizer | None, rows: Sequence[Row], types: Sequence[str], marks: set[str]
) -> None:
    """Give every row its ids and its labels. `marks` are those of all the tags in its file."""
    for row in rows:
        if row.tags is not None:
            tags = _tags.read_dashes(row.tags, marks)
            if row.text is None:
                row.labels = _tags.numbered(tags, types)
            else:
                row.spans, row.unlabelled = _spans.tagged_spans(row.words, tags)
    if texts := [row for row in rows if row.ids is None]:
        _label(texts, *_offsets.encode(source, [row.text or "" for row in texts]), types)
    if generated := [row for row in rows if row.text is not None and row.labels is None]:
        batch = TokenBatch.from_rows([row.ids for row in generated])
        _label(generated, batch, _offsets.decode(source, batch)[1], types)


def _label(rows: Sequence[Row], batch: TokenBatch, places: Any, types: Sequence[str]) -> None:
    """`places` are the tokens' spans in the texts joined. A token takes the first entity there."""
    spans, unlabelled = [], []
    for at, row in zip(starts_of(row.text or "" for row in rows), rows, strict=False):
        spans += [(at + start, at + end, label) for start, end, label in row.given_spans(types)]
        unlabelled += [(at + start, at + end) for start, end in row.unlabelled]
    entities = np.array(spans, np.int64).reshape(-1, 3)
    links = _offsets.overlaps(entities[:, :2], places)
    labels = _labels.project(entities[:, 2], np.arange(len(entities)), links)[0].clip(min=0)
    if unlabelled:
        touched = _offsets.overlaps(places, np.array(unlabelled)).ids
        labels[touched[labels[touched] == 0]] = _labels.IGNORE
    for number, row in enumerate(rows):
        row.ids, row.labels = batch[number], labels[batch.span(number)]
