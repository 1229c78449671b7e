"""A smoothed bigram model. Its cost on unseen sequences cannot be flattered by sparse counts."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from korlab.errors import InputError
from korlab.structure._tally import clean
from korlab.tokenization import as_batch

_STRENGTHS = 10.0 ** np.arange(-1, 10)
_DISCOUNTS = (0.0, 0.5, 0.75, 0.9)


class HeldOutBits(NamedTuple):
    """What each test token costs, in bits, under the `unigram` and under the `bigram` model."""

    unigram: NDArray[np.float64]
    bigram: NDArray[np.float64]


def held_out_bits(fit: Any, tune: Any, test: Any, vocab_size: int) -> HeldOutBits:
    """Score rows of ids with smoothed models. The first three arguments are each rows of ids.

    Returns what each token of `test` costs, as the arrays `unigram` and `bigram`.
    With counts c from `fit`, and t(v) the number of different tokens that follow v::

        P(w)     = (c(w) + a / vocab_size) / (tokens + a)
        P(w | v) = (max(c(v, w) − d, 0) + (d · t(v) + b) · P(w)) / (c(v) + b)

    `a`, `b` and `d` are chosen on `tune`. A row's first token follows a start symbol.
    """
    fit, tune, test = (clean(as_batch(rows), vocab_size, None) for rows in (fit, tune, test))
    if not all(len(batch.ids) for batch in (fit, tune, test)):
        raise InputError("fit, tune and test each need at least one token.")
    distinct, dense = np.unique(np.concatenate([fit.ids, tune.ids, test.ids]), return_inverse=True)
    size = len(distinct) + 1
    parts = np.split(dense, np.cumsum([len(fit.ids), len(tune.ids)]))
    contexts = [np.roll(part, 1) for part in parts]
    for context, batch in zip(contexts, (fit, tune, test), strict=True):
        context[batch.boundaries[:-1][batch.lengths > 0]] = size - 1
    keys, pair_counts = np.unique(contexts[0] * size + parts[0], return_counts=True)
    tokens, before = (np.bincount(ids, minlength=size) for ids in (parts[0], contexts[0]))
    followers = np.bincount(keys // size, minlength=size)

    def unigram(part: int, a: float) -> NDArray[np.float64]:
        return (tokens[parts[part]] + a / vocab_size) / (len(fit.ids) + a)

    def evidence(part: int) -> tuple[NDArray[np.int64], ...]:
        wanted = contexts[part] * size + parts[part]
        at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        context = contexts[part]
        return np.where(keys[at] == wanted, pair_counts[at], 0), followers[context], before[context]

    def bigram(counts: tuple[np.ndarray, ...], lower: np.ndarray, b: float, d: float) -> np.ndarray:
        pair, kinds, context = counts
        return (np.maximum(pair - d, 0) + (d * kinds + b) * lower) / (context + b)

    a = max(_STRENGTHS, key=lambda a: np.log(unigram(1, a)).sum())
    counts, lower = evidence(1), unigram(1, a)
    b, d = max(
        product(_STRENGTHS, _DISCOUNTS), key=lambda bd: np.log(bigram(counts, lower, *bd)).sum()
    )
    lower = unigram(2, a)
    return HeldOutBits(-np.log2(lower), -np.log2(bigram(evidence(2), lower, b, d)))
