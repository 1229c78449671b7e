"""CoNLL files: a token and its tag on each line, and an empty line after each sentence."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from korlab.alignment._tags import is_tag
from korlab.corpora import field_key, read_lines, split_name
from korlab.errors import InputError

_NAMES = (".conll", ".conll03", ".iob", ".iob2", ".bio", ".bioes", ".ner")
_PERHAPS = (".txt", ".tsv", ".conllu", ".train", ".dev", ".test", ".testa", ".testb", "")
_TAG_HEADERS = ("tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags", "ne_tag", "entity")
_LOOKED_AT = 40


def is_conll(path: Path, encoding: str) -> bool:
    """Go by the name or, where other files have such names too, by how the first lines end."""
    suffix = split_name(path)[1]
    if not path.is_file() or suffix not in (*_NAMES, *_PERHAPS):
        return False
    with closing(_lines(path, encoding)) as lines:
        first = list(islice((cells for _, cells in lines if cells), _LOOKED_AT))
    tagged = [cells[-1] for cells in first if _is_tagged(cells)]
    # A table of text and a label of 0 ends in what would be a tag.
    return suffix in _NAMES or (2 * len(tagged) > len(first) and bool(set(tagged) - {"0", "-"}))


def sentences(path: Path, label: str, encoding: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each sentence as `{tokens, ner_tags}`, with where it starts."""
    for filled, block in groupby(_lines(path, encoding), lambda line: bool(line[1])):
        if filled:
            numbers, rows = zip(*block, strict=True)
            for number, cells in zip(numbers, rows, strict=True):
                if not _is_tagged(cells):
                    raise InputError(
                        f"{label}, line {number}, does not end in a tag such as O or B-PER. The "
                        "token goes in the first column, and the tag in the last."
                    )
                if not cells[0]:
                    raise InputError(
                        f"{label}, line {number}, has an empty first column. The token goes there."
                    )
            counts = all(len(c) > 2 and c[0] == str(n) for n, c in enumerate(rows, 1))
            tokens = [cells[counts] for cells in rows]  # the second, if the first counts tokens
            yield (
                f"{label}, line {numbers[0]}",
                {"tokens": tokens, "ner_tags": [c[-1] for c in rows]},
            )


def _is_tagged(cells: list[str]) -> bool:
    return len(cells) > 1 and is_tag(cells[-1])


def _lines(path: Path, encoding: str) -> Any:
    """Yield each line's number and cells, less comments and a header. A break has no cells."""
    started = False
    for number, line in enumerate(read_lines(path, encoding), 1):
        line = line.rstrip()
        cells = line.split("\t") if "\t" in line else re.split(" +", line.lstrip(" "))
        cells = [cell.strip() or cell for cell in cells]  # in KLUE a space is a token
        if not line or line.startswith("-DOCSTART-"):
            yield number, []
        elif line.startswith("#") and (not _is_tagged(cells) or re.match(r"#+ \S+ = ", line)):
            continue
        elif started or field_key(cells[-1]) not in _TAG_HEADERS:
            started = True
            yield number, cells
