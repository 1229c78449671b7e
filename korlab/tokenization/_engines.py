"""Faster ways to the ids that `tokenizers` gives, and how each is set up for a tokenizer."""

import json
import re
from functools import partial
from typing import Any, ClassVar

import numpy as np
from tokenizers import models

from korlab.errors import require
from korlab.tokenization._batch import TokenBatch
from korlab.tokenization._bytes import spell
from korlab.tokenization._guards import Encode, Guarded, routed
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._patterns import LINEAR
from korlab.tokenization._pipelines import UNKNOWN_PIECE, rewritten_steps, split_pattern, steps

_KEY = re.compile(r'\s*,?\s*"(\w+)"\s*:\s*')
_BEFORE_THE_MODEL = {"added_tokens", "post_processor", "padding", "truncation"}
_DROPOUT = re.compile(r'"dropout"\s*:\s*\d+[.e][\de-]+')  # a whole number is that word's id
_UNBEATABLE_SCORE = 1000.0  # the others are logarithms of probabilities


class Engine:
    """A compiled package that takes a `tokenizer.json`."""

    package: ClassVar[str]

    def __init__(self, definition: str, **replaced: Any) -> None:
        require(self.package, extra="fast", purpose=f"The engine {self.package}")
        self._encode = self._load(_bare(definition, **replaced)).encode_batch_flat

    def _load(self, definition: str) -> Any:
        raise NotImplementedError

    def __call__(self, texts: list[str]) -> TokenBatch:
        ids, boundaries = self._encode(texts)
        return TokenBatch(np.frombuffer(ids, "<i4"), np.frombuffer(boundaries, "<i8"))


class Fastokens(Engine):
    """The engine for BPE."""

    package = "fastokens"

    def _load(self, definition: str) -> Any:
        import fastokens

        return fastokens.Tokenizer.from_json_str(_DROPOUT.sub('"dropout":null', definition))


class Splintr(Engine):
    """The engine for WordPiece and Unigram."""

    package = "splintr"

    def _load(self, definition: str) -> Any:
        import splintr

        return splintr.from_json_bytes(definition.encode())


ENGINES = {engine.package: engine for engine in (Fastokens, Splintr)}
FORMER = ("gigatoken", "word-cache")  # still accepted, and taken for auto


def guarded(name: str, lexicon: Lexicon, reference: Encode) -> Guarded:
    """Load the engine `name` for a tokenizer whose pipeline it is known to be right for."""
    backend = lexicon.backend
    definition = backend.respelled() or lexicon.definition
    replaced = rewritten_steps(lexicon)
    engine: Encode
    if isinstance(backend.engine.model, models.Unigram):
        definition, alarm = with_unknown_piece(definition)
        engine = partial(_unless_alarmed, ENGINES[name](definition, **replaced), reference, alarm)
    else:
        engine = ENGINES[name](definition, **replaced)
    # `tokenizers` matches no added token that overlaps a special token's spelling.
    spellings = list(lexicon.special_tokens.values()) if lexicon.added_tokens else []
    long_numbers_aside = split_pattern(steps(backend.engine.pre_tokenizer)) in LINEAR.values()
    names = (name, lexicon.name)
    return Guarded(engine, reference, names, lacking_bytes(lexicon), spellings, long_numbers_aside)


def lacking_bytes(lexicon: Lexicon) -> frozenset[int]:
    """Return the bytes without a token, which `tokenizers` drops and fastokens raises on."""
    if not lexicon.byte_level:
        return frozenset()
    return frozenset(byte for byte in range(256) if lexicon.id_of(spell(bytes([byte]))) is None)


def _unless_alarmed(engine: Encode, reference: Encode, alarm: int, texts: list[str]) -> TokenBatch:
    """Have the reference redo the texts for which the engine gave the id `alarm`."""
    batch = engine(texts)
    places = np.flatnonzero(batch.ids == alarm)
    alarmed = np.unique(np.searchsorted(batch.boundaries, places, "right") - 1)
    if not len(alarmed):
        return batch
    others = np.setdiff1d(np.arange(len(texts)), alarmed)
    return routed(texts, alarmed.tolist(), lambda _: batch.take(others), reference)


def with_unknown_piece(definition: str) -> tuple[str, int]:
    """Give a Unigram model's unknown piece its spelling back, by which splintr finds it.

    A text could then match that piece. A new one, its start, always wins there. Return the
    definition and the new piece's id, which raises the alarm.
    """
    data = json.loads(definition)
    vocab = data["model"]["vocab"]
    if (unknown := data["model"].get("unk_id")) is not None:
        vocab[unknown][0] = UNKNOWN_PIECE
    vocab.append([UNKNOWN_PIECE[:-1], _UNBEATABLE_SCORE])
    return json.dumps(data), len(vocab) - 1


def _bare(definition: str, **replaced: Any) -> str:
    """Return a definition that adds no ids to a text and cuts none, with some parts `replaced`.

    Parsing a whole vocabulary would take longer than the engine needs to load it.
    """
    replaced = dict.fromkeys(_BEFORE_THE_MODEL) | {"added_tokens": []} | replaced
    parts: dict[str, Any] = {}
    decoder, at = json.JSONDecoder(), definition.index("{") + 1
    while key := _KEY.match(definition, at):
        if key[1] == "model" and parts.keys() >= replaced.keys():  # so the rest is the model
            return json.dumps(parts | replaced)[:-1] + ',"model":' + definition[key.end() :]
        parts[key[1]], at = decoder.raw_decode(definition, key.end())
    return json.dumps(parts | replaced)
