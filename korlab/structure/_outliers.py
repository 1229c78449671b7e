"""Which files are over a limit, or unlike the rest, by more than chance would make them?"""

import math
from collections.abc import Mapping
from statistics import median
from typing import NamedTuple

_FALSE_ALARMS = 1e-4  # the chance, at most, that one test names any file of a uniform set
_UNLIKE = 1.25


class Share(NamedTuple):
    """The `part` of a file's `whole` count of documents, stretches or tokens that has a fault."""

    part: float
    whole: float

    @property
    def percent(self) -> float:
        return 100 * self.part / self.whole if self.whole else 0


def pooled(shares: Mapping[str, Share]) -> Share:
    return Share(sum(s.part for s in shares.values()), sum(s.whole for s in shares.values()))


def standing_out(
    shares: Mapping[str, Share], limit: float, usual: float, chance: float = _FALSE_ALARMS
) -> list[str]:
    """Return the files over `limit` percent that a rate of `usual` percent does not explain.

    At a rate p, n draws reach a share q with a chance under exp(−n · D) (Chernoff's bound), where
    D = q · ln(q / p) + (1 − q) · ln((1 − q) / (1 − p)).

    >>> standing_out({"a": Share(1, 2), "b": Share(10, 20), "c": Share(4, 100)}, 5, 1)
    ['b']
    """
    names, p = [], max(usual / 100, 1e-12)
    for name, share in shares.items():
        q = min(share.percent / 100, 1 - 1e-12)
        if share.percent > limit and q > p:
            divergence = q * math.log(q / p) + (1 - q) * math.log((1 - q) / (1 - p))
            if share.whole * divergence > math.log(len(shares) / chance):
                names.append(name)
    return names


def over_limit(shares: Mapping[str, Share], limit: float, floor: float = 0) -> list[str]:
    """Return the files that stand out or, if the set as a whole is over, all that are over.

    The usual rate is that of the set, but at least `floor` and at most the limit.
    """
    overall = pooled(shares).percent
    names = standing_out(shares, limit, min(max(overall, floor), limit))
    others = pooled({name: shares[name] for name in shares.keys() - set(names)})
    if others.percent > limit:
        return [name for name, share in shares.items() if share.percent > limit]
    return names


def far_from_median(values: Mapping[str, float], draws: Mapping[str, int]) -> list[str]:
    """Return the files whose value is a quarter off the median, and more if it has few draws.

    >>> far_from_median(dict(a=4, b=4.2, c=2, d=4, e=2), dict(a=99, b=99, c=99, d=9, e=1))
    ['c']
    """
    logs = {name: math.log(value) for name, value in values.items() if value}
    middle = median(logs.values()) if logs else 0
    return [
        name
        for name, value in logs.items()
        if abs(value - middle) > math.log(_UNLIKE) + 1.5 / math.sqrt(draws[name])
    ]
