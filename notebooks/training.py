# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What does training a tokenizer on your text save?
#
# When no existing tokenizer passes the [compression](compression.ipynb) gate, you can make one.
# Train a new vocabulary if you will train a model from scratch.
# If you already have a model, set `base` to extend its vocabulary and keep every old id.
#
# Either way, the saving counts only on text that the tokenizer has not seen.

# %% tags=["parameters", "hide-input"]
corpus = [
    "ko-constitution",
    "ko-bills",
    "ko-interface",
    "ko-commands",
    "en-interface",
]  # A corpus spec: a file, folder, glob, klue, hf:ID, a built-in name, or a list or mapping
vocab_size = 4000  # Entries of a new tokenizer, special tokens included
multiword_percent = 25  # The share of those entries that may cross spaces; 0 keeps words apart
alphabets = []  # Letters that get a token even if the corpus lacks them: hangul, cyrillic, emoji
reserved_tokens = 0  # Spare special tokens, beside those for begin, end and padding
split = ""  # How text is cut first: llama3, o200k, qwen2, superbpe or a pattern; by default our own
special_tokens = []  # Further special tokens, such as those of a chat template
chat_template = ""  # A chat template: its Jinja text, or the path of a .jinja file
blocklist = []  # Patterns that no learned token may contain
template_tokens = None  # For phrases, count a run of so many tokens only once; 8 with a split, else 0, which is off
base = ""  # A tokenizer to extend, instead of training a new one
new_tokens = 2000  # Tokens to add to the base
characters_only = False  # Add only the characters that the base lacks
exclude = []  # Evaluation corpora; training text that copies or overlaps them is dropped
weights = {}  # How much a domain's texts count, as in {chat: 2, news: 0.5}; by default 1
holdout_percent = 10  # The share of texts kept out of training, on which gains are measured
min_documents = 5  # Different texts in which a multi-word or added token must occur
memory_gib = 8  # The memory to stay under; a corpus that needs more is sampled
baselines = ["tekken"]  # Other tokenizers to measure on the held-out texts
hidden_size = 2048  # The model's width, to price the vocabulary in embedding parameters
text_field = ""  # The field that holds the text; by default that of a known layout
header = None  # Whether tables have a header: true, false, or the names of the columns if not
domain_field = ""  # A field whose values split a file into domains
roles = []  # In chat logs, whose turns count; by default everyone's
encoding = "utf-8-sig"  # The encoding of text files, such as cp949, cp1251 or utf-16
normalize = ""  # A Unicode form to apply first: NFC, NFD, NFKC or NFKD; by default none
limit_per_domain = 0  # Texts to sample from each domain; 0 is all
stop_after = 0  # Read only the first records of each source, not a random sample; 0 is all
seed = 0  # The seed of every random choice
include_examples = True  # Quote the input's text in the report and the page
output_dir = "korlab-out/training"  # The folder for report.json and the run's other files

# %%
from korlab import display, training
from korlab.training import views as show

settings = training.Parameters.gather(globals())

# %% [markdown] tags=["lesson"]
# ## The lesson
#
# *Byte-pair encoding* (BPE) has one rule, applied again and again:
#
# > Find the pair of neighbouring tokens that occurs most often, and make it one token.
#
# Each such step is a *merge*. We train on every other line of the Korean constitution, and keep the rest aside.
# To keep the tokens readable we start from characters, where a real tokenizer starts from bytes. `▁` stands for the space before a word.

# %% tags=["lesson"]
from collections import Counter
from itertools import pairwise

import matplotlib.pyplot as plt
import pandas as pd
import tokenizers
from matplotlib_inline.backend_inline import set_matplotlib_formats

import korlab

set_matplotlib_formats("retina")
law = [" ".join(line.split()) for line in korlab.load_corpus("ko-constitution")["ko-constitution"]]
seen, unseen = law[0::2], law[1::2]


def words_of(lines):
    return [list("▁" + word) for line in lines for word in line.split()]


words_of(seen[40:41])[:4]

# %% [markdown] tags=["lesson"]
# ### Merge by merge
#
# The whole method is two functions. One applies a merge to a list of tokens, and the other chooses the merges.


# %% tags=["lesson"]
def merge(tokens, pair):
    """Join every occurrence of the pair, from the left."""
    merged = []
    for token in tokens:
        if merged and (merged[-1], token) == pair:
            merged[-1] += token
        else:
            merged.append(token)
    return merged


def learn(units, count):
    """Return the merges, each with how often it occurred, and the units after them all."""
    merges = {}
    for _ in range(count):
        pairs = Counter(pair for unit in units for pair in pairwise(unit))
        best, occurrences = pairs.most_common(1)[0]
        merges[best] = occurrences
        units = [merge(unit, best) for unit in units]
    return merges, units


merges, _ = learn(words_of(seen), 8)
pd.DataFrame(
    [[*pair, count] for pair, count in merges.items()], columns=["left", "right", "occurrences"]
)

# %% [markdown] tags=["lesson"]
# The first merges are the starts of common words and the endings of sentences, and later ones build on earlier ones.
#
# `korlab.training.extend` continues the merges of any BPE tokenizer. Given one that knows only these characters, it should learn the same eight tokens.

# %% tags=["lesson"]
alphabet = sorted({letter for word in words_of(seen) for letter in word})
letters_only = tokenizers.Tokenizer(
    tokenizers.models.BPE({c: i for i, c in enumerate(alphabet)}, [])
)
letters_only.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()

texts = korlab.Corpus.from_texts(seen)
grown = training.extend(letters_only, texts, 8, holdout_percent=0, min_documents=1)
learned = {grown.token_bytes(len(alphabet) + n).decode().replace(" ", "▁") for n in range(8)}
assert learned == {left + right for left, right in merges}

# %% [markdown] tags=["lesson"]
# ### Merges across spaces
#
# Our units were words, so no token can hold two. Most tokenizers stop there.
# SuperBPE proposed to lift that rule late in training: after some merges, make each whole line a unit and go on.


# %% tags=["lesson"]
def encode(line, merges):
    tokens = list("▁" + line.replace(" ", "▁"))
    for pair in merges:
        if "".join(pair) in "".join(tokens):  # only to save time
            tokens = merge(tokens, pair)
    return tokens


in_words, _ = learn(words_of(seen), 200)
across, _ = learn([encode(line, in_words) for line in seen], 12)
print(*("".join(pair) for pair in across if "▁" in "".join(pair).strip("▁")), sep="\n")

# %% [markdown] tags=["lesson"]
# These are the stock phrases of a statute, such as 수 있다 ("may"). Each now costs one token.
#
# ### Break it: measure on the training text
#
# A tokenizer's compression is its text's bytes over its tokens; higher is shorter.
# Let merges cross spaces from the start, and measure as they add up, both on the lines that we trained on and on those that we kept aside.


# %% tags=["lesson"]
def bytes_per_token(lines, merges):
    return sum(len(line.encode()) for line in lines) / sum(
        len(encode(line, merges)) for line in lines
    )


many = list(learn([encode(line, []) for line in seen], 1600)[0])
curve = pd.DataFrame(
    {
        count: {
            "training text": bytes_per_token(seen, many[:count]),
            "held-out text": bytes_per_token(unseen, many[:count]),
        }
        for count in (0, 200, 400, 800, 1200, 1600)
    }
).T.rename_axis("merges")
curve.round(2)

# %% tags=["lesson"]
curve.plot(figsize=(4.6, 2.8), marker="o", ylabel="bytes per token")
plt.tight_layout()
plt.show()

# %% [markdown] tags=["lesson"]
# On the training text the line keeps climbing, while on held-out text it levels off.
# The late merges spell out single lines that will never come again, so a figure from the training text can be made as good as you like.
#
# ### The recorded result
#
# Qwen's tokenizer, extended on Korean Wikipedia and film reviews, and measured on held-out texts. The [findings](../book/findings.md#extending-qwen) show smaller extensions too.

# %% tags=["lesson"]
show.gains(display.recorded("training-qwen"))

# %% [markdown]
# ## The run
#
# From here on, everything follows the [parameters](../book/reference/parameters.md#training), and the [metrics](../book/reference/metrics.md#training) define each figure.
#
# ### What was read?

# %% tags=["remove-stderr"]
report = training.run(**dict(settings))
display.what_was_read(report)

# %% [markdown]
# ### What was held out?
#
# We first drop every text that copies or overlaps a corpus named in `exclude`.
# Then we keep a share of the rest out of training, with all copies of a text on the same side. Every gain below is measured on those *held-out* texts.

# %%
show.texts(report)

# %% [markdown]
# ### Merges
#
# A new tokenizer starts from the 256 bytes and grows in stages: whole characters, parts of words, then merges that may cross spaces.
# An extension continues from the base's last merge.
# A dot stands for a space, raised digits for some of a character's bytes, and `<EC>` for a byte that is no character yet.

# %%
show.merges(report)

# %% [markdown]
# ### What does size buy?
#
# Each step to the right about doubles the entries that were learned.
# So a line can bend upward while each single entry buys less, and the sentence under the plot gives both figures.

# %%
show.curve_plot(report)

# %%
show.curve_in_words(report)

# %% [markdown]
# ### What do multi-word merges add?
#
# We compare with a vocabulary of the same size that spends its last entries on rarer words instead.
# A merge of that last stage may cross a space, but many still build single words. The [vocabulary](vocabulary.ipynb) chapter counts the tokens that do hold a space.

# %%
show.multiword(report)

# %% [markdown]
# **Fewer tokens need not make a better model.** In the [pretraining chapter](pretraining.ipynb#the-recorded-result), very small models with the default `multiword_percent` of 25 needed 3.9% more bits per byte on Korean news and 2.9% more on Russian news than with 0, for the same compute.
# Take 0 if the model's quality matters most to you. If the cost of serving does, test your share with that chapter, as near to your real size as you can afford.

# %% [markdown]
# ### What does size cost?
#
# Each entry is a row of the model's *embedding* matrix, and another in its output layer unless the two are tied.
# A token that rarely occurs also gets little training, though a small held-out set overstates how many are rare.

# %%
show.cost(report)

# %% [markdown]
# ### Beside other tokenizers
#
# Held-out text comes from the same sources as the training text, so this is the best case.
# Run the [compression](compression.ipynb) chapter on other text before you rely on it.

# %%
show.gains(report)

# %% [markdown]
# ### Does the vocabulary leak?
#
# A vocabulary is published with its model, and it quotes the corpus.
# A multi-word or added token must therefore occur in `min_documents` different texts.
# That does not stop a name or an address that many texts share, so read the longest tokens. If one is private, remove it from the corpus and train again.

# %%
show.longest(report)

# %% [markdown] tags=["answer"]
# ## The answer

# %% tags=["answer"]
display.answer(report) + display.signature(report)

# %% [markdown]
# ## Limits
#
# - Fewer tokens does not by itself mean a better model, and added tokens need further training before a model can use them.
# - Single-word tokens of a new tokenizer are not held to `min_documents`.
# - A corpus that needs more than `memory_gib` is [sampled](../book/reference/speed.md#memory).
#
# Merges across spaces follow Liu and others, [SuperBPE: Space Travel for Language Models](https://superbpe.github.io), arXiv 2503.13423.
#
# ## On your own text
#
# ```bash
# korlab run training -p corpus texts.csv -p vocab_size 32000 -p baselines tekken
# korlab run training -p corpus texts.csv -p base tekken -p new_tokens 8000
# ```
#
# The model folder is `tokenizer` in the output folder, and `AutoTokenizer.from_pretrained` opens it.
# After an extension, `new_tokens.jsonl` there gives each new token's old ids, and the [adaptation chapter](adaptation.ipynb) gives a model its rows.
# A [guide](../book/guides/vocabulary.md) goes on to splits that other runtimes have, blocklists, pruning and export.

# %% [markdown] tags=["lesson"]
# ## Exercises
#
# 1. Count each pair once per line in `learn`, however often it occurs there. What happens to the gap between the two curves?
# 2. Stop learning when the best pair occurs fewer than three times. How many merges is that, and how much held-out compression do you give up?
# 3. Spend 400 merges in three ways: all inside words, all across spaces, and half of each. Which is shortest on the held-out lines?
