"""Which tokens two tokenizers share, how the old one spells the others, and what it hands on."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.tokenization import Tokenizer, is_whole, portable_files, spell

# What a tokenizer's configuration says about its model, and not about its vocabulary.
_OF_THE_MODEL = (
    *("model_max_length", "max_len", "model_input_names"),
    *("padding_side", "truncation_side", "processor_class"),
)
_NAMES_TOKENS = re.compile(r"(?!add_)\w+_(token|special_tokens)")


@dataclass(frozen=True)
class Matching:
    """`sources` gives each new id's old id, or −1. `pieces` spells those others in old ids."""

    sources: NDArray[np.int64]
    pieces: dict[int, list[int]]

    @property
    def new_ids(self) -> NDArray[np.int64]:
        return np.flatnonzero(self.sources < 0)

    def new_id(self, old_id: int) -> int | None:
        matches = np.flatnonzero(self.sources == old_id)
        return int(matches[0]) if len(matches) else None


def match(old: Tokenizer, new: Tokenizer) -> Matching:
    """Match tokens by what they stand for. A special one goes by its spelling, or else its role."""
    sources = np.full(new.vocab_size, -1)
    old_tokens, new_tokens = _meanings(old), _meanings(new)
    # Several may stand for the same bytes, as `A` and `<0x41>` do. Then the spelling decides.
    exact = {token: index for index, token in old_tokens.items()}
    bytes_first = sorted(exact, key=lambda token: not token[0].startswith("<0x"))
    by_bytes = {token[1]: exact[token] for token in bytes_first}  # so that `A` wins
    for index, token in new_tokens.items():
        same_place = old_tokens.get(index) == token
        sources[index] = index if same_place else exact.get(token, by_bytes.get(token[1], -1))

    old_specials = {name: index for index, name in old.special_tokens.items()}
    for index, name in new.special_tokens.items():
        sources[index] = old_specials.get(name, -1)
    for role, index in new.special_ids.items():
        if sources[index] < 0:
            sources[index] = old.special_ids.get(role, -1)

    unmatched = [index for index in new_tokens if sources[index] < 0]
    return Matching(sources, {i: _pieces(old, new_tokens[i][1], by_bytes) for i in unmatched})


def with_model_settings(new: Tokenizer, old: Tokenizer) -> Tokenizer:
    """Return the new tokenizer, with what the old one's files say about the model.

    That is its input names, padding side and longest input. The roles of special tokens and the
    chat templates are taken too, if the new tokenizer has none of its own and has their tokens.
    """
    before = json.loads(portable_files(old)["tokenizer_config.json"])
    gone = set(old.special_tokens.values()) - set(new.special_tokens.values())
    has_template = "chat_template" in str([*new.config, *new.files])

    def inherited(items: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: value
            for name, value in items.items()
            if _NAMES_TOKENS.fullmatch(name) or ("chat_template" in name and not has_template)
            if not any(token in str(value) for token in gone)
        }

    config = inherited(before) | new.config
    for name in _OF_THE_MODEL:
        config.pop(name, None)
        if name in before:
            config[name] = before[name]
    files = {**inherited(old.files), **new.files, "tokenizer_config.json": json.dumps(config)}
    return replace(new, files=files)


def _meanings(tokenizer: Tokenizer) -> dict[int, tuple[str, bytes]]:
    """Return each ordinary token's spelling and bytes. A word's start has a space before it."""
    spellings, prefix = tokenizer.backend.spellings.to_pylist(), tokenizer.prefix
    meanings = {}
    for index, data in tokenizer.bytes_by_id().items():
        spelling = spellings[index]
        meanings[index] = spelling, data if spelling.startswith(prefix) else b" " + data
    return meanings


def _pieces(old: Tokenizer, data: bytes, by_bytes: dict[bytes, int]) -> list[int]:
    """Return the old ids of some bytes, less what the old tokenizer does not know."""
    model = old.backend.engine.model
    if old.byte_level:
        ids = [piece.id for piece in model.tokenize(spell(data))]
    elif is_whole(data) and not old.prefix:
        ids = [piece.id for piece in model.tokenize(data.decode().replace(" ", "▁"))]
    else:
        ids = _longest_first(data, by_bytes)
    return [index for index in ids if index not in old.special_tokens]


def _longest_first(data: bytes, by_bytes: dict[bytes, int]) -> list[int]:
    """Cut as WordPiece does, and skip what no token covers.

    >>> _longest_first(b" ab?b", {b" a": 1, b" ab": 2, b"b": 3})
    [2, 3]
    """
    ids, start = [], 0
    while start < len(data):
        end = next((e for e in range(len(data), start, -1) if data[start:e] in by_bytes), None)
        if end:
            ids.append(by_bytes[data[start:end]])
        start = end or start + 1
    return ids
