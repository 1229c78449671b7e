"""What a folder's other files change about its `tokenizer.json`, as they do in transformers."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from korlab.errors import InputError
from korlab.tokenization._convert import added_token, dump
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._stock import AS_IT_IS

# A key of the configuration: its name in the normalizer, and its default in `BertTokenizer`.
_BERT = {
    "do_lower_case": ("lowercase", True),
    "strip_accents": ("strip_accents", None),
    "tokenize_chinese_chars": ("handle_chinese_chars", True),
}


def read_text(path: Path) -> str:
    return path.read_bytes().decode("utf-8-sig")


def model_settings(config: str) -> dict[str, Any]:
    with suppress(ValueError, TypeError):  # it may be another program's config.json
        return dict(json.loads(config))
    return {}


def listed_tokens(lexicon: Lexicon) -> list[dict[str, Any]]:
    """Return the added tokens that the folder's other files list, in order of id."""
    decoder = lexicon.config.get("added_tokens_decoder") or {}
    try:
        listed = {
            index: added_token(content, index, special=False)
            for content, index in lexicon.json_file("added_tokens.json").items()
        }
        for key, token in decoder.items():
            plain = added_token(token["content"], int(key), special=False)
            listed[int(key)] = {name: token.get(name, value) for name, value in plain.items()}
        return [listed[index] for index in sorted(listed)]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"The list of added tokens in {lexicon.source} is broken.") from None


def with_settings(lexicon: Lexicon) -> Lexicon:
    """Return the tokenizer with the added tokens and BERT settings that its folder gives."""
    changes = []
    missing = [
        token
        for token in listed_tokens(lexicon)
        if lexicon.id_of(token["content"]) is None
        and (token["id"] >= lexicon.vocab_size or token["id"] in lexicon.free_ids)
    ]
    if missing:
        lexicon = _with_tokens(lexicon, missing)
        changes.append("added tokens")
    if (adjusted := _with_bert_settings(lexicon)) is not lexicon:
        changes.append("normalizer settings")
    how = f"with the {' and '.join(changes)} of its folder" if changes else "as it is"
    return replace(adjusted, read_as=f"tokenizer.json, {how}", rebuilt=True)


def _with_tokens(lexicon: Lexicon, tokens: list[dict[str, Any]]) -> Lexicon:
    data = json.loads(lexicon.definition)
    added = sorted([*(data.get("added_tokens") or []), *tokens], key=lambda token: token["id"])
    data["added_tokens"] = added
    if isinstance(vocab := data["model"]["vocab"], dict):  # else they are renumbered on loading
        vocab |= {token["content"]: token["id"] for token in added}
    grown = replace(lexicon, definition=dump(data))
    if moved := [token for token in added if grown.id_of(token["content"]) != token["id"]]:
        raise InputError(
            f"{lexicon.source} lists the token {moved[0]['content']!r} with an id that its "
            "tokenizer.json has no place for. Load it with transformers, and save it again."
        )
    return grown


def _with_bert_settings(lexicon: Lexicon) -> Lexicon:
    """BERT's class builds its normalizer anew from the configuration, and so from its defaults."""
    config = lexicon.config
    named = config.get("tokenizer_class")
    if '"BertNormalizer"' not in lexicon.definition or named in AS_IT_IS:
        return lexicon
    is_bert = "bert" in str(named or lexicon.model_settings.get("model_type")).lower()
    if not is_bert and not config.keys() & _BERT.keys():
        return lexicon
    data = json.loads(lexicon.definition)
    if (normalizer := data["normalizer"])["type"] != "BertNormalizer":
        return lexicon
    data["normalizer"] = normalizer | {
        name: config.get(key, default) for key, (name, default) in _BERT.items()
    }
    unchanged = data["normalizer"] == normalizer
    return lexicon if unchanged else replace(lexicon, definition=dump(data))
