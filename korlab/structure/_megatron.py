"""Megatron's indexed dataset: ids in a `.bin`, and their type and documents in an `.idx`.

After its header the index holds each sequence's length (int32), each sequence's offset in bytes
(int64), and the sequence at which each document starts (int64), with the end of the last.
"""

import struct
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import FileSource, OnRead, Records, quietly
from korlab.errors import InputError
from korlab.structure._sources import BATCH_TOKENS, FIELD
from korlab.tokenization import TokenBatch

_HEADER = struct.Struct("<9sQBQQ")  # magic, version, type, sequences, documents + 1
MAGIC = b"MMIDIDX\0\0"
_DTYPES = {1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 8: "uint16"}
_DOCUMENTS_AT_ONCE = 2**16


@dataclass(frozen=True)
class MegatronFile(FileSource):
    """The documents in `span`, each as a row."""

    kind: str
    index: Path
    dtype: np.dtype[Any]
    sequences: int
    span: range

    @classmethod
    def open(cls, path: Path, name: str, index: Path) -> Self:
        with index.open("rb") as file:
            header = file.read(_HEADER.size).ljust(_HEADER.size, b"\xff")
        magic, version, code, sequences, marks = _HEADER.unpack(header)
        if (magic, version) != (MAGIC, 1):
            raise InputError(f"{index} is not Megatron's index of version 1 (MMIDIDX).")
        if code not in _DTYPES:
            raise InputError(f"{index} states the type code {code}, which is no type of ids.")
        spare = index.stat().st_size - _HEADER.size - 12 * sequences - 8 * marks
        if spare not in (0, sequences) or not marks:  # a multimodal index has a byte more for each
            raise InputError(f"{index} is cut short or damaged: its size and header disagree.")
        dtype = np.dtype(_DTYPES[code])
        opened = cls(path, name, f"Megatron, {dtype}", index, dtype, sequences, range(marks - 1))
        if opened._marks(0, 1)[0] or opened._marks(marks - 1, marks)[0] != sequences:
            raise InputError(f"The documents of {index} do not cover its sequences.")
        if opened._starts(0, 0)[0]:
            raise InputError(f"{index} is damaged: its first offset is not 0. Build it again.")
        if (size := path.stat().st_size) != opened.size:
            raise InputError(
                f"{path} has {size:,} bytes, and its index describes "
                f"{opened.size:,}. It is cut short, or the index is another file's."
            )
        return opened

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        start, end = (int(self._starts(at, at)[0]) for at in (self.span.start, self.span.stop))
        return (end - start) * self.dtype.itemsize

    def split(self, size: int, workers: int) -> list[Self]:
        return [replace(self, span=run) for run in self.runs(self.span, size)]

    def records(self, on_read: OnRead = quietly) -> Records:
        at = self.span.start
        while at < self.span.stop:
            starts = self._starts(at, min(at + _DOCUMENTS_AT_ONCE, self.span.stop))
            starts = starts[: np.searchsorted(starts, starts[0] + BATCH_TOKENS) + 1]
            first, cuts = int(starts[0]), starts - starts[0]
            ids = np.fromfile(self.path, self.dtype, cuts[-1], offset=first * self.dtype.itemsize)
            yield at, {FIELD: TokenBatch(ids, cuts)}
            on_read(ids.nbytes)
            at += len(starts) - 1

    def _starts(self, first: int, last: int) -> NDArray[np.int64]:
        """Return the token at which each of these documents starts, `last` included."""
        if not self.sequences:
            return np.zeros(last - first + 1, np.int64)
        marks = self._marks(first, last + 1)
        damaged = InputError(f"{self.index} is damaged: its offsets and lengths disagree.")
        if (np.diff(marks, prepend=0, append=self.sequences) < 0).any():
            raise damaged
        low = min(int(marks[0]), self.sequences - 1)
        high = min(int(marks[-1]) + 1, self.sequences)
        lengths = self._table("<i4", 0, low, high)
        starts, askew = np.divmod(self._table("<i8", 4, low, high), self.dtype.itemsize)
        has_gaps = (np.diff(starts) != lengths[:-1]).any()
        if min(lengths.min(), starts[0]) < 0 or askew.any() or has_gaps:
            raise damaged
        return np.append(starts, starts[-1] + lengths[-1])[marks - low]

    def _marks(self, start: int, stop: int) -> NDArray[np.int64]:
        return self._table("<i8", 12, start, stop)

    def _table(self, dtype: str, bytes_before: int, start: int, stop: int) -> NDArray[Any]:
        """Read part of the table that comes after so many bytes per sequence."""
        offset = _HEADER.size + bytes_before * self.sequences + start * np.dtype(dtype).itemsize
        return np.fromfile(self.index, dtype, stop - start, offset=offset)
