"""Token ids in a `Source`: the two kinds of file that hold arrays, and batches from any kind.

A record has `input_ids`. In a file of records that is one row. In a binary file it is a
`TokenBatch`: many rows, or a stretch of one long sequence.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import FileSource, InMemory, OnRead, Records, Source, json_field, quietly
from korlab.errors import InputError, refusing, require
from korlab.tokenization import TokenBatch, as_array, as_batch

FIELD = "input_ids"
MASK = "attention_mask"
BATCH_TOKENS = 2**20
SELF_DESCRIBED = "token ids"  # the kind of a source that needs no `dtype`


@dataclass(frozen=True)
class ArrayFile(FileSource):
    """A NumPy file or, with `dtype`, bare ids from `offset` on. `span` is the rows of a part.

    It is mapped anew for each batch, so that what was read leaves the memory.
    """

    kind: str = SELF_DESCRIBED
    dtype: str = ""
    offset: int = 0
    span: range | None = None

    def array(self) -> NDArray[Any]:
        with refusing(f"Cannot read {self.path} as token ids", OSError, ValueError, EOFError):
            if not self.dtype:
                array = np.load(self.path, mmap_mode="r", allow_pickle=False)
            elif self.path.stat().st_size == self.offset:  # nothing cannot be mapped
                array = np.empty(0, self.dtype)
            else:
                array = np.memmap(self.path, self.dtype, "r", self.offset)
        return array[self.span.start : self.span.stop] if self.span else array

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return self.array().nbytes

    def split(self, size: int, workers: int) -> list[Self]:
        array = self.array()
        if array.ndim != 2:
            return [self]
        return [replace(self, span=run) for run in self.runs(range(len(array)), size)]

    def records(self, on_read: OnRead = quietly) -> Records:
        rows, *widths = self.array().shape
        step = max(1, BATCH_TOKENS // max(1, math.prod(widths)))
        for at in range(0, rows, step):
            block = np.array(self.array()[at : at + step])
            yield at, {FIELD: as_batch(block)}
            on_read(block.nbytes)


class TensorFile(FileSource):
    """A `.pt` file. It is loaded whole, when it is needed."""

    kind = SELF_DESCRIBED

    def records(self, on_read: OnRead = quietly) -> Records:
        require("torch", extra="torch", purpose="A .pt file")
        import torch

        try:
            loaded = torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception as error:
            raise InputError(
                f"{self.path} does not load with weights_only ({type(error).__name__}). "
                "Save a tensor, a list of tensors, or a dict with input_ids."
            ) from None
        fields = loaded if isinstance(loaded, dict) else {FIELD: loaded}
        if FIELD not in fields:
            raise InputError(f"{self.path} holds a dict with no {FIELD}.")
        rows, mask = as_batch(fields[FIELD], f"The ids in {self.label}"), fields.get(MASK)
        if mask is not None:
            mask = as_batch(
                mask.long() if torch.is_tensor(mask) else mask, f"{MASK} in {self.label}"
            )
            if not np.array_equal(mask.boundaries, rows.boundaries):
                raise InputError(f"In {self.label}, {MASK} and {FIELD} differ in shape.")
            rows = rows.dropping(mask.ids == 0)
        yield 1, {FIELD: rows}
        on_read(self.size)


def id_batches(source: Source, on_read: OnRead = quietly) -> Iterator[TokenBatch]:
    """Yield a source's ids, less those that an `attention_mask` hides."""
    rows, size = [], 0
    for number, record in source.records(on_read):
        try:
            ids = json_field(record, FIELD)
            if isinstance(ids, TokenBatch):
                yield ids
                continue
            if not isinstance(ids, list):
                raise InputError(f"it has no list called {FIELD}.")
            rows.append(_unmasked(as_array(ids, FIELD), json_field(record, MASK)))
        except InputError as error:
            raise InputError(f"{source.locate(number)}: {error}") from None
        size += len(ids) + 1
        if size >= BATCH_TOKENS:
            yield as_batch(rows)
            rows, size = [], 0
    if rows:
        yield as_batch(rows)


def _unmasked(ids: NDArray[Any], mask: Any) -> NDArray[Any]:
    """Packers number a row's documents in the mask, so anything but 0 is a token."""
    if mask is None:
        return ids
    numbers = isinstance(mask, list) and set(map(type, mask)) <= {int, bool, float}
    if not numbers or len(mask) != len(ids):
        raise InputError(f"{MASK} must hold one number for each of the {len(ids):,} {FIELD}.")
    return ids[np.array(mask, bool)]


def first_batch(source: Source) -> TokenBatch:
    return next(id_batches(source), TokenBatch.from_rows([]))


def lone_length(source: Source) -> int:
    """Return its tokens if it is one long sequence, of which each batch is a stretch. Else 0."""
    if isinstance(source, ArrayFile) and (array := source.array()).ndim == 1:
        return len(array)
    if isinstance(source, TensorFile | InMemory) and len(batch := first_batch(source)) == 1:
        return len(batch.ids)
    return 0


def is_raw(source: Source) -> bool:
    """Whether nothing states the type of its ids."""
    return source.kind.startswith("raw")
