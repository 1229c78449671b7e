"""A vocabulary that grows at its end, so that any first part of it is a tokenizer too."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from korlab.errors import InputError
from korlab.tokenization import Tokenizer, by_id, dump, merges_of

_UNKNOWN_PENALTY = 10  # Unigram scores an unknown character this far under its worst piece
_BONUS = 0.01


class Entry(NamedTuple):
    """A new token and the two that it joins; a character of an alphabet has none."""

    token: str
    merge: tuple[str, str] | None


@dataclass(frozen=True)
class Vocabulary:
    """A base tokenizer and the entries added to it, whose ids follow the base's.

    `data` is the base's `tokenizer.json`, and `old_ids` its tokens.
    """

    base: Tokenizer
    data: Mapping[str, Any]
    old_ids: Mapping[str, int]
    entries: tuple[Entry, ...] = ()

    @property
    def size(self) -> int:
        return self.base.vocab_size + len(self.entries)

    @property
    def ids(self) -> dict[str, int]:
        new = enumerate(self.entries, self.base.vocab_size)
        return {**self.old_ids, **{entry.token: index for index, entry in new}}

    @property
    def merges(self) -> list[list[str]]:
        """Those of a BPE."""
        new = [list(entry.merge) for entry in self.entries if entry.merge]
        return self.data["model"]["merges"] + new

    def grown(self, entries: Iterable[Entry]) -> Self:
        return replace(self, entries=(*self.entries, *entries))

    def cut(self, size: int) -> Self:
        """Return the vocabulary as it was at `size` entries."""
        return replace(self, entries=self.entries[: max(0, size - self.base.vocab_size)])

    def tokenizer(self) -> Tokenizer:
        model = dict(self.data["model"])
        if self.base.kind == "Unigram":
            model["vocab"] = _with_scores(model["vocab"], self.entries)
        else:
            model["vocab"] = by_id(self.ids)
        if self.base.kind == "BPE":
            model["merges"] = self.merges
        definition = dump({**self.data, "model": model})
        return replace(self.base.as_converted(), definition=definition, revision=None)

    def base_pieces(self) -> list[list[int]]:
        """Return each new token as the base's ids. A character that it lacks is its unknown."""
        pieces: dict[str, list[int]] = {}
        for token, merge in self.entries:
            if merge or self.base.byte_fallback:
                parts = merge or [f"<0x{byte:02X}>" for byte in token.encode()]
                pieces[token] = [i for p in parts for i in pieces.get(p) or [self.old_ids[p]]]
            else:
                pieces[token] = [self.base.special_ids["unk"]]
        return list(pieces.values())


def vocabulary_of(base: Tokenizer) -> Vocabulary:
    """Return a BPE, WordPiece or Unigram tokenizer with nothing added yet."""
    data, kind = json.loads(base.definition), base.kind
    if kind not in ("BPE", "WordPiece", "Unigram"):
        raise InputError(
            f"{base.name} is a {kind} tokenizer, whose tokens do not join. Choose a BPE, WordPiece "
            "or Unigram base, or leave base out to train a new tokenizer."
        )
    model = data["model"]
    model["type"] = kind  # older files leave it out
    # Added tokens that the model lacks are renumbered on loading, to follow its last id.
    added = {t["content"]: base.id_of(t["content"]) for t in data.get("added_tokens") or []}
    if kind == "Unigram":
        pieces, lowest = model["vocab"], min(score for _, score in model["vocab"])
        later = {index: token for token, index in added.items() if (index or 0) >= len(pieces)}
        pieces += [[later[index], lowest] for index in range(len(pieces), base.vocab_size)]
        return Vocabulary(base, data, {piece: index for index, (piece, _) in enumerate(pieces)})
    if kind == "BPE":
        model["merges"] = merges_of(model)
    return Vocabulary(base, data, model["vocab"] | added)


def _with_scores(pieces: list[list[Any]], entries: Iterable[Entry]) -> list[list[Any]]:
    """Return a Unigram's pieces and the new ones, scored so as to move few other cuts.

    A character scores what it did as an unknown, so a text without unknowns keeps its ids. A
    joined piece scores just over its two parts; of two that overlap, the earlier one wins.

    >>> _with_scores([["a", -1.0]], [Entry("b", None), Entry("ab", ("a", "b"))])[1:]
    [['b', -11.0], ['ab', -11.985]]
    """
    scores, new = {piece[0]: piece[1] for piece in pieces}, []
    unknown = min(scores.values()) - _UNKNOWN_PENALTY
    for rank, (token, merge) in enumerate(entries, 1):
        scores[token] = unknown
        if merge:
            scores[token] = round(scores[merge[0]] + scores[merge[1]] + _BONUS * (1 + 1 / rank), 9)
        new.append([token, scores[token]])
    return pieces + new
