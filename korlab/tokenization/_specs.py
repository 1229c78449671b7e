"""Every way to name a tokenizer."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from korlab.errors import InputError, first_line, refusing, suggest
from korlab.tokenization._aliases import ALIASES, HUB_ALIASES, from_tiktoken
from korlab.tokenization._folders import (
    COMPANIONS,
    OLDER_VOCABULARIES,
    from_file,
    from_folder,
    is_model_file,
)
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._objects import from_object
from korlab.tokenization._tokenizer import Tokenizer

_HUB_ID = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@(.+))?", re.ASCII)


def load_tokenizer(spec: Any) -> Tokenizer:
    """Load a tokenizer.

    `spec` is an alias (`korlab-128k-v2`, `korlab-128k`, `llama3`, `llama4`, `qwen`, `tekken`,
    `kanana-2`), a hub id with an optional `@revision`, a model folder, a `tokenizer.json`, a
    `tekken.json`, a SentencePiece or Llama `.model`, a `.gguf`, `tiktoken:NAME`, or a loaded
    `tokenizers` or `transformers` object. `NAME=spec` renames it.
    """
    if isinstance(spec, Tokenizer):
        return spec
    if isinstance(spec, os.PathLike):
        lexicon = _from_path(Path(spec), os.fspath(spec))
    elif isinstance(spec, str):
        lexicon = _from_string(spec.strip())
    else:
        lexicon = from_object(spec)
    if lexicon.vocab_size <= len(lexicon.special_tokens):
        raise InputError(f"{lexicon.source} has an empty vocabulary. Train it, then save it.")
    engine = lexicon.maker.name if lexicon.maker and lexicon.maker.always else "auto"
    tokenizer = Tokenizer(**lexicon.__getstate__(), engine=engine)
    tokenizer.backend = lexicon.backend  # loading further tokenizers must not cost it its own
    return tokenizer


def load_tokenizers(specs: Iterable[Any]) -> dict[str, Tokenizer]:
    """Load several tokenizers, by name.

    Files or folders of one name are told apart by their paths, as `a/tokenizer` and `b/tokenizer`.
    Any other two with one name are an error.
    """
    tokenizers = list(map(load_tokenizer, specs))
    loaded: dict[str, Tokenizer] = {}
    for tokenizer in tokenizers:
        paths = [Path(t.source).absolute().parent for t in tokenizers if t.name == tokenizer.name]
        if len(paths) > 1 and Path(tokenizer.source).name == tokenizer.name:
            name = os.path.relpath(tokenizer.source, os.path.commonpath(paths))
            tokenizer = replace(tokenizer, name=name)
        if tokenizer.name in loaded:
            raise InputError(
                f"Two tokenizers are named {tokenizer.name!r}. "
                f"Drop one, or rename it with NAME=spec, as in other={tokenizer.source}"
            )
        loaded[tokenizer.name] = tokenizer
    return loaded


def _from_string(spec: str) -> Lexicon:
    alias, _, revision = spec.partition("@")
    if spec.lower() in ALIASES:
        return ALIASES[spec.lower()](spec.lower())
    if alias.lower() in HUB_ALIASES:
        return replace(_from_hub(HUB_ALIASES[alias.lower()], revision), name=alias.lower())
    if spec.startswith("tiktoken:"):
        return from_tiktoken(spec)
    path = Path(spec).expanduser()
    if spec and os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a long name)
        return _from_path(path, spec)
    if named := re.fullmatch(r"([^=]+)=(.+)", spec):
        return replace(_from_string(named[2].strip()), name=named[1].strip())
    hub = _HUB_ID.fullmatch(spec)
    if not hub or path.suffix.lower() in (".json", ".gguf") or is_model_file(path):
        raise InputError(
            f"No tokenizer at {spec!r}: there is no such file or folder. Pass a path, a hub id "
            f"or one of {', '.join([*ALIASES, *HUB_ALIASES])}; write several as [a, b]."
        )
    return _from_hub(hub[1], hub[2])


def _from_path(path: Path, source: str) -> Lexicon:
    name = Path(os.path.abspath(path)).name  # noqa: PTH100 (resolving would follow links)
    with refusing(f"Cannot read the tokenizer {source}", OSError, UnicodeError):
        return (from_folder if path.is_dir() else from_file)(path, name, source)


def _from_hub(repository: str, revision: str | None) -> Lexicon:
    from huggingface_hub import snapshot_download

    def download(*patterns: str) -> Path:
        return Path(
            snapshot_download(repository, revision=revision or None, allow_patterns=list(patterns))
        )

    try:
        folder = download("tokenizer.json", "tekken.json", "config.json", *COMPANIONS)
        if not (folder / "tokenizer.json").exists():
            folder = download(*OLDER_VOCABULARIES)
    except Exception as error:
        hint = suggest(repository, [*ALIASES, *HUB_ALIASES])
        raise InputError(
            f"{repository!r} is no file, folder or alias, and the hub did not give it: "
            f"{first_line(error)}."
            + (hint or " Check the id, the network and, for a gated model, HF_TOKEN.")
        ) from None
    return replace(from_folder(folder, repository, repository), revision=folder.name)
