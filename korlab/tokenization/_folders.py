"""A model folder, or one of its files, is read as its model reads it."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from korlab.errors import InputError
from korlab.tokenization import _older, _sentencepiece
from korlab.tokenization._aliases import from_rank_file, from_tekken
from korlab.tokenization._convert import dump
from korlab.tokenization._gguf import read_gguf
from korlab.tokenization._lexicon import Lexicon
from korlab.tokenization._provenance import RECORD
from korlab.tokenization._settings import model_settings, read_text, with_settings

COMPANIONS = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "additional_chat_templates/*.jinja",
    RECORD,
)
MODELS = ("*.model", "*.model.v[0-9]*")
OLDER_VOCABULARIES = ("vocab.txt", "vocab.json", "merges.txt", *MODELS)
_BESIDE_A_LIST = (
    "{} was read alone, with SentencePiece's own ids. For those of the vocab.txt beside it, "
    "pass the folder."
)


def tokenizer_files(spec: Any) -> Iterator[Path]:
    """Yield the local files that a spec names, without loading it."""
    origin = getattr(spec, "source", None) or getattr(spec, "name_or_path", spec)
    if not isinstance(origin, str | os.PathLike):
        return
    for name in filter(None, {os.fspath(origin), os.fspath(origin).partition("=")[2].strip()}):
        path = Path(name).expanduser()
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a long name)
            yield path
        folder = path.parent if path.name == "tokenizer.json" else path
        if os.path.isdir(folder):  # noqa: PTH112
            names = ("tokenizer.json", "tekken.json", "config.json", "*.safetensors")
            yield from _matching(folder, *names, *COMPANIONS, *OLDER_VOCABULARIES)


def is_model_file(path: Path) -> bool:
    return any(Path(path.name.lower()).match(pattern) for pattern in MODELS)


def from_file(path: Path, name: str, source: str) -> Lexicon:
    """Read a vocabulary by what the file holds."""
    if path.suffix.lower() == ".gguf":
        return read_gguf(path, name, source)
    if is_model_file(path):
        if proto := _sentencepiece.read_model(path):
            definition, read_as = dump(_sentencepiece.convert(proto)), "a SentencePiece model"
            note = _BESIDE_A_LIST.format(name) if path.with_name("vocab.txt").exists() else ""
            converted = Lexicon(name, definition, source, read_as=read_as, note=note)
            return _sentencepiece.run_by(proto, converted)
        return replace(from_rank_file(path), name=name, source=source)
    if path.name in ("tokenizer.json", "vocab.json", "merges.txt", "vocab.txt"):
        folder = path.parent
        if path.name == "tokenizer.json" or not (folder / "tokenizer.json").exists():
            return from_folder(folder, name, source)
    text = read_text(path)
    if '"token_bytes"' in text[:5000] and '"pattern"' in text:
        return replace(from_tekken(path), name=name, source=source)
    return Lexicon(name, text, source, read_as="a tokenizer.json, as it is")


def settings_files(folder: Path) -> dict[str, str]:
    """Return the files that bear on how a folder's vocabulary is read, by name."""
    paths = _matching(folder, "config.json", *COMPANIONS)
    return {path.relative_to(folder).as_posix(): read_text(path) for path in paths}


def from_folder(folder: Path, name: str, source: str) -> Lexicon:
    files = settings_files(folder)
    settings = model_settings(files.pop("config.json", "{}"))
    # What the folder says beside its vocabulary, which is yet to be found.
    described = Lexicon(name, "", source, files=files, model_settings=settings)
    tekken = from_tekken(folder / "tekken.json") if (folder / "tekken.json").exists() else None
    if (folder / "tokenizer.json").exists():
        own = with_settings(replace(described, definition=read_text(folder / "tokenizer.json")))
        if not tekken or own.vocab_size != tekken.vocab_size:  # then it was changed since
            return own
    if tekken:
        files = {**tekken.files, **files}
        return replace(tekken, name=name, source=source, files=files, model_settings=settings)
    if models := _matching(folder, *MODELS):
        return _older.from_model(folder, models, described)
    if (folder / "vocab.json").exists() and (folder / "merges.txt").exists():
        return _older.from_merges(folder, described)
    if (folder / "vocab.txt").exists():
        return _older.from_word_list(folder, described)
    raise InputError(
        f"{source} holds no tokenizer.json, tekken.json, .model file, vocab.txt, or vocab.json "
        "with merges.txt."
    )


def _matching(folder: Path, *patterns: str) -> list[Path]:
    return [path for pattern in patterns for path in sorted(folder.glob(pattern)) if path.is_file()]
