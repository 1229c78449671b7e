"""Learning further merges on top of a vocabulary.

Each token becomes one private code point, and the `tokenizers` trainer runs on those strings.
Its merges, appended to the vocabulary's, fire on text exactly as they did in training.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import regex
from tokenizers import Tokenizer as Engine
from tokenizers import models, pre_tokenizers, trainers

from korlab.learning._coding import FIRST_CODE, as_code_points
from korlab.learning._texts import Split
from korlab.learning._vocabulary import Entry, Vocabulary
from korlab.learning._whole import rebuilt
from korlab.progress import progress, ticking
from korlab.tokenization import TokenBatch, Tokenizer, chunks

MAX_WORDS = 4
MAX_TOKEN_BYTES = 64
_UNWANTED = re.compile(r"\d{4}|[\n\r\v\f\x85\u2028\u2029]\s*\S")


def acceptable(data: bytes, blocklist: Sequence[Any] = ()) -> bool:
    """Whether a model builder would take this token.

    >>> [acceptable(token) for token in (b" one of the", b"a b c d e", b"2024", b"a\\nb")]
    [True, False, False, False]
    """
    text = data.decode(errors="replace")
    short = len(data) <= MAX_TOKEN_BYTES and len(text.split()) <= MAX_WORDS
    return short and not any(pattern.search(text) for pattern in (_UNWANTED, *blocklist))


@dataclass(frozen=True)
class Rules:
    """What a stage may learn.

    With `by_sentence`, no token spans two sentences or lines. With `whole_characters`, none
    starts inside a character. `template_tokens` is as in the parameters.
    """

    stage: str
    blocklist: Sequence[str]
    min_documents: int = 1
    template_tokens: int = 0
    by_sentence: bool = False
    whole_characters: bool = False


def learn(vocabulary: Vocabulary, texts: Split, count: int, rules: Rules) -> Vocabulary:
    """Add up to `count` acceptable tokens."""
    if count <= 0:
        return vocabulary
    tokenizer, stage, least = vocabulary.tokenizer(), rules.stage, rules.min_documents
    coded, alphabet = as_code_points(
        tokenizer,
        vocabulary,
        texts.training,
        stage,
        by_sentence=rules.by_sentence,
        template_tokens=rules.template_tokens,
    )
    asked = count + 100 + (count if least > 1 else count // 50)  # some will be refused
    while True:
        engine = _train(coded, texts.copies, alphabet + asked, max(2, least), stage)
        merges = json.loads(engine.to_str())["model"]["merges"]
        rare = _rare(engine, merges, coded, texts.contents, least, stage)
        entries = list(_entries(vocabulary, tokenizer, merges, rare, rules.blocklist))
        if rules.whole_characters:
            entries = list(rebuilt(entries, vocabulary, tokenizer))
        if len(entries) >= count or engine.get_vocab_size() < alphabet + asked:
            return vocabulary.grown(entries[:count])
        asked *= 2


def _train(coded: Sequence[str], copies: Sequence[int], size: int, least: int, stage: str) -> Any:
    engine = Engine(models.BPE())
    engine.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    # No limit_alphabet: it breaks ties at random, and the file's hash would change.
    trainer = trainers.BpeTrainer(vocab_size=size, min_frequency=least, show_progress=False)
    repeated = chain.from_iterable([text] * n for text, n in zip(coded, copies, strict=True))
    with ticking(f"{stage}: merging"):
        engine.train_from_iterator(repeated, trainer)
    return engine


def _rare(
    engine: Any,
    merges: Sequence[Sequence[str]],
    coded: Sequence[str],
    contents: Sequence[int],
    minimum: int,
    stage: str,
) -> set[str]:
    """Return the tokens that form, alone or on the way to a longer one, in too few texts."""
    if minimum <= 1:
        return set()
    ids = engine.get_vocab()
    found: list[set[int]] = [set() for _ in ids]
    enough = np.zeros(len(ids), bool)
    done = 0
    with progress(f"{stage}: counting texts", len(coded), " texts") as bar:
        for chunk in chunks(coded):
            batch = TokenBatch.from_rows([item.ids for item in engine.encode_batch_fast(chunk)])
            rows = done + batch.row_numbers
            open_ = ~enough[batch.ids]
            for token, row in zip(batch.ids[open_].tolist(), rows[open_].tolist(), strict=True):
                if len(found[token]) < minimum:
                    found[token].add(contents[row])
                else:
                    enough[token] = True
            done += len(chunk)
            bar.update(len(chunk))
    for left, right in reversed(merges):
        for part in (found[ids[left]], found[ids[right]]):
            if len(part) < minimum:
                part |= found[ids[left + right]]
    return {token for token, index in ids.items() if len(found[index]) < minimum}


def _entries(
    vocabulary: Vocabulary,
    tokenizer: Tokenizer,
    merges: Sequence[Sequence[str]],
    rare: set[str],
    blocklist: Sequence[str],
) -> Iterator[Entry]:
    """Yield the merges to keep, in the vocabulary's spelling.

    A merge goes with all that builds on it. No other token's own text ever used it, so every
    token that stays can still be reached.
    """
    known, blocked = vocabulary.ids, list(map(regex.compile, blocklist))
    spelled = {chr(FIRST_CODE + index): token for token, index in known.items()}
    for left, right in merges:
        if left in spelled and right in spelled and left + right not in rare:
            token = spelled[left] + spelled[right].removeprefix(vocabulary.prefix)
            if token not in known and acceptable(tokenizer.bytes_of(token), blocked):
                known[token] = len(known)
                spelled[left + right] = token
                yield Entry(token, (spelled[left], spelled[right]))
