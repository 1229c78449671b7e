"""What another tokenizer does to a model's embedding matrices, and to its settings."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from korlab.adaptation._tokens import Matching
from korlab.errors import InputError, some
from korlab.tokenization import Tokenizer

_PADDED_TO = 128
# How the names of the settings that hold token ids end.
_HOLDS_IDS = re.compile(
    r"""(
    token_(id|ids|index) | (bos|eos|pad|unk|mask)_index | _(start|end|patch|newline|res)_id
    | padding_idx | suppress_tokens | bad_words_ids | sequence_bias
    )$""",
    re.VERBOSE,
)
_OPTIONAL = re.compile("^(bos|pad)_token_id|padding_idx|suppress_tokens|bad_words|sequence_bias")
Settings = dict[str, Any]


@dataclass(frozen=True)
class TokenizerChange:
    """The change from `old` to `new`, in a model whose embedding matrix has `rows` rows."""

    old: Tokenizer
    new: Tokenizer
    matching: Matching
    rows: int
    untied: bool = False  # whether the output gets a matrix of its own

    @property
    def size(self) -> int:
        """The new number of rows. A padded matrix stays so, and keeps its size if that fits."""
        tokens = self.new.vocab_size
        if self.rows <= self.old.vocab_size:
            return tokens
        if self.old.vocab_size <= tokens <= self.rows:
            return self.rows
        multiple = math.gcd(self.rows, _PADDED_TO)
        return -(-tokens // multiple) * multiple

    def moved(self, table: Any, noise: Any = None, random: bool = False) -> Any:
        """Return a weight that has a row per token, for the new tokens.

        A new token gets the mean of its pieces' rows. If it has none, or with `random`, it gets
        a random row with the mean and the spread of each column. `noise` has a standard normal
        row for each new token; by default it is always the same, so tied copies stay equal.
        """
        new_ids, spare = self.matching.new_ids, self.size - self.new.vocab_size
        sources = np.pad(self.matching.sources, (0, spare), constant_values=self.rows)
        known, padding = table[: self.old.vocab_size], table[self.old.vocab_size :]
        made = table[sources.clip(0, self.rows - 1)]
        # Rows that no token has were trained never to be predicted, so spare ones start like them.
        # So does a token that had no row, such as Gemma 3 1B's for images.
        made[sources >= self.rows] = (padding if len(padding) else known).mean(dim=0)
        if len(new_ids):
            if noise is None:
                noise = torch.randn(made[new_ids].shape, generator=torch.Generator().manual_seed(0))
            made[new_ids] = (known.mean(dim=0) + known.std(dim=0) * noise).to(made)
        for index, pieces in self.matching.pieces.items():
            if pieces and not random:
                made[index] = known[pieces].mean(dim=0)
        return made

    def setting(self, name: str, value: Any) -> Any:
        """Return a setting's new value. An item of a list goes when one of its tokens does."""
        if self.untied and name == "tie_word_embeddings":
            return False
        if not _HOLDS_IDS.search(name):
            return resized(name, value, self.rows, self.size)
        role = name.removesuffix("_token_id").rpartition("_")[2]  # `eos` in forced_eos_token_id
        if not isinstance(value, list):
            made = self._renumbered(value, role)
        else:
            items = (self._renumbered(item, role) for item in value)
            made = [item for item in items if item is not None]
        if made in (None, []) and made != value:
            if _OPTIONAL.search(name):
                return None
            raise InputError(
                f"The model needs its {name}, {value}, and {self.new.name} has no such token. "
                "Add it to the tokenizer."
            )
        return made

    def _renumbered(self, value: Any, role: str) -> Any:
        if isinstance(value, list):
            items = [self._renumbered(item, role) for item in value]
            return None if None in items else items
        ids = range(max(self.old.vocab_size, self.rows, self.size))
        if not isinstance(value, int) or value not in ids:
            return value
        # One old token may become several, as GPT-2's only special token becomes BOS and EOS.
        same, in_role = self.matching.new_id(value), self.new.special_ids.get(role)
        if in_role is not None and self.matching.sources[in_role] == value:
            return in_role
        # Any BOS serves in place of another, but none in place of a language's token.
        is_replaceable = value in self.old.special_ids.values() or value >= self.old.vocab_size
        return in_role if same is None and is_replaceable else same

    def losses(self, left_out: list[str]) -> Iterator[str]:
        """Yield a warning if any special token is gone, and one if any file is."""
        kept = set(self.matching.sources.tolist())
        if lost := [name for index, name in self.old.special_tokens.items() if index not in kept]:
            yield (
                f"The new tokenizer has nothing in place of {some(lost, 5)}. A prompt format that "
                "uses them no longer works."
            )
        if left_out:
            yield (
                "These copies of the weights have the old vocabulary, and were left out: "
                f"{', '.join(left_out)}. Export them again from the new model."
            )


def resized(name: str, value: Any, rows: int, size: int) -> Any:
    """Return `size` for a setting that counts the `rows`, and any other value as it is."""
    counts_rows = re.search("(?<!type_)vocab_size", name) and value == rows
    return size if counts_rows else value


def edited(settings: Settings, defaults: Settings, edit: Callable[[str, Any], Any]) -> Settings:
    """Return nested settings with `edit` applied. A default is written out only if it changes.

    >>> edited({"a": 1, "text": {"b": 2}}, {"text": {"c": 3, "d": 0}}, lambda _, value: 2 * value)
    {'a': 2, 'text': {'b': 4, 'c': 6}}
    """
    made = dict(settings)
    for name, value in (defaults | settings).items():
        if isinstance(value, dict):
            after = edited(value, defaults.get(name) or {}, edit)
        else:
            after = edit(str(name), value)
        if after != value:
            made[name] = after
    return made
