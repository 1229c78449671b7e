# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How predictable and repetitive is a token stream?
#
# Before training on tokens, whether of text or from an audio or image quantizer, three things are worth knowing.
# Is there structure to learn? Has the vocabulary *collapsed* to a few ids? Are the sequences copies of each other?
#
# Counting answers all three in seconds, but the most tempting count is badly misleading.

# %% tags=["parameters", "hide-input"]
tokenizers = [
    "korlab-128k",
    "tekken",
    "openai-community/gpt2",
]  # The tokenizers whose streams to compare on the corpus
corpus = [
    "ko-constitution",
    "ko-bills",
    "ko-interface",
]  # A corpus spec: a file, folder, glob, klue, hf:ID, a built-in name, or a list or mapping
token_ids = ""  # Ids instead of text: files of .bin, .ds, .npy, .pt, .jsonl or .parquet
tokenizer = ""  # The tokenizer that token_ids should come from; with it, the run gives a verdict
eos_id = None  # The id that ends a document, by default the tokenizer's; with it, the run gives a verdict
dtype = ""  # The type of bare ids in a .bin, .ds or .npy file, such as uint16
vocab_size = None  # The vocabulary behind token_ids; by default the largest id + 1
ignore_id = None  # A padding id to leave out of token_ids
max_duplicate_percent = 5  # Fail if more of the documents are copies of another
max_missing_end_percent = 1  # Fail if more of the documents lack the end token
max_document_tokens = 1000000  # Fail if more tokens pass without an end token
max_unknown_percent = 5  # Fail if more of the ids are the unknown token
min_round_trip_percent = 90  # Fail if less of the sample encodes back to the same ids
text_field = ""  # The field that holds the text; by default that of a known layout
header = None  # Whether tables have a header: true, false, or the names of the columns if not
domain_field = ""  # A field whose values split a file into domains
roles = []  # In chat logs, whose turns count; by default everyone's
encoding = "utf-8-sig"  # The encoding of text files, such as cp949, cp1251 or utf-16
normalize = ""  # A Unicode form to apply first: NFC, NFD, NFKC or NFKD; by default none
limit_per_domain = 0  # Texts to sample from each domain; 0 is all
stop_after = 0  # Read only the first records of each source, not a random sample; 0 is all
seed = 0  # The seed of every random choice
engine = "auto"  # What encodes the text: auto, tokenizers, fastokens or splintr
scheduler = ""  # local, or the address of a Dask scheduler; by default this process does the work
shard_mib = 32  # With a scheduler, the MiB of a file that one task reads
include_examples = True  # Quote the input's text in the report and the page
output_dir = "korlab-out/structure"  # The folder for report.json and the run's other files

# %%
from korlab import display, structure
from korlab.structure import views as show

settings = structure.Parameters.gather(globals())

# %% [markdown] tags=["lesson"]
# ## The lesson
#
# ### Six tokens
#
# A token with probability p costs −log₂ p *bits* to name. *Entropy* is the mean cost, with probabilities taken from counts.
# *Conditional entropy* is the same once the previous token v is known, so the gap between the two measures structure.
#
# > entropy = mean of −log₂ (count(w) / all tokens)
# >
# > conditional entropy = mean of −log₂ (count(v, w) / pairs that start with v)

# %% tags=["lesson"]
from collections import Counter
from itertools import groupby, pairwise, product
from math import isclose, log2
from statistics import fmean

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib_inline.backend_inline import set_matplotlib_formats

import korlab

set_matplotlib_formats("retina")


def entropy(ids):
    counts = Counter(ids)
    return fmean(-log2(counts[w] / len(ids)) for w in ids)


def conditional_entropy(ids):
    pairs, starts = Counter(pairwise(ids)), Counter(ids[:-1])
    return fmean(-log2(pairs[v, w] / starts[v]) for v, w in pairwise(ids))


six = [3, 1, 3, 3, 2, 1]
print(
    f"entropy: {entropy(six):.2f} bits; given the token before: {conditional_entropy(six):.2f} bits"
)

# %% [markdown] tags=["lesson"]
# After 1 or 2 the next token is certain, and after 3 there are three choices. korlab counts by sorting, and gets the same.

# %% tags=["lesson"]
counted = structure.token_structure(six)
assert isclose(counted.unigram_entropy_bits, entropy(six))
assert isclose(counted.conditional_entropy_bits, conditional_entropy(six))

# %% [markdown] tags=["lesson"]
# ### Break it: noise
#
# Those formulas assume that counts are good probabilities. Take 20,000 tokens of pure noise, where no token says anything about the next.
# With V different ids, the true conditional entropy is log₂ V.

# %% tags=["lesson"]
random = np.random.default_rng(0)
noise = {2**bits: random.integers(2**bits, size=20_000).tolist() for bits in range(2, 18, 3)}
on_noise = pd.DataFrame(
    {
        size: {"truth": log2(size), "from counts": conditional_entropy(ids)}
        for size, ids in noise.items()
    }
).T.rename_axis("different ids")

on_noise.plot(figsize=(4.6, 2.8), logx=True, marker="o", ylabel="bits per token")
plt.tight_layout()
plt.show()

# %% [markdown] tags=["lesson"]
# The estimate from counts follows the truth for a few ids, then turns and falls almost to zero.
# With a real vocabulary's size, most ids occur once, so whatever followed each looks like a rule. Noise looks perfectly predictable.
#
# ### The cure: score unseen text
#
# Count on some sequences, and pay for others. A pair that was never seen must not cost infinitely much, so we *smooth*: each seen pair gives up `d` of its count, and that goes to all tokens by their own frequency.
#
# > P(w) = (count(w) + a / V) / (all tokens + a)
# >
# > P(w | v) = (max(count(v, w) − d, 0) + (d · followers(v) + b) · P(w)) / (count(v) + b)
#
# This is a *bigram model*. `followers(v)` is the number of different tokens seen after v, and a sequence's first token follows `None`.


# %% tags=["lesson"]
def bigram_model(rows, size):
    """Count the rows. Return a function that gives the bits of each token of other rows."""
    pairs = Counter(pair for row in rows for pair in pairwise([None, *row]))
    tokens = Counter(w for row in rows for w in row)
    starts = Counter(v for v, _ in pairs.elements())
    followers, total = Counter(v for v, _ in pairs), tokens.total()

    def bits(rows, a, b, d):
        for v, w in (pair for row in rows for pair in pairwise([None, *row])):
            alone = (tokens[w] + a / size) / (total + a)
            yield -log2(
                (max(pairs[v, w] - d, 0) + (d * followers[v] + b) * alone) / (starts[v] + b)
            )

    return bits


def held_out_bits(fit, tune, test, size):
    """Choose a, then b and d, on `tune`. Return the bits of each token of `test`."""
    bits, strengths = bigram_model(fit, size), [10.0**power for power in range(-1, 10)]
    a = min(strengths, key=lambda a: sum(bits(tune, a, 1e30, 0)))  # a huge b ignores v
    b, d = min(product(strengths, [0, 0.5, 0.75, 0.9]), key=lambda bd: sum(bits(tune, a, *bd)))
    return list(bits(test, a, b, d))


on_noise["held out"] = [
    fmean(held_out_bits([ids[:14_000]], [ids[14_000:16_000]], [ids[16_000:]], size))
    for size, ids in noise.items()
]
on_noise.round(2)

# %% [markdown] tags=["lesson"]
# The held-out cost stays at the truth. Memorizing cannot lower it.
#
# ### Bits per byte
#
# Bits per token cannot compare two tokenizers, since a longer token carries more. The bits of the same text, over its bytes, can.
# We take the lines of the Korean constitution: of every ten, seven to count, one to tune and two to score.

# %% tags=["lesson", "remove-stderr"]
law = list(korlab.load_corpus("ko-constitution")["ko-constitution"])
parts = [
    [line for n, line in enumerate(law) if n % 10 in places] for places in (range(7), [7], [8, 9])
]
test_bytes = sum(len(line.encode()) for line in parts[2])

costs = {}
for each in map(korlab.load_tokenizer, ["korlab-128k", "tekken"]):
    fit, tune, test = (each.encode(lines).tolist() for lines in parts)
    bits = held_out_bits(fit, tune, test, each.vocab_size)
    assert np.allclose(bits, structure.held_out_bits(fit, tune, test, each.vocab_size).bigram)
    costs[each.name] = {
        "tokens": len(bits),
        "bits per token": fmean(bits),
        "bits per byte": sum(bits) / test_bytes,
    }
pd.DataFrame.from_dict(costs, orient="index").round(2)

# %% [markdown] tags=["lesson"]
# Per token the two are far apart, and per byte much closer: korlab-128k's tokens are dearer, but there are fewer of them.
# On so little text its long tokens are hard to learn, and that changes with more.

# %% [markdown] tags=["lesson"]
# ### Is a shard what it claims to be?
#
# Training data is stored as *shards*: documents end to end, each closed by an *end token*.
# Two checks need only a few lines. Cut at the end token and count the copies. Then decode each document and encode it again: a tokenizer has one way to cut a text, and ids from elsewhere rarely follow it.
#
# We plant 86 copies in a shard of Tekken's, and then also shift every id by one, as a wrong offset would.

# %% tags=["lesson"]
tekken = korlab.load_tokenizer("tekken")
end = tekken.special_ids["eos"]
shard = [i for ids in tekken.encode(law + law[:86]).tolist() for i in [*ids, end]]


def inspect(shard):
    documents = [tuple(ids) for is_end, ids in groupby(shard, lambda i: i == end) if not is_end]
    again = tekken.encode(tekken.decode_batch(documents)).tolist()
    return {
        "documents": len(documents),
        "copies, %": 100 * (1 - len(set(documents)) / len(documents)),
        "encode back, %": 100 * fmean(list(a) == b for a, b in zip(documents, again, strict=True)),
    }


shards = {"with copies": shard, "and shifted": [i if i == end else i + 1 for i in shard]}
found = {name: inspect(ids) for name, ids in shards.items()}
for name, ids in shards.items():
    checked = structure.run(token_ids=ids, tokenizer=tekken)
    assert isclose(checked.results["shard"]["duplicate_percent"], found[name]["copies, %"])
    found[name]["korlab's cause"] = checked.verdict.reasons[0].partition(":")[0]
pd.DataFrame.from_dict(found, orient="index").round(1)

# %% [markdown] tags=["lesson"]
# Shifted ids have exactly the entropy of the right ones, so no count above could have found them.
#
# ### The recorded result
#
# The same method on the Korean benchmark KLUE, with some forty times the lines. The [findings](../book/findings.md#token-structure) give its limits.

# %% tags=["lesson"]
show.held_out(display.recorded("structure-klue"))

# %% [markdown]
# ## The run
#
# From here on, everything follows the [parameters](../book/reference/parameters.md#structure), and the [metrics](../book/reference/metrics.md#structure) define each figure.
#
# ### What was read?

# %% tags=["remove-stderr"]
report = structure.run(**dict(settings))
display.what_was_read(report)

# %% [markdown]
# ### Are the shards safe to train on?
#
# A *document* is what lies between two end tokens. Ids that come from another tokenizer, or that were damaged, do not encode back to themselves.

# %%
show.shard(report)

# %% [markdown]
# One bad file among many hardly moves those totals, so each file is also judged by itself.

# %%
show.files(report)

# %% [markdown]
# ### The streams
#
# Entropy is the bits needed to name a token, here estimated from counts.
# Copies of a sequence inflate every measure of predictability, so look at the second table first.

# %%
show.tokens(report)

# %% [markdown]
# ### First guard: shuffle
#
# Shuffling keeps each token's frequency and destroys all order.
# Only the difference between a stream and its shuffle is evidence of structure.

# %%
show.shuffle(report)

# %%
show.repeat_plot(report)

# %% [markdown]
# Where a solid line lies above its dotted twin, tokens come back sooner than chance would have it.
# A peak at distance 1 in a quantizer's codes often means silence or flat background.
#
# ### Second guard: held-out sequences
#
# A *bigram* model predicts each token from the one before, and a *unigram* model from nothing. We fit both on some sequences and score them on others.
# We expect the true conditional entropy between that cost and the estimate from counts. While they are far apart, the sample is too small to say where.

# %%
show.size_plot(report)

# %% [markdown]
# A bigram cost well under the unigram cost means that there is order to learn. To compare tokenizers on text, use bits per byte.

# %%
show.held_out(report)

# %% [markdown]
# ### Third guard: vocabulary use
#
# Text falls roughly along a straight line in this plot. A collapsed vocabulary is a plateau of a few ids and then a cliff.

# %%
show.rank_plot(report)

# %% [markdown]
# A stream counts as collapsed when 8 ids are over 90% of it.
# *Rényi efficiency* puts evenness in one number: an entropy that stresses the commonest tokens, divided by the logarithm of a vocabulary size.
# The two efficiencies differ only in that size, so always say which one you quote.

# %%
show.vocabulary(report)

# %% [markdown] tags=["answer"]
# ## The answer

# %% tags=["answer"]
display.answer(report) + display.signature(report)

# %% [markdown]
# ## Limits
#
# - A bigram model sees one token back. A neural model finds far more, and may rank tokenizers differently.
# - The first two guards use a bounded sample. Without an end token to cut at, parts of one document can land on both sides of the held-out split, though no long run of ids does.
# - Only exact copies count as duplicates.
# - A small input cannot use a large vocabulary, so a low share used is not by itself a collapse.
#
# Rényi efficiency is from Zouhar and others, [Tokenization and the Noiseless Channel](https://arxiv.org/abs/2306.16842).
#
# ## On your own tokens
#
# ```bash
# korlab run structure -p token_ids codes.npy -p vocab_size 1024
# korlab run structure -p tokenizers tekken -p corpus texts.csv
# korlab run structure -p token_ids shards/ -p tokenizer tekken --check
# ```
#
# The [guide](../book/guides/shards.md) takes the last of these from start to end.

# %% [markdown] tags=["lesson"]
# ## Exercises
#
# 1. Add the test lines to the lines that are counted, as duplicates in a corpus would. How far does the cost fall?
# 2. Set `d` to 0 and `b` to `size`, which is close to adding one to every pair. How many bits per byte does that simpler model lose?
# 3. Make the model look two tokens back. Does it help on 240 lines, and for which tokenizer more?
