"""Words in which Latin letters touch those of the audited script."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import regex

from korlab.audit._loss import commonest
from korlab.audit._profiles import Profile
from korlab.audit.results import MixedScript, MixedWord
from korlab.tokenization import Tokenizer

_WORD_SO_FAR = regex.compile(r"(?r)[\p{L}\p{M}]*")  # matched from the end
_WORD_FROM_HERE = regex.compile(r"[\p{L}\p{M}]*")
_LATIN = regex.compile(r"\p{Latin}")
_NAME_WITH_ENDING = regex.compile(r"(?:\p{Latin}{3,}|[A-Z]{2}(?=\p{Ll}))\P{Latin}+")
_LISTED = 30


def corrected(word: str, look_alikes: Mapping[str, str]) -> str | None:
    """Return the word that a look-alike typo stands for, or None for a real compound.

    A Latin name with a native ending is a compound, even if the ending looks Latin.

    >>> [corrected(word, {"e": "е", "o": "о", "a": "а"}) for word in ("свeт", "Gоld", "iPhoneа")]
    ['свет', 'Gold', None]
    """
    if _NAME_WITH_ENDING.fullmatch(word):
        return None
    latin = _LATIN.findall(word)
    own = [letter for letter in _LATIN.sub("", word) if letter.isalpha()]
    to_latin = {alike: letter for letter, alike in look_alikes.items()}
    for strays, swap in sorted([(latin, look_alikes), (own, to_latin)], key=lambda s: len(s[0])):
        if all(letter in swap for letter in strays) and len(strays) <= 2 * len(word) / 3:
            return "".join(swap.get(letter, letter) for letter in word)
    return None


@dataclass
class Mixed:
    """The mixed words, and how many texts hold one."""

    words: Counter[str]
    rows: int

    @classmethod
    def of(cls, texts: Iterable[str], profile: Profile) -> Self:
        words, rows = Counter[str](), 0
        if profile.script == "Latin":
            return cls(words, rows)
        own = profile.letter
        touch = regex.compile(rf"(?V1)[\p{{Latin}}&&\p{{L}}](?:(?<={own}\p{{M}}*.)|\p{{M}}*{own})")
        for text in texts:
            end = 0
            while match := touch.search(text, end):
                start = _WORD_SO_FAR.match(text, 0, match.start()).start()
                end = _WORD_FROM_HERE.match(text, match.end()).end()
                words[text[start:end]] += 1
            rows += end > 0
        return cls(words, rows)

    def finish(
        self, profile: Profile, tokenizers: Sequence[Tokenizer], examples: bool
    ) -> MixedScript:
        look_alikes = dict(zip(profile.look_alikes.latin, profile.look_alikes.own, strict=True))
        typos = {word: fix for word in self.words if (fix := corrected(word, look_alikes))}
        counts = np.array([self.words[word] for word in typos], np.int64)

        def cost(tokenizer: Tokenizer, words: Iterable[str]) -> Any:
            return tokenizer.count(" " + word for word in words)

        def costs(word: str) -> dict[str, int]:
            return {tokenizer.name: cost(tokenizer, [word])[0] for tokenizer in tokenizers}

        ranked = [word for word, _ in commonest(self.words)]
        shown = [word for word in ranked if word in typos][:_LISTED]
        shown += [word for word in ranked if word not in typos][:_LISTED]
        listed = [
            MixedWord(
                word=word,
                count=self.words[word],
                kind="typo" if word in typos else "compound",
                corrected=typos.get(word),
                tokens=costs(word),
                corrected_tokens=costs(typos[word]) if word in typos else None,
            )
            for word in shown
        ]
        return MixedScript(
            word_count=self.words.total(),
            unique_words=len(self.words),
            rows=self.rows,
            typo_count=counts.sum(),
            compound_count=self.words.total() - counts.sum(),
            typo_extra_tokens={
                t.name: (cost(t, typos) - cost(t, typos.values())) @ counts for t in tokenizers
            },
            words=listed if examples else None,
        )
