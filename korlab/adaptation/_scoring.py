"""Running a model: the bits that it needs for an exam, and how it continues a prompt."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from korlab.adaptation._windows import IGNORE, Bits, Exam, Ids, Window
from korlab.progress import progress
from korlab.tokenization import Tokenizer

BEFORE, AFTER = 0, 1
GENERATED_TOKENS = 24
_BATCH_TOKENS = 512  # logits take 4 bytes for each token and each row of the table


@torch.no_grad()
def bits(net: Any, exams: Mapping[str, Exam], side: int) -> dict[str, Bits]:
    """Return, by domain, the bits that the model needs for each stretch."""
    windows = [stretch.windows[side] for exam in exams.values() for stretch in exam.stretches]
    lengths = {row: len(window.ids) for row, window in enumerate(windows) if len(window.ids)}
    needed = np.zeros(len(windows))
    with progress("scoring", len(lengths), " windows") as bar:
        for rows in _batches(lengths):
            needed[rows] = _bits(net, [windows[row] for row in rows])
            bar.update(len(rows))
    ends = np.cumsum([len(exam.stretches) for exam in exams.values()])
    return dict(zip(exams, np.split(needed, ends[:-1]), strict=True))


def _batches(lengths: Mapping[int, int]) -> Iterator[list[int]]:
    """Inputs of like length share a batch, for less padding."""
    batch: list[int] = []
    for row in sorted(lengths, key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[row] > _BATCH_TOKENS:
            yield batch
            batch = []
        batch.append(row)
    if batch:
        yield batch


def _bits(net: Any, windows: Sequence[Window]) -> Bits:
    def padded(rows: Iterable[Ids], filler: int) -> Any:
        tensors = list(map(torch.as_tensor, rows))
        return torch.nn.utils.rnn.pad_sequence(tensors, True, filler).to(net.device)

    ids = padded((window.ids for window in windows), -1)
    targets = padded((window.targets for window in windows), IGNORE)
    scored = targets != IGNORE

    def only_scored(_: Any, inputs: Any) -> Any:
        """Spare the head the other positions. It can be half of a multilingual encoder's work."""
        return inputs[0][scored][None] if inputs[0].shape[:-1] == scored.shape else None

    with net.get_output_embeddings().register_forward_pre_hook(only_scored):
        logits = net(input_ids=ids.clamp(min=0), attention_mask=(ids >= 0).long()).logits
    # A model that multiplies by its head's weights itself, as MobileBERT does, gives them all.
    logits = logits[0] if logits.shape[:2] == (1, scored.sum()) else logits[scored]
    nats = torch.zeros(targets.shape, device=net.device)
    nats[scored] = cross_entropy(logits.float(), targets[scored], reduction="none")
    return nats.cpu().double().sum(dim=1).numpy() / np.log(2)


class Generated(NamedTuple):
    text: str
    bytes_per_second: float


def continued(net: Any, tokenizer: Tokenizer, start: int, prompt: str, room: int) -> Generated:
    """Return the likeliest ordinary token after a prompt, then the next, and so on."""
    count = min(GENERATED_TOKENS, room // 2)
    prompt_ids = tokenizer.encode([prompt])[0].tolist()[count + 1 - room :]
    unused = range(tokenizer.vocab_size, len(net.get_input_embeddings().weight))
    ids = torch.tensor([[start, *prompt_ids]], device=net.device)
    began = perf_counter()
    made = net.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        min_new_tokens=count,
        max_new_tokens=count,
        do_sample=False,
        num_beams=1,
        repetition_penalty=1.0,
        suppress_tokens=[*tokenizer.special_tokens, *tokenizer.free_ids, *unused],
        pad_token_id=start,
    )
    elapsed = perf_counter() - began
    data = bytes(tokenizer.join_bytes(made[0, ids.shape[1] :].cpu().numpy())[0])
    return Generated(data.decode(errors="replace"), len(data) / elapsed)
