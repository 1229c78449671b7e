"""Train the scorer of the guide on KLUE-NLI in both layouts: `python -m book.record_scorer`."""

import json
import re
from pathlib import Path

import numpy as np

from book import data
from korlab.corpora import dev_rows, find_dev_file
from korlab.files import file_sha256
from korlab.serialization import Serializer, SerializerConfig
from korlab.statistics import bucket_sums, hashes_of, paired_bootstrap

BOOK = Path(__file__).parent
MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
EPOCHS = 2
# The record's settings. Retrieval would change nothing, since every premise fits in the excerpt.
CONFIG = SerializerConfig(state_retrieval=False, retrieval_query="all")


def questions(path: Path) -> list[dict]:
    """KLUE-NLI has three hypotheses for each premise. Ask which of them follows from it."""
    by_premise: dict[str, list[dict]] = {}
    for pair in dev_rows("nli", path):
        by_premise.setdefault(pair["premise"], []).append(pair)
    rows = []
    for premise, pairs in by_premise.items():
        entailed = [pair["hypothesis"] for pair in pairs if pair["gold_label"] == "entailment"]
        options = [pair["hypothesis"] for pair in pairs]
        if len(set(options)) == len(options) == 3 and len(entailed) == 1:
            row = {"state": premise, "question": "Which follows?", "options": options}
            rows.append(row | {"target": entailed[0]})
    return rows


def percent(premises: np.ndarray, flags: np.ndarray) -> dict:
    """Return a share with its interval."""
    sums = bucket_sums(premises, [flags, np.ones_like(flags)])
    interval = paired_bootstrap(
        [sums], lambda totals: 100 * totals[..., 0] / totals[..., 1], seed=0
    )
    return {"percent": 100 * flags.mean(), "interval": interval}


def record() -> None:
    guide: dict = {}
    exec(re.search(r"```python\n(.*?)```", (BOOK / "guides/scorer.md").read_text(), re.S)[1], guide)
    guide["Serializer"] = lambda name: Serializer(name, CONFIG)
    path = find_dev_file(str(data.locate("klue")), "nli")
    rows = questions(path)
    premises = hashes_of(row["state"].encode() for row in rows)
    tested = premises % np.uint64(5) == 0
    train, test = ([rows[i] for i in np.flatnonzero(part)] for part in (~tested, tested))
    layouts, right = {}, {}
    for name in ("korlab", "plain"):
        scorer = guide["train"](MODEL, train, plain=name == "plain", epochs=EPOCHS)
        right[name], flipped = np.array(guide["evaluate"](scorer, test), np.int64).T
        layouts[name] = {
            "accuracy": percent(premises[tested], right[name]),
            "flips": percent(premises[tested], flipped),
        }
    found = {
        "model": MODEL,
        "data_sha256": file_sha256(path),
        "epochs": EPOCHS,
        "train_rows": len(train),
        "test_rows": len(test),
        "layouts": layouts,
        "accuracy_gain": percent(premises[tested], right["korlab"] - right["plain"]),
    }
    (BOOK / "results/scorer-nli.json").write_text(json.dumps(found, indent=1) + "\n")


if __name__ == "__main__":
    record()
