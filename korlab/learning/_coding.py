"""Texts as the trainer gets them: a private code point per token, and a space at each barrier."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from korlab.learning._vocabulary import Vocabulary
from korlab.progress import progress
from korlab.tokenization import TokenBatch, Tokenizer, chunks, run_hashes
from korlab.unicode import covered

FIRST_CODE = 0x10000  # from here on, no code point is a space or a surrogate
Part = tuple[TokenBatch, NDArray[np.bool_]]  # ids, and the ones that no merge may join leftwards


def as_code_points(
    tokenizer: Tokenizer,
    vocabulary: Vocabulary,
    texts: Sequence[str],
    stage: str,
    *,
    by_sentence: bool,
    template_tokens: int,
) -> tuple[list[str], int]:
    """Return the coded texts, and how many codes occur."""
    closed, opens_word = np.zeros((2, vocabulary.size), bool)
    closed[list(tokenizer.special_tokens)] = True
    if not tokenizer.byte_level:  # SentencePiece's BPE has no split pattern to keep words apart
        for token, index in vocabulary.ids.items():
            closed[index] |= bool(re.fullmatch(r"<0x[0-9A-F]{2}>", token))
            opens_word[index] = token.startswith("▁")
    parts: list[Part] = []
    with progress(f"{stage}: encoding", len(texts), " texts") as bar:
        for chunk in chunks(texts):
            batch, starts = tokenizer.encode_words(chunk)
            starts |= opens_word[batch.ids] | closed[batch.ids] | np.roll(closed[batch.ids], 1)
            parts.append((batch, starts))
            bar.update(len(chunk))
    if by_sentence:
        _cut_sentences(parts, tokenizer)
    if template_tokens:
        parts = _without_repeats(parts, _tokens_like(tokenizer, rb" ?\d+$"), template_tokens)

    coded: list[str] = []
    seen = np.zeros(vocabulary.size, bool)
    for batch, starts in parts:
        seen[batch.ids] = True
        gaps = np.flatnonzero(starts)
        codes = np.insert(batch.ids.astype("<u4") + FIRST_CODE, gaps, ord(" "))
        joined = codes.tobytes().decode("utf-32-le")
        cuts = batch.boundaries + np.searchsorted(gaps, batch.boundaries)
        coded += [joined[start:end] for start, end in pairwise(cuts.tolist())]
    return coded, int(seen.sum())


def _tokens_like(tokenizer: Tokenizer, pattern: bytes) -> NDArray[np.bool_]:
    """Return, by id, whether a token's bytes start with a match."""
    match, used = re.compile(pattern, re.DOTALL).match, np.zeros(tokenizer.vocab_size, bool)
    for index, data in tokenizer.bytes_by_id().items():
        used[index] = bool(match(data))
    return used


def _cut_sentences(parts: list[Part], tokenizer: Tokenizer) -> None:
    """Add barriers after a sentence, and before the text of a new or indented line."""
    ends_sentence, ends_gap, starts_word, blank = (
        _tokens_like(tokenizer, pattern)
        for pattern in (rb".*[.!?]\Z", rb".*(\n|\s\s)\Z", rb" \S", rb"\s+\Z")
    )
    for batch, starts in parts:
        before, own = batch.ids[:-1], batch.ids[1:]
        starts[1:] |= (ends_sentence[before] & starts_word[own]) | (ends_gap[before] & ~blank[own])


def _without_repeats(parts: list[Part], is_number: NDArray[np.bool_], length: int) -> list[Part]:
    """Keep each run of `length` tokens only where it first occurs. All numbers count as equal."""
    runs = [
        run_hashes(TokenBatch(np.where(is_number[b.ids], -1, b.ids), b.boundaries), length)
        for b, _ in parts
    ]
    hashes = np.concatenate([found for found, _ in runs])
    repeated = np.ones(len(hashes), bool)
    repeated[np.unique(hashes, return_index=True)[1]] = False
    kept, done = [], 0
    for (batch, starts), (_, places) in zip(parts, runs, strict=True):
        again = places[repeated[done : done + len(places)]]
        done += len(places)
        dropped = covered(np.column_stack([again, again + length]), len(batch.ids))
        kept.append((batch.dropping(dropped), (starts | np.roll(dropped, 1))[~dropped]))
    return kept
