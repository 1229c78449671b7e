# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does this tokenizer need fewer tokens for Korean?
#
# A model pays for every token in memory, time and money.
# A tokenizer built for English can spend several tokens on one Korean syllable.
#
# This chapter counts the same text with a *candidate* tokenizer and with the *baselines* that it must beat.
# It then asks whether the saving is large enough, certain enough, and made without losing text.

# %% tags=["parameters", "hide-input"]
candidate = "korlab-128k"  # The tokenizer on trial: an alias, hub id, folder or file
baselines = ["tekken", "FacebookAI/xlm-roberta-base"]  # The tokenizers that it must beat
corpus = [
    "ko-constitution",
    "ko-bills",
    "ko-interface",
    "ko-commands",
]  # A corpus spec: a file, folder, glob, klue, hf:ID, a built-in name, or a list or mapping
limit_per_domain = 1000  # Texts to sample from each domain; 0 is all
repeats = 1  # With 1 the counting pass is timed; with more, the median of so many further passes
include_morphological = True  # Count morphemes with OKT and MeCab-ko, for reference
gate_percent = 5  # The reduction in tokens, in percent, that the whole interval must reach
require_lossless = True  # Fail a candidate whose tokens do not decode back to the text
weights = {}  # Each domain's share of your traffic, as in {chat: 55, news: 45}; the gate then uses it
unit = "characters"  # What weights, rates and volume count: characters, bytes or texts
max_domain_regression_percent = None  # Fail if any domain gets longer by more than this
prices = {}  # The price of a million tokens: one for all, or by tokenizer as in {tekken: 0.4}
volume = None  # The units of traffic to price; by default the whole corpus
context_length = None  # The model's window in tokens, to show what fits in it
chat_template = False  # Count whole conversations through each chat template, with tools
group_field = ""  # A field, such as a document id, whose texts are resampled together
text_field = ""  # The field that holds the text; by default that of a known layout
header = None  # Whether tables have a header: true, false, or the names of the columns if not
domain_field = ""  # A field whose values split a file into domains
roles = []  # In chat logs, whose turns count; by default everyone's
encoding = "utf-8-sig"  # The encoding of text files, such as cp949, cp1251 or utf-16
normalize = ""  # A Unicode form to apply first: NFC, NFD, NFKC or NFKD; by default none
stop_after = 0  # Read only the first records of each source, not a random sample; 0 is all
seed = 0  # The seed of every random choice
engine = "auto"  # What encodes the text: auto, tokenizers, fastokens or splintr
scheduler = ""  # local, or the address of a Dask scheduler; by default this process does the work
shard_mib = 32  # With a scheduler, the MiB of a file that one task reads
include_examples = True  # Quote the input's text in the report and the page
output_dir = "korlab-out/compression"  # The folder for report.json and the run's other files

# %%
import korlab
from korlab import compression, display
from korlab.compression import views as show

settings = compression.Parameters.gather(globals())

# %% [markdown] tags=["lesson"]
# ## The lesson
#
# We build the measurement by hand first, on a fixed example. If tokens and bytes are new to you, the [primer](../book/primer.md) takes two minutes.
#
# ### One sentence
#
# This sentence means "Yesterday I had some chewy tteokbokki with a friend."
# The candidate is [korlab-128k](../book/korlab-128k.md), trained on Korean, and the baseline is Mistral's Tekken.

# %% tags=["lesson", "remove-stderr"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib_inline.backend_inline import set_matplotlib_formats

set_matplotlib_formats("retina")
ours, tekken = korlab.load_tokenizer("korlab-128k"), korlab.load_tokenizer("tekken")
sentence = "어제 친구와 함께 쫄깃한 떡볶이를 먹었습니다."
display.strips({t.name: t.pieces(sentence) for t in (ours, tekken)}, "Each colour is one token.")

# %% [markdown] tags=["lesson"]
# A dot stands for a space.
# A Hangul syllable is three bytes, and raised digits mark one that was split: 쫄¹² is a token that holds only its first two bytes.
#
# ### Fertility and reduction
#
# One sentence proves nothing, so take all 344 lines of the Korean constitution, and count each line's tokens.

# %% tags=["lesson"]
law = list(korlab.load_corpus("ko-constitution")["ko-constitution"])
counts = pd.DataFrame({"words": [len(line.split()) for line in law]})
for name, tokenizer in {"ours": ours, "tekken": tekken}.items():
    counts[name] = [len(ids) for ids in tokenizer.encode(law)]
counts.head(3)

# %% [markdown] tags=["lesson"]
# Two figures sum this table up. Both are ratios of totals, so a long line weighs more than a short one.
#
# > *fertility* = tokens / words
# >
# > *reduction* = 100 · (1 − candidate's tokens / baseline's tokens)


# %% tags=["lesson"]
def fertility(tokens, words):
    return tokens.sum() / words.sum()


def reduction(candidate_tokens, baseline_tokens):
    return 100 * (1 - candidate_tokens.sum() / baseline_tokens.sum())


by_hand = {
    "ours, tokens per word": fertility(counts.ours, counts.words),
    "tekken, tokens per word": fertility(counts.tekken, counts.words),
    "reduction, %": reduction(counts.ours, counts.tekken),
}
pd.Series(by_hand).round(2).to_frame("value")

# %% [markdown] tags=["lesson"]
# ### How sure is it?
#
# Other lines would give another reduction. The *bootstrap* shows by how much: draw 344 lines at random, repeats allowed, and compute the reduction again.
# After 2,000 such draws, the middle 95% of the results is the *95% interval*.
#
# The draw is *paired*: both tokenizers get the same lines.


# %% tags=["lesson"]
def bootstrap(candidate_tokens, baseline_tokens, paired=True):
    random, size = np.random.default_rng(0), len(candidate_tokens)
    results = []
    for _ in range(2000):
        lines = random.integers(size, size=size)
        other_lines = lines if paired else random.integers(size, size=size)
        results.append(reduction(candidate_tokens[lines], baseline_tokens[other_lines]))
    return np.array(results)


paired = bootstrap(counts.ours.to_numpy(), counts.tekken.to_numpy())
low, high = np.percentile(paired, [2.5, 97.5])
print(f"95% interval of the reduction: {low:.1f}% to {high:.1f}%")

# %% [markdown] tags=["lesson"]
# The study computes the same things, a batch at a time.
# Its interval differs a little, since it makes its own random draws and widens them slightly for small samples.

# %% tags=["lesson"]
quick = {"corpus": "ko-constitution", "include_morphological": False}
small = compression.run(candidate=ours, baselines=[tekken], **quick).results
against = small["comparisons"]["tekken"]

assert (
    small["metrics"]["tekken"]["ko-constitution"]["fertility"] == by_hand["tekken, tokens per word"]
)
assert np.isclose(against["macro_reduction_percent"], by_hand["reduction, %"])
assert np.allclose(against["interval"], [low, high], atol=0.2)

# %% [markdown] tags=["lesson"]
# ### Break it: forget the pairing
#
# Now let each tokenizer draw its own lines. A draw that happens to get long lines then looks like a bad tokenizer, so we expect a much wider spread.

# %% tags=["lesson"]
unpaired = bootstrap(counts.ours.to_numpy(), counts.tekken.to_numpy(), paired=False)

figure, axes = plt.subplots(figsize=(4.6, 2.6), layout="constrained")
for name, results in {"unpaired": unpaired, "paired": paired}.items():
    start, end = np.percentile(results, [2.5, 97.5])
    print(f"{name}: {start:.1f}% to {end:.1f}%")
    axes.hist(results, bins=np.arange(20, 55, 0.5), alpha=0.8, label=name)
axes.set(xlabel="reduction (%)", ylabel="draws")
axes.legend()
plt.show()

# %% [markdown] tags=["lesson"]
# The paired draws form a narrow peak and the unpaired ones a low, wide hill around the same centre.
# With a gate of 35%, the first would give a clear pass, and the second no decision at all.
#
# ### Break it again: throw the text away
#
# Here is a tokenizer that knows one word, and turns every other into `[UNK]`, the *unknown token*. It should score a perfect fertility of 1.

# %% tags=["lesson"]
import tokenizers

one_word = tokenizers.Tokenizer(tokenizers.models.WordLevel({"[UNK]": 0, "국민": 1}, "[UNK]"))
one_word.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
cheat = korlab.load_tokenizer(one_word)

print(f"reduction: {reduction(cheat.count(law), counts.tekken):.1f}%")
print("decoded:", cheat.decode(cheat.encode([sentence])[0]))
print("verdict:", compression.run(candidate=cheat, baselines=[tekken], **quick).verdict.status)

# %% [markdown] tags=["lesson"]
# It beats korlab-128k by far, and nothing of the sentence is left.
# So the study also decodes every text. A candidate must be *lossless*: its tokens give the text back, exactly or in Unicode's composed form.

# %% [markdown] tags=["lesson"]
# ### From counts to a bill
#
# A product has several kinds of text, called *domains*, and pays for their sum. So give each domain its share of the traffic as a weight.
#
# > *rate* = Σ weight · 1,000 · tokens / characters
#
# Say that 90% of our characters are Korean law and 10% are Russian interface text.

# %% tags=["lesson"]
traffic = {"ko-constitution": 0.9, "ru-interface": 0.1}
corpus_of = korlab.load_corpus(list(traffic))


def per_1000(tokenizer, domain):
    texts = list(corpus_of[domain])
    return 1000 * tokenizer.count(texts).sum() / sum(map(len, texts))


rates = pd.DataFrame({t.name: {d: per_1000(t, d) for d in traffic} for t in (ours, tekken)})
rates.loc["traffic"] = pd.Series(traffic) @ rates
rates["reduction, %"] = 100 * (1 - rates["korlab-128k"] / rates["tekken"])

mixed = quick | {"corpus": list(traffic), "weights": traffic, "limit_per_domain": 0}
ranked = compression.run(candidate=ours, baselines=[tekken], **mixed).results["ranking"]
assert all(np.isclose(row["tokens_per_1000"], rates[row["name"]]["traffic"]) for row in ranked)
rates.round(1)

# %% [markdown] tags=["lesson"]
# The plain mean of the two domains' reductions is far below zero, and yet the bill falls.
# That mean asks whether a tokenizer is good everywhere, and is the default gate. With `weights`, the gate asks what you would pay.
#
# ### The recorded result
#
# The same method, on four validation sets of the Korean benchmark KLUE. The [findings](../book/findings.md#korean-compression) add other corpora.

# %% tags=["lesson"]
show.reductions(display.recorded("compression-klue"))

# %% [markdown]
# ## The run
#
# From here on, everything follows the [parameters](../book/reference/parameters.md#compression), and the [metrics](../book/reference/metrics.md#compression) define each figure.
#
# ### Which tokenizer, at what cost?

# %% tags=["remove-stderr"]
report = compression.run(**dict(settings))
show.ranking(report)

# %%
show.ranking_plot(report)

# %% [markdown]
# A tokenizer is *ahead of the next* if its lead survives resampling the same texts for both, even where their own intervals overlap. That takes 20 different texts in each domain.
# A *lossy* one drops some text, so it looks shorter than it is.
#
# ### What was read?

# %%
display.what_was_read(report) + show.domains(report)

# %% [markdown]
# ### How many tokens?
#
# Each *domain* is one kind of text, such as one file.
# Tokens per word says how finely a tokenizer cuts it; lower is shorter.

# %%
show.counts(report)

# %% [markdown]
# Read the column *lossless* first: it is the share of texts that decode back. A tokenizer under 100% looks shorter than it is.
#
# ### Is the saving real?
#
# The candidate passes only if the whole 95% interval of its reduction reaches the *gate*, the least saving that you accept.

# %%
show.reduction_plot(report)

# %% [markdown]
# An interval right of the dashed line is a pass, and one left of it is a fail.
# One that crosses the line is undecided, and more text would narrow it.
# The interval covers the choice of texts, not the choice of domains: the grey ticks show how much that matters.

# %%
show.reductions(report) + show.weakest_domain(report)

# %% [markdown]
# ### Where does the candidate do worst?
#
# A mean hides the texts that a tokenizer handles badly.
# If such texts share something that your product sees much of, such as digits or another script, measure that as a domain of its own.

# %%
show.worst_texts(report)

# %% [markdown]
# ### What does decomposed input cost?
#
# Unicode can write 한 as one character (NFC) or as its three letters (NFD), which file names from macOS often use.
# A tokenizer that composes its input has a ratio of 1. A low ratio with many unknown tokens means that text was dropped.

# %%
show.nfd(report)

# %% [markdown]
# ### Korean beside English
#
# JupyterLab's interface exists in both languages, so it prices the same meaning twice, whatever the corpus is.
# A ratio above 1 is a surcharge on Korean. Check the English column too, since a vocabulary can buy its Korean by giving up English.

# %%
show.parallel(report)

# %% [markdown]
# ### For reference: morphemes and speed
#
# OKT and MeCab-ko cut Korean words into *morphemes*, their smallest meaningful parts.
# They have no fixed vocabulary and cannot give the text back, so they never enter the gate.

# %% tags=["nbval-ignore-output"]
show.morphemes(report)

# %% [markdown]
# Speed depends on the machine. Each figure times the counting pass itself; `repeats` gives a median of further passes.

# %% tags=["nbval-ignore-output"]
show.timings(report)

# %% [markdown] tags=["answer"]
# ## The answer

# %% tags=["answer"]
display.answer(report) + display.signature(report)

# %% [markdown]
# ## Limits
#
# - Fewer tokens does not by itself mean a better model. Only training one shows that.
# - A larger vocabulary compresses better and costs more embedding parameters. The gate ignores size.
# - The result holds for text like this corpus. A candidate trained on similar text has a head start.
# - The interval treats different texts as independent, except the turns of one conversation. Sentences from a few long documents are not: name their document in `group_field`.
#
# ## On your own text
#
# ```bash
# korlab run compression -p candidate tokenizer.json -p baselines tekken -p corpus texts.csv --check
# ```
#
# To rank on your own mix and prices, follow the [guide](../book/guides/traffic.md). If no tokenizer passes, [train one](training.ipynb).

# %% [markdown] tags=["lesson"]
# ## Exercises
#
# 1. Make `reduction` the mean of each line's own reduction. Which lines gain weight, and which way does the figure move?
# 2. Draw runs of 20 neighbouring lines in `bootstrap`, as if each run were a document. How much wider does the interval get?
# 3. Give the cheat a vocabulary of the 1,000 commonest words. Does it still win, and on what share of lines is it lossless?
