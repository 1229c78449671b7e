# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What does a changed tokenizer cost the model?
#
# A tokenizer that saves two thirds of the tokens is easy to train. But a model knows only the tokens that it was trained with.
# Give it new ones, and it is faster and worse.
#
# This chapter gives a model another tokenizer, repairs what it can, and measures the rest in two ways: how well the model predicts text, and what it writes. It needs the extra `torch`.

# %% tags=["parameters", "hide-input"]
model = "HuggingFaceTB/SmolLM2-135M-Instruct"  # A hub id or a folder
tokenizer = ""  # The tokenizer to give it; by default its own, extended on the corpus
corpus = "ko-constitution"  # A corpus spec: a file, folder, glob, klue, hf:ID, a built-in name, or a list or mapping
evaluate = "en-interface"  # Other text to measure, such as the old languages
replay = "en-interface"  # Text of the old languages to mix into the learning
replay_percent = 25  # The share of replay in what the model learns from
new_tokens = 500  # Tokens to add, if no tokenizer is given
characters_only = False  # Add only the characters that the model's tokenizer lacks
min_documents = 5  # Different texts in which an added token must occur
init = "auto"  # How new rows start: fitted, mean or random; auto is fitted where it can be
fit_tokens = 8000  # Tokens that the model reads for init fitted
steps = 0  # Steps of warm-up
whole_model = False  # Warm up every weight, not only the new rows
learning_rate = None  # By default 0.004 for new input rows, 0.00005 for the whole model
batch_size = 4  # Sequences in a step, on each device
sequence_length = 128  # Tokens in a sequence that the model learns from
shuffle_texts = False  # Fill each sequence with texts in random order, not in sorted order
learn_ends = False  # Put the end token between texts, and learn to predict it
checkpoint_dir = ""  # Where a stopped run keeps its state; by default korlab's cache
holdout_percent = 10  # The share of the corpus that is kept for measuring
scored_kib = 8  # KiB of whole texts to score in each domain, and 20 texts at least; 0 is all
context_length = 512  # The most tokens that a model sees at once while it is scored
prompts = []  # Your own prompts for both models, besides those from the domains
replies = 20  # Prompts from each domain that both models reply to; 0 leaves their writing unjudged
reply_bytes = 64  # The UTF-8 bytes at which a reply is cut off
max_regression_percent = 2  # Fail if any domain's bits per byte rise by more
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
output_dir = "korlab-out/adaptation"  # The folder for report.json and the run's other files

# %%
from korlab import adaptation, display
from korlab.adaptation import views as show

settings = adaptation.Parameters.gather(globals())

# %% [markdown] tags=["lesson"]
# ## The lesson
#
# ### Fewer tokens
#
# SmolLM2 was trained on English, and spells Korean in bytes. We add 200 tokens from the Korean constitution, and keep a few lines aside.

# %% tags=["lesson", "remove-stderr"]
import math
import re
import unicodedata

import pandas as pd
import torch
import transformers

import korlab

name = "HuggingFaceTB/SmolLM2-135M-Instruct"
law = list(korlab.load_corpus("ko-constitution")["ko-constitution"])
held = [line for line in law if 25 < len(line) < 40][::16]
seen = korlab.Corpus.from_texts([line for line in law if line not in held])

old = korlab.load_tokenizer(name)
new = korlab.training.extend(old, seen, 200, holdout_percent=0)
display.strips({"before": old.pieces(held[0]), "after": new.pieces(held[0])}, "One held-out line.")

# %% [markdown] tags=["lesson"]
# ### Bits per byte
#
# A language model gives each next token a probability *p*, and so needs −log₂ *p* bits for it. Loss per token cannot compare two tokenizers, since their tokens differ in size. The text's bytes stay the same.
#
# > *bits per byte* = the bits of all tokens / the UTF-8 bytes of the text
#
# The model has two tables with a row per token. The *input* row is what it reads. The *output* row, multiplied with the last *hidden state*, is the token's score.

# %% tags=["lesson", "remove-stderr", "nbval-ignore-output"]
net = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32").requires_grad_(False)
table = net.get_input_embeddings().weight  # SmolLM2 uses it for output too


def states(cutter, lines, inputs):
    """Return the hidden state before each token, and that token."""
    rows = [torch.tensor([old.special_ids["bos"], *ids]) for ids in cutter.encode(lines).tolist()]
    hidden = [net.model(inputs_embeds=inputs[row[None, :-1]]).last_hidden_state[0] for row in rows]
    return torch.cat(hidden), torch.cat([row[1:] for row in rows])


def bits_per_byte(lines, hidden, tokens, outputs):
    nats = torch.nn.functional.cross_entropy(hidden @ outputs.T, tokens, reduction="sum")
    return nats.item() / math.log(2) / len("".join(lines).encode())


korean = {"the base": bits_per_byte(held, *states(old, held, table), table)}
print(f"The base needs {korean['the base']:.2f} bits per byte.")

# %% [markdown] tags=["lesson"]
# ### Rows for the new tokens
#
# The plainest start is a random row, with the mean and the spread of the old ones. A better one is the mean of the old tokens that the new one replaces, its *pieces*.
# We expect both to be worse than the base, which could at least spell.


# %% tags=["lesson", "nbval-ignore-output"]
def pieces(index):
    """Return the old ids of a new token."""
    spelling = new.backend.engine.id_to_token(index)
    return [piece.id for piece in old.backend.engine.model.tokenize(spelling)]


torch.manual_seed(0)
added = range(old.vocab_size, new.vocab_size)
random = torch.cat([table, table.mean(0) + table.std(0) * torch.randn(len(added), table.shape[1])])
mean = torch.cat([table, torch.stack([table[pieces(index)].mean(0) for index in added])])

held_states = states(new, held, mean)  # these depend only on the input rows
korean["random"] = bits_per_byte(held, *states(new, held, random), random)
korean["mean of the pieces"] = bits_per_byte(held, *held_states, mean)
pd.Series(korean).round(2).to_frame("bits per byte")

# %% [markdown] tags=["lesson"]
# The study measures the same, from the folder that it saves. That holds the model's own 16-bit numbers, so it agrees to about three digits.

# %% tags=["lesson", "remove-stderr"]
lines = korlab.Corpus.from_texts({"held": held})
few = korlab.Corpus.from_texts({"few": ["대한민국헌법"]})  # init mean learns from no text
small = adaptation.run(
    model=name, tokenizer=new, corpus=few, evaluate=lines, replay="", init="mean", reply_bytes=30
)

cost = small.results["bits_per_byte"]["held"]
assert math.isclose(cost["before"], korean["the base"], rel_tol=1e-4)
assert math.isclose(cost["after"], korean["mean of the pieces"], rel_tol=2e-3)
assert korean["the base"] < korean["mean of the pieces"]

# %% [markdown] tags=["lesson"]
# ### Fit the output rows
#
# Most of the damage is on the output side: the model does not know when to *say* a new token.
# That can be learned without training the model. Read some text once, keep the hidden states, and fit only the new output rows to them. It is a logistic regression.


# %% tags=["lesson", "nbval-ignore-output"]
def fitted(hidden, tokens):
    """Return an output table whose new rows predict `tokens`."""
    rest = (hidden @ table.T).logsumexp(1, keepdim=True)  # all old tokens, as one class
    classes = (tokens - old.vocab_size + 1).clamp(min=0)
    rows = mean[old.vocab_size :].clone().requires_grad_()
    optimizer = torch.optim.Adam([rows], lr=0.002)
    for _ in range(60):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(torch.cat([rest, hidden @ rows.T], 1), classes).backward()
        optimizer.step()
    return torch.cat([table, rows.detach()])


in_korean = states(new, list(seen["texts"])[::16], mean)
alone = fitted(*in_korean)
korean["fitted"] = bits_per_byte(held, *held_states, alone)

assert korean["the base"] < korean["fitted"] < korean["mean of the pieces"]
pd.Series(korean).round(2).to_frame("bits per byte")

# %% [markdown] tags=["lesson"]
# That wins back about three quarters of what the mean lost, from 3.80 to 3.06 bits per byte against the base's 2.85. The price is a second table, since input and output rows now differ.
#
# ### Break it: look only at Korean
#
# The fit never saw a place where a Korean token would be wrong. So measure English, whose tokens did not change at all.
# Then mix some English states into the fit, which is called *replay*.

# %% tags=["lesson", "nbval-ignore-output"]
messages = [text for text in korlab.load_corpus("en-interface")["en-interface"] if len(text) > 60]
english, in_english = messages[:4], states(new, messages[4:20], mean)
mixed = fitted(*map(torch.cat, zip(in_korean, in_english, strict=True)))
korean["with replay"] = bits_per_byte(held, *held_states, mixed)

assert new.encode(english).tolist() == old.encode(english).tolist()
english_states = states(old, english, table)  # so they serve for every output table
outputs = {"the base": table, "fitted": alone, "with replay": mixed}
both = pd.DataFrame(
    {"Korean": korean[method], "English": bits_per_byte(english, *english_states, rows)}
    for method, rows in outputs.items()
).set_axis(list(outputs))
assert both.English["fitted"] > both.English["with replay"] > both.English["the base"]
both.round(2)

# %% [markdown] tags=["lesson"]
# English has become worse, because the new rows take probability from its words, and replay wins some of that back. No count of tokens would have shown it, which is why the study gates every domain.
#
# Its method `fitted` is this regression with two additions. Each state is also shown other tokens that follow the same token anywhere in the corpus, and the rows are penalized for growing.
#
# ### Read what it writes
#
# Bits per byte is measured on text that people wrote, where each wrong guess is corrected at the next token. A model that writes must go on from its own guesses, so one bad token can lead to the next.
# That is why the study also lets both models reply, with their likeliest token at each step. These are the replies of the small run above, whose new rows are means. Each is cut off at 30 bytes.

# %% tags=["lesson", "nbval-ignore-output"]
written = small.results["replies"]["held"]
display.table(written["examples"], "The first 30 bytes of each model's reply.")

# %% [markdown] tags=["lesson"]
# Nobody can read thousands of replies, so we count three flaws that need no Korean. A reply is *broken* if it holds `�`, which stands for bytes that are no character. It *loops* if four or more bytes stand three times in a row. It *leaves the script* if at most half of its letters are Hangul.


# %% tags=["lesson", "nbval-ignore-output"]
def flaws(reply):
    is_hangul = ["HANGUL" in unicodedata.name(c, "") for c in reply if c.isalpha()]
    return {
        "broken": "\N{REPLACEMENT CHARACTER}" in reply,
        "loops": bool(re.search(rb"(?s)(.{4,})\1\1", reply.encode())),
        "leaves_script": sum(is_hangul) <= len(is_hangul) / 2,
    }


by_hand = {
    side: 100 * pd.DataFrame(flaws(example[side]) for example in written["examples"]).mean()
    for side in ("before", "after")
}
for side, shares in by_hand.items():
    for flaw, share in shares.items():
        assert math.isclose(share, written["shares"][flaw][f"{side}_percent"])
pd.DataFrame(by_hand).round().rename_axis(columns="% of the replies")

# %% [markdown] tags=["lesson"]
# The study's shares are the same. A small base model has flaws of its own, so the study compares the two prompt by prompt, and fails the new one only if it is [clearly worse](../book/reference/metrics.md#replies).
# That takes at least seven prompts, and these are six. A run asks 20 in each domain by default.
#
# ### The recorded result
#
# SmolLM2 with 2,000 tokens from Korean Wikipedia, fitted and then warmed up on two cores. The [findings](../book/findings.md#adapting-a-model) say what it means.

# %% tags=["lesson"]
recorded = display.recorded("adaptation-smollm2")
show.costs(recorded) + show.replies(recorded)

# %% [markdown]
# ## The run
#
# From here on, everything follows the [parameters](../book/reference/parameters.md#adaptation), and the [metrics](../book/reference/metrics.md#adaptation) define each figure.
#
# ### What was read?
#
# The model learns from `corpus` and `replay`. It is scored on held-out texts of the corpus and on `evaluate`, and never learns from a text that is scored. To be quick, the default run learns from very little, so expect a poor model and a `fail`. It first says what it will do, and roughly how long that takes.

# %% tags=["remove-stderr"]
report = adaptation.run(**dict(settings))
display.what_was_read(report)

# %% [markdown]
# ### What changed in the model?
#
# A token that both tokenizers have keeps its rows, bit for bit, unless the whole model is warmed up.

# %%
show.rows(report)

# %% [markdown]
# ### What did it cost?
#
# Both models score the same bytes after the same context. Fewer *bits per byte* means that a model expects the text better.
# An encoder is scored on the same masked words instead. The column `bytes` says how much text each figure rests on.

# %% tags=["nbval-ignore-output"]
show.costs(report)

# %% [markdown]
# ### The warm-up
#
# With `steps`, the new rows go on learning inside the model. If a curve is still falling at its end, more steps will help.

# %%
show.curve(report)

# %% [markdown]
# ### How does it write?
#
# Both models reply to the same prompts, through the chat template if there is one. Compare each domain's two rows: the flaws should not rise, and the share that stops by itself should not fall.
# Then read some replies, since one can have none of these flaws and still make no sense.

# %% tags=["nbval-ignore-output"]
show.replies(report) + show.continuations(report)

# %% [markdown] tags=["answer"]
# ## The answer

# %% tags=["answer", "nbval-ignore-output"]
display.answer(report) + display.signature(report)

# %% [markdown]
# ## Limits
#
# - Bits per byte says how well a model expects plain text, and the replies show gross damage. Neither says that the model still follows instructions.
# - Twenty replies of 64 bytes are a quick look. Few replies stop within that room, so raise `replies` and `reply_bytes` before you ship.
# - Held-out texts are as close to the training text as text can be, and flatter the new model. The default corpus is one law. Put text of another origin in `evaluate`.
# - A tokenizer that you pass may have been trained on the scored texts, and then saves more tokens here than elsewhere.
# - The model is held in float32, at four bytes for each parameter, and sixteen if the whole of it is warmed up.
#
# ## On your own model
#
# ```bash
# korlab run adaptation -p model my-model -p corpus korean.jsonl -p new_tokens 2000 \
#   -p replay english.jsonl -p evaluate english-test.jsonl -p fit_tokens 100000 -p steps 200 \
#   -p replies 100 -p reply_bytes 300 --check
# ```
#
# `transformers` loads the folder `model` in the output folder. If the run is stopped, the same command goes on from its last checkpoint.
# A GPU is used if there is one; the recipe `adapt-gpu` is a starting point, and has not been run.
# Guides take [a chat model](../book/guides/korean.md) and [an encoder](../book/guides/repair.md) through the whole job.

# %% [markdown] tags=["lesson"]
# ## Exercises
#
# 1. Use the mean rows for input and the random ones for output, then the other way round. Which side does more of the damage?
# 2. Start each input row as the token's last piece, and not as the mean. Is that better before the fit, and after it?
# 3. Fit for 600 steps instead of 60. What happens on the lines that were fitted, and on the held-out ones?
# 4. Give the small run `init="random"`. Which of the three flaws grows most?
