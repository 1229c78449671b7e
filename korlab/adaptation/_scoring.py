"""Running a model: the bits that it needs for an exam, and how it continues a prompt."""

from collections.abc import Iterator, Mapping, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from korlab.adaptation._windows import IGNORE, Exam, Window
from korlab.progress import progress
from korlab.statistics import ratio
from korlab.tokenization import Tokenizer

BEFORE, AFTER = 0, 1
GENERATED_TOKENS = 24
_BATCH_TOKENS = 512  # logits take 4 bytes for each token and each row of the table


def bits(net: Any, exams: Mapping[str, Exam], side: int) -> dict[str, NDArray[np.float64]]:
    """Return, by domain, the bits that the model needs for each stretch."""
    windows = [stretch.windows[side] for exam in exams.values() for stretch in exam.stretches]
    lengths = {row: len(window.ids) for row, window in enumerate(windows) if len(window.ids)}
    found = np.zeros(len(windows))
    with progress("scoring", len(lengths), " windows") as bar, torch.no_grad():
        for rows in _batches(lengths):
            found[rows] = _bits(net, [windows[row] for row in rows])
            bar.update(len(rows))
    ends = np.cumsum([len(exam.stretches) for exam in exams.values()])
    return dict(zip(exams, np.split(found, ends[:-1]), strict=True))


def per_byte(exam: Exam, found: NDArray[np.float64]) -> float:
    """Return bits per byte. `found` may go on past the exam's stretches."""
    return ratio(float(found[: len(exam.stretches)].sum()), sum(s.size for s in exam.stretches))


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


def _bits(net: Any, windows: Sequence[Window]) -> NDArray[np.float64]:
    def padded(rows: Sequence[Any], filler: int) -> Any:
        tensors = list(map(torch.as_tensor, rows))
        return torch.nn.utils.rnn.pad_sequence(tensors, True, filler).to(net.device)

    ids, targets = (
        padded([w.ids for w in windows], -1),
        padded([w.targets for w in windows], IGNORE),
    )
    logits = net(input_ids=ids.clamp(min=0), attention_mask=(ids >= 0).long()).logits
    scored = targets != IGNORE
    nats = torch.zeros(targets.shape, device=net.device)
    nats[scored] = torch.nn.functional.cross_entropy(
        logits[scored].float(), targets[scored], reduction="none"
    )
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
