"""From `token_ids` to its sources: which files it names, and the format of each."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from korlab.corpora import FORMATS, RecordFile, matching_files, split_name, text_encoding
from korlab.errors import InputError
from korlab.structure._megatron import MegatronFile
from korlab.structure._sources import FIELD, ArrayFile, InMemory, Records, Source, TensorFile
from korlab.structure._widths import holds, read_too_narrow, read_too_wide
from korlab.structure.parameters import Parameters
from korlab.tokenization import TokenBatch, as_batch

_IN_FOLDERS = (".bin", ".npy", ".pt", ".pth", ".jsonl", ".parquet", ".arrow")
# llm.c's header is 256 int32: a magic number, a version, the count of tokens, and zeros.
_LLMC_BYTES = 1024
_LLMC_TOKENS = (20240520, 20240801)
_LLMC_EVALUATION = 20240522


def open_ids(parameters: Parameters, vocab_size: int | None) -> list[Source]:
    """Return a source for each file that `token_ids` names."""
    given = parameters.token_ids
    if isinstance(given, TokenBatch):
        return [InMemory("records", Path(), "token ids", given)]
    specs = [given] if isinstance(given, str) else given
    paths = [path.absolute() for spec in specs for path in _named(spec)]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("token_ids names a file twice, which would make its documents duplicates.")
    top = os.path.commonpath([path.parent for path in paths])
    return [_open(path.relative_to(top).as_posix(), path, parameters, vocab_size) for path in paths]


def _named(spec: str) -> Iterator[Path]:
    path = Path(spec).expanduser()
    # Megatron's own tools take the name that its two files share.
    names = [path.with_suffix(".bin")] if path.suffix == ".idx" else [path, Path(f"{path}.bin")]
    for named in names:
        if os.path.isfile(named):  # noqa: PTH113 (Path.is_file raises on a long name)
            yield named
            return
    found = matching_files(spec)
    if not found:
        raise InputError(f"No such file: {spec}")
    shards = [file for file in found if split_name(file)[1] in _IN_FOLDERS]
    if not shards:
        raise InputError(f"{spec} holds no file of ids. Those end in {', '.join(_IN_FOLDERS)}.")
    yield from shards


def _open(name: str, path: Path, parameters: Parameters, vocab_size: int | None) -> Source:
    suffix, dtype = path.suffix.lower(), parameters.dtype
    if suffix == ".bin":
        index = path.with_suffix(".idx")
        stated = MegatronFile.open(name, path, index) if index.is_file() else _llmc(name, path)
        if stated and dtype and np.dtype(dtype) != np.dtype(stated.dtype):
            raise InputError(f"dtype is {dtype}, and {name} is {stated.layout}. Leave dtype out.")
        return stated or _raw(name, path, parameters, vocab_size)
    if dtype:
        raise InputError(f"dtype is for a raw .bin file; {name} states its own type.")
    if suffix in (".pt", ".pth"):
        return TensorFile(name, path, "token ids")
    if suffix == ".npy":
        file = ArrayFile(name, path, "token ids")
        array = file.array()
        as_batch(array[:1] if getattr(array, "ndim", 0) else None, f"The ids in {name}")
        return file
    if split_name(path)[1] not in FORMATS:
        raise InputError(f"token_ids must be a .npy, .pt, .bin, .jsonl or .parquet file: {name}")
    records = RecordFile(path, name, text_encoding(parameters.encoding), (FIELD,), only_wanted=True)
    return Records(name, path, "token ids", records)


def _llmc(name: str, path: Path) -> ArrayFile | None:
    """Open a file with llm.c's header. Its forks agree on the count, not on the type."""
    size = path.stat().st_size - _LLMC_BYTES
    if size < 0:
        return None
    magic, _, count = np.fromfile(path, "<i4", 3).tolist()
    if magic == _LLMC_EVALUATION:
        raise InputError(f"{name} is one of llm.c's evaluation files, not a shard of tokens.")
    if magic not in _LLMC_TOKENS:
        return None
    if size not in (2 * count, 4 * count):
        raise InputError(
            f"The llm.c header of {name} counts {count:,} tokens, and {size:,} bytes follow it. "
            "The file is cut short or damaged."
        )
    dtype = "uint16" if size == 2 * count else "uint32"
    return ArrayFile(name, path, f"llm.c, {dtype}", dtype, _LLMC_BYTES)


def _raw(name: str, path: Path, parameters: Parameters, vocab_size: int | None) -> ArrayFile:
    """Open bare ids, as nanoGPT writes them. With a tokenizer, decoding will check their type."""

    def read_as(dtype: str) -> ArrayFile:
        return ArrayFile(name, path, f"raw, {dtype}", dtype)

    if dtype := parameters.dtype:
        if vocab_size and not holds(dtype, vocab_size):
            raise InputError(
                f"dtype is {dtype}, which cannot hold a vocabulary of {vocab_size:,}. If {name} "
                "was written so, its larger ids have wrapped: tokenize it again as uint32."
            )
        if not parameters.gives_verdict() and read_too_narrow(read_as(dtype).head().ids):
            raise InputError(
                f"{name} is not {dtype}: every second id would be zero or nearly. Set dtype to "
                "the type that it was written with, such as int32."
            )
        return read_as(dtype)
    if not parameters.has_tokenizer:
        raise InputError(f"{name} is raw, so it needs dtype, such as uint16 or uint32.")
    for wide in ("uint64", "uint32"):
        fits = path.stat().st_size % np.dtype(wide).itemsize == 0
        if fits and not read_too_wide(read_as(wide).head().ids):
            return read_as(wide)
    return read_as("uint16")
