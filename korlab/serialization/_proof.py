"""Permute a question's options, and measure how far a real model's markers move."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from korlab.errors import refusing
from korlab.progress import progress
from korlab.serialization._attention import Geometry, masks, near, sees
from korlab.serialization._requests import Question
from korlab.serialization._serializer import EncodedQuestion, Serializer
from korlab.serialization._state import EncodedState
from korlab.serialization.results import Movement, Proof

TOLERANCE = 1e-4
Case = tuple[Question, EncodedState]


@dataclass(frozen=True)
class Removal:
    """A layout that lacks an ingredient. `window` is counted by `position`, `index` or not."""

    block_mask: bool = True
    shared_positions: bool = True
    window: str = "position"


LAYOUTS = {
    "whole layout": None,
    "no shared positions": Removal(shared_positions=False),
    "no block mask": Removal(block_mask=False),
    "window counted by index": Removal(window="index"),
    "one mask for all layers": Removal(window="none"),
    "plain sequence": Removal(block_mask=False, shared_positions=False),
}


def orders(size: int, count: int, seed: int) -> list[list[int]]:
    """Return the given order, its reverse, and other distinct ones, `count` of them at most."""
    generator = np.random.default_rng(seed)
    candidates = [
        range(size),
        range(size)[::-1],
        *(generator.permutation(size) for _ in range(8 * count)),
    ]
    return [list(map(int, order)) for order in dict.fromkeys(map(tuple, candidates))][: count + 1]


class _Pass(NamedTuple):
    """The last hidden states of one pass of the model. `markers` are in the options' own order."""

    prefix: np.ndarray
    markers: np.ndarray


class Prover:
    """One model and one serializer."""

    def __init__(self, model: Any, serializer: Serializer, permutations: int, seed: int) -> None:
        self.model, self.serializer = model, serializer
        self.orders = partial(orders, count=permutations, seed=seed)
        self.geometry = Geometry.of(model.config.to_dict())

    def run(self, cases: Sequence[Case]) -> Proof:
        """Test the layout on every case, and each removal on the one with the most options."""
        richest, *others = sorted(cases, key=lambda case: -len(case[0].options))
        layouts = {
            name: removal
            for name, removal in LAYOUTS.items()
            if self.geometry.window or not removal or removal.window == "position"
        }
        # No removal changes the prefix's ids, so the stock model reads them once.
        encoded = self.serializer._question(*richest)
        prefix = self._batch(encoded, None)["input_ids"][:, : encoded.markers[0]]
        stock = self._states({"input_ids": prefix})

        rows = {}
        with progress("permuting", len(others) + len(layouts), " layouts") as bar:
            for name, removal in layouts.items():
                given, change = self._reorder(richest, removal)
                if not removal:
                    for case in others:
                        change = np.maximum(change, self._reorder(case, None)[1])  # keeps a NaN
                        bar.update()
                without_last = self._forward(richest, range(len(given.markers) - 1), removal)
                rows[name] = Movement(
                    max_change=change,
                    removal_change=np.abs(given.markers[:-1] - without_last.markers).max(),
                    prefix_drift=np.abs(given.prefix - stock).max(),
                )
                bar.update()
        return Proof(
            questions=len(cases),
            tolerance=TOLERANCE,
            orders=sum(len(self.orders(len(question.options))) - 1 for question, _ in cases),
            max_change=rows["whole layout"].max_change,
            window=self.geometry.window,
            position_offset=self.geometry.position_offset,
            layouts=rows,
        )

    def _reorder(self, case: Case, removal: Removal | None) -> tuple[_Pass, float]:
        """Return the pass in the given order, and the most that another order moves a marker."""
        size = len(case[0].options)
        given, *others = (self._forward(case, order, removal) for order in self.orders(size))
        return given, np.abs([other.markers - given.markers for other in others]).max()

    def _forward(self, case: Case, order: Sequence[int], removal: Removal | None) -> _Pass:
        question, state = case
        question = replace(question, options=tuple(question.options[k] for k in order), target=None)
        encoded = self.serializer._question(question, state)
        states = self._states(self._batch(encoded, removal))
        return _Pass(states[: encoded.markers[0]], states[encoded.markers][np.argsort(order)])

    def _batch(self, encoded: EncodedQuestion, removal: Removal | None) -> dict[str, Any]:
        """Without a removal, this is exactly what `collate` gives to training code."""
        index = np.arange(len(encoded.ids))
        if removal and not removal.shared_positions:  # past the model's last position, stay on it
            last = (self.serializer.max_positions or len(index)) - 1
            encoded = replace(encoded, position_ids=index.clip(max=last).tolist())
        batch = self.serializer.collate([encoded], self.model)
        if removal:
            # Without the block mask, every token is in the prefix's block.
            blocks = np.array(encoded.blocks) if removal.block_mask else np.zeros_like(index)
            along = index if removal.window == "index" else np.array(encoded.position_ids)
            window = self.geometry.window if removal.window != "none" else None
            local = near(along[None], window) if window else None
            batch["attention_mask"] = masks(sees(blocks[None]), local, self.model.dtype)
        return {name: batch[name] for name in ("input_ids", "position_ids", "attention_mask")}

    def _states(self, batch: dict[str, Any]) -> np.ndarray:
        import torch

        def moved(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: moved(item) for key, item in value.items()}
            return value.to(self.model.device)

        with (
            torch.inference_mode(),
            refusing(
                "The model does not take this layout",
                RuntimeError,
                TypeError,
                ValueError,
                IndexError,
                AttributeError,
                fix="It needs an encoder that accepts position_ids and a 4-D mask, with its "
                "own tokenizer.",
            ),
        ):
            return self.model(**moved(batch)).last_hidden_state[0].float().cpu().numpy()
