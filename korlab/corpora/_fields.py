"""Which part of a record is text."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from korlab.corpora import _chat
from korlab.corpora._names import field_key
from korlab.corpora._sources import Record
from korlab.errors import InputError

VIEWS = ("text_nofinal", "text_strip")
_MISSING = object()


def lookup(record: Record, name: str, default: Any = None) -> Any:
    """Return a field by its exact name or, failing that, in any letter case."""
    if name in record:
        return record[name]
    key = field_key(name)
    return next((value for other, value in record.items() if field_key(other) == key), default)


def json_field(record: Record, name: str) -> Any:
    """Return a field that is not text; a spreadsheet's cell holds it as JSON.

    >>> json_field({"Input IDs": "[1, 2]"}, "input_ids"), json_field({"spans": ""}, "spans")
    ([1, 2], None)
    """
    value = lookup(record, name)
    try:
        return json.loads(value.strip() or "null") if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise InputError(f"{name} is not valid JSON.") from None


def values_at(value: Any, path: str) -> Iterator[Any]:
    """Yield what a dotted path leads to, passing through lists on the way.

    >>> list(values_at({"turns": [{"text": "a"}, {"text": "b"}]}, "turns.text"))
    ['a', 'b']
    """
    if isinstance(value, list):
        for item in value:
            yield from values_at(item, path)
    elif isinstance(value, Mapping):
        first, _, rest = path.partition(".")
        if (whole := lookup(value, path, _MISSING)) is not _MISSING:
            yield whole
        elif rest:
            yield from values_at(lookup(value, first), rest)


@dataclass(frozen=True)
class Fields:
    """The fields to read: the text, its domain, its group, and other views of it.

    With `whole`, a conversation is one text.
    `layout` names what was recognized. `labels` spell out a domain field that holds numbers.
    """

    text: str = "text"
    domain: str | None = None
    roles: tuple[str, ...] = ()
    views: tuple[str, ...] = ()
    group: str | None = None
    whole: bool = False
    chat: bool = False
    layout: str = ""
    labels: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The top-level fields involved."""
        paths = [self.text, *self.views, *filter(None, [self.domain, self.group])]
        paths += _chat.BESIDE_TURNS if self.whole and self.chat else ()
        return tuple(dict.fromkeys([*paths, *(path.split(".")[0] for path in paths)]))

    def texts(self, record: Record) -> list[str]:
        """Return a record's texts: one, or one per chat turn. A null is a blank text."""
        if self.chat:
            asked = set(map(_chat.role_key, self.roles))
            turns = [
                t for t in self.turns(record) if not asked or _chat.role_key(t["role"]) in asked
            ]
            texts = list(map(_chat.text_of, turns))
            return ["\n".join(texts)] if self.whole else texts
        if type(text := record.get(self.text)) is str:
            return [text]
        return list(map(self._text, self._values(record)))

    def turns(self, record: Record) -> list[_chat.Turn]:
        """Return a chat record's turns, whoever's they are."""
        return [turn for value in self._values(record) for turn in _chat.turns_of(value)]

    def conversation(self, record: Record, normalize: Callable[[str], str]) -> str:
        """Return a chat record as JSON, in the form that chat templates take."""
        system, tools, functions = (lookup(record, name) for name in _chat.BESIDE_TURNS)
        if self.whole and (tools or functions):
            tools = json_field(record, "tools" if tools else "functions")
        return _chat.as_json(self.turns(record), system, tools if self.whole else None, normalize)

    def _values(self, record: Record) -> list[Any]:
        values = list(values_at(record, self.text))
        if not values and record and lookup(record, self.text.split(".")[0]) != []:
            raise InputError(f"has no field {self.text!r}; give it one, or set text_field")
        return values or [None]

    def _text(self, value: Any) -> str:
        if value is None or value == [] or isinstance(value, str):
            return value or ""
        if isinstance(value, list) and (text := _chat.rich_text(value)) is not None:
            return text
        if isinstance(value, list) and isinstance(value[0], Mapping):
            raise InputError(
                f"holds objects in {self.text!r}; name the field inside them, as in "
                f"{self.text}.text"
            )
        raise InputError(f"holds a {type(value).__name__} in {self.text!r}, not text")
