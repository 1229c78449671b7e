"""Predictions against their rows: precision, recall and F1, by type and overall."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.alignment import _offsets
from korlab.alignment._labels import Span, spans_of
from korlab.alignment._predict import Prediction
from korlab.alignment._row import Row
from korlab.alignment._rows import Rows
from korlab.alignment._scores import by_content, scores
from korlab.errors import InputError
from korlab.statistics import BUCKETS, hashes_of
from korlab.tokenization import TokenBatch, Tokenizer, boundaries_of

_MEASURES = ("source_tokens", "characters", "source_token_overlap", "character_overlap")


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
    gold = Rows(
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
    named = set[bool]()
    for number, (row, prediction) in enumerate(zip(gold, predictions, strict=True), 1):
        text, offsets = _placed(source, row)
        if prediction.text not in (text, row.text):
            raise InputError(
                f"Row {number} has another text than its prediction. Keep their order."
            )
        if row.left_out:
            continue
        assert row.labels is not None
        on_tokens = [span.named(gold.types) for span in spans_of(text, offsets, row.labels)]
        found = [span if span.name else span.named(entity_types) for span in prediction.spans]
        named.update(bool(span.name) for span in (*on_tokens, *found))
        given = on_tokens if row.text is None else row.given_spans(gold.types)
        judged = row.labels >= 0
        found = [span for span in found if judged[_tokens(offsets, span)].any()]
        bucket = int(hashes_of([text.encode()])[0] % BUCKETS)
        units = _units(text, offsets, judged, on_tokens), _units(text, offsets, judged, found)
        by_characters = (
            _characters(text if row.text is None else row.text, given),
            _characters(text, found),
        )
        for measure, (right, own) in zip(_MEASURES, _paired(units, by_characters), strict=True):
            for column, items in enumerate((right & own, right, own)):
                for (*_, kind), count in items.items():
                    tallies[measure][kind][bucket, column] += count
    if len(named) > 1:
        raise InputError(
            "The model and the rows do not both name their types. List them, in the order of "
            "their numbers, as entity_types."
        )
    return {measure: _table(tally, seed) for measure, tally in tallies.items()}


def _no_counts() -> NDArray[np.int64]:
    return np.zeros((BUCKETS, 3), np.int64)


def _placed(source: Tokenizer | None, row: Row) -> tuple[str, NDArray[np.int64]]:
    texts, offsets = _offsets.decode(source, TokenBatch(row.ids, boundaries_of([len(row.ids)])))
    return texts[0], offsets


def _kind(span: Span) -> str:
    return span.name or str(span.label)


def _tokens(offsets: NDArray[np.int64], span: Span) -> NDArray[np.int64]:
    return _offsets.overlaps(offsets, np.array([span[:2]])).ids


Units = tuple[Counter[Any], Counter[Any]]  # whole entities, and their parts one by one


def _units(
    text: str, offsets: NDArray[np.int64], judged: NDArray[np.bool_], spans: Sequence[Span]
) -> Units:
    """Return the entities and their tokens. Ignored tokens and those of only space do not count."""
    whole, parts = Counter[Any](), Counter[Any]()
    for span in spans:
        inside = _tokens(offsets, span).tolist()
        tokens = [t for t in inside if judged[t] and text[slice(*offsets[t])].strip()]
        whole[tuple(tokens), _kind(span)] += 1
        parts |= Counter((token, _kind(span)) for token in tokens)
    return whole, parts


def _characters(text: str, spans: Sequence[Span]) -> Units:
    """Return the entities and their characters, counted in the text's NFKC form without spaces."""
    whole, parts = Counter[Any](), Counter[Any]()
    for span, (start, end, _) in zip(spans, by_content(text, spans, "NFKC"), strict=True):
        whole[start, end, _kind(span)] += 1
        parts |= Counter((at, _kind(span)) for at in range(start, end))
    return whole, parts


def _paired(on_tokens: Sequence[Units], on_characters: Sequence[Units]) -> Iterator[Any]:
    """Yield the gold and the found units of each of `_MEASURES`."""
    for level in range(2):
        for gold, found in (on_tokens, on_characters):
            yield gold[level], found[level]


def _table(tally: dict[str, NDArray[np.int64]], seed: int) -> dict[str, Any]:
    def described(counts: NDArray[np.int64]) -> dict[str, Any]:
        totals = dict(zip(("right", "gold", "found"), counts.sum(axis=0).tolist(), strict=True))
        return scores(counts, seed).stored() | totals

    return {
        "overall": described(sum(tally.values(), _no_counts())),
        "by_type": {kind: described(tally[kind]) for kind in sorted(tally)},
    }
