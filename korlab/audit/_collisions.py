"""Different letters, and so different words, that get the same ids."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import compress, groupby

from xxhash import xxh3_64_intdigest

from korlab.audit._marks import alike, characters_of, marks_of, own_signs
from korlab.audit._profiles import Hazard, Profile
from korlab.audit.results import Collisions
from korlab.statistics import Smallest
from korlab.tokenization import Tokenizer

_TRACKED_WORDS = 200_000
_LISTED = 50


def _same_ids(tokenizer: Tokenizer, texts: Iterable[str]) -> list[list[str]]:
    """Group texts by their ids. Unknown or dropped ones are a loss, not a collision."""
    groups, texts = defaultdict(list), sorted(set(texts))
    for text, ids in zip(texts, tokenizer.encode(texts).tolist(), strict=True):
        if (
            tokenizer.unknown_id not in ids
            and tokenizer.normalize(text).strip()
            and tokenizer.decode(ids).strip()
        ):
            groups[tuple(ids)].append(text)
    return [group for group in groups.values() if len(group) > 1]


def _different(group: Iterable[str]) -> list[str]:
    """Return the members that differ by more than case or Unicode form."""
    return sorted({unicodedata.normalize("NFC", text).lower() for text in group})


class Folding:
    """The letters of a script that a tokenizer cannot tell apart, and the marks that it drops."""

    def __init__(self, tokenizer: Tokenizer, profile: Profile) -> None:
        self.tokenizer, self.profile = tokenizer, profile
        self.alphabet = profile.alphabet | own_signs(profile)
        spelling = [*characters_of(profile.letter, 0x10000), *own_signs(profile)]
        changed = {c: to for c in spelling if (to := tokenizer.normalize(c)) != c}
        groups = _same_ids(tokenizer, [*changed, *changed.values(), *profile.letters])
        merged = {c: first for first, *rest in map(_different, groups) for c in rest if len(c) == 1}
        self.letters = {*merged, *merged.values()}

        # Optional marks are tried too, since they can tell words apart.
        letter = next(filter(str.isalpha, profile.letters + profile.syllables), "a")
        marks = marks_of(profile.script)
        dropped = alike(tokenizer, [(letter + mark, letter) for mark in marks])
        self.dropped_marks = dict.fromkeys(compress(marks, dropped), "")
        self.fold = str.maketrans(merged | self.dropped_marks)

    def words(self, words: Iterable[str]) -> Smallest:
        """Keep the words that could merge. Partners share a key, so a sample keeps both."""
        forms = {unicodedata.normalize("NFC", w).lower() for w in words} if self.fold else set()
        keyed = [
            (xxh3_64_intdigest(word.translate(self.fold).encode()), word)
            for word in forms
            if self.dropped_marks or not self.letters.isdisjoint(word)
        ]
        return Smallest(_TRACKED_WORDS, keyed, distinct=True)

    def finish(self, letters: Iterable[str], words: Smallest) -> Collisions:
        """Report on the language's letters and the corpus's own."""
        own, folded = self.profile.letters, self.letters & self.alphabet
        groups = _same_ids(self.tokenizer, [*own, *own.upper(), *"aA", *folded, *letters])
        partners = ([word for _, word in same] for _, same in groupby(words.items, lambda w: w[0]))
        merged = _same_ids(self.tokenizer, (w for same in partners if len(same) > 1 for w in same))
        return Collisions(
            letters=sorted(group for group in map(_different, groups) if len(group) > 1),
            case_folding=any(len(_different(group)) < len(group) for group in groups),
            word_groups=len(merged),
            words_sampled=len(words.items) == words.size,
            words=sorted(merged)[:_LISTED],
        )


def suffers(tokenizer: Tokenizer, hazard: Hazard) -> bool:
    """Whether the tokenizer does the damage that `hazard` describes."""
    if hazard.test == "becomes":
        return tokenizer.normalize(hazard.text).strip(" ▁") == hazard.other
    unknown = tokenizer.unknown_id
    text, other = tokenizer.encode([hazard.text, hazard.other]).tolist()
    if hazard.test == "unknown":
        return unknown in text and unknown not in other
    same_input = tokenizer.normalize(hazard.text) == tokenizer.normalize(hazard.other)
    return same_input or bool(_same_ids(tokenizer, [hazard.text, hazard.other]))
