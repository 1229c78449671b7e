"""Loading a transformers model: the one way in which every study does it."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from korlab.errors import InputError, refusing, require


def load_model(
    spec: Any, auto_class: str = "", purpose: str = "Loading a model", *, dtype: str = "float32"
) -> Any:
    """Return a model from a folder or `ID[@REVISION]`, in eval mode. A loaded one passes through.

    `auto_class` names a class of transformers, by default the one that the model was saved from.
    `dtype="auto"` keeps the stored type. A model that lacks a weight of that class is refused,
    and remote code never runs.
    """
    require("torch", extra="torch", purpose=purpose)
    if not isinstance(spec, str | os.PathLike):
        return spec
    import transformers

    if not auto_class:
        saved_as = (load_config(spec).architectures or [""])[0]
        auto_class = saved_as if hasattr(transformers, saved_as) else "AutoModel"
    model, info = from_pretrained(auto_class, spec, dtype=dtype, output_loading_info=True)
    for key in sorted(info["missing_keys"]):
        if "pooler" not in key:
            raise InputError(
                f"{spec} has no trained weights for {key}, so its output would be noise. "
                f"Choose a model that {auto_class} loads whole."
            )
        model.get_parameter(key).data.zero_()  # often not stored, and then it would be random
    return model.eval()


def load_config(spec: Any) -> Any:
    """Return the configuration of a model in a folder, or of `ID[@REVISION]`."""
    return from_pretrained("AutoConfig", spec)


def from_pretrained(auto_class: str, spec: Any, **options: Any) -> Any:
    """Return what a class of transformers, such as `AutoTokenizer`, loads for a model."""
    import transformers

    folder = Path(spec).expanduser()
    name, _, revision = (folder, "", "") if folder.is_dir() else str(spec).partition("@")
    with refusing(f"Cannot load the model {spec}", Exception):
        return getattr(transformers, auto_class).from_pretrained(
            str(name), revision=revision or None, trust_remote_code=False, **options
        )


def model_name(spec: Any) -> str:
    return spec if isinstance(spec, str) else spec.config.name_or_path or type(spec).__name__


def padded(rows: Iterable[Any], filler: int) -> Any:
    """Return rows of integers as one tensor, each filled up on the right."""
    import torch

    tensors = [torch.as_tensor(row, dtype=torch.long) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=filler)
