"""The one reader of tabular input: a file becomes numbered records."""

import codecs
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from korlab.corpora import _chat, _json
from korlab.corpora._arrow import records_of
from korlab.corpora._columns import conllu_records
from korlab.corpora._names import field_key
from korlab.corpora._sources import FileSource, InMemory, Record, Records, WholeFiles
from korlab.corpora._streams import (
    UNPACKERS,
    OnRead,
    Seal,
    line_starts,
    quietly,
    read_document,
    read_lines,
    read_whole,
)
from korlab.corpora._tables import Header, read_delimited, read_workbook
from korlab.errors import InputError, first_line

FORMATS = {
    ".txt": "a text per line",
    ".jsonl": "JSON Lines",
    ".ndjson": "JSON Lines",
    ".json": "JSON",
    ".csv": "CSV",
    ".tsv": "tab-separated table",
    ".xlsx": "Excel",
    ".parquet": "Parquet",
    ".arrow": "Arrow",
    ".conllu": "CoNLL-U",
}
TABLES = (".csv", ".tsv", ".xlsx")
COLUMNAR = (".parquet", ".arrow")
FIELDLESS = (FORMATS[".txt"], WholeFiles.kind, InMemory.kind)  # records that are bare text
_BY_LINE = (".txt", ".jsonl", ".ndjson")
_TURN_RECORDS = 16


def split_name(path: Path) -> tuple[str, str]:
    """Return a file's stem and its format.

    >>> split_name(Path("news.kor.TXT.gz"))
    ('news.kor', '.txt')
    """
    plain = path.with_suffix("") if path.suffix.lower() in UNPACKERS else path
    return plain.stem, plain.suffix.lower()


def text_encoding(name: str) -> str:
    """Return the codec to read with; plain UTF-8 skips a byte-order mark too."""
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise InputError(
            f"Unknown encoding {name!r}. Try utf-8, cp949, cp1251 or utf-16."
        ) from None
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name


@dataclass(frozen=True)
class RecordFile(FileSource):
    """A file of records.

    `wanted` names the fields that the caller looks for. They help to find a table's header,
    and with `only_wanted` they are the only Parquet or Arrow columns read. `split` sets `span`,
    a range of bytes or of Parquet row groups, or `turn`: (i, n) takes every n-th run of records.
    """

    encoding: str = "utf-8-sig"
    wanted: tuple[str, ...] = ("text",)
    only_wanted: bool = False
    unique_keys: bool = False
    span: tuple[int, int] | None = None
    turn: tuple[int, int] = (0, 1)
    part_size: int | None = None
    header: Header = None
    seals: Sequence[Seal] = ()
    read_as: str = ""  # a format, where the name does not give the right one
    called: str = ""  # its `kind`, where that is not its format

    def __post_init__(self) -> None:
        if not self.path.is_file():
            raise InputError(f"No such file: {self.label}")
        if self.format not in FORMATS:
            raise InputError(
                f"Cannot tell the format of {self.label}. Its name must end in one of "
                f"{', '.join(FORMATS)}, and then perhaps {', '.join(UNPACKERS)}."
            )

    @property
    def format(self) -> str:
        return self.read_as or split_name(self.path)[1]

    @cached_property
    def kind(self) -> str:  # type: ignore[override]
        return self.called or FORMATS[self.format]

    @property
    def _packed(self) -> bool:
        return self.path.suffix.lower() in UNPACKERS

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return self.path.stat().st_size if self.part_size is None else self.part_size

    def split(self, size: int, workers: int) -> list[Self]:
        """Return parts of about `size` bytes that hold the same records.

        Where a record's start cannot be found without reading all before it, each worker
        parses the whole range and keeps its own turn.
        """
        parts = []
        spans = self._spans(size)
        for span in spans or [None]:
            span_size = self.size * (span[1] - span[0]) // spans[-1][1] if span else self.size
            seekable = span and self.format != ".parquet"
            turns = 1 if seekable else max(1, min(workers, -(-span_size // size)))
            parts += [
                replace(self, span=span, turn=(turn, turns), part_size=span_size // turns)
                for turn in range(turns)
            ]
        return parts

    def _spans(self, size: int) -> list[Any]:
        """Return ranges of bytes or of row groups, if the format lets a reader start there."""
        if self.format in _BY_LINE and not self._packed:
            return list(pairwise(line_starts(self.path, self.encoding, size)))
        if self.format == ".parquet" and not self._packed:
            with self._columnar() as (file, _):
                return [
                    (run.start, run.stop) for run in self.runs(range(file.num_row_groups), size)
                ]
        return []

    def locate(self, number: int) -> str:
        unit = "row" if self.format in (*COLUMNAR, ".xlsx") else "line"
        unit = "record" if self.format == ".json" else unit
        if self.span and unit == "line":
            number += sum(1 for _ in read_lines(self.path, self.encoding, (0, self.span[0])))
        return f"{self.label}, {unit} {number}"

    def records(self, on_read: OnRead = quietly) -> Records:
        """Yield each record with its line or row number."""
        mine, turns = self.turn
        self._check_seal()
        for index, numbered in enumerate(self._records(on_read)):
            if turns == 1 or index // _TURN_RECORDS % turns == mine:
                yield numbered
        self._check_seal()

    def schema(self) -> pa.Schema | None:
        """Return the columns of a Parquet or Arrow file."""
        if self.format not in COLUMNAR:
            return None
        with self._columnar() as (_, schema):
            return schema

    def _check_seal(self) -> None:
        for seal in self.seals:
            seal.check()

    def _records(self, on_read: OnRead) -> Records:
        reread = partial(read_lines, self.path, self.encoding, self.span)
        lines = reread(on_read)  # which opens nothing until it is read
        match self.format:
            case ".txt":
                for number, line in enumerate(lines, 1):
                    yield number, {"text": line.removesuffix("\n")}
            case ".jsonl" | ".ndjson":
                yield from self._json_lines(lines)
            case ".conllu":
                yield from conllu_records(lines)
            case ".csv" | ".tsv":
                usual = "," if self.format == ".csv" else "\t"
                yield from read_delimited(
                    self.label, usual, reread, lines, self.wanted, self.header
                )
            case ".parquet" | ".arrow":
                yield from self._rows(on_read)
            case ".xlsx":
                yield from read_workbook(self.path, self.wanted, self.header)
            case ".json":
                yield from self._json()
        if self.format in (".arrow", ".xlsx", ".json"):  # these tell nothing on the way
            on_read(self.size)

    def _json_lines(self, lines: Iterator[str]) -> Records:
        for number, line in enumerate(lines, 1):
            if line.strip():
                try:
                    value = _json.parse_line(line, self.unique_keys)
                except InputError as error:
                    raise InputError(f"{self.locate(number)}, {error}") from None
                yield number, self._record(number, value)

    def _json(self) -> Records:
        text = read_document(self.path, self.encoding)
        try:
            values = _json.parse_document(text, self.wanted, self.unique_keys)
        except InputError as error:
            raise InputError(f"{self.label} {error}") from None
        for number, value in enumerate(values, 1):
            yield number, self._record(number, value)

    def _record(self, number: int, value: Any) -> Record:
        if isinstance(value, dict):
            return value
        if value is None or isinstance(value, str):
            return {"text": value}
        if _chat.layout_of(value):
            return {"messages": value}
        if isinstance(value, list) and len(self.wanted) == 1:  # a bare row of ids
            return {self.wanted[0]: value}
        raise InputError(f"{self.locate(number)}, is a {type(value).__name__}, not an object.")

    @contextmanager
    def _columnar(self) -> Iterator[Any]:
        """Open a Parquet or Arrow file, and give its schema with it."""
        import pyarrow.parquet as pq

        try:
            data = pa.BufferReader(read_whole(self.path)) if self._packed else None
            if self.format == ".parquet":
                file = pq.ParquetFile(data or self.path, buffer_size=2**20, pre_buffer=False)
                yield file, file.schema_arrow
            else:
                data = data or pa.memory_map(str(self.path))
                # Arrow's file format, or Feather, is its stream format behind these bytes.
                data.seek(8 if data.read(8) == b"ARROW1\0\0" else 0)
                file = pa.ipc.open_stream(data)
                yield file, file.schema
        except (pa.ArrowException, OSError, UnicodeError) as error:
            cause = first_line(error)
            raise InputError(
                f"Cannot read {self.label} as {FORMATS[self.format]}: {cause}"
            ) from None

    def _rows(self, on_read: OnRead) -> Records:
        """Read Parquet or Arrow, a batch at a time."""
        keys, number = set(map(field_key, self.wanted)), 0
        with self._columnar() as (file, schema):
            columns = [n for n in schema.names if not self.only_wanted or field_key(n) in keys]
            if self.format == ".parquet":
                first, last = self.span or (0, file.num_row_groups)
                number = sum(file.metadata.row_group(group).num_rows for group in range(first))
                batches = file.iter_batches(256, range(first, last), columns, use_threads=False)
            else:
                batches = (batch.select(columns) for batch in file)
            for batch in batches:
                yield from enumerate(records_of(batch), number + 1)
                number += len(batch)
                if self.format == ".parquet":
                    on_read(self.size * len(batch) // file.metadata.num_rows)
