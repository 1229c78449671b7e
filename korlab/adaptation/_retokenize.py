"""The one function that gives a model another tokenizer. It imports torch only when called."""

import os
import warnings
from typing import Any

from korlab.errors import InputError, require
from korlab.output import full_path, writing
from korlab.tokenization import load_tokenizer


def retokenize(
    model: str | os.PathLike[str], tokenizer: Any, output_dir: str | os.PathLike[str]
) -> list[str]:
    """Give a model another tokenizer, and write both into `output_dir`.

    `model` is a folder, or a hub id with an optional `@revision`. `tokenizer` is anything that
    `load_tokenizer` takes. A token that both tokenizers have keeps its embedding, and a new one
    gets the mean of its old pieces. Every setting that holds a token id is renumbered, and all
    other weights, files and settings are kept. Nothing is trained or scored.

    Returns the names of the files that were left out, such as ONNX copies of the weights.
    """
    require("torch", extra="torch", purpose="retokenize")
    from korlab.adaptation._stored import StoredModel, refuse_leftovers

    if not isinstance(model, str | os.PathLike):
        raise InputError("model must be a folder or a hub id. Save a loaded model first.")
    stored, target = StoredModel(os.fspath(model)), full_path(output_dir)
    if target.resolve().is_relative_to(stored.folder.resolve()):
        raise InputError(f"{output_dir} is in the model's own folder. Choose another output_dir.")
    old = load_tokenizer(stored.folder if stored.local else model)
    change = stored.change(old, load_tokenizer(tokenizer))
    expected = ["config.json", "model.safetensors", "tokenizer.json"]
    with writing(target, "retokenize", expected=expected) as draft:
        stored.write(draft, change, learned={})
        try:
            change.new.save(draft)
        except InputError as error:
            cause = str(error).partition(f"{draft}: ")[2].rpartition(". ")[0]
            raise InputError(
                f"{change.new.name} cannot be saved with {model}: {cause or error}. Extend or "
                "prune the model's own tokenizer instead."
            ) from None
        refuse_leftovers(target, draft)
    for note in [*old.warnings(as_base=True), *change.losses(stored.left_out)]:
        warnings.warn(note, stacklevel=2)
    return stored.left_out
