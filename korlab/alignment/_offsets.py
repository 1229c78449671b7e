"""Where tokens lie in the text as it was generated, counted in its characters."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from korlab.labels import nfc
from korlab.tokenization import TokenBatch, Tokenizer, boundaries_of, ranges, starts_of
from korlab.unicode import code_points, parts_of, table

Places = NDArray[np.int64]  # a start and an end in each row
Encoded = tuple[TokenBatch, Places]
_LONGEST = 200_000  # characters at once: with offsets, tokenizers takes some 600 bytes for each

# A character of UTF-8, or as much of one as a decoder replaces with a single U+FFFD.
_CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]"
    rb"|(?:\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|[\xe1-\xec\xee\xef][\x80-\xbf])[\x80-\xbf]?"
    rb"|(?:\xf0[\x90-\xbf]|\xf4[\x80-\x8f]|[\xf1-\xf3][\x80-\xbf])[\x80-\xbf]{0,2}|.",
    re.DOTALL,
)


def decode(source: Tokenizer | None, batch: TokenBatch) -> tuple[list[str], Places]:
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


def _each(size: int) -> Places:
    return np.arange(size)[:, None] + np.arange(2)


def encode(tokenizer: Tokenizer | None, texts: Sequence[str]) -> Encoded:
    """Encode the NFC form of each text. Return the ids, and their spans in the texts joined."""
    if tokenizer is None:
        ids = code_points("".join(texts)).astype(np.int32)
        return TokenBatch(ids, starts_of(texts)), _each(len(ids))
    by_text = [list(parts_of(text, _LONGEST)) for text in texts]
    parts = list(chain(*by_text))
    groups = [parts] if len(parts) == len(texts) else [[part] for part in parts]
    batch = TokenBatch.join([_encode_composed(tokenizer, group) for group in groups])
    spans = np.asarray(batch.offsets) + starts_of(parts)[batch.row_numbers, None]
    return TokenBatch(batch.ids, batch.boundaries[starts_of(by_text)]), spans


def _encode_composed(tokenizer: Tokenizer, texts: Sequence[str]) -> TokenBatch:
    """Encode the NFC form of each text, with offsets in the text itself."""
    composed = list(map(nfc, texts))
    batch = tokenizer.encode(composed, offsets=True)
    for row, text in enumerate(texts):
        if text != composed[row]:
            origins, spans = _origins(text), np.asarray(batch.offsets)[batch.span(row)]
            starts, ends = origins[spans[:, 0], 0], origins[spans[:, 1] - 1, 1]
            spans[:] = np.column_stack([starts, np.where(is_filled(spans), ends, starts)])
    return batch


def _origins(text: str) -> Places:
    """Return where in `text` each character of its NFC form comes from, and then its end.

    >>> _origins("a\\u1112\\u1161\\u11abb").tolist()
    [[0, 1], [1, 4], [4, 5], [5, 5]]
    """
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
    return np.array([*spans, (len(text), len(text))])


def is_filled(spans: Places) -> NDArray[np.bool_]:
    return spans[:, 0] < spans[:, 1]


def visible_before(text: str) -> NDArray[np.int64]:
    """Return, for each place in a text, how many characters before it are not space.

    Indexed with spans, it gives them as they would be if the text had no spaces.

    >>> visible_before("a b").tolist()
    [0, 1, 1, 2]
    """
    return boundaries_of(~table("isspace")[code_points(text)])


def overlaps(ordered: Places, others: Places) -> TokenBatch:
    """Return, for each span of `others`, the spans of `ordered` that share a character with it.

    >>> overlaps(np.array([[0, 2], [2, 2], [2, 3]]), np.array([[1, 3], [1, 1]])).tolist()
    [[0, 2], []]
    """
    filled = np.flatnonzero(is_filled(ordered))
    first = np.searchsorted(ordered[filled, 1], others[:, 0], "right")
    counts = np.searchsorted(ordered[filled, 0], others[:, 1]) - first
    counts[~is_filled(others)] = 0
    return TokenBatch(filled[ranges(first, counts)], boundaries_of(counts))
