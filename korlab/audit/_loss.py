"""What the model cannot see: characters inside an unknown token, or dropped before it."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any

from korlab.audit.results import Culprit, LostLetters, LostWord
from korlab.statistics import ratio

_LISTED = 50


@dataclass
class Loss:
    """Letters and digits in all, those hidden and dropped, and the characters to blame."""

    letters: int
    hidden: int
    dropped: int
    in_known_words: int
    characters: Counter[tuple[str, str]]

    @property
    def percent(self) -> float:
        return ratio(100 * (self.hidden + self.dropped), self.letters)

    @property
    def lasting(self) -> int:
        """The letters that stay lost whichever characters are added to the vocabulary."""
        return self.dropped + self.in_known_words

    @property
    def unknown_characters(self) -> set[str]:
        return {character for character, cause in self.characters if cause == "unknown"}

    def culprits(self) -> list[Culprit]:
        """Return every character to blame, the commonest first."""
        return [
            Culprit(
                character=character,
                name=unicodedata.name(character, f"U+{ord(character):04X}"),
                cause=cause,
                count=count,
            )
            for (character, cause), count in commonest(self.characters)
        ]

    def finish(self) -> LostLetters:
        return LostLetters(
            letters=self.letters,
            lost_letters=self.hidden + self.dropped,
            lost_percent=self.percent,
            hidden_in_unknown=self.hidden,
            dropped=self.dropped,
            hidden_without_unknown_character=self.in_known_words,
            distinct_characters=len(self.characters),
            characters=self.culprits()[:_LISTED],
        )


@dataclass
class LostWords:
    """How often each damaged word occurs, and the letters that it loses in all."""

    occurrences: Counter[str]
    letters: Counter[str]

    def finish(self) -> list[LostWord]:
        return [
            LostWord(word=word, count=self.occurrences[word], lost_letters=lost)
            for word, lost in commonest(self.letters)[:_LISTED]
        ]


def commonest(counts: Counter[Any]) -> list[tuple[Any, int]]:
    """Return what `most_common` does, with ties in an order that no sharding changes."""
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))
