"""Text as an array of code points, for work on whole batches."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

CODE_POINTS = 0x110000
_LAST_GAP = re.compile(r".*\S(?= \S)", re.DOTALL)


def code_points(text: str) -> NDArray[np.uint32]:
    """Return one number per character.

    >>> code_points("a가").tolist()
    [97, 44032]
    """
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


@cache
def table(test: Literal["isalnum", "isspace"]) -> NDArray[np.bool_]:
    """Return the answer of a `str` method for every code point."""
    return getattr(np.strings, test)(np.arange(CODE_POINTS, dtype=np.uint32).view("U1"))


def covered(spans: NDArray[np.int64], size: int) -> NDArray[np.bool_]:
    """Return which of `size` positions lie in any (start, end) span.

    >>> covered(np.array([[1, 3], [2, 3]]), 4).tolist()
    [False, True, True, False]
    """
    edges = np.bincount(spans[:, 0], minlength=size + 1) - np.bincount(
        spans[:, 1], minlength=size + 1
    )
    return np.cumsum(edges[:size]) > 0


def parts_of(text: str, limit: int) -> Iterator[str]:
    """Cut a text into parts of at most `limit` characters, before a lone space where there is one.

    >>> list(parts_of("ab cd efghijk", 6))
    ['ab cd', ' efghi', 'jk']
    """
    start = 0
    while len(text) - start > limit:
        gap = _LAST_GAP.match(text, start, start + limit + 2)
        end = gap.end() if gap else start + limit
        yield text[start:end]
        start = end
    yield text[start:]
