"""JSON text becomes values, within the limits on input."""

import json
import re
from collections.abc import Sequence
from typing import Any

from korlab.corpora import _chat
from korlab.corpora._names import field_key, reads_like_text
from korlab.errors import InputError, first_line

MAX_JSON_DEPTH = 100
_TOO_DEEP = f"nests JSON deeper than {MAX_JSON_DEPTH} levels, the limit."
_BLANK = re.compile(r"\s*")


def _no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise InputError("has an object that gives a key twice, so one value would be lost.")
    return record


_DECODERS = {False: json.JSONDecoder(), True: json.JSONDecoder(object_pairs_hook=_no_repeats)}


def parse_line(line: str, unique_keys: bool) -> Any:
    """Return the one value on a line. An error's message follows the name of its place."""
    try:
        value = _DECODERS[unique_keys].decode(line)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"is not JSON: {getattr(error, 'msg', 'a number is too long')}. Each line must be a "
            "whole record; name a file that holds one JSON document .json."
        ) from None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    if line.count("[") + line.count("{") > MAX_JSON_DEPTH:
        check_depth(value, "")
    return value


def parse_document(text: str, wanted: Sequence[str], unique_keys: bool) -> list[Any]:
    """Return the records of an array, of an object, or of several documents in a row."""
    documents, at = [], 0
    try:
        while (at := _BLANK.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            value, at = _DECODERS[unique_keys].raw_decode(text, at)
            documents.append(value)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"is not JSON: {first_line(error)}.") from None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    check_depth(documents, "", MAX_JSON_DEPTH + 1)
    top = documents[0] if len(documents) == 1 else documents
    if isinstance(top, dict):
        return _unwrapped(top, set(map(field_key, wanted))) or [top]
    return top if isinstance(top, list) else [top]


def _unwrapped(top: dict[str, Any], wanted: set[str]) -> list[Any] | None:
    """Return the records that an object only wraps. Return None if it is a record itself."""
    if "text" in wanted and "text" not in top and (messages := _chat.telegram_messages(top)):
        return messages
    arrays = [value for value in top.values() if isinstance(value, list) and value]
    if wanted & set(map(field_key, top)) or len(arrays) != 1 or _chat.layout_of(arrays[0]):
        return None
    tags_of_a_text = not isinstance(arrays[0][0], dict) and any(map(reads_like_text, top.values()))
    return None if tags_of_a_text else arrays[0]


def check_depth(value: Any, where: str, limit: int = MAX_JSON_DEPTH) -> None:
    """Refuse arrays and objects that nest deeper than `limit`, or that hold themselves."""
    level: Sequence[Any] = [value]
    for _ in range(limit + 1):
        nested = {id(item): item for item in level if isinstance(item, dict | list | tuple)}
        if not nested:
            return
        level = [
            inner
            for item in nested.values()
            for inner in (item.values() if isinstance(item, dict) else item)
        ]
    raise InputError(f"{where} {_TOO_DEEP}".strip())
