"""Writing a tokenizer as a model folder, which is read back before it is kept."""

import json
import os
import tempfile
import warnings
from collections.abc import Collection, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from korlab.errors import InputError
from korlab.files import full_path, saving, write_atomically
from korlab.tokenization._folders import from_folder, settings_files
from korlab.tokenization._probes import EVERYDAY, EXOTIC
from korlab.tokenization._settings import read_text
from korlab.tokenization._stock import AS_IT_IS, stock_reading, without_absent_tokens
from korlab.tokenization._tokenizer import Tokenizer

_LAST_TOKENS = 24


def portable_files(tokenizer: Tokenizer) -> dict[str, str]:
    """Return the files beside `tokenizer.json`, such that transformers 4 and 5 both take them."""
    config = full_config(tokenizer)
    settings = config | {
        # A model's own class rebuilds parts of the pipeline; this one takes the file as it is.
        "tokenizer_class": AS_IT_IS[0],
        "model_input_names": config.get("model_input_names") or _input_names(tokenizer),
    }
    settings.pop("auto_map", None)
    if isinstance(extra := settings.get("extra_special_tokens"), list):  # 4 wants a mapping there
        settings["additional_special_tokens"] = extra
        del settings["extra_special_tokens"]
    content = json.dumps(settings, ensure_ascii=False, indent=1) + "\n"
    return {**tokenizer.files, "tokenizer_config.json": content}


def full_config(tokenizer: Tokenizer) -> dict[str, Any]:
    """Return its `tokenizer_config.json`, with what its class or its tokens' names only imply."""
    stock = stock_reading(tokenizer)
    if stock and stock.settings:
        implied = without_absent_tokens(stock.settings, lambda t: tokenizer.id_of(t) is not None)
    else:
        implied = {
            f"{role}_token": tokenizer.special_tokens[index]
            for role, index in tokenizer.special_ids.items()
            if index in tokenizer.special_tokens
        }
    return implied | tokenizer.json_file("tokenizer_config.json")


def _input_names(tokenizer: Tokenizer) -> list[str]:
    """The generic class would give `token_type_ids` in version 4, and none in version 5."""
    if stock := stock_reading(tokenizer):
        return stock.input_names
    marks_segments = any(tokenizer.backend.engine.encode("", "").type_ids)
    return ["input_ids", *["token_type_ids"] * marks_segments, "attention_mask"]


def save(tokenizer: Tokenizer, folder: str | os.PathLike[str]) -> None:
    files = {**portable_files(tokenizer), "tokenizer.json": tokenizer.definition}
    destination = full_path(folder)
    again = _read_back(settings_files(destination) | files, destination)
    if fault := _misread(tokenizer, again):
        raise InputError(f"{tokenizer.name} was not saved in {folder}: {fault}")
    # Pieces that were appended to a SentencePiece model often tie, and ties fall otherwise.
    last = [tokenizer.decode([i]) for i in range(tokenizer.vocab_size)[-_LAST_TOKENS:]]
    if rare := _differing(tokenizer, again, [*EXOTIC, *map("".join, product(last, last))]):
        warnings.warn(
            f"The saved tokenizer.json is a conversion of {tokenizer.name}, and cuts some text "
            f"otherwise than {tokenizer.engine} does, such as {min(rare, key=len)!r}.",
            stacklevel=3,
        )
    with saving(folder) as draft:
        for name, content in files.items():
            write_atomically(draft / name, content)


def misread_beside(saved: Path, destination: Path, leaving: Collection[Path]) -> str:
    """Return why a saved folder would read otherwise among the files that stay in `destination`."""
    files = settings_files(saved) | {"tokenizer.json": read_text(saved / "tokenizer.json")}
    there = settings_files(destination)
    staying = {name: there[name] for name in there if destination / name not in leaving}
    if staying.keys() <= files.keys():
        return ""
    return _misread(_read_back(files, saved), _read_back(staying | files, destination))


def _read_back(files: Mapping[str, str], destination: Path) -> Tokenizer:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            write_atomically(Path(folder, name), content)
        return from_folder(Path(folder), "saved", str(destination))


def _misread(tokenizer: Tokenizer, again: Tokenizer) -> str:
    if again.vocab_size != tokenizer.vocab_size:
        return "files in that folder would add tokens to it. Save it in a folder of its own."
    if differing := _differing(tokenizer, again, list(EVERYDAY)):
        return (
            f"as a tokenizer.json it would cut {min(differing, key=len)!r} otherwise. "
            "Keep using its original files."
        )
    stock = stock_reading(again)
    if stock and stock.ids != tokenizer.encode(EVERYDAY).tolist():
        return (
            f"beside that folder's config.json, AutoTokenizer rebuilds it as a {stock.class_name}, "
            "which gives other ids. Save it in a folder of its own, and load it from there."
        )
    return ""


def _differing(left: Tokenizer, right: Tokenizer, texts: list[str]) -> list[str]:
    """Return the texts that get other tokens. The same tokens in another order are a tie."""
    rows = zip(texts, left.encode(texts).tolist(), right.encode(texts).tolist(), strict=True)
    return [text for text, one, other in rows if sorted(one) != sorted(other)]
