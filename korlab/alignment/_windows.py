"""Long answers become overlapping model inputs: `[CLS] query [SEP] window [SEP]`."""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import index
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

import pyarrow as pa

from korlab.alignment._aligner import Aligner, Alignment
from korlab.alignment._labels import IGNORE
from korlab.alignment._records import is_file
from korlab.alignment._row import LabelsFn, Row
from korlab.alignment._rows import LabelledRows, batched
from korlab.errors import InputError, counted

if TYPE_CHECKING:
    import datasets

MAX_QUERY_TOKENS = 128
NO_ENTITIES = (
    "The rows have no entities, so F1 is undefined. If they are labelled, give the column or field "
    "of the labels as label_field."
)
_BATCH_WINDOWS = 1024
_SCHEMA = pa.schema(
    {"input_ids": pa.list_(pa.int32()), "labels": pa.list_(pa.int64()), "weight": pa.float32()}
)


def windows(n: int, prompt_length: int, max_len: int, stride: int) -> list[tuple[int, int]]:
    """Cover `n` tokens with (start, end) windows that overlap by `stride`.

    `prompt_length` counts the query with `[CLS]` and its `[SEP]`.

    >>> windows(10, prompt_length=2, max_len=9, stride=2)
    [(0, 6), (4, 10)]
    """
    # NumPy's integers would wrap around, and JSON does not take them.
    n, prompt_length, max_len, stride = map(index, (n, prompt_length, max_len, stride))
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
    query_is_cut: bool

    def input_ids(self, start: int, end: int) -> list[int]:
        return [*self.prompt, *self.alignment._id_array[start:end].tolist(), self.closing]


def frame(aligner: Aligner, rows: Iterable[Row], max_len: int, stride: int) -> Iterator[Framed]:
    """Align the rows in batches, and cut each into windows."""
    encoder, special = aligner.encoder, aligner.encoder.special_ids
    if "cls" not in special or "sep" not in special:
        raise InputError(f"{encoder.name} has no CLS or SEP token. Use an encoder's tokenizer.")
    if encoder.max_length and max_len > encoder.max_length:
        raise InputError(f"max_len is {max_len}, but {encoder.name} takes {encoder.max_length}.")
    for part in batched(rows):
        labels = [row.labels for row in part if row.labels is not None]
        aligned = aligner.align_batch(
            [row.ids for row in part], labels if len(labels) == len(part) else None
        )
        queries = encoder.encode(normalize("NFC", row.query) for row in part)
        for row, alignment, query in zip(part, aligned, queries, strict=True):
            prompt = [special["cls"], *query[:MAX_QUERY_TOKENS].tolist(), special["sep"]]
            cuts = windows(len(alignment._id_array), len(prompt), max_len, stride)
            yield Framed(
                row, alignment, prompt, special["sep"], cuts, len(query) > MAX_QUERY_TOKENS
            )


def cut_queries(count: int) -> str:
    """Return what to say of the rows whose query is too long."""
    return (
        f"The query was cut at {MAX_QUERY_TOKENS} tokens in {counted(count, 'row')}. Shorten it, "
        "or put what matters first."
    )


def select(rows: Iterable[Row], include_synth: bool, include_corrected: bool) -> Iterator[Row]:
    for row in rows:
        if row.left_out:
            continue
        synthetic, corrected = row.variant.startswith("synthetic"), row.variant == "corrected"
        if (include_synth or not synthetic) and (include_corrected or not corrected):
            yield row


def schema_for(rows: LabelledRows) -> pa.Schema:
    """Return the windows' columns. Where labels have names, their type holds them."""
    if not rows.names:
        return _SCHEMA
    import datasets

    features = datasets.Features.from_arrow_schema(_SCHEMA)
    features["labels"] = datasets.List(datasets.ClassLabel(names=rows.names))
    return _SCHEMA.with_metadata(features.arrow_schema.metadata)


def tabulate(
    framed: Iterable[Framed], synth_weight: float, counts: Counter[str]
) -> Iterator[pa.RecordBatch]:
    """Yield the training windows, and add to `counts` all that goes into them."""
    pending: list[dict[str, Any]] = []
    counts.update(rows=0, empty_answers=0, windows=0, cut_queries=0)
    for item in framed:
        counts.update(item.alignment.counts, rows=1, windows=len(item.windows))
        counts["empty_answers"] += not item.windows
        counts["cut_queries"] += item.query_is_cut
        labels, before = item.alignment._label_array, [IGNORE] * len(item.prompt)
        weight = synth_weight if item.row.variant.startswith("synthetic") else 1.0
        for start, end in item.windows:
            own = [*before, *labels[start:end].tolist(), IGNORE]
            pending.append(
                {"input_ids": item.input_ids(start, end), "labels": own, "weight": weight}
            )
            if len(pending) == _BATCH_WINDOWS:
                yield pa.RecordBatch.from_pylist(pending, _SCHEMA)
                pending = []
    yield pa.RecordBatch.from_pylist(pending, _SCHEMA)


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
    label_names: Sequence[str] = (),
    encoding: str = "utf-8-sig",
    text_field: str = "",
    label_field: str | int = "",
) -> "datasets.Dataset":
    """Return a dataset of `input_ids`, `labels` (−100 outside the window) and `weight`.

    `rows` is a file, a dataset or an iterable, in any layout of labelled answers.
    `labels_fn(row)` can give the labels of all of `input_ids` instead, and `label_names` the
    names of tags that are numbers. Named types are numbered in the order of `entity_types`, by
    default alphabetically; `id2label` gives the result, and `weighted_trainer` matches by name.
    `text_field` and `label_field` say where the text and the labels are, if that is not clear:
    a field's name or, in a CoNLL file, the number of the tags' column.

    The dataset's `counts` says how many rows were filtered or empty and what could not carry
    over, and its `entity_types` gives that order. Its `left_out` counts, by reason, the filtered
    rows whose labels are not gold.
    """
    import datasets

    if not (math.isfinite(synth_weight) and synth_weight >= 0):
        raise InputError("synth_weight must be 0 or more.")
    every = LabelledRows(
        aligner.source,
        rows,
        labelled=True,
        encoding=encoding,
        labels_fn=labels_fn,
        entity_types=entity_types,
        label_names=label_names,
        text_field=text_field,
        label_field=label_field,
    )
    framed = frame(aligner, select(every, include_synth, include_corrected), max_len, stride)
    counts = Counter[str]()
    batches = tabulate(framed, synth_weight, counts)
    dataset = datasets.Dataset(pa.Table.from_batches(batches, schema_for(every)))
    dataset.counts = {"filtered_rows": every.count - counts["rows"], **counts}
    dataset.entity_types, dataset.left_out = every.types, dict(every.left_out)
    if is_file(rows) and not counts["entities"]:
        warnings.warn(NO_ENTITIES, stacklevel=2)
    if counts["cut_queries"]:
        warnings.warn(cut_queries(counts["cut_queries"]), stacklevel=2)
    return dataset
