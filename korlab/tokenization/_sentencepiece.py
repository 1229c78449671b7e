"""A SentencePiece model becomes a vocabulary that `sentencepiece` itself runs.

The conversion to `tokenizer.json` serves to spell tokens, to save and to extend. `as_model` goes
back, for the programs that read only a `tokenizer.model`.
"""

import json
import re
from base64 import b64decode
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.errors import refusing
from korlab.tokenization._batch import TokenBatch
from korlab.tokenization._definition import (
    FALLBACK,
    added_token,
    by_id,
    merged,
    merges_of,
    ranks_of,
)
from korlab.tokenization._lexicon import Lexicon


@dataclass
class SentencePiece:
    """A loaded `.model`. `ids` renumbers its pieces, for a model that numbers them otherwise.

    It always encodes. No conversion is exact, since ties are broken in other ways, and they
    are too rare for a sample to show.
    """

    processor: Any
    ids: NDArray[np.int32]
    name = "sentencepiece"

    def encode(self, texts: list[str]) -> TokenBatch:
        batch = TokenBatch.from_rows(self.processor.encode(texts))
        return replace(batch, ids=self.ids[batch.ids])

    def encode_with_offsets(self, texts: list[str]) -> TokenBatch:
        rows = self.processor.encode(texts, out_type="offset_mapping")
        batch = TokenBatch.from_rows([row["ids"] for row in rows])
        spans = np.array([span for row in rows for span in row["offsets"]], np.int64).reshape(-1, 2)
        # Of a character's byte pieces only the last has a span. All of them hold the character.
        for at in np.flatnonzero(spans[:-1, 0] == spans[:-1, 1])[::-1].tolist():
            if self.processor.is_byte(batch.ids.item(at)) and spans[at, 0] == spans[at + 1, 0]:
                spans[at, 1] = spans[at + 1, 1]
        return TokenBatch(self.ids[batch.ids], batch.boundaries, spans)


def processor_of(proto: Any) -> Any:
    from sentencepiece import SentencePieceProcessor

    return SentencePieceProcessor(model_proto=proto.SerializeToString())


def read_model(path: Path) -> Any:
    """Return the parsed model, or None if the file is missing or is something else."""
    from google.protobuf.message import DecodeError
    from sentencepiece import sentencepiece_model_pb2

    proto = sentencepiece_model_pb2.ModelProto()  # type: ignore[attr-defined]
    try:
        proto.ParseFromString(path.read_bytes())
    except (DecodeError, OSError):
        return None
    return proto if proto.pieces else None


def convert(proto: Any) -> dict[str, Any]:
    """Return the model as the data of a `tokenizer.json`, with its own ids and control tokens."""
    from tokenizers import AddedToken
    from transformers.convert_slow_tokenizer import SpmConverter

    vocab: Any = [(piece.piece, piece.score) for piece in proto.pieces]
    if proto.trainer_spec.model_type == proto.trainer_spec.BPE:
        vocab = {piece: index for index, (piece, _) in enumerate(vocab)}
    engine = SpmConverter.build_tokenizer_from_spm_proto(proto, vocab)
    control = [p.piece for p in proto.pieces if p.type in (p.UNKNOWN, p.CONTROL)]
    engine.add_special_tokens([AddedToken(name, normalized=False) for name in control])
    data = json.loads(engine.to_str())
    if "가" in processor_of(proto).normalize("\u1100\u1161"):
        # `tokenizers` applies the model's table to one letter at a time, and so never composes.
        steps, compose = data["normalizer"]["normalizers"], {"type": "NFC"}
        steps[:1] = [compose, steps[0], compose]
    return data


def renumber(data: dict[str, Any], ids: Mapping[str, int], ordinary: Collection[str]) -> None:
    """Give a conversion the numbering of `ids`, which may hold further tokens.

    Those are special, unless they are among the `ordinary` added tokens.
    """
    model = data["model"]
    old = dict(model["vocab"])
    special = {token["content"] for token in data["added_tokens"]}
    data["added_tokens"] = [
        added_token(token, index, special=token not in ordinary)
        for token, index in by_id(ids).items()
        if token in special or token not in old
    ]
    if model["type"] == "BPE":
        model["vocab"] = dict(ids)
        return
    unknown, spelled = model["vocab"][model["unk_id"]][0], {i: token for token, i in ids.items()}
    tokens = [spelled.get(index, f"<unused {index}>") for index in range(max(spelled) + 1)]
    model["vocab"], model["unk_id"] = [[t, old.get(t, 0.0)] for t in tokens], ids[unknown]


def run_by(proto: Any, made: Lexicon) -> Lexicon:
    """Return the conversion of a model, with the model itself as its maker."""
    specials, ids = set(made.special_tokens.values()), []
    for piece in proto.pieces:
        if piece.piece in specials and piece.type != piece.UNKNOWN:
            piece.type = piece.CONTROL  # so that its spelling inside text stays text
        index = made.id_of(piece.piece)
        ids.append(made.special_ids["unk"] if index is None else index)
    with refusing(f"sentencepiece does not load {made.source}", RuntimeError, OSError, ValueError):
        maker = SentencePiece(processor_of(proto), np.array(ids, np.int32))
        maker.encode(["a"])
    return replace(made, maker=maker, engine=maker.name)


def as_model(lexicon: Lexicon) -> Any:
    """Return a BPE that came from SentencePiece as such a model again, and else None.

    SentencePiece has no merges: it joins the two neighbours that make the best-scoring piece.
    Wherever a token arises, it does so as in its own spelling alone. So its score is minus the
    rank of the last merge there, and both libraries join the same pairs in the same order.
    """
    from sentencepiece import sentencepiece_model_pb2

    model = json.loads(lexicon.definition)["model"]
    # Every conversion joins unknown characters into one token, as SentencePiece does.
    if not model.get("fuse_unk") or lexicon.id_of("▁") is None:
        return None
    ranks = ranks_of(merges_of(model))
    charsmap = re.findall(r'"precompiled_charsmap":\s*"(.*?)"', lexicon.definition)
    proto = sentencepiece_model_pb2.ModelProto(  # type: ignore[attr-defined]
        trainer_spec={"model_type": "BPE", "byte_fallback": lexicon.byte_fallback},
        normalizer_spec={
            "precompiled_charsmap": b64decode("".join(charsmap)),
            "add_dummy_prefix": lexicon.backend.encode(["a"]).ids[0] != lexicon.id_of("a"),
            "remove_extra_whitespaces": lexicon.normalize("a  a") == lexicon.normalize("a a"),
        },
    )
    for index, spelling in enumerate(lexicon.backend.spellings):
        token = spelling or f"<unused {index}>"
        rank = ranks.get(tuple(merged(token, ranks, at_least=2)), len(ranks))
        # `convert` has a user-defined piece looked up whole, since no merge makes it.
        looked_up = model.get("ignore_merges") and rank == len(ranks) and len(token) > 1
        kind = "NORMAL"
        if token == model["unk_token"]:
            kind = "UNKNOWN"
        elif index in lexicon.special_tokens:
            kind = "CONTROL"
        elif FALLBACK.fullmatch(token):
            kind = "BYTE"
        elif looked_up or index in lexicon.added_tokens:
            kind = "USER_DEFINED"
        proto.pieces.add(piece=token, score=-rank, type=kind)
    return proto
