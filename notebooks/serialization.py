# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Can the order of options be kept from swaying an encoder?
#
# Your help desk sends each ticket to a team. A small [encoder](../book/glossary.md#encoder), a model such as BERT, reads the ticket and the list of teams, and gives each team a score.
# Say that a customer was charged twice, and the model picks "payments". Then someone sorts the list of teams alphabetically, and the same ticket goes to "delivery".
#
# The model reads one sequence of [tokens](../book/glossary.md#token), so an option's place in the list is part of its input, and it affects the score.
# Shuffling the options in training weakens that effect, but gives no guarantee.
#
# *Serialization* is the step that turns a document, a question and its options into the model's input.
# In this chapter you will learn to do it so that the input holds no trace of the options' order, and to test on a real model that their order cannot change the answer.
#
# > **To run this notebook**, install korlab from a clone of its repository with `pip install ".[jupyter,torch]"`. Open the file with `jupyter lab serialization.ipynb`; if you do not have it, `korlab copy serialization` writes it. Shift+Enter runs one cell, and *Run → Run All Cells* runs them all. It is a chapter of the korlab book: in the clone, `make book` builds it as `_build/html/notebooks/serialization.html`, and `book/glossary.md` explains its terms.

# %%
from korlab import display, serialization
from korlab.serialization import views as show

# %% [markdown] tags=["lesson"]
# ## The lesson
#
# ### The problem in miniature
#
# A transformer computes a vector for each token, its [hidden state](../book/glossary.md#hidden-state), and an option's score is read from such a vector. Besides the tokens themselves, two things decide that vector:
#
# - The *position id* is a number that tells the model where the token stands. It is usually 0, 1, 2 and so on.
# - The *attention mask* says which other tokens the token may look at. In an encoder, that is usually all of them.
#
# Here is a toy model that is small enough to run in your head. The ticket and each option are one token, with a made-up value. The ticket has position id 0, and the options follow as 1 and 2.
# A token's input is its value plus 3 times its position id. Its hidden state is a single number: its own input, plus the mean of all the inputs that it may look at, its own included.

# %% tags=["lesson"]
values = {"ticket": 6, "payments": 4, "delivery": 5}


def toy_states(options, shared_positions=False, block_mask=False):
    """Return the hidden state of each option. The ticket has position 0."""
    inputs = {"ticket": values["ticket"]}
    for place, option in enumerate(options, 1):
        position = 1 if shared_positions else place
        inputs[option] = values[option] + 3 * position

    states = {}
    for option in options:
        seen = ["ticket", option] if block_mask else list(inputs)
        states[option] = inputs[option] + sum(inputs[token] for token in seen) / len(seen)
    return states


# %% tags=["lesson"]
def toy_table(caption, **switches):
    """Show the options' hidden states for three lists of options."""
    lists = [["payments", "delivery"], ["delivery", "payments"], ["payments"]]
    rows = [{"list": ", ".join(options)} | toy_states(options, **switches) for options in lists]
    return display.table(rows, caption)


toy_table("The toy's hidden states, with ordinary positions and no mask.")

# %% [markdown] tags=["lesson"]
# In the first row the inputs are 6 for the ticket, 4 + 3 = 7 for "payments" and 5 + 6 = 11 for "delivery". Their mean is 8. So "payments" gets 7 + 8 = 15, and "delivery" gets 19.
# In the second row the order is reversed, and now "payments" has the higher number.
#
# This chapter's main figure is the **largest change in any option's hidden state when the options are reordered**. Here it is 3: "payments" goes from 15 to 18, and "delivery" from 19 to 16. We want it to be 0.
#
# The order reached the model only through the position ids. So the first fix is to give every option the same position.

# %% tags=["lesson"]
toy_table("The toy's hidden states, with shared positions.", shared_positions=True)

# %% [markdown] tags=["lesson"]
# The first two rows are now equal, so the largest change is 0.
# But the third row shows another fault: "payments" drops from 14 to 13.5 when its rival is removed. In a real model, adding a team could thus change how the existing teams rank.
#
# The second fix is a *block mask*: an attention mask that lets each option look only at the ticket and at itself.

# %% tags=["lesson"]
toy_table("The toy's hidden states, with both fixes.", shared_positions=True, block_mask=True)

# %% [markdown] tags=["lesson"]
# Each option now has one hidden state, whatever else is in the list. That is the whole method, and we call it the *layout*. Next we build it for a real model.
#
# ### Give every option the same positions
#
# The model is ModernBERT, and the document is a support ticket. The input uses three [special tokens](../book/glossary.md#special-token), which are shown in square brackets:
#
# > [CLS] question [SEP] document [SEP] [MASK] option [MASK] option …
#
# Everything before the first option is the *prefix*. Each option opens with the token `[MASK]`, which has nothing to do with the attention mask. It serves as the option's *marker*: the score is computed from the hidden state of that one token.
# In korlab's requests and parameters, the document is called the `state`.

# %% tags=["lesson", "remove-stderr"]
from collections import Counter
from functools import partial
from math import log

import numpy as np
import torch
import transformers

import korlab

name = "answerdotai/ModernBERT-base"
modern = korlab.load_tokenizer(name)
CLS, SEP, MASK = (modern.special_ids[role] for role in ("cls", "sep", "mask"))

# %% tags=["lesson"]
sentences = [
    "The customer ordered a rice cooker on Tuesday morning.",
    " She paid by card and got a receipt by mail.",
    " The courier marked the parcel as delivered on Friday.",
    " Nothing came, and the neighbours saw no van that day.",
    " Her bank now shows the same charge twice over.",
    " She has called the shop three times this week.",
]
ticket = "".join(sentences)
question = "Who should take this ticket?"
teams = ["payments and refunds", "delivery", "repairs under warranty"]

# %% [markdown] tags=["lesson"]
# A real option has several tokens. Their position ids continue from the end of the prefix, as if that option were the only one.
# Like korlab, we start the question with its type, `choice`, which means that one of the options is to be picked.
# We also note which *block* each token belongs to: 0 for the prefix, 1 for the first option, and so on.


# %% tags=["lesson"]
def ids_of(text):
    return modern.encode([text])[0].tolist()


def lay_out(options):
    """Return each token's id, position id and block."""
    prefix = [CLS, *ids_of(f"choice question: {question}"), SEP, *ids_of(ticket), SEP]
    ids, positions, blocks = list(prefix), list(range(len(prefix))), [0] * len(prefix)
    for block, option in enumerate(options, 1):
        tokens = [MASK, *ids_of(" " + option)]
        ids += tokens
        positions += range(len(prefix), len(prefix) + len(tokens))
        blocks += [block] * len(tokens)
    return np.array(ids), np.array(positions), np.array(blocks)


ids, positions, blocks = lay_out(teams)
display.table(
    [
        {"token": piece, "position id": int(positions[index]), "block": int(blocks[index])}
        for index, piece in enumerate(modern.spell(ids[-12:].tolist()), len(ids) - 12)
    ],
    "The last 12 tokens of the input: the end of the prefix, and the three options.",
)

# %% [markdown] tags=["lesson"]
# All three markers have the same position id, so no option comes first.
#
# ### Keep the options from seeing each other
#
# The block mask follows one rule: every token may look at the prefix, and at its own block.
#
# ModernBERT needs two masks. Its *global* layers look at the whole input, while its *local* layers look only 64 tokens to either side, a range called the *window*.
# If we counted that distance along the sequence, a later option would see less of the prefix than an earlier one, and order would matter again. So we count it in position ids.


# %% tags=["lesson"]
def masks(blocks, positions):
    """Return the global and the local mask. True lets a row's token see a column's."""
    in_prefix = blocks[None, :] == 0
    same_block = blocks[:, None] == blocks[None, :]
    in_window = abs(positions[:, None] - positions[None, :]) <= 64
    global_mask = in_prefix | same_block
    return global_mask, global_mask & in_window


global_mask, local_mask = masks(blocks, positions)

# %% tags=["lesson"]
panels = {"global layers": global_mask, "local layers": local_mask}
caption = "The two masks. Blue means that the row's token may look at the column's."
with display.plot(caption, height=6.4, rows=2) as picture:
    for axes, (title, mask) in zip(picture.axes, panels.items(), strict=True):
        axes.imshow(mask, cmap="Blues", vmax=1.3)
        axes.set(title=title, xlabel="token that is seen", ylabel="token that looks")
picture

# %% [markdown] tags=["lesson"]
# The wide blue band is the prefix, which every token sees. The three small squares at the lower right are the options, each of which also sees itself.
# The white strip above them shows that the prefix does not see the options. The local mask also lacks two corners, where tokens are more than 64 positions apart.
#
# ### Check it
#
# korlab's `Serializer` must build the same ids, positions and masks. It calls the global mask `full_attention` and the local one `sliding_attention`, and stores them as numbers, with 0 for "may look".

# %% tags=["lesson"]
serializer = serialization.Serializer(modern)
_, encoded = serializer.encode_row({"question": question, "state": ticket, "options": teams})
built = serializer.collate([encoded])["attention_mask"]

assert encoded.ids == ids.tolist()
assert encoded.position_ids == positions.tolist()
assert np.array_equal(built["full_attention"][0, 0] == 0, global_mask)
assert np.array_equal(built["sliding_attention"][0, 0] == 0, local_mask)

# %% [markdown] tags=["lesson"]
# ### Break it: remove each part
#
# Now we repeat the toy's test on ModernBERT. The next cell runs the model with our positions and masks. Its function `model_inputs` has a switch for each part of the layout, so that we can see what each is for.

# %% tags=["lesson", "remove-stderr"]
encoder = transformers.AutoModel.from_pretrained(name).eval()


def model_inputs(options, shared_positions=True, block_mask=True, window_by_position=True):
    """Return the ids, the position ids and the two masks."""
    ids, positions, blocks = lay_out(options)
    index = np.arange(len(ids))
    if not shared_positions:
        positions = index
    if not block_mask:
        blocks = np.zeros_like(blocks)  # every token is in the prefix, which all may see
    return ids, positions, *masks(blocks, positions if window_by_position else index)


@torch.no_grad()
def hidden_states(ids, positions, global_mask, local_mask):
    """Run the model, and return a row of 768 numbers for each token."""
    added = {}
    for layers, mask in (("full_attention", global_mask), ("sliding_attention", local_mask)):
        added[layers] = torch.where(torch.tensor(mask), 0.0, -1e30)[None, None]
    output = encoder(
        input_ids=torch.tensor(ids)[None],
        position_ids=torch.tensor(positions)[None],
        attention_mask=added,
    )
    return output.last_hidden_state[0].numpy()


# %% [markdown] tags=["lesson"]
# A hidden state now has 768 numbers instead of one. We note the hidden state of each option's marker, change the list of options, and take the largest change in any of the numbers.


# %% tags=["lesson"]
def marker_states(build, options):
    """Return the hidden state of each option's marker, with the inputs that `build` makes."""
    ids, positions, global_mask, local_mask = build(options)
    states = hidden_states(ids, positions, global_mask, local_mask)
    return dict(zip(options, states[ids == MASK], strict=True))


def largest_changes(build):
    """Return the largest change from reversing the options, and from removing the last."""
    before = marker_states(build, teams)
    changes = {}
    for test, options in (("options reversed", teams[::-1]), ("last one removed", teams[:-1])):
        after = marker_states(build, options)
        changes[test] = max(float(abs(after[team] - before[team]).max()) for team in options)
    return changes


def change_table(changes_by_layout):
    rows = []
    for layout, changes in changes_by_layout.items():
        rounded = {test: display.number(change, ".1f") for test, change in changes.items()}
        rows.append({"layout": layout} | rounded)
    return display.table(rows, "The largest change in any number of a marker's hidden state.")


# %% tags=["lesson"]
layouts = {
    "whole layout": model_inputs,
    "no shared positions": partial(model_inputs, shared_positions=False),
    "no block mask": partial(model_inputs, block_mask=False),
    "window counted by index": partial(model_inputs, window_by_position=False),
    "ordinary prompt": partial(model_inputs, shared_positions=False, block_mask=False),
}
changes = {layout: largest_changes(build) for layout, build in layouts.items()}

assert max(changes["whole layout"].values()) < 0.0001
change_table(changes)

# %% [markdown] tags=["lesson"]
# The numbers in a hidden state have no unit, so what matters is whether a change is zero. The `assert` checks that the first row is under 0.0001, which is only the rounding of floating-point arithmetic.
#
# - With the **whole layout**, nothing changes.
# - Without **shared positions**, the order matters, as it did in the toy.
# - Without the **block mask**, the order does not matter, but an option's state depends on which rivals it has.
# - With the **window counted by index** (along the sequence, and not in position ids), the order matters a little.
# - An **ordinary prompt**, which lacks all three parts, fails both tests.
#
# ### Does the order change real answers?
#
# A user sees answers, and not hidden states. So we train a small multilingual encoder to say where a Korean line comes from: a voice command, a law or a piece of software.
# A linear layer turns each marker's hidden state into a score, and the highest score is the answer.

# %% tags=["lesson", "remove-stderr"]
small_name = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
small_serializer = serialization.Serializer(small_name)

kinds = {"ko-commands": "voice command", "ko-constitution": "law", "ko-interface": "software"}
lines = {kind: list(korlab.load_corpus(corpus)[corpus])[::7] for corpus, kind in kinds.items()}
examples = [
    {"state": lines[kind][number][:30], "target": kind} for number in range(24) for kind in lines
]
training_examples, test_examples = examples[:54], examples[54:]


# %% tags=["lesson"]
def option_scores(scorer, examples, options, ordinary):
    """Return the options' scores in each example, and the index of the right option."""
    questions = [small_serializer.encode_row(row | {"options": options})[1] for row in examples]
    batch = small_serializer.collate(questions)
    if ordinary:  # the same tokens, with positions 0, 1, 2, ... and only the padding masked
        padding = small_serializer.tokenizer.special_ids["pad"]
        inputs = {"attention_mask": batch["input_ids"] != padding}
    else:
        inputs = {"attention_mask": batch["attention_mask"], "position_ids": batch["position_ids"]}
    token_scores = scorer(input_ids=batch["input_ids"], **inputs).logits[..., 0]
    return token_scores.gather(1, batch["markers"]), batch["targets"].argmax(1)


def train(ordinary):
    """Train on six examples at a time, with the options in another order at each step."""
    torch.manual_seed(0)
    scorer = transformers.AutoModelForTokenClassification.from_pretrained(small_name, num_labels=1)
    scorer.get_input_embeddings().requires_grad_(False)
    optimizer = torch.optim.AdamW(scorer.parameters(), lr=1e-4)
    for step in range(9):
        options = np.roll(list(lines), step).tolist()
        some = training_examples[6 * step : 6 * step + 6]
        scores, targets = option_scores(scorer, some, options, ordinary)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores, targets).backward()
        optimizer.step()
    return scorer


# %% [markdown] tags=["lesson"]
# We train twice, once with the layout and once with an ordinary prompt. Then we ask each of 18 test questions with the options in two orders. A *flip* is an answer that differs between the two.


# %% tags=["lesson", "remove-stderr", "nbval-ignore-output"]
@torch.no_grad()
def evaluate(scorer, ordinary):
    """Count the right answers, and the answers that change with the order."""
    options = np.array(list(lines))
    rotated = np.roll(options, 1)
    scores, targets = option_scores(scorer, test_examples, options.tolist(), ordinary)
    rotated_scores, _ = option_scores(scorer, test_examples, rotated.tolist(), ordinary)
    answers, rotated_answers = options[scores.argmax(1)], rotated[rotated_scores.argmax(1)]
    return {
        "right": int(sum(answers == options[targets])),
        "flips": int(sum(answers != rotated_answers)),
    }


outcomes = [
    {"layout": layout} | evaluate(train(ordinary), ordinary)
    for layout, ordinary in (("whole layout", False), ("ordinary prompt", True))
]
assert outcomes[0]["flips"] == 0
display.table(outcomes, "Answers to 18 test questions, after nine steps of training.")

# %% [markdown] tags=["lesson"]
# With the layout no answer flips, however little the model has learned. With an ordinary prompt most answers do, because the model has to learn to ignore the order, and nine steps are far too few for that.
# So this shows the guarantee, and is no fair comparison. The [recorded result](#the-recorded-result) below trains both until they have learned, and the [scorer guide](../book/guides/scorer.md) goes on to save a scorer and answer a request with it.
#
# ### When the document is too long
#
# An encoder reads only so many tokens, so only an *excerpt* of a long document fits beside the question. (korlab's results call the excerpt the `head`.)
# The document's beginning may say nothing about the question. So korlab divides the document into short *pieces*, such as sentences, and makes the excerpt from those that best match the question. This is called *retrieval*.
#
# The match is measured by *BM25*, a standard score of search engines. A piece's score is the sum of its points for each different token of the question:
#
# > points = rarity × count × 2.2 / (count + 1.2 × (0.25 + 0.75 × length / mean length))
#
# Here *count* is how often the piece holds the token, and *length* is the piece's number of tokens. If n of the N pieces hold the token, its *rarity* is ln(1 + (N − n + 0.5) / (n + 0.5)), so a rare token is worth more.
# A token that occurs once, in a piece of average length, earns exactly its rarity. Repeats add less and less, and a long piece earns less than a short one.


# %% tags=["lesson"]
def bm25(pieces, query):
    """Return each piece's score. The pieces and the query are lists of token ids."""
    mean_length = sum(map(len, pieces)) / len(pieces)
    holders = Counter(token for piece in pieces for token in set(piece))

    def points(token, piece):
        rarity = log(1 + (len(pieces) - holders[token] + 0.5) / (holders[token] + 0.5))
        count = piece.count(token)
        return rarity * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * len(piece) / mean_length))

    return [sum(points(token, piece) for token in set(query)) for piece in pieces]


query = "Was the charge made twice?"
pieces = [ids_of(sentence) for sentence in sentences]
matches = bm25(pieces, ids_of(query))
display.table(
    [
        {"sentence": sentence, "BM25": display.number(match, ".2f")}
        for sentence, match in zip(sentences, matches, strict=True)
    ],
    f"The score of each sentence of the ticket for the question: {query}",
)

# %% [markdown] tags=["lesson"]
# "charge" and "twice" each occur in one sentence of the six, so their rarity is 1.54. "the" occurs in four ("The" is another token), and its rarity is 0.44.
# The fifth sentence holds all three: 1.54 + 1.54 + 0.44 = 3.52. It scores a little more, 3.62, because it is shorter than average.
#
# If there is room for only one sentence, `Serializer` must choose that one. The document's beginning would have said nothing about the charge.

# %% tags=["lesson"]
best = pieces[np.argmax(matches)]
config = serialization.SerializerConfig(
    early_state_tokens=len(best),  # the size of the excerpt
    retrieval_piece_tokens=16,  # small enough that each sentence is a piece
    retrieval_lead_tokens=0,  # keep nothing just for being at the beginning
)
assert serialization.Serializer(modern, config).state_head(ticket, query) == best

# %% [markdown] tags=["lesson"]
# ### The recorded result
#
# A [recorded run](../book/glossary.md#recorded-run) reordered the options on ModernBERT as we did above, but with another ticket, and measured the largest change in the markers' hidden states.

# %% tags=["lesson"]
recorded = display.recorded("serialization-proof").results["proof"]["layouts"]
with_layout = recorded["whole layout"]["max_change"]
with_prompt = recorded["plain sequence"]["max_change"]

assert with_layout < 0.0001
display.table(
    [
        {"layout": "whole layout", "change": "under 0.0001"},
        {"layout": "ordinary prompt", "change": f"{with_prompt:.1f}"},
    ],
    "The largest change in a marker's hidden state when the options are reordered.",
)

# %% [markdown] tags=["lesson"]
# The first figure is only rounding, so with the layout the order has no effect on the model. The second is 5.0 here and was 4.0 above, because its size depends on the text.
#
# Does that matter once a scorer is trained? Another recorded run fine-tuned the small encoder on 2,000 questions, to choose a Russian voice command's intent among four described options. It did so with both inputs and three random seeds, and tested on commands that were worded in other ways.

# %% tags=["lesson"]
trained = display.recorded("scorer-intents").results["approximate"]["scores"]
score_rows = []
for test, scores in trained.items():
    for key, layout in (("korlab", "whole layout"), ("plain", "ordinary prompt")):
        right, flips = (scores[key][measure]["value"] for measure in ("accuracy", "flips"))
        shares = {"right": display.percent(right), "flips": display.percent(flips)}
        score_rows.append({"test": test, "layout": layout} | shares)

display.table(score_rows, "The share of 300 answers that are right, and that flip.")

# %% [markdown] tags=["lesson"]
# Training teaches the ordinary prompt to ignore most of the order: 4% of its answers flip. But it has learned that only for questions like those that it saw. With eight options in place of four, 9% flip, and on intents that were not in the training, 16%. With the layout, none does.
# The layout's lead in accuracy is small enough to be chance, and both take the same time.
# The [findings](../book/findings.md#option-order) give the intervals, and measure how often retrieval puts the answer into the excerpt.

# %% [markdown]
# ## The run
#
# The run serializes *requests*, each of which is a document with some questions about it. Then it tests on a real model that reordering a question's options changes nothing.
#
# By default it reads one built-in support ticket. To use your own model or requests, edit the [parameters](../book/reference/parameters.md#serialization) in the next cell, or pass them to `korlab run` with `-p`. In the parameters' names, `state` means the document.
# The [metrics](../book/reference/metrics.md#serialization) define each figure.

# %% tags=["parameters", "hide-input"]
model = "answerdotai/ModernBERT-base"  # The encoder: a hub id or a folder
request = ""  # A JSON file, or JSONL of many requests or rows; by default an example
tokenizer = ""  # The tokenizer, if it is not the model's own
prove = True  # Run the model; false only encodes, and needs no torch
permutations = 2  # How many other orders of the options to try
proof_questions = 4  # How many of the first questions to run the model on
squad_options = 0  # Options per SQuAD question, from its article's answers; 0 asks yes or no
encoding = "utf-8-sig"  # The encoding of text files, such as cp949, cp1251 or utf-16
seed = 0  # The seed of every random choice
chunk_tokens = 512  # Tokens in a chunk of the document (the state), CLS and SEP included
max_chunks = 512  # Chunks to keep; the rest of the document is dropped and counted
max_question_tokens = 1024  # A question's text is cut at this less 4 tokens, but not under 16
max_option_tokens = 48  # An option's text keeps at most this many tokens
option_shared_positions = True  # Start every option at the same position
early_state_tokens = 512  # Tokens in the excerpt of the document that goes beside each question
state_retrieval = True  # Choose the excerpt of a longer document by BM25 against the question
retrieval_query = "question"  # What retrieval matches: question, or all for the options too
retrieval_pieces = "sentences"  # Split the document at sentences, or fixed if trained that way
retrieval_piece_tokens = 64  # The most tokens in a piece that retrieval can choose
retrieval_lead_tokens = 64  # Tokens from the document's beginning that retrieval always keeps
keep_whitespace = True  # Keep the space between sentences; false is for models trained without it
max_positions = None  # Positions that the model has; by default the tokenizer's own limit
include_examples = None  # Quote your text in the report and page; by default only built-in text
output_dir = "korlab-out/serialization"  # The folder for report.json and the run's other files

# %%
settings = serialization.Parameters.gather(globals())

# %% [markdown]
# ### What was read?
#
# Check here that the number of requests and the tokenizer are the ones that you meant.

# %% tags=["remove-stderr"]
report = serialization.run(**dict(settings))
display.what_was_read(report)

# %% [markdown]
# ### The first question
#
# This is what the model reads. The *prefix* holds the question and as much of the document as fits, its *excerpt*.
# Each option follows as a *block* of its own, which opens with a mask token, the option's *marker*.
# A token with raised digits is part of a character: `객¹²` holds the first two bytes of 객.

# %%
show.layout(report)

# %% [markdown]
# A token's *position id* tells the model where it stands. In the plot, look at the options on the right: with shared positions, each starts again from the end of the prefix, so none comes first.

# %%
show.position_plot(report)

# %% [markdown]
# The *attention mask* says which tokens may look at which. Every token sees the prefix, and the small squares at the lower right show that each option sees itself but no other option.
# If the model has *local* layers, which look only at a *window* of nearby positions, a second panel shows their mask.

# %%
show.mask_plot(report)

# %% [markdown]
# ### The test
#
# An option is scored from its marker's hidden state, the vector that the model computes for that token. We run the model, change something that should not matter, and take the largest change in any number of those vectors. Each column is one test:
#
# 1. We put the options in other orders. This column decides the [verdict](../book/glossary.md#verdict).
# 2. We remove the last option, to see whether the others depend on it.
# 3. We give the model the prefix alone, as an ordinary input, and compare the prefix's hidden states with those under the layout. A change means that the layout alters how the model reads the question, and a large one makes the verdict `undecided`.
#
# The first row is the layout that korlab builds, and it should say *none* three times. The other rows each leave out one part, to show what it is for, and use only the question with the most options.
# The *block mask* is what keeps the options from seeing each other. A window *counted by index* is measured along the sequence instead of in position ids, and with *one mask for all layers* there is no window. The last row, an ordinary prompt, has neither shared positions nor a block mask.
#
# The numbers have no unit and depend on the text, so look at whether there is a change, and not at its size.

# %%
show.proof(report)

# %% [markdown]
# ### What did not fit?
#
# The limits on length can drop text. The last five rows count what was dropped, and they are 0 if everything fitted.
# korlab stores a document in *chunks* of up to `chunk_tokens` tokens, and *truncates* it if there are more than `max_chunks`.
# Even a document that is kept whole can have tokens outside a question's excerpt, and an excerpt is *shrunk* when the model has too few positions for it.
# If cutting two options short would make them equal, korlab refuses the question.
#
# *Input tokens* counts each document once, however many questions it has, plus the text of every question and option. *Output tokens* counts one for each option.

# %%
show.totals(report)

# %% [markdown] tags=["answer"]
# ## The answer

# %% tags=["answer"]
display.answer(report) + display.signature(report)

# %% [markdown]
# ## Limits
#
# - The run tests hidden states. It does not show that a model answers well: you still have to train the model on this layout.
# - Options cannot see each other, so an option such as "none of the above" cannot refer to the others.
# - Retrieval matches the question's own tokens, so the excerpt can miss a passage that answers it in other words.
# - The model must learn about order from position ids alone. DeBERTa, MPNet and RoFormer also measure distance along the sequence, so korlab refuses them.
# - The attention implementation must accept a full mask. Eager attention and SDPA do, and FlashAttention does not. The test runs in float32.
# - Some options do have an order, such as the levels of a rating scale. For a question of type `score`, korlab writes each level's number into its text, so that the order is not lost.
#
# ## On your own requests
#
# Name your encoder and a JSON file of [requests](../book/reference/formats.md#requests), each with a document (`state`) and its `questions`, as in TypeSafe's System One API. With `--check`, the command fails unless the test passes.
#
# ```bash
# korlab run serialization -p model my-encoder -p request requests.jsonl --check
# ```
#
# The output folder holds the serialized requests as `encoded.jsonl`, and a folder `serializer`. Open that with `Serializer.load` both in training and in serving, so that the two use the same layout.

# %% [markdown] tags=["lesson"]
# ## What we found
#
# - In an ordinary prompt, an option's place in the list changes its score. Reordering the options changed ModernBERT's hidden states by up to 5 in the recorded run.
# - The order has no effect when every option starts at the same position id, and the local layers' window is counted in position ids. The change is then under 0.0001, which is rounding.
# - A mask that keeps the options from seeing each other also makes each score independent of the other options.
# - The guarantee comes from the input and not from training. A well-trained scorer with an ordinary prompt was as accurate, but still changed 4% of its answers when the options were reordered, and 16% on intents that it had not been trained on.

# %% [markdown] tags=["lesson"]
# ## Exercises

# %% [markdown] tags=["lesson"]
# ### Exercise 1
#
# Change the mask so that the prefix sees the options too. Which of the two tests in `largest_changes` now fails, and why does the other still pass?

# %% [markdown] tags=["lesson", "solution"]
# #### Solution

# %% [markdown] tags=["lesson", "solution"]
# The mask needs one more case: a token that is itself in the prefix may look at everything, or in a local layer at everything in its window.


# %% tags=["lesson", "solution"]
def prefix_sees_options(options):
    ids, positions, blocks = lay_out(options)
    global_mask, _ = masks(blocks, positions)
    global_mask[blocks == 0, :] = True
    in_window = abs(positions[:, None] - positions[None, :]) <= 64
    return ids, positions, global_mask, global_mask & in_window


opened = largest_changes(prefix_sees_options)

assert opened["options reversed"] < 0.001
assert opened["last one removed"] > 0.1
change_table({"whole layout": changes["whole layout"], "prefix sees the options": opened})

# %% [markdown] tags=["lesson", "solution"]
# Removing an option now changes the others. The prefix looks at the options in one layer, and in the next layer each option looks at the prefix, so it learns about its rivals at second hand.
#
# Reversing still changes nothing. The prefix sees the same tokens at the same position ids in either order, and attention adds up what it sees without regard to order.

# %% [markdown] tags=["lesson"]
# ### Exercise 2
#
# Give the local layers the global mask, so that they have no window. The order of the options still has no effect, yet the model is damaged. Find a test that shows the damage.

# %% [markdown] tags=["lesson", "solution"]
# #### Solution

# %% [markdown] tags=["lesson", "solution"]
# The prefix does not see the options. So its hidden states should be exactly those that the model computes when it is called normally, on the prefix alone.

# %% tags=["lesson", "solution"]
prefix_ids = ids[blocks == 0]
with torch.no_grad():
    normal = encoder(input_ids=torch.tensor(prefix_ids)[None]).last_hidden_state[0].numpy()

drift = {}
for layout, mask in (("whole layout", local_mask), ("one mask for all layers", global_mask)):
    states = hidden_states(ids, positions, global_mask, mask)
    drift[layout] = float(abs(states[blocks == 0] - normal).max())

assert drift["whole layout"] < 0.001
assert drift["one mask for all layers"] > 0.1
display.table(
    [{"layout": layout, "change": display.number(drift[layout], ".1f")} for layout in drift],
    "The largest change in the prefix's hidden states, against the model used normally.",
)

# %% [markdown] tags=["lesson", "solution"]
# Without the window, the local layers see tokens at distances that they never saw in pretraining, and the model computes something else.
# A layout can thus ignore order and still be wrong. That is why the run's table has a third test.

# %% [markdown] tags=["lesson"]
# ### Exercise 3
#
# Replace BM25 by the number of different tokens that a sentence shares with the question. Write a question for which that picks the wrong sentence, while BM25 picks the right one.

# %% [markdown] tags=["lesson", "solution"]
# #### Solution

# %% [markdown] tags=["lesson", "solution"]
# A plain count treats all tokens alike. So we ask a question with one telling word, "receipt", and two common ones, "on" and "the".

# %% tags=["lesson", "solution"]
asked = "What is written on the receipt?"
shared = [len(set(piece) & set(ids_of(asked))) for piece in pieces]
weighted = bm25(pieces, ids_of(asked))

assert "receipt" not in sentences[np.argmax(shared)]
assert "receipt" in sentences[np.argmax(weighted)]
display.table(
    [
        {"sentence": sentence, "shared tokens": count, "BM25": display.number(match, ".2f")}
        for sentence, count, match in zip(sentences, shared, weighted, strict=True)
    ],
    f"Both scores of each sentence for the question: {asked}",
)

# %% [markdown] tags=["lesson", "solution"]
# The count prefers the sentence about the courier, which shares "on" and "the". BM25 knows that other sentences hold those two as well, and gives more for the one rare token, "receipt".

# %% [markdown] tags=["lesson"]
# ## Where next
#
# The next chapter is [Can labels move from an LLM's tokens to an encoder's?](alignment.ipynb)
