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
# You want to serve Korean users with a model that was trained on English. It spends about three [tokens](../book/glossary.md#token) on each Korean syllable, so its replies are slow and its context fills quickly.
# Adding Korean tokens to its tokenizer takes seconds, and can save two thirds of those tokens. But the model has never seen the new tokens, so it gets worse, and not only in Korean.
#
# In this chapter you will learn how to give a model embeddings for new tokens, and how to measure the damage that remains. There are three measures: how well the model predicts text that people wrote, how often its own replies are visibly broken, and whether it still reads its prompt.
# The run at the end makes a smaller change that is nearly always safe: it gives an encoder the characters that its tokenizer lacks.
#
# > **To run this notebook**, install korlab from a clone of its repository with `pip install ".[jupyter,torch]"`. Open the file with `jupyter lab adaptation.ipynb`; if you do not have it, `korlab copy adaptation` writes it. Shift+Enter runs one cell, and *Run → Run All Cells* runs them all. It is a chapter of the korlab book: in the clone, `make book` builds it as `_build/html/notebooks/adaptation.html`, and `book/glossary.md` explains its terms.

# %%
from korlab import adaptation, display

show = adaptation.views

# %% [markdown] tags=["lesson"]
# ## The lesson
#
# ### Add tokens
#
# Our *base model*, the one that we start from, is SmolLM2 with 135 million parameters. Its tokenizer is [byte-level](../book/glossary.md#byte-level): where it has no token for a character, it falls back on the character's [UTF-8](../book/glossary.md#utf-8) bytes. A Korean syllable has three bytes.
#
# We add 200 tokens that are frequent in the Korean constitution. Six of its lines are [held out](../book/glossary.md#held-out-text), which means that nothing learns from them, so that we can use them for measuring. `holdout_percent=0` stops `extend` from setting aside more.

# %% tags=["lesson", "remove-stderr"]
import json
import math
import re
import tempfile
from pathlib import Path

import torch
import transformers
from torch.nn.functional import cross_entropy

import korlab

name = "HuggingFaceTB/SmolLM2-135M-Instruct"
law = list(korlab.load_corpus("ko-constitution")["ko-constitution"])
held_out = [line for line in law if 25 < len(line) < 40][::16]
training_lines = [line for line in law if line not in held_out]

old = korlab.load_tokenizer(name)
new = korlab.training.extend(old, korlab.Corpus.from_texts(training_lines), 200, holdout_percent=0)

phrase = "주권은 국민에게 있고"
display.strips(
    {"old tokenizer": old.pieces(phrase), "new tokenizer": new.pieces(phrase)},
    "Part of a held-out line: “sovereignty resides in the people”.",
)

# %% [markdown] tags=["lesson"]
# A raised digit marks part of a character: `국¹` is the first byte of 국. A dot marks a space. The old tokenizer needs six tokens for 국민 (“the people”), and the new one has a single token for it. Syllables that are rarer in the constitution, such as 주, are still written in bytes.
#
# ### Measure in bits per byte
#
# A language model gives a probability *p* to each next token of a text. Its loss on that token is −log₂ *p* bits, so a probability of 1/4 costs 2 bits, and one of 1/16 costs 4.
#
# The usual measure is the mean loss per token. That cannot compare two tokenizers, because a longer token holds more text and is harder to guess. The text's length in bytes is the same for both, so we divide by that instead. The result is called [bits per byte](../book/glossary.md#bits-per-byte), and lower is better.
#
# > bits per byte = the sum of all tokens' losses in bits / the UTF-8 bytes of the text
#
# Here is a made-up case for the word 국민, which has 6 bytes.
#
# | | Base model | Adapted model |
# | --- | --- | --- |
# | Tokens | 6 | 1 |
# | Probability of each | 1/4 | 1/32,768 |
# | Bits | 6 × 2 = 12 | 1 × 15 = 15 |
# | Bits per byte | 12 / 6 = 2.0 | 15 / 6 = 2.5 |
#
# The adapted model needs 2.5 / 2.0 − 1 = **25% more bits**. This change is the chapter's main figure. By default, korlab fails a model that needs over 2% more bits.
#
# To get real probabilities, we need to look inside the model. It uses two [embedding matrices](../book/glossary.md#embedding-matrix), each with one row for every token:
#
# 1. The *input* matrix turns each token of the text into a vector.
# 2. The model's layers turn those vectors into a [hidden state](../book/glossary.md#hidden-state) at each position, a vector that sums up the text so far.
# 3. The dot product of that hidden state with a token's row in the *output* matrix is the token's score, or logit. A softmax turns the scores of all tokens into the probabilities of coming next.
#
# SmolLM2 uses the same matrix for input and output. The function `read` does the first two steps with any input matrix that we give it.

# %% tags=["lesson", "remove-stderr"]
network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
network.requires_grad_(False)
base_matrix = network.get_input_embeddings().weight


def read(rows_of_ids, input_matrix):
    """Return the hidden state before each token, and the tokens themselves."""
    hidden, tokens = [], []
    for ids in rows_of_ids.tolist():
        vectors = input_matrix[[old.special_ids["bos"], *ids[:-1]]]  # a start token comes first
        hidden.append(network.model(inputs_embeds=vectors[None]).last_hidden_state[0])
        tokens += ids
    return torch.cat(hidden), torch.tensor(tokens)


# %% [markdown] tags=["lesson"]
# The next function does the third step with any output matrix, and applies the formula. PyTorch's `cross_entropy` uses the natural logarithm, so we divide by ln 2 to get bits.


# %% tags=["lesson", "nbval-ignore-output"]
def bits_per_byte(lines, states, output_matrix):
    """Return the bits per byte of some lines, given what `read` returned for them."""
    hidden, tokens = states
    loss = cross_entropy(hidden @ output_matrix.T, tokens, reduction="sum")
    return loss.item() / math.log(2) / len("".join(lines).encode())


base_states = read(old.encode(held_out), base_matrix)
korean = {"base model": bits_per_byte(held_out, base_states, base_matrix)}
print(f"Base model: {korean['base model']:.2f} bits per byte")

# %% [markdown] tags=["lesson"]
# That is the base model's figure on the six held-out lines. We want the adapted model to come as close to it as possible.
#
# ### Give the new tokens rows
#
# Each of the 200 new tokens needs a row in both matrices. The simplest choice is a random row, drawn with the mean and the standard deviation of the old rows.

# %% tags=["lesson"]
torch.manual_seed(0)
noise = torch.randn(new.vocab_size - old.vocab_size, base_matrix.shape[1])
random_rows = base_matrix.mean(0) + base_matrix.std(0) * noise
random_matrix = torch.cat([base_matrix, random_rows])

# %% [markdown] tags=["lesson"]
# A better choice uses what the model already knows. The new token 국 replaces the three old tokens `국¹`, `국²` and `국³`, which we call its *pieces*, so we can start it as the mean of their rows.
# When an extended tokenizer is saved, the file `new_tokens.jsonl` lists each new token's pieces.

# %% tags=["lesson", "remove-stderr"]
with tempfile.TemporaryDirectory() as folder:
    new.save(folder)
    listing = Path(folder, "new_tokens.jsonl").read_bytes().splitlines()

pieces = [json.loads(line)["base_ids"] for line in listing]
mean_rows = torch.stack([base_matrix[ids].mean(0) for ids in pieces])
mean_matrix = torch.cat([base_matrix, mean_rows])

# %% [markdown] tags=["lesson"]
# Now we measure both choices on the held-out lines, with the same matrix for input and output. We expect both to be worse than the base model, which could at least spell Korean byte by byte.


# %% tags=["lesson", "nbval-ignore-output"]
def against_base(figures, caption, digits=2):
    """Return a table of bits per byte, with each figure's change from the base model's."""
    rows = [
        {
            "model": label,
            "bits per byte": display.number(bits, f".{digits}f"),
            "change": display.percent(100 * (bits / figures["base model"] - 1)),
        }
        for label, bits in figures.items()
    ]
    return display.table(rows, caption)


random_states = read(new.encode(held_out), random_matrix)
mean_states = read(new.encode(held_out), mean_matrix)
korean["random rows"] = bits_per_byte(held_out, random_states, random_matrix)
korean["mean rows"] = bits_per_byte(held_out, mean_states, mean_matrix)

assert korean["base model"] < korean["mean rows"] < korean["random rows"]
against_base(korean, "The six held-out Korean lines. Lower is better.")

# %% [markdown] tags=["lesson"]
# Random rows more than double the loss. The mean of the pieces is much better, but still needs a third more bits than the base model.
#
# ### Check it against korlab
#
# `adaptation.run` does all of this in one call, and `init="mean"` chooses the mean rows. Means need no training text, so `corpus` is a placeholder and `replay` is empty. The call also has both models write 30 bytes for each line, which we read further down. A report quotes text that we pass in only with `include_examples`.
# The last two lines check korlab's figures against ours. For the adapted model they agree only to about three digits, because korlab scores the model as it was saved, with its weights rounded to 16 bits.

# %% tags=["lesson", "remove-stderr"]
small_run = adaptation.run(
    model=name,
    tokenizer=new,
    init="mean",
    corpus=korlab.Corpus.from_texts({"unused": ["대한민국헌법"]}),  # the mean needs no text
    evaluate=korlab.Corpus.from_texts({"held out": held_out}),
    replay="",
    reply_bytes=30,
    include_examples=True,
)

measured = small_run.results["bits_per_byte"]["held out"]
assert math.isclose(measured["before"], korean["base model"], rel_tol=1e-4)
assert math.isclose(measured["after"], korean["mean rows"], rel_tol=2e-3)

# %% [markdown] tags=["lesson"]
# ### Fit the output rows
#
# Much of the loss comes from the output rows: the model does not know *when* a new token comes next. We can teach it that without training its layers.
# We let the model read some Korean once, and keep each hidden state together with the token that followed it. Finding the output rows that best predict those tokens is then a logistic regression.
#
# The old rows stay fixed, so all the old tokens can count as one class, whose probability is the sum of theirs. `logsumexp` gives the score of that class, and we compute it only once. That leaves 201 classes: “any old token”, and each of the 200 new ones.


# %% tags=["lesson"]
def training_examples(lines):
    """Return each position's hidden state, its score for "any old token", and its true class."""
    hidden, tokens = read(new.encode(lines), mean_matrix)
    old_score = (hidden @ base_matrix.T).logsumexp(1, keepdim=True)
    classes = (tokens - old.vocab_size + 1).clamp(min=0)  # every old token becomes class 0
    return hidden, old_score, classes


def regression_loss(new_rows, examples):
    """Return the mean loss, in nats, of predicting each position's class."""
    hidden, old_score, classes = examples
    scores = torch.cat([old_score, hidden @ new_rows.T], dim=1)
    return cross_entropy(scores, classes)


# %% [markdown] tags=["lesson"]
# The fit starts from the mean rows, and improves them with 60 steps of gradient descent on 22 of the training lines. The input rows stay the means, so the hidden states do not change.


# %% tags=["lesson", "nbval-ignore-output"]
def fit(examples, iterations=60):
    """Return an output matrix whose new rows are fitted to the examples."""
    new_rows = mean_rows.clone().requires_grad_()
    optimizer = torch.optim.Adam([new_rows], lr=0.002)
    for _ in range(iterations):
        optimizer.zero_grad()
        regression_loss(new_rows, examples).backward()
        optimizer.step()
    return torch.cat([base_matrix, new_rows.detach()])


korean_examples = training_examples(training_lines[::16])
fitted_matrix = fit(korean_examples)
korean["fitted rows"] = bits_per_byte(held_out, mean_states, fitted_matrix)

assert korean["base model"] < korean["fitted rows"] < korean["mean rows"]
against_base(korean, "The same lines, now also with fitted output rows.")

# %% [markdown] tags=["lesson"]
# The mean rows had added 0.95 bits per byte to the base model's 2.85. After the fit, 0.21 of that remains, so the fit removed about three quarters of the damage.
# It has a price in memory: the input and output rows now differ, so the model needs two matrices where it had one.
#
# ### Break it: measure another language
#
# English text has exactly the same tokens as before, so you might expect the model to predict it exactly as before. But the new tokens now compete in every softmax, and their rows were fitted only on Korean, so the model never learned that they are unlikely in English.
#
# The remedy is to mix some English into the fit. Showing a model its old languages again while it learns a new one is called *replay*. We fit once more with 16 English messages added, and measure on four others.

# %% tags=["lesson", "nbval-ignore-output"]
messages = [text for text in korlab.load_corpus("en-interface")["en-interface"] if len(text) > 60]
english_lines, replay_lines = messages[:4], messages[4:20]
assert new.encode(english_lines).tolist() == old.encode(english_lines).tolist()

english_examples = training_examples(replay_lines)
both_examples = [torch.cat(pair) for pair in zip(korean_examples, english_examples, strict=True)]
replay_matrix = fit(both_examples)

english_states = read(old.encode(english_lines), base_matrix)
english = {
    "base model": bits_per_byte(english_lines, english_states, base_matrix),
    "fitted rows": bits_per_byte(english_lines, english_states, fitted_matrix),
    "with replay": bits_per_byte(english_lines, english_states, replay_matrix),
}

assert english["base model"] < english["with replay"] < english["fitted rows"]
against_base(english, "Four English messages, whose tokens did not change.", digits=3)

# %% [markdown] tags=["lesson"]
# The fit on Korean alone made English 1.4% worse, and replay brought that down to 0.6%.
# A count of tokens would not have shown this loss. That is why korlab scores each [domain](../book/glossary.md#domain), a named set of texts such as one language, and fails the model if any one of them gets too much worse.
#
# korlab's `init="fitted"` is this regression, with replay and two additions. First, it gives each position more than one target to learn from. Where the model has just read 국민, the targets are drawn from all the tokens that follow 국민 anywhere in the training text. Second, it penalizes large values in the rows, so that a rare token's row cannot memorize the few places where it occurred.
#
# ### Read what the model writes
#
# When we measure bits per byte, the model always continues from the correct text, however bad its last guess was. When it writes, it continues from its own guesses, and one bad token can lead to the next. So a model can look fine in bits per byte and still write nonsense.
#
# For that reason korlab also has both models reply to the same prompts, choosing the likeliest token at each step. The prompts are the openings of the scored texts. Here are the replies from our small run, whose new rows are means.

# %% tags=["lesson", "nbval-ignore-output"]
written = small_run.results["replies"]["held out"]
display.table(
    written["examples"], "The first 30 bytes that the model wrote, before and after the change."
)

# %% [markdown] tags=["lesson"]
# The base model mostly repeats the prompt, but it does so in Korean. The adapted model answers every Korean prompt in English.
#
# Nobody can read thousands of replies, so korlab counts three flaws that a program can detect without knowing the language:
#
# - A reply is *broken* if it contains `�`, the sign for bytes that do not form a character.
# - It *loops* if a run of four or more bytes occurs three times in a row.
# - It *leaves the script* if at most half of its letters are in the prompt's writing system, which here is Hangul.


# %% tags=["lesson"]
def is_broken(reply):
    return "\N{REPLACEMENT CHARACTER}" in reply


def loops(reply):
    return re.search(rb"(.{4,})\1\1", reply.encode(), re.DOTALL) is not None


def leaves_script(reply):
    letters = [character for character in reply if character.isalpha()]
    hangul = [letter for letter in letters if "가" <= letter <= "힣"]  # the syllables
    return len(hangul) <= len(letters) / 2


assert is_broken("조명을 \ufffd 줘")
assert loops("켜 줘 켜 줘 켜 줘 켜")
assert leaves_script("I'm sorry, 네")

# %% [markdown] tags=["lesson"]
# We count each flaw in both models' replies, and check that korlab reports the same shares.

# %% tags=["lesson", "nbval-ignore-output"]
detectors = {"broken": is_broken, "loops": loops, "leaves_script": leaves_script}
flaw_rows = []
for flaw, has_flaw in detectors.items():
    row = {"flaw": flaw.replace("_", " ")}
    for side in ("before", "after"):
        flagged = [has_flaw(example[side]) for example in written["examples"]]
        share = 100 * sum(flagged) / len(flagged)
        assert math.isclose(share, written["shares"][flaw][f"{side}_percent"])
        row[side] = display.percent(share, 0)
    flaw_rows.append(row)

display.table(flaw_rows, "The share of the six replies that have each flaw.")

# %% [markdown] tags=["lesson"]
# No reply is broken or loops, but all six of the adapted model's replies leave the script.
#
# A small base model has flaws of its own, so korlab compares the two models prompt by prompt. Take one flaw. Let *w* be the number of prompts on which only the adapted model has it, and *b* the number on which only the base model has it. The adapted model writes *clearly worse*, and fails, if
#
# > *w* − *b* > 2.5 × √(*w* + *b*)
#
# This is McNemar's test: between two equally good models, chance gives so large a difference less than once in 100 times. For leaving the script, *w* is 6 and *b* is 0, and 6 is just short of 2.5 × √6 = 6.1. Six prompts are too few to fail any model, so a run uses 20 for each domain by default.
# korlab makes this test five times: for each of the three flaws, for being *flawed*, which means having at least one of them, and for not stopping. A reply *stops* if the model ends it before korlab cuts it off.
#
# A model that is not clearly worse need not be as good. With 20 prompts, *w* = 6 and *b* = 0 would not fail it, although 30% of its replies got worse. So a pass needs evidence too: in all five tests, the 95% [confidence interval](../book/glossary.md#confidence-interval) of (*w* − *b*) / prompts must end at 20% or below. If it reaches higher, the verdict is `undecided`. With 20 replies that are all as good as the base model's, it ends at 13%.
#
# ### Check that it still reads its prompt
#
# A chat model spends much of its time copying: a name from the question, or a figure from a document. It can lose that skill and still write well-formed text, and neither measure so far would show it.
# So we put a passage in the prompt, and measure the bits that the model needs to write the same passage again on the next line. A model that reads its prompt needs far fewer than for unseen text.


# %% tags=["lesson", "nbval-ignore-output"]
def bits_to_repeat(tokenizer, input_matrix, output_matrix):
    """Return the bits per byte of each held-out line, when it has just been shown."""
    hidden, tokens = [], []
    for line in held_out:
        shown, again = tokenizer.encode([line + "\n", line]).tolist()
        vectors = input_matrix[[old.special_ids["bos"], *shown, *again[:-1]]]
        states = network.model(inputs_embeds=vectors[None]).last_hidden_state[0]
        hidden.append(states[len(shown) :])  # only the second copy is scored
        tokens += again
    return bits_per_byte(held_out, (torch.cat(hidden), torch.tensor(tokens)), output_matrix)


repeating = {
    "base model": bits_to_repeat(old, base_matrix, base_matrix),
    "mean rows": bits_to_repeat(new, mean_matrix, mean_matrix),
    "fitted rows": bits_to_repeat(new, mean_matrix, fitted_matrix),
}
measured = small_run.results["repeating"]["held out"]
assert math.isclose(measured["before"], repeating["base model"], rel_tol=1e-3)
assert math.isclose(measured["after"], repeating["mean rows"], rel_tol=1e-2)
against_base(repeating, "Repeating a held-out line that stands in the prompt. Lower is better.")

# %% [markdown] tags=["lesson"]
# The base model needs 0.33 bits per byte to repeat a line, where the unseen line cost it 2.85. With either kind of new rows it needs about 2, so seeing the line hardly helps it. The fitted rows had looked almost as good as the base model on unseen text.
# korlab lets this figure rise by a tenth of what the base model needs for unseen text. Here that allows 0.33 + 2.85 / 10, or about 0.6 bits per byte, so both would fail.
#
# ### The recorded result
#
# Fitting the rows is not enough, even with far more text than the lesson used. In a [recorded run](../book/glossary.md#recorded-run) that fitted them on 150,000 tokens, SmolLM2 needed only 3.6% more bits on Korean news, yet 81% of its replies there were flawed.
#
# What works is a *warm-up*, a short run of ordinary training, in which the model's layers learn too. So that it does not forget how to chat, it also learns from the base model's own replies: korlab lets the base answer about 300 prompts in Korean and English, drops the flawed replies, and trains on the rest in the new tokens.
#
# We gave SmolLM2 300 tokens from Korean Wikipedia, with mean rows, and recorded three separate runs: without training, with 48,000 tokens of it and with 96,000. Each was judged on held-out Wikipedia, and on Korean and English news (NTREX). The plot shows every check against the base model.

# %% tags=["lesson"]
runs = {size: display.recorded(f"adaptation-chat-{size}k") for size in (0, 48, 96)}


def checks(results, domain):
    """Return how far the adapted model is from its base on each check, and any fixed limit."""
    unseen, repeated = results["bits_per_byte"][domain], results["repeating"][domain]
    extra = 100 * (repeated["after"] - repeated["before"]) / unseen["before"]
    shares = results["replies"][domain]["shares"]
    points = {sign: own["after_percent"] - own["before_percent"] for sign, own in shares.items()}
    return {
        "Bits on unseen text, change in %": (unseen["change_percent"], 2),
        "Bits to repeat a passage, change*": (extra, 10),
        "Broken replies, change in points": (points["broken"], None),
        "Replies with any flaw, change in points": (points["flawed"], None),
        "Replies that stop, change in points": (points["stops"], None),
    }


caption = "Each check against the tokens trained on. The base model is at 0. Dashes mark a limit."
caption += " *In percent of the bits that the base needs for unseen text."
with display.plot(caption, height=9.5, rows=5) as picture:
    for domain in runs[96].results["bits_per_byte"]:
        by_run = [checks(run.results, domain) for run in runs.values()]
        for axes, (title, (_, limit)) in zip(picture.axes, by_run[0].items(), strict=True):
            axes.plot(list(runs), [own[title][0] for own in by_run], "o-", label=domain)
            if limit:  # replies have none, since they are compared prompt by prompt
                axes.axhline(limit, color="black", linestyle="--", linewidth=0.8)
            axes.set(title=title, xticks=list(runs))
    picture.axes[0].legend()
    picture.axes[-1].set(xlabel="thousands of tokens trained on")

assert [run.verdict.status for run in runs.values()] == ["fail", "fail", "pass"]
picture

# %% [markdown] tags=["lesson"]
# After 48,000 tokens the model can copy from its prompt, but it still needs 8 to 10% more bits for Korean, and 11% of its Korean replies have broken characters. After 96,000 tokens it passes. Here are that run's figures. The interval shows how much a change could differ on another sample of such texts.

# %% tags=["lesson"]
show.costs(runs[96]) + show.repeating(runs[96]) + show.replies(runs[96])

# %% [markdown] tags=["lesson"]
# Korean takes 47% fewer tokens, the model predicts and repeats it as well as before, and no flaw is clearly more common in its replies. It is not the same model, though. Over twice as many of its replies stop within 160 bytes, in English too, so it has become terser.
# The [findings](../book/findings.md#adapting-a-model) give the time that each run took, and say what this pass does not show.

# %% [markdown]
# ## The run
#
# The run gives `model` a new tokenizer, makes rows for the new tokens, saves the result, and compares it with the original model. It first prints its steps and roughly how long they will take.
# To use your own model and text, edit the [parameters](../book/reference/parameters.md#adaptation) below, or pass `-p NAME VALUE` to `korlab run adaptation`. By default, it gives multilingual BERT the Korean syllables that it lacks. That model is an [encoder](../book/glossary.md#encoder), so it writes nothing, and texts that it could read before keep their tokens. Expect a `pass`.

# %% tags=["parameters", "hide-input"]
model = "google-bert/bert-base-multilingual-cased"  # A hub id or a folder
tokenizer = ""  # The tokenizer to give it; by default its own, extended on the corpus
corpus = "ko-commands"  # A corpus spec: a file, folder, glob, klue, hf:ID, a built-in name, or a list or mapping
evaluate = "en-interface"  # Other text to measure, such as the old languages
replay = "en-interface"  # Text of the old languages to mix into the learning
replay_percent = 25  # The share of replay in what the model learns from
new_tokens = 500  # Tokens to add, if no tokenizer is given; the default grows as in training
characters_only = None  # Add only the characters that it lacks; by default so for an encoder
min_documents = 5  # Different texts in which an added token must occur
init = "auto"  # How new rows start: fitted, mean or random; auto is fitted where it can be
fit_tokens = 8000  # Tokens that the model reads for init fitted
steps = 0  # Steps of warm-up
whole_model = False  # Warm up the model's layers too, not only the new rows
replay_replies = None  # A chat model's own replies that whole_model learns from; by default one per two sequences
learning_rate = None  # By default 0.004 for new input rows, or 0.00005 for whole_model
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
include_examples = None  # Quote your text in the report and page; by default only built-in text
output_dir = "korlab-out/adaptation"  # The folder for report.json and the run's other files

# %%
settings = adaptation.Parameters.gather(globals())

# %% [markdown]
# ### What was read?
#
# The new rows are learned from the [corpus](../book/glossary.md#corpus), and from `replay`, which is text in the languages that the model must not forget. Both models are scored on a held-out part of the corpus and on `evaluate`. Nothing is learned from a text that is scored, even if `replay` contains it too.
# Check below that the counts are the ones that you meant to give. The first texts are shown too if they are built in, or if you set `include_examples` to true.

# %% tags=["remove-stderr"]
report = adaptation.run(**dict(settings))
display.what_was_read(report)

# %% [markdown]
# ### What changed in the model?
#
# Each token has a row in the model's input and output embedding matrices. A token that both tokenizers have keeps its rows exactly.
# Look at the number of parameters. If the model used one matrix for input and output, fitting the new rows gives it a second one.

# %%
show.rows(report)

# %% [markdown]
# ### How well does it predict text?
#
# *Bits per byte* is a model's loss on a text, divided by the text's length in bytes. Both models score the same bytes after the same context, so a positive change means that the adapted model predicts the text worse.
# An encoder such as BERT does not predict the next token, so both versions of it fill in the same masked words instead.
#
# Weigh each domain's change against the tokens that it saves. A wide interval means that too little text was scored. The column `out of` counts the texts that were available. If some went unscored, raise `scored_kib`; otherwise give more text. The [metrics page](../book/reference/metrics.md#adaptation) defines every figure.

# %% tags=["nbval-ignore-output"]
show.costs(report)

# %% [markdown]
# ### Did the warm-up help?
#
# If you set `steps`, the new rows get a *warm-up* of that many training steps, and with `whole_model` the layers do too. A plot shows how each domain's bits per byte change during it. If a curve is still falling at its end, more steps will help.

# %%
show.curve(report)

# %% [markdown]
# ### Does it still read its prompt?
#
# A generator is shown a passage, and scored on writing it again. Its figure may rise by a tenth of the last column, which is what the base model needs for text that it has not seen.

# %% tags=["nbval-ignore-output"]
show.repeating(report)

# %% [markdown]
# ### How does it write?
#
# Both models reply to the same prompts, through the chat template if the model has one. In each domain, compare the row `before` with the row `after`. The shares of flawed replies should not rise, and the share that stops by itself should not fall.
# The second table shows the gain in speed: a model with longer tokens writes more bytes per second. Then read the sample replies, because a reply can have none of these flaws and still make no sense. They quote your text, so with your own corpus they are shown only if you set `include_examples` to true.

# %% tags=["nbval-ignore-output"]
show.replies(report) + show.continuations(report)

# %% [markdown] tags=["answer"]
# ## The answer

# %% tags=["answer", "nbval-ignore-output"]
display.answer(report) + display.signature(report)

# %% [markdown]
# The [verdict](../book/glossary.md#verdict) is `fail` if, in any domain, the adapted model writes clearly worse, it reads its prompt worse, its bits per byte rise by more than `max_regression_percent`, or its tokenizer loses text that the old one could represent.
# It is `undecided` if the run saw too little to rule that out: some domain has under 20 scored texts, an interval that reaches over its limit, or too few replies to show that no more than 20% of them got worse. Otherwise it is `pass`.
#
# ## Limits
#
# - Bits per byte measures how well a model predicts plain text, and the replies and the repeated passages reveal gross damage. None of them shows that the model still follows instructions.
# - An encoder's pass says that it is no worse on the words that it could read before. The rows of its new characters mean nothing until you fine-tune it.
# - The default of 20 replies of 64 bytes is only a quick look, and few replies end within so little room. Raise `replies` and `reply_bytes` before you ship a model.
# - Held-out texts come from the same source as the training text, so they can flatter the adapted model. Put text from another source in `evaluate`.
# - If you pass your own `tokenizer` and it was trained on the scored texts, it saves more tokens here than it will on new text.
# - The model is held in float32. That takes four bytes of memory for each parameter, or sixteen with `whole_model`.
#
# ## On your own model
#
# For an encoder, `korlab run adaptation -p model my-encoder -p corpus korean.jsonl` adds the characters that it lacks.
# For a chat model, `-f adapt-chat` loads the settings of the recorded run that passed. This command adds 300 tokens, warms the whole model up on 96,000 tokens, and judges 100 replies in each domain. With `--check`, it exits with an error unless the model passes.
#
# ```bash
# korlab run adaptation -f adapt-chat -p model my-model -p corpus korean.jsonl -p new_tokens 300 \
#   -p replay english.jsonl -p evaluate english-test.jsonl --check
# ```
#
# The adapted model is saved as `model` in the output folder, and loads with `transformers`. If the run is interrupted, the same command resumes from its last [checkpoint](../book/glossary.md#checkpoint).
# A GPU is used if there is one. The option `-f adapt-gpu` loads settings for a long run on a GPU, but we have not tried them.
# Two guides go through the whole job, one for [a chat model](../book/guides/korean.md) and one for [an encoder](../book/guides/repair.md).

# %% [markdown] tags=["lesson"]
# ## What we found
#
# - Models with different tokenizers can be compared by bits per byte: the total loss on a text, divided by its length in bytes.
# - The starting values of the new rows matter. On our Korean lines, random rows cost 111% more bits than the base model, the mean of the pieces 33% more, and fitted output rows 7% more.
# - New tokens also harm languages that never use them, because they take probability from the old tokens. Replay reduces that harm.
# - A model can predict unseen text almost as well as before, and yet be unable to copy from its prompt.
# - A small rise in bits per byte can hide a ruined model, so read what it writes.
# - A chat model can learn new tokens if its layers are trained too, on plain text and on its own earlier replies. With 300 Korean tokens, SmolLM2 passed after 96,000 tokens of training, and not after 48,000.

# %% [markdown] tags=["lesson"]
# ## Exercises

# %% [markdown] tags=["lesson"]
# ### Exercise 1
#
# Use the mean rows for input and the random rows for output, and then the other way round. On which side do random rows do more damage?

# %% [markdown] tags=["lesson", "solution"]
# #### Solution

# %% [markdown] tags=["lesson", "solution"]
# The hidden states depend only on the input matrix, and we already have them for both kinds of rows. So we only need to pair each set of states with the other output matrix.

# %% tags=["lesson", "solution", "nbval-ignore-output"]
mixtures = {
    "base model": korean["base model"],
    "mean on both sides": korean["mean rows"],
    "random input": bits_per_byte(held_out, random_states, mean_matrix),
    "random output": bits_per_byte(held_out, mean_states, random_matrix),
}

assert mixtures["mean on both sides"] < mixtures["random input"] < mixtures["random output"]
against_base(mixtures, "The held-out Korean lines, with random rows on one side.")

# %% [markdown] tags=["lesson", "solution"]
# Random rows do more damage on the output side, where they cost 104% more bits than the base model, against 84% on the input side. But either side alone does most of the damage of both together (111%), so both matrices need a good start.

# %% [markdown] tags=["lesson"]
# ### Exercise 2
#
# Start each new input row as a copy of the row of the token's last piece, and keep the mean rows for output. Is that better than the mean for input?

# %% [markdown] tags=["lesson", "solution"]
# #### Solution

# %% [markdown] tags=["lesson", "solution"]
# The idea is plausible, since the last piece is what the base model had just read when it predicted the next token. A new input matrix changes the hidden states, so the model must read the lines again.

# %% tags=["lesson", "solution", "nbval-ignore-output"]
last_pieces = [ids[-1] for ids in pieces]
last_piece_matrix = torch.cat([base_matrix, base_matrix[last_pieces]])
last_piece_states = read(new.encode(held_out), last_piece_matrix)
starts = {
    "base model": korean["base model"],
    "mean of the pieces": korean["mean rows"],
    "last piece": bits_per_byte(held_out, last_piece_states, mean_matrix),
}

assert starts["mean of the pieces"] < starts["last piece"]
print(f"Different last pieces: {len(set(last_pieces))}")
against_base(starts, "The held-out Korean lines, with two kinds of input rows.")

# %% [markdown] tags=["lesson", "solution"]
# It is worse: 47% more bits than the base model, where the mean costs 33% more. The last piece is usually just the last byte of a syllable, which many syllables share. So the 200 new tokens get only 50 different rows, and the model cannot tell those with the same row apart.

# %% [markdown] tags=["lesson"]
# ### Exercise 3
#
# Fit the output rows for 180 steps instead of 60. What happens to the loss on the lines that were fitted, and on the held-out lines?

# %% [markdown] tags=["lesson", "solution"]
# #### Solution

# %% [markdown] tags=["lesson", "solution"]
# For the fitted lines we take the regression's own loss, in bits per token. For the held-out lines we measure bits per byte as before.

# %% tags=["lesson", "solution", "nbval-ignore-output"]
matrices = {60: fitted_matrix, 180: fit(korean_examples, iterations=180)}
fit_rows = []
for iterations, matrix in matrices.items():
    loss = regression_loss(matrix[old.vocab_size :], korean_examples)
    fit_rows.append(
        {
            "steps": iterations,
            "fitted lines, bits per token": loss.item() / math.log(2),
            "held-out lines, bits per byte": bits_per_byte(held_out, mean_states, matrix),
        }
    )

shorter, longer = fit_rows
assert longer["fitted lines, bits per token"] < shorter["fitted lines, bits per token"]
assert longer["held-out lines, bits per byte"] > shorter["held-out lines, bits per byte"]
display.table(fit_rows, "The loss after a shorter and a longer fit. Lower is better.")

# %% [markdown] tags=["lesson", "solution"]
# The longer fit predicts its own lines better and the held-out lines worse, which is overfitting. The 200 rows hold 115,200 numbers, and the 22 lines have fewer than 1,000 tokens to fit them on. This is why korlab adds more targets and penalizes large values in the rows.

# %% [markdown] tags=["lesson"]
# ### Exercise 4
#
# Out of 20 prompts, only the adapted model loops on 9, and only the base model loops on 2. Does the adapted model write clearly worse? Would it with five times as many prompts and the same proportions?

# %% [markdown] tags=["lesson", "solution"]
# #### Solution

# %% [markdown] tags=["lesson", "solution"]
# We put the counts into the rule from the lesson: the difference *w* − *b*, called the *lead* below, must exceed 2.5 × √(*w* + *b*).

# %% tags=["lesson", "solution"]
test_rows = []
for count, worse, better in [(20, 9, 2), (100, 45, 10)]:
    needed = 2.5 * math.sqrt(worse + better)
    test_rows.append({"prompts": count, "lead": worse - better, "must exceed": needed})

few, many = test_rows
assert few["lead"] < few["must exceed"]
assert many["lead"] > many["must exceed"]
display.table(test_rows, "The adapted model's lead in looping replies, in prompts.")

# %% [markdown] tags=["lesson", "solution"]
# With 20 prompts, the lead of 7 could be chance, so the model does not fail. With 100, the lead is five times as large while the threshold grows only by √5, and it fails. The run with 20 prompts would not pass either. Its replies cannot rule out that over 20% got worse, so it would be `undecided`.

# %% [markdown] tags=["lesson"]
# ## Where next
#
# The next chapter is [How much of a model do my languages need?](trimming.ipynb)
