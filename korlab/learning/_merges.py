"""Learning further tokens on top of a vocabulary.

The texts are encoded once, and pairs of their tokens are joined. The merges, appended to the
vocabulary's, fire on text exactly as they did in training.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import regex

from korlab.errors import InputError, counted
from korlab.learning._characters import lost_to_unknown, spelled_in_bytes
from korlab.learning._coding import Rules, coded
from korlab.learning._pairs import Merger
from korlab.learning._vocabulary import Entry, Vocabulary
from korlab.progress import progress
from korlab.study import Split
from korlab.tokenization import is_whole, merged, ranks_of

MAX_WORDS = 4
MAX_TOKEN_BYTES = 64
_UNWANTED = re.compile(r"\d{4}|[\n\r\v\f\x85\u2028\u2029]\s*\S")


def extend_vocabulary(
    start: Vocabulary,
    texts: Split,
    count: int,
    rules: Rules,
    *,
    characters_only: bool,
    capped: bool,
) -> tuple[Vocabulary, list[str]]:
    """Add up to `count` entries. Every lost character comes first, a held-out text's too.

    Unless the count is `capped`, it grows to hold all of those. Return the grown vocabulary, and
    what a report should say about it.
    """
    base, warnings = start.base, []
    characters: list[Entry] = []
    if base.byte_fallback:
        distinct = list(dict(zip(texts.contents, texts.training, strict=True)).values())
        common = spelled_in_bytes(start, distinct, rules.min_documents)
        characters = common[: count if characters_only else count // 2]
    elif "unk" in base.special_ids and not base.byte_level:
        lost = lost_to_unknown(start, texts.training + texts.held_out)
        for number, forms in enumerate(lost):  # a character gets all its forms, or none
            if capped and len(characters) + len(forms) > count:
                warnings.append(
                    f"The new tokenizer still loses {counted(len(lost) - number, 'character')} of "
                    f"the corpus. Raise new_tokens to {sum(map(len, lost)):,} or more."
                )
                break
            characters += forms
    grown = start.grown(characters)
    if not characters_only:
        grown = learn(grown, texts, count - len(characters), rules, whole=base.byte_level)
    return grown, warnings


def learn(
    vocabulary: Vocabulary, texts: Split, count: int, rules: Rules, *, whole: bool = False
) -> Vocabulary:
    """Add up to `count` acceptable tokens. With `whole`, none starts inside a character."""
    if count <= 0:
        return vocabulary
    if (distinct := len(set(texts.contents))) < rules.min_documents:
        raise InputError(
            f"A token must occur in {rules.min_documents:,} different texts (min_documents), so "
            f"that none spells out one text, and the corpus leaves {distinct:,} to train on. Add "
            "text, split long texts into paragraphs or, if none is private, lower min_documents."
        )
    entries = _entries(vocabulary, texts, rules)
    if whole:
        entries = _rebuilt(entries, vocabulary)
    learned = []
    with progress(f"{rules.stage}: merging", count, " tokens") as bar:
        for entry in islice(entries, count):
            learned.append(entry)
            bar.update()
    return vocabulary.grown(learned)


def _entries(vocabulary: Vocabulary, texts: Split, rules: Rules) -> Iterator[Entry]:
    """Yield the merges that are acceptable and occur in enough different texts.

    A merge goes with all that builds on it. No other token's own text ever used it, so every
    token that stays can still be reached.
    """
    cells, starts = coded(vocabulary, texts.training, rules)
    weights = np.repeat(np.array([*texts.copies, 0], np.uint8), np.diff(starts, append=len(cells)))
    contents, least = np.array(texts.contents, np.uint64), rules.min_documents

    def is_spread(places: Any) -> bool:
        return len(set(contents[starts.searchsorted(places, "right") - 1].tolist())) >= least

    base, known = vocabulary.base, vocabulary.ids
    blocked = list(map(regex.compile, rules.blocklist))
    max_words = MAX_WORDS if rules.multiword else 1
    spelled = {index: token for token, index in known.items()}
    joins = Merger(cells, weights, vocabulary.size, max(2, least))
    for index, (left, right, places) in enumerate(joins, vocabulary.size):
        few = places[:: 1 + len(places) // (4 * least)]  # most pass on a sample
        if left in spelled and right in spelled and (is_spread(few) or is_spread(places)):
            token = spelled[left] + spelled[right].removeprefix(base.prefix)
            if token not in known and acceptable(base.bytes_of(token), blocked, max_words):
                known[token], spelled[index] = index, token
                yield Entry(token, (spelled[left], spelled[right]))


def acceptable(data: bytes, blocklist: Sequence[Any] = (), max_words: int = MAX_WORDS) -> bool:
    """Whether a model builder would take this token.

    >>> [acceptable(token) for token in (b" one of the", b"a b c d e", b"2024", b"a\\nb")]
    [True, False, False, False]
    """
    text = data.decode(errors="replace")
    short = len(data) <= MAX_TOKEN_BYTES and len(text.split()) <= max_words
    return short and not any(pattern.search(text) for pattern in (_UNWANTED, *blocklist))


def _rebuilt(learned: Iterable[Entry], vocabulary: Vocabulary) -> Iterator[Entry]:
    """Yield the merges that make each learned token that is whole text, in a byte-level base.

    Left alone, BPE joins stray bytes, such as the last two of a Hangul syllable, and that token
    then fires inside Khmer or Han text. So each token that is kept is built anew: first every
    character from its lead byte on, then the characters from the left.
    """
    base, known, ranks = vocabulary.base, set(vocabulary.ids), ranks_of(vocabulary.merges)
    for token, _ in learned:
        if token in known or not is_whole(base.bytes_of(token)):
            continue
        steps: dict[str, tuple[str, str]] = {}
        while len(pieces := merged(token, ranks)) > 1:
            inside = [at for at, p in enumerate(pieces) if base.bytes_of(p)[0] & 0xC0 == 0x80]
            at = inside[0] if inside else 1
            left, right = pieces[at - 1 : at + 1]
            if left + right in known or left + right in steps:
                # The base has that token, and reaches it in another way or not at all.
                for pair in steps.values():
                    del ranks[pair]
                break
            steps[left + right] = (left, right)
            ranks[left, right] = len(ranks)
        else:
            known.update(steps)
            yield from map(Entry, steps, steps.values())
