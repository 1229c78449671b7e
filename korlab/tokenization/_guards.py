"""What stands between a fast engine and its caller, so that the ids are the reference's."""

import random
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from tokenizers import normalizers

from korlab.errors import InputError
from korlab.tokenization._batch import Encode, TokenBatch, boundaries_of, starts_of
from korlab.tokenization._probes import differing
from korlab.unicode import CODE_POINTS, code_points

_AGREED, _UNTRIED, _DISPUTED = range(3)
_BLOCK = 2**15  # characters whose arrays stay in the processor's cache
_LONG_NUMBER = re.compile(b"\x01" * 60)  # in flags for digits; fastokens allows for 64 bytes
_COMPARED_SHARE = 1 / 400  # the reference is ten times slower, so this costs a fortieth
_ALWAYS_COMPARABLE = 2000  # characters of a text
_DECOMPOSE = normalizers.NFKD()


class EngineDiffers(InputError):
    """A fast engine gave other ids than the reference, for a text that it was trusted with."""


def routed(texts: list[str], aside: Sequence[int], usual: Encode, other: Encode) -> TokenBatch:
    """Encode the ascending rows `aside` with `other`, and the rest with `usual`. Offsets stay."""
    if not aside:
        return usual(texts)
    rest = np.setdiff1d(np.arange(len(texts)), aside)
    most, others = usual([texts[row] for row in rest]), other([texts[row] for row in aside])
    # Inserting the few rows is several times as fast as gathering all of them in order.
    rows_before = np.asarray(aside) - np.arange(len(aside))
    places = np.repeat(most.boundaries[rows_before], others.lengths)
    lengths = np.insert(most.lengths, rows_before, others.lengths)
    offsets = None
    if most.offsets is not None and others.offsets is not None:
        offsets = np.insert(most.offsets, places, others.offsets, axis=0)
    return TokenBatch(np.insert(most.ids, places, others.ids), boundaries_of(lengths), offsets)


def is_settled(character: str) -> bool:
    """Whether libraries with different versions of Unicode class and normalize a character alike.

    `tokenizers` normalizes by Unicode 9, to which a newer mark is no mark.

    >>> [is_settled(character) for character in "é\\u0323\\u0898\\U000e0fff"]
    [True, True, False, False]
    """
    category = unicodedata.category(character)
    # U+180E was once a space. Beyond the first plane, some new marks compose with each other.
    if category == "Cn" or character == "\u180e" or (category[0] == "M" and character > "\uffff"):
        return False
    between_marks = f"\u0345{character}\u0334"  # of the last and the first combining class
    return _DECOMPOSE.normalize_str(between_marks) == unicodedata.normalize("NFKD", between_marks)


@dataclass
class Guarded:
    """An engine that gets only the texts it is right for, and is checked on a share of those.

    The reference takes a text with a character that the two may class differently, one of the
    `lacking` bytes, one of the `spellings` or, with `long_numbers_aside`, a long number. It takes
    all of a batch on which the engine raises. `name` is the engine's.
    """

    name: str
    engine: Encode
    reference: Encode
    tokenizer_name: str
    lacking: set[int]
    spellings: Collection[str] = ()
    long_numbers_aside: bool = False

    def __post_init__(self) -> None:
        self._fates = np.full(CODE_POINTS, _UNTRIED, np.uint8)
        # Most of a corpus's distinct characters are these Han and Hangul, as old as Unicode 2.
        self._fates[0x4E00:0x9FA6] = self._fates[0xAC00:0xD7A4] = _AGREED

    def __call__(self, texts: list[str]) -> TokenBatch:
        try:
            return routed(texts, self._doubtful_rows(texts), self._compared, self.reference)
        except (KeyboardInterrupt, SystemExit, MemoryError, InputError):
            raise
        except BaseException:  # a Rust panic is no Exception
            return self.reference(texts)

    def _compared(self, texts: list[str]) -> TokenBatch:
        """Encode the texts, and stop if the reference differs on some that are drawn by lot.

        Falling back would not do, since the ids of earlier batches have been used by then.
        """
        batch, size = self.engine(texts), sum(map(len, texts))
        budget = int(size * _COMPARED_SHARE)
        longest, lots = max(budget, _ALWAYS_COMPARABLE), random.Random(size)
        drawn, given = [], []
        while texts and budget >= 0:
            row = lots.randrange(len(texts))
            text = texts[row][:longest]
            drawn.append(text)
            given.append((batch[row] if text == texts[row] else self.engine([text])[0]).tolist())
            budget -= len(text) + 1
        if self.reference(drawn).tolist() != given:
            raise EngineDiffers(
                f"{self.name} gave other ids than tokenizers for a text, so what it has encoded "
                f"for {self.tokenizer_name} cannot be trusted. Run again with engine set to "
                "tokenizers."
            )
        return batch

    def _doubtful_rows(self, texts: list[str]) -> list[int]:
        starts = starts_of(texts)
        first_rows = np.flatnonzero(np.diff(starts[:-1] // _BLOCK, prepend=-1)).tolist()
        places, odd_codes = [], []
        rows: set[int] = set()
        for first, last in pairwise([*first_rows, len(texts)]):
            codes = code_points("".join(texts[first:last]))
            odd = np.flatnonzero(self._fates.take(codes) != _AGREED)
            places.append(starts[first] + odd)
            odd_codes.append(codes[odd])
            if len(odd) > _BLOCK // 8:  # as at the start: trying these now spares the next blocks
                self._try(codes[odd])
            if self.long_numbers_aside and _LONG_NUMBER.search((codes - ord("0") < 10).tobytes()):
                rows.update(row for row in range(first, last) if re.search("[0-9]{60}", texts[row]))
        if texts:
            self._try(codes := np.concatenate(odd_codes))
            disputed = np.concatenate(places)[self._fates[codes] == _DISPUTED]
            rows.update((np.searchsorted(starts, disputed, "right") - 1).tolist())
        if self.spellings:
            spelled = re.compile("|".join(map(re.escape, self.spellings))).search
            rows.update(row for row, text in enumerate(texts) if spelled(text))
        return sorted(rows)

    def _try(self, codes: NDArray[np.uint32]) -> None:
        """Decide the fate of those characters that are new, by how both sides encode them."""
        untried = np.unique(codes[self._fates[codes] == _UNTRIED])
        characters = map(chr, untried.tolist())
        settled = [c for c in characters if is_settled(c) and self.lacking.isdisjoint(c.encode())]
        # SentencePiece's normalizer drops what it takes for a mark after a sign such as ª.
        probes = [f"a{c}'s {c}.b 1{c}\n\n'{c}A ª{c} {c}\u0301" for c in settled]
        wrong = differing(settled, self.engine(probes).tolist(), self.reference(probes).tolist())
        self._fates[untried] = _DISPUTED
        self._fates[list(map(ord, set(settled) - set(wrong)))] = _AGREED
