# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is this a vocabulary that a team would pretrain on?
#
# A tokenizer can be short and still be bad. It may spend entries on junk from its training text, lack emoji, or have tokens that make a model stumble at the end of a prompt.
#
# Once a model is trained, its vocabulary cannot be mended. This chapter reads every entry first.

# %% tags=["parameters", "hide-input"]
tokenizer = "korlab-128k"  # The tokenizer on trial: an alias, hub id, folder or file
alternatives = [
    "korlab-128k-v2",
    "tekken",
]  # Others to show beside it; they do not affect the verdict
corpus = [
    "ko-constitution",
    "ko-bills",
    "en-interface",
]  # A corpus spec: a file, folder, glob, klue, hf:ID, a built-in name, or a list or mapping
max_unreachable_percent = 1  # Fail if more of the entries are not given by their own text
max_markup_tokens = 20  # Fail if more entries hold what extracting text from pages leaves behind
max_boilerplate_tokens = 20  # Fail if more entries are phrases so long that they suggest a template
max_tokens_per_emoji = 3  # Fail if common emoji take more tokens on average
max_prefix_break_percent = None  # Fail if more of the word ends lie inside a token
max_unused_percent = None  # Fail if the corpus leaves more of the entries unused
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
output_dir = "korlab-out/vocabulary"  # The folder for report.json and the run's other files

# %%
import korlab
from korlab import display, vocabulary
from korlab.vocabulary import views as show

settings = vocabulary.Parameters.gather(globals())

# %% [markdown] tags=["lesson"]
# ## The lesson
#
# ### Read the entries
#
# A byte-level vocabulary is a list of byte strings, so most questions about it are one line each.
# We take [korlab-128k](../book/korlab-128k.md). An entry is *partial* if it is not whole UTF-8, and *multi-word* if it has a space between two non-spaces.

# %% tags=["lesson", "remove-stderr"]
import re

import pandas as pd

ours = korlab.load_tokenizer("korlab-128k")
entries = [ours.token_bytes(i) for i in range(ours.vocab_size) if i not in ours.special_tokens]
texts = [data.decode(errors="ignore") for data in entries]

by_hand = {
    "partial_character": sum(t.encode() != data for t, data in zip(texts, entries, strict=True)),
    "multiword": sum(bool(re.search(r"\S \S", text)) for text in texts),
    "formula_": sum("formula_" in text for text in texts),
}
pd.Series(by_hand).to_frame("entries")

# %% [markdown] tags=["lesson"]
# `formula_` is what a Wikipedia extractor writes in place of an equation. No user will type it, yet each of those entries costs a row of the model.
#
# ### Break it: stop in the middle of a token
#
# A model learns from whole texts, and is then asked to continue *prompts*. That works if the prompt's tokens are the first tokens of the whole text.
# Here they are not.

# %% tags=["lesson"]
whole, prompt = "They met in the morning.", "They met in"
display.strips(
    {"whole": ours.pieces(whole), "prompt": ours.pieces(prompt)}, "A text and its start."
)

# %% [markdown] tags=["lesson"]
# In training, the prompt's last token was hardly ever followed by “the”, since those words would have made one longer token. So the model now avoids the likeliest word.
#
# > *prefix break* = the share of word ends at which the tokens so far are no prefix of the whole text's
#
# We count that on the Korean constitution, by encoding every line up to each of its word ends.


# %% tags=["lesson"]
def prefix_breaks(tokenizer, lines):
    broken = []
    for line, ids in zip(lines, tokenizer.encode(lines).tolist(), strict=True):
        starts = [line[: end.start()] for end in re.finditer(r"(?<=\S)\s", line)]
        broken += [so_far != ids[: len(so_far)] for so_far in tokenizer.encode(starts).tolist()]
    return 100 * sum(broken) / len(broken)


law = list(korlab.load_corpus("ko-constitution")["ko-constitution"])
tekken = korlab.load_tokenizer("tekken")
breaks = {t.name: prefix_breaks(t, law) for t in (ours, tekken)}

found = vocabulary.run(tokenizer=ours, alternatives=[tekken], corpus="ko-constitution").results
for name, share in breaks.items():
    assert abs(found["tokenizers"][name]["prefix_break_percent"] - share) < 1e-9
for kind in ("partial_character", "multiword"):
    assert found["tokenizers"]["korlab-128k"][kind] == by_hand[kind]
pd.Series(breaks).round(1).to_frame("word ends that break, %")

# %% [markdown] tags=["lesson"]
# Tekken has no multi-word tokens, so on these lines it never breaks. korlab gets the same figures faster, by asking whether a token lies across the word end.
#
# ### The remedy: token healing
#
# Take the prompt's last token back, and let the model choose among the tokens that *start with* what was taken back.
# The text of the prompt is kept, and the model may now pick the token that it saw in training.


# %% tags=["lesson"]
def heal(tokenizer, prompt):
    """Return the ids to feed to the model, and the ids that it may generate first."""
    *kept, last = tokenizer.encode([prompt])[0].tolist()
    taken_back = tokenizer.token_bytes(last)
    allowed = [i for i, data in tokenizer.bytes_by_id().items() if data.startswith(taken_back)]
    return kept, allowed


kept, allowed = heal(ours, prompt)
in_training = ours.encode([whole])[0].tolist()
assert in_training[: len(kept)] == kept and in_training[len(kept)] in allowed
print(f"{len(allowed):,} tokens are allowed, among them {ours.decode([in_training[len(kept)]])!r}")

# %% [markdown] tags=["lesson"]
# In `transformers` that is `generate(..., token_healing=True, tokenizer=...)`. It looks one token back, which mends most breaks but not all.
#
# ### The recorded result
#
# Five vocabularies, on the same news in Korean, Russian and English. The [findings](../book/findings.md#vocabularies) add their prompt boundaries.

# %% tags=["lesson"]
show.overview(display.recorded("vocabulary-ntrex"))

# %% [markdown]
# ## The run
#
# From here on, everything follows the [parameters](../book/reference/parameters.md#vocabulary), and the [metrics](../book/reference/metrics.md#vocabulary) define each figure.
#
# ### What are the entries?
#
# An entry is *unreachable* if its own text gives other tokens, so a model may never be trained on it.
# The row *with a space inside* counts tokens that span words. That is fewer than training's `multiword_percent`, which says how many merges *may* cross a space.
# *Markup* is what extracting text from pages leaves behind, and *boilerplate* a phrase so long that it probably comes from a template.

# %% tags=["remove-stderr"]
report = vocabulary.run(**dict(settings))
show.overview(report)

# %% [markdown]
# A small corpus leaves most of any vocabulary unused, so compare that row only between the columns.
# The file `vocabulary.parquet` beside the report has every entry, with these marks and its uses.

# %%
show.examples(report)

# %%
show.scripts(report)

# %% [markdown]
# ### Does each letter have a token of its own?
#
# A letter or syllable without one is written in bytes or becomes the unknown token, unless a longer token happens to hold it. The 2,350 common Hangul syllables, those of the standard KS X 1001, make up nearly all Korean text.
# The rows that end in “in the corpus” count the different letters of your own text by script, so they serve for any language. An uncased tokenizer has no capitals, by design.

# %%
show.letters(report)

# %% [markdown]
# ### How are numbers, code and emoji cut?
#
# Digits in even groups help arithmetic, and one token per level of indentation keeps code short. Raised digits mark the bytes of a character that was split.

# %%
show.cuts(report)

# %% [markdown]
# ### Where does a prompt break?
#
# A prompt that stops inside a token is one that the model never saw. The higher this share, the more a model needs *token healing*: taking the last token back, and letting it choose among those that start the same way.
#
# A chat prompt usually stops at the end of a word, which breaks only tokens that span words. Autocompletion may stop at any character, and then every vocabulary breaks often, as the last column shows.

# %%
show.boundaries(report)

# %% [markdown]
# ### Do cuts follow Korean morphemes?
#
# A *morpheme* is a word's smallest meaningful part, such as a stem or a particle. A tokenizer that cuts less often can have a higher share and still miss most boundaries, so read both columns.

# %%
show.morphemes(report)

# %% [markdown]
# ### What was read?

# %%
display.what_was_read(report)

# %% [markdown] tags=["answer"]
# ## The answer

# %% tags=["answer"]
display.answer(report) + display.signature(report)

# %% [markdown]
# ## Limits
#
# - Markup and boilerplate are found by simple rules. Read the examples: junk of another kind passes, and a long phrase may be a good one.
# - Nothing here looks for slurs or private names.
# - A vocabulary that passes may still train a poor model.
#
# ## On your own tokenizer
#
# ```bash
# korlab run vocabulary -p tokenizer my-model/ -p corpus texts.csv --check
# ```
#
# To mend what it finds, [train or prune one](../book/guides/vocabulary.md).

# %% [markdown] tags=["lesson"]
# ## Exercises
#
# 1. Count prefix breaks after every character, not only at word ends. Does your figure for Tekken agree with the study's `character_break_percent`?
# 2. Make `heal` take two tokens back. On what share of the constitution's breaks does that help where one did not?
# 3. Write your own rule for junk, such as entries with an unmatched bracket. What does it find in Tekken?
