"""How the corpus uses a vocabulary: which entries, and where their edges fall."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import Batch
from korlab.tokenization import Tokenizer, starts_of
from korlab.unicode import code_points, covered, letters_by_script, table

_PASSAGE = re.compile(r".{1,5000}(?!\S)|.{1,5000}", re.DOTALL)  # MeCab gives up on a long text


@dataclass
class Usage:
    """Totals of one tokenizer. `uses` and `texts` have an entry per id."""

    uses: NDArray[np.int64]
    texts: NDArray[np.int64]
    word_ends: int
    breaks: int
    character_ends: int
    character_breaks: int
    hangul_cuts: int
    on_morphemes: int
    scripts: dict[str, Counter[str]]


def measure(tokenizers: Sequence[Tokenizer], batch: Batch) -> dict[str, Usage]:
    """The masks have an entry for the place before each character of the joined texts."""
    codes = code_points("".join(batch.texts))
    starts = starts_of(batch.texts)
    space, hangul = table("isspace")[codes], (codes >= 0xAC00) & (codes <= 0xD7A3)
    word_end, within_word = space & ~np.roll(space, 1), hangul & np.roll(hangul, 1)
    word_end[starts[:-1]] = within_word[starts[:-1]] = False
    morpheme_end = np.zeros(len(codes) + 1, bool)
    for row in np.unique(np.searchsorted(starts, np.flatnonzero(within_word), "right") - 1):
        morpheme_end[starts[row] + _morpheme_ends(batch.texts[row])] = True

    usages, scripts = {}, letters_by_script(" ".join(batch.texts))
    for tokenizer in tokenizers:
        encoded, size = tokenizer.encode(batch.texts, offsets=True), tokenizer.vocab_size
        rows = encoded.row_numbers
        spans = np.asarray(encoded.offsets) + starts[rows, None]
        inside = covered(spans[spans[:, 1] > spans[:, 0]] + [1, 0], len(codes))
        shared = spans[1:, 0] < spans[:-1, 1]  # two tokens hold bytes of one character
        cut_up = np.unique(spans[1:, 0][shared])
        cuts = within_word & ~inside
        in_texts = np.unique(rows * size + encoded.ids) % size
        usages[tokenizer.name] = Usage(
            uses=np.bincount(encoded.ids, minlength=size),
            texts=np.bincount(in_texts, minlength=size),
            word_ends=word_end.sum(),
            breaks=(word_end & inside).sum(),
            character_ends=len(codes) - len(batch.texts),
            character_breaks=inside.sum(),
            hangul_cuts=cuts.sum() + hangul[cut_up].sum(),
            on_morphemes=(cuts & morpheme_end[:-1]).sum(),
            scripts=scripts,
        )
    return usages


def _morpheme_ends(text: str) -> NDArray[np.int64]:
    ends = [0]
    for passage in _PASSAGE.findall(text.replace("\0", " ")):
        for morpheme in _tagger().parse(passage).split():
            ends.append(text.index(morpheme, ends[-1]) + len(morpheme))
    return np.array(ends)


@cache
def _tagger() -> Any:
    from mecab_ko import Tagger

    return Tagger("-Owakati")
