"""Do these ids belong to this tokenizer? Decode a sample, and encode it again.

A tokenizer gives one text one cutting, out of the many that would spell it. Ids from anywhere
else spell some text too, but hardly ever in the cutting that this tokenizer would choose.
"""

import re
from collections.abc import Callable, Iterator
from itertools import groupby, islice
from typing import NamedTuple
from unicodedata import normalize

from fontTools.unicodedata import script

from korlab.statistics import Smallest
from korlab.structure._outliers import Share
from korlab.structure._summary import sampled_rows
from korlab.structure.results import Decoded
from korlab.tokenization import TokenBatch, Tokenizer

STRETCHES = 2000
STRETCH_TOKENS = 128
_EDGE = 8  # tokens at each end, which the text beyond the stretch may have shaped
_PER_DOCUMENT = 4
_SHOWN = 5
_EXCERPT = 200


class DecodedStretch(NamedTuple):
    """Some ids, decoded: whether they are valid text, and whether that encodes to the same."""

    tokens: int
    text: str
    valid: bool
    same: bool


class FileSample(NamedTuple):
    """What the stretches of one file show. Each share counts stretches, weighted by their ids."""

    stretches: int
    bytes_per_token: float
    misses: Share
    decomposed: Share
    garbled: Share

    @property
    def round_trip_percent(self) -> float:
        return 100 - self.misses.percent


def decode_sample(tokenizer: Tokenizer, sample: TokenBatch, *, quote: bool) -> Decoded | None:
    """Judge the first stretches of a sample that is in random order."""
    stretches = _decoded(tokenizer, sample)
    if not stretches:
        return None
    tokens = sum(stretch.tokens for stretch in stretches)
    shown = stretches[::_PER_DOCUMENT][:_SHOWN] if quote else []
    return Decoded(
        stretches=len(stretches),
        tokens=tokens,
        valid_percent=100 * sum(s.tokens for s in stretches if s.valid) / tokens,
        round_trip_percent=100 * sum(s.tokens for s in stretches if s.same) / tokens,
        samples=[stretch.text[:_EXCERPT] for stretch in shown],
    )


def decode_file(tokenizer: Tokenizer, sample: Smallest | None) -> FileSample | None:
    """Judge one file by its own sample."""
    stretches = _decoded(tokenizer, sampled_rows(sample)) if sample else []
    if not stretches:
        return None
    tokens = sum(stretch.tokens for stretch in stretches)

    def share(holds: Callable[[DecodedStretch], bool]) -> Share:
        part = sum(stretch.tokens for stretch in stretches if holds(stretch)) / tokens
        return Share(part * len(stretches), len(stretches))

    return FileSample(
        stretches=len(stretches),
        bytes_per_token=sum(len(stretch.text.encode()) for stretch in stretches) / tokens,
        misses=share(lambda stretch: not stretch.same),
        decomposed=share(lambda stretch: len(normalize("NFC", stretch.text)) < len(stretch.text)),
        garbled=share(lambda stretch: _is_garbled(stretch.text)),
    )


def _is_garbled(text: str) -> bool:
    """Whether most of what is not ASCII shows that the text was read in the wrong encoding.

    That leaves U+FFFD, UTF-8 spelled as one-byte letters, or whole words of Latin-1's signs. Where
    the decoder skipped what it could not read, it leaves lone letters of many alphabets.

    >>> [_is_garbled(text) for text in ("РјРёСЂ", "мир", "cafÃ©", "café", "¾È³ç", "Ïðèâåò")]
    [True, False, True, False, True, True]
    """
    # A stretch may begin or end inside a character, which leaves up to three U+FFFD.
    text = re.sub(r"^\ufffd{1,3}|\ufffd$", "", text)
    lone = re.findall("(?<![\x80-\u07ff])[\u0100-\u07ff](?![\x80-\u07ff])", text)
    if len(set(map(script, lone))) > 2 and max(text) < "\u3000":
        return True
    plain = len(text.encode("ascii", "ignore"))
    mended = max(
        len(text.encode(codec, "ignore").decode("utf-8", "ignore").encode()) - plain
        for codec in ("latin-1", "cp1252", "cp1251")
    )
    signs = sum(len(run) for run in re.findall("[\xa1-\xff]{4,}", text) if len(set(run)) > 2)
    return 2 * (max(mended, signs) + text.count("\ufffd")) > len(text) - plain


def _decoded(tokenizer: Tokenizer, sample: TokenBatch) -> list[DecodedStretch]:
    stretches = list(islice(_stretches(tokenizer, sample), STRETCHES))
    if not stretches:
        return []
    size, free = tokenizer.vocab_size, tokenizer.free_ids
    known = [[i for i in ids if i < size and i not in free] for ids in stretches]
    texts = tokenizer.decode_batch(known)
    again = tokenizer.encode(texts).tolist()
    decoded = []
    for ids, kept, text, back in zip(stretches, known, texts, again, strict=True):
        # A stretch may begin or end inside a character. A text may also hold U+FFFD itself.
        valid = kept == ids and (back == ids or "\ufffd" not in text.strip("\ufffd"))
        decoded.append(DecodedStretch(len(ids), text, valid, kept == ids and _inside(ids, back)))
    return decoded


def _stretches(tokenizer: Tokenizer, sample: TokenBatch) -> Iterator[list[int]]:
    """Yield runs of ids without special tokens, whose spellings would be encoded as text."""
    specials = tokenizer.special_tokens
    for row in sample:
        beginning = row[: _PER_DOCUMENT * STRETCH_TOKENS].tolist()
        for special, run in groupby(beginning, specials.__contains__):
            while not special and (ids := list(islice(run, STRETCH_TOKENS))):
                yield ids


def _inside(ids: list[int], back: list[int]) -> bool:
    """Whether `back` holds all of `ids` but for its edges."""
    edge = min(_EDGE, len(ids) // 4)
    middle = ids[edge : len(ids) - edge]
    return any(back[at : at + len(middle)] == middle for at in range(len(back) - len(middle) + 1))
