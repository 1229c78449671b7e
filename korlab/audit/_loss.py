"""What the model cannot see: characters inside an unknown token, or dropped before it."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex
from numpy.typing import NDArray

from korlab.audit._forms import unknowns
from korlab.audit._marks import SPELLS, STRIPPED, Marks
from korlab.audit._profiles import Profile
from korlab.audit.results import Culprit, LostLetters, LostWord
from korlab.statistics import ratio
from korlab.tokenization import TokenBatch, Tokenizer, boundaries_of, ranges
from korlab.unicode import CODE_POINTS, code_points, covered, table

_UNTESTED, _KEPT, _DROPPED, _UNKNOWN = range(4)
_LISTED = 50
_WORD_CHARACTERS = 60
_EDGE_PUNCTUATION = regex.compile(r"^\p{P}+|\p{P}+$")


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
        ranked = sorted(self.characters.items(), key=lambda item: (-item[1], item[0]))
        return [
            Culprit(character=character, name=_name(character), cause=cause, count=count)
            for (character, cause), count in ranked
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


def _name(character: str) -> str:
    return unicodedata.name(character, f"U+{ord(character):04X}")


@dataclass
class LostWords:
    """How often each damaged word occurs, and the letters that it loses in all."""

    occurrences: Counter[str]
    letters: Counter[str]

    def finish(self) -> list[LostWord]:
        ranked = sorted(self.letters, key=lambda word: (-self.letters[word], word))
        return [
            LostWord(word=word, count=self.occurrences[word], lost_letters=self.letters[word])
            for word in ranked[:_LISTED]
        ]


class Look:
    """Some texts, joined, with what happens to each of their characters.

    `fates` says how each fares alone, `marks` has the flags of those that spell with a mark,
    and `spans` says where the unknown tokens lie.
    """

    def __init__(
        self,
        text: str,
        starts: NDArray[np.int64],
        fates: NDArray[np.uint8],
        marks: NDArray[np.uint8],
        spans: NDArray[np.int64],
    ) -> None:
        self.text, self.starts, self.spans = text, starts, spans
        self.codes = code_points(text)
        alphanumeric, spells = table("isalnum").take(self.codes), (marks & SPELLS) > 0
        self.is_letter = alphanumeric | spells
        # What happens to a mark on its letter counts, and not what would happen to it alone.
        self.dropped = ((fates == _DROPPED) & (alphanumeric | ~spells)) | ((marks & STRIPPED) > 0)
        self.hidden = covered(spans, len(text)) & ~self.dropped
        self.unknown = self.hidden & (fates == _UNKNOWN)  # the rest are only their neighbours
        self.lost = np.flatnonzero(self.is_letter & (self.hidden | self.dropped))

    def lost_by_text(self) -> NDArray[np.int64]:
        """Return the letters and digits that each text loses."""
        return np.diff(np.searchsorted(self.lost, self.starts))

    def loss(self) -> Loss:
        characters: Counter[tuple[str, str]] = Counter()
        for cause, where in (("unknown", self.unknown), ("dropped", self.dropped)):
            for code, count in zip(*np.unique(self.codes[where], return_counts=True), strict=True):
                characters[chr(code), cause] = int(count)
        hidden_letters = self.is_letter & self.hidden
        # WordPiece also gives up on a word of known characters, when it is too long.
        in_known_words = self._within(hidden_letters)[self._within(self.unknown) == 0]
        return Loss(
            letters=int(self.is_letter.sum()),
            hidden=int(hidden_letters.sum()),
            dropped=int((self.is_letter & self.dropped).sum()),
            in_known_words=int(in_known_words.sum()),
            characters=characters,
        )

    def lost_words(self) -> LostWords:
        """Return the runs of non-space characters that lose a letter, less outer punctuation."""
        spaces = np.flatnonzero(table("isspace").take(self.codes))
        cuts = np.sort(np.concatenate([spaces, spaces + 1, self.starts]), kind="stable")
        runs, losses = np.unique(np.searchsorted(cuts, self.lost, "right"), return_counts=True)
        found = LostWords(Counter(), Counter())
        for start, end, lost in zip(cuts[runs - 1], cuts[runs], losses.tolist(), strict=True):
            word = _EDGE_PUNCTUATION.sub("", self.text[start:end][:_WORD_CHARACTERS])
            found.occurrences[word] += 1
            found.letters[word] += lost
        return found

    def _within(self, flags: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Count the flagged characters inside each unknown token."""
        return np.diff(np.searchsorted(np.flatnonzero(flags), self.spans)).ravel()


class Sight:
    """What a tokenizer does to each character, learned as characters turn up."""

    def __init__(self, tokenizer: Tokenizer, profile: Profile) -> None:
        self.tokenizer, self.marks = tokenizer, Marks(tokenizer, profile)
        self._fates = np.full(CODE_POINTS, _UNTESTED, np.uint8)

    def look(self, texts: Sequence[str], encoded: TokenBatch) -> Look:
        joined, starts = "".join(texts), boundaries_of([len(text) for text in texts])
        codes = code_points(joined)
        if not (fates := self._fates.take(codes)).all():
            self._test([chr(code) for code in np.unique(codes[fates == _UNTESTED])])
            fates = self._fates.take(codes)
        spans = self._unknown_spans(codes, fates, encoded, starts)
        return Look(joined, starts, fates, self.marks.flags(joined, codes, starts), spans)

    def _unknown_spans(
        self,
        codes: NDArray[np.uint32],
        fates: NDArray[np.uint8],
        encoded: TokenBatch,
        starts: NDArray[np.int64],
    ) -> NDArray[np.int64]:
        """Offsets are costly, so only the words with an unknown character are encoded with them.

        A text whose unknown tokens that does not account for is encoded whole.
        """
        expected = unknowns(self.tokenizer, encoded)
        if not expected.any():
            return np.empty((0, 2), np.int64)
        cuts = np.sort(np.concatenate([np.flatnonzero(codes == ord(" ")), starts]), kind="stable")
        words = np.unique(np.searchsorted(cuts, np.flatnonzero(fates == _UNKNOWN), "right"))
        suspects = ranges(cuts[words - 1], cuts[words] - cuts[words - 1])
        spans, rows = self._spans_among(codes, suspects, starts)
        missed = np.flatnonzero(np.bincount(rows, minlength=len(expected)) != expected)
        whole = ranges(starts[missed], np.diff(starts)[missed])
        return np.concatenate(
            [spans[~np.isin(rows, missed)], self._spans_among(codes, whole, starts)[0]]
        )

    def _spans_among(
        self, codes: NDArray[np.uint32], places: NDArray[np.int64], starts: NDArray[np.int64]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Encode each text's characters at `places`. Return its unknowns, and their texts."""
        text, cuts = codes[places].tobytes().decode("utf-32-le"), np.searchsorted(places, starts)
        rows = np.flatnonzero(np.diff(cuts))
        again = self.tokenizer.encode([text[cuts[r] : cuts[r + 1]] for r in rows], offsets=True)
        unknown = again.ids == self.tokenizer.special_ids.get("unk", -1)
        owners = rows[again.row_numbers[unknown]]
        first, end = (np.asarray(again.offsets)[unknown] + cuts[owners, None]).T
        begins = places[first.clip(max=len(places) - 1)]
        return np.column_stack([begins, np.where(end > first, places[end - 1] + 1, begins)]), owners

    def _test(self, characters: list[str]) -> None:
        self.marks.learn(characters)
        unknown = self._is_unknown(characters)
        if not self._is_unknown(["a"])[0]:  # some are known only at the start of a word
            unknown |= self._is_unknown(["a" + character for character in characters])
        alone = self.tokenizer.encode(characters)
        for character, ids, is_unknown in zip(characters, alone, unknown, strict=True):
            # A vocabulary with no unknown token skips what it lacks, even one byte of three.
            seen = bytes(self.tokenizer.join_bytes(ids)[0]).decode(errors="ignore")
            kept = character.isspace() or seen.strip()
            self._fates[ord(character)] = _UNKNOWN if is_unknown else _KEPT if kept else _DROPPED

    def _is_unknown(self, texts: list[str]) -> NDArray[np.bool_]:
        return unknowns(self.tokenizer, self.tokenizer.encode(texts)) > 0
