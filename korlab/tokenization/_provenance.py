"""A record of what a tokenizer was trained on, kept in its folder."""

import json
from collections.abc import Iterable, Sequence
from heapq import nsmallest

from korlab.tokenization._lexicon import Lexicon

RECORD = "korlab_training.json"
_SIZE = 4096


def _trainings(lexicon: Lexicon) -> list[dict]:
    """Return the recorded trainings, unless the record belongs to another tokenizer.json."""
    record = lexicon.json_file(RECORD)
    return record.get("trainings", []) if record.get("sha256") == lexicon.sha256 else []


def training_record(made: Lexicon, hashes: Iterable[int], base: Lexicon | None) -> dict:
    """Return the file that holds the smallest hashes of the training texts, and the base's."""
    smallest = nsmallest(_SIZE + 1, set(hashes))
    training = {
        "hashes": [f"{value:x}" for value in smallest[:_SIZE]],
        "complete": len(smallest) <= _SIZE,
    }
    trainings = [*(_trainings(base) if base else []), training]
    record = {"schema_version": 1, "sha256": made.sha256, "trainings": trainings}
    return {RECORD: json.dumps(record) + "\n"}


def share_trained_on(lexicon: Lexicon, smallest: Sequence[int]) -> float:
    """Estimate the share of a domain that the tokenizer saw, from its `smallest` text hashes.

    Below its largest hash a record is complete, so there the two can be compared. A domain
    that is a tiny part of a huge training corpus may have no hash there, and gives 0.
    """
    shares = [0.0]
    for training in _trainings(lexicon):
        known = {int(value, 16) for value in training["hashes"]}
        limit = 2**64 if training["complete"] else max(known)
        if comparable := [value for value in smallest if value <= limit]:
            shares.append(sum(value in known for value in comparable) / len(comparable))
    return max(shares)
