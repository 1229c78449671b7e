"""The one pass over the corpus: what each batch adds to the audit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from korlab.audit._forms import FormTotals, measure, views_of
from korlab.audit._identifiers import Identifiers, find_identifiers
from korlab.audit._look import Look, Sight
from korlab.audit._loss import Loss, LostWords
from korlab.audit._marks import own_signs
from korlab.audit._mixed import Mixed
from korlab.audit._profiles import Profile
from korlab.audit._words import Words
from korlab.corpora import Batch
from korlab.statistics import Smallest
from korlab.tokenization import Tokenizer
from korlab.unicode import code_points, letters_by_script

_WORST = 5
_EXCERPT = 200


@dataclass
class Seen:
    """One tokenizer's totals. `word_tokens` and `word_letters` cover its known script words."""

    views: dict[str, FormTotals]
    loss: Loss
    lost_words: LostWords
    identifiers: Identifiers
    word_tokens: int
    word_letters: int
    merging: Smallest
    worst: Smallest


@dataclass
class Summary:
    """The corpus's totals, and each tokenizer's by name.

    `lengths` counts texts by their characters. `letter_bytes` has the UTF-8 bytes that each
    letter of any script takes in all, and `script_bytes` those of the audited script. `scripts`
    counts the small letters and the marks of every script, for drafting a profile.
    """

    lengths: Counter[int]
    letter_bytes: Counter[str]
    script_bytes: int
    script_letters: int
    scripts: dict[str, Counter[str]]
    mixed: Mixed
    seen: dict[str, Seen]


class Auditor:
    """Summarizes batches."""

    def __init__(self, tokenizers: Sequence[Tokenizer], profile: Profile) -> None:
        self.profile = profile
        self.sights = {tokenizer.name: Sight(tokenizer, profile) for tokenizer in tokenizers}
        self._words, self._signs = Words(profile), own_signs(profile)

    def __call__(self, batch: Batch) -> Summary:
        joined = " ".join(batch.texts)
        codes = code_points(joined)
        counts = np.bincount(codes)
        present = list(map(chr, np.flatnonzero(counts)))
        spelling = [c for c in present if c.isalpha() or c in self._signs]
        sizes = Counter({c: len(c.encode()) * counts[ord(c)] for c in spelling})
        own = [c for c in spelling if self._words.pattern.match(c) or c in self._signs]

        words = self._words.count(codes, present)
        letters, uses = self._words.letters(words), np.fromiter(words.values(), np.int64)
        spaced = [" " + word for word in words]
        views, names, seen = views_of(batch), find_identifiers(joined), {}
        lengths = batch.sizes("characters")
        for name, sight in self.sights.items():
            look = Look(sight, batch.texts)
            spelled, unknowns = sight.encode(spaced)
            known = unknowns == 0  # an unknown word is lost, not compressed
            # Most letters lost first; among equals, most tokens per character, short texts damped.
            badness = 100.0 * look.lost_by_text + look.encoded.lengths / (lengths + 10)
            seen[name] = Seen(
                views=measure(look, views),
                loss=look.loss(),
                lost_words=look.lost_words(),
                identifiers=Identifiers.of(sight, names),
                word_tokens=spelled.lengths[known] @ uses[known],
                word_letters=letters[known].sum(),
                merging=sight.folding.words(words),
                worst=Smallest.of(
                    _WORST, -badness, lambda row: (batch.texts[row][:_EXCERPT],), distinct=True
                ),
            )
        return Summary(
            lengths=Counter(lengths.tolist()),
            letter_bytes=sizes,
            script_bytes=sum(sizes[c] for c in own),
            script_letters=letters.sum(),
            scripts=letters_by_script(joined.lower()),
            mixed=Mixed.of(batch.texts, self.profile),
            seen=seen,
        )
