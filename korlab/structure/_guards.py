"""Three guards against reading structure into sparse counts."""

import math

import numpy as np
from numpy.typing import NDArray

from korlab.statistics import ratio
from korlab.structure._bigram import held_out_bits
from korlab.structure._measures import from_tally
from korlab.structure._tally import Tally, tally
from korlab.structure.results import AtSize, HeldOut, RankFrequency, Shuffle, VocabularyUse
from korlab.tokenization import TokenBatch, run_hashes
from korlab.unicode import covered

RENYI_ORDER = 2.5
MIN_SEQUENCES = 10
_SIZES = 6
_SHORTEST_RUN = 32
_TOO_FEW = None, np.empty(0)


def vocabulary_use(counted: Tally, vocab_size: int, source: str) -> VocabularyUse:
    """Return how much of the vocabulary is used, and how evenly."""
    counts = np.sort(counted.tokens.settled()[1])[::-1]
    shares = counts / counts.sum()
    renyi = abs(float(np.log2((shares**RENYI_ORDER).sum()))) / (RENYI_ORDER - 1)
    ranks = np.unique(np.geomspace(1, len(counts), 60).round().astype(int))
    return VocabularyUse(
        vocab_size=vocab_size,
        vocab_size_source=source,
        used_share=len(counts) / vocab_size,
        effective_tokens=2 ** float(-(shares * np.log2(shares)).sum()),
        renyi_order=RENYI_ORDER,
        renyi_entropy_bits=renyi,
        renyi_efficiency=ratio(renyi, float(np.log2(float(vocab_size)))),
        renyi_efficiency_of_used=ratio(renyi, float(np.log2(len(counts)))),
        rank_frequency=RankFrequency(rank=ranks.tolist(), count=counts[ranks - 1].tolist()),
    )


def _shuffled(sample: TokenBatch, seed: int) -> TokenBatch:
    return TokenBatch(np.random.default_rng(seed).permutation(sample.ids), sample.boundaries)


def shuffle(sample: TokenBatch, vocab_size: int, seed: int) -> Shuffle:
    """Return the statistics before and after all tokens change places."""
    original, shuffled = tally(sample), tally(_shuffled(sample, seed))

    def binned(counted: Tally) -> list[float]:
        """Bin k holds the distances above 2^(k-1) and up to 2^k."""
        distances, counts = counted.distances.settled()
        bins = np.bincount(np.ceil(np.log2(distances)).astype(int), counts, minlength=1)
        return (bins / len(sample.ids)).tolist()

    return Shuffle(
        sequences=len(sample),
        repeat_distances={"original": binned(original), "shuffled": binned(shuffled)},
        original=from_tally(original, vocab_size),
        shuffled=from_tally(shuffled, vocab_size),
    )


def test_rows(size: int) -> NDArray[np.intp]:
    """Return the rows of a sample that are scored: its last fifth."""
    return np.arange(size - size // 5, size)


def _without_shared_runs(rows: TokenBatch, others: TokenBatch, length: int) -> TokenBatch:
    (hashes, starts), (known, _) = run_hashes(rows, length), run_hashes(others, length)
    shared = starts[np.isin(hashes, known, kind="sort")]
    return rows.dropping(covered(np.column_stack([shared, shared + length]), len(rows.ids)))


def held_out(
    sample: TokenBatch, vocab_size: int, seed: int, *, may_overlap: bool
) -> tuple[HeldOut | None, NDArray[np.float64]]:
    """Score a bigram model on unseen rows. Also return the bits that each of them cost.

    The sample is in random order: 70% of its rows fit the model, 10% tune it, 20% test it.
    Rows that `may_overlap` can hold one document at two offsets, which must not be on both sides.
    """
    size = len(sample)
    if size < MIN_SEQUENCES:
        return _TOO_FEW
    first_test = int(test_rows(size)[0])
    first_tune = first_test - size // 10
    tune, test = sample.rows(first_tune, first_test), sample.rows(first_test, size)
    seen = whole = sample.rows(0, first_tune)
    if not all(len(part.ids) for part in (whole, tune, test)):
        return _TOO_FEW
    if may_overlap:  # a run that costs 128 bits does not come back by chance
        cost = max(held_out_bits(whole, tune, test, vocab_size).bigram.mean(), 1e-3)
        length = max(_SHORTEST_RUN, math.ceil(128 / cost))
        seen = _without_shared_runs(whole, sample.rows(first_tune, size), length)
    if not len(seen.ids):
        return _TOO_FEW
    fits = [seen.rows(0, rows) for rows in sorted({first_tune >> k for k in range(_SIZES)})]
    points = []
    for fit in fits:
        if not len(fit.ids):
            continue
        unigram, bigram = held_out_bits(fit, tune, test, vocab_size)
        counted, mixed = (from_tally(tally(b), vocab_size) for b in (fit, _shuffled(fit, seed)))
        points.append(
            AtSize(
                tokens=len(fit.ids),
                conditional_entropy_bits=counted.conditional_entropy_bits,
                shuffled_conditional_entropy_bits=mixed.conditional_entropy_bits,
                cross_entropy_bits=bigram.mean(),
            )
        )
    result = HeldOut(
        fit_tokens=len(seen.ids),
        shared_tokens=len(whole.ids) - len(seen.ids),
        test_sequences=len(test),
        test_tokens=len(test.ids),
        unigram_cross_entropy_bits=unigram.mean(),
        cross_entropy_bits=bigram.mean(),
        by_sample_size=points,
    )
    return result, np.diff(np.concatenate([[0], np.cumsum(bigram)])[test.boundaries])
