"""The adaptation study's entry. What needs torch is in `_adapting`."""

import os
import tempfile
from pathlib import Path

from korlab.adaptation.parameters import Parameters
from korlab.errors import InputError, require
from korlab.study import Findings, study


@study("adaptation", Parameters)
def run(parameters: Parameters, folder: Path | None) -> Findings:
    """Give a model another tokenizer, and measure what that costs it.

    Takes the fields of `Parameters` by keyword, and returns a `korlab.Report`. With
    `output_dir`, the model and its tokenizer are written to `model` in it.
    """
    for package in ("torch", "accelerate"):
        require(package, extra="torch", purpose="The adaptation study")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("Start one process, without torchrun. It uses every GPU that it sees.")
    import torch

    from korlab.adaptation._adapting import adapt

    with tempfile.TemporaryDirectory() as scratch, torch.random.fork_rng():
        torch.manual_seed(parameters.seed)
        return adapt(parameters, folder or Path(scratch))
