"""The folder in which a run keeps its state, so that the same run can go on after a stop."""

import json
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import torch
import xxhash
from safetensors.torch import load_file

from korlab.adaptation._model import Model
from korlab.adaptation._windows import Ids
from korlab.adaptation.parameters import Parameters
from korlab.errors import InputError
from korlab.files import cache_folder
from korlab.progress import say

# These name the inputs, which are known by their hashes, or do not bear on what is learned.
_BESIDE_THE_POINT = {
    *("model", "tokenizer", "corpus", "evaluate", "replay", "prompts", "replies", "reply_bytes"),
    *("max_regression_percent", "include_examples", "output_dir", "checkpoint_dir"),
}


def hash_of(model: Model, sizes: Mapping[str, int]) -> str:
    """Return a hash of the first `sizes[name]` numbers of each weight.

    With its base's sizes, a model that only gained rows has its base's hash.
    """
    digest, weights = xxhash.xxh3_128(), model.net.state_dict()
    for name, size in sizes.items():
        digest.update(weights[name].flatten()[:size].cpu().numpy())
    return digest.hexdigest()


def folder_for(parameters: Parameters, inputs: list[Any], warnings: list[str]) -> Path:
    """Return the run's own folder, whose name changes with the settings and with `inputs`.

    If what a stopped run left there is damaged, it is emptied.
    """
    settings = parameters.model_dump(exclude=_BESIDE_THE_POINT)
    described = json.dumps([inputs, settings, torch.cuda.device_count()])
    root = Path(parameters.checkpoint_dir or cache_folder()).expanduser()
    folder = root / f"korlab-adaptation-{xxhash.xxh3_128_hexdigest(described.encode())}"
    try:
        if _is_damaged(folder):
            shutil.rmtree(folder)
            warnings.append(f"A checkpoint in {root} was damaged, so the run started afresh.")
            say(warnings[-1])
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {root}: {error.strerror}. Set checkpoint_dir.") from None
    return folder


def _is_damaged(folder: Path) -> bool:
    """Whether a file that the run would go on from is missing, or does not load."""
    archives = list(folder.glob("fitted.pt"))  # torch saves ZIP files, which have checksums
    try:
        if step := last_checkpoint(folder):
            last = folder / f"checkpoint-{step}"
            archives += [last / name for name in ("optimizer.pt", "scheduler.pt", "rng_state.pth")]
            json.loads((last / "config.json").read_bytes())
            for shard in list(last.glob("*.safetensors")) or [last / "model.safetensors"]:
                load_file(shard)
        return any(ZipFile(archive).testzip() for archive in archives)
    except Exception:  # each library has its own
        return True


def last_checkpoint(folder: Path) -> int | None:
    """Trainer writes its state last, so a checkpoint that was cut short has none that reads."""
    steps = []
    for state in folder.glob("checkpoint-*/trainer_state.json"):
        with suppress(ValueError):
            steps.append(json.loads(state.read_bytes())["global_step"])
    return max(steps, default=None)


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
