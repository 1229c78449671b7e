"""Learning further merges on top of a vocabulary.

The texts are encoded once, and pairs of their tokens are joined. The merges, appended to the
vocabulary's, fire on text exactly as they did in training.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import regex

from korlab.errors import InputError
from korlab.learning._coding import Rules, coded
from korlab.learning._pairs import Join, Merger
from korlab.learning._texts import Split
from korlab.learning._vocabulary import Entry, Vocabulary
from korlab.learning._whole import rebuilt
from korlab.progress import progress
from korlab.tokenization import Tokenizer

MAX_WORDS = 4
MAX_TOKEN_BYTES = 64
_UNWANTED = re.compile(r"\d{4}|[\n\r\v\f\x85\u2028\u2029]\s*\S")


def acceptable(data: bytes, blocklist: Sequence[Any] = (), max_words: int = MAX_WORDS) -> bool:
    """Whether a model builder would take this token.

    >>> [acceptable(token) for token in (b" one of the", b"a b c d e", b"2024", b"a\\nb")]
    [True, False, False, False]
    """
    text = data.decode(errors="replace")
    short = len(data) <= MAX_TOKEN_BYTES and len(text.split()) <= max_words
    return short and not any(pattern.search(text) for pattern in (_UNWANTED, *blocklist))


def learn(vocabulary: Vocabulary, texts: Split, count: int, rules: Rules) -> Vocabulary:
    """Add up to `count` acceptable tokens."""
    if count <= 0:
        return vocabulary
    if (distinct := len(set(texts.contents))) < rules.min_documents:
        raise InputError(
            f"A token must occur in {rules.min_documents:,} different texts (min_documents), so "
            f"that none spells out one text, and the corpus leaves {distinct:,} to train on. Add "
            "text, split long texts into paragraphs or, if none is private, lower min_documents."
        )
    tokenizer = vocabulary.tokenizer()
    entries = _entries(vocabulary, tokenizer, _merges(vocabulary, tokenizer, texts, rules), rules)
    if rules.whole_characters:
        entries = rebuilt(entries, vocabulary, tokenizer)
    learned = []
    with progress(f"{rules.stage}: merging", count, " tokens") as bar:
        for entry in islice(entries, count):
            learned.append(entry)
            bar.update()
    return vocabulary.grown(learned)


def _merges(
    vocabulary: Vocabulary, tokenizer: Tokenizer, texts: Split, rules: Rules
) -> Iterator[tuple[Join, bool]]:
    """Yield each merge, and whether it occurs in enough different texts."""
    cells, starts, owners = coded(tokenizer, vocabulary, texts.training, rules)
    copies = np.array(texts.copies, np.uint8)[owners]
    weights = np.repeat(copies, np.diff(starts, append=len(cells)))
    contents, least = np.array(texts.contents, np.uint64)[owners], rules.min_documents
    starts = starts.astype(np.int32)

    def spread(places: Any) -> bool:
        return len(set(contents[starts.searchsorted(places, "right") - 1].tolist())) >= least

    for merge in Merger(cells, weights, vocabulary.size, max(2, least)):
        few = merge.places[:: 1 + len(merge.places) // (4 * least)]  # most pass on a sample
        yield merge, least <= 1 or spread(few) or spread(merge.places)


def _entries(
    vocabulary: Vocabulary,
    tokenizer: Tokenizer,
    merges: Iterator[tuple[Join, bool]],
    rules: Rules,
) -> Iterator[Entry]:
    """Yield the merges to keep, in the vocabulary's spelling.

    A merge goes with all that builds on it. No other token's own text ever used it, so every
    token that stays can still be reached.
    """
    known, blocked = vocabulary.ids, list(map(regex.compile, rules.blocklist))
    max_words = MAX_WORDS if rules.multiword else 1
    spelled = {index: token for token, index in known.items()}
    for index, ((left, right, _), common) in enumerate(merges, vocabulary.size):
        if left in spelled and right in spelled and common:
            token = spelled[left] + spelled[right].removeprefix(tokenizer.prefix)
            if token not in known and acceptable(tokenizer.bytes_of(token), blocked, max_words):
                known[token], spelled[index] = index, token
                yield Entry(token, (spelled[left], spelled[right]))
