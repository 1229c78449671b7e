"""What a folder's other files change about its `tokenizer.json`, as they do in transformers."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from korlab.errors import InputError
from korlab.tokenization._convert import added_token, dump
from korlab.tokenization._stock import AS_IT_IS
from korlab.tokenization._tokenizer import Tokenizer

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


def listed_tokens(tokenizer: Tokenizer) -> list[dict[str, Any]]:
    """Return the added tokens that the folder's other files list, in order of id."""
    decoder = tokenizer.json_file("tokenizer_config.json").get("added_tokens_decoder") or {}
    try:
        by_id = {
            index: added_token(content, index, special=False)
            for content, index in tokenizer.json_file("added_tokens.json").items()
        }
        for key, token in decoder.items():
            plain = added_token(token["content"], int(key), special=False)
            by_id[int(key)] = {name: token.get(name, value) for name, value in plain.items()}
        return [by_id[index] for index in sorted(by_id)]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"The list of added tokens in {tokenizer.source} is broken.") from None


def with_settings(tokenizer: Tokenizer) -> Tokenizer:
    """Return the tokenizer with the added tokens and BERT settings that its folder gives."""
    changes = []
    free = tokenizer.free_ids
    missing = [
        token
        for token in listed_tokens(tokenizer)
        if tokenizer.id_of(token["content"]) is None
        and (token["id"] >= tokenizer.vocab_size or token["id"] in free)
    ]
    if missing:
        tokenizer = _with_tokens(tokenizer, missing)
        changes.append("added tokens")
    if (adjusted := _with_bert_settings(tokenizer)) is not tokenizer:
        changes.append("normalizer settings")
    how = f"with the {' and '.join(changes)} of its folder" if changes else "as it is"
    return replace(adjusted, read_as=f"tokenizer.json, {how}", rebuilt=True)


def _with_tokens(tokenizer: Tokenizer, tokens: list[dict[str, Any]]) -> Tokenizer:
    data = json.loads(tokenizer.definition)
    added = sorted([*(data.get("added_tokens") or []), *tokens], key=lambda token: token["id"])
    data["added_tokens"] = added
    if isinstance(vocab := data["model"]["vocab"], dict):  # else they are renumbered on loading
        vocab |= {token["content"]: token["id"] for token in added}
    grown = replace(tokenizer, definition=dump(data))
    if moved := [token for token in added if grown.id_of(token["content"]) != token["id"]]:
        raise InputError(
            f"{tokenizer.source} lists the token {moved[0]['content']!r} with an id that its "
            "tokenizer.json has no place for. Load it with transformers, and save it again."
        )
    return grown


def _with_bert_settings(tokenizer: Tokenizer) -> Tokenizer:
    """BERT's class builds its normalizer anew from the configuration, and so from its defaults."""
    config = tokenizer.json_file("tokenizer_config.json")
    named = config.get("tokenizer_class")
    if '"BertNormalizer"' not in tokenizer.definition or named in AS_IT_IS:
        return tokenizer
    is_bert = "bert" in str(named or tokenizer.model_settings.get("model_type")).lower()
    if not is_bert and not config.keys() & _BERT.keys():
        return tokenizer
    data = json.loads(tokenizer.definition)
    if (normalizer := data["normalizer"])["type"] != "BertNormalizer":
        return tokenizer
    data["normalizer"] = normalizer | {
        name: config.get(key, default) for key, (name, default) in _BERT.items()
    }
    unchanged = data["normalizer"] == normalizer
    return tokenizer if unchanged else replace(tokenizer, definition=dump(data))
