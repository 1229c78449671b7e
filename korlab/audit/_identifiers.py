"""Device names, addresses and the like: how finely they are cut, and whether they survive."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from korlab.audit._forms import unknowns
from korlab.audit._loss import Sight
from korlab.audit.results import Cut, Names
from korlab.statistics import Smallest, ratio

_RUN = re.compile(r"[A-Za-z0-9_./-]{3,}")
_MOST_PIECES = 30
_MOST_DAMAGED = 200
_SHOWN_CHARACTERS = 200


def find_identifiers(text: str) -> Counter[str]:
    """Count the identifiers in a text.

    >>> list(find_identifiers("открой nas.local. и lamp, TV или Hue"))
    ['nas.local', 'Hue']
    """
    found: Counter[str] = Counter()
    for run, count in Counter(_RUN.findall(text)).items():
        name = run.strip("./-")
        if len(name) >= 3 and not (name.isalpha() and name.islower()):
            found[name] += count
    return found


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
    def of(cls, sight: Sight, found: Mapping[str, int]) -> Self:
        names, counts = list(found), np.fromiter(found.values(), np.int64)
        encoded = sight.tokenizer.encode(names)
        look = sight.look(names, encoded)
        lost = look.lost_by_text()
        damaged = np.flatnonzero(lost)
        return cls(
            int(counts.sum()),
            int(np.repeat(counts, [len(name) for name in names])[look.is_letter].sum()),
            int(lost @ counts),
            look.loss().lasting,
            int(counts[damaged].sum()),
            Smallest.of(_MOST_PIECES, -encoded.lengths, lambda row: (names[row],), distinct=True),
            Smallest.of(
                _MOST_DAMAGED, -lost[damaged], lambda row: (names[damaged[row]],), distinct=True
            ),
        )

    def finish(self, sight: Sight, terms: Sequence[str], examples: bool) -> Names:
        def listed(worst: Smallest) -> list[Cut] | None:
            return describe(sight, [name for _, name in worst.items]) if examples else None

        damaged_terms = [term for term in describe(sight, terms) if term.lost_letters]
        return Names(
            occurrences=self.occurrences,
            damaged_occurrences=self.damaged_occurrences,
            lost_percent=ratio(100 * self.lost, self.letters),
            most_pieces=listed(self.most_pieces),
            damaged=listed(self.damaged),
            terms=len(terms),
            damaged_term_count=len(damaged_terms),
            damaged_terms=damaged_terms if examples else None,
        )


def describe(sight: Sight, texts: Iterable[str]) -> list[Cut]:
    """Return each text with its tokens and what it loses. A long one is shown cut."""
    tokenizer, texts = sight.tokenizer, list(texts)
    encoded = tokenizer.encode(texts)
    lost = sight.look(texts, encoded).lost_by_text()
    return [
        Cut(
            text=text[:_SHOWN_CHARACTERS],
            tokens=tokenizer.pieces(text[:_SHOWN_CHARACTERS]),
            length=int(length),
            unknowns=int(unknown),
            lost_letters=int(count),
        )
        for text, length, unknown, count in zip(
            texts, encoded.lengths, unknowns(tokenizer, encoded), lost, strict=True
        )
    ]
