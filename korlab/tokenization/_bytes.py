"""Between a vocabulary's spelling of a token and the bytes that it stands for."""

import re
from collections.abc import Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from korlab.tokenization._batch import starts_of
from korlab.unicode import code_points

# Byte-level vocabularies spell each byte as one printable character: Latin-1 where that is
# printable, else the next free code point from U+0100.
_PRINTABLE = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_SHIFTED = [byte for byte in range(256) if byte not in _PRINTABLE]
_SPELL = {byte: 0x100 + index for index, byte in enumerate(_SHIFTED)}
# A raw unprintable character is not part of the alphabet, so it must fail to encode below.
_UNSPELL = {code: byte for byte, code in _SPELL.items()} | dict.fromkeys(_SHIFTED, 0xFFFD)
_FALLBACK = re.compile(r"<0x([0-9A-F]{2})>")


def spell(data: bytes) -> str:
    """Return bytes as a byte-level vocabulary writes them.

    >>> spell(b" a")
    'Ġa'
    """
    return data.decode("latin-1").translate(_SPELL)


def unspell(token: str) -> bytes:
    """Invert `spell`. Like the ByteLevel decoder, take any other token as plain text."""
    try:
        return token.translate(_UNSPELL).encode("latin-1")
    except UnicodeEncodeError:
        return token.encode()


def unspell_all(tokens: pa.Array, as_text: Sequence[int]) -> pa.Array:
    """Apply `unspell` to a whole vocabulary at once, but for the rows `as_text`. Nulls stay."""
    strings = tokens.fill_null("").to_pylist()
    byte_of = np.full(0x201, -1)
    byte_of[code_points(spell(bytes(range(256))))] = np.arange(256)
    values = byte_of[code_points("".join(strings)).clip(max=0x200)]
    ends = starts_of(strings)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(values.astype(np.uint8))]
    table = pa.Array.from_buffers(pa.large_binary(), len(strings), buffers)
    rows = np.arange(len(strings))
    unspellable = np.searchsorted(ends, np.flatnonzero(values < 0), "right") - 1
    plain = np.union1d(unspellable, np.array(as_text, np.int64))
    rows[plain] = len(strings) + np.arange(len(plain))
    others = pa.array([strings[row].encode() for row in plain], pa.large_binary())
    unused = tokens.is_null().to_numpy(zero_copy_only=False)
    return pa.concat_arrays([table, others]).take(pa.array(rows, mask=unused))


def is_whole(data: bytes) -> bool:
    """Whether bytes are UTF-8 with no character cut off.

    >>> is_whole("가".encode()), is_whole("가".encode()[:2])
    (True, False)
    """
    return data.decode(errors="ignore").encode() == data


def piece_bytes(piece: str, *, byte_fallback: bool) -> bytes:
    """Return the bytes of a SentencePiece piece.

    >>> piece_bytes("▁a", byte_fallback=True), piece_bytes("<0xEA>", byte_fallback=True)
    (b' a', b'\\xea')
    """
    if byte_fallback and (match := _FALLBACK.fullmatch(piece)):
        return bytes.fromhex(match[1])
    return piece.replace("▁", " ").encode()


def readable(tokens: Sequence[bytes]) -> list[str]:
    """Return neighbouring tokens as text. Part of a character is that character with the
    numbers of the bytes that the token holds, and a stray byte is its hex code.

    >>> readable([b"a\\xea\\xb0", b"\\x80!", b"\\xec"])
    ['a가¹²', '가³!', '<EC>']
    """
    owners = iter([index for index, token in enumerate(tokens) for _ in token])  # of each byte
    shown = [""] * len(tokens)
    for character in b"".join(tokens).decode(errors="surrogateescape"):
        data = character.encode(errors="surrogateescape")
        sign = f"<{data[0]:02X}>" if "\udc80" <= character <= "\udcff" else character
        for owner, group in groupby("¹²³⁴"[: len(data)], key=lambda _: next(owners)):
            numbers = "".join(group)
            shown[owner] += sign if len(numbers) == len(data) else sign + numbers
    return shown
