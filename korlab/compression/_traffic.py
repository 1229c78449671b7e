"""Tokens on the user's own mix of domains: rates, their ranking, and what they cost."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from korlab.compression._counting import DomainTotals
from korlab.compression.parameters import Parameters
from korlab.compression.results import Rank
from korlab.errors import InputError, suggest
from korlab.statistics import MIN_TEXTS, interval_of, ratio, reduction, resampled
from korlab.study import Scan
from korlab.tokenization import Tokenizer


def check_names(parameters: Parameters, domains: Sequence[str], tokenizers: Sequence[str]) -> None:
    """Refuse a weight or a price that names nothing, and a domain that was forgotten."""
    priced = parameters.prices if isinstance(parameters.prices, dict) else {}
    for parameter, given, known in (
        ("weights", parameters.weights, domains),
        ("prices", priced, tokenizers),
    ):
        if unknown := [name for name in given if name not in known]:
            hint = suggest(unknown[0], known) or f" This run has {', '.join(known)}."
            raise InputError(f"{parameter} names {unknown[0]!r}, which this run lacks.{hint}")
    if parameters.weights and (missing := [d for d in domains if d not in parameters.weights]):
        raise InputError(f"weights gives no share for the domain {missing[0]!r}. 0 leaves it out.")


class Traffic:
    """Each tokenizer's rate, in tokens per 1,000 units, as an estimate and in 2,000 resamples.

    If no weights are given, a domain weighs its whole size, and not that of its sample.
    """

    def __init__(self, scan: Scan[DomainTotals], parameters: Parameters) -> None:
        sizes = {domain: census.sizes[parameters.unit] for domain, census in scan.whole.items()}
        given = parameters.weights or sizes
        self.weights = {domain: given[domain] / sum(given.values()) for domain in scan.summaries}
        self._parameters, self.volume = parameters, parameters.volume or sum(sizes.values())

        domains = sorted(filter(given.get, scan.summaries))  # those with a share
        strata = [scan.summaries[domain].buckets for domain in domains]
        shares = np.array([self.weights[domain] for domain in domains])
        self.rates = shares @ [_per_1000(stratum.sum(axis=0)) for stratum in strata]
        self._replicates = np.tensordot(shares, resampled(strata, _per_1000, parameters.seed), 1)
        self.distinct = {domain: scan.used[domain].distinct for domain in domains}
        self.small = {domain: count for domain, count in self.distinct.items() if count < MIN_TEXTS}

        # A share of units is fewer texts in a domain whose texts are long.
        per_unit = shares / [stratum[:, -1].sum() for stratum in strata]
        texts = per_unit @ [scan.used[domain].texts for domain in domains]
        too_long = per_unit @ [scan.summaries[domain].too_long for domain in domains]
        self._percent_too_long = 100 * too_long / texts

    def reduction(self, baseline: int) -> tuple[float, tuple[float, float]]:
        """Return what the candidate saves against a column, with its interval."""
        pair = [0, baseline]
        return float(reduction(self.rates[pair])), interval_of(reduction(self._replicates[:, pair]))

    def ranking(self, tokenizers: Sequence[Tokenizer], lossy: Sequence[bool]) -> list[Rank]:
        """Return the tokenizers, shortest first."""
        order = np.argsort(self.rates, kind="stable")
        prices, window = self._parameters.prices, self._parameters.context_length
        ranks = []
        for column, following in zip_longest(order, order[1:]):
            name, rate = tokenizers[column].name, self.rates[column]
            price = prices.get(name) if isinstance(prices, dict) else prices
            ranks.append(
                Rank(
                    name=name,
                    tokens_per_1000=rate,
                    interval=interval_of(self._replicates[:, column]),
                    lossy=lossy[column],
                    vocab_size=tokenizers[column].vocab_size,
                    distinct_from_next=None
                    if following is None
                    else self._leads(column, following),
                    cost=None if price is None else self.volume / 1000 * rate / 1e6 * price,
                    units_per_window=window and ratio(1000 * window, rate),
                    over_context_percent=window and self._percent_too_long[column],
                )
            )
        return ranks

    def _leads(self, column: int, other: int) -> bool:
        """Whether one is clearly shorter than the other. On too few texts, none is."""
        low, _ = interval_of(self._replicates[:, other] - self._replicates[:, column])
        return low > 0 and not self.small


def _per_1000(totals: NDArray[np.float64]) -> NDArray[np.float64]:
    """From totals whose last column is the units."""
    return 1000 * totals[..., :-1] / totals[..., -1:]
