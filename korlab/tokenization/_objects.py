"""A tokenizer that `tokenizers` or `transformers` has loaded already."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import tokenizers

from korlab.errors import InputError
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._settings import model_settings, read_text
from korlab.tokenization._stock import class_settings


def from_object(loaded: Any) -> Lexicon:
    """Take a loaded tokenizer of `tokenizers` or `transformers` as it is."""
    engine, kind = engine_of(loaded), type(loaded).__name__
    if not isinstance(engine, tokenizers.Tokenizer):
        raise InputError(
            f"Cannot use a {kind} as a tokenizer. Pass one spec, a tokenizers.Tokenizer, "
            "or a transformers tokenizer that is backed by one."
        )
    origin = getattr(loaded, "name_or_path", "")
    name = Path(origin).name if origin and Path(origin).exists() else origin or "tokenizer"
    return Lexicon(
        name,
        engine.to_str(),
        f"<{kind}>",
        files={"tokenizer_config.json": json.dumps(config_of(loaded), ensure_ascii=False)},
        model_settings=_settings_beside(origin) if origin else {},
        read_as=f"the loaded {kind}",
    )


def engine_of(loaded: Any) -> Any:
    return getattr(loaded, "backend_tokenizer", None) or getattr(loaded, "_tokenizer", loaded)


def config_of(loaded: Any) -> dict[str, Any]:
    keys = ["model_max_length", "chat_template", "model_input_names"]
    stated = {key: value for key in keys if (value := getattr(loaded, key, None))}
    return stated | class_settings(loaded)


def _settings_beside(origin: str) -> dict[str, Any]:
    """Return the `config.json` where a loaded tokenizer came from: a folder, or the hub's cache."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(OSError, ValueError, TypeError):
        folder = Path(origin)
        cached: Any = None if folder.is_dir() else try_to_load_from_cache(origin, "config.json")
        return model_settings(read_text(Path(cached or folder / "config.json")))
    return {}
