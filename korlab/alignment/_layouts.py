"""A record becomes a `Row`: from ids, from words with tags, or from text with spans."""

from collections.abc import Mapping, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from korlab.alignment import _exports, _labels, _offsets, _records, _spans, _tags
from korlab.alignment._row import Row, RowOptions
from korlab.corpora import MAX_TEXT_CHARACTERS, Record, json_field, lookup
from korlab.errors import InputError
from korlab.tokenization import Tokenizer, as_array, as_batch


def parse(record: Any, options: RowOptions) -> Row:
    """Return a record as a row whose labels are checked, but not yet numbered."""
    if not isinstance(record, Mapping):
        raise InputError("a row must be an object with input_ids, text or tokens.")
    query, variant = (lookup(record, name) or "" for name in ("query", "variant"))
    if not isinstance(query, str) or not isinstance(variant, str):
        raise InputError("query and variant must be text.")
    text = lookup(record, options.text_field or "text")
    tokens = _first(record, _records.TOKEN_FIELDS)
    tags = _first(record, _records.tag_fields(options.label_field))
    # Text with spans may list its tokens too, as Prodigy's and spaCy's rows do.
    tagged = tags is not None and not _exports.span_lists(record, [options.label_field or "spans"])
    if (ids := json_field(record, "input_ids")) is not None:
        row = _from_ids(record, ids, text, options)
    elif tokens is not None and (tagged or text is None):
        row = _from_words(_as_list(tokens, "tokens"), text, tags, options)
    elif tagged and isinstance(text, str) and _tags.is_line_of_tags(tags):
        row = _from_words(text.split(), text, tags, options)
    else:
        row = _exports.with_text(record, options.text_field)
        if options.labelled:
            _exports.read_spans(row, record, options.label_field)
    if len(row.text or "") > MAX_TEXT_CHARACTERS and row.ids is None:
        raise InputError(f"its text has over {MAX_TEXT_CHARACTERS:,} characters, the limit.")
    row.query, row.variant = query, variant.strip().lower()
    return row


def _from_words(tokens: Any, text: Any, tags: Any, options: RowOptions) -> Row:
    if tokens is None or not all(isinstance(token, str) for token in tokens):
        raise InputError("tokens must be a list of strings.")
    row = Row("tokens with tags")
    row.text, row.words = _spans.placed(tokens, text)
    if options.labelled:
        tags = tags.split() if _tags.is_line_of_tags(tags) else _as_list(tags, "its list of tags")
        if tags is None:
            raise InputError("tokens need ner_tags or label_field, a list with a tag for each.")
        if len(tags) != len(tokens):
            raise InputError(f"it has {len(tokens):,} tokens and {len(tags):,} tags.")
        row.tags = _tags.as_tags(tags, options.word_names)
    return row


def _from_ids(record: Record, given: Any, text: Any, options: RowOptions) -> Row:
    if not (options.source and options.takes_ids):
        raise InputError("input_ids need a source: set it to the tokenizer that wrote them.")
    ids, start = as_array(given, "input_ids"), json_field(record, "answer_start")
    if ids.ndim != 1 or not (hasattr(start, "__index__") and 0 <= start <= len(ids)):
        raise InputError(
            "input_ids must be a list, and answer_start an index into it (0 if there is no prompt)."
        )
    options.source.check_known(ids)
    if isinstance(text, str) and text:  # a table's empty cell claims nothing
        _check_spelling(options.source, ids, start, text)
    row = Row("ids with labels", ids[start:])
    if not options.labelled:
        return row
    if options.labels_fn:
        labels = options.labels_fn(record)
    else:
        labels = json_field(record, options.label_field or "labels")
    if labels is None:
        if (spans := json_field(record, "spans")) is None:
            raise InputError("it has no labels. Give one for each of input_ids, or spans.")
        row.layout = "ids with spans"
        row.text, row.spans = _on_the_answer(options.source, row.ids, spans, text)
    elif options.label_names or _labels.are_tags(labels):
        tags = _tags.as_tags(_listed(labels), options.label_names)
        _check_labels(np.zeros(len(tags), np.int64), ids)  # that there is one for each id
        row.tags = tags[start:]
    else:
        row.labels = _check_labels(as_array(labels, "labels").ravel(), ids)[start:]
    return row


def _check_spelling(source: Tokenizer, ids: Any, start: int, text: str) -> None:
    """Refuse ids that spell another text: they are another tokenizer's, or another row's.

    The text may be the answer's or the whole row's. Special tokens and spaces may differ.
    """

    def bare(spelled: str) -> str:
        return "".join(normalize("NFC", spelled).split())

    for part in (ids[start:], ids):
        (plain,), _ = _offsets.decode(source, as_batch(part))
        if bare(text) == bare(plain) or bare(text) == bare(source.decode(part)):
            return
    raise InputError(
        f"its text is not what input_ids spell in {source.name}. Set source to the tokenizer that "
        "wrote them."
    )


def _on_the_answer(source: Tokenizer, ids: Any, spans: Any, claimed: Any) -> tuple[str, Any]:
    """Return the answer and its spans, which count from its start as its tokenizer decodes it."""
    (text,), _ = _offsets.decode(source, as_batch(ids))
    shown = text
    if isinstance(claimed, str):
        if claimed not in (text, text.removeprefix(" ")):
            raise InputError("its text is not what input_ids spell from answer_start on.")
        shown = claimed
    elif not source.byte_level:  # SentencePiece drops the first space
        decoded = source.decode(ids[~np.isin(ids, list(source.special_tokens))])
        if len(text) - len(text.lstrip(" ")) > len(decoded) - len(decoded.lstrip(" ")):
            shown = text[1:]
    shift = len(text) - len(shown)
    given = _spans.checked(spans, shown)
    return text, [(start + shift, end + shift, kind) for start, end, kind in given]


def _first(record: Record, names: Sequence[str]) -> Any:
    """Return the first of these fields that is filled."""
    for name in names:
        value = _listed(lookup(record, name))
        if value not in (None, ""):
            return value
    return None


def _listed(values: Any) -> Any:
    return values.tolist() if hasattr(values, "tolist") else values


def _as_list(value: Any, name: str) -> Sequence[Any] | None:
    """A spreadsheet's cell holds a list as JSON."""
    value = json_field({name: value}, name)
    return value if isinstance(value, list | tuple) else None


def _check_labels(labels: NDArray[Any], ids: NDArray[Any]) -> NDArray[np.int64]:
    return _labels.check(as_batch(labels), as_batch(ids))
