"""Predictions against their rows: precision, recall and F1, by type and overall.

Each measure turns a row's gold entities, and its predicted ones, into a multiset of items:

    source_tokens           an entity, as its type and its source tokens
    characters              an entity, as its type, its start and its end
    source_token_overlap    a source token of an entity, with the type
    character_overlap       a character of an entity, with the type

An item is right if it is in both multisets. With the items counted over all rows,

    precision = right / predicted
    recall    = right / gold
    F1        = 2 · right / (gold + predicted)
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from korlab.alignment import _offsets
from korlab.alignment._labels import Span, spans_of
from korlab.alignment._predict import Prediction
from korlab.alignment._rows import LabelledRows
from korlab.alignment._scores import by_content, scores
from korlab.errors import InputError
from korlab.statistics import BUCKETS, hashes_of
from korlab.tokenization import TokenBatch

_MEASURES = ("source_tokens", "characters", "source_token_overlap", "character_overlap")
_COLUMNS = ("right", "gold", "found")

# By measure, how often each item occurs in a row. An item is a tuple that starts with its type.
Items = dict[str, Counter[Any]]
# By type, the `_COLUMNS` of each bucket of rows. The interval resamples the buckets.
Tally = dict[str, NDArray[np.int64]]


def score(
    predictions: Iterable[Prediction],
    rows: Any,
    *,
    entity_types: Sequence[str] = (),
    label_names: Sequence[str] = (),
    encoding: str = "utf-8-sig",
    seed: int = 0,
    text_field: str = "",
    label_field: str | int = "",
) -> dict[str, Any]:
    """Score what `predict` returned against the labels of the same rows.

    Under `source_tokens` an entity is right if its type and its tokens are. Under `characters`
    it must have the very characters that the row gives, which the source's tokens may not allow.
    `source_token_overlap` and `character_overlap` count each token or non-space character by
    itself, and so give credit for part of an entity.

    Each has `overall` and `by_type`, with `precision_percent`, `recall_percent`, `f1_percent`,
    the 95% `interval` of F1 from resampling rows, and the counts `right`, `gold` and `found`.
    `entity_types` names the types of a model or of rows that only number them. Rows whose
    labels are not gold, such as rejected ones, are not scored.
    """
    predictions = list(predictions)
    source = predictions[0]._source if predictions else None
    gold = LabelledRows(
        source,
        rows,
        labelled=True,
        encoding=encoding,
        entity_types=entity_types,
        label_names=label_names,
        text_field=text_field,
        label_field=label_field,
    )
    if gold.count != len(predictions) or not predictions:
        raise InputError(
            f"There are {len(predictions):,} predictions and {gold.count:,} rows. Pass the rows "
            "that predict was given."
        )
    tallies = {measure: defaultdict[str, Any](_no_counts) for measure in _MEASURES}
    has_name = set[bool]()
    for number, (row, prediction) in enumerate(zip(gold, predictions, strict=True), 1):
        (text,), offsets = _offsets.decode(source, TokenBatch.from_rows([row.ids]))
        if prediction.text not in (text, row.text):
            raise InputError(
                f"Row {number} has another text than its prediction. Keep their order."
            )
        if row.left_out:
            continue
        assert row.labels is not None
        answer = _Answer(text, offsets, judged=row.labels >= 0)
        true = [span.named(gold.types) for span in spans_of(text, offsets, row.labels)]
        said = [span if span.name else span.named(entity_types) for span in prediction.spans]
        has_name.update(bool(span.name) for span in true + said)
        # An entity that lies wholly on unlabelled tokens is neither right nor wrong.
        said = [span for span in said if answer.judged_tokens(span)]

        said_items = answer.by_tokens(said) | _by_characters(text, said)
        true_items = answer.by_tokens(true)
        if row.text is None:
            true_items |= _by_characters(text, true)
        else:  # the spans as they were given, before the source's tokens could widen them
            true_items |= _by_characters(row.text, row.given_spans(gold.types))

        # A bucket goes by the text, so that the rows' order does not move the interval.
        bucket = int(hashes_of([text.encode()])[0] % BUCKETS)
        for measure, tally in tallies.items():
            _count(tally, bucket, true_items[measure], said_items[measure])
    if len(has_name) > 1:
        raise InputError(
            "The model and the rows do not both name their types. List them, in the order of "
            "their numbers, as entity_types."
        )
    return {measure: _table(tally, seed) for measure, tally in tallies.items()}


class _Answer(NamedTuple):
    """A row's text, each source token's place in it, and which tokens have a gold label."""

    text: str
    offsets: NDArray[np.int64]
    judged: NDArray[np.bool_]

    def judged_tokens(self, span: Span) -> list[int]:
        """Return the labelled tokens that share a character with a span."""
        tokens = _offsets.overlaps(self.offsets, np.array([span[:2]])).ids
        return tokens[self.judged[tokens]].tolist()

    def by_tokens(self, spans: Sequence[Span]) -> Items:
        """Return the entities, and their tokens. A token of only space does not count."""
        entities = []
        for span in spans:
            tokens = [
                t for t in self.judged_tokens(span) if self.text[slice(*self.offsets[t])].strip()
            ]
            entities.append((_kind(span), *tokens))
        # A set, since two entities of one type may share a token, which then counts once.
        parts = {(kind, token) for kind, *tokens in entities for token in tokens}
        return {"source_tokens": Counter(entities), "source_token_overlap": Counter(parts)}


def _by_characters(text: str, spans: Sequence[Span]) -> Items:
    """Return the entities, and their characters.

    Places are counted in the text's NFKC form without spaces, since a row's own text and the
    one that its tokens spell may differ in both.
    """
    entities = [
        (_kind(span), placed.start, placed.end)
        for span, placed in zip(spans, by_content(text, spans, "NFKC"), strict=True)
    ]
    parts = {(kind, at) for kind, start, end in entities for at in range(start, end)}
    return {"characters": Counter(entities), "character_overlap": Counter(parts)}


def _kind(span: Span) -> str:
    return span.name or str(span.label)


def _no_counts() -> NDArray[np.int64]:
    return np.zeros((BUCKETS, len(_COLUMNS)), np.int64)


def _count(tally: Tally, bucket: int, gold: Counter[Any], predicted: Counter[Any]) -> None:
    """Add a row's right, gold and predicted items to its bucket, each under its type."""
    for column, items in enumerate((gold & predicted, gold, predicted)):
        for kind, *_ in items.elements():
            tally[kind][bucket, column] += 1


def _table(tally: Tally, seed: int) -> dict[str, Any]:
    """Return one measure's scores and counts, overall and by type."""

    def described(counts: NDArray[np.int64]) -> dict[str, Any]:
        totals = dict(zip(_COLUMNS, counts.sum(axis=0).tolist(), strict=True))
        return scores(counts, seed).stored() | totals

    return {
        "overall": described(sum(tally.values(), _no_counts())),
        "by_type": {kind: described(tally[kind]) for kind in sorted(tally)},
    }
