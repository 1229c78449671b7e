"""Do these ids belong to this tokenizer? Decode a sample, and encode it again.

A tokenizer gives one text one cutting, out of the many that would spell it. Ids from anywhere
else spell some text too, but hardly ever in the cutting that this tokenizer would choose.
"""

from collections.abc import Iterator
from itertools import groupby, islice

from korlab.structure.results import Decoded
from korlab.tokenization import TokenBatch, Tokenizer

STRETCHES = 2000
STRETCH_TOKENS = 128
_EDGE = 8  # tokens at each end, which the text beyond the stretch may have shaped
_PER_DOCUMENT = 4
_SHOWN = 5
_EXCERPT = 200


def decode_sample(tokenizer: Tokenizer, sample: TokenBatch, *, quote: bool) -> Decoded | None:
    """Judge the first stretches of a sample that is in random order."""
    stretches = list(islice(_stretches(tokenizer, sample), STRETCHES))
    if not stretches:
        return None
    size, free = tokenizer.vocab_size, tokenizer.free_ids
    known = [[i for i in ids if i < size and i not in free] for ids in stretches]
    texts = tokenizer.decode_batch(known)
    again = tokenizer.encode(texts).tolist()
    tokens, valid, same = sum(map(len, stretches)), 0, 0
    for ids, kept, text, back in zip(stretches, known, texts, again, strict=True):
        if kept == ids:
            # A stretch may begin or end inside a character. A text may also hold U+FFFD itself.
            valid += len(ids) * (back == ids or "\ufffd" not in text.strip("\ufffd"))
            same += len(ids) * _inside(ids, back)
    shown = texts[::_PER_DOCUMENT][:_SHOWN] if quote else []
    return Decoded(
        stretches=len(stretches),
        tokens=tokens,
        valid_percent=100 * valid / tokens,
        round_trip_percent=100 * same / tokens,
        samples=[text[:_EXCERPT] for text in shown],
    )


def _stretches(tokenizer: Tokenizer, sample: TokenBatch) -> Iterator[list[int]]:
    """Yield runs of ids without special tokens, whose spellings would be encoded as text."""
    specials = tokenizer.special_tokens
    for row in sample:
        beginning = row[: _PER_DOCUMENT * STRETCH_TOKENS].tolist()
        for special, run in groupby(beginning, specials.__contains__):
            ids = [] if special else list(run)
            yield from (ids[at : at + STRETCH_TOKENS] for at in range(0, len(ids), STRETCH_TOKENS))


def _inside(ids: list[int], back: list[int]) -> bool:
    """Whether `back` holds all of `ids` but for its edges."""
    edge = min(_EDGE, len(ids) // 4)
    middle = ids[edge : len(ids) - edge]
    return any(back[at : at + len(middle)] == middle for at in range(len(back) - len(middle) + 1))
