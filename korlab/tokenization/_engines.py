"""Faster ways to the ids that `tokenizers` gives. None is used before it has been checked."""

import json
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar

import numpy as np

from korlab.errors import require
from korlab.tokenization._batch import TokenBatch
from korlab.unicode import CODE_POINTS, code_points

_KEY = re.compile(r'\s*,?\s*"(\w+)"\s*:\s*')
_BEFORE_THE_MODEL = {"added_tokens", "post_processor", "padding", "truncation"}
Encode = Callable[[list[str]], TokenBatch]
UNKNOWN_PIECE = "<unk>"
_UNBEATABLE_SCORE = 1000.0  # the others are logarithms of probabilities
_UNTRIED, _AGREED, _DISPUTED = range(3)


def routed(texts: list[str], aside: Sequence[int], usual: Encode, other: Encode) -> TokenBatch:
    """Encode the rows `aside` with `other`, and the rest with `usual`. Offsets are kept."""
    if not len(aside):
        return usual(texts)
    rest = np.setdiff1d(np.arange(len(texts)), aside)
    parts = [usual([texts[row] for row in rest]), other([texts[row] for row in aside])]
    return TokenBatch.join(parts).take(np.argsort(np.concatenate([rest, aside])))


class ByKnownCharacters:
    """Leaves to the reference any text with a character that an engine may class otherwise.

    Libraries carry different versions of Unicode, so to one a new letter is a letter, and to
    another it is punctuation. Each character is tried on both when it first turns up.
    """

    def __init__(self, engine: Encode, reference: Encode) -> None:
        self._engine, self._reference = engine, reference
        self._fates = np.full(CODE_POINTS, _UNTRIED, np.uint8)

    def __call__(self, texts: list[str]) -> TokenBatch:
        codes = code_points("".join(texts))
        if not (fates := self._fates.take(codes)).all():
            untried = np.flatnonzero(fates == _UNTRIED)
            self._try(np.unique(codes[untried]).tolist())
            fates[untried] = self._fates[codes[untried]]
        if fates.max(initial=_AGREED) == _AGREED:
            return self._engine(texts)
        ends = np.cumsum([len(text) for text in texts])
        aside = np.unique(np.searchsorted(ends, np.flatnonzero(fates == _DISPUTED), "right"))
        return routed(texts, aside.tolist(), self._engine, self._reference)

    def _try(self, codes: list[int]) -> None:
        probes = [f"a{c}'s {c}.b 1{c}\n\n" for c in map(chr, codes)]
        rows = zip(self._engine(probes).tolist(), self._reference(probes).tolist(), strict=True)
        for code, (found, right) in zip(codes, rows, strict=True):
            assigned = unicodedata.category(chr(code)) != "Cn"
            self._fates[code] = _AGREED if assigned and found == right else _DISPUTED


class Engine:
    """A compiled package that takes a `tokenizer.json`."""

    package: ClassVar[str]

    def __init__(self, definition: str) -> None:
        require(self.package, extra="fast", purpose=f"The engine {self.package}")
        self._encode = self._load(_bare(definition)).encode_batch_flat

    def _load(self, definition: str) -> Any:
        raise NotImplementedError

    def __call__(self, texts: list[str]) -> TokenBatch:
        ids, boundaries = self._encode(texts)
        return TokenBatch(np.frombuffer(ids, "<i4"), np.frombuffer(boundaries, "<i8"))


class Fastokens(Engine):
    """It takes byte-level BPE, and is quick with any split pattern."""

    package = "fastokens"

    def _load(self, definition: str) -> Any:
        import fastokens

        return fastokens.Tokenizer.from_json_str(definition)


class Splintr(Engine):
    """It takes WordPiece and Unigram too, but is slow with an unusual split pattern."""

    package = "splintr"

    def _load(self, definition: str) -> Any:
        import splintr

        return splintr.from_json_bytes(definition.encode())


ENGINES = {engine.package: engine for engine in (Fastokens, Splintr)}
FORMER = ("gigatoken", "word-cache")  # still accepted, and taken for auto


def without_control_ids(
    engine: Encode, reference: Encode, specials: Collection[int], texts: list[str]
) -> TokenBatch:
    """An engine may take `</s>` in a text for the control token. The reference redoes those."""
    batch = engine(texts)
    found = np.flatnonzero(np.isin(batch.ids, np.fromiter(specials, np.int32), kind="table"))
    if not len(found):
        return batch
    rows = np.unique(np.searchsorted(batch.boundaries, found, "right") - 1)
    order = np.arange(len(texts))
    order[rows] = len(texts) + np.arange(len(rows))
    return TokenBatch.join([batch, reference([texts[row] for row in rows])]).take(order)


def with_unknown_piece(definition: str) -> tuple[str, int]:
    """Give a Unigram model's unknown piece its spelling back, by which splintr finds it.

    A text could then match that piece. A new one, its start, always wins there. Return the
    definition and the new piece's id, which is to be taken for a control id.
    """
    data = json.loads(definition)
    vocab = data["model"]["vocab"]
    if (unknown := data["model"].get("unk_id")) is not None:
        vocab[unknown][0] = UNKNOWN_PIECE
    vocab.append([UNKNOWN_PIECE[:-1], _UNBEATABLE_SCORE])
    return json.dumps(data), len(vocab) - 1


def _bare(definition: str) -> str:
    """Return a definition that adds no ids to a text, cuts none, and leaves specials as text.

    Parsing a whole vocabulary would take longer than the engine needs to load it.
    """
    parts: dict[str, Any] = {}
    decoder, at = json.JSONDecoder(), definition.index("{") + 1
    while key := _KEY.match(definition, at):
        if key[1] == "model" and parts.keys() >= _BEFORE_THE_MODEL:  # so the rest is the model
            return json.dumps(_stripped(parts))[:-1] + ',"model":' + definition[key.end() :]
        parts[key[1]], at = decoder.raw_decode(definition, key.end())
    return json.dumps(_stripped(parts))


def _stripped(parts: dict[str, Any]) -> dict[str, Any]:
    added = [token for token in parts.get("added_tokens") or [] if not token["special"]]
    return parts | dict.fromkeys(_BEFORE_THE_MODEL) | {"added_tokens": added}
