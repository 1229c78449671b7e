"""BPE on one token's own spelling, merge by merge."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

Ranks = Mapping[tuple[str, str], int]


def ranks_of(merges: Iterable[Sequence[str]]) -> dict[tuple[str, str], int]:
    return {(left, right): rank for rank, (left, right) in enumerate(merges)}


def merged(token: str, ranks: Ranks, *, at_least: int = 1) -> list[str]:
    """Return the pieces that the merges leave of `token`, stopping at so many.

    >>> ranks = ranks_of([("b", "c"), ("a", "bc")])
    >>> merged("abcd", ranks), merged("abc", ranks, at_least=2)
    (['abc', 'd'], ['a', 'bc'])
    """
    parts = list(token)
    while len(parts) > at_least:
        found = [(ranks[pair], at) for at, pair in enumerate(pairwise(parts)) if pair in ranks]
        if not found:
            break
        _, at = min(found)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts
