"""Long answers become overlapping model inputs: `[CLS] query [SEP] window [SEP]`."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

import pyarrow as pa

from korlab.alignment._aligner import Aligner, Alignment
from korlab.alignment._labels import IGNORE
from korlab.alignment._rows import LabelsFn, Row, locate, read_rows
from korlab.errors import InputError

if TYPE_CHECKING:
    import datasets

MAX_QUERY_TOKENS = 128
_BATCH_ROWS = 1024
_SCHEMA = pa.schema(
    {"input_ids": pa.list_(pa.int32()), "labels": pa.list_(pa.int64()), "weight": pa.float32()}
)


def windows(n: int, prompt_length: int, max_len: int, stride: int) -> list[tuple[int, int]]:
    """Cover `n` tokens with (start, end) windows that overlap by `stride`.

    `prompt_length` counts the query with `[CLS]` and its `[SEP]`.

    >>> windows(10, prompt_length=2, max_len=9, stride=2)
    [(0, 6), (4, 10)]
    """
    size = max_len - prompt_length - 1
    if min(n, prompt_length, stride) < 0:
        raise InputError("n, prompt_length and stride must not be negative.")
    if size <= stride:
        raise InputError(
            f"Windows cannot advance: max_len {max_len} leaves {max(size, 0)} tokens after a "
            f"prompt of {prompt_length}, and stride is {stride}. Raise max_len or lower stride."
        )
    starts = range(0, max(n - stride, min(n, 1)), size - stride)
    return [(start, min(start + size, n)) for start in starts]


@dataclass(frozen=True)
class Framed:
    """A row's alignment, and how it is cut into model inputs."""

    row: Row
    alignment: Alignment
    prompt: list[int]
    closing: int
    windows: list[tuple[int, int]]

    def input_ids(self, start: int, end: int) -> list[int]:
        return [*self.prompt, *self.alignment.ids[start:end], self.closing]


def frame(aligner: Aligner, rows: Sequence[Row], max_len: int, stride: int) -> Iterator[Framed]:
    """Align the rows in batches, and cut each into windows."""
    encoder, special = aligner.encoder, aligner.encoder.special_ids
    if "cls" not in special or "sep" not in special:
        raise InputError(f"{encoder.name} has no CLS or SEP token. Use an encoder's tokenizer.")
    if encoder.max_length and max_len > encoder.max_length:
        raise InputError(f"max_len is {max_len}, but {encoder.name} takes {encoder.max_length}.")
    for at in range(0, len(rows), _BATCH_ROWS):
        part = rows[at : at + _BATCH_ROWS]
        labels = [row.labels for row in part if row.labels is not None]
        aligned = aligner.align_batch(
            [row.ids for row in part], labels if len(labels) == len(part) else None
        )
        queries = encoder.encode(normalize("NFC", row.query) for row in part)
        for row, alignment, query in zip(part, aligned, queries, strict=True):
            prompt = [special["cls"], *query[:MAX_QUERY_TOKENS].tolist(), special["sep"]]
            cuts = windows(len(alignment.ids), len(prompt), max_len, stride)
            yield Framed(row, alignment, prompt, special["sep"], cuts)


def select(rows: Sequence[Row], include_synth: bool, include_corrected: bool) -> list[Row]:
    return [
        row
        for row in rows
        if (include_synth or not row.variant.startswith("synthetic"))
        and (include_corrected or row.variant != "corrected")
    ]


def tabulate(framed: Iterable[Framed], synth_weight: float) -> tuple[pa.Table, Counter[str]]:
    """Return the training windows, and the counts of all that went into them."""
    parts: list[pa.RecordBatch] = []
    found: list[dict[str, Any]] = []
    counts = Counter(rows=0, empty_answers=0, windows=0)
    for item in framed:
        counts.update(item.alignment.counts, rows=1, windows=len(item.windows))
        counts["empty_answers"] += not item.windows
        labels, before = item.alignment.labels or [], [IGNORE] * len(item.prompt)
        weight = synth_weight if item.row.variant.startswith("synthetic") else 1.0
        found += [
            {
                "input_ids": item.input_ids(start, end),
                "labels": [*before, *labels[start:end], IGNORE],
                "weight": weight,
            }
            for start, end in item.windows
        ]
        if len(found) >= _BATCH_ROWS:
            parts.append(pa.RecordBatch.from_pylist(found, _SCHEMA))
            found = []
    return pa.Table.from_batches([*parts, pa.RecordBatch.from_pylist(found, _SCHEMA)]), counts


def training_windows(
    aligner: Aligner,
    rows: Any,
    *,
    max_len: int = 512,
    stride: int = 128,
    labels_fn: LabelsFn | None = None,
    synth_weight: float = 1.0,
    include_synth: bool = True,
    include_corrected: bool = True,
    entity_types: Sequence[str] = (),
) -> "datasets.Dataset":
    """Return a dataset of `input_ids`, `labels` (−100 outside the window) and `weight`.

    `rows` is a file or an iterable of `{input_ids, answer_start, query, variant, labels}` or of
    `{text, spans}`. `labels_fn(row)` can give the labels of all of `input_ids` instead. Named
    span labels are numbered in the order of `entity_types`, by default alphabetically; pass it
    whenever two datasets must agree. The dataset's `counts` says how many rows were filtered
    or empty and what could not carry over, and its `entity_types` gives that order.
    """
    import datasets

    if not (math.isfinite(synth_weight) and synth_weight >= 0):
        raise InputError("synth_weight must be 0 or more.")
    every, types = read_rows(
        aligner.source, locate(rows), labelled=True, labels_fn=labels_fn, entity_types=entity_types
    )
    chosen = select(every, include_synth, include_corrected)
    table, counts = tabulate(frame(aligner, chosen, max_len, stride), synth_weight)
    dataset = datasets.Dataset(table)
    dataset.counts = {"filtered_rows": len(every) - len(chosen), **counts}
    dataset.entity_types = types
    return dataset


def weighted_loss(logits: Any, labels: Any, weight: Any, num_items_in_batch: Any = None) -> Any:
    """Return the cross-entropy per labelled token, each window's tokens scaled by its `weight`.

    With gradient accumulation, pass on the `num_items_in_batch` that `Trainer` gives: the
    labelled tokens of all the steps. Their losses then add up to that of one large batch.
    """
    from torch.nn.functional import cross_entropy

    losses = cross_entropy(logits.float().transpose(1, 2), labels, reduction="none")
    if num_items_in_batch is None:
        num_items_in_batch = (labels != IGNORE).sum()
    return (losses * weight[:, None]).sum() / max(num_items_in_batch, 1)
