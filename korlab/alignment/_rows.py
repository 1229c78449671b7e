"""Records in any of their layouts become checked `Row`s, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.alignment import _labels, _offsets, _records, _spans, _tags
from korlab.alignment._labels import Span
from korlab.corpora import MAX_TEXT_CHARACTERS, json_field, lookup
from korlab.errors import InputError
from korlab.tokenization import TokenBatch, Tokenizer, as_array, boundaries_of

LabelsFn = Callable[[Mapping[str, Any]], Any]
_BATCH_ROWS, _BATCH_SIZE = 1024, 200_000


@dataclass
class Row:
    """An answer's source ids and labels, its query and its variant.

    A row that came with spans or words has its `text` and `spans`. Until its batch is finished,
    its `ids` may be None, and its labels still be `tags`.
    """

    layout: str
    ids: Any = None
    labels: NDArray[np.int64] | None = None
    tags: Sequence[_tags.Tag | None] | None = None
    text: str | None = None
    spans: list[_spans.Given] = field(default_factory=list)
    query: str = ""
    variant: str = ""

    def given_spans(self, types: Sequence[str]) -> list[Span]:
        """Return the spans of a row that has them, each with the number of its B label."""
        return [
            Span(start, end, 2 * types.index(kind) + 1 if isinstance(kind, str) else kind).named(
                types
            )
            for start, end, kind in self.spans
        ]


class Rows:
    """The rows of a file or an iterable. A file is read twice, and never held.

    The first reading checks every row, and finds the `types`: type k has the labels 2k + 1 and
    2k + 2. `names` has each label's tag, if all have one.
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
    ) -> None:
        word_names = label_names or _records.declared_names(given)
        self._parse = _Parser(source, labelled, labels_fn, label_names, word_names)
        self._source, self._given, self._encoding = source, given, encoding
        self._held = None if _records.is_file(given) and not labels_fn else list(self._parsed())
        self.count, self.layouts, largest, unnamed = 0, set[str](), 0, False
        kinds = {_tags.parse_tag(name).kind for name in word_names} - {""}
        used = set[str]()
        for row in self._parsed() if self._held is None else self._held:
            self.count += 1
            self.layouts.add(row.layout)
            used.update(kind for *_, kind in row.spans if isinstance(kind, str))
            used.update(tag.kind for tag in row.tags or () if tag)
            numbers = [kind + 1 for *_, kind in row.spans if isinstance(kind, int)]
            unnamed |= bool(numbers)
            largest = max(
                [largest, *numbers, 0 if row.labels is None else row.labels.max(initial=0)]
            )
        used.discard("")
        self.types = _tags.types_in_order(used if entity_types else used | kinds, entity_types)
        if used and unnamed:
            raise InputError("Some spans have a named label and some do not. Name them all.")
        named = self.types and largest <= 2 * len(self.types)
        self.names = _tags.names_of(self.types) if named else []

    def __iter__(self) -> Iterator[Row]:
        for batch in batched(self._parsed() if self._held is None else self._held):
            _finish(self._source, batch, self.types)
            yield from batch

    def _parsed(self) -> Iterator[Row]:
        for where, record in _records.locate(self._given, self._encoding):
            try:
                yield self._parse(record)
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


@dataclass(frozen=True)
class _Parser:
    """`id_names` and `word_names` name the numbers that label ids, and those that tag words."""

    source: Tokenizer | None
    labelled: bool
    labels_fn: LabelsFn | None
    id_names: Sequence[str]
    word_names: Sequence[str]

    def __call__(self, record: Any) -> Row:
        if not isinstance(record, Mapping):
            raise InputError("a row must be an object with input_ids, text or tokens.")
        query, variant = (lookup(record, name) or "" for name in ("query", "variant"))
        if not isinstance(query, str) or not isinstance(variant, str):
            raise InputError("query and variant must be text.")
        text = lookup(record, "text")
        if (ids := json_field(record, "input_ids")) is not None:
            row = self._from_ids(record, ids)
        elif self._is_of_words(record, text):
            row = self._from_words(record, text)
        elif isinstance(text, str) and len(text) <= MAX_TEXT_CHARACTERS:
            spans = _spans.checked_spans(json_field(record, "spans"), text) if self.labelled else []
            row = Row("text with spans", text=text, spans=spans)
        else:
            raise InputError(
                "a row needs input_ids, tokens, or a text of at most "
                f"{MAX_TEXT_CHARACTERS:,} characters. A file with one token on each line has the "
                "token first and the tag last, between tabs or spaces and without quotes."
            )
        row.query, row.variant = query, variant.strip().lower()
        return row

    @staticmethod
    def _is_of_words(record: Mapping[str, Any], text: Any) -> bool:
        """Text with spans may list its tokens too, as Prodigy's rows do."""

        def has(*names: str) -> bool:
            return any(lookup(record, name) is not None for name in names)

        tagged = has(*_records.TAG_FIELDS) and not has("spans")
        return has(*_records.TOKEN_FIELDS) and (tagged or text is None)

    def _from_words(self, record: Mapping[str, Any], text: Any) -> Row:
        tokens = _first_list(record, _records.TOKEN_FIELDS)
        if tokens is None or not all(isinstance(token, str) for token in tokens):
            raise InputError("tokens must be a list of strings.")
        text, starts = _spans.placed(tokens, text)
        if len(text) > MAX_TEXT_CHARACTERS:
            raise InputError(f"its tokens have over {MAX_TEXT_CHARACTERS:,} characters, the limit.")
        row = Row("tokens with tags", text=text)
        if self.labelled:
            if (tags := _first_list(record, _records.TAG_FIELDS)) is None:
                raise InputError("tokens need ner_tags, a list with a tag for each.")
            row.spans = _spans.tagged_spans(tokens, starts, _tags.as_tags(tags, self.word_names))
        return row

    def _from_ids(self, record: Mapping[str, Any], given: Any) -> Row:
        if not self.source:
            raise InputError("input_ids need a source: the tokenizer of the LLM that wrote them.")
        ids, start = as_array(given, "input_ids"), json_field(record, "answer_start")
        if ids.ndim != 1 or not (hasattr(start, "__index__") and 0 <= start <= len(ids)):
            raise InputError(
                "input_ids must be a list, and answer_start an index into it (0 if there is no "
                "prompt)."
            )
        self.source.check_known(ids[start:])
        row = Row("ids with labels", ids[start:])
        if not self.labelled:
            return row
        labels = self.labels_fn(record) if self.labels_fn else json_field(record, "labels")
        if labels is None:
            if (spans := json_field(record, "spans")) is None:
                raise InputError("it has no labels. Give one for each of input_ids, or spans.")
            row.layout = "ids with spans"
            row.text, row.spans = self._on_the_answer(row.ids, spans, lookup(record, "text"))
        elif self.id_names or _labels.are_tags(labels):
            tags = _tags.as_tags(_listed(labels), self.id_names)
            _check_labels(np.zeros(len(tags), np.int64), ids)
            row.tags = tags[start:]
        else:
            row.labels = _check_labels(as_array(labels, "labels").ravel(), ids)[start:]
        return row

    def _on_the_answer(self, ids: Any, spans: Any, claimed: Any) -> tuple[str, list[_spans.Given]]:
        """Spans count from the answer's start, as its tokenizer decodes it."""
        assert self.source
        (text,), _ = _offsets.decode(self.source, TokenBatch(ids, boundaries_of([len(ids)])))
        shown = text
        if isinstance(claimed, str):
            if (shown := claimed) not in (text, text.removeprefix(" ")):
                raise InputError("its text is not what input_ids spell from answer_start on.")
        elif text.startswith(" ") and not self.source.byte_level:  # SentencePiece drops that space
            ordinary = ids[~np.isin(ids, list(self.source.special_tokens))]
            decoded = self.source.decode(ordinary)
            shown = text[
                len(text) - len(text.lstrip(" ")) > len(decoded) - len(decoded.lstrip(" ")) :
            ]
        shift, found = len(text) - len(shown), _spans.checked_spans(spans, shown)
        return text, [(start + shift, end + shift, kind) for start, end, kind in found]


def _listed(values: Any) -> Any:
    return values.tolist() if hasattr(values, "tolist") else values


def _first_list(record: Mapping[str, Any], names: Sequence[str]) -> Sequence[Any] | None:
    found = next((v for name in names if (v := json_field(record, name)) is not None), None)
    return _listed(found) if isinstance(_listed(found), list | tuple) else None


def _check_labels(labels: NDArray[Any], ids: NDArray[Any]) -> NDArray[np.int64]:
    return _labels.check(*(TokenBatch(a, np.array([0, len(a)])) for a in (labels, ids)))


def _finish(source: Tokenizer | None, rows: Sequence[Row], types: Sequence[str]) -> None:
    """Give every row its ids and its numbered labels."""
    for row in rows:
        if row.tags is not None:
            row.labels = _tags.numbered(row.tags, types)
    spanned = [row for row in rows if row.text is not None and row.labels is None]
    if texts := [row for row in spanned if row.ids is None]:
        _label(texts, *_offsets.encode(source, [row.text or "" for row in texts]), types)
    if generated := [row for row in spanned if row.labels is None]:
        batch = TokenBatch.from_rows([row.ids for row in generated])
        _label(generated, batch, _offsets.decode(source, batch)[1], types)


def _label(
    rows: Sequence[Row], batch: TokenBatch, places: NDArray[np.int64], types: Sequence[str]
) -> None:
    """`places` are the tokens' spans in the texts joined. A token takes the first entity there."""
    firsts = boundaries_of([len(row.text or "") for row in rows])
    joined = [
        (at + start, at + end, label)
        for at, row in zip(firsts, rows, strict=False)
        for start, end, label in row.given_spans(types)
    ]
    entities = np.array(joined, np.int64).reshape(-1, 3)
    links = _offsets.overlaps(entities[:, :2], places)
    labels, _ = _labels.project(entities[:, 2], np.arange(len(entities)), links)
    for number, row in enumerate(rows):
        row.ids, row.labels = batch[number], labels[batch.span(number)].clip(min=0)
