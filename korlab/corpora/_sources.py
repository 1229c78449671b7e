"""Records that are not one file of them: rows in memory, whole documents, a source's start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, Self

from korlab.corpora._records import FORMATS, Records
from korlab.corpora._streams import OnRead, Seal, read_lines

FIELDLESS = (FORMATS[".txt"], "a text per file", "texts")  # the kinds of record that are bare text


class Source(Protocol):
    """Records that can be read again and again, in any process."""

    @property
    def size(self) -> int:
        """Bytes that `records` will report to `on_read`."""

    @property
    def kind(self) -> str:
        """What a record is, for the report."""

    @property
    def paths(self) -> Sequence[Path]:
        """The user's files behind it."""

    def records(self, on_read: OnRead | None = None) -> Records: ...
    def locate(self, number: int) -> str: ...
    def split(self, size: int, workers: int) -> Sequence["Source"]: ...


@dataclass(frozen=True)
class Rows:
    """Records in memory, or in a memory-mapped dataset."""

    rows: Any
    label: str
    size: int
    first: int = 0
    kind: str = "texts"
    paths: Sequence[Path] = ()

    @classmethod
    def of(cls, texts: Sequence[Any], label: str) -> Self:
        size = sum(len(text) for text in texts if isinstance(text, str))
        return cls([{"text": text} for text in texts], label, size)

    def records(self, on_read: OnRead | None = None) -> Records:
        share = self.size / max(len(self.rows), 1)
        for number, row in enumerate(self.rows, 1):
            yield number, row
            if on_read and number % 1024 == 0:
                on_read(int(1024 * share))

    def locate(self, number: int) -> str:
        return f"{self.label}, row {self.first + number}"

    def split(self, size: int, workers: int) -> list[Self]:
        total = len(self.rows)
        cut = getattr(self.rows, "select", lambda span: self.rows[span.start : span.stop])
        return [
            replace(self, rows=cut(span), size=self.size * len(span) // total, first=span.start)
            for span in _spans(total, self.size, size)
        ]


@dataclass(frozen=True)
class Documents:
    """Files each of which is one text."""

    seals: Sequence[Seal]
    encoding: str
    kind: str = "a text per file"

    @property
    def paths(self) -> list[Path]:
        return [seal.path for seal in self.seals]

    @property
    def size(self) -> int:
        return sum(seal.size for seal in self.seals)

    def records(self, on_read: OnRead | None = None) -> Records:
        for number, seal in enumerate(self.seals, 1):
            seal.check()
            yield number, {"text": "".join(read_lines(seal.path, self.encoding, None, on_read))}

    def locate(self, number: int) -> str:
        return str(self.seals[number - 1].path)

    def split(self, size: int, workers: int) -> list[Self]:
        spans = _spans(len(self.seals), self.size, size)
        return [replace(self, seals=self.seals[span.start : span.stop]) for span in spans]


@dataclass(frozen=True)
class First:
    """The first `count` records of a source."""

    whole: Source
    count: int
    size: int = 0

    @property
    def kind(self) -> str:
        return self.whole.kind

    @property
    def paths(self) -> Sequence[Path]:
        return self.whole.paths

    def records(self, on_read: OnRead | None = None) -> Records:
        return islice(self.whole.records(), self.count)

    def locate(self, number: int) -> str:
        return self.whole.locate(number)

    def split(self, size: int, workers: int) -> list[Self]:
        return [self]


def _spans(total: int, total_size: int, size: int) -> list[range]:
    """Cut `total` items of `total_size` bytes in all into runs of about `size` bytes."""
    step = max(1, total * size // max(total_size, 1))
    return [range(at, min(at + step, total)) for at in range(0, total, step)]
