"""Running a model over windows, and joining its outputs into one row per answer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.alignment._windows import Framed
from korlab.study import padded

_ROWS_AT_ONCE = 512
Values = NDArray[np.float32]


def padded_inputs(rows: Iterable[Any], pad: int) -> dict[str, Any]:
    """Return rows of ids as a model takes them."""
    ids = padded(rows, -1)
    return {"input_ids": ids.masked_fill(ids < 0, pad), "attention_mask": (ids >= 0).long()}


def infer(
    framed: Iterable[Framed], model: Any, read: Callable[[Any], Any], pad: int, batch_size: int
) -> Iterator[tuple[Framed, Values]]:
    """Yield each row with `read(output)` per encoder token, from its most central window."""
    rows = iter(framed)
    while part := list(islice(rows, _ROWS_AT_ONCE)):
        inputs = [item.input_ids(start, end) for item in part for start, end in item.windows]
        outputs = iter(_run(model, inputs, read, pad, batch_size))
        for item in part:
            yield item, _stitch(item, list(islice(outputs, len(item.windows))))


def _run(
    model: Any, inputs: Sequence[list[int]], read: Callable[[Any], Any], pad: int, batch_size: int
) -> list[Values]:
    """Return the output for each input. Inputs of like length share a batch, for less padding."""
    import torch

    device, outputs = next(model.parameters()).device, dict[int, Values]()
    by_length = sorted(range(len(inputs)), key=lambda row: len(inputs[row]))
    for at in range(0, len(by_length), batch_size):
        rows = by_length[at : at + batch_size]
        batch = padded_inputs([inputs[row] for row in rows], pad)
        with torch.no_grad():
            output = model(**{name: tensor.to(device) for name, tensor in batch.items()})
            outputs.update(zip(rows, read(output).float().cpu().numpy(), strict=True))
    return [outputs[row] for row in range(len(inputs))]


def _stitch(item: Framed, outputs: Sequence[Values]) -> Values:
    """A token is most central where it is furthest from an edge; the earlier window wins a tie."""
    size = len(item.alignment._id_array)
    values = np.zeros((size, outputs[0].shape[1] if outputs else 0), np.float32)
    best_depth = np.full(size, -1)
    for (start, end), output in zip(item.windows, outputs, strict=True):
        places = np.arange(end - start)
        depth = np.minimum(places, places[::-1])
        better = places[depth > best_depth[start:end]]
        values[start + better] = output[len(item.prompt) + better]
        best_depth[start + better] = depth[better]
    return values
