"""Counting a conversation as its model gets it: through the tokenizer's chat template."""

import json
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.errors import InputError, first_line
from korlab.tokenization import _backend
from korlab.tokenization._tokenizer import Tokenizer, chunks

_BREAK = "break" + secrets.token_hex(12)  # stands inside a special token's spelling in a message


@dataclass(frozen=True)
class ChatTemplate:
    """A tokenizer's templates by name. `default` serves, or `tool_use` where there are tools."""

    tokenizer: Tokenizer
    templates: dict[str, str]

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> "ChatTemplate":
        """Find the templates where `transformers` does: a `.jinja` file wins over a setting."""
        config = tokenizer.json_file("tokenizer_config.json")
        found = config.get("chat_template") or tokenizer.json_file("chat_template.json").get(
            "chat_template"
        )
        if isinstance(found, list):
            found = {entry["name"]: entry["template"] for entry in found}
        templates = {"default": found} if isinstance(found, str) else dict(found or {})
        for name, content in tokenizer.files.items():
            if name.endswith(".jinja"):
                stem = name.removesuffix(".jinja").rpartition("/")[2]
                templates["default" if stem == "chat_template" else stem] = content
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

    def count(self, conversations: Sequence[str]) -> NDArray[np.int64]:
        """Return the tokens of each conversation, given as JSON with `messages` and `tools`."""
        lengths = [np.empty(0, np.int64)]
        for texts in chunks(map(self._render, conversations)):
            encodings = self._engine.encode_batch_fast(texts, add_special_tokens=False)
            lengths.append(np.fromiter(map(len, encodings), np.int64))
        return np.concatenate(lengths)

    def _render(self, conversation: str) -> str:
        """Return the text with the template's own special tokens respelled, and no others."""
        from transformers.utils.chat_template_utils import render_jinja_template

        broken = self._specials.sub(lambda m: m[0][0] + _BREAK + m[0][1:], conversation)
        given = json.loads(broken)
        wants_tools = given["tools"] and "tool_use" in self.templates
        try:
            (text,), _ = render_jinja_template(
                [given["messages"]],
                tools=given["tools"],
                chat_template=self.templates["tool_use" if wants_tools else "default"],
                **self._names,
            )
        except Exception as error:
            raise InputError(
                f"The chat template of {self.tokenizer.name} fails on a conversation, with "
                f"{type(error).__name__}. Leave out those that this model cannot take.",
                quoting=f"It says: {first_line(error)}.",
            ) from None
        return self._specials.sub(lambda m: _backend.HIDDEN + m[0], text).replace(_BREAK, "")

    @cached_property
    def _specials(self) -> re.Pattern[str]:
        spellings = sorted(self.tokenizer.special_tokens.values(), key=len, reverse=True)
        return re.compile("|".join(map(re.escape, spellings)) or "(?!)")

    @cached_property
    def _names(self) -> dict[str, str]:
        """The variables such as `bos_token` that a template may use."""
        tokenizer = self.tokenizer
        config = tokenizer.json_file("special_tokens_map.json")
        config |= tokenizer.json_file("tokenizer_config.json")
        named = {key: token for key, token in config.items() if key.endswith("_token")}
        named = {key: t["content"] if isinstance(t, dict) else t for key, t in named.items()}
        return {key: token for key, token in named.items() if isinstance(token, str)}

    @cached_property
    def _engine(self) -> Any:
        return _backend.with_hidden_specials(
            self.tokenizer.definition, self.tokenizer.special_tokens
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"tokenizer": self.tokenizer, "templates": self.templates}
