"""The folder in which a run keeps its state, so that the same run can go on after a stop."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
import xxhash

from korlab.adaptation._model import Model
from korlab.adaptation._windows import Ids
from korlab.adaptation.parameters import Parameters
from korlab.errors import InputError
from korlab.files import cache_folder
from korlab.report import Inputs

# These name the inputs, which are known by their hashes, or do not bear on what is learned.
_BESIDE_THE_POINT = {
    *("model", "tokenizer", "corpus", "evaluate", "replay", "prompts"),
    *("max_regression_percent", "include_examples", "output_dir", "checkpoint_dir"),
}


def fingerprint(model: Model, inputs: Inputs, parameters: Parameters) -> str:
    """Return a name that changes with the weights, the tokenizers, the texts and the settings."""
    weights = xxhash.xxh3_128()
    for tensor in model.net.parameters():
        weights.update(tensor.detach().cpu().contiguous().numpy())
    hashes = [item.sha256 for item in inputs.tokenizers] + [item.sha256 for item in inputs.corpora]
    settings = parameters.model_dump(exclude=_BESIDE_THE_POINT)
    described = [weights.hexdigest(), hashes, settings, torch.cuda.device_count()]
    return hashlib.sha256(json.dumps(described).encode()).hexdigest()[:24]


@contextmanager
def kept_until_done(parent: str, name: str) -> Iterator[Path]:
    """Yield the run's own folder. It is removed on success, and stays after a stop."""
    root = Path(parent).expanduser() if parent else cache_folder()
    folder = root / f"korlab-adaptation-{name}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {root}: {error.strerror}. Set checkpoint_dir.") from None
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


def once(fit: Callable[[], None], model: Model, new_ids: Ids, file: Path) -> None:
    """Run `fit`, which sets the new rows, unless an earlier run has left them in `file`."""
    if file.exists():
        for table, rows in zip(model.tables(), torch.load(file, weights_only=True), strict=True):
            table.data[new_ids] = rows.to(table.device)
        return
    fit()
    draft = file.with_suffix(".part")
    torch.save([table.data[new_ids].cpu() for table in model.tables()], draft)
    draft.replace(file)
