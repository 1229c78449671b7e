"""A SentencePiece model becomes a vocabulary that `sentencepiece` itself runs.

The conversion to `tokenizer.json` serves to spell tokens, to save and to extend.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from korlab.errors import InputError
from korlab.tokenization._convert import added_token, by_id
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._makers import SentencePiece


def read_model(path: Path) -> Any:
    """Return the parsed model, or None if the file is something else."""
    from google.protobuf.message import DecodeError
    from sentencepiece import sentencepiece_model_pb2

    proto = sentencepiece_model_pb2.ModelProto()  # type: ignore[attr-defined]
    try:
        proto.ParseFromString(path.read_bytes())
    except DecodeError:
        return None
    return proto if proto.pieces else None


def ordinary_pieces(proto: Any) -> list[str]:
    return [piece.piece for piece in proto.pieces if piece.type == piece.NORMAL]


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
    if "가" in SentencePiece(proto.SerializeToString(), ()).processor.normalize("\u1100\u1161"):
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
    maker = SentencePiece(proto.SerializeToString(), tuple(ids))
    try:
        maker.encode(["a"])
    except (RuntimeError, OSError, ValueError) as error:
        raise InputError(f"sentencepiece does not load {made.source}: {error}") from None
    return replace(made, maker=maker)
