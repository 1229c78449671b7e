"""The texts of a run: those that the model learns from, and those that it is scored on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from korlab.adaptation.parameters import Parameters
from korlab.corpora import Batch
from korlab.errors import InputError
from korlab.learning import EvaluationText, Split, over_budget, split_corpus
from korlab.report import CorpusInput
from korlab.statistics import MIN_TEXTS, Smallest, hashes_of, mix
from korlab.study import Reading, Scan, reading_beside

_MOST_SCORED = 100_000  # texts in a domain, even with scored_kib 0


@dataclass(frozen=True)
class Material:
    """`scored` has each domain's texts in a seeded order, and `available` how many it offered."""

    corpus: Split
    replay: Split
    scored: dict[str, list[str]]
    available: dict[str, int]
    evaluates: bool
    read: list[CorpusInput]
    warnings: list[str]

    @property
    def dropped(self) -> int:
        fates = self.corpus.counts + self.replay.counts
        return fates["dropped_equal"] + fates["dropped_overlapping"]


def read_material(parameters: Parameters) -> Material:
    """No text that is scored is learned from, nor a copy of one."""
    seed, size = parameters.seed, int(parameters.scored_kib * 1024)
    readings = {"corpus": Reading(parameters)}
    for role in ("evaluate", "replay"):
        if _is_given(spec := getattr(parameters, role)):
            readings[role] = reading_beside(spec, parameters, {"text_field", "header", "roles"})
    names = _distinct_names(readings)

    scored, available = {}, {}
    scans: dict[str, Scan[Any]] = {}
    if evaluate := readings.get("evaluate"):
        scans["evaluate"] = evaluate.scan(lambda batch: _lots(batch, seed), "reading")
        for domain, sample in scans["evaluate"].summaries.items():
            name = names["evaluate", domain]
            scored[name] = _first([text for _, text in sample.items], size)
            available[name] = scans["evaluate"].used[domain].texts
    split = partial(split_corpus, weights={}, seed=seed)
    scans["corpus"] = split(
        readings["corpus"],
        EvaluationText(scored.values()),
        holdout_percent=parameters.holdout_percent,
    )
    splits = scans["corpus"].summaries
    available |= {domain: len(part.held_out) for domain, part in splits.items()}
    held = {d: _first(_shuffled(part.held_out, seed), size) for d, part in splits.items()}
    scored = held | scored
    corpus = scans["corpus"].total()
    if not corpus.training:
        raise InputError(
            "No text of the corpus is left to learn from: all are held out, or are in evaluate."
        )

    replay = Split()
    if reading := readings.get("replay"):
        scans["replay"] = split(reading, EvaluationText(scored.values()), holdout_percent=0)
        replay = scans["replay"].total()
        if not replay.training:
            raise InputError("Every text of replay is also scored. Give other text in replay.")
    read = [
        item.model_copy(update={"name": names[role, item.name]})
        for role in readings
        for item in scans[role].inputs().corpora
    ]
    warnings = [note for role in readings for note in scans[role].warnings()]
    warnings += [*over_budget([corpus]), *over_budget([replay])]
    return Material(corpus, replay, scored, available, bool(evaluate), read, warnings)


def _is_given(spec: Any) -> bool:
    return not (spec is None or (isinstance(spec, str | list | dict) and not spec))


def _distinct_names(readings: Mapping[str, Reading]) -> dict[tuple[str, str], str]:
    """Name each domain. Replay says what it is, and so does a name that is taken."""
    names: dict[tuple[str, str], str] = {}
    for role, reading in readings.items():
        for domain in reading.corpus:
            marked = role == "replay" or domain in names.values()
            names[role, domain] = f"{domain} ({role})" if marked else domain
    return names


def _lots(batch: Batch, seed: int) -> Smallest:
    lots = mix(batch.hashes, seed)
    return Smallest.of(_MOST_SCORED, lots, lambda row: (batch.texts[row],), distinct=True)


def _shuffled(texts: Iterable[str], seed: int) -> list[str]:
    distinct = list(dict.fromkeys(texts))
    order = np.argsort(mix(hashes_of(text.encode() for text in distinct), seed))
    return [distinct[row] for row in order[:_MOST_SCORED]]


def _first(texts: list[str], size: int) -> list[str]:
    """Return whole texts until they hold `size` bytes and are enough for a verdict."""
    sizes = np.cumsum([len(text.encode()) for text in texts])
    return texts[: max(MIN_TEXTS, int(np.searchsorted(sizes, size)) + 1)] if size else texts
