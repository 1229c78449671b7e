"""A file or an iterable becomes checked `Row`s with ids and labels, a batch at a time.

`_records` finds the records, `_layouts` makes a row of each, and `_labelling` numbers its labels.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from korlab.alignment import _exports, _labelling, _records, _tags
from korlab.alignment._layouts import LabelsFn, Parser
from korlab.alignment._row import Row
from korlab.errors import InputError
from korlab.tokenization import Tokenizer

_BATCH_ROWS, _BATCH_SIZE = 1024, 200_000


class Rows:
    """The rows of a file or an iterable. A file is read twice, and is not held in between.

    The first reading checks every row, and finds the `types`: type k has the labels 2k + 1 and
    2k + 2. `names` has each label's tag, if all have one. `count` includes the rows whose labels
    are not gold, and `left_out` counts those by reason.
    """

    def __init__(
        self,
        source: Tokenizer | None,
        given: Any,
        *,
        labelled: bool,
        encoding: str = "utf-8-sig",
        labels_fn: LabelsFn | None = None,
        entity_types: Sequence[str] = (),
        label_names: Sequence[str] = (),
        text_field: str = "",
        label_field: str | int = "",
    ) -> None:
        label_field = str(label_field).strip()
        word_names = label_names or _records.declared_names(given, label_field)
        self._parse = Parser(
            source, labelled, labels_fn, label_names, word_names, text_field, label_field
        )
        self._given, self._encoding = given, encoding
        self._held = None
        if labels_fn or not _records.is_file(given):  # either may give its rows only once
            self._held = list(self._rows())
        self._survey(entity_types, word_names)

    def __iter__(self) -> Iterator[Row]:
        for batch in batched(self._rows()):
            _labelling.finish(self._parse.source, batch, self.types, self._marks)
            yield from batch

    def _survey(self, entity_types: Sequence[str], word_names: Sequence[str]) -> None:
        """Find what no single row can tell."""
        self.count, self.layouts, self.left_out = 0, set[str](), Counter[str]()
        tags, kinds, largest = set[Any](), set[Any](), 0
        for row in self._rows():
            self.count += 1
            self.layouts.add(row.layout)
            if row.left_out:
                self.left_out[row.left_out] += 1
            tags.update(filter(None, row.tags or ()))
            kinds.update(kind for *_, kind in row.spans)
            if row.labels is not None:
                largest = row.labels.max(initial=largest)
        self._marks = {tag.mark for tag in tags}

        numbers = {kind for kind in kinds if isinstance(kind, int)}
        used = (kinds - numbers) | {tag.kind for tag in tags if tag.kind}
        if used and numbers:
            raise InputError("Some spans have a named label and some do not. Name them all.")
        if not entity_types:  # a plain I has the type of the tag before it, and none of its own
            used |= {_tags.parse_tag(name).kind for name in word_names if name != "I"} - {""}
        self.types = _tags.types_in_order(used, entity_types)
        all_named = self.types and max([largest, *numbers]) <= 2 * len(self.types)
        self.names = _tags.names_of(self.types) if all_named else []

    def _rows(self) -> Iterable[Row]:
        return _exports.agreed(self._parsed()) if self._held is None else self._held

    def _parsed(self) -> Iterator[Row]:
        parse = self._parse
        for where, record in _records.locate(
            self._given, self._encoding, parse.text_field, parse.label_field, parse.labelled
        ):
            try:
                yield parse(record)
            except InputError as error:
                raise InputError(f"{where}: {error.without_quotes}") from None


def batched(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Yield the rows in lists of a bounded number and size."""
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += len(row.query) + len(row.text or "" if row.ids is None else row.ids)
        if len(batch) == _BATCH_ROWS or size >= _BATCH_SIZE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
