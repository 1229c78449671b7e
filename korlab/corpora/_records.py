"""The one reader of tabular input: a file becomes numbered records."""

import codecs
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from korlab.corpora import _chat, _json
from korlab.corpora._arrow import records_of
from korlab.corpora._names import field_key
from korlab.corpora._streams import (
    UNPACKERS,
    OnRead,
    Seal,
    line_starts,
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
_BY_LINE = (".txt", ".jsonl", ".ndjson")
_TURN_RECORDS = 16

Records = Iterator[tuple[int, Mapping[str, Any]]]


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
class RecordFile:
    """A file of records.

    `wanted` names the fields that the caller looks for. They help to find a table's header,
    and with `only_wanted` they are the only Parquet or Arrow columns read. `split` sets `span`,
    a range of bytes or of Parquet row groups, or `turn`: (i, n) takes every n-th run of records.
    """

    path: Path
    label: str
    encoding: str = "utf-8-sig"
    wanted: tuple[str, ...] = ("text",)
    only_wanted: bool = False
    unique_keys: bool = False
    span: tuple[int, int] | None = None
    turn: tuple[int, int] = (0, 1)
    part_size: int | None = None
    header: Header = None
    seal: Seal | None = None
    read_as: str = ""  # a format, where the name does not give the right one
    copy_of: str = ""  # what it is a scratch copy of, if it is one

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

    @property
    def kind(self) -> str:
        return self.copy_of or FORMATS[self.format]

    @property
    def paths(self) -> list[Path]:
        return [] if self.copy_of else [self.path]

    @property
    def _packed(self) -> bool:
        return self.path.suffix.lower() in UNPACKERS

    @property
    def size(self) -> int:
        """Bytes that `records` will report to `on_read`."""
        return self.path.stat().st_size if self.part_size is None else self.part_size

    def split(self, size: int, workers: int) -> list["RecordFile"]:
        """Return parts of about `size` bytes that hold the same records.

        Where a record's start cannot be found without reading all before it, each worker
        parses the whole range and keeps its own turn.
        """
        parts = []
        for span, span_size in self._spans(size):
            seekable = span is not None and self.format != ".parquet"
            turns = 1 if seekable else max(1, min(workers, -(-span_size // size)))
            parts += [
                replace(self, span=span, turn=(turn, turns), part_size=span_size // turns)
                for turn in range(turns)
            ]
        return parts

    def _spans(self, size: int) -> Sequence[tuple[tuple[int, int] | None, int]]:
        cuts = []
        if self.format in _BY_LINE and not self._packed:
            cuts = line_starts(self.path, self.encoding, size)
            return [((a, b), b - a) for a, b in pairwise(cuts)] or [(None, self.size)]
        if self.format == ".parquet" and not self._packed:
            import pyarrow.parquet as pq

            groups = pq.read_metadata(self.path).num_row_groups
            step = max(1, groups * size // self.size)
            cuts = [*range(0, groups, step), groups]
        spans = [((a, b), self.size * (b - a) // cuts[-1]) for a, b in pairwise(cuts)]
        return spans or [(None, self.size)]

    def locate(self, number: int) -> str:
        """Return where a record stands, for a message."""
        unit = "row" if self.format in (*COLUMNAR, ".xlsx") else "line"
        unit = "record" if self.format == ".json" else unit
        if self.span and unit == "line":
            number += sum(1 for _ in read_lines(self.path, self.encoding, (0, self.span[0])))
        return f"{self.label}, {unit} {number}"

    def records(self, on_read: OnRead | None = None) -> Records:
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
        with self._columnar() as file:
            return file.schema_arrow if self.format == ".parquet" else file.schema

    def _check_seal(self) -> None:
        if self.seal:
            self.seal.check()

    def _records(self, on_read: OnRead | None) -> Records:
        def lines(final: bool = True) -> Iterator[str]:
            return read_lines(self.path, self.encoding, self.span, on_read if final else None)

        if self.format == ".txt":
            for number, line in enumerate(lines(), 1):
                yield number, {"text": line.removesuffix("\n")}
        elif self.format in (".jsonl", ".ndjson"):
            yield from self._json_lines(lines())
        elif self.format == ".conllu":
            yield from self._sentences(lines())
        elif self.format in (".csv", ".tsv"):
            tabs = self.format == ".tsv"
            yield from read_delimited(self.label, tabs, lines, self.wanted, self.header)
        elif self.format == ".parquet":
            yield from self._parquet(on_read)
        else:
            if self.format == ".xlsx":
                yield from read_workbook(self.path, self.wanted, self.header)
            else:
                yield from self._json() if self.format == ".json" else self._arrow()
            if on_read:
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

    def _record(self, number: int, value: Any) -> Mapping[str, Any]:
        if isinstance(value, dict):
            return value
        if value is None or isinstance(value, str):
            return {"text": value}
        if _chat.layout_of(value):
            return {"messages": value}
        if isinstance(value, list) and len(self.wanted) == 1:  # a bare row of ids
            return {self.wanted[0]: value}
        raise InputError(f"{self.locate(number)}, is a {type(value).__name__}, not an object.")

    def _sentences(self, lines: Iterator[str]) -> Records:
        """Read CoNLL-U: a sentence's `# key = value` comments are its fields."""
        record: dict[str, str] = {}
        start = 0
        for number, line in enumerate(lines, 1):
            if not line.strip():
                if start:
                    yield start, record
                record, start = {}, 0
            elif not line.startswith("#"):
                start = start or number
            elif comment := re.fullmatch(r"#\s*([^=]+?)\s*= ?(.*)\n?", line):
                record[comment[1]] = comment[2]
        if start:
            yield start, record

    @contextmanager
    def _columnar(self) -> Iterator[Any]:
        import pyarrow.parquet as pq

        try:
            data = pa.BufferReader(read_whole(self.path)) if self._packed else None
            if self.format == ".parquet":
                yield pq.ParquetFile(data or self.path, buffer_size=2**20, pre_buffer=False)
            else:
                data = data or pa.memory_map(str(self.path))
                # Arrow's file format, or Feather, is its stream format behind these bytes.
                data.seek(8 if data.read(8) == b"ARROW1\0\0" else 0)
                yield pa.ipc.open_stream(data)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            cause = first_line(error)
            raise InputError(f"Cannot read {self.label} as {self.kind}: {cause}") from None

    def _columns(self, schema: pa.Schema) -> list[str]:
        keys = set(map(field_key, self.wanted))
        return [name for name in schema.names if not self.only_wanted or field_key(name) in keys]

    def _parquet(self, on_read: OnRead | None) -> Records:
        with self._columnar() as file:
            first, last = self.span or (0, file.num_row_groups)
            number = sum(file.metadata.row_group(group).num_rows for group in range(first))
            columns = self._columns(file.schema_arrow)
            for batch in file.iter_batches(256, range(first, last), columns, use_threads=False):
                yield from enumerate(records_of(batch), number + 1)
                number += len(batch)
                if on_read:
                    on_read(self.size * len(batch) // file.metadata.num_rows)

    def _arrow(self) -> Records:
        with self._columnar() as stream:
            columns = self._columns(stream.schema)
            rows = (row for batch in stream for row in records_of(batch.select(columns)))
            yield from enumerate(rows, 1)
