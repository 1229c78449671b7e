"""Permute a question's options, and measure how far a real model's markers move."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from korlab.errors import InputError, first_line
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


REMOVALS = {
    "no shared positions": Removal(shared_positions=False),
    "no block mask": Removal(block_mask=False),
    "window counted by index": Removal(window="index"),
    "one mask for all layers": Removal(window="none"),
    "plain sequence": Removal(block_mask=False, shared_positions=False),
}


def orders(size: int, count: int, seed: int) -> list[list[int]]:
    """Return the given order, its reverse, and other distinct ones, `count` of them at most."""
    generator = np.random.default_rng(seed)
    found = [
        range(size),
        range(size)[::-1],
        *(generator.permutation(size) for _ in range(8 * count)),
    ]
    return [list(map(int, order)) for order in dict.fromkeys(map(tuple, found))][: count + 1]


class Experiment:
    """One model and one serializer."""

    def __init__(self, model: Any, serializer: Serializer, permutations: int, seed: int) -> None:
        self.model, self.serializer = model, serializer
        self.permutations, self.seed = permutations, seed
        self.geometry = Geometry.of(model.config.to_dict())

    def run(self, cases: Sequence[Case]) -> Proof:
        """Test the layout on every case, and each removal on the one with the most options."""
        richest = max(cases, key=lambda case: len(case[0].options))
        removals = {
            name: removal
            for name, removal in REMOVALS.items()
            if self.geometry.window or removal.window == "position"
        }
        rows = {}
        with progress("permuting", len(cases) + len(removals), " layouts") as bar:
            changes = []
            for case in cases:
                changes.append(self._change(case, None))
                bar.update()
            rows["whole layout"] = self._row(float(np.max(changes)), richest, None)
            for name, removal in removals.items():
                rows[name] = self._row(self._change(richest, removal), richest, removal)
                bar.update()
        return Proof(
            questions=len(cases),
            tolerance=TOLERANCE,
            orders=sum(len(self._orders(case)) - 1 for case in cases),
            max_change=rows["whole layout"].max_change,
            window=self.geometry.window,
            position_offset=self.geometry.position_offset,
            layouts=rows,
        )

    def _row(self, change: float, case: Case, removal: Removal | None) -> Movement:
        """Add what removing the last option does to the others, and how far the prefix's
        states are from those of the stock model on the prefix alone."""
        size = len(case[0].options)
        encoded, states = self._forward(case, range(size), removal)
        shorter, without = self._forward(case, range(size - 1), removal)
        prefix = self._batch(encoded, removal)["input_ids"][:, : encoded.markers[0]]
        stock = self._states({"input_ids": prefix})
        return Movement(
            max_change=change,
            removal_change=np.abs(states[encoded.markers[:-1]] - without[shorter.markers]).max(),
            prefix_drift=np.abs(states[: len(stock)] - stock).max(),
        )

    def _orders(self, case: Case) -> list[list[int]]:
        return orders(len(case[0].options), self.permutations, self.seed)

    def _change(self, case: Case, removal: Removal | None) -> float:
        found = []
        for order in self._orders(case):
            encoded, states = self._forward(case, order, removal)
            found.append(states[encoded.markers][np.argsort(order)])
        return float(np.abs(np.array(found[1:]) - found[0]).max())

    def _forward(
        self, case: Case, order: Sequence[int], removal: Removal | None
    ) -> tuple[EncodedQuestion, np.ndarray]:
        question = replace(case[0], options=tuple(case[0].options[k] for k in order), target=None)
        encoded = self.serializer._lay_out([question], case[1])[0]
        return encoded, self._states(self._batch(encoded, removal))

    def _batch(self, encoded: EncodedQuestion, removal: Removal | None) -> dict[str, Any]:
        """Without a removal, this is exactly what `collate` gives to training code."""
        index = np.arange(len(encoded.ids))
        if removal and not removal.shared_positions:  # past the model's last position, stay on it
            last = (self.serializer.max_positions or len(index)) - 1
            encoded = replace(encoded, position_ids=index.clip(max=last).tolist())
        batch = self.serializer.collate([encoded], self.model)
        if removal:
            allowed = sees(np.array([encoded.blocks]) * removal.block_mask)
            along = index if removal.window == "index" else np.array(encoded.position_ids)
            window = self.geometry.window if removal.window != "none" else None
            local = near(along[None], window) if window else None
            batch["attention_mask"] = masks(allowed, local, self.model.dtype)
        return {name: batch[name] for name in ("input_ids", "position_ids", "attention_mask")}

    def _states(self, batch: dict[str, Any]) -> np.ndarray:
        import torch

        def moved(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: moved(item) for key, item in value.items()}
            return value.to(self.model.device)

        try:
            with torch.inference_mode():
                return self.model(**moved(batch)).last_hidden_state[0].float().cpu().numpy()
        except (RuntimeError, TypeError, ValueError, IndexError, AttributeError) as error:
            raise InputError(
                f"The model does not take this layout: {first_line(error)}. It needs an encoder "
                "that accepts position_ids and a 4-D mask, with its own tokenizer."
            ) from None
