"""Flat files of ids whose header, or a file beside them, states their type and count."""

import re
import struct
from pathlib import Path

import numpy as np

from korlab.errors import InputError
from korlab.structure._megatron import MegatronFile
from korlab.structure._sources import ArrayFile

# llm.c's header is 256 int32: a magic number, a version, the count of tokens, and zeros.
HEADER_BYTES = 1024
_LLMC_TOKENS = (20240520, 20240801)
_LLMC_OTHERS = {20240522: "evaluation", 20240326: "model", 20240328: "tokenizer"}
_LITDATA_NAME = re.compile(r"chunk-\d+-\d+(\.\w+)?\.bin")


class NoIdsError(InputError):
    """A file that is known to hold something else. In a folder it is passed over, and named."""


def open_stated(path: Path, name: str, start: bytes) -> ArrayFile | MegatronFile | None:
    """Open a file that begins with `start`, if it states its layout. Return None for bare ids."""
    suffix, index = path.suffix.lower(), path.with_suffix(".idx")
    if suffix == ".bin" and index.is_file():
        return MegatronFile.open(path, name, index)
    if start.startswith(b"PK\x03\x04"):
        raise NoIdsError(f"{name} is a zip archive. If torch.save wrote ids to it, name it .pt.")
    if start.startswith(b"LITPKDS"):
        raise InputError(
            f"{name} is a packed dataset of lit-llama or TinyLlama (LITPKDS), a format that korlab "
            "does not read. Its ids follow a header of 24 bytes: save them without it."
        )
    if suffix == ".ds":
        return _datatrove(path, name)
    if _is_litdata(path, start):
        raise InputError(
            f"{name} is a litData chunk, which korlab does not read. Load its items with "
            "litdata.StreamingDataset, and save their ids as .npy or .parquet."
        )
    if len(start) < HEADER_BYTES:
        return None
    magic, _, count = struct.unpack_from("<3i", start)
    if kind := _LLMC_OTHERS.get(magic):
        raise NoIdsError(f"{name} is one of llm.c's {kind} files, not a shard of tokens.")
    # llm.c's forks agree on the count, not on the type.
    return _counted(path, name, "llm.c", count, HEADER_BYTES) if magic in _LLMC_TOKENS else None


def _counted(path: Path, name: str, maker: str, count: int, offset: int = 0) -> ArrayFile:
    """Open `count` ids, in the type that makes them fill the file."""
    size = path.stat().st_size - offset
    if size not in (2 * count, 4 * count):
        raise InputError(
            f"{maker} counted {count:,} tokens in {name}, which has {size:,} bytes of ids. "
            "The file is cut short or damaged."
        )
    dtype = "uint16" if size == 2 * count else "uint32"
    return ArrayFile(path, name, f"{maker}, {dtype}", dtype, offset)


def _datatrove(path: Path, name: str) -> ArrayFile | None:
    """Both companions are optional, and each gives the count of tokens.

    The index holds where each document ends (uint64), and the metadata's second line the total.
    """
    index, metadata, stated = Path(f"{path}.index"), Path(f"{path}.metadata"), None
    if index.is_file():
        ends = np.fromfile(index, "<u8")
        if index.stat().st_size % 8 or (ends[1:] < ends[:-1]).any():
            raise InputError(f"{index} is damaged: it does not list where documents end, in order.")
        stated = _counted(path, name, "datatrove", int(ends.max(initial=0)))
    if metadata.is_file() and (total := re.match(rb".*\n(\d+)\s", metadata.read_bytes())):
        stated = _counted(path, name, "datatrove", int(total[1]))
    return stated


def _is_litdata(path: Path, start: bytes) -> bool:
    """A chunk starts with its count of items, then where each begins and the last ends (uint32).

    A compressed one is known only by its name and the index beside it.
    """
    if _LITDATA_NAME.fullmatch(path.name) and path.with_name("index.json").is_file():
        return True
    items, first = struct.unpack_from("<2I", start.ljust(8, b"\0"))
    size = path.stat().st_size
    if not first == 4 * (items + 2) <= size:
        return False
    return int(np.fromfile(path, "<u4", 1, offset=first - 4)[0]) == size
