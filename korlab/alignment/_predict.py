"""A token classifier's output, carried back to the source tokens."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.alignment._aligner import Aligner, Alignment
from korlab.alignment._events import visible_before
from korlab.alignment._inference import infer
from korlab.alignment._labels import IGNORE, Span, spans_of
from korlab.alignment._rows import LabelledRows
from korlab.alignment._scheme import Scheme
from korlab.alignment._vocabulary import check_vocabulary
from korlab.alignment._windows import cut_queries, frame
from korlab.errors import InputError, require
from korlab.progress import progress
from korlab.statistics import run_starts
from korlab.tokenization import Tokenizer


@dataclass(frozen=True, eq=False)
class Prediction:
    """An answer's `probabilities` (float32, source tokens by labels) and its entities."""

    text: str
    probabilities: NDArray[np.float32]
    spans: list[Span]
    _source: Tokenizer | None = field(default=None, repr=False)


def to_source(alignment: Alignment, values: NDArray[np.float32], scheme: Scheme) -> Prediction:
    """Average each source token's encoder tokens, and read entities off the averages."""
    links, text = alignment._links, alignment.text
    probabilities = np.zeros((len(links), values.shape[1]), np.float32)
    probabilities[:, scheme.outside] = 1
    if not len(links.ids) or not scheme.types:
        return Prediction(text, probabilities, [])
    covered = links.lengths > 0
    probabilities[covered] = np.add.reduceat(values[links.ids], links.boundaries[:-1][covered])
    probabilities[covered] /= links.lengths[covered, None]

    labels = _voted_labels(alignment, values, probabilities, scheme)
    spans = spans_of(text, alignment._source_offsets, labels)
    kinds = [scheme.types[span.label // 2] for span in spans]
    named = [
        Span(*span[:2], kind.label, kind.name) for span, kind in zip(spans, kinds, strict=True)
    ]
    return Prediction(text, probabilities, named)


def _voted_labels(
    alignment: Alignment,
    values: NDArray[np.float32],
    probabilities: NDArray[np.float32],
    scheme: Scheme,
) -> NDArray[np.int64]:
    """Label the source tokens. Only visible text votes, so that a space breaks no entity."""
    links, (starts, ends) = alignment._links, alignment._source_offsets.T
    visible = visible_before(alignment.text)
    voters = np.flatnonzero((links.lengths > 0) & (visible[ends] > visible[starts]))
    first_links = links.ids[links.boundaries[voters]]
    types = _likeliest_types(probabilities[voters], scheme)
    opens = _says_begin(values[first_links], types, scheme)
    # One encoder token opens an entity only once.
    opens[1:] &= first_links[1:] > links.ids[links.boundaries[voters[:-1] + 1] - 1]

    opens[run_starts(types)] = True
    labels = np.full(len(links), IGNORE)
    labels[voters] = np.where(types < 0, 0, 2 * types + np.where(opens, 1, 2))
    return labels


def _likeliest_types(probabilities: NDArray[np.float32], scheme: Scheme) -> NDArray[np.intp]:
    """Return the type whose outputs together are likeliest in each row, or −1 for outside."""
    masses = [probabilities[:, kind.begins + kind.insides].sum(axis=1) for kind in scheme.types]
    return np.argmax([probabilities[:, scheme.outside], *masses], axis=0) - 1


def _says_begin(
    probabilities: NDArray[np.float32], types: NDArray[np.intp], scheme: Scheme
) -> NDArray[np.bool_]:
    """Return in which rows opening an entity of that row's type is likelier than going on."""
    by_type = [
        probabilities[:, kind.begins].sum(axis=1) > probabilities[:, kind.insides].sum(axis=1)
        for kind in scheme.types
    ]
    return np.array(by_type)[types, np.arange(len(types))]


def predict(
    aligner: Aligner,
    model: Any,
    rows: Any,
    *,
    max_len: int = 512,
    stride: int = 128,
    batch_size: int = 16,
    encoding: str = "utf-8-sig",
    text_field: str = "",
    label_field: str | int = "",
) -> list[Prediction]:
    """Run a token classifier on the rows' answers, and return a `Prediction` for each row.

    Rows are those of `training_windows`, with no need of labels, so none is left out. The model
    runs on its own device, without gradients or dropout, and is left in the mode that it was in.
    Its outputs are read by their names in `id2label`: BIO, BIOES, or bare types beside `O`. Each
    span carries its type's `name`. A model whose vocabulary is not the encoder's is refused.
    """
    require("torch", extra="torch", purpose="predict")
    if batch_size < 1:
        raise InputError("batch_size must be 1 or more.")
    parsed = LabelledRows(
        aligner.source,
        rows,
        labelled=False,
        encoding=encoding,
        text_field=text_field,
        label_field=label_field,
    )
    config, pad = getattr(model, "config", None), aligner.encoder.special_ids.get("pad", 0)
    check_vocabulary(config, aligner.encoder)
    outputs, cut = [], 0
    with _evaluating(model), progress("predicting", parsed.count, " rows") as bar:
        framed = frame(aligner, parsed, max_len, stride)
        for item, values in infer(framed, model, _probabilities, pad, batch_size):
            outputs.append((item.alignment, values))
            cut += item.query_is_cut
            bar.update()
    if cut:
        warnings.warn(cut_queries(cut), stacklevel=2)
    widths = [values.shape[1] for _, values in outputs]  # an empty answer has none
    size = max(widths, default=0) or getattr(config, "num_labels", 1)
    scheme = Scheme.of(size, getattr(config, "id2label", None))
    made = (to_source(own, values.reshape(len(values), size), scheme) for own, values in outputs)
    return [replace(prediction, _source=aligner.source) for prediction in made]


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training


def _probabilities(output: Any) -> Any:
    return getattr(output, "logits", output).float().softmax(-1)
