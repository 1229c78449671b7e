"""One labelled answer, whatever layout it came in, and the options by which rows are read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.alignment._labels import Span
from korlab.alignment._spans import Given, Place
from korlab.alignment._tags import Tag
from korlab.corpora import Record
from korlab.tokenization import Tokenizer

LabelsFn = Callable[[Record], Any]


@dataclass
class RowOptions:
    """How to read rows. Most fields are the study's parameters of the same names.

    `source` wrote the rows' `input_ids`. If nobody said so, `takes_ids` is false and they are
    refused. Unless rows are `labelled`, their labels are not read.
    `label_names` name the numbers that label ids, and `word_names` those that tag words, which
    a dataset may declare itself.
    """

    source: Tokenizer | None
    labelled: bool
    takes_ids: bool = True
    encoding: str = "utf-8-sig"
    labels_fn: LabelsFn | None = None
    entity_types: Sequence[str] = ()
    label_names: Sequence[str] = ()
    word_names: Sequence[str] = ()
    text_field: str = ""
    label_field: str = ""


@dataclass
class Row:
    """An answer's source ids and labels, its query and its variant.

    A row that came with spans or words has its `text` and `spans`. Until its batch is finished,
    its `ids` may be None, and its labels still be `tags`: one for each id, or for each of `words`.
    Text in `unlabelled` counts neither as an entity nor as outside one.

    Rows with one `task` are annotations of the same text. `left_out` says why a row's labels are
    not gold. Such a row keeps its place, so that predictions and rows pair up one to one.
    """

    layout: str
    ids: Any = None
    labels: NDArray[np.int64] | None = None
    tags: Sequence[Tag | None] | None = None
    text: str | None = None
    words: Sequence[Place] = ()
    spans: Sequence[Given] = ()
    unlabelled: Sequence[Place] = ()
    query: str = ""
    variant: str = ""
    task: str = ""
    left_out: str = ""

    def leave_out(self, reason: str) -> None:
        self.left_out, self.spans = reason, ()

    def given_spans(self, types: Sequence[str]) -> list[Span]:
        """Return the spans of a row that has them, each with the number of its B label."""
        spans = []
        for start, end, kind in self.spans:
            label = 2 * types.index(kind) + 1 if isinstance(kind, str) else kind
            spans.append(Span(start, end, label).named(types))
        return spans
