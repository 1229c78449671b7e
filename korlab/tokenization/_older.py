"""Folders without a `tokenizer.json`: a word list, merges, or a `.model`."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import tokenizers

from korlab.errors import InputError
from korlab.tokenization import _sentencepiece
from korlab.tokenization._aliases import from_rank_file
from korlab.tokenization._bytes import spell
from korlab.tokenization._convert import dump
from korlab.tokenization._encoders import ids_of
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._objects import config_of, engine_of, from_object
from korlab.tokenization._probes import EVERYDAY
from korlab.tokenization._settings import listed_tokens, read_text, with_settings
from korlab.tokenization._stock import (
    describe_stock,
    load_stock,
    two_readings,
    without_absent_tokens,
)

_BRACKETED = re.compile(r"<[^<>\s]+>|\[[^\[\]\s]+\]")


def _stock_if_it_holds(folder: Path, tokens: Any, *classes: str) -> Any:
    """Return the first of these classes that loads the folder with all its `tokens`."""
    for class_name in classes:
        loaded = load_stock(folder, class_name)
        if loaded is not None and loaded.get_vocab().keys() >= set(tokens):
            return loaded
    return None


def _as_stock(loaded: Any, described: Lexicon, files: str) -> Lexicon:
    return replace(
        from_object(loaded),
        name=described.name,
        source=described.source,
        model_settings=described.model_settings,
        read_as=f"{files}, by {type(loaded).__name__} of transformers",
    )


def from_word_list(folder: Path, described: Lexicon) -> Lexicon:
    words = filter(None, map(str.strip, read_text(folder / "vocab.txt").split("\n")))
    loaded = _stock_if_it_holds(folder, set(words), "AutoTokenizer", "BertTokenizer")
    if loaded is None:
        raise InputError(f"Cannot load the vocab.txt in {described.source} as BERT's would load.")
    return _as_stock(loaded, described, "vocab.txt")


def from_merges(folder: Path, described: Lexicon) -> Lexicon:
    try:
        vocab, merges = tokenizers.models.BPE.read_file(
            str(folder / "vocab.json"), str(folder / "merges.txt")
        )
        engine = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, merges))
    except Exception as error:  # tokenizers raises plain Exception
        raise InputError(f"Cannot read vocab.json and merges.txt in {folder}: {error}") from None
    loaded = _stock_if_it_holds(folder, vocab, "AutoTokenizer")
    if isinstance(engine_of(loaded), tokenizers.Tokenizer):
        return _as_stock(loaded, described, "vocab.json and merges.txt")
    if spell(b" ") not in vocab:
        raise InputError(
            f"The vocab.json in {described.source} is not byte-level, and no configuration says "
            "how it splits text. Pass the model's tokenizer.json."
        )
    engine.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    engine.decoder = tokenizers.decoders.ByteLevel()
    learned = {left + right for left, right in merges}
    engine.add_special_tokens([t for t in vocab if t not in learned and _BRACKETED.fullmatch(t)])
    made = with_settings(replace(described, definition=engine.to_str()))
    return replace(made, read_as="vocab.json and merges.txt, as byte-level BPE", rebuilt=False)


def from_model(folder: Path, models: list[Path], described: Lexicon) -> Lexicon:
    """SentencePiece cuts the text. The folder's other files number the pieces and frame a text."""
    if len(models) > 1:
        names = " and ".join(path.name for path in models)
        raise InputError(f"{described.source} holds {names}. Pass the file that you mean.")
    if not (proto := _sentencepiece.read_model(models[0])):
        return replace(from_rank_file(models[0]), name=described.name, source=described.source)
    pieces = [piece.piece for piece in proto.pieces if piece.type == piece.NORMAL]
    stock = (
        _stock_if_it_holds(folder, pieces, "AutoTokenizer")
        if described.files or described.model_settings
        else None
    )
    listed = _listed_ids(folder / "vocab.txt", proto, described)
    lowercases = stock is not None and stock.tokenize("A") == stock.tokenize("a")
    if lowercases and not listed and not any(piece != piece.lower() for piece in pieces):
        return _as_stock(stock, described, models[0].name)  # it was trained on lowercased text

    ids, ordinary = _numbering(listed, proto, stock, described)
    data = _sentencepiece.convert(proto)
    _sentencepiece.renumber(data, ids, ordinary)
    data["post_processor"] = _frame(ids, stock, described.model_settings)
    config = config_of(stock) | described.config
    config.pop("tokenizer_class", None)
    config.pop("added_tokens_decoder", None)
    config = without_absent_tokens(config, lambda token: token in ids)
    read_as = f"{models[0].name}, a SentencePiece model"
    files = {**described.files, "tokenizer_config.json": json.dumps(config, ensure_ascii=False)}
    made = _sentencepiece.run_by(
        proto, replace(described, definition=dump(data), files=files, read_as=read_as)
    )
    if stock is None:
        return made
    note = two_readings(made.name, read_as, ids_of(made, EVERYDAY), describe_stock(stock))
    return replace(made, note=note)


def _listed_ids(path: Path, proto: Any, described: Lexicon) -> dict[str, int]:
    """Return the ids that a `vocab.txt` gives to a model's pieces, a line each, if there is one.

    It may have special tokens of its own. The unknown piece of `proto` then takes its name there.
    """
    if not path.exists():
        return {}
    # SentencePiece's own list has a score after a tab.
    lines = (line.partition("\t")[0].strip("\r ") for line in read_text(path).split("\n"))
    ids = {token: index for index, token in enumerate(lines) if token}
    named = described.config.get("unk_token")
    for piece in proto.pieces:
        if piece.type == piece.UNKNOWN:
            names = (name for name in (named, "[UNK]", "<unk>") if str(name) in ids)
            piece.piece = piece.piece if piece.piece in ids else next(names, piece.piece)
            proto.trainer_spec.unk_piece = piece.piece
        if piece.type != piece.CONTROL and piece.piece not in ids:
            raise InputError(
                f"The vocab.txt in {described.source} lacks the piece {piece.piece!r} of the "
                "SentencePiece model beside it, so the two do not give one set of ids. Pass the "
                ".model file itself, or put vocab.txt in a folder without it."
            )
    return ids


def _numbering(
    listed: dict[str, int], proto: Any, stock: Any, described: Lexicon
) -> tuple[dict[str, int], set[str]]:
    """Return the model's id of every token, and which of the added ones are not special."""
    ids = {piece.piece: index for index, piece in enumerate(proto.pieces)}
    added = listed_tokens(described)
    if listed:
        ids = dict(listed)
    elif stock is not None and stock.get_vocab().keys() >= ids.keys():
        rows = described.model_settings.get("vocab_size") or len(stock)
        ids = {
            token: index
            for token, index in stock.get_vocab().items()
            if index < rows or token in ids
        }
    taken = set(ids.values())
    ids |= {
        t["content"]: t["id"] for t in added if t["content"] not in ids and t["id"] not in taken
    }
    return ids, {token["content"] for token in added if not token["special"]}


def _frame(ids: Mapping[str, int], stock: Any, settings: Mapping[str, Any]) -> Any:
    """Return the post-processor: the special tokens that the model wants around a text."""
    engine = engine_of(stock)
    is_bert = "bert" in str(settings.get("model_type")) or stock is None
    if is_bert and "[CLS]" in ids and "[SEP]" in ids:
        return {
            "type": "BertProcessing",
            "cls": ["[CLS]", ids["[CLS]"]],
            "sep": ["[SEP]", ids["[SEP]"]],
        }
    if isinstance(engine, tokenizers.Tokenizer) and set(stock.encode("")) <= set(ids.values()):
        return json.loads(engine.to_str())["post_processor"]
    return None
