"""Running a model over an exam: the bits that it needs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch

from korlab.adaptation._windows import IGNORE, Bits, Exam, Window
from korlab.progress import progress
from korlab.study import padded

BEFORE, AFTER = 0, 1
_BATCH_TOKENS = 512  # logits take 4 bytes for each token and each row of the table
_SOFTMAX_ROWS = 16  # so few stay in the processor's cache, and need no fresh memory


class Scorer:
    """Scores with one model, and remembers each window, so that none is read twice.

    A model that only gained rows after the first `base_rows` has its base's hidden states. Only
    the softmax's sum differs, so one pass gives a window's bits both before and after.
    """

    def __init__(self, net: Any, base_rows: int) -> None:
        self.net, self.base_rows = net, base_rows
        self.known: dict[bytes, Any] = {b"": (0, 0)}  # an empty window has that key

    def bits(self, exams: Mapping[str, Exam], side: int) -> dict[str, Bits]:
        """Return, by domain, the bits that the model needs for each stretch."""
        windows = {d: [s.windows[side] for s in exam.stretches] for d, exam in exams.items()}
        unread = {w.key: w for w in chain(*windows.values()) if w.key not in self.known}
        with progress("scoring", len(unread), " windows") as bar:
            for batch in _batches(unread.values()):
                for window, pair in zip(batch, _bits(self.net, batch, self.base_rows), strict=True):
                    self.known[window.key] = pair
                bar.update(len(batch))
        return {d: np.array([self.known[w.key][side] for w in own]) for d, own in windows.items()}


def _batches(windows: Iterable[Window]) -> Iterator[list[Window]]:
    """Inputs of like length share a batch, for less padding."""
    batch: list[Window] = []
    for window in sorted(windows, key=lambda window: len(window.ids)):
        if batch and (len(batch) + 1) * len(window.ids) > _BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(window)
    if batch:
        yield batch


@torch.no_grad()
def _bits(net: Any, windows: Sequence[Window], base_rows: int) -> Bits:
    """Return each window's bits with a softmax over the base's rows, and with one over all."""

    ids = padded((window.ids for window in windows), -1).to(net.device)
    targets = padded((window.targets for window in windows), IGNORE).to(net.device)
    scored = targets != IGNORE

    def only_scored(_: Any, inputs: Any) -> Any:
        """Spare the head the other positions. It can be half of a multilingual encoder's work."""
        return inputs[0][scored][None] if inputs[0].shape[:-1] == scored.shape else None

    with net.get_output_embeddings().register_forward_pre_hook(only_scored):
        logits = net(input_ids=ids.clamp(min=0), attention_mask=(ids >= 0).long()).logits
    # A model that multiplies by its head's weights itself, as MobileBERT does, gives them all.
    logits = logits[0] if logits.shape[:2] == (1, scored.sum()) else logits[scored]
    sums = [
        torch.stack([part[:, :base_rows].logsumexp(1), part.logsumexp(1)], dim=1)
        for part in logits.split(_SOFTMAX_ROWS)
    ]
    nats = logits.new_zeros(*targets.shape, 2)
    nats[scored] = torch.cat(sums) - logits.gather(1, targets[scored][:, None])
    return nats.cpu().double().sum(dim=1).numpy() / np.log(2)
