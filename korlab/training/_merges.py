"""Learning further merges on top of a vocabulary.

Each token becomes one private code point, and the `tokenizers` trainer runs on those strings.
Its merges, appended to the vocabulary's, fire on text exactly as they did in training.
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
from tokenizers import Tokenizer as Engine
from tokenizers import models, pre_tokenizers, trainers

from korlab.progress import progress, ticking
from korlab.tokenization import TokenBatch, Tokenizer, chunks
from korlab.training._texts import Split
from korlab.training._vocabulary import Entry, Vocabulary

MAX_WORDS = 4
MAX_TOKEN_BYTES = 64
_FIRST_CODE = 0x10000  # from here on, no code point is a space or a surrogate
_UNWANTED = re.compile(r"\d{4}|[\n\r\v\f\x85\u2028\u2029]\s*\S")


def acceptable(data: bytes) -> bool:
    """Whether a model builder would take this token.

    >>> [acceptable(token) for token in (b" one of the", b"a b c d e", b"2024", b"a\\nb")]
    [True, False, False, False]
    """
    text = data.decode(errors="replace")
    short = len(data) <= MAX_TOKEN_BYTES and len(text.split()) <= MAX_WORDS
    return short and not _UNWANTED.search(text)


def learn(
    vocabulary: Vocabulary, texts: Split, count: int, min_documents: int, stage: str
) -> Vocabulary:
    """Add up to `count` acceptable tokens, each of which occurs in `min_documents` texts."""
    if count <= 0:
        return vocabulary
    tokenizer = vocabulary.tokenizer()
    coded, alphabet = _as_code_points(tokenizer, vocabulary, texts.training, stage)
    asked = count + 100 + (count if min_documents > 1 else count // 50)  # some will be refused
    while True:
        engine = _train(coded, texts.copies, alphabet + asked, max(2, min_documents), stage)
        merges = json.loads(engine.to_str())["model"]["merges"]
        rare = _rare(engine, merges, coded, texts.contents, min_documents, stage)
        entries = list(_entries(vocabulary, tokenizer, merges, rare))
        if len(entries) >= count or engine.get_vocab_size() < alphabet + asked:
            return vocabulary.grown(entries[:count])
        asked *= 2


def _as_code_points(
    tokenizer: Tokenizer, vocabulary: Vocabulary, texts: Sequence[str], stage: str
) -> tuple[list[str], int]:
    """Return the texts with a space wherever no merge may cross, and how many codes occur."""
    closed, opens_word = np.zeros((2, vocabulary.size), bool)
    closed[list(tokenizer.special_tokens)] = True
    if not tokenizer.byte_level:  # SentencePiece's BPE has no split pattern to keep words apart
        for token, index in vocabulary.ids.items():
            closed[index] |= bool(re.fullmatch(r"<0x[0-9A-F]{2}>", token))
            opens_word[index] = token.startswith("▁")
    coded: list[str] = []
    seen = np.zeros(vocabulary.size, bool)
    with progress(f"{stage}: encoding", len(texts), " texts") as bar:
        for chunk in chunks(texts):
            batch, starts = tokenizer.encode_words(chunk)
            starts |= opens_word[batch.ids] | closed[batch.ids] | np.roll(closed[batch.ids], 1)
            seen[batch.ids] = True
            gaps = np.flatnonzero(starts)
            codes = np.insert(batch.ids.astype("<u4") + _FIRST_CODE, gaps, ord(" "))
            joined = codes.tobytes().decode("utf-32-le")
            cuts = batch.boundaries + np.searchsorted(gaps, batch.boundaries)
            coded += [joined[start:end] for start, end in pairwise(cuts.tolist())]
            bar.update(len(chunk))
    return coded, int(seen.sum())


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
    vocabulary: Vocabulary, tokenizer: Tokenizer, merges: Sequence[Sequence[str]], rare: set[str]
) -> Iterator[Entry]:
    """Yield the merges to keep, in the vocabulary's spelling.

    A merge goes with all that builds on it. No other token's own text ever used it, so every
    token that stays can still be reached.
    """
    known = vocabulary.ids
    spelled = {chr(_FIRST_CODE + index): token for token, index in known.items()}
    prefix = vocabulary.data["model"].get("continuing_subword_prefix") or ""
    for left, right in merges:
        if left in spelled and right in spelled and left + right not in rare:
            token = spelled[left] + spelled[right].removeprefix(prefix)
            if token not in known and acceptable(tokenizer.bytes_of(token)):
                known[token] = len(known)
                spelled[left + right] = token
                yield Entry(token, (spelled[left], spelled[right]))
