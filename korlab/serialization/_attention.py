"""Encoded questions become padded tensors, with the masks that keep options apart."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from korlab.errors import InputError, require
from korlab.tokenization import position_offset

# The kinds of model that go by position ids and a 4-D mask alone. A test proves each of them.
# DeBERTa, MPNet and RoFormer are not among them: they also measure distance by index.
SUPPORTED = (
    *("albert", "bert", "camembert", "data2vec-text", "distilbert", "electra", "ernie", "eurobert"),
    *("gte", "jina_embeddings_v3", "megatron-bert", "modernbert", "nomic_bert", "rembert"),
    *("roberta", "roberta-prelayernorm", "roc_bert", "xlm-roberta", "xlm-roberta-xl", "xmod"),
)


@dataclass(frozen=True)
class Geometry:
    """What a model needs of positions: their offset, and how far its local layers see."""

    position_offset: int = 0
    window: int | None = None

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """Read a model's `config.json`, refusing a model that the layout cannot keep order from."""
        kind = settings.get("model_type")
        if not kind:
            raise InputError(
                "collate needs the model's position offset and local window, and the tokenizer "
                "came without a config.json. Pass the model, or its config: collate(questions, "
                "model)."
            )
        relative = str(settings.get("position_embedding_type")).startswith("relative")
        if kind not in SUPPORTED or relative:
            _refuse_if_known(kind)
        local = settings.get("local_attention") if "modernbert" in kind else None
        return cls(position_offset(settings), local and local // 2)


def _refuse_if_known(kind: str) -> None:
    from transformers import CONFIG_MAPPING

    if kind in CONFIG_MAPPING:
        raise InputError(
            f"This {kind} model does not go by position ids and a 4-D mask alone, so the order of "
            f"options would still sway it. Use one of: {', '.join(SUPPORTED)}."
        )
    warnings.warn(
        f"korlab has not been tested with a {kind} model. Check that reordering the options "
        "moves no marker, as the serialization study does.",
        stacklevel=4,
    )


def sees(blocks: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Return who may attend to whom: the prefix to itself, an option to the prefix and itself.

    Block −1 is padding, which nothing real sees.

    >>> sees(np.array([0, 1, 2])).astype(int).tolist()
    [[1, 0, 0], [1, 1, 0], [1, 0, 1]]
    """
    rows, columns = blocks[..., :, None], blocks[..., None, :]
    return (columns == 0) | (rows == columns)


def near(positions: NDArray[np.int64], window: int) -> NDArray[np.bool_]:
    rows, columns = positions[..., :, None], positions[..., None, :]
    return (columns >= rows - window) & (columns <= rows + window)


def masks(allowed: NDArray[np.bool_], local: NDArray[np.bool_] | None, dtype: Any) -> Any:
    """Return an additive 4-D mask or, for a model with local layers, one per layer type.

    Additive, because eager attention would add a boolean mask as 0 and 1 without a word.
    """
    import torch

    def additive(mask: NDArray[np.bool_]) -> Any:
        hidden = torch.from_numpy(~mask)[:, None]
        return torch.zeros(hidden.shape, dtype=dtype).masked_fill_(hidden, torch.finfo(dtype).min)

    if local is None:
        return additive(allowed)
    return {"full_attention": additive(allowed), "sliding_attention": additive(allowed & local)}


def collate(
    questions: Sequence[Any], pad_id: int, geometry: Geometry, dtype: Any
) -> dict[str, Any]:
    require("torch", extra="torch", purpose="collate")
    import torch

    if not questions:
        raise InputError("collate needs at least one encoded question.")

    def padded(name: str, filler: int) -> NDArray[np.int64]:
        rows = [getattr(question, name) for question in questions]
        width = max(map(len, rows))
        return np.array([[*row, *[filler] * (width - len(row))] for row in rows], np.int64)

    positions, markers = padded("position_ids", 0), padded("markers", 0)
    local = None if geometry.window is None else near(positions, geometry.window)
    batch = {
        "input_ids": torch.from_numpy(padded("ids", pad_id)),
        "position_ids": torch.from_numpy(positions + geometry.position_offset),
        "attention_mask": masks(sees(padded("blocks", -1)), local, dtype or torch.float32),
        "markers": torch.from_numpy(markers),
        "marker_mask": torch.from_numpy(markers > 0),
        "qtype": torch.tensor([question.qtype for question in questions]),
    }
    if any(question.target for question in questions):
        batch["targets"] = torch.zeros(markers.shape)
        for row, question in zip(batch["targets"], questions, strict=True):
            if question.target:
                row[: len(question.markers)] = torch.tensor(question.target)
    return batch
