"""What a tokenizer does to each character of some texts: keeps it, drops it, or hides it."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from korlab.audit._collisions import Folding
from korlab.audit._loss import Loss, LostWords
from korlab.audit._marks import SPELLS, STRIPPED, Marks
from korlab.audit._profiles import Profile
from korlab.audit.results import Cut
from korlab.statistics import Smallest
from korlab.tokenization import TokenBatch, Tokenizer, ranges, starts_of
from korlab.unicode import CODE_POINTS, code_points, covered, table

_UNTESTED, _KEPT, _DROPPED, _UNKNOWN = range(4)
_WORD_CHARACTERS = 60
_SHOWN_CHARACTERS = 200
_EDGE_PUNCTUATION = regex.compile(r"^\p{P}+|\p{P}+$")


def _count_between(flags: NDArray[np.bool_], edges: NDArray[np.int64]) -> NDArray[np.int64]:
    """Count the flags that are set between each edge and the next.

    >>> _count_between(np.array([True, True, False, True]), np.array([0, 3, 4])).tolist()
    [2, 1]
    """
    return np.diff(np.searchsorted(np.flatnonzero(flags), edges)).ravel()


class Sight:
    """What a tokenizer can see of a language.

    The fate of each character by itself is learned as characters turn up. `marks` knows those
    that stand on a letter, and `folding` the letters that get the same ids.
    """

    def __init__(self, tokenizer: Tokenizer, profile: Profile) -> None:
        self.tokenizer, self.profile = tokenizer, profile
        self.marks, self.folding = Marks(tokenizer, profile), Folding(tokenizer, profile)

        self.specials = int(tokenizer.count([""], add_special_tokens=True)[0])  # around each text
        self._fates = np.full(CODE_POINTS, _UNTESTED, np.uint8)

    def encode(self, texts: Sequence[str]) -> tuple[TokenBatch, NDArray[np.int64]]:
        """Return the tokens of the texts, and how many of each text's are unknown."""
        encoded = self.tokenizer.encode(texts)
        return encoded, _count_between(encoded.ids == self.tokenizer.unknown_id, encoded.boundaries)

    def fates(self, codes: NDArray[np.uint32]) -> NDArray[np.uint8]:
        """Return whether each character is `_KEPT`, `_DROPPED` or `_UNKNOWN`."""
        characters = list(map(chr, np.unique(codes[self._fates.take(codes) == _UNTESTED])))
        if characters:
            self._test(characters)
        return self._fates.take(codes)

    def _test(self, characters: list[str]) -> None:
        self.marks.learn(characters)
        alone, unknowns = self.encode(characters)
        if not self.encode(["a"])[1].any():  # some are known only at the start of a word
            unknowns += self.encode(["a" + character for character in characters])[1]
        for character, ids, unknown in zip(characters, alone, unknowns, strict=True):
            # A vocabulary with no unknown token skips what it lacks, even one byte of three.
            seen = bytes(self.tokenizer.join_bytes(ids)[0]).decode(errors="ignore")
            kept = character.isspace() or seen.strip()
            self._fates[ord(character)] = _UNKNOWN if unknown else _KEPT if kept else _DROPPED

    def describe(self, texts: Sequence[str]) -> list[Cut]:
        """Return each text with its tokens and what it loses. A long one is shown cut."""
        look = Look(self, texts)
        lengths = look.encoded.lengths
        return [
            Cut(
                text=text[:_SHOWN_CHARACTERS],
                tokens=self.tokenizer.pieces(text[:_SHOWN_CHARACTERS]),
                length=lengths[row],
                unknowns=look.unknowns[row],
                lost_letters=look.lost_by_text[row],
            )
            for row, text in enumerate(texts)
        ]

    def describe_worst(self, worst: Smallest) -> list[Cut]:
        """Describe the texts of some (score, text) pairs."""
        return self.describe([text for _, text in worst.items])


class Look:
    """Some texts, joined into one `text` in which they begin at `starts`.

    `unknowns` and `lost_by_text` have a count for each text. The masks have an entry for each
    character, and `spans` says where the unknown tokens lie.
    """

    def __init__(self, sight: Sight, texts: Sequence[str]) -> None:
        self.sight = sight
        self.encoded, self.unknowns = sight.encode(texts)
        self.text, self.starts = "".join(texts), starts_of(texts)
        self.codes = code_points(self.text)
        fates = sight.fates(self.codes)
        marks = sight.marks.flags(self.codes, self.starts)
        self.spans = self._unknown_spans(fates == _UNKNOWN)

        alphanumeric, spells = table("isalnum").take(self.codes), marks >= SPELLS
        self.is_letter = alphanumeric | spells
        # What happens to a mark on its letter counts, and not what would happen to it alone.
        self.dropped = ((fates == _DROPPED) & (alphanumeric | ~spells)) | (marks == STRIPPED)
        self.hidden = covered(self.spans, len(self.text)) & ~self.dropped
        self.unknown = self.hidden & (fates == _UNKNOWN)  # the rest are only their neighbours
        self.lost = self.is_letter & (self.hidden | self.dropped)
        self.lost_by_text = _count_between(self.lost, self.starts)

    def loss(self) -> Loss:
        characters: Counter[tuple[str, str]] = Counter()
        for cause, where in (("unknown", self.unknown), ("dropped", self.dropped)):
            for code, count in zip(*np.unique(self.codes[where], return_counts=True), strict=True):
                characters[chr(code), cause] = count
        hidden_letters = self.is_letter & self.hidden
        # WordPiece also gives up on a word of known characters, when it is too long.
        all_known = _count_between(self.unknown, self.spans) == 0
        return Loss(
            letters=self.is_letter.sum(),
            hidden=hidden_letters.sum(),
            dropped=(self.is_letter & self.dropped).sum(),
            in_known_words=_count_between(hidden_letters, self.spans)[all_known].sum(),
            characters=characters,
        )

    def lost_words(self) -> LostWords:
        """Return the runs of non-space characters that lose a letter, less outer punctuation."""
        spaces = np.flatnonzero(table("isspace").take(self.codes))
        words = LostWords(Counter(), Counter())
        for start, end, lost in zip(*self._runs(self.lost, spaces, spaces + 1), strict=True):
            word = _EDGE_PUNCTUATION.sub("", self.text[start:end][:_WORD_CHARACTERS])
            words.occurrences[word] += 1
            words.letters[word] += lost
        return words

    def _runs(
        self, flags: NDArray[np.bool_], *cuts: NDArray[np.int64]
    ) -> tuple[NDArray[np.int64], ...]:
        """Cut the texts into runs. Return the start, end and flags of each run that has a flag."""
        edges = np.sort(np.concatenate([*cuts, self.starts]), kind="stable")
        after = np.searchsorted(edges, np.flatnonzero(flags), "right")
        runs, counts = np.unique(after, return_counts=True)
        return edges[runs - 1], edges[runs], counts

    def _unknown_spans(self, suspects: NDArray[np.bool_]) -> NDArray[np.int64]:
        """Offsets are costly, so only the words with an unknown character are encoded with them.

        A text whose unknown tokens that does not account for is encoded whole.
        """
        if not self.unknowns.any():
            return np.empty((0, 2), np.int64)
        begins, ends, _ = self._runs(suspects, np.flatnonzero(self.codes == ord(" ")))
        spans, rows = self._spans_among(ranges(begins, ends - begins))
        missed = np.bincount(rows, minlength=len(self.unknowns)) != self.unknowns
        whole, _ = self._spans_among(np.flatnonzero(np.repeat(missed, np.diff(self.starts))))
        return np.concatenate([spans[~missed[rows]], whole])

    def _spans_among(self, places: NDArray[np.int64]) -> tuple[NDArray[np.int64], ...]:
        """Encode each text's characters at `places`. Return its unknowns, and their texts."""
        text = self.codes[places].tobytes().decode("utf-32-le")
        cuts = np.searchsorted(places, self.starts)
        rows = np.flatnonzero(np.diff(cuts))
        parts = [text[cuts[row] : cuts[row + 1]] for row in rows]
        again = self.sight.tokenizer.encode(parts, offsets=True)
        unknown = again.ids == self.sight.tokenizer.unknown_id
        owners = rows[again.row_numbers[unknown]]
        first, end = (np.asarray(again.offsets)[unknown] + cuts[owners, None]).T
        begins = places[first.clip(max=len(places) - 1)]
        return np.column_stack([begins, np.where(end > first, places[end - 1] + 1, begins)]), owners
