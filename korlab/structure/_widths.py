"""What ids look like when they are read with another width than they were written with."""

from typing import Any

from numpy.typing import NDArray

_LARGEST_VOCABULARY = 2**20
_ENOUGH = 16
ENOUGH_BYTES = 8 * _ENOUGH  # to tell any two widths apart


def read_too_narrow(ids: NDArray[Any]) -> bool:
    """Whether every second id is the high half of the one before: zero, or next to it.

    >>> import numpy as np
    >>> read_too_narrow(np.arange(70_000, 70_020, dtype="<u4").view("<u2"))
    True
    """
    if len(ids) < _ENOUGH:
        return False
    low, high = ids[::2], ids[1::2]
    if not high.any():
        return bool(low.min() != low.max())
    return bool(high.min() >= 0 and high.max() < _LARGEST_VOCABULARY >> 16 and low.max() > 4096)


def read_too_wide(ids: NDArray[Any]) -> bool:
    """Whether most ids are two ids in one, and so beyond any vocabulary."""
    outside = (ids >= _LARGEST_VOCABULARY) | (ids <= -_LARGEST_VOCABULARY)
    return len(ids) >= _ENOUGH and bool(outside.mean() > 0.5)
