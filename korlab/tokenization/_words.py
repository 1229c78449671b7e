"""Ids together with where words start, for training. Each comes as `2 * id + starts`.

A word is a stretch of text that the pre-tokenizer hands to the model alone.
"""

import re
from functools import partial
from typing import Any

import numpy as np
import regex

from korlab.tokenization import _choice
from korlab.tokenization._batch import Encode, TokenBatch, boundaries_of
from korlab.tokenization._encoders import Loaded, encoder, refusals
from korlab.tokenization._guards import Guarded
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._pipelines import split_pattern


def word_encoder(lexicon: Lexicon, texts: list[str]) -> Encode:
    """Return the quickest way to the words of such texts. What it loads is freed with it.

    Where a pipeline only cuts by a known pattern, `regex` finds the words and any engine the ids.
    """
    reference, source = partial(_by_reference, lexicon), split_pattern(lexicon)
    only_cuts = not lexicon.backend.engine.normalizer and not lexicon.added_tokens
    if not source or not only_cuts or sum(map(len, texts)) < _choice.WORTH_AN_ENGINE:
        return reference
    pattern = regex.compile(re.sub(r"\\x\{(\w+)\}", lambda code: rf"\U{code[1]:0>8}", source))
    loaded: Loaded = {}
    engine = _choice.choose_for(lexicon, texts, loaded)
    quick = partial(_by_pattern, lexicon, pattern, encoder(lexicon, engine, loaded))
    return Guarded("regex", quick, reference, lexicon.name, lexicon.lacking_bytes)


def _by_reference(lexicon: Lexicon, texts: list[str]) -> TokenBatch:
    """Read the starts off the encodings of `tokenizers`, which are slow to make."""
    with refusals(lexicon):
        encodings = lexicon.backend.engine.encode_batch(texts, add_special_tokens=False)
    batch = TokenBatch.from_rows([encoding.ids for encoding in encodings])
    words = TokenBatch.from_rows([encoding.word_ids for encoding in encodings]).ids
    starts = np.diff(words, prepend=-1) != 0
    starts[batch.boundaries[:-1][batch.lengths > 0]] = True
    return TokenBatch(2 * batch.ids + starts, batch.boundaries)


def _by_pattern(lexicon: Lexicon, pattern: Any, encode: Encode, texts: list[str]) -> TokenBatch:
    """The pattern skips nothing, so the lengths of its matches say where words start."""
    words = [np.fromiter(map(len, pattern.findall(text)), np.int32) for text in texts]
    batch, data = encode(texts), np.frombuffer("".join(texts).encode(), np.uint8)
    ends = lexicon.join_bytes(batch.ids)[1]
    if ends[-1] != len(data):  # a byte that has no token
        return _by_reference(lexicon, texts)
    characters = np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))
    starts_word = np.zeros(len(data) + 1, bool)
    starts_word[characters[boundaries_of(np.concatenate([np.empty(0, np.int32), *words]))]] = True
    return TokenBatch(2 * batch.ids + starts_word[ends[:-1]], batch.boundaries)
