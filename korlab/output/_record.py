"""The record in an output folder: which files korlab wrote there, and for which study or call."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from korlab.errors import InputError
from korlab.report import REPORT, read_report

RECORD = ".korlab.json"


class Written(NamedTuple):
    """Who wrote a file, a study's name or one such as `retokenize`, and what it then held."""

    writer: str
    sha256: str


def write_record(folder: Path, files: Mapping[str, Written]) -> None:
    content = {"schema_version": 1, "files": dict(sorted(files.items()))}
    (folder / RECORD).write_text(json.dumps(content) + "\n", encoding="utf-8")


def read_record(folder: Path) -> dict[str, Written]:
    """Return what korlab wrote in a folder, by each file's path from there.

    A run's folder may lack the record, as when it was copied without its hidden files. Its report
    lists the same hashes, except its own.
    """
    files = {}
    with suppress(OSError, ValueError, TypeError, LookupError, AttributeError):  # none, or damaged
        stored = json.loads((folder / RECORD).read_bytes())["files"]
        files = {name: Written(*entry) for name, entry in stored.items()}
    with suppress(OSError, InputError), (folder / REPORT).open("rb") as stream:
        # It may be a user's huge corpus.
        if REPORT not in files and b'"schema_version"' in stream.read(100):
            report = read_report(folder)
            for name, sha256 in {REPORT: "", **(report.outputs or {})}.items():
                files.setdefault(name, Written(report.study, sha256))
    return files


class Records:
    """Looks files up in the records of the folders above them. It reads each record once."""

    def __init__(self) -> None:
        self._read = cache(read_record)

    def of(self, path: Path) -> list[Written]:
        """Return what the records say of a file, which is nothing if korlab did not write it."""
        path = path.parent.resolve() / path.name
        entries = (self._read(up).get(path.relative_to(up).as_posix()) for up in path.parents)
        return list(filter(None, entries))
