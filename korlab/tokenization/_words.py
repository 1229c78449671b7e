"""Ids together with where words start, for training. Each comes as `2 * id + starts`."""

import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from korlab.tokenization._batch import TokenBatch, boundaries_of
from korlab.tokenization._engines import Encode, routed


def by_reference(encodings: Any) -> TokenBatch:
    """Read the starts off the encodings of `tokenizers`, which are slow to make."""
    batch = TokenBatch.from_rows([encoding.ids for encoding in encodings])
    words = TokenBatch.from_rows([encoding.word_ids for encoding in encodings]).ids
    starts = np.diff(words, prepend=-1) != 0
    starts[batch.boundaries[:-1][batch.lengths > 0]] = True
    return TokenBatch(2 * batch.ids + starts, batch.boundaries)


def split_pattern(engine: Any) -> Any:
    """Return the pattern of a byte-level pipeline that does nothing else to a text, or None."""
    if engine.normalizer is not None or engine.pre_tokenizer is None:
        return None
    match json.loads(engine.pre_tokenizer.__getstate__()).get("pretokenizers"):
        case [
            {"pattern": {"Regex": source}, "behavior": "Isolated", "invert": False},
            {"type": "ByteLevel", "use_regex": False, "add_prefix_space": False},
        ]:
            source = re.sub(r"\\x\{(\w+)\}", lambda code: rf"\U{code[1]:0>8}", source)
            try:
                pattern = regex.compile(source)
            except regex.error:
                return None
            return None if pattern.groups else pattern
    return None


def by_pattern(
    pattern: Any,
    encode: Encode,
    byte_ends: Callable[[NDArray[Any]], NDArray[np.int64]],
    reference: Encode,
    texts: list[str],
) -> TokenBatch:
    """Find the words with `regex`, and the ids with any engine."""
    words = [np.fromiter(map(len, pattern.findall(text)), np.int32) for text in texts]
    gapped = [row for row, text in enumerate(texts) if words[row].sum() != len(text)]
    if gapped:  # what the pattern skips is a word too
        usual = lambda rest: by_pattern(pattern, encode, byte_ends, reference, rest)  # noqa: E731
        return routed(texts, gapped, usual, reference)
    batch, data = encode(texts), np.frombuffer("".join(texts).encode(), np.uint8)
    ends = byte_ends(batch.ids)
    if ends[-1] != len(data):  # a byte that has no token
        return reference(texts)
    characters = np.append(np.flatnonzero(data & 0xC0 != 0x80), len(data))
    starts_word = np.zeros(len(data) + 1, bool)
    starts_word[characters[boundaries_of(np.concatenate([np.empty(0, np.int32), *words]))]] = True
    return TokenBatch(2 * batch.ids + starts_word[ends[:-1]], batch.boundaries)
