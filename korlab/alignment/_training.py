"""Training a tagger on the windows: their label names, their weights, and a `Trainer` for both."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from korlab.alignment._inference import padded_inputs
from korlab.alignment._labels import IGNORE
from korlab.alignment._records import declared_names
from korlab.alignment._scheme import has_no_names
from korlab.errors import InputError, require, some
from korlab.study import padded


def id2label(windows: Any) -> dict[int, str]:
    """Return the tag of each label, for a model's configuration.

    `windows` is a dataset of them or the path of a `windows.parquet`. The names are part of the
    type of its column `labels`, so saving, shuffling and splitting keep them.
    """
    splits = windows.values() if isinstance(windows, Mapping) else [windows]
    names, *others = {tuple(declared_names(split)) for split in splits}
    if others:
        raise InputError(
            "These splits number their labels differently. Make them with the same entity_types."
        )
    if not names:
        raise InputError(
            "These windows' labels have no names. Make them from named labels, or with "
            "entity_types."
        )
    return dict(enumerate(names))


def _renumbered(windows: Any, config: Any) -> Any:
    """Return windows whose labels have the numbers that the model gives to the same names.

    A model that only numbers its labels takes the names of the first windows that it meets.
    """
    if isinstance(windows, Mapping):
        return {name: _renumbered(split, config) for name, split in windows.items()}
    if not (names := declared_names(windows)):
        return windows
    if has_no_names(config.id2label) and len(names) == len(config.id2label):
        config.id2label = dict(enumerate(names))
        config.label2id = {name: index for index, name in enumerate(names)}
    numbers = {name: int(index) for index, name in config.id2label.items()}
    if missing := [name for name in names if name not in numbers]:
        raise InputError(
            f"The windows have the label {missing[0]}, and the model has only "
            f"{some(list(numbers), 20)}. Make the model with id2label=id2label(windows)."
        )
    new = {old: numbers[name] for old, name in enumerate(names)}
    if list(new) == list(new.values()):
        return windows
    import datasets

    features = windows.features.copy()
    features["labels"] = datasets.List(
        datasets.ClassLabel(names=sorted(numbers, key=numbers.__getitem__))
    )
    return windows.map(
        lambda row: {"labels": [new.get(int(label), IGNORE) for label in row["labels"]]},
        features=features,
    )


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
    weighted too, and accumulated steps equal one large batch. Labels are matched to the model's
    by name, in `evaluate` and `predict` too, and one that the model lacks is refused.
    """
    require("accelerate", extra="torch", purpose="weighted_trainer")
    import transformers

    class WeightedTrainer(transformers.Trainer):
        def compute_loss(self, model: Any, inputs: Any, *rest: Any, **named: Any) -> Any:
            inputs = dict(inputs)
            self.compute_loss_func = partial(_of_outputs, weight=inputs.pop("weight"))
            return super().compute_loss(model, inputs, *rest, **named)

        def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
            return super().get_eval_dataloader(_renumbered(eval_dataset, model.config))

        def get_test_dataloader(self, test_dataset: Any) -> Any:
            return super().get_test_dataloader(_renumbered(test_dataset, model.config))

    for name in ("train_dataset", "eval_dataset"):
        options[name] = _renumbered(options.get(name), model.config)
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
