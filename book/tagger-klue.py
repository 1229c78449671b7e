# %% [markdown]
# # Once the encoder is fine-tuned, does it matter whose tokens it reads?
#
# The tagger of `book/guides/tagger.md` is trained on three inputs, and scored on the LLM's tokens.
# `make results RESULTS=tagger-klue` records it. Each training is cached as it ends, so a stopped
# run goes on from there.

# %%
import re
import tempfile
from pathlib import Path
from time import process_time

import numpy as np
import transformers

import korlab
from korlab import alignment
from korlab.labels import LabelledRows
from korlab.statistics import hashes_of, paired_bootstrap

# %% tags=["parameters"]
rows = ""  # Labelled sentences, in any layout that the alignment study reads
source = "qwen"  # The LLM's tokenizer
encoder = "google-bert/bert-base-multilingual-cased"  # The model to fine-tune
test_sentences = 1000  # Sentences that only the final scores are taken on
tuning_sentences = 400  # Sentences on which the learning rate is chosen
rates = [0.0001, 0.0002]  # The learning rates to choose from
sizes = [450, 900, 1800]  # Smaller training sets, for the curve; the second chooses the rate
epochs = 1  # Passes over the training sentences
layers = 8  # The encoder's layers that are kept, from the first on
seeds = [0, 1]  # Each input is trained once with each; the curve takes the first


# %%
class Parameters(korlab.StudyParameters):
    rows: str
    source: str
    encoder: str
    test_sentences: int
    tuning_sentences: int
    rates: list[float]
    sizes: list[int]
    epochs: int
    layers: int
    seeds: list[int]


study = korlab.Study("tagger-klue", globals(), Parameters)
code = re.search(
    r"`tagging.py`:\s+```python\n(.*?)```", Path("book/guides/tagger.md").read_text(), re.S
)[1]
guide = {}
exec(code, guide)

llm, own = korlab.load_tokenizer(source), korlab.load_tokenizer(encoder)
aligners = {
    "own tokens": alignment.Aligner(llm, own),
    "as words": alignment.CutAligner(llm, own),
    "with marks": alignment.MarkedCutAligner(llm, own),
}

# %% [markdown]
# Sentences are split by their hashes, so the split does not depend on the order of the file.

# %%
by_text = {
    row.text: {"text": row.text, "spans": [[s.start, s.end, s.name] for s in row.entities]}
    for row in LabelledRows(None, rows)
}
texts = list(by_text)
sentences = [by_text[texts[i]] for i in np.argsort(hashes_of(text.encode() for text in texts))]
held_out = test_sentences + tuning_sentences
test, tuning = sentences[:test_sentences], sentences[test_sentences:held_out]
training = sentences[held_out:]

# %% [markdown]
# A *part* is one training. It returns the right, true and predicted entities in each block of ten
# test sentences, and the intervals resample those blocks.

# %%
MEASURES, BLOCK = ("source_tokens", "characters"), 10


def f1(counts):
    return 200 * counts[..., 0] / (counts[..., 1] + counts[..., 2])


def character_f1(predictions, rows):
    return alignment.score(predictions, rows)["characters"]["overall"]["f1_percent"]


def counts_by_block(predictions):
    blocks = [slice(at, at + BLOCK) for at in range(0, len(test), BLOCK)]
    scores = [alignment.score(predictions[block], test[block]) for block in blocks]
    return {
        measure: [
            [one[measure]["overall"][n] for n in ("right", "gold", "found")] for one in scores
        ]
        for measure in MEASURES
    }


def piped(folder):
    """Return what `transformers.pipeline` finds in each test sentence, as predictions."""
    tagger = transformers.pipeline("token-classification", folder, aggregation_strategy="simple")
    predictions = []
    for row in test:
        found = tagger(row["text"])
        spans = [alignment.Span(e["start"], e["end"], 1, e["entity_group"]) for e in found]
        predictions.append(alignment.Prediction(row["text"], None, spans))
    return predictions


def entities(prediction):
    return [(prediction.text[s.start : s.end].strip(), s.name) for s in prediction.spans]


def against_pipeline(model, folder):
    """Compare `predict` without an LLM, as the guide calls it, with `transformers.pipeline`."""
    both = {
        "predict": alignment.predict(alignment.Aligner("", own), model, test),
        "pipeline": piped(folder),
    }
    same = [entities(ours) == entities(theirs) for ours, theirs in zip(*both.values(), strict=True)]
    return {"same_percent": 100 * np.mean(same)} | {
        name: character_f1(predictions, test) for name, predictions in both.items()
    }


def part(reading, size, rate, seed):
    aligner = aligners[reading]

    def train_and_score():
        windows = alignment.training_windows(aligner, training[:size])
        with tempfile.TemporaryDirectory() as folder:
            began = process_time()
            model = guide["train"](encoder, windows, folder, epochs, rate, layers, seed)
            minutes = (process_time() - began) / 60
            is_piped = (reading, size, seed) == ("own tokens", len(training), seeds[0])
            pipeline = against_pipeline(model, folder) if is_piped else None
        on_tuning = None
        if size == sizes[1]:
            on_tuning = character_f1(alignment.predict(aligner, model, tuning), tuning)
        predictions = alignment.predict(aligner, model, test)
        by_type = alignment.score(predictions, test)["characters"]["by_type"]
        return counts_by_block(predictions) | {
            "tuning": on_tuning,
            "by_type": {kind: scores["f1_percent"] for kind, scores in by_type.items()},
            "tokens_per_sentence": windows.counts["encoder_tokens"] / size,
            "pipeline": pipeline,
            "minutes": minutes,
        }

    data = [training[:size], tuning, test]
    return study.cached(
        [code, source, encoder, reading, data, epochs, rate, layers, seed], train_and_score
    )


# %% [markdown]
# The rate is chosen once, with the encoder's own tokens, and serves all three inputs.

# %%
tuning_f1 = {rate: part("own tokens", sizes[1], rate, seeds[0])["tuning"] for rate in rates}
rate = max(rates, key=tuning_f1.get)
parts = {
    reading: [part(reading, len(training), rate, seed) for seed in seeds] for reading in aligners
}
curve = {size: part("own tokens", size, rate, seeds[0]) for size in [*sizes, len(training)]}


# %%
def pooled(runs, measure):
    return np.sum([run[measure] for run in runs], axis=0)


def estimate(counts, statistic=f1):
    interval = paired_bootstrap([counts], statistic, seed=0)
    return {"value": statistic(counts.sum(axis=0)), "interval": interval}


def change(runs, baseline, measure):
    """Return the F1 of some runs less that of others, on the same blocks of sentences."""
    paired = np.hstack([pooled(runs, measure), pooled(baseline, measure)])
    return estimate(paired, lambda totals: f1(totals[..., :3]) - f1(totals[..., 3:]))


readings = {}
for reading, runs in parts.items():
    readings[reading] = {
        measure: {
            "f1": estimate(pooled(runs, measure)),
            "by_seed": [f1(pooled([run], measure).sum(axis=0)) for run in runs],
            "change": change(runs, parts["own tokens"], measure),
        }
        for measure in MEASURES
    } | {key: runs[0][key] for key in ("by_type", "tokens_per_sentence", "pipeline")}

scores = ", ".join(
    f"{figures['source_tokens']['f1']['value']:.1f} ({reading})"
    for reading, figures in readings.items()
)
report = study.finish(
    {
        "sentences": {"training": len(training), "tuning": len(tuning), "test": len(test)},
        "rate": rate,
        "approximate": {
            "tuning_f1": {str(rate): value for rate, value in tuning_f1.items()},
            "readings": readings,
            "curve": {
                str(size): estimate(pooled([run], "characters")) for size, run in curve.items()
            },
        },
        "timings": {
            "cpu_minutes": {reading: runs[0]["minutes"] for reading, runs in parts.items()},
            "curve_cpu_minutes": {str(size): run["minutes"] for size, run in curve.items()},
        },
    },
    read=[llm, own, korlab.Corpus.from_texts({"sentences": texts})],
    headline=f"On the LLM's tokens, the fine-tuned tagger's entity F1 is {scores}.",
)
