"""A training row's target, in any of its spellings, becomes a weight for each option."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

from korlab.errors import InputError


def target_weights(target: Any, kind: str, options: Sequence[str]) -> list[float] | None:
    """Return weights that add up to 1, or None for no target. An option's text beats an index.

    >>> [target_weights(t, "choice", ["no: wrong", "0"]) for t in ("no", 0, "0", [1, 3])]
    [[1.0, 0.0], [1.0, 0.0], [0.0, 1.0], [0.25, 0.75]]
    >>> target_weights(1.25, "score", ["low", "middle", "high"])
    [0.0, 0.75, 0.25]
    """
    target = target.tolist() if hasattr(target, "tolist") else target
    if target is None or target == "":
        return None
    if isinstance(target, str):
        target = _named(target, kind, options)
    if isinstance(target, int | float) and 0 <= target <= len(options) - 1:
        if target % 1 and kind == "choice":
            raise InputError("target: a choice has nothing between two options; give weights")
        return [max(0.0, 1.0 - abs(index - target)) for index in range(len(options))]
    if isinstance(target, list | tuple) and len(target) == len(options):
        if not all(isinstance(w, Real) and w < math.inf and not w < 0 for w in target):
            raise InputError("target: each weight must be a number, 0 or more")
        if not any(target):
            raise InputError("target: its weights are all 0; leave it out instead")
        return [float(weight / sum(target)) for weight in target]
    raise InputError(
        f"target: must be an option, its index from 0 to {len(options) - 1}, or a weight for each"
    )


def _named(target: str, kind: str, options: Sequence[str]) -> Any:
    """Return the weights of an option or its name, or else what a table's cell holds as JSON."""
    if target in options:
        return [option == target for option in options]
    named = [option.partition(": ")[0] == target for option in options]
    if sum(named) > 1:
        raise InputError("target: several options have that name; give the option's index")
    if any(named):
        return named
    with suppress(ValueError, RecursionError):
        value = json.loads(target.lower())
        if kind == "noul" or not isinstance(value, bool):
            return value
    return None
