"""Device names, addresses and the like: how finely they are cut, and whether they survive."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from korlab.audit._look import Look, Sight
from korlab.audit.results import Names
from korlab.statistics import Smallest, ratio

_RUN = re.compile(r"[A-Za-z0-9_./-]{3,}")
_MOST_PIECES = 30
_MOST_DAMAGED = 200


def find_identifiers(text: str) -> Counter[str]:
    """Count the identifiers in a text.

    >>> list(find_identifiers("открой nas.local. и lamp, TV или Hue"))
    ['nas.local', 'Hue']
    """
    names: Counter[str] = Counter()
    for run, count in Counter(_RUN.findall(text)).items():
        name = run.strip("./-")
        if len(name) >= 3 and not (name.isalpha() and name.islower()):
            names[name] += count
    return names


@dataclass
class Identifiers:
    """Totals over every occurrence, and the worst names.

    `lasting` is above zero if some of the loss would outlast adding characters to the vocabulary.
    """

    occurrences: int
    letters: int
    lost: int
    lasting: int
    damaged_occurrences: int
    most_pieces: Smallest
    damaged: Smallest

    @classmethod
    def of(cls, sight: Sight, occurrences: Mapping[str, int]) -> Self:
        names, counts = list(occurrences), np.fromiter(occurrences.values(), np.int64)
        look = Look(sight, names)
        lost = look.lost_by_text
        damaged = np.flatnonzero(lost)
        return cls(
            occurrences=counts.sum(),
            letters=np.repeat(counts, np.diff(look.starts))[look.is_letter].sum(),
            lost=(lost * counts).sum(),
            lasting=look.loss().lasting,
            damaged_occurrences=counts[damaged].sum(),
            most_pieces=Smallest.of(
                _MOST_PIECES, -look.encoded.lengths, lambda row: (names[row],), distinct=True
            ),
            damaged=Smallest(
                _MOST_DAMAGED, [(-lost[row], names[row]) for row in damaged], distinct=True
            ),
        )

    def finish(self, sight: Sight, terms: Sequence[str]) -> Names:
        damaged_terms = [term for term in sight.describe(terms) if term.lost_letters]
        return Names(
            occurrences=self.occurrences,
            damaged_occurrences=self.damaged_occurrences,
            lost_percent=ratio(100 * self.lost, self.letters),
            most_pieces=sight.describe_worst(self.most_pieces),
            damaged=sight.describe_worst(self.damaged),
            terms=len(terms),
            damaged_term_count=len(damaged_terms),
            damaged_terms=damaged_terms,
        )
