"""Files of token ids, read in shards that hold whole sequences."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import FORMATS, OnRead, RecordFile, json_field, split_name, text_encoding
from korlab.errors import InputError, first_line, require
from korlab.statistics import Smallest, mix
from korlab.structure._summary import BLOCK, SAMPLE_TOKENS, Totals, summarize_ids
from korlab.structure._tally import Counts, clean, tally_stream
from korlab.study import merge
from korlab.tokenization import TokenBatch, as_array, as_batch

FIELD = "input_ids"
_BATCH_TOKENS = 2**20


@dataclass(frozen=True)
class ArrayFile:
    """A `.npy` or `.bin` file, or the rows of it in `span`. It is mapped anew for each block."""

    path: Path
    dtype: str
    span: tuple[int, int] | None = None

    def array(self) -> NDArray[Any]:
        try:
            if self.path.suffix.lower() == ".npy":
                return np.load(self.path, mmap_mode="r", allow_pickle=False)
            return np.memmap(self.path, self.dtype, "r")
        except (OSError, ValueError, EOFError) as error:
            raise InputError(
                f"Cannot read {self.path} as token ids: {first_line(error)}."
            ) from None

    @property
    def size(self) -> int:
        return self.array()[slice(*self.span or [None])].nbytes

    def split(self, size: int, workers: int) -> list["ArrayFile"]:
        array = self.array()
        if array.ndim != 2:
            return [self]
        step = max(1, size // max(array[:1].nbytes, 1))
        return [replace(self, span=(at, at + step)) for at in range(0, len(array), step)]

    def blocks(self, on_read: OnRead) -> Iterator[NDArray[Any]]:
        shape = self.array().shape
        start, end = self.span or (0, shape[0])
        step = max(1, _BATCH_TOKENS // max(1, int(np.prod(shape[1:]))))
        for at in range(start, min(end, shape[0]), step):
            block = np.array(self.array()[at : min(at + step, end)])
            yield block
            on_read(block.nbytes)


@dataclass(frozen=True)
class InMemory:
    """Ids that a caller passed, or that a `.pt` file held."""

    batch: TokenBatch

    @property
    def size(self) -> int:
        return self.batch.ids.nbytes

    def split(self, size: int, workers: int) -> list["InMemory"]:
        return [self]


def open_ids(spec: Any, dtype: str, encoding: str) -> ArrayFile | RecordFile | InMemory:
    """Return the source that `token_ids` names."""
    if not isinstance(spec, str):
        return InMemory(spec)
    path = Path(spec).expanduser().absolute()
    suffix = path.suffix.lower()
    if not path.is_file():
        raise InputError(f"No such file: {spec}")
    if dtype and suffix != ".bin":
        raise InputError(f"dtype is for a raw .bin file; {spec} states its own type.")
    if suffix in (".pt", ".pth"):
        return InMemory(as_batch(_load_tensors(path), f"The ids in {spec}"))
    if suffix == ".bin" and not dtype:
        raise InputError(f"{spec} is raw, so it needs dtype, such as uint16 or uint32.")
    if suffix in (".bin", ".npy"):
        file = ArrayFile(path, dtype)
        array = file.array()
        as_batch(array[:1] if getattr(array, "ndim", 0) else None, f"The ids in {spec}")
        return file
    if split_name(path)[1] not in FORMATS:
        raise InputError(f"token_ids must be a .npy, .pt, .bin, .jsonl or .parquet file: {spec}")
    return RecordFile(path, spec, text_encoding(encoding), (FIELD,), only_wanted=True)


def _load_tensors(path: Path) -> Any:
    require("torch", extra="torch", purpose="A .pt file")
    import torch

    try:
        loaded = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise InputError(
            f"{path} does not load with weights_only ({type(error).__name__}). "
            "Save a tensor, a list of tensors, or a dict with input_ids."
        ) from None
    if isinstance(loaded, dict) and FIELD not in loaded:
        raise InputError(f"{path} holds a dict with no {FIELD}.")
    return loaded[FIELD] if isinstance(loaded, dict) else loaded


@dataclass(frozen=True)
class IdReader:
    """Summarizes one shard of ids."""

    vocab_size: int | None
    ignore_id: int | None
    seed: int

    def __call__(self, shard: Any, on_read: OnRead) -> tuple[Totals, Smallest] | None:
        if isinstance(shard, InMemory):
            ids = shard.batch.ids
            if len(shard.batch) == 1:
                return self._lone(iter([ids]), len(ids))
            batches: Iterator[TokenBatch] = iter([shard.batch])
        elif isinstance(shard, RecordFile):
            batches = _record_batches(shard, on_read)
        elif (array := shard.array()).ndim == 1:
            return self._lone(shard.blocks(on_read), len(array))
        else:
            batches = map(as_batch, shard.blocks(on_read))
        total = None
        for batch in batches:
            total = merge(total, summarize_ids(self._clean(batch), self.seed))
        return total

    def _clean(self, batch: TokenBatch) -> TokenBatch:
        return clean(batch, self.vocab_size, self.ignore_id)

    def _lone(self, blocks: Iterator[NDArray[Any]], size: int) -> tuple[Totals, Smallest]:
        """Count one long sequence, and sample stretches of it by their position."""
        width = min(BLOCK, max(32, size // 100))
        sample = Smallest(SAMPLE_TOKENS, budget=8 * SAMPLE_TOKENS)
        done = 0

        def cleaned() -> Iterator[NDArray[Any]]:
            nonlocal sample, done
            for block in blocks:
                ids = self._clean(as_batch(block)).ids
                starts = np.arange(0, len(ids), width)
                lots = mix((starts + done).astype(np.uint64), self.seed).tolist()
                stretches = (ids[at : at + width].astype("<u8").tobytes() for at in starts)
                sample = sample.merge(
                    replace(sample, items=list(zip(lots, stretches, strict=True)))
                )
                done += len(ids)
                yield ids

        counted = tally_stream(cleaned())
        return Totals(counted, Counts.of(np.zeros(1)), Counts.of(np.array([done]))), sample


def _record_batches(file: RecordFile, on_read: OnRead) -> Iterator[TokenBatch]:
    rows, size = [], 0
    for number, record in file.records(on_read):
        try:
            if not isinstance(ids := json_field(record, FIELD), list):
                raise InputError(f"it has no list called {FIELD}.")
            rows.append(as_array(ids, FIELD))
        except InputError as error:
            raise InputError(f"{file.locate(number)}: {error}") from None
        size += len(ids) + 1
        if size >= _BATCH_TOKENS:
            yield as_batch(rows)
            rows, size = [], 0
    if rows:
        yield as_batch(rows)
