"""Training a tagger on the windows: their label names, their weights, and a `Trainer` for both."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from korlab.alignment._inference import padded, padded_inputs
from korlab.alignment._labels import IGNORE
from korlab.alignment._records import declared_names
from korlab.errors import InputError, require


def id2label(windows: Any) -> dict[int, str]:
    """Return the tag of each label, for a model's configuration.

    `windows` is a dataset of them or the path of a `windows.parquet`. The names are part of the
    type of its column `labels`, so saving, shuffling and splitting keep them.
    """
    if isinstance(windows, Mapping):  # the splits of one dataset
        windows = next(iter(windows.values()))
    if not (names := declared_names(windows)):
        raise InputError(
            "These windows' labels have no names. Make them from named labels, or with "
            "entity_types."
        )
    return dict(enumerate(names))


def weighted_loss(logits: Any, labels: Any, weight: Any, num_items_in_batch: Any = None) -> Any:
    """Return the cross-entropy per labelled token, each window's tokens scaled by its `weight`.

    With gradient accumulation, pass on the `num_items_in_batch` that `Trainer` gives: the
    labelled tokens of all the steps. Their losses then add up to that of one large batch.
    """
    import torch

    losses = torch.nn.functional.cross_entropy(
        logits.float().transpose(1, 2), labels, reduction="none"
    )
    if num_items_in_batch is None:
        num_items_in_batch = (labels != IGNORE).sum()
    count = torch.as_tensor(num_items_in_batch).flatten()[0]  # Trainer repeats it for each GPU
    return (losses * weight[:, None]).sum() / count.clamp(min=1)


def weighted_trainer(model: Any, args: Any = None, **options: Any) -> Any:
    """Return a `transformers.Trainer` that pads the windows and applies their `weight`.

    `options` are that class's own, such as `train_dataset` and `eval_dataset`. Evaluation is
    weighted too, and accumulated steps equal one large batch.
    """
    require("accelerate", extra="torch", purpose="weighted_trainer")
    import transformers

    class WeightedTrainer(transformers.Trainer):
        def compute_loss(self, model: Any, inputs: Any, *rest: Any, **named: Any) -> Any:
            inputs = dict(inputs)
            self.compute_loss_func = partial(_of_outputs, weight=inputs.pop("weight"))
            return super().compute_loss(model, inputs, *rest, **named)

    arguments = copy.copy(args) if args else transformers.TrainingArguments()
    arguments.remove_unused_columns = False  # the model itself takes no weight
    options.setdefault("data_collator", partial(_collate, pad=model.config.pad_token_id or 0))
    return WeightedTrainer(model, arguments, compute_loss_func=_of_outputs, **options)


def _of_outputs(outputs: Any, labels: Any, num_items_in_batch: Any, weight: Any) -> Any:
    return weighted_loss(outputs.logits, labels, weight, num_items_in_batch)


def _collate(windows: Sequence[Mapping[str, Any]], pad: int) -> dict[str, Any]:
    import torch

    return padded_inputs((window["input_ids"] for window in windows), pad) | {
        "labels": padded((window["labels"] for window in windows), IGNORE),
        "weight": torch.tensor([float(window["weight"]) for window in windows]),
    }
