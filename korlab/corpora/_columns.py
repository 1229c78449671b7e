"""The one reader of column files: a token on each line, and an empty line after each sentence.

CoNLL-U, KLUE's `.tsv` files and CoNLL's tagged files all have this shape. They differ only in
what a line means.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from korlab.corpora._sources import Records


def sentence_lines(lines: Iterable[str]) -> Iterator[Iterator[tuple[int, str]]]:
    """Yield the numbered lines of each sentence, without their ends.

    They are read as they are asked for, since a file without empty lines is one long sentence.

    >>> [list(sentence) for sentence in sentence_lines(["a O\\n", "b O\\n", "\\n", "c O"])]
    [[(1, 'a O'), (2, 'b O')], [(4, 'c O')]]
    """
    numbered = enumerate((line.removesuffix("\n") for line in lines), 1)
    for is_break, sentence in groupby(numbered, lambda pair: _is_break(pair[1])):
        if not is_break:
            yield sentence


def _is_break(line: str) -> bool:
    return not line.strip() or line.startswith("-DOCSTART-")  # CoNLL-2003's, between documents


def conllu_records(lines: Iterable[str]) -> Records:
    """Yield each sentence at its first token. Its `# key = value` comments are its fields."""
    for sentence in sentence_lines(lines):
        start, record = 0, {}
        for number, line in sentence:
            if not line.startswith("#"):
                start = start or number
            elif comment := re.fullmatch(r"#\s*([^=]+?)\s*= ?(.*)", line):
                record[comment[1]] = comment[2]
        if start:
            yield start, record
