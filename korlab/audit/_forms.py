"""The forms in which speech recognizers emit a text, and its length in each."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import regex
from numpy.typing import NDArray

from korlab.audit.results import View
from korlab.corpora import Batch
from korlab.statistics import percentile, ratio
from korlab.tokenization import TokenBatch, Tokenizer

_FINAL = regex.compile(r"(?r)[\p{P}\s]*")  # matched from the end
_LOOSE = regex.compile(r"\p{P}(?:(?<![\p{L}\p{M}\p{N}].)|(?![\p{L}\p{N}]))")


def nofinal(text: str) -> str:
    """Cut trailing punctuation and space.

    >>> nofinal("Да, свет?! ")
    'Да, свет'
    """
    return text[: _FINAL.match(text).start()]


def strip(text: str) -> str:
    """Turn punctuation into space, except between two letters or digits.

    >>> strip("Да, из-за «дождя» в 18:30.")
    'Да из-за дождя в 18:30'
    """
    return " ".join(_LOOSE.sub(" ", text).split())


def other_views(batch: Batch) -> dict[str, Sequence[str]]:
    """Return the file's own views of the texts, or make them."""
    pairs = zip(batch.texts, batch.beside, strict=True)
    made = [beside.views or (nofinal(text), strip(text)) for text, beside in pairs]
    return dict(zip(("nofinal", "strip"), zip(*made, strict=True), strict=True))


@dataclass
class Lengths:
    """One view under one tokenizer."""

    histogram: Counter[int]
    characters: int
    unknown: int

    @classmethod
    def of(cls, texts: Sequence[str], counts: NDArray[np.int64]) -> Self:
        return cls(Counter(counts[0].tolist()), sum(map(len, texts)), int(counts[1].sum()))

    def finish(self, margin: int) -> View:
        tokens = sum(length * count for length, count in self.histogram.items())
        return View(
            tokens_per_utt_mean=tokens / self.histogram.total(),
            tokens_per_char=ratio(tokens, self.characters),
            unk_count=self.unknown,
            unk_rate=ratio(self.unknown, tokens),
            **{f"seq_len_p{q}": percentile(self.histogram, q / 100) for q in (50, 90, 95, 99)},
            seq_len_max=max(self.histogram),
            above_96=self.above(96),
            above_128=self.above(128),
            p99_plus_margin=percentile(self.histogram, 0.99) + margin,
        )

    def percent_above(self, limit: int) -> float:
        return 100 * self.above(limit) / self.histogram.total()

    def above(self, limit: int) -> int:
        return sum(count for length, count in self.histogram.items() if length > limit)


def unknowns(tokenizer: Tokenizer, batch: TokenBatch) -> NDArray[np.int64]:
    """Return the unknown tokens in each row."""
    found = np.flatnonzero(batch.ids == tokenizer.special_ids.get("unk", -1))
    return np.diff(np.searchsorted(found, batch.boundaries))


def measure(
    tokenizer: Tokenizer,
    texts: Sequence[str],
    encoded: TokenBatch,
    views: Mapping[str, Sequence[str]],
) -> dict[str, Lengths]:
    """Count each view with special tokens, encoding only what differs from the view before."""
    specials = tokenizer.count([""], add_special_tokens=True)[0]
    counts = np.stack([encoded.lengths + specials, unknowns(tokenizer, encoded)])
    measured = {"orig": Lengths.of(texts, counts)}
    for name, view in views.items():
        rows = [row for row, text in enumerate(view) if text != texts[row]]
        changed = tokenizer.encode([view[row] for row in rows])
        counts[:, rows] = changed.lengths + specials, unknowns(tokenizer, changed)
        measured[name], texts = Lengths.of(view, counts), view
    return measured
