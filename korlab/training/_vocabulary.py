"""A BPE vocabulary that grows at its end, so that any first part of it is a tokenizer too."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from korlab.errors import InputError
from korlab.tokenization import Tokenizer, byte_level_definition, dump, merges_of, spell
from korlab.training.parameters import ROLES, Parameters

_BREAKS = r"\n\r\x{0b}\x{0c}\x{85}\x{2028}\x{2029}"
_ALONE = rf"\r\n|[{_BREAKS}]| ?\p{{N}}{{1,3}}"  # a line break or three digits join nothing
_SPACE = rf"[^\S{_BREAKS}]"
# Merges stay inside a match: a word with its space, or a sentence up to a digit.
WORDS = rf"{_ALONE}| ?[\p{{L}}\p{{M}}]+| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+|{_SPACE}+(?!\S)|{_SPACE}"
PHRASES = rf"{_ALONE}|[^\p{{N}}{_BREAKS}.!?]+(?!(?<= )\p{{N}})[.!?]*|[.!?]+"


class Entry(NamedTuple):
    """A new token and the merge that makes it; a character of an alphabet has none."""

    token: str
    merge: tuple[str, str] | None


@dataclass(frozen=True)
class Vocabulary:
    """A base tokenizer and the entries added to it, whose ids follow the base's."""

    base: Tokenizer
    data: Mapping[str, Any]
    entries: tuple[Entry, ...] = ()

    @classmethod
    def of(cls, base: Tokenizer) -> Self:
        data = json.loads(base.definition)
        model = data["model"]
        if "merges" not in model:
            kind = model.get("type") or (
                "Unigram" if isinstance(model["vocab"], list) else "WordPiece"
            )
            raise InputError(
                f"{base.name} is a {kind} tokenizer. Only BPE has merges to continue; "
                "choose a BPE base, or leave base out to train a new tokenizer."
            )
        # Added tokens that the model lacks are renumbered on loading, to follow its last id.
        model["vocab"] |= {token: base.id_of(token) for token in _added(data)}
        model["merges"] = merges_of(model)
        return cls(base, data)

    @classmethod
    def of_bytes(cls, pattern: str, parameters: Parameters) -> Self:
        """Return the special tokens and the 256 bytes."""
        names = parameters.all_special_tokens
        vocab = {spell(bytes([byte])): len(names) + byte for byte in range(256)}
        specials = {name: index for index, name in enumerate(names)}
        definition = byte_level_definition(
            vocab, [], pattern=pattern, specials=specials, bos=ROLES["bos"]
        )
        config = {f"{role}_token": name for role, name in ROLES.items()}
        if parameters.chat_template:
            config["chat_template"] = parameters.template_text()
        files = {"tokenizer_config.json": json.dumps(config)}
        return cls.of(Tokenizer("trained", definition, "<trained>", files=files))

    @property
    def size(self) -> int:
        return self.base.vocab_size + len(self.entries)

    @property
    def ids(self) -> dict[str, int]:
        new = enumerate(self.entries, self.base.vocab_size)
        return self.data["model"]["vocab"] | {entry.token: index for index, entry in new}

    @property
    def merges(self) -> list[list[str]]:
        new = [list(entry.merge) for entry in self.entries if entry.merge]
        return self.data["model"]["merges"] + new

    def grown(self, entries: Iterable[Entry]) -> Self:
        return replace(self, entries=(*self.entries, *entries))

    def cut(self, size: int) -> Self:
        """Return the vocabulary as it was at `size` entries."""
        return replace(self, entries=self.entries[: max(0, size - self.base.vocab_size)])

    def tokenizer(self) -> Tokenizer:
        model = self.data["model"] | {
            "vocab": dict(sorted(self.ids.items(), key=lambda item: item[1])),
            "merges": self.merges,
        }
        definition = dump({**self.data, "model": model})
        return replace(self.base.as_converted(), definition=definition, revision=None)

    def base_pieces(self) -> list[list[int]]:
        """Return each new token as the base's ids."""
        old = self.data["model"]["vocab"]
        pieces: dict[str, list[int]] = {}
        for token, merge in self.entries:
            parts = merge or [f"<0x{byte:02X}>" for byte in token.encode()]
            pieces[token] = [i for part in parts for i in pieces.get(part) or [old[part]]]
        return list(pieces.values())


def _added(data: Mapping[str, Any]) -> list[str]:
    return [token["content"] for token in data.get("added_tokens") or []]
