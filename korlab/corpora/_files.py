"""A path becomes a source of records: a file by its name, or a copy of what a pipe gives."""

import json
import shutil
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from korlab.corpora._layouts import Head, Options, is_header
from korlab.corpora._records import FORMATS, RecordFile, split_name
from korlab.corpora._streams import Seal, read_lines, scratch_file
from korlab.corpora._tables import names_wanted

_HEAD_LINES = 50


def open_records(path: Path, label: str, options: Options) -> RecordFile:
    """Return a file's records, sealed against change."""
    asked = options.fields
    wanted = asked.names if asked.text else ("text", "text_orig", "messages", *asked.names)
    read_as = ""
    if not path.is_file():
        path = _copy_of_pipe(path)
        if not path.suffix:
            read_as = _format_of_pipe(path, options.encoding)
    file = RecordFile(
        path.absolute(),
        label,
        options.encoding,
        tuple(filter(None, wanted)),
        header=options.header,
        seals=[Seal.of(path, hashed=not options.stop_after)],
        read_as=read_as,
    )
    return replace(file, read_as=".tsv") if file.format == ".txt" and _is_table(file) else file


def _copy_of_pipe(path: Path) -> Path:
    """A pipe can be read once, and a study reads its corpus several times."""
    copy = scratch_file("".join(path.suffixes) if split_name(path)[1] in FORMATS else "")
    with path.open("rb") as pipe, copy.open("wb") as out:
        shutil.copyfileobj(pipe, out)
    return copy


def _format_of_pipe(path: Path, encoding: str) -> str:
    """With no name to go by, it is JSON if it opens as JSON does, else lines of text."""
    first = next(filter(None, map(str.strip, read_lines(path, encoding))), "")
    with suppress(ValueError, RecursionError):
        if isinstance(json.loads(first), dict):
            return ".jsonl"
    return ".json" if first in ("[", "{") or first.startswith(("[{", '["')) else ".txt"


def _is_table(file: RecordFile) -> bool:
    """Whether a `.txt` has tab-separated columns, under a header or with `header` set."""
    lines = filter(str.strip, read_lines(file.path, file.encoding))
    names, *rows = [line.rstrip("\n").split("\t") for line in islice(lines, _HEAD_LINES)] or [[]]
    if len(names) < 2:
        return False
    if names_wanted(names, file.wanted):
        return True
    if any(len(cells) != len(names) for cells in rows):
        return False
    head: Head = [dict(zip(names, cells, strict=True)) for cells in rows]
    return file.header is not None or (all(names) and is_header(head, names))
