"""Ids together with where words start, for training. Each comes as `2 * id + starts`."""

import re
from functools import partial
from typing import Any

import numpy as np
import regex

from korlab.tokenization._batch import TokenBatch, boundaries_of
from korlab.tokenization._engines import lacking_bytes
from korlab.tokenization._guards import Encode, Guarded
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._pipelines import split_pattern, steps


def by_reference(encodings: Any) -> TokenBatch:
    """Read the starts off the encodings of `tokenizers`, which are slow to make."""
    batch = TokenBatch.from_rows([encoding.ids for encoding in encodings])
    words = TokenBatch.from_rows([encoding.word_ids for encoding in encodings]).ids
    starts = np.diff(words, prepend=-1) != 0
    starts[batch.boundaries[:-1][batch.lengths > 0]] = True
    return TokenBatch(2 * batch.ids + starts, batch.boundaries)


def quickest(lexicon: Lexicon, encode: Encode, reference: Encode) -> Encode:
    """Return a quicker way than `reference`, for a pipeline that only cuts by a known pattern.

    `encode` gives plain ids.
    """
    engine = lexicon.backend.engine
    source = split_pattern(steps(engine.pre_tokenizer))
    if not source or engine.normalizer is not None or lexicon.added_tokens:
        return reference
    pattern = regex.compile(re.sub(r"\\x\{(\w+)\}", lambda code: rf"\U{code[1]:0>8}", source))
    quick = partial(by_pattern, pattern, encode, lexicon, reference)
    return Guarded(quick, reference, ("regex", lexicon.name), lacking_bytes(lexicon))


def by_pattern(
    pattern: Any, encode: Encode, lexicon: Lexicon, reference: Encode, texts: list[str]
) -> TokenBatch:
    """Find the words with `regex`, and the ids with any engine. The pattern skips nothing."""
    words = [np.fromiter(map(len, pattern.findall(text)), np.int32) for text in texts]
    batch, data = encode(texts), np.frombuffer("".join(texts).encode(), np.uint8)
    ends = lexicon.join_bytes(batch.ids)[1]
    if ends[-1] != len(data):  # a byte that has no token
        return reference(texts)
    characters = np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))
    starts_word = np.zeros(len(data) + 1, bool)
    starts_word[characters[boundaries_of(np.concatenate([np.empty(0, np.int32), *words]))]] = True
    return TokenBatch(2 * batch.ids + starts_word[ends[:-1]], batch.boundaries)
