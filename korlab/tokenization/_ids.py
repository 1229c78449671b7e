"""Token ids as callers hold them become checked arrays."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.errors import InputError
from korlab.tokenization._batch import TokenBatch, starts_of


def as_array(values: Any, what: str = "ids") -> NDArray[Any]:
    """Return integers as an array. A torch tensor is known by its methods, on any device."""
    if hasattr(values, "detach"):
        if values.is_floating_point() or values.is_complex():
            raise InputError(f"{what} must be integers, not floats ({values.dtype}).")
        values = values.detach().cpu().numpy()
    try:
        array = np.asarray(memoryview(values) if isinstance(values, bytes) else values)
    except (ValueError, TypeError):
        raise InputError(f"{what} mix numbers and lists; pass numbers or rows of them.") from None
    if array.size == 0:
        return array.astype(np.int64)
    if array.dtype.kind not in "iu":
        kinds = {"f": "floats", "b": "true and false", "U": "text"}
        held = kinds.get(array.dtype.kind, "nulls, objects or numbers past 64 bits")
        raise InputError(f"{what} must be integers, not {held}.")
    return array


def as_batch(values: Any, what: str = "ids") -> TokenBatch:
    """Return a flat run of integers as one row, or rows of them as they are.

    >>> as_batch([1, 2]).tolist(), as_batch([[1], [], (2, 3)]).tolist()
    ([[1, 2]], [[1], [], [2, 3]])
    """
    if isinstance(values, TokenBatch):
        return TokenBatch(as_array(values.ids, what), values.boundaries)
    if isinstance(values, str | Mapping | set) or not isinstance(values, Iterable):
        raise InputError(f"{what} must be a list, array or tensor, not {type(values).__name__}.")
    if not isinstance(values, bytes) and str(getattr(values, "dtype", "object")) == "object":
        values = list(values)
        if values and _is_row(values[0]):
            return _from_rows(values, what)
        if values and hasattr(values[0], "detach"):
            values = [value.item() for value in values]
    array = as_array(values, what)
    if array.ndim not in (1, 2):
        raise InputError(f"{what} have {array.ndim} dimensions. Reshape them to (rows, tokens).")
    rows, width = array.shape if array.ndim == 2 else (1, len(array))
    return TokenBatch(array.reshape(-1), np.arange(rows + 1) * width)


def _is_row(value: Any) -> bool:
    return isinstance(value, list | tuple | range | bytes) or getattr(value, "ndim", 0) > 0


def _from_rows(rows: list[Any], what: str) -> TokenBatch:
    if not all(map(_is_row, rows)):
        raise InputError(f"{what} mix numbers and lists; pass numbers or rows of them.")
    if all(isinstance(row, list) for row in rows):
        arrays = [as_array(list(chain.from_iterable(rows)), what)]
    else:
        arrays = [as_array(row, what) for row in rows]
    if any(array.ndim != 1 for array in arrays):
        raise InputError(f"{what} have over 2 dimensions. Reshape them to (rows, tokens).")
    wide = any(array.dtype == np.uint64 and (array >> 63).any() for array in arrays)
    flat = np.concatenate(arrays, dtype=np.uint64 if wide else np.int64, casting="unsafe")
    return TokenBatch(flat, starts_of(rows))
