"""The same bytes, after the same context, as inputs for each of two tokenizers."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from korlab.errors import InputError
from korlab.statistics import hashes_of, ratio
from korlab.tokenization import Tokenizer

IGNORE = -100
MASKED_SHARE = 0.15
_MOST_ROUNDS = 8  # each is a pass of the model, so the last takes all that is left of a word
Ids = NDArray[np.int64]
Bits = NDArray[np.float64]  # what a model needs for each stretch of an exam


class Window(NamedTuple):
    """A model's input, and the token that it should predict at each place, or `IGNORE`."""

    ids: Ids
    targets: Ids

    @property
    def key(self) -> bytes:
        return np.append(*self).tobytes()


_NO_WINDOW = Window(np.empty(0, np.int64), np.empty(0, np.int64))


class ScoredStretch(NamedTuple):
    """`size` bytes of the text number `text`, as a window for each tokenizer.

    Where several stretches score the same bytes between them, the last has the size. A tokenizer
    that needs fewer of them has empty windows in the rest.
    """

    text: int
    size: int
    windows: tuple[Window, ...]


@dataclass
class Exam:
    """What both models are scored on in one domain.

    `counts` holds the texts or words that are unreadable `before`, `after`, and `newly`.
    """

    stretches: list[ScoredStretch] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    def count_unreadable(self, before: NDArray[np.bool_], after: NDArray[np.bool_]) -> None:
        self.counts.update(
            before=int(before.sum()), after=int(after.sum()), newly=int((after & ~before).sum())
        )

    @property
    def size(self) -> int:
        """The bytes that are scored."""
        return sum(stretch.size for stretch in self.stretches)

    def per_byte(self, bits: Bits) -> float:
        """Return bits per byte. `bits` may go on past the exam's stretches."""
        return ratio(float(bits[: len(self.stretches)].sum()), self.size)

    def head(self, size: int) -> "Exam":
        """Return the first stretches, until they hold `size` bytes."""
        sizes = np.cumsum([stretch.size for stretch in self.stretches])
        return Exam(self.stretches[: np.searchsorted(sizes, size) + 1])


def spans(cuts: Sequence[Ids], room: int, context: int) -> Iterator[tuple[int, int, int]]:
    """Cover a text with windows. Yield where each one's context starts, its own part, and its end.

    `cuts` has, for each tokenizer, the tokens before each place where all of them have a
    boundary. No window has over `room` tokens, nor its context over `context`, under any.

    >>> list(spans([np.arange(7), 2 * np.arange(7)], room=8, context=2))
    [(0, 0, 4), (3, 4, 6)]
    """
    first, last = 0, len(cuts[0]) - 1
    while first < last:
        start = max(int(np.searchsorted(own, own[first] - context)) for own in cuts)
        end = min(int(np.searchsorted(own, own[start] + room, "right")) - 1 for own in cuts)
        yield start, first, end
        first = end


def _fits(cuts: Sequence[Ids], room: int, text: str) -> bool:
    """Whether boundaries come often enough. A text where they do not is scored in halves."""
    fits = all(np.diff(own).max(initial=0) <= room for own in cuts)
    if not fits and len(text) < 2:
        raise InputError("One character takes more tokens than fit. Raise context_length.")
    return fits


def _halves(text: str) -> tuple[str, str]:
    return text[: len(text) // 2], text[len(text) // 2 :]


@dataclass(frozen=True)
class NextToken:
    """A generator's exam: every token of a text, after a start token and the text before it."""

    tokenizers: tuple[Tokenizer, Tokenizer]
    starts: tuple[int, int]
    length: int

    def exam(self, texts: Sequence[str]) -> Exam:
        exam = Exam()
        for number, text in enumerate(texts):
            spelled = [self._spelled(tokenizer, text) for tokenizer in self.tokenizers]
            whole = {form.encode().removeprefix(b" ") for form in (text, normalize("NFC", text))}
            exam.count_unreadable(*(np.array(data not in whole) for data in spelled))
            if spelled[0] == spelled[1] and spelled[0] in whole:
                exam.stretches += self._stretches(number, text)
        return exam

    @staticmethod
    def _spelled(tokenizer: Tokenizer, text: str) -> bytes:
        """SentencePiece puts a space before a text, and others do not."""
        return bytes(tokenizer.join_bytes(tokenizer.encode([text])[0])[0]).removeprefix(b" ")

    def _stretches(self, number: int, text: str) -> Iterator[ScoredStretch]:
        rows = [tokenizer.encode([text])[0].astype(np.int64) for tokenizer in self.tokenizers]
        ends = [t.join_bytes(ids)[1] for t, ids in zip(self.tokenizers, rows, strict=True)]
        size = len(text.encode())
        # Counted from the end, a place is the same whether or not a space was put first.
        places = [np.append(-np.inf, own[1:] - own[-1]) for own in ends]
        common = np.intersect1d(places[0], places[1])
        cuts = [np.searchsorted(own, common) for own in places]
        context = self.length // 4
        if not _fits(cuts, self.length - context, text):
            for half in _halves(text):
                yield from self._stretches(number, half)
            return
        reached = np.append(0, (common[1:] + size).clip(min=0)).astype(np.int64)
        for start, first, end in spans(cuts, self.length, context):
            windows = []
            for ids, own, opening in zip(rows, cuts, self.starts, strict=True):
                targets = ids[own[start] : own[end]].copy()
                inputs = np.append(opening, targets[:-1])
                targets[: own[first] - own[start]] = IGNORE
                windows.append(Window(inputs, targets))
            yield ScoredStretch(number, int(reached[end] - reached[first]), tuple(windows))


class _Words(NamedTuple):
    """A text's ids, the word that each belongs to, and which words are lost or shared."""

    ids: Ids
    word_of: Ids
    unreadable: NDArray[np.bool_]
    shared: NDArray[np.bool_]


@dataclass(frozen=True)
class MaskedWords:
    """An encoder's exam: all the tokens of 15% of the words, chosen among those that both read.

    A word is uncovered from the left, a token in each round. Scored all at once, its tokens could
    not foretell each other, and a tokenizer that cuts it in fewer would win by that alone.
    """

    tokenizers: tuple[Tokenizer, Tokenizer]
    length: int
    seed: int

    def exam(self, texts: Sequence[str]) -> Exam:
        exam = Exam()
        for number, text in enumerate(texts):
            self._add(exam, number, text)
        return exam

    def _add(self, exam: Exam, number: int, text: str) -> None:
        words = list(re.finditer(r"\S+", text))
        if not words:
            return
        ends = np.array([word.end() for word in words])
        sides = [self._words(tokenizer, text, ends) for tokenizer in self.tokenizers]
        cuts = [np.searchsorted(side.word_of, np.arange(len(words) + 1)) for side in sides]
        room = self.length - 2
        if not _fits(cuts, room, text):
            for half in _halves(text):
                self._add(exam, number, half)
            return
        exam.count_unreadable(sides[0].unreadable, sides[1].unreadable)
        usable = np.flatnonzero(~np.any([s.unreadable | s.shared for s in sides], axis=0))
        generator = np.random.default_rng([self.seed, *hashes_of([text.encode()]).tolist()])
        chosen = generator.permutation(usable)[: max(1, round(MASKED_SHARE * len(usable)))]
        for _, first, end in spans(cuts, room, 0):
            if len(here := chosen[(chosen >= first) & (chosen < end)]):
                rounds = [
                    self._rounds(tokenizer, side, slice(own[first], own[end]), here)
                    for tokenizer, side, own in zip(self.tokenizers, sides, cuts, strict=True)
                ]
                *earlier, last = zip_longest(*rounds, fillvalue=_NO_WINDOW)
                size = sum(len(words[word][0].encode()) for word in here)
                exam.stretches += [ScoredStretch(number, 0, windows) for windows in earlier]
                exam.stretches.append(ScoredStretch(number, size, last))

    @staticmethod
    def _rounds(tokenizer: Tokenizer, side: _Words, part: slice, hidden: Ids) -> Iterator[Window]:
        word_of = side.word_of[part]
        in_word = np.arange(len(word_of)) - np.searchsorted(word_of, word_of)
        # The round in which each token is scored, or -1.
        turn = np.where(np.isin(word_of, hidden), in_word.clip(max=_MOST_ROUNDS - 1), -1)
        for now in range(1 + turn.max()):
            window = masked(tokenizer, side.ids[part], turn >= now)
            window.targets[1:-1][turn > now] = IGNORE
            yield window

    @staticmethod
    def _words(tokenizer: Tokenizer, text: str, ends: Ids) -> _Words:
        batch = tokenizer.encode([text], offsets=True)
        starts, stops = np.asarray(batch.offsets).T
        first, last = (
            np.searchsorted(ends, at, "right").clip(max=len(ends) - 1)
            for at in (starts, np.maximum(starts, stops - 1))
        )
        unreadable = np.bincount(last, minlength=len(ends)) == 0
        unreadable[last[batch.ids == tokenizer.unknown_id]] = True
        shared = np.zeros(len(ends), bool)  # by a token that holds parts of several words
        for token in np.flatnonzero(first != last):
            shared[first[token] : last[token] + 1] = True
        return _Words(batch.ids.astype(np.int64), last, unreadable & ~shared, shared)


def masked(tokenizer: Tokenizer, ids: Ids, hidden: NDArray[np.bool_]) -> Window:
    """Return `[CLS] ids [SEP]`, with a mask in place of each hidden token."""
    special = tokenizer.special_ids
    return Window(
        np.concatenate(
            [[special["cls"]], np.where(hidden, special["mask"], ids), [special["sep"]]]
        ),
        np.concatenate([[IGNORE], np.where(hidden, ids, IGNORE), [IGNORE]]),
    )
