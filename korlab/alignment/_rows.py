"""A file or an iterable becomes checked `Row`s with ids and labels, a batch at a time.

`_records` finds the records, `_layouts` makes a row of each, and `_labelling` numbers its labels.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from korlab.alignment._exports import agreed
from korlab.alignment._labelling import finish
from korlab.alignment._layouts import parse
from korlab.alignment._records import declared_names, is_file, located
from korlab.alignment._row import Row, RowOptions
from korlab.alignment._tags import Tag, names_of, parse_tag, types_in_order
from korlab.errors import InputError
from korlab.tokenization import Tokenizer

_BATCH_ROWS, _BATCH_SIZE = 1024, 200_000


class LabelledRows:
    """The rows of a file or an iterable. The keywords are the fields of `RowOptions`.

    No row's labels can be numbered until all the types are known, so there are two readings.
    Making this object is the first, which checks every row. Iterating it is the second. A file
    is not held in between.

    Type k of `types` has the labels 2k + 1 and 2k + 2. `names` has each label's tag, if all have
    one. `count` includes the rows whose labels are not gold, and `left_out` counts those by reason.
    """

    def __init__(self, source: Tokenizer | None, given: Any, **keywords: Any) -> None:
        options = RowOptions(source, **keywords)
        options.label_field = str(options.label_field).strip()  # it may be a column's number
        options.word_names = options.label_names or declared_names(given, options.label_field)
        self._given, self._options = given, options
        self._held = None
        if options.labels_fn or not is_file(given):  # either may give its rows only once
            self._held = list(self._rows())

        self.count, self.layouts, self.left_out = 0, set[str](), Counter[str]()
        tags, span_types, largest_label = set[Tag](), set[Any](), 0
        for row in self._rows():
            self.count += 1
            self.layouts.add(row.layout)
            if row.left_out:
                self.left_out[row.left_out] += 1
            tags.update(filter(None, row.tags or ()))
            span_types.update(kind for _, _, kind in row.spans)
            if row.labels is not None:
                largest_label = row.labels.max(initial=largest_label)
        self._marks = {tag.mark for tag in tags}

        # A span's type is a name, or the number of its B label.
        numbered = {kind for kind in span_types if isinstance(kind, int)}
        named = (span_types - numbered) | {tag.kind for tag in tags if tag.kind}
        if named and numbered:
            raise InputError("Some spans have a named label and some do not. Name them all.")
        if not options.entity_types:
            # A declared type counts though no row has it. A plain I has no type of its own.
            named |= {parse_tag(name).kind for name in options.word_names if name != "I"} - {""}
        self.types = types_in_order(named, options.entity_types)
        all_are_named = self.types and max([largest_label, *numbered]) <= 2 * len(self.types)
        self.names = names_of(self.types) if all_are_named else []

    def __iter__(self) -> Iterator[Row]:
        for batch in batched(self._rows()):
            finish(self._options.source, batch, self.types, self._marks)
            yield from batch

    def _rows(self) -> Iterable[Row]:
        """Return the rows as they were parsed, before their labels are numbered."""
        return agreed(self._parsed()) if self._held is None else self._held

    def _parsed(self) -> Iterator[Row]:
        for where, record in located(self._given, self._options):
            try:
                yield parse(record, self._options)
            except InputError as error:
                raise InputError(f"{where}: {error.without_quotes}") from None


def batched(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Yield the rows in lists of a bounded number and size."""
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        answer = (row.text or "") if row.ids is None else row.ids
        size += len(row.query) + len(answer)
        if len(batch) == _BATCH_ROWS or size >= _BATCH_SIZE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
