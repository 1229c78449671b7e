"""Faster ways to the ids that `tokenizers` gives, and how each is set up for a tokenizer."""

import json
import re
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from korlab.errors import require
from korlab.tokenization._batch import Encode, TokenBatch
from korlab.tokenization._guards import Guarded, routed
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._patterns import LINEAR
from korlab.tokenization._pipelines import UNKNOWN_PIECE, engine_for, rewritten_steps, split_pattern

_KEY = re.compile(r'\s*,?\s*"(\w+)"\s*:\s*')
_BARE: dict = {"added_tokens": [], "post_processor": None, "padding": None, "truncation": None}
_DROPOUT = re.compile(r'"dropout"\s*:\s*\d+[.e][\de-]+')  # a whole number is that word's id
_UNBEATABLE_SCORE = 1000.0  # the others are logarithms of probabilities


ENGINES = ("fastokens", "splintr")  # the first is for BPE, the second for WordPiece and Unigram


class Engine:
    """A compiled package, loaded with a `tokenizer.json` of which some parts are `replaced`."""

    def __init__(self, name: str, definition: str, **replaced: Any) -> None:
        require(name, extra="fast", purpose=f"The engine {name}")
        package, bare = import_module(name), _bare(definition, **replaced)
        if name == "fastokens":
            self._loaded = package.Tokenizer.from_json_str(_DROPOUT.sub('"dropout":null', bare))
        else:
            self._loaded = package.from_json_bytes(bare.encode())

    def __call__(self, texts: list[str]) -> TokenBatch:
        ids, boundaries = self._loaded.encode_batch_flat(texts)
        return TokenBatch(np.frombuffer(ids, "<i4"), np.frombuffer(boundaries, "<i8"))


def guarded(name: str, lexicon: Lexicon) -> Encode:
    """Load the engine `name`, or return the reference where it is not known to be right."""
    reference = lexicon.backend.encode
    if engine_for(lexicon) != name:
        return reference
    definition, alarm = lexicon.backend.respelled() or lexicon.definition, None
    if lexicon.kind == "Unigram":
        definition, alarm = with_unknown_piece(definition)
    engine: Encode = Engine(name, definition, **rewritten_steps(lexicon))
    if alarm:
        engine = partial(_unless_alarmed, engine, reference, alarm)
    return Guarded(
        name,
        engine,
        reference,
        lexicon.name,
        lexicon.lacking_bytes,
        # `tokenizers` matches no added token that overlaps a special token's spelling.
        spellings=lexicon.special_tokens.values() if lexicon.added_tokens else (),
        long_numbers_aside=split_pattern(lexicon) in LINEAR.values(),
    )


def _unless_alarmed(engine: Encode, reference: Encode, alarm: int, texts: list[str]) -> TokenBatch:
    """Have the reference redo the texts for which the engine gave the id `alarm`."""
    batch = engine(texts)
    if alarm not in batch.ids:
        return batch
    alarmed = np.unique(batch.row_numbers[batch.ids == alarm])
    others = np.setdiff1d(np.arange(len(texts)), alarmed)
    return routed(texts, alarmed.tolist(), lambda _: batch.take(others), reference)


def with_unknown_piece(definition: str) -> tuple[str, int]:
    """Give a Unigram model's unknown piece its spelling back, by which splintr finds it.

    A text could then match that piece. A new one, its start, always wins there. Return the
    definition and the new piece's id, which raises the alarm.
    """
    data = json.loads(definition)
    vocab = data["model"]["vocab"]
    vocab[data["model"]["unk_id"]][0] = UNKNOWN_PIECE  # `engine_for` saw to it that there is one
    vocab.append([UNKNOWN_PIECE[:-1], _UNBEATABLE_SCORE])
    return json.dumps(data), len(vocab) - 1


def _bare(definition: str, **replaced: Any) -> str:
    """Return a definition that adds no ids to a text and cuts none, with some parts `replaced`.

    Parsing a whole vocabulary would take longer than the engine needs to load it.
    """
    replaced = _BARE | replaced
    parts: dict[str, Any] = {}
    decoder, at = json.JSONDecoder(), definition.index("{") + 1
    while key := _KEY.match(definition, at):
        if key[1] == "model" and parts.keys() >= replaced.keys():  # so the rest is the model
            return json.dumps(parts | replaced)[:-1] + ',"model":' + definition[key.end() :]
        parts[key[1]], at = decoder.raw_decode(definition, key.end())
    return json.dumps(parts | replaced)
