"""Where token ids come from. A source yields them in batches, and splits for a cluster."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import OnRead, RecordFile, json_field
from korlab.errors import InputError, first_line, require
from korlab.tokenization import TokenBatch, as_array, as_batch

FIELD = "input_ids"
MASK = "attention_mask"
BATCH_TOKENS = 2**20


@dataclass(frozen=True)
class Source:
    """One file of ids, or a part of it. `name` and `layout` are for the report."""

    name: str
    path: Path
    layout: str

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    @property
    def lone_length(self) -> int | None:
        """Its tokens, if it is one long sequence. Each batch is then a stretch of that."""
        return None

    @property
    def is_raw(self) -> bool:
        """Whether nothing states the type of its ids."""
        return self.layout.startswith("raw")

    def split(self, size: int, workers: int) -> list[Self]:
        return [self]

    def batches(self, on_read: OnRead) -> Iterator[TokenBatch]:
        raise NotImplementedError

    def head(self) -> TokenBatch:
        """Return its first batch."""
        return next(self.batches(lambda _: None), TokenBatch.from_rows([]))


@dataclass(frozen=True)
class ArrayFile(Source):
    """An array in a file, or the part of it in `span`. It is mapped anew for each batch."""

    dtype: str = ""
    offset: int = 0
    span: tuple[int, int] | None = None

    def array(self) -> NDArray[Any]:
        try:
            if not self.dtype:
                return np.load(self.path, mmap_mode="r", allow_pickle=False)
            if self.path.stat().st_size == self.offset:  # nothing cannot be mapped
                return np.empty(0, self.dtype)
            return np.memmap(self.path, self.dtype, "r", self.offset)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(
                f"Cannot read {self.path} as token ids: {first_line(error)}."
            ) from None

    @property
    def size(self) -> int:
        return self.array()[slice(*self.span or [None])].nbytes

    @property
    def lone_length(self) -> int | None:
        array = self.array()
        return len(array) if array.ndim == 1 else None

    def split(self, size: int, workers: int) -> list[Self]:
        array = self.array()
        if array.ndim != 2:
            return [self]
        step = max(1, size // max(array[:1].nbytes, 1))
        return [replace(self, span=(at, at + step)) for at in range(0, len(array), step)]

    def batches(self, on_read: OnRead) -> Iterator[TokenBatch]:
        shape = self.array().shape
        start, end = self.span or (0, shape[0])
        step = max(1, BATCH_TOKENS // max(1, int(np.prod(shape[1:]))))
        for at in range(start, min(end, shape[0]), step):
            block = np.array(self.array()[at : min(at + step, end)])
            yield as_batch(block)
            on_read(block.nbytes)


@dataclass(frozen=True)
class InMemory(Source):
    """Ids that a caller passed."""

    given: TokenBatch | None = None

    def load(self) -> TokenBatch:
        assert self.given is not None
        return self.given

    @property
    def size(self) -> int:
        return self.load().ids.nbytes

    @property
    def lone_length(self) -> int | None:
        batch = self.load()
        return len(batch.ids) if len(batch) == 1 else None

    def batches(self, on_read: OnRead) -> Iterator[TokenBatch]:
        yield self.load()
        on_read(self.size)


class TensorFile(InMemory):
    """A `.pt` file. It is loaded whole, when it is needed."""

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def load(self) -> TokenBatch:
        require("torch", extra="torch", purpose="A .pt file")
        import torch

        try:
            loaded = torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception as error:
            raise InputError(
                f"{self.path} does not load with weights_only ({type(error).__name__}). "
                "Save a tensor, a list of tensors, or a dict with input_ids."
            ) from None
        if isinstance(loaded, dict) and FIELD not in loaded:
            raise InputError(f"{self.path} holds a dict with no {FIELD}.")
        fields = loaded if isinstance(loaded, dict) else {FIELD: loaded}
        rows = as_batch(fields[FIELD], f"The ids in {self.name}")
        if fields.get(MASK) is None:
            return rows
        mask = fields[MASK]
        mask = as_batch(mask.long() if torch.is_tensor(mask) else mask, f"{MASK} in {self.name}")
        if not np.array_equal(mask.boundaries, rows.boundaries):
            raise InputError(f"In {self.name}, {MASK} and {FIELD} differ in shape.")
        return rows.dropping(mask.ids == 0)


@dataclass(frozen=True)
class Records(Source):
    """A file of records with `input_ids`, less those that an `attention_mask` hides."""

    file: RecordFile

    @property
    def size(self) -> int:
        return self.file.size

    def split(self, size: int, workers: int) -> list[Self]:
        return [replace(self, file=part) for part in self.file.split(size, workers)]

    def lacks_ids(self) -> bool:
        """Whether its first record is of something else."""
        return any(
            json_field(record, FIELD) is None for _, record in islice(self.file.records(), 1)
        )

    def batches(self, on_read: OnRead) -> Iterator[TokenBatch]:
        rows, size = [], 0
        for number, record in self.file.records(on_read):
            try:
                if not isinstance(ids := json_field(record, FIELD), list):
                    raise InputError(f"it has no list called {FIELD}.")
                rows.append(_unmasked(as_array(ids, FIELD), json_field(record, MASK)))
            except InputError as error:
                raise InputError(f"{self.file.locate(number)}: {error}") from None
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
