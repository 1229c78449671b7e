# %% [markdown]
# # Which rule for choosing tokens leaves the most sentences unchanged?
#
# The comparison behind `training.prune`, recorded by `make results RESULTS=trimming-choice`.
# Whole documents are held out from the training text, and each of their new sentences is judged.

# %%
import re
from zlib import crc32

import numpy as np
import regex

import korlab
from korlab import training

# %% tags=["parameters"]
tokenizers = {"mbert": "google-bert/bert-base-multilingual-cased"}  # WordPiece or Unigram, by name
corpus = ["ru-interface", "en-interface"]  # Training text, never evaluation text
sizes = [3000, 6000]  # The vocabulary sizes to compare at
holdout_percent = 10.0  # The share of the documents that is held out
seed = 0  # The seed of that choice


# %%
class Parameters(korlab.CorpusParameters):
    tokenizers: dict[str, str]
    sizes: list[int]
    holdout_percent: float


study = korlab.Study("trimming-choice", globals(), Parameters)
domains = study.read()


def sentences(text):
    return [part.strip() for part in re.split(r"(?<=[.!?])\s|\n", text) if part.strip()]


choosing, held_out = {name: [] for name in domains}, {name: [] for name in domains}
for name, domain in domains.items():
    for text in domain:
        if 100 * crc32(text.encode(), seed) / 2**32 < holdout_percent:  # copies go together
            held_out[name] += sentences(text)
        else:
            choosing[name].append(text)
seen = {part for texts in choosing.values() for text in texts for part in sentences(text)}
held_out = {name: sorted(set(parts) - seen) for name, parts in held_out.items()}


# %%
def removal_orders(tokenizer):
    """Return the ids in the order in which each rule drops them. All keep the same letters."""
    pruned = training.prune(tokenizer, korlab.Corpus.from_texts(choosing)).results
    order, uses = pruned["removal_order"], pruned["uses"]
    texts = {index: data.decode() for index, data in tokenizer.bytes_by_id().items()}
    foreign = regex.compile(r"[^\p{Latin}\p{Cyrillic}\p{Common}\p{Inherited}]")
    return {
        "count, then lowest id": sorted(order, key=lambda i: (uses[i], -i)),
        "count, then Latin and Cyrillic": sorted(
            order, key=lambda i: (uses[i], not foreign.search(texts[i]), -i)
        ),
        "share, then familiar letters (korlab)": order,
    }


loaded = {name: korlab.load_tokenizer(spec) for name, spec in tokenizers.items()}
identical_percent = {}
for label, tokenizer in loaded.items():
    cuts = {name: tokenizer.encode(texts).tolist() for name, texts in held_out.items()}
    identical_percent[label] = {str(size): {} for size in sizes}
    for rule, order in removal_orders(tokenizer).items():
        for size in sizes:
            dropped = set(order[: tokenizer.vocab_size - size])
            identical_percent[label][str(size)][rule] = {
                name: 100 * np.mean([dropped.isdisjoint(ids) for ids in rows])
                for name, rows in cuts.items()
            }

report = study.finish(
    {
        "identical_percent": identical_percent,
        "sentences": {name: len(texts) for name, texts in held_out.items()},
    },
    read=loaded.values(),
    headline=f"Three rules were compared on {sum(map(len, held_out.values())):,} sentences.",
)
