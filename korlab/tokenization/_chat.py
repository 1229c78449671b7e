"""Counting a conversation as its model gets it: through the tokenizer's chat template."""

import json
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from korlab.errors import InputError, first_line
from korlab.tokenization._backend import HIDDEN, Backend, with_hidden_specials
from korlab.tokenization._batch import any_of, chunks
from korlab.tokenization._lexicon import Lexicon

_BREAK = "break" + secrets.token_hex(12)  # stands inside a special token's spelling in a message

Turn = dict[str, Any]


def _forms(messages: list[Turn]) -> Iterator[list[Turn]]:
    """Yield the forms in which a template may take a conversation, the usual one first.

    Most want a call's arguments as an object, but some only as the string that was logged.
    Some also want a string as every turn's content.
    """
    for form in (list(map(_with_parsed_arguments, messages)), messages):
        yield form
        yield list(map(_with_text_content, form))


def _with_parsed_arguments(turn: Turn) -> Turn:
    """Return a turn as vLLM hands it on: with no empty `tool_calls`, and arguments as objects."""
    parsed = deepcopy(turn) if "tool_calls" in turn else turn
    if parsed.get("tool_calls") == []:
        del parsed["tool_calls"]
    for call in parsed.get("tool_calls") or []:
        function = call.get("function") or call
        arguments = function.get("arguments")
        if isinstance(arguments, str):
            with suppress(ValueError, RecursionError):
                arguments = json.loads(arguments)
        function["arguments"] = arguments if isinstance(arguments, dict) else {}
    return parsed


def _with_text_content(turn: Turn) -> Turn:
    """Join a turn's text parts by line breaks, as vLLM does. No content is an empty text."""
    parts = turn.get("content", [])
    if not isinstance(parts, list):
        return turn
    texts = [part.get("text") if isinstance(part, dict) else part for part in parts]
    if not all(isinstance(text, str) for text in texts):  # leaving a part out would count too few
        return turn
    return turn | {"content": "\n".join(texts)}  # type: ignore[arg-type]


def templates_of(lexicon: Lexicon) -> dict[str, str]:
    """Find the templates where `transformers` does: a `.jinja` file wins over a setting."""
    stated = lexicon.config.get("chat_template")
    stated = stated or lexicon.json_file("chat_template.json").get("chat_template")
    if isinstance(stated, list):
        stated = {entry["name"]: entry["template"] for entry in stated}
    templates = {"default": stated} if isinstance(stated, str) else dict(stated or {})
    for name, content in lexicon.files.items():
        if name.endswith(".jinja"):
            stem = name.removesuffix(".jinja").rpartition("/")[2]
            templates["default" if stem == "chat_template" else stem] = content
    return templates


@dataclass(frozen=True)
class ChatTemplate:
    """A tokenizer's templates by name. `default` serves, or `tool_use` where there are tools."""

    tokenizer: Lexicon
    templates: dict[str, str]

    @classmethod
    def of(cls, tokenizer: Lexicon) -> Self:
        templates = templates_of(tokenizer)
        if "default" not in templates:
            raise InputError(
                f"{tokenizer.name} has no chat template. Give its instruct model's folder or hub "
                "id, or unset chat_template."
            )
        return cls(tokenizer, templates)

    @property
    def shows_tools(self) -> bool:
        """Whether any of its templates reads the tools or the calls of them."""
        return any("tool" in template for template in self.templates.values())

    def count(self, conversations: Iterable[str]) -> NDArray[np.int64]:
        """Return the tokens of each conversation, given as JSON with `messages` and `tools`."""
        rendered = chunks(map(self._render, conversations))
        return np.concatenate([np.empty(0, np.int64), *map(self._backend.count, rendered)])

    def prompt(self, text: str) -> list[int]:
        """Return the ids that ask the model to reply to one message, without thinking aloud."""
        conversation = json.dumps({"messages": [{"role": "user", "content": text}], "tools": None})
        rendered = self._render(conversation, add_generation_prompt=True, enable_thinking=False)
        return self._backend.encode([rendered]).ids.tolist()

    def _render(self, conversation: str, **options: bool) -> str:
        """Return the text with the template's own special tokens respelled, and no others."""
        given, errors = json.loads(conversation), []
        for messages in _forms(given["messages"]):
            try:
                text = self._apply(messages, given["tools"], **options)
            except Exception as error:
                errors.append(error)
            else:
                hidden = self._specials.sub(lambda m: HIDDEN + m[0], text)
                return hidden.replace(_BREAK, "")
        raise InputError(
            f"The chat template of {self.tokenizer.name} fails on a conversation, with "
            f"{type(errors[0]).__name__}. Leave out those that this model cannot take.",
            quoting=f"It says: {first_line(errors[0])}.",
        )

    def _apply(self, messages: list[Turn], tools: Any, **options: bool) -> str:
        from transformers.utils.chat_template_utils import render_jinja_template

        written = json.dumps([messages, tools], ensure_ascii=False)
        broken = self._specials.sub(lambda m: m[0][0] + _BREAK + m[0][1:], written)
        messages, tools = json.loads(broken)
        template = self.templates[
            "tool_use" if tools and "tool_use" in self.templates else "default"
        ]
        (text,), _ = render_jinja_template(
            [messages], tools=tools, chat_template=template, **self._names, **options
        )
        return str(text)

    @cached_property
    def _specials(self) -> re.Pattern[str]:
        return any_of(self.tokenizer.special_tokens.values())

    @cached_property
    def _backend(self) -> Backend:
        return with_hidden_specials(self.tokenizer.definition, self.tokenizer.special_tokens)

    @cached_property
    def _names(self) -> dict[str, str]:
        """The variables such as `bos_token` that a template may use."""
        return self.tokenizer.named_tokens

    def __getstate__(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer, "templates": self.templates}
