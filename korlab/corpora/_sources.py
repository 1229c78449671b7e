"""The one kind of thing that every study reads from: a `Source` of numbered records."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self

from korlab.corpora._streams import OnRead, Seal, quietly, read_lines

Record = Mapping[str, Any]
Records = Iterator[tuple[int, Record]]


class Source:
    """Records that can be read again and again, in any process.

    `label` names it in messages, and `kind` tells the report what a record is. `size` is the
    bytes that `records` reports to `on_read`. `seals` are of the files that must not change.
    """

    label: str
    kind: str
    size: int
    seals: Sequence[Seal] = ()

    @property
    def paths(self) -> list[Path]:
        """The user's files behind it."""
        return [seal.path for seal in self.seals]

    def records(self, on_read: OnRead = quietly) -> Records:
        """Yield each record with its number."""
        raise NotImplementedError

    def head(self, count: int) -> list[Record]:
        """Return the first records."""
        return [record for _, record in islice(self.records(), count)]

    def locate(self, number: int) -> str:
        """Return where a record stands, for a message."""
        return f"{self.label}, row {number}"

    def split(self, size: int, workers: int) -> Sequence[Self]:
        """Return parts of about `size` bytes that hold the same records."""
        return [self]

    def runs(self, items: Any, size: int) -> list[Any]:
        """Cut a list or a range, whose items make up this source, into runs of `size` bytes."""
        step = max(1, len(items) * size // max(self.size, 1))
        return [items[at : at + step] for at in range(0, len(items), step)]


@dataclass(frozen=True)
class FileSource(Source):
    """One file, or a part of it."""

    path: Path
    label: str

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return self.path.stat().st_size


@dataclass(frozen=True)
class InMemory(Source):
    """Records in memory, or in a memory-mapped dataset. `before` counts those of earlier parts."""

    rows: Any
    label: str
    size: int
    kind: str = "texts"
    before: int = 0

    def records(self, on_read: OnRead = quietly) -> Records:
        for number, row in enumerate(self.rows, self.before + 1):
            yield number, row
            if number % 1024 == 0:
                on_read(1024 * self.size // len(self.rows))

    def split(self, size: int, workers: int) -> list[Self]:
        total = len(self.rows)
        return [
            replace(
                self,
                rows=self.rows[run.start : run.stop],
                size=self.size * len(run) // total,
                before=run.start,
            )
            for run in self.runs(range(total), size)
        ]


@dataclass(frozen=True)
class WholeFiles(Source):
    """Files each of which is one text."""

    seals: Sequence[Seal]
    encoding: str = "utf-8-sig"
    kind = "a text per file"

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return sum(seal.size for seal in self.seals)

    def records(self, on_read: OnRead = quietly) -> Records:
        for number, seal in enumerate(self.seals, 1):
            seal.check()
            yield number, {"text": "".join(read_lines(seal.path, self.encoding, None, on_read))}

    def locate(self, number: int) -> str:
        return str(self.seals[number - 1].path)

    def split(self, size: int, workers: int) -> list[Self]:
        return [replace(self, seals=run) for run in self.runs(self.seals, size)]
