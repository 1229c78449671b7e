"""The forms in which speech recognizers emit a text, and its length in each."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import regex

from korlab.audit._look import Look
from korlab.audit.results import View
from korlab.corpora import Batch
from korlab.statistics import percentile, ratio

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


def views_of(batch: Batch) -> dict[str, Sequence[str]]:
    """Return the texts in each view. A file may give its own, or else they are made here."""
    pairs = zip(batch.texts, batch.beside, strict=True)
    unfinished, stripped = zip(
        *(beside.views or (nofinal(text), strip(text)) for text, beside in pairs), strict=True
    )
    return {"orig": batch.texts, "nofinal": unfinished, "strip": stripped}


@dataclass
class FormTotals:
    """One form of the texts under one tokenizer. `histogram` counts texts by their tokens."""

    histogram: Counter[int]
    tokens: int
    unknown: int
    characters: int

    def finish(self, margin: int) -> View:
        return View(
            tokens_per_utt_mean=self.tokens / self.histogram.total(),
            tokens_per_char=ratio(self.tokens, self.characters),
            unk_count=self.unknown,
            unk_rate=ratio(self.unknown, self.tokens),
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


def measure(look: Look, views: Mapping[str, Sequence[str]]) -> dict[str, FormTotals]:
    """Count each view with special tokens, encoding only what differs from the view before."""
    lengths, unknowns = look.encoded.lengths.copy(), look.unknowns.copy()
    texts, totals = views["orig"], {}
    for name, view in views.items():
        rows = [row for row, text in enumerate(view) if text != texts[row]]
        changed, unknowns[rows] = look.sight.encode([view[row] for row in rows])
        lengths[rows] = changed.lengths
        tokens, texts = lengths + look.sight.specials, view
        totals[name] = FormTotals(
            Counter(tokens.tolist()), tokens.sum(), unknowns.sum(), sum(map(len, view))
        )
    return totals
