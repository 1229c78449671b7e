"""The text in a record: under a field's name or path, or in the turns of a conversation."""

import ast
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from korlab.corpora._sources import Record
from korlab.errors import InputError

Turn = dict[str, Any]

VIEWS = ("text_nofinal", "text_strip")
ARGUMENTS = ("arguments", "input")  # beside a call's name: OpenAI's field, and Anthropic's
_BESIDE_TURNS = ("system", "tools", "functions")  # fields of a record that a model also gets
_SAME_ROLE = {"human": "user", "gpt": "assistant"}
_WRITTEN_OUT = re.compile(r"""\s*\[\s*\{.*["'](?:role|from)["']\s*:""", re.DOTALL)
_NO_CONTENT = "has a chat turn with no text in 'content'"
_NUMBER = re.compile(r"[-+]?[\d.,:/ -]*\d")
# Above a lone column, or beside nothing but numbers, these can only name the text.
_USUAL = {"text", "sentence", "utterance", "document", "content", "body", "문장", "텍스트", "текст"}
_MISSING = object()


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
        """The paths involved, and the top-level fields at which they start."""
        paths = list(filter(None, [self.text, *self.views, self.domain, self.group]))
        if self.whole and self.chat:
            paths += _BESIDE_TURNS
        return tuple(dict.fromkeys(paths + [path.split(".")[0] for path in paths]))

    def texts(self, record: Record) -> list[str]:
        """Return a record's texts: one, or one per chat turn. A null is a blank text."""
        if self.chat:
            asked = set(map(role_key, self.roles))
            texts = [
                _turn_text(turn)
                for turn in self.turns(record)
                if not asked or role_key(turn["role"]) in asked
            ]
            return ["\n".join(texts)] if self.whole else texts
        if type(text := record.get(self.text)) is str:
            return [text]
        return list(map(self._text, self._values(record)))

    def turns(self, record: Record) -> list[Turn]:
        """Return a chat record's turns, whoever's they are."""
        return [turn for value in self._values(record) for turn in _turns_of(value)]

    def conversation(self, record: Record, normalize: Callable[[str], str]) -> str:
        """Return a chat record as JSON, with the `messages` and `tools` that chat templates take.

        Nulls that stand for absent fields go: `apply_chat_template` drops a turn's own, such as
        `content: null`, and tables fill in others. A null among a call's arguments, or as a
        parameter's default, is a value and stays.
        """

        def plain(value: Any, in_arguments: bool = False) -> Any:
            if isinstance(value, Mapping):
                return {
                    key: plain(item, in_arguments or (key in ARGUMENTS and "name" in value))
                    for key, item in value.items()
                    if item is not None or in_arguments or key in ("default", "const")
                }
            if isinstance(value, list):
                return [plain(item, in_arguments) for item in value]
            return normalize(value) if isinstance(value, str) else value

        tools = None
        if self.whole:
            tools = json_field(record, "tools" if lookup(record, "tools") else "functions")
        turns, system = self.turns(record), lookup(record, "system")
        if system and isinstance(system, str):
            turns.insert(0, {"role": "system", "content": system})
        messages = [plain(turn) | {"role": role_key(turn["role"])} for turn in turns]
        whole = {"messages": messages, "tools": plain(tools) or None}
        return json.dumps(whole, ensure_ascii=False, default=str)

    def _values(self, record: Record) -> list[Any]:
        values = list(values_at(record, self.text))
        if not values and record and lookup(record, self.text.split(".")[0]) != []:
            raise InputError(f"has no field {self.text!r}; give it one, or set text_field")
        return values or [None]

    def _text(self, value: Any) -> str:
        """Return a value as text. Telegram writes a mix of strings and formatted parts.

        >>> Fields()._text(["Встреча ", {"type": "bold", "text": "завтра"}])
        'Встреча завтра'
        """
        if value in (None, []) or isinstance(value, str):
            return value or ""
        if isinstance(value, list):
            formatted = [part for part in value if not isinstance(part, str)]
            if formatted and all(map(_is_formatted_text, formatted)):
                return "".join(part if isinstance(part, str) else part["text"] for part in value)
            if isinstance(value[0], Mapping):
                raise InputError(
                    f"holds objects in {self.text!r}; name the field inside them, as in "
                    f"{self.text}.text"
                )
        raise InputError(f"holds a {type(value).__name__} in {self.text!r}, not text")


def _is_formatted_text(part: Any) -> bool:
    return isinstance(part, Mapping) and "type" in part and isinstance(part.get("text"), str)


def role_key(role: object) -> str:
    """Return the form in which roles are compared.

    >>> role_key("Human"), role_key("system")
    ('user', 'system')
    """
    key = field_key(role)
    return _SAME_ROLE.get(key, key)


def chat_layout(value: Any) -> str | None:
    """Name the layout of a list of turns, or of one written out as text. Else return None."""
    if isinstance(value, str) and _WRITTEN_OUT.match(value):
        return "chat, written out in a cell"
    if not (isinstance(value, list) and value and all(isinstance(t, Mapping) for t in value)):
        return None
    shared = set.intersection(*(set(map(field_key, turn)) for turn in value))
    if "role" in shared:
        return "chat"
    return "ShareGPT" if {"from", "value"} <= shared else None


def _turns_of(value: Any) -> list[Turn]:
    """Return a conversation as turns with a `role` and a `content`, and their other fields."""
    if isinstance(value, str):
        value = _written_out(value)
    if value in (None, []):
        return []
    if not isinstance(value, list) or not chat_layout(value):
        raise InputError("has a conversation whose turns lack role, or from and value")
    turns = [{field_key(key): item for key, item in turn.items()} for turn in value]
    for turn in turns:
        if "role" not in turn:
            turn["role"], turn["content"] = turn.pop("from"), turn.pop("value")
    return turns


def _written_out(cell: str) -> Any:
    """Read turns that were written out as JSON or, as pandas does it, as Python."""
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return read(cell.strip() or "[]")
    raise InputError("has a conversation that is neither JSON nor a Python list; save it as JSONL")


def _turn_text(turn: Turn) -> str:
    """Return what a turn says, then the name and the arguments of each tool that it calls.

    >>> _turn_text({"content": None, "function_call": {"name": "dim", "arguments": '{"to": 5}'}})
    'dim {"to": 5}'
    """
    calls = [*(turn.get("tool_calls") or []), *filter(None, [turn.get("function_call")])]
    if "content" not in turn and not calls:
        raise InputError(_NO_CONTENT)
    return "\n".join([*_said(turn.get("content")), *map(_call, calls)])


def _said(content: Any) -> Iterator[str]:
    """Yield the text parts of a turn's content. Images and sounds have none."""
    if isinstance(content, list):
        for part in content:
            if not isinstance(part, Mapping):
                yield from _said(part)
            elif part.get("type") == "tool_use":
                yield _call(part)
            else:
                yield from _said(part.get("text") or part.get("content"))
    elif not isinstance(content, str | None):
        raise InputError(_NO_CONTENT)
    elif content:
        yield content


def _call(call: Any) -> str:
    function = (call.get("function") or call) if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
        raise InputError("has a tool call with no name")
    if (arguments := function.get("arguments")) is None:
        arguments = function.get("input")
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
    return f"{function['name']} {arguments}".strip()
