"""Summaries of batches, and the one way in which they merge.

A *summary* is one of these, nested in any way:

- a number or an array, which adds;
- a list, which joins;
- a dict, a tuple or a dataclass, which merges by key, position or field;
- an object with a rule of its own, as a method `merge(other)` that returns both together. That
  may assign to its own attributes, and changes nothing else, so that a shallow copy is independent;
- None, which stands for nothing yet.

Merging is exact and associative, so a result does not depend on how a corpus was cut up.
"""

from collections import Counter
from collections.abc import Iterable
from copy import copy
from dataclasses import fields, is_dataclass, replace
from functools import reduce
from typing import Any, TypeVar

S = TypeVar("S")


def merge(total: Any, part: Any) -> Any:
    """Add `part` to `total`, and return the sum.

    `total` is used up, which keeps a long run of merges linear. `part` is never changed, now or
    by a later merge, since the sum shares nothing with it that merging changes.

    >>> part = {"b": [2], "c": [3]}
    >>> merge(merge({"a": 1, "b": [1]}, part), part), part
    ({'a': 1, 'b': [1, 2, 2], 'c': [3, 3]}, {'b': [2], 'c': [3]})
    """
    if part is None:
        return total
    if hasattr(part, "merge"):
        return copy(part) if total is None else total.merge(part)
    if isinstance(part, dict | list):
        total = type(part)() if total is None else total
        if isinstance(part, list):
            total += part
        elif isinstance(part, Counter):  # as any dict, but quicker
            total.update(part)
        else:
            for key, value in part.items():
                total[key] = merge(total.get(key), value)
        return total
    if isinstance(part, tuple):
        return tuple(map(merge, total or [None] * len(part), part))
    if is_dataclass(part) and not isinstance(part, type):
        names = [field.name for field in fields(part)]
        return replace(part, **{n: merge(getattr(total, n, None), getattr(part, n)) for n in names})
    return part if total is None else total + part


def merge_all(parts: Iterable[S]) -> S:
    """Return the sum of one or more summaries, and leave each as it is."""
    return reduce(merge, parts, None)
