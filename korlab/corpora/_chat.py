"""Conversations, in the layouts in which they are logged and published."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from korlab.corpora._names import field_key
from korlab.errors import InputError

Turn = dict[str, Any]

BESIDE_TURNS = ("system", "tools", "functions")  # fields of a record that a model also gets
ARGUMENTS = ("arguments", "input")  # beside a call's name: OpenAI's field, and Anthropic's
_SAME_ROLE = {"human": "user", "gpt": "assistant"}
_WRITTEN_OUT = re.compile(r"""\s*\[\s*\{.*["'](?:role|from)["']\s*:""", re.DOTALL)


def role_key(role: object) -> str:
    """Return the form in which roles are compared.

    >>> role_key("Human"), role_key("system")
    ('user', 'system')
    """
    return _SAME_ROLE.get(field_key(role), field_key(role))


def layout_of(value: Any) -> str | None:
    """Name the layout of a list of turns, or of one written out as text. Else return None."""
    if isinstance(value, str):
        return "chat, written out in a cell" if _WRITTEN_OUT.match(value) else None
    if not (isinstance(value, list) and value and all(isinstance(t, Mapping) for t in value)):
        return None
    shapes = [set(map(field_key, turn)) for turn in value]
    if all("role" in keys for keys in shapes):
        return "chat"
    return "ShareGPT" if all({"from", "value"} <= keys for keys in shapes) else None


def turns_of(value: Any) -> list[Turn]:
    """Return a conversation as turns with a `role` and a `content`, and their other fields."""
    if isinstance(value, str):
        value = _parse(value)
    if value is None or value == []:
        return []
    if not isinstance(value, list) or not layout_of(value):
        raise InputError("has a conversation whose turns lack role, or from and value")
    turns = [{field_key(key): item for key, item in turn.items()} for turn in value]
    for turn in turns:
        if "role" not in turn:
            turn["role"], turn["content"] = turn.pop("from"), turn.pop("value")
    return turns


def _parse(cell: str) -> Any:
    """Read turns that were written out as JSON or, as pandas does it, as Python."""
    for read in (json.loads, ast.literal_eval):
        try:
            return read(cell.strip() or "[]")
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    raise InputError("has a conversation that is neither JSON nor a Python list; save it as JSONL")


def text_of(turn: Turn) -> str:
    """Return what a turn says, then the name and the arguments of each tool that it calls.

    >>> text_of({"content": None, "function_call": {"name": "dim", "arguments": '{"to": 5}'}})
    'dim {"to": 5}'
    """
    calls = [*(turn.get("tool_calls") or []), *filter(None, [turn.get("function_call")])]
    if "content" not in turn and not calls:
        raise InputError("has a chat turn with no text in 'content'")
    return "\n".join([*_said(turn.get("content")), *map(_call, calls)])


def _said(content: Any) -> Iterator[str]:
    """Yield the text parts of a turn's content. Images and sounds have none."""
    if isinstance(content, str):
        if content:
            yield content
    elif isinstance(content, list):
        for part in content:
            if not isinstance(part, Mapping):
                yield from _said(part)
            elif part.get("type") == "tool_use":
                yield _call(part)
            else:
                yield from _said(part.get("text") or part.get("content"))
    elif content is not None:
        raise InputError("has a chat turn with no text in 'content'")


def _call(call: Any) -> str:
    function = (call.get("function") or call) if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or not isinstance(function.get("name"), str):
        raise InputError("has a tool call with no name")
    if (arguments := function.get("arguments")) is None:
        arguments = function.get("input")
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
    return f"{function['name']} {arguments}".strip()


def as_json(turns: list[Turn], system: Any, tools: Any, normalize: Callable[[str], str]) -> str:
    """Return `messages` and `tools`, without the nulls that stand for absent fields.

    `apply_chat_template` drops a turn's own, such as `content: null`, and tables fill in others.
    A null among a call's arguments, or as a parameter's default, is a value and stays.
    """
    if system and isinstance(system, str):
        turns = [{"role": "system", "content": system}, *turns]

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

    messages = [plain(turn) | {"role": role_key(turn["role"])} for turn in turns]
    whole = {"messages": messages, "tools": plain(tools) or None}
    return json.dumps(whole, ensure_ascii=False, default=str)


def telegram_messages(document: Any) -> list[Any] | None:
    """Return the messages of Telegram's export of one chat or of a whole account."""
    if not isinstance(document, Mapping):
        return None
    account = document.get("chats")
    chats = account.get("list") if isinstance(account, Mapping) else [document]
    try:
        messages = [message for chat in chats or [] for message in chat["messages"]]
        fits = all(isinstance(m, Mapping) and "text" in m and "role" not in m for m in messages)
    except (KeyError, TypeError):
        return None
    return messages if messages and fits else None


def rich_text(value: list[Any]) -> str | None:
    """Join Telegram's mix of strings and formatted parts. Return None for any other list.

    >>> rich_text(["Встреча ", {"type": "bold", "text": "завтра"}]), rich_text(["a", "b"])
    ('Встреча завтра', None)
    """
    formatted = [part for part in value if not isinstance(part, str)]
    if not formatted or not all(
        isinstance(part, Mapping) and "type" in part and isinstance(part.get("text"), str)
        for part in formatted
    ):
        return None
    return "".join(part if isinstance(part, str) else part["text"] for part in value)
