"""The statistics of a token stream and of a set of sequences."""

import operator
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import with_config

from korlab.errors import InputError
from korlab.statistics import run_starts
from korlab.structure._tally import Tally, clean, left_of, rows_as_bytes, tally
from korlab.tokenization import TokenBatch, as_batch


@with_config(use_attribute_docstrings=True)
@dataclass(frozen=True)
class TokenStructure:
    """What `token_structure` returns. With no pair of tokens, the pair and repeat fields are 0."""

    token_count: int
    """Tokens in all."""
    vocab_size: int
    """As given, or the largest id + 1."""
    unique_tokens: int
    """Different ids."""
    unique_token_ratio: float
    """Those over the tokens."""
    unigram_entropy_bits: float
    """The entropy of the token frequencies."""
    top_8_mass: float
    """The share of the 8 commonest ids."""
    repeat_within_4: float
    """Of the tokens that are not first in their sequence, the share whose id is in the last 4."""
    repeat_within_8: float
    """The same for 8."""
    repeat_within_16: float
    """The same for 16."""
    mean_repeat_distance: float
    """The mean distance to an id's last occurrence; 0 if nothing repeats."""
    median_repeat_distance: float
    """The median; of an even count, the mean of the middle two."""
    conditional_entropy_bits: float
    """From pair counts, the entropy of a token given the one before."""
    mean_next_token_peak_prob: float
    """From pair counts, the probability of the likeliest next token."""


@with_config(use_attribute_docstrings=True)
@dataclass(frozen=True)
class SequenceStructure:
    """What `sequence_structure` returns. `seq_len` is None for rows of different lengths."""

    num_sequences: int
    """Sequences in all."""
    seq_len: int | None
    """Their length, if all have the same."""
    unique_sequences: int
    """Different sequences."""
    sequence_uniqueness_ratio: float
    """Different sequences as a share of all."""
    top_sequence_mass: float
    """The share of the one with most copies."""


def token_structure(
    ids: Any,
    vocab_size: int | None = None,
    *,
    flatten: bool = False,
    ignore_id: int | None = None,
) -> TokenStructure:
    """Measure how predictable and repetitive token ids are.

    `ids` is a list, a NumPy array, a `TokenBatch` or a torch tensor. Its rows are separate
    sequences unless `flatten` joins them. `ignore_id` is removed first, so its neighbours meet.
    Conditional entropy from counts is far too low when most pairs are seen once; `run` guards
    against that.

    >>> measured = token_structure([3, 1, 3, 3, 2, 1])
    >>> measured.vocab_size, measured.repeat_within_4, measured.median_repeat_distance
    (4, 0.6, 2.0)
    """
    if vocab_size is not None and not (hasattr(vocab_size, "__index__") and vocab_size > 0):
        raise InputError(f"vocab_size must be a positive integer, not {vocab_size!r}.")
    batch = _checked(ids, vocab_size, ignore_id)
    if flatten:
        batch = TokenBatch(batch.ids, batch.boundaries[[0, -1]])
    return from_tally(tally(batch), vocab_size and operator.index(vocab_size))


def sequence_structure(rows: Any, *, ignore_id: int | None = None) -> SequenceStructure:
    """Count how many rows are copies of another, by comparing them whole.

    >>> sequence_structure([[1, 2], [1, 2], [3]]).unique_sequences
    2
    """
    batch = _checked(rows, None, ignore_id)
    copies = Counter(rows_as_bytes(batch, batch.ids.dtype))
    return from_copies(np.fromiter(copies.values(), np.int64), np.unique(batch.lengths))


def _checked(ids: Any, vocab_size: int | None, ignore_id: int | None) -> TokenBatch:
    if ignore_id is not None and not hasattr(ignore_id, "__index__"):
        raise InputError(f"ignore_id must be an integer, not {ignore_id!r}.")
    batch = clean(as_batch(ids), vocab_size, ignore_id and operator.index(ignore_id))
    if not len(batch.ids):
        raise InputError(f"ids are empty{'' if ignore_id is None else ' without ignore_id'}.")
    return batch


def from_copies(copies: NDArray[np.int64], lengths: NDArray[Any]) -> SequenceStructure:
    """Finish from the copies of each distinct sequence, and the distinct lengths."""
    total = int(copies.sum())
    length = int(lengths[0]) if len(lengths) == 1 else None
    return SequenceStructure(
        total, length, len(copies), len(copies) / total, int(copies.max()) / total
    )


def _sum_xlogx(counts: NDArray[np.int64]) -> float:
    counts = counts[counts > 1]
    return float((counts * np.log2(counts)).sum())


def from_tally(counted: Tally, vocab_size: int | None) -> TokenStructure:
    ids, counts = counted.tokens.settled()
    keys, pair_counts = counted.pairs.settled()
    distances, repeats = counted.distances.settled()
    total, pairs, repeated = int(counts.sum()), int(pair_counts.sum()), int(repeats.sum())
    conditional = peak = mean = median = 0.0
    if pairs:
        starts = run_starts(left_of(keys))
        contexts = np.add.reduceat(pair_counts, starts)
        conditional = max(0.0, (_sum_xlogx(contexts) - _sum_xlogx(pair_counts)) / pairs)
        peak = int(np.maximum.reduceat(pair_counts, starts).sum()) / pairs
    if repeated:
        mean = float((distances * (repeats / repeated)).sum())
        middle = [(repeated - 1) // 2, repeated // 2]
        median = float(distances[np.searchsorted(np.cumsum(repeats), middle, "right")].mean())

    def within(window: int) -> float:
        return int(repeats[:window][distances[:window] <= window].sum()) / pairs if pairs else 0.0

    return TokenStructure(
        token_count=total,
        vocab_size=vocab_size or int(ids[-1]) + 1,
        unique_tokens=len(ids),
        unique_token_ratio=len(ids) / total,
        unigram_entropy_bits=float((counts / total * np.log2(total / counts)).sum()),
        top_8_mass=int(np.sort(counts)[-8:].sum()) / total,
        repeat_within_4=within(4),
        repeat_within_8=within(8),
        repeat_within_16=within(16),
        mean_repeat_distance=mean,
        median_repeat_distance=median,
        conditional_entropy_bits=conditional,
        mean_next_token_peak_prob=peak,
    )
