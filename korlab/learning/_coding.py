"""Texts as the trainer gets them: one array of ids, with a barrier where no merge may cross."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from korlab.errors import InputError
from korlab.learning._pairs import BARRIER, Ids
from korlab.learning._vocabulary import Vocabulary
from korlab.progress import progress
from korlab.tokenization import (
    TokenBatch,
    Tokenizer,
    boundaries_of,
    chunks,
    run_hashes,
    starts_of,
    word_encoder,
)
from korlab.unicode import covered

Part = tuple[TokenBatch, NDArray[np.bool_]]  # ids, and the ones that no merge may join leftwards
_LONGEST_RUN = 20_000
_LONG_RUN = re.compile(rf"(?<!\S)\S{{{_LONGEST_RUN + 1},}}")
_ADDRESS = re.compile(r"(?<![\w.+%'-])[\w.+%'-]++@[\w-]+(?:\.[\w-]+)+")
# Seven digits or more, in any groups. Card, account and resident numbers look like this too.
_PHONE_NUMBER = re.compile(r"\d(?:[ ().\xa0\u2010-\u2015-]{0,3}\d){6,}")


@dataclass(frozen=True)
class Rules:
    """What a stage may learn.

    With `multiword`, a token may span words, though not sentences or lines. The rest are as in
    the parameters.
    """

    stage: str
    min_documents: int
    blocklist: Sequence[str] = ()
    template_tokens: int = 0
    multiword: bool = False


def without_contacts(text: str) -> list[str]:
    """Return the parts of a text around its e-mail addresses and phone numbers.

    >>> without_contacts("To a.b@example.com or 010-1234-5678 by 18:30")
    ['To', ' or', ' by 18:30']
    """
    parts = _ADDRESS.split(text) if "@" in text else [text]
    *before, last = (piece for part in parts for piece in _PHONE_NUMBER.split(part))
    return [*(piece.removesuffix(" ") for piece in before), last]


def in_parts(text: str) -> Iterator[str]:
    """Yield a text, cut inside any run without a space that would stall a split pattern."""
    start = 0
    if len(text) > _LONGEST_RUN:
        for run in _LONG_RUN.finditer(text):
            for cut in range(run.start() + _LONGEST_RUN, run.end(), _LONGEST_RUN):
                yield text[start:cut]
                start = cut
    yield text[start:]


def coded(vocabulary: Vocabulary, texts: Sequence[str], rules: Rules) -> tuple[Ids, Ids]:
    """Return the cells, which hold the ids and barriers, and where each text starts in them.

    The last start is that of the closing barrier.
    """
    tokenizer = vocabulary.tokenizer
    rows = [[part for rest in without_contacts(text) for part in in_parts(rest)] for text in texts]
    first_rows = starts_of(rows)
    texts = [part for parts in rows for part in parts]
    del rows
    closed, opens_word = np.zeros((2, vocabulary.size), bool)
    closed[list(tokenizer.special_tokens)] = True
    if not tokenizer.byte_level:  # SentencePiece's BPE has no split pattern to keep words apart
        for token, index in vocabulary.ids.items():
            closed[index] |= bool(re.fullmatch(r"<0x[0-9A-F]{2}>", token))
            opens_word[index] = token.startswith("▁")
    elif not rules.multiword:  # a base's own pattern may let tokens cross spaces
        opens_word = _tokens_like(tokenizer, rb" \S")
    parts: list[Part] = []
    encode = word_encoder(tokenizer, texts)
    with progress(f"{rules.stage}: encoding", len(texts), " texts") as bar:
        for chunk in chunks(texts):
            marked = encode(chunk)
            batch, starts = TokenBatch(marked.ids >> 1, marked.boundaries), marked.ids & 1 > 0
            starts |= opens_word[batch.ids] | closed[batch.ids] | np.roll(closed[batch.ids], 1)
            parts.append((batch, starts))
            bar.update(len(chunk))
    del encode  # and with it the fast engine, before the largest arrays are made
    if rules.multiword:
        _cut_sentences(parts, tokenizer)
    if length := rules.template_tokens:
        parts = _without_repeats(parts, _tokens_like(tokenizer, rb" ?\d+$"), length)

    size = sum(len(batch.ids) + int(starts.sum()) for batch, starts in parts) + 1
    if size >= 2**31:
        raise InputError("The texts hold over two billion tokens, the limit. Lower memory_gib.")
    cells, lengths, at = np.full(size, BARRIER, np.int32), [], 0
    while parts:
        batch, starts = parts.pop(0)
        gaps = np.flatnonzero(starts)
        cuts = batch.boundaries + np.searchsorted(gaps, batch.boundaries)
        cells[at : at + cuts[-1]] = np.insert(batch.ids, gaps, BARRIER)
        lengths.append(np.diff(cuts))
        at += cuts[-1]
    return cells, boundaries_of(np.concatenate(lengths))[first_rows].astype(np.int32)


def _tokens_like(tokenizer: Tokenizer, pattern: bytes) -> NDArray[np.bool_]:
    """Return, by id, whether a token's bytes start with a match."""
    match, like = re.compile(pattern, re.DOTALL).match, np.zeros(tokenizer.vocab_size, bool)
    like[[index for index, data in tokenizer.bytes_by_id().items() if match(data)]] = True
    return like


def _cut_sentences(parts: list[Part], tokenizer: Tokenizer) -> None:
    """Add barriers after a sentence, and before the text of a new or indented line."""
    patterns = rb".*[.!?]\Z", rb".*(\n|\s\s)\Z", rb" \S", rb"\s+\Z"
    ends_sentence, ends_gap, starts_word, blank = (_tokens_like(tokenizer, p) for p in patterns)
    for batch, starts in parts:
        before, own = batch.ids[:-1], batch.ids[1:]
        starts[1:] |= (ends_sentence[before] & starts_word[own]) | (ends_gap[before] & ~blank[own])


def _without_repeats(parts: list[Part], is_number: NDArray[np.bool_], length: int) -> list[Part]:
    """Keep each run of `length` tokens only where it first occurs. All numbers count as equal."""

    def runs_of(batch: TokenBatch) -> tuple[NDArray[np.uint64], NDArray[np.intp]]:
        return run_hashes(
            TokenBatch(np.where(is_number[batch.ids], -1, batch.ids), batch.boundaries), length
        )

    hashes = np.concatenate([runs_of(batch)[0] for batch, _ in parts])
    hashes.sort()
    repeating = np.unique(hashes[1:][hashes[1:] == hashes[:-1]])
    del hashes
    if not len(repeating):
        return parts
    met, kept = np.zeros(len(repeating), bool), []
    for batch, starts in parts:
        own_hashes, places = runs_of(batch)
        order = np.argsort(own_hashes, kind="stable")
        which = np.searchsorted(repeating, own_hashes[order]).clip(max=len(repeating) - 1)
        repeats = repeating[which] == own_hashes[order]
        which, places = which[repeats], places[order][repeats]
        again = places[met[which] | (np.diff(which, prepend=-1) == 0)]
        met[which] = True
        dropped = covered(np.column_stack([again, again + length]), len(batch.ids))
        kept.append((batch.dropping(dropped), (starts | np.roll(dropped, 1))[~dropped]))
    return kept
