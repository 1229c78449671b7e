"""Faster ways to the ids that `tokenizers` gives. None is used before it has been checked."""

import json
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress, count, islice

import numpy as np

from korlab.errors import InputError, require
from korlab.tokenization._batch import TokenBatch
from korlab.unicode import CODE_POINTS, code_points

FAST = ("gigatoken", "word-cache")
Encode = Callable[[list[str]], TokenBatch]
_UNTRIED, _AGREED, _DISPUTED = range(3)


def routed(texts: list[str], aside: Sequence[int], usual: Encode, other: Encode) -> TokenBatch:
    """Encode the rows `aside` with `other`, and the rest with `usual`. Offsets are kept."""
    if not len(aside):
        return usual(texts)
    rest = np.setdiff1d(np.arange(len(texts)), aside)
    parts = [usual([texts[row] for row in rest]), other([texts[row] for row in aside])]
    return TokenBatch.join(parts).take(np.argsort(np.concatenate([rest, aside])))


class ByKnownCharacters:
    """Leaves to the reference any text with a character that an engine may class otherwise.

    Libraries carry different versions of Unicode, so to one a new letter is a letter, and to
    another it is punctuation. Each character is tried on both when it first turns up.
    """

    def __init__(self, engine: Encode, reference: Encode) -> None:
        self._engine, self._reference = engine, reference
        self._fates = np.full(CODE_POINTS, _UNTRIED, np.uint8)

    def __call__(self, texts: list[str]) -> TokenBatch:
        codes = code_points("".join(texts))
        if not (fates := self._fates[codes]).all():
            self._try(np.unique(codes[fates == _UNTRIED]).tolist())
            fates = self._fates[codes]
        ends = np.cumsum([len(text) for text in texts])
        aside = np.unique(np.searchsorted(ends, np.flatnonzero(fates == _DISPUTED), "right"))
        return routed(texts, aside.tolist(), self._engine, self._reference)

    def _try(self, codes: list[int]) -> None:
        probes = [f"a{c}'s {c}.b 1{c}\n\n" for c in map(chr, codes)]
        rows = zip(self._engine(probes).tolist(), self._reference(probes).tolist(), strict=True)
        for code, (found, right) in zip(codes, rows, strict=True):
            assigned = unicodedata.category(chr(code)) != "Cn"
            self._fates[code] = _AGREED if assigned and found == right else _DISPUTED


class Gigatoken:
    """The package `gigatoken`, which takes BPE with a split pattern that it knows."""

    _MAX_CHARACTERS = 40_000_000  # its cache of words only grows, so it starts anew after these

    def __init__(self, definition: str) -> None:
        require("gigatoken", extra="fast", purpose="The engine gigatoken")
        import gigatoken

        self._load = partial(gigatoken.Tokenizer.from_json, _without_specials(definition))
        self._engine, self._characters, self._lock = self._load(), 0, threading.Lock()

    def __call__(self, texts: list[str]) -> TokenBatch:
        with self._lock:
            if self._characters > self._MAX_CHARACTERS:
                del self._engine  # frees it before the next one loads
                self._engine, self._characters = self._load(), 0
            self._characters += sum(map(len, texts))
            rows = self._engine.encode_batch(texts).layout
        return TokenBatch(rows.content.data.view(np.int32), rows.offsets.data)


def _without_specials(definition: str) -> str:
    """Drop the special tokens from `added_tokens`, so that their spelling stays text."""
    start = definition.find("[", definition.find('"added_tokens"'))
    if '"added_tokens"' not in definition[:start]:
        return definition
    added, end = json.JSONDecoder().raw_decode(definition, start)
    kept = [token for token in added if not token["special"]]
    return definition[:start] + json.dumps(kept) + definition[end:]


class WordCache:
    """Encodes each word once, for pipelines that never look across a space."""

    _MAX_WORDS = 2_000_000
    _MAX_CHARACTERS = 16_000_000
    _JOINED_WORDS = 200

    def __init__(self, encode: Callable[[list[str]], TokenBatch]) -> None:
        self._encode, self._lock = encode, threading.Lock()
        marks = [f" {mark}" for mark in "^|@$#q"]
        single = zip(marks, encode(marks), strict=True)
        self._mark, self._mark_id = next(
            ((m, int(ids[0])) for m, ids in single if len(ids) == 1), ("", -1)
        )
        self._reset()

    def _reset(self) -> None:
        self._characters = 0
        self._numbers: defaultdict[str, int] = defaultdict(count().__next__)
        self._table = TokenBatch.from_rows([])

    def __call__(self, texts: list[str]) -> TokenBatch:
        words: list[str] = []
        ends = [0]
        for text in texts:
            words += text.split(" ")
            words[ends[-1]] += " "  # marks a first word, which has no space before it
            ends.append(len(words))
        with self._lock:
            if len(self._numbers) > self._MAX_WORDS or self._characters > self._MAX_CHARACTERS:
                self._reset()
            try:
                numbers = np.fromiter(map(self._numbers.__getitem__, words), np.int64, len(words))
                new = islice(reversed(self._numbers), len(self._numbers) - len(self._table))
                self._learn(list(new)[::-1])
            except BaseException:
                self._reset()
                raise
            found = self._table.take(numbers)
        return TokenBatch(found.ids, found.boundaries[ends])

    def _learn(self, words: list[str]) -> None:
        self._characters += sum(map(len, words))
        mark = self._mark[1:]  # the empty string is in every word, so with no mark none is joined
        alone = np.array([word[-1:] == " " or mark in word for word in words], bool)
        parts = [
            self._alone(list(compress(words, alone))),
            self._joined(list(compress(words, ~alone))),
        ]
        places = np.argsort(np.argsort(~alone, kind="stable"))
        self._table = TokenBatch.join([self._table, TokenBatch.join(parts).take(places)])

    def _alone(self, words: list[str]) -> TokenBatch:
        return self._encode([word[:-1] if word[-1:] == " " else f" {word}" for word in words])

    def _joined(self, words: list[str]) -> TokenBatch:
        """Encode many words as one text, a mark after each: a text has a high fixed cost."""
        groups = (
            words[at : at + self._JOINED_WORDS] for at in range(0, len(words), self._JOINED_WORDS)
        )
        ids = self._encode(
            [" " + f"{self._mark} ".join(group) + self._mark for group in groups]
        ).ids
        marks = np.flatnonzero(ids == self._mark_id)
        if len(marks) != len(words):  # some word also gives the mark's id
            if len(words) <= self._JOINED_WORDS:
                return self._alone(words)
            half = len(words) // 2
            return TokenBatch.join([self._joined(words[:half]), self._joined(words[half:])])
        return TokenBatch(np.delete(ids, marks), np.append(0, marks - np.arange(len(marks))))


def check_splits_at_spaces(
    normalizers: Sequence[str], pre_tokenizers: Sequence[str], added_tokens: Sequence[str]
) -> None:
    """Refuse a pipeline of these types unless it treats every word on its own."""
    local = {"BertNormalizer", "Precompiled", "Lowercase", "StripAccents", "Sequence"}
    steps = [step for step in pre_tokenizers if step != "Sequence"]
    if not (
        steps[:1] in (["BertPreTokenizer"], ["WhitespaceSplit"], ["Whitespace"])
        and set(normalizers) <= {*local, "NFC", "NFD", "NFKC", "NFKD"}
        and not any(" " in token for token in added_tokens)
    ):
        raise InputError("its pipeline can look across a space")
