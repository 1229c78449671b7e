"""The rules that say which field of a source holds its text. What they leave open is refused."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any, Self

from korlab.corpora import _chat
from korlab.corpora._arrow import class_names
from korlab.corpora._fields import VIEWS, Fields, values_at
from korlab.corpora._names import field_key, is_number, reads_like_text, usually_text
from korlab.corpora._sources import Record, Source
from korlab.corpora._tables import Header
from korlab.errors import InputError

_HEAD_RECORDS = 200

Head = list[Record]
Opened = tuple[Source, Fields]  # a source, and the fields that were chosen for it


@dataclass(frozen=True)
class Options:
    """How to read: the fields asked for, whose `text` may be empty, and the files' settings."""

    fields: Fields = Fields("")  # noqa: RUF009 (it is frozen)
    encoding: str = "utf-8-sig"
    header: Header = None
    stop_after: int = 0

    @property
    def head_size(self) -> int:
        """The records by which a source's layout is told."""
        return min(_HEAD_RECORDS, self.stop_after or _HEAD_RECORDS)

    def asking(self, text_field: str) -> Self:
        """Return the same options with another text field."""
        return replace(self, fields=replace(self.fields, text=text_field))


def choose_fields(
    head: Head, options: Options, label: str, schema: Any = None, doubt_header: bool = False
) -> Fields:
    """Settle the fields that were asked for against a source's first records and Arrow schema.

    With `doubt_header`, the names come from a table's first row, which may be data.
    """
    if not head:
        raise InputError(f"The corpus is empty: {label} has no records.")
    asked = options.fields
    names = list(dict.fromkeys(name for record in head for name in record))
    by_key = {field_key(name): name for name in reversed(names)}
    listing = f"Its fields are: {', '.join(repr(str(name)[:40]) for name in names[:30])}."
    may_be_data = doubt_header and not is_header(head, names, bool(asked.domain or asked.group))

    def refusal(message: str) -> InputError:
        if may_be_data:
            return InputError(message, quoting=listing)
        return InputError(f"{message} {listing}")

    def spelled(path: str, parameter: str) -> str:
        if not _has(head, path):
            hint = " If the table has no header, set header to false." if doubt_header else ""
            raise refusal(f"{label} has no field {path!r} ({parameter}).{hint}")
        return path if path in names else by_key.get(field_key(path), path)

    domain = asked.domain and spelled(asked.domain, "domain_field")
    # In a mix of sources, only some may have groups.
    group = spelled(asked.group, "group_field") if asked.group and _has(head, asked.group) else None
    fields = Fields(domain=domain, group=group, labels=class_names(schema, domain))
    has_views = asked.views and {"text_orig", *VIEWS} <= by_key.keys()
    if has_views and field_key(asked.text) in ("", "text_orig"):
        views = tuple(by_key[name] for name in VIEWS)
        return replace(fields, text=by_key["text_orig"], views=views)

    others = [name for name in names if name not in (domain, group)]
    text = spelled(asked.text, "text_field") if asked.text else _known_layout(head, others)
    if doubt_header and not asked.text and not is_header(head, names, bool(domain or group)):
        raise InputError(
            f"{label} may have no header. If its first row names the columns, set text_field, "
            "or header to true; if not, set header to false.",
            quoting=listing,
        )
    if text is None:
        raise refusal(
            f"Cannot tell which field of {label} holds the text. Name it with text_field."
        )
    fields = replace(fields, text=text)
    if chat := _chat_layout(head, text):
        return replace(fields, roles=asked.roles, whole=asked.whole, layout=chat, chat=True)
    return replace(fields, layout="Telegram export") if _is_telegram(head) else fields


def _known_layout(head: Head, names: Sequence[str]) -> str | None:
    """Return the field called `text`, else the conversation, else the text beside numbers."""
    chats = [name for name in names if _chat_layout(head, name)]
    for usual, among in (("text", names), ("messages", chats)):
        if called := [name for name in among if field_key(name) == usual]:
            return called[0]
    if chats:
        return chats[0] if len(chats) == 1 else None
    left = [name for name in names if not _holds_no_text(head, name)]
    if len(left) != 1:
        return None
    values = _values(head, left[0])
    fits = len(names) == 1 or usually_text(left[0]) or any(map(reads_like_text, values))
    return left[0] if fits and all(isinstance(value, str) for value in values) else None


def is_header(head: Head, names: Sequence[str], named: bool = False) -> bool:
    """Whether a table's first row, `names`, is surely no data.

    It holds no number, and either a known name or a word above a column of numbers.
    """
    if any(map(is_number, names)):
        return False
    if named or any(_chat_layout(head, name) and not _chat.layout_of(name) for name in names):
        return True
    if len(names) == 1:
        return usually_text(names[0])
    return any(field_key(name) == "text" or _holds_no_text(head, name) for name in names)


def _has(head: Head, path: str) -> bool:
    """Whether some record has the field, even if it is blank."""
    return bool([*values_at(head, path)])


def _values(head: Head, path: str) -> list[Any]:
    """Return the values of a field that are not blank."""
    values = (value for value in values_at(head, path) if value is not None)
    return [value for value in values if not isinstance(value, str | list) or value]


def _holds_no_text(head: Head, name: str) -> bool:
    """Whether a field holds numbers, dates or media. One that is blank so far may hold text."""

    def no_text(value: Any) -> bool:
        if isinstance(value, str):
            return is_number(value)
        media = isinstance(value, bytes) or (isinstance(value, Mapping) and "bytes" in value)
        return media or isinstance(value, Number) or hasattr(value, "isoformat")

    values = _values(head, name)
    return bool(values) and all(map(no_text, values))


def _chat_layout(head: Head, path: str) -> str | None:
    values = _values(head, path)
    layouts = [_chat.layout_of(value) for value in values]
    # One list of turns makes it a chat. Among strings, one may be a text that quotes a chat.
    quoted = any(isinstance(value, str) for value in values) and not all(layouts)
    return None if quoted else next(filter(None, layouts), None)


def _is_telegram(head: Head) -> bool:
    return all(record.get("type") in ("message", "service") and "date" in record for record in head)
