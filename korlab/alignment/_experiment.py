"""Is reading the LLM's segmentation the bottleneck? One small tagger, trained on each reading."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.alignment import _offsets, _scores
from korlab.alignment._aligner import Aligner
from korlab.alignment._inference import infer
from korlab.alignment._labels import IGNORE, label_count
from korlab.alignment._predict import to_source
from korlab.alignment._rows import Row
from korlab.alignment._scheme import Scheme
from korlab.alignment._windows import Framed, frame
from korlab.alignment.results import Experiment, Reading
from korlab.errors import InputError
from korlab.progress import progress
from korlab.statistics import hashes_of, mix, paired_bootstrap
from korlab.tokenization import TokenBatch, boundaries_of

HEADS, EPOCHS, WIDTH = 3, 8, 256
_MIN_ROWS = 10


class CutAligner(Aligner):
    """Gives the encoder each source token as a word of its own; a split character stays whole."""

    def _encode(
        self, texts: Sequence[str], source_spans: NDArray[np.int64]
    ) -> tuple[TokenBatch, NDArray[np.int64]]:
        joined, rows = "".join(texts), boundaries_of([len(text) for text in texts])
        between = source_spans[:-1, 1][source_spans[:-1, 1] == source_spans[1:, 0]]
        cuts = np.union1d(rows, between)
        pieces = [joined[start:end] for start, end in pairwise(cuts.tolist())]
        batch, spans = _offsets.encode(self.encoder, pieces)
        return TokenBatch(batch.ids, batch.boundaries[np.searchsorted(cuts, rows)]), spans


def compare(
    aligner: Aligner, model: Any, rows: Sequence[Row], max_len: int, stride: int, seed: int
) -> Experiment:
    """Train on four fifths of the rows, chosen by their ids, and score the rest."""
    hashes = hashes_of(row.ids.astype("<i8").tobytes() for row in rows)
    tested = mix(hashes, seed) % np.uint64(5) == 0
    if min(tested.sum(), (~tested).sum()) < _MIN_ROWS:
        raise InputError(f"The experiment needs about {10 * _MIN_ROWS} different rows or more.")
    layer = 2 * model.config.num_hidden_layers // 3 or 1  # the top ones serve masked words
    if hasattr(getattr(model, "encoder", None), "layer"):
        model.encoder.layer = model.encoder.layer[:layer]
    model.config.output_hidden_states = True
    readings = {"native": aligner, "source_cut": CutAligner(aligner.source, aligner.encoder)}
    results, counts = {}, []
    for name, reader in readings.items():
        framed = list(frame(reader, rows, max_len, stride))
        pad, features = aligner.encoder.special_ids.get("pad", 0), []
        with progress(f"{name}: reading", len(rows), " rows") as bar:
            for _, values in infer(framed, model, lambda out: out.hidden_states[layer], pad, 32):
                features.append(values.reshape(len(values), model.config.hidden_size).astype("f2"))
                bar.update()
        by_head = _train_and_score(framed, features, tested, seed)
        counts.append(by_head.sum(axis=0))
        test = [item for item, held in zip(framed, tested, strict=True) if held]
        results[name] = Reading(
            **dict(_scores.scores(counts[-1], seed)),
            f1_percent_by_head=_scores.f1(by_head.sum(axis=1)).tolist(),
            ceiling_f1_percent=_scores.ceiling(test, seed).f1_percent,
            encoder_tokens=sum(len(item.alignment.ids) for item in framed),
        )
    paired = _scores.by_row(np.hstack(counts))

    def gain(totals: NDArray[Any]) -> NDArray[np.float64]:
        return _scores.f1(totals[..., :3]) - _scores.f1(totals[..., 3:])

    return Experiment(
        train_rows=(~tested).sum(),
        test_rows=tested.sum(),
        layer=layer,
        readings=results,
        native_gain_f1=float(gain(paired.sum(axis=0))),
        interval=paired_bootstrap([paired], gain, seed=seed),
    )


def _train_and_score(
    framed: Sequence[Framed], features: Sequence[NDArray[Any]], tested: NDArray[np.bool_], seed: int
) -> NDArray[np.int64]:
    """Return `matches` by head and test row."""
    import torch

    train = np.flatnonzero(~tested)
    labels = torch.tensor([label for row in train for label in framed[row].alignment.labels or []])
    inputs = torch.from_numpy(np.concatenate([features[row] for row in train]))[labels != IGNORE]
    labels = labels[labels != IGNORE]
    size = label_count(int(labels.max()))
    counts = []
    for number in range(HEADS):
        with torch.random.fork_rng([]):
            torch.manual_seed(seed + number)
            head = _fit(inputs, labels, size)
        for row in np.flatnonzero(tested):
            with torch.no_grad():
                values = head(torch.from_numpy(features[row]).float()).softmax(-1).numpy()
            found = to_source(framed[row].alignment, values, Scheme.of(size))
            counts.append(_scores.matches(framed[row].alignment.spans, found.spans))
    return np.array(counts).reshape(HEADS, -1, 3)


def _fit(inputs: Any, labels: Any, size: int) -> Any:
    import torch
    from torch import nn

    head = nn.Sequential(
        nn.Linear(inputs.shape[1], WIDTH), nn.GELU(), nn.Dropout(0.2), nn.Linear(WIDTH, size)
    )
    batches = [b for _ in range(EPOCHS) for b in torch.randperm(len(labels)).split(256)]
    optimizer = torch.optim.AdamW(head.parameters(), lr=2e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(batches))
    with progress("training a head", len(batches), " steps") as bar:
        for batch in batches:
            optimizer.zero_grad()
            nn.functional.cross_entropy(head(inputs[batch].float()), labels[batch]).backward()
            optimizer.step()
            schedule.step()
            bar.update()
    return head.eval()
