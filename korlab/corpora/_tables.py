"""Spreadsheets as people save them: find the separator and the header, then the records."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from korlab.corpora._names import field_key, is_number
from korlab.corpora._sources import Records
from korlab.corpora._streams import MAX_LINE_CHARACTERS, check_document_size, read_whole
from korlab.errors import InputError, first_line

Cells = tuple[int, list[str]]
Header = bool | Sequence[str] | None  # None: there is one. A list names the columns instead.
_HEAD_ROWS = 50  # how far down a header may stand
_ONE_COLUMN = "\x1f"  # a separator that text does not hold


def _reach(cells: Sequence[str]) -> int:
    """Return the number of the last cell that is not blank.

    >>> _reach(["", "a", " "])
    2
    """
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def _spaced(cells: Sequence[str]) -> bool:
    """Whether a space follows each separator, as in `id, text` or in a sentence."""
    return _reach(cells) > 1 and all(cell.startswith(" ") for cell in cells[1 : _reach(cells)])


def names_wanted(cells: Sequence[str], wanted: Sequence[str]) -> bool:
    return not set(map(field_key, wanted)).isdisjoint(map(field_key, cells))


def _find_header(head: Sequence[Cells], wanted: Sequence[str]) -> int:
    """Return the header's index in `head`. Only titles may stand above it.

    A title is narrower than the header, or a sentence. Above a lone column, where every row
    is as narrow, an empty line must set it off.
    """
    usual = Counter(_reach(cells) for _, cells in head).most_common(1)[0][0]
    header_at = next(at for at, (_, cells) in enumerate(head) if _reach(cells) >= usual)
    for at, (line, cells) in enumerate(head):
        if not names_wanted(cells, wanted) or (at and any(map(is_number, cells))):
            continue
        set_off = usual == 1 and line > head[at - 1][0] + 1 and at <= 3
        if set_off or all(
            _reach(above) < _reach(cells) or (_spaced(above) and not _spaced(cells))
            for _, above in head[:at]
        ):
            header_at = at
    return header_at


def _headless(header: Header) -> bool:
    return header is not None and header is not True


def _records(label: str, rows: Iterable[Cells], wanted: Sequence[str], header: Header) -> Records:
    filled = (row for row in rows if _reach(row[1]))
    if not (head := list(islice(filled, _HEAD_ROWS))):
        return
    if _headless(header):
        at, width = -1, max(_reach(cells) for _, cells in head)
        given = list(header) if isinstance(header, Sequence) else [""] * width
    else:
        at = _find_header(head, wanted)
        given = head[at][1]
    names = [cell.strip() or f"column {number}" for number, cell in enumerate(given, 1)]
    counts = Counter(map(field_key, names))
    if twice := [name for name in wanted if counts[field_key(name)] > 1]:
        raise InputError(f"{label} has two columns called {twice[0]!r}. Rename one.")
    may_repeat = at >= 0 and len(names) > 1  # joined exports repeat their header
    for line, cells in chain(head[at + 1 :], filled):
        if _reach(cells) > len(names):
            raise InputError(
                f"{label}, line {line}, has more cells than the table has columns ({len(names)}). "
                "Put quotes around a text that holds the separator, or name every column."
            )
        if not (may_repeat and cells == given):
            yield line, dict(zip(names, chain(cells, [""] * len(names)), strict=False))


def _rows(
    lines: Iterable[str], separator: str, quoted: bool, strict: bool, spaced: bool = False
) -> Iterator[Cells]:
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(
        lines, delimiter=separator, quoting=quoting, strict=strict, skipinitialspace=spaced
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"line {line}: {error}") from None


def _from_header_on(
    lines: list[str], separator: str, wanted: Sequence[str], header: Header
) -> list[list[str]]:
    """Return the first rows as this separator would cut them, without any titles."""
    rows = [row for row in _rows(lines, separator, True, False) if _reach(row[1])][:_HEAD_ROWS]
    at = _find_header(rows, wanted) if rows and not _headless(header) else 0
    return [cells for _, cells in rows[at:]]


def _choose_separator(head: list[str], wanted: Sequence[str], usual: str, header: Header) -> str:
    """Prefer the separator that shows a wanted name, then the one that gives even rows."""
    if isinstance(header, Sequence) and len(header) == 1:
        return _ONE_COLUMN

    def merit(separator: str) -> tuple[bool, bool, float, int]:
        rows = _from_header_on(head, separator, wanted, header) or [[]]
        named = not _headless(header) and names_wanted(rows[0], wanted)
        even = sum(len(cells) == len(rows[0]) for cells in rows) / len(rows)
        # Without a wanted name, a few commas in one column of text are not a table.
        is_table = named or even == 1 or (even > 0.5 and not _headless(header))
        return named, len(rows[0]) > 1 and is_table, even, len(rows[0])

    merits = {separator: merit(separator) for separator in dict.fromkeys(usual + ",;\t|")}
    best = max(merits, key=merits.__getitem__)
    return best if merits[best][1] else _ONE_COLUMN


def _uses_quotes(lines: Iterable[str], separator: str) -> bool:
    """Whether a `.tsv` follows Excel's quoting. Most do not, and their quotes are text."""
    try:
        cells = chain.from_iterable(row for _, row in _rows(lines, separator, True, True))
        return not any("\n" in cell and separator in cell for cell in cells)
    except csv.Error:
        return False


def read_delimited(
    label: str,
    usual: str,
    lines: Callable[[], Iterator[str]],
    last_reading: Iterator[str],
    wanted: Sequence[str],
    header: Header,
) -> Records:
    """Yield the records of a `.csv` or `.tsv`. `usual` is the separator that its name suggests.

    `lines` opens the file anew, to find how it was written. `last_reading` gives the records.
    """
    if not (head := list(islice(lines(), 4 * _HEAD_ROWS))):
        return
    hint = re.fullmatch(r'"?sep=(.)"?\n', head[0], re.IGNORECASE)  # Excel's own
    try:
        separator = hint[1] if hint else _choose_separator(head, wanted, usual, header)
        quoted = "\t" not in (usual, separator) or _uses_quotes(lines(), separator)
        skipped = 1 if hint else 0
        first_rows = _from_header_on(head[skipped:], separator, wanted, header)
        spaced = bool(first_rows) and _spaced(first_rows[0])
        rows = _rows(last_reading, separator, quoted, True, spaced)
        yield from _records(label, islice(rows, skipped, None), wanted, header)
    except csv.Error as error:
        raise InputError(
            f"{label} has broken quoting at {error}. Put quotes around the whole cell and "
            "double the quotes inside it."
        ) from None


def read_workbook(path: Path, wanted: Sequence[str], header: Header) -> Records:
    """Yield the records of the one visible sheet that has data, or that has a wanted column."""
    import openpyxl

    def rows(sheet: Any) -> Iterator[Cells]:
        sheet.reset_dimensions()  # writers often record a wrong size, which would cut rows off
        for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
            if _reach(cells := [_cell_text(value) for value in values]):
                yield line, cells

    data = io.BytesIO(read_whole(path))
    try:
        check_document_size(path, sum(item.file_size for item in zipfile.ZipFile(data).infolist()))
        book = openpyxl.load_workbook(data, read_only=True, data_only=True)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        heads = {s: head for s in visible if (head := list(islice(rows(s), _HEAD_ROWS)))}
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path} is not an Excel workbook: {first_line(error)}.") from None
    headers = {sheet: head[_find_header(head, wanted)][1] for sheet, head in heads.items()}
    sheets = [sheet for sheet in heads if names_wanted(headers[sheet], wanted)] or list(heads)
    if len(sheets) > 1:
        raise InputError(
            f"{path} has {len(sheets)} sheets that could hold the data. Save each on its own.",
            quoting=f"They are: {', '.join(sheet.title for sheet in sheets)}.",
        )
    for sheet in sheets:
        yield from _records(str(path), rows(sheet), wanted, header)


def _cell_text(value: Any) -> str:
    """Return a cell as text. Excel stores a carriage return as `_x000D_`."""
    return "" if value is None else re.sub(r"(_x000D_|\r)\n?", "\n", str(value))
