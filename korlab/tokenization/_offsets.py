"""Each token's place in its text. `tokenizers` misplaces some after a normalizer has run."""

import unicodedata
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.tokenization._batch import TokenBatch, boundaries_of
from korlab.tokenization._lexicon import step_types
from korlab.unicode import covered


def encode(engine: Any, texts: list[str]) -> TokenBatch:
    """Return the ids of a `tokenizers` engine, with their offsets."""
    normalizer, skips = engine.normalizer, [0] * len(texts)
    if "Precompiled" in step_types(normalizer):
        skips = [_deleted_start(normalizer, text) for text in texts]
    rests = [text[skip:] for text, skip in zip(texts, skips, strict=True)]
    encodings = engine.encode_batch(rests, add_special_tokens=False)
    batch = TokenBatch.from_rows([encoding.ids for encoding in encodings])
    pairs = chain.from_iterable(encoding.offsets for encoding in encodings)
    spans = np.fromiter(chain.from_iterable(pairs), np.int64, 2 * len(batch.ids)).reshape(-1, 2)
    if any(skips):
        spans += np.repeat(skips, batch.lengths)[:, None]
    if normalizer is not None:
        for row, text in enumerate(texts):
            if not unicodedata.is_normalized("NFKC", text):
                _cover_composed(text, spans[batch.span(row)])
    return TokenBatch(batch.ids, batch.boundaries, spans)


def _deleted_start(normalizer: Any, text: str) -> int:
    """SentencePiece's normalizer shifts all offsets if it deletes a text's beginning."""
    count = 0
    while not text[count : count + 1].isprintable() and not normalizer.normalize_str(text[count]):
        count += 1
    return count


def _cover_composed(text: str, spans: NDArray[np.int64]) -> None:
    """Stretch each span over the letters and marks that were composed into its last character.

    >>> spans = np.array([[0, 1]])
    >>> _cover_composed("\\u1112\\u1161\\u11ab!", spans)
    >>> spans.tolist()
    [[0, 3]]
    """
    composed = partial(unicodedata.normalize, "NFKC")
    taken = np.append(covered(spans, len(text)), True)
    for token in np.flatnonzero(~taken[spans[:, 1]] & (spans[:, 0] < spans[:, 1])):
        start, end = spans[token].tolist()
        while not taken[end] and (
            composed(text[start : end + 1]) != composed(text[start:end]) + composed(text[end])
        ):
            end += 1
        spans[token, 1] = end


def framed(batch: TokenBatch, before: Sequence[int], after: Sequence[int]) -> TokenBatch:
    """Put special ids around each row. Their offsets are (0, 0).

    >>> framed(TokenBatch.from_rows([[5], []]), [1], [2]).tolist()
    [[1, 5, 2], [1, 2]]
    """
    frame = np.array([*before, *after], np.int32)
    row_ends = np.column_stack([batch.boundaries[:-1], batch.boundaries[1:]])
    places = np.repeat(row_ends, [len(before), len(after)], axis=1).ravel()
    ids = np.insert(batch.ids, places, np.tile(frame, len(batch)))
    offsets = None if batch.offsets is None else np.insert(batch.offsets, places, 0, axis=0)
    return TokenBatch(ids, boundaries_of(batch.lengths + len(frame)), offsets)
