"""Aligners that cut the text where the LLM's tokens end, before the encoder reads it."""

import json
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from korlab.alignment._aligner import Aligner, Encoded, Places, encode
from korlab.errors import InputError
from korlab.tokenization import TokenBatch, Tokenizer, starts_of
from korlab.unicode import covered


class CutAligner(Aligner):
    """Gives the encoder each source token as a word of its own; a split character stays whole."""

    def _encode(self, texts: list[str], source_spans: Places) -> Encoded:
        pieces, _, rows = _cut(texts, source_spans)
        batch, spans = encode(self.encoder, pieces)
        return TokenBatch(batch.ids, batch.boundaries[rows]), spans


class MarkedCutAligner(Aligner):
    """Cuts at the same places, but a part that goes on with a word is spelled as one that does.

    With WordPiece it keeps its `##`, and with Unigram it gets no `▁`. Other encoders are refused.
    """

    @cached_property
    def _inner(self) -> Tokenizer:
        """The encoder, were every text to start inside a word."""
        data = json.loads(self.encoder.definition)
        if self.encoder.kind == "WordPiece":
            prefix, vocab = self.encoder.prefix, data["model"]["vocab"]
            inside = {token: index for token, index in vocab.items() if token.startswith(prefix)}
            unknown = data["model"]["unk_token"]
            starts = {token.removeprefix(prefix): index for token, index in inside.items()}
            data["model"]["vocab"] = starts | inside | {unknown: vocab[unknown]}
        elif self.encoder.kind == "Unigram" and "Metaspace" in str(data["pre_tokenizer"]):
            data["pre_tokenizer"] = {"type": "WhitespaceSplit"}
        else:
            raise InputError(f"{self.encoder.name} marks words with neither ## nor Unigram's ▁.")
        return Tokenizer("inner", json.dumps(data | {"added_tokens": []}), "", engine="tokenizers")

    def _encode(self, texts: list[str], source_spans: Places) -> Encoded:
        native, places = encode(self.encoder, texts)
        spelled, prefix = self.encoder.spell(native.ids.tolist()), self.encoder.prefix
        goes_on = np.array([p.startswith(prefix) if prefix else p[0] != " " for p in spelled], bool)
        words = np.column_stack([places[~goes_on, 0], places[np.roll(~goes_on, -1), 1]])
        pieces, cuts, rows = _cut(texts, source_spans, words[:, 0])
        inside = covered(words + np.array([1, 0]), cuts[-1])[cuts[:-1]]
        (plain, at), (inner, inner_at) = (encode(t, pieces) for t in (self.encoder, self._inner))
        both = TokenBatch.join([replace(plain, offsets=at), replace(inner, offsets=inner_at)])
        numbers = np.arange(len(pieces))
        batch = both.take(np.where(inside, len(pieces) + numbers, numbers))
        return TokenBatch(batch.ids, batch.boundaries[rows]), np.asarray(batch.offsets)


def _cut(texts: list[str], source_spans: Places, more: Any = ()) -> tuple[list[str], Any, Any]:
    """Return the texts cut between source tokens, the cuts, and which of them start a text."""
    joined, rows = "".join(texts), starts_of(texts)
    between = source_spans[:-1, 1][source_spans[:-1, 1] == source_spans[1:, 0]]
    cuts = np.unique(np.concatenate([rows, between, more])).astype(np.int64)
    pieces = [joined[start:end] for start, end in pairwise(cuts.tolist())]
    return pieces, cuts, np.searchsorted(cuts, rows)
