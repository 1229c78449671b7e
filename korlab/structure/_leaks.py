"""Finding long runs of ids that two samples share, wherever in a row they lie."""

import numpy as np
from numpy.typing import NDArray

from korlab.statistics import mix
from korlab.structure._tally import dropping
from korlab.tokenization import TokenBatch

_BASE = 0x9E3779B97F4A7C15


def without_shared_runs(rows: TokenBatch, others: TokenBatch, length: int) -> TokenBatch:
    """Return `rows` less every run of `length` ids that `others` holds too.

    >>> rows, others = TokenBatch.from_rows([[1, 2, 3, 4]]), TokenBatch.from_rows([[9, 2, 3]])
    >>> without_shared_runs(rows, others, 2).tolist()
    [[1, 4]]
    """
    (hashes, starts), (known, _) = _runs(rows, length), _runs(others, length)
    shared = starts[np.isin(hashes, known)]
    size = len(rows.ids) + 1
    opened = np.bincount(shared, minlength=size) - np.bincount(shared + length, minlength=size)
    return dropping(rows, np.cumsum(opened)[:-1] > 0)


def _runs(rows: TokenBatch, length: int) -> tuple[NDArray[np.uint64], NDArray[np.intp]]:
    """Return a polynomial hash, modulo 2⁶⁴, of each run within a row, and where it starts."""
    size = len(rows.ids)
    starts = np.flatnonzero(np.arange(size) + length <= rows.boundaries[1:][rows.row_numbers])
    powers, inverses = (
        np.cumprod(np.full(size, pow(_BASE, sign, 2**64), np.uint64)) for sign in (1, -1)
    )
    sums = np.cumsum(np.append(np.uint64(0), mix(rows.ids.astype(np.uint64)) * powers))
    return (sums[starts + length] - sums[starts]) * inverses[starts], starts
