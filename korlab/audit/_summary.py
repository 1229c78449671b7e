"""The one pass over the corpus: what each batch adds to the audit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from korlab.audit._collisions import Folding
from korlab.audit._forms import Lengths, measure, other_views, unknowns
from korlab.audit._identifiers import Identifiers, find_identifiers
from korlab.audit._loss import Loss, LostWords, Sight
from korlab.audit._marks import own_signs
from korlab.audit._mixed import Mixed
from korlab.audit._profiles import Profile
from korlab.audit._words import Words
from korlab.corpora import Batch
from korlab.statistics import Smallest
from korlab.tokenization import Tokenizer
from korlab.unicode import code_points

_WORST = 5
_EXCERPT = 200


@dataclass
class Seen:
    """One tokenizer's totals. `word_tokens` and `word_letters` cover its known script words."""

    views: dict[str, Lengths]
    loss: Loss
    lost_words: LostWords
    identifiers: Identifiers
    word_tokens: int
    word_letters: int
    merging: Smallest
    worst: Smallest


@dataclass
class Summary:
    """The corpus's totals, and each tokenizer's by name. Bytes are those of letters in UTF-8."""

    lengths: Counter[int]
    letters: Counter[str]
    script_letters: int
    script_bytes: int
    letter_bytes: int
    mixed: Mixed
    seen: dict[str, Seen]


class Auditor:
    """Summarizes batches."""

    def __init__(self, tokenizers: Sequence[Tokenizer], profile: Profile) -> None:
        self.profile = profile
        self.sights = {tokenizer.name: Sight(tokenizer, profile) for tokenizer in tokenizers}
        self.foldings = {tokenizer.name: Folding(tokenizer, profile) for tokenizer in tokenizers}
        self._words, self._signs = Words(profile), own_signs(profile)

    def __call__(self, batch: Batch) -> Summary:
        joined = " ".join(batch.texts)
        codes = code_points(joined)
        counts = np.bincount(codes)
        present = list(map(chr, np.flatnonzero(counts)))
        words = self._words.count(codes, present)
        letters, is_own = self._words.letters(words), self._words.pattern.match
        views, names = other_views(batch), find_identifiers(joined)
        spelling = [c for c in present if c.isalpha() or c in self._signs]
        sizes = {c: len(c.encode()) * int(counts[ord(c)]) for c in spelling}
        return Summary(
            lengths=Counter(map(len, batch.texts)),
            letters=Counter(sizes.keys()),
            script_letters=int(letters.sum()),
            script_bytes=sum(size for c, size in sizes.items() if is_own(c) or c in self._signs),
            letter_bytes=sum(sizes.values()),
            mixed=Mixed.of(batch.texts, self.profile),
            seen={
                name: self._see(sight, batch.texts, views, names, words, letters)
                for name, sight in self.sights.items()
            },
        )

    def _see(
        self,
        sight: Sight,
        texts: Sequence[str],
        views: Mapping[str, Sequence[str]],
        names: Mapping[str, int],
        words: Mapping[str, int],
        letters: np.ndarray,
    ) -> Seen:
        tokenizer = sight.tokenizer
        encoded = tokenizer.encode(texts)
        look = sight.look(texts, encoded)
        lost = look.lost_by_text()
        spelled = tokenizer.encode([" " + word for word in words])
        known = unknowns(tokenizer, spelled) == 0  # an unknown word is lost, not compressed
        # Most letters lost first; among equals, most tokens per character, short texts damped.
        badness = 100.0 * lost + encoded.lengths / (np.fromiter(map(len, texts), np.int64) + 10)
        return Seen(
            views=measure(tokenizer, texts, encoded, views),
            loss=look.loss(),
            lost_words=look.lost_words(),
            identifiers=Identifiers.of(sight, names),
            word_tokens=int((spelled.lengths * np.fromiter(words.values(), np.int64))[known].sum()),
            word_letters=int(letters[known].sum()),
            merging=self.foldings[tokenizer.name].words(words),
            worst=Smallest.of(
                _WORST, -badness, lambda row: (texts[row][:_EXCERPT],), distinct=True
            ),
        )
