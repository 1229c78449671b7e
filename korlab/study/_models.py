"""Loading a transformers model for a study."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from korlab.errors import InputError, refusing, require


def _from_pretrained(auto_class: str, spec: str, **options: Any) -> Any:
    import transformers

    folder = Path(spec).expanduser()
    name, _, revision = (str(folder), "", "") if folder.is_dir() else spec.partition("@")
    with refusing(f"Cannot load the model {spec}", Exception):
        return getattr(transformers, auto_class).from_pretrained(
            name, revision=revision or None, trust_remote_code=False, **options
        )


def load_config(spec: str) -> Any:
    """Return the configuration of a model in a folder, or of `ID[@REVISION]`."""
    return _from_pretrained("AutoConfig", spec)


def load_model(spec: Any, auto_class: str, purpose: str) -> Any:
    """Return a model from a folder or `ID[@REVISION]`; a loaded one passes through."""
    require("torch", extra="torch", purpose=purpose)
    if not isinstance(spec, str):
        return spec
    model, info = _from_pretrained(auto_class, spec, dtype="float32", output_loading_info=True)
    if missing := sorted(key for key in info["missing_keys"] if "pooler" not in key):
        raise InputError(
            f"{spec} has no trained weights for {missing[0]}, so its output would be noise. "
            f"Choose a model that {auto_class} loads whole."
        )
    return model.eval()


def model_name(spec: Any) -> str:
    return spec if isinstance(spec, str) else spec.config.name_or_path or type(spec).__name__


def padded(rows: Iterable[Any], filler: int) -> Any:
    """Return rows of integers as one tensor, each filled up on the right."""
    import torch

    tensors = [torch.as_tensor(row, dtype=torch.long) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=filler)
