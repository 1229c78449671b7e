"""What differs in a text and not in its ids: letters that merge, and marks that are stripped."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from korlab.audit._profiles import Hazard, Profile, characters_of
from korlab.audit._words import Codes, Integers, distinct_runs, matches
from korlab.audit.results import Collisions
from korlab.statistics import Smallest
from korlab.tokenization import TokenBatch, Tokenizer, ranges

SPELLS, STRIPPED = 1, 2  # a character spells with a mark; it does, and the mark is stripped
_ATTACHED = r"[\p{M}\u200c\u200d]"  # a joiner may stand before a letter's mark
_CLUSTER = 16  # no script puts this many marks on a letter, so the rest are not looked at
_TRACKED_WORDS = 200_000
_LISTED = 50


class Folding:
    """The letters of a script that a tokenizer cannot tell apart, and the marks that it drops."""

    def __init__(self, tokenizer: Tokenizer, profile: Profile) -> None:
        self.tokenizer, self.profile = tokenizer, profile
        spelling = [*characters_of(rf"[{profile.letter}&&[\x00-\uffff]]"), *profile.signs]
        changed = {c: to for c in spelling if (to := tokenizer.normalize(c)) != c}
        groups = _same_ids(tokenizer, [*changed, *changed.values(), *profile.letters])
        merged = {c: first for first, *rest in map(_different, groups) for c in rest if len(c) == 1}
        self.letters = {*merged, *merged.values()}

        # Optional marks are tried too, since they can tell words apart.
        letter = next(filter(str.isalpha, profile.letters + profile.syllables), "a")
        dropped = _alike(tokenizer, [(letter + mark, letter) for mark in profile.marks])
        self.dropped_marks = dict.fromkeys(compress(profile.marks, dropped), "")
        self.fold = str.maketrans(merged | self.dropped_marks)

    def words(self, words: Iterable[str]) -> Smallest:
        """Keep the words that could merge. Partners share a key, so a sample keeps both."""
        forms = {normalize("NFC", word).lower() for word in words} if self.fold else set()
        keyed = [
            (xxh3_64_intdigest(word.translate(self.fold).encode()), word)
            for word in forms
            if self.dropped_marks or not self.letters.isdisjoint(word)
        ]
        return Smallest(_TRACKED_WORDS, keyed, distinct=True)

    def finish(self, letters: Iterable[str], words: Smallest) -> Collisions:
        """Report on the language's letters and the corpus's own."""
        own = self.profile.letters
        folded = self.letters & (self.profile.alphabet | self.profile.signs)
        groups = _same_ids(self.tokenizer, [*own, *own.upper(), *"aA", *folded, *letters])
        sharing = Counter(key for key, _ in words.items)
        merged = _same_ids(self.tokenizer, (word for key, word in words.items if sharing[key] > 1))
        return Collisions(
            letters=sorted(group for group in map(_different, groups) if len(group) > 1),
            case_folding=any(len(_different(group)) < len(group) for group in groups),
            word_groups=len(merged),
            words_sampled=len(words.items) == words.size,
            words=sorted(merged)[:_LISTED],
        )


class Marks:
    """What a tokenizer does to each *cluster*, a letter with its marks, learned as they turn up.

    A mark cannot be tested alone, since a normalizer may join it to its letter or drop it there.
    """

    def __init__(self, tokenizer: Tokenizer, profile: Profile) -> None:
        self.tokenizer, self.profile = tokenizer, profile
        self._accented = [ord(c) for c in characters_of(profile.letter) if profile.marks_in(c)]
        self._flags: dict[str, list[int]] = {}

    def flags(self, codes: Codes, starts: Integers) -> NDArray[np.uint8]:
        """Return `SPELLS`, `STRIPPED` or 0 for each character of texts that begin at `starts`."""
        attached = np.append(matches(_ATTACHED, codes), False)
        attached[starts] = False  # a mark does not belong to the text before its own
        follows, goes_on = attached[:-1], attached[1:]
        in_cluster = follows | goes_on | np.isin(codes, self._accented)
        begins = np.flatnonzero(in_cluster & ~follows)
        sizes = (np.flatnonzero(in_cluster & ~goes_on) + 1 - begins).clip(max=_CLUSTER)
        places = ranges(begins, sizes)

        clusters, which = distinct_runs(codes[places], sizes)
        self._test(set(clusters) - self._flags.keys())
        flags = np.zeros(len(codes), np.uint8)
        flags[places] = TokenBatch.from_rows([self._flags[c] for c in clusters]).take(which).ids
        return flags

    def _test(self, clusters: Iterable[str]) -> None:
        """A mark is stripped if its cluster gets the same ids without it, or none at all."""
        places, trials = [], []
        for cluster in clusters:
            flags = self._flags[cluster] = [0] * len(cluster)
            if not self.profile.own_letter.match(cluster):
                continue
            for at, character in enumerate(cluster):
                for mark in self.profile.marks_in(character):
                    flags[at] = SPELLS
                    rest = normalize("NFC", normalize("NFD", character).replace(mark, "", 1))
                    for without in (cluster[:at] + rest + cluster[at + 1 :], ""):
                        places.append((flags, at))
                        trials.append((cluster, without))
        for flags, at in compress(places, _alike(self.tokenizer, trials)):
            flags[at] = STRIPPED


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


def _alike(tokenizer: Tokenizer, pairs: Sequence[tuple[str, str]]) -> Iterator[bool]:
    """Yield whether the two texts of each pair reach the model alike.

    An unknown token hides any difference, so there the normalizer decides.
    """
    texts = list(chain(*pairs))
    ids = dict(zip(texts, tokenizer.encode(texts).tolist(), strict=True))
    for text, other in pairs:
        if tokenizer.unknown_id in ids[text]:
            yield tokenizer.normalize(text) == tokenizer.normalize(other)
        else:
            yield ids[text] == ids[other]


def _different(group: Iterable[str]) -> list[str]:
    """Return the members that differ by more than case or Unicode form."""
    return sorted({normalize("NFC", text).lower() for text in group})
