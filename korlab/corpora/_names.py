"""How field names are compared, and what tells a name, a number and a text apart."""

import re
import unicodedata

_NUMBER = re.compile(r"[-+]?[\d.,:/ -]*\d")
# Above a lone column, or beside nothing but numbers, these can only name the text.
_USUAL = {"text", "sentence", "utterance", "document", "content", "body", "문장", "텍스트", "текст"}


def field_key(name: object) -> str:
    """Return the form in which field names are compared.

    >>> field_key(" Input IDs") == field_key("input_ids")
    True
    """
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", str(name)).strip()).casefold()


def is_number(cell: str) -> bool:
    """Whether a cell holds a number, a date or a time.

    >>> [is_number(cell) for cell in ("-1,5", "2024-05-01 10:00", "row_0", "")]
    [True, True, False, False]
    """
    return bool(_NUMBER.fullmatch(cell.strip()))


def usually_text(name: str) -> bool:
    return field_key(name) in _USUAL


def reads_like_text(value: object) -> bool:
    """Whether a value has a space or a character beyond ASCII, as no id, path or address does.

    >>> [reads_like_text(value) for value in ("안녕", "turn it on", "row_0", 7)]
    [True, True, False, False]
    """
    return isinstance(value, str) and (not value.isascii() or len(value.split()) > 1)
