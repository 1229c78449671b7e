"""Where tokens lie in the text as it was generated, counted in its characters."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from korlab.tokenization import TokenBatch, Tokenizer, boundaries_of, ranges, starts_of
from korlab.unicode import code_points, parts_of

_LONGEST = 200_000  # characters at once: with offsets, tokenizers takes some 600 bytes for each

# A character of UTF-8, or as much of one as a decoder replaces with a single U+FFFD.
_CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]"
    rb"|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf])[\x80-\xbf]?"
    rb"|(?:\xf0[\x90-\xbf]|\xf4[\x80-\x8f]|[\xf1-\xf3][\x80-\xbf])[\x80-\xbf]{0,2}|.",
    re.DOTALL,
)


def decode(source: Tokenizer | None, batch: TokenBatch) -> tuple[list[str], NDArray[np.int64]]:
    """Return each row's text, and each token's span in all the texts joined.

    A token holds every character of which it has a byte. A special token holds none. With no
    source, the ids are the characters themselves.
    """
    if source is None:
        joined, cuts = batch.ids.astype("<u4").tobytes().decode("utf-32-le"), batch.boundaries
        return [joined[start:end] for start, end in pairwise(cuts)], _each(len(joined))
    ordinary = ~np.isin(batch.ids, list(source.special_tokens))
    buffer, cuts = source.join_bytes(batch.ids[ordinary])
    data = bytes(buffer)
    cuts = cuts[boundaries_of(ordinary)]
    starts_character = np.frombuffer(data, np.uint8) & 0xC0 != 0x80
    texts = []
    for start, end in pairwise(cuts[batch.boundaries].tolist()):
        try:
            texts.append(data[start:end].decode())
        except UnicodeError:
            texts.append(data[start:end].decode(errors="replace"))
            starts_character[[m.start() for m in _CHARACTER.finditer(data, start, end)]] = True
    begun = boundaries_of(starts_character)  # characters that begin before each byte
    ends = begun[cuts[1:]]
    starts = np.where(np.diff(cuts) > 0, begun[(cuts[:-1] + 1).clip(max=len(data))] - 1, ends)
    return texts, np.stack([starts, ends], axis=1)


def _each(size: int) -> NDArray[np.int64]:
    return np.arange(size)[:, None] + np.arange(2)


def _origins(text: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return, for each character of the NFC form, where in `text` its source starts and ends.

    >>> [part.tolist() for part in _origins("a\\u1112\\u1161\\u11abb")]
    [[0, 1, 4], [1, 4, 5]]
    """

    def nfc(part: str) -> str:
        return unicodedata.normalize("NFC", part)

    cuts = [0]
    for at in range(1, len(text)):
        if not unicodedata.combining(unicodedata.normalize("NFD", text[at])[0]):
            cluster = text[cuts[-1] : at]
            if nfc(cluster + text[at]) == nfc(cluster) + nfc(text[at]):
                cuts.append(at)
    spans: list[tuple[int, int]] = []
    for start, end in pairwise([*cuts, len(text)]):
        composed = nfc(text[start:end])
        if composed == text[start:end]:
            spans += pairwise(range(start, end + 1))
        else:
            spans += [(start, end)] * len(composed)
    starts, ends = np.array(spans).T
    return starts, ends


def encode(
    tokenizer: Tokenizer | None, texts: Sequence[str]
) -> tuple[TokenBatch, NDArray[np.int64]]:
    """Encode the NFC form of each text. Return the ids, and their spans in the texts joined."""
    if tokenizer is None:
        ids = code_points("".join(texts)).astype(np.int32)
        return TokenBatch(ids, starts_of(texts)), _each(len(ids))
    if max(map(len, texts), default=0) <= _LONGEST:
        return _encode_whole(tokenizer, texts)
    id_parts, spans, lengths, at = [], [], [0] * len(texts), 0
    for row, text in enumerate(texts):
        for part in parts_of(text, _LONGEST):
            batch, own = _encode_whole(tokenizer, [part])
            id_parts.append(batch.ids)
            spans.append(own + at)
            lengths[row] += len(batch.ids)
            at += len(part)
    return TokenBatch(np.concatenate(id_parts), boundaries_of(lengths)), np.concatenate(spans)


def _encode_whole(
    tokenizer: Tokenizer, texts: Sequence[str]
) -> tuple[TokenBatch, NDArray[np.int64]]:
    composed = [unicodedata.normalize("NFC", text) for text in texts]
    batch = tokenizer.encode(composed, offsets=True)
    spans = np.asarray(batch.offsets)
    for row, (text, form) in enumerate(zip(texts, composed, strict=True)):
        if text != form:
            starts, ends = _origins(text)
            own = spans[batch.span(row)]
            empty = own[:, 0] >= own[:, 1]
            own[:, 0] = np.append(starts, len(text))[own[:, 0]]
            own[:, 1] = np.where(empty, own[:, 0], ends[own[:, 1] - 1])
    firsts = starts_of(texts)[:-1]
    return batch, spans + np.repeat(firsts, batch.lengths)[:, None]


def overlaps(ordered: NDArray[np.int64], others: NDArray[np.int64]) -> TokenBatch:
    """Return, for each span of `others`, the spans of `ordered` that share a character with it.

    >>> overlaps(np.array([[0, 2], [2, 2], [2, 3]]), np.array([[1, 3], [1, 1]])).tolist()
    [[0, 2], []]
    """
    filled = np.flatnonzero(ordered[:, 0] < ordered[:, 1])
    first = np.searchsorted(ordered[filled, 1], others[:, 0], "right")
    counts = np.searchsorted(ordered[filled, 0], others[:, 1]) - first
    counts[others[:, 0] >= others[:, 1]] = 0
    return TokenBatch(filled[ranges(first, counts)], boundaries_of(counts))
