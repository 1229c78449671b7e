"""Can the encoder read the LLM's tokens? One small tagger is trained for each way to read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from korlab.alignment._aligner import Aligner, Alignment
from korlab.alignment._cuts import CutAligner, MarkedCutAligner
from korlab.alignment._predict import label_count, round_trip, voted_spans
from korlab.alignment._score import Matches, f1, matches, no_matches, scores
from korlab.alignment._windows import frame, infer
from korlab.alignment.parameters import Parameters
from korlab.alignment.results import Experiment, Marked, Reading
from korlab.errors import InputError
from korlab.labels import IGNORE, Row
from korlab.progress import progress
from korlab.statistics import BUCKETS, hashes_of, mix, paired_bootstrap

HEADS, EPOCHS, WIDTH = 3, 8, 256
_MIN_ROWS = 10


def compare(
    aligner: Aligner, model: Any, rows: Sequence[Row], parameters: Parameters
) -> Experiment:
    """Train on four fifths of the rows, chosen by their ids, and score the rest."""
    seed = parameters.seed
    hashes = hashes_of(row.ids.astype("<i8").tobytes() for row in rows)
    tested = mix(hashes, seed) % 5 == 0
    train, test = np.flatnonzero(~tested), np.flatnonzero(tested)
    if min(len(train), len(test)) < _MIN_ROWS:
        raise InputError(f"The experiment needs about {10 * _MIN_ROWS} different rows or more.")
    layer = 2 * model.config.num_hidden_layers // 3 or 1  # the top ones serve masked words
    if hasattr(getattr(model, "encoder", None), "layer"):
        model.encoder.layer = model.encoder.layer[:layer]
    model.config.output_hidden_states = True
    readings = {"native": aligner, "source_cut": CutAligner(aligner.source, aligner.encoder)}
    if aligner.encoder.kind == "WordPiece":
        readings["marked"] = MarkedCutAligner(aligner.source, aligner.encoder)
    results, pooled = {}, {}
    for name, reader in readings.items():
        framed = frame(reader, rows, parameters.max_len, parameters.stride)
        alignments, features = [], []
        read = infer(framed, model, lambda output: output.hidden_states[layer], aligner.encoder, 32)
        for item, values in progress(f"{name}: reading", len(rows), " rows", read):
            alignments.append(item.alignment)
            features.append(values.reshape(-1, model.config.hidden_size).astype("f2"))
        by_head = _train_and_score(alignments, features, train, test, seed)
        pooled[name] = by_head.sum(axis=0)
        trips = [matches(alignments[row].spans, round_trip(alignments[row])) for row in test]
        results[name] = Reading(
            **dict(scores(pooled[name], seed)),
            f1_percent_by_head=f1(by_head.sum(axis=1)).tolist(),
            ceiling_f1_percent=scores(np.array(trips), seed).f1_percent,
            encoder_tokens=sum(len(alignment.ids) for alignment in alignments),
        )

    def against_native(name: str) -> dict[str, Any]:
        paired = np.hstack([pooled["native"], pooled[name]])
        return {
            "f1_change_points": _change(paired.sum(axis=0)),
            "interval": paired_bootstrap([paired], _change, seed=seed),
        }

    marked = results.pop("marked", None)
    return Experiment(
        train_rows=len(train),
        test_rows=len(test),
        layer=layer,
        readings=results,
        **against_native("source_cut"),
        with_marks=Marked(reading=marked, **against_native("marked")) if marked else None,
    )


def _change(totals: Any) -> Any:
    """Return the F1 of a second reading less that of a first, from their matches side by side."""
    return f1(totals[..., 3:]) - f1(totals[..., :3])


def _train_and_score(
    alignments: list[Alignment], features: list[Any], train: Any, test: Any, seed: int
) -> Matches:
    """Return the matches by head and by bucket of test rows."""
    import torch

    labels = np.concatenate([alignments[row]._label_array for row in train])
    inputs = np.concatenate([features[row] for row in train])[labels != IGNORE]
    labels = labels[labels != IGNORE]
    by_head = np.stack([no_matches()] * HEADS)
    for number, counts in enumerate(by_head):
        with torch.random.fork_rng([]):
            torch.manual_seed(seed + number)
            head = _fit(torch.from_numpy(inputs), torch.from_numpy(labels), label_count(labels))
        for place, row in enumerate(test):
            values = head(torch.from_numpy(features[row]).float()).softmax(-1).detach().numpy()
            said = voted_spans(alignments[row], values)
            counts[place % BUCKETS] += matches(alignments[row].spans, said)
    return by_head


def _fit(inputs: Any, labels: Any, size: int) -> Any:
    import torch
    from torch import nn

    head = nn.Sequential(
        nn.Linear(inputs.shape[1], WIDTH), nn.GELU(), nn.Dropout(0.2), nn.Linear(WIDTH, size)
    )
    batches = [b for _ in range(EPOCHS) for b in torch.randperm(len(labels)).split(256)]
    optimizer = torch.optim.AdamW(head.parameters(), lr=2e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(batches))
    for batch in progress("training a classifier", len(batches), " steps", batches):
        optimizer.zero_grad()
        nn.functional.cross_entropy(head(inputs[batch].float()), labels[batch]).backward()
        optimizer.step()
        schedule.step()
    return head.eval()
