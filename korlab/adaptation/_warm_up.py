"""Training the new rows, or the whole model, with transformers' `Trainer`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from korlab.adaptation._checkpoints import last_checkpoint
from korlab.adaptation._model import Model
from korlab.adaptation._sequences import Sequences
from korlab.adaptation._windows import IGNORE, Ids
from korlab.adaptation.parameters import Parameters
from korlab.progress import progress

_CURVE_POINTS = 4
_CHECKPOINTS = 12
_MOST_UNSAVED_STEPS = 200
_OUTPUT_SLOWER = 50  # hidden states are long, so a step in an output row moves its logit far
Measure = Callable[[Any], list[float]]


def warm_up(
    model: Model,
    sequences: Sequences,
    new_ids: Ids,
    parameters: Parameters,
    folder: Path,
    measure: Measure,
) -> tuple[dict[int, Any], int | None]:
    """Train, going on from the last checkpoint in `folder`. Return the curve, and that step.

    The curve has, for some steps, what `measure` gave for the model then.
    The model is left as training left it, with frozen weights and hooks, fit only to be saved.
    """
    steps, gpus = parameters.steps, torch.cuda.device_count()
    arguments = transformers.TrainingArguments(
        output_dir=str(folder),
        max_steps=steps,
        per_device_train_batch_size=parameters.batch_size,
        warmup_steps=steps // 10,
        bf16=bool(gpus) and torch.cuda.is_bf16_supported(),
        use_cpu=not gpus,
        use_cache=getattr(model.settings, "use_cache", False),  # Trainer writes it to the config
        save_steps=min(_MOST_UNSAVED_STEPS, max(1, steps // _CHECKPOINTS)),
        save_total_limit=1,
        seed=parameters.seed % 2**32,
        logging_strategy="no",
        disable_tqdm=True,
        report_to="none",
        dataloader_pin_memory=bool(gpus),
    )
    resumed = last_checkpoint(folder)
    with progress("warming up", steps, " steps") as bar:
        trainer = transformers.Trainer(
            model.net,
            arguments,
            train_dataset=range(steps * parameters.batch_size * max(1, gpus)),
            data_collator=partial(_batch, sequences),
            callbacks=[_Watcher(bar, measure)],
            optimizers=(_optimizer(model, new_ids, parameters), None),
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train(resume_from_checkpoint=resumed and str(folder / f"checkpoint-{resumed}"))
    return dict(entry["point"] for entry in trainer.state.log_history if "point" in entry), resumed


def _optimizer(model: Model, new_ids: Ids, parameters: Parameters) -> Any:
    """Let gradients reach only what is to learn, and return an optimizer for that.

    Adam never moves a row whose gradient is 0. No weight decays, since that would move it.
    """
    model.net.requires_grad_(parameters.whole_model)
    if parameters.whole_model:
        return torch.optim.Adam(
            model.net.parameters(), parameters.learning_rate or 5e-5, fused=True
        )
    rate, groups = parameters.learning_rate or 4e-3, []
    for table in model.tables():
        is_old = torch.ones(len(table), *[1] * (table.ndim - 1), dtype=torch.bool)
        is_old[new_ids] = False
        is_old = is_old.to(table.device)
        table.requires_grad_(True)
        table.register_hook(lambda grad, old=is_old: grad.masked_fill(old, 0))
        only_read = table is model.inputs.weight and not model.tied
        groups.append({"params": [table], "lr": rate if only_read else rate / _OUTPUT_SLOWER})
    return torch.optim.Adam(groups, fused=True)


def _batch(sequences: Sequences, numbers: list[int]) -> dict[str, Any]:
    """A generator of transformers shifts its labels itself, so they stand beside their tokens."""
    ids, labels = torch.from_numpy(np.stack([sequences[number] for number in numbers], 1))
    if sequences.generates:
        labels = torch.nn.functional.pad(labels, (1, -1), value=IGNORE)
    return {"input_ids": ids, "labels": labels}


@dataclass
class _Watcher(transformers.TrainerCallback):
    """Moves the bar, and keeps the curve in the trainer's state, which checkpoints save."""

    bar: Any
    measure: Measure

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        step = state.global_step
        self.bar.update(step - self.bar.n)
        if step in {state.max_steps * part // _CURVE_POINTS for part in range(_CURVE_POINTS + 1)}:
            # The next step sets the model to train again.
            state.log_history.append({"point": [step, self.measure(model.eval())]})

    on_train_begin = on_step_end
