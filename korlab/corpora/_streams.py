"""Opening a file as lines of text, within the limits on input."""

import atexit
import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import pyarrow as pa

from korlab.errors import InputError, first_line
from korlab.files import file_sha256

MAX_TEXT_CHARACTERS = 4_000_000
MAX_LINE_CHARACTERS = 32_000_000  # the longest text, escaped as JSON, fits
MAX_DOCUMENT_BYTES = 512 * 2**20  # for formats that are read whole: .json and .xlsx

_QUICKLY_HASHED = 2**20

OnRead = Callable[[int], Any]  # is told how many more bytes were read

UNPACKERS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda stream: io.BufferedReader(pa.CompressedInputStream(stream, "zstd")),
}


def quietly(size: int) -> None:
    """The `OnRead` of a reading that shows no progress."""


@dataclass(frozen=True)
class Seal:
    """A file as it was when it was loaded, so that no other content is reported under its hash."""

    path: Path
    size: int
    modified: int
    sha256: str  # empty if it was not hashed

    @classmethod
    def of(cls, path: Path, hashed: bool = True) -> Self:
        with _reading(path):
            status = path.stat()
            sha256 = file_sha256(path) if hashed else ""
        return cls(path.absolute(), status.st_size, status.st_mtime_ns, sha256)

    def check(self) -> None:
        """Refuse a file that has changed. A small one can change within a tick of the clock."""
        now = Seal.of(self.path, hashed=False)
        same = (now.size, now.modified) == (self.size, self.modified)
        if self.sha256 and now.size == self.size and (not same or self.size < _QUICKLY_HASHED):
            same = Seal.of(self.path).sha256 == self.sha256
        if not same:
            raise InputError(f"{self.path} has changed since it was loaded. Load it again.")


def scratch_file(suffix: str) -> Path:
    """Return a new empty file that only this user can read, and that goes when Python exits."""
    handle, name = tempfile.mkstemp(suffix, "korlab-")
    os.close(handle)
    atexit.register(Path(name).unlink, missing_ok=True)
    return Path(name)


@dataclass(eq=False)
class _Window(io.RawIOBase):
    """A range of a file's bytes that reports how many were read."""

    stream: IO[bytes]
    left: int  # bytes
    on_read: OnRead

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.stream.read(min(len(buffer), self.left))
        buffer[: len(data)] = data
        self.left -= len(data)
        self.on_read(len(data))
        return len(data)


@contextmanager
def _open_bytes(
    path: Path, span: tuple[int, int] | None = None, on_read: OnRead = quietly
) -> Iterator[Any]:
    """Open the file, or the bytes in `span`, unpacking it if its name says how."""
    with _reading(path), path.open("rb") as raw:
        start, end = span or (0, path.stat().st_size)
        raw.seek(start)
        stream = io.BufferedReader(_Window(raw, end - start, on_read), 2**18)
        unpack = UNPACKERS.get(path.suffix.lower())
        yield unpack(stream) if unpack else stream


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"Cannot read {path}: {reason}.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not in the encoding that it was read with. Set the parameter `encoding` "
            "to the one it was saved in, such as cp949, cp1251 or utf-16."
        ) from None


def read_lines(
    path: Path, encoding: str, span: tuple[int, int] | None = None, on_read: OnRead = quietly
) -> Iterator[str]:
    """Yield lines with their ends, each kind of which becomes `\\n`."""
    with _open_bytes(path, span, on_read) as stream:
        inside = span and span[0] and encoding == "utf-8-sig"  # there U+FEFF is text, not a mark
        text = io.TextIOWrapper(stream, "utf-8" if inside else encoding)
        while line := text.readline(MAX_LINE_CHARACTERS + 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{path} has a line of over {MAX_LINE_CHARACTERS:,} characters, the limit. "
                    "Write one text or record per line."
                )
            yield line


def line_starts(path: Path, encoding: str, step: int) -> list[int]:
    """Return cuts at line starts about `step` bytes apart, or none if the encoding hides them."""
    if not re.fullmatch(
        r"utf-8.*|ascii|cp(12\d\d|866|949)|euc_kr|koi8.*", codecs.lookup(encoding).name
    ):
        return []
    size, cuts = path.stat().st_size, [0]
    with path.open("rb") as stream:
        while cuts[-1] + step < size:
            stream.seek(cuts[-1] + step)
            if not stream.readline(4 * MAX_LINE_CHARACTERS).endswith(b"\n"):
                break
            cuts.append(stream.tell())
    return sorted({*cuts, size})


def read_whole(path: Path) -> bytes:
    """Return the bytes of a file whose format cannot be streamed."""
    with _open_bytes(path) as stream:
        data = stream.read(MAX_DOCUMENT_BYTES + 1)
    check_document_size(path, len(data))
    return data


def read_document(path: Path, encoding: str) -> str:
    """Return the text of a file whose format cannot be streamed."""
    with _reading(path):
        return read_whole(path).decode(encoding)


def check_document_size(path: Path, size: int) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"{path} unpacks to over {MAX_DOCUMENT_BYTES >> 20} MiB, the limit for a format that "
            "is read whole. Save it as .jsonl, .csv or .parquet, which stream."
        )
