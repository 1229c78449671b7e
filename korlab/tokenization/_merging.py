"""BPE on one token's own spelling, merge by merge."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

_NEVER = 2**62  # the rank of a pair that does not merge


def ranks_of(merges: Iterable[Sequence[str]]) -> dict[tuple[str, ...], int]:
    return {(left, right): rank for rank, (left, right) in enumerate(merges)}


def merged(
    token: str, ranks: Mapping[Any, int], *, at_least: int = 1, key: Any = tuple
) -> list[str]:
    """Return the pieces that the merges leave of `token`, stopping at so many.

    `key` gives what a pair of pieces is looked up by in `ranks`.

    >>> ranks = ranks_of([("b", "c"), ("a", "bc")])
    >>> merged("abcd", ranks), merged("abc", ranks, at_least=2)
    (['abc', 'd'], ['a', 'bc'])
    """
    parts = list(token)
    while len(parts) > at_least:
        order = [ranks.get(pair, _NEVER) for pair in map(key, pairwise(parts))]
        if (best := min(order)) == _NEVER:
            break
        at = order.index(best)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts
