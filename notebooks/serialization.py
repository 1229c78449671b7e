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
# An *encoder*, a model such as BERT, can read a question with its options and score each one. It then tends to favour a place in the list.
# Shuffling the training data weakens that habit. A layout in which order does not exist removes it.
#
# This chapter lays requests out in that way, and tests the layout on a real model.

# %% tags=["parameters", "hide-input"]
model = "answerdotai/ModernBERT-base"  # The encoder: a hub id or a folder
request = ""  # A JSON file, or JSONL of many requests or rows; by default an example
tokenizer = ""  # Its tokenizer, if not the model's own
prove = True  # Run the model; false only encodes, and needs no torch
permutations = 2  # Other orders of the options to try
proof_questions = 4  # How many of the first questions to run the model on
squad_options = 0  # Options per SQuAD question, from its article's answers; 0 asks yes or no
encoding = "utf-8-sig"  # The encoding of text files, such as cp949, cp1251 or utf-16
seed = 0  # The seed of every random choice
chunk_tokens = 512  # Tokens in a chunk of the state, CLS and SEP included
max_chunks = 512  # Chunks to keep; the rest of the state is dropped and counted
max_question_tokens = 1024  # The question's text is cut at 4 tokens under this, but not under 16
max_option_tokens = 48  # Each option's text is cut at this
option_shared_positions = True  # Start every option at the same position
early_state_tokens = 512  # Tokens of the state that each question carries as its head
state_retrieval = False  # Choose the head of a longer state by BM25 against the question
retrieval_query = "all"  # What retrieval matches: all, with the options, or the question alone
retrieval_pieces = "sentences"  # Cut the state at sentences, or fixed if trained that way
retrieval_piece_tokens = 64  # The most tokens in a piece that retrieval can choose
retrieval_lead_tokens = 64  # Tokens of leading pieces that are always in the head
keep_whitespace = True  # Keep the space between sentences; false is for models trained without it
max_positions = None  # Positions that the model has; by default the tokenizer's own limit
include_examples = True  # Quote the input's text in the report and the page
output_dir = "korlab-out/serialization"  # The folder for report.json and the run's other files

# %%
from korlab import display, serialization
from korlab.serialization import views as show

settings = serialization.Parameters.gather(globals())

# %% [markdown] tags=["lesson"]
# ## The lesson
#
# ### The layout
#
# A request has a *state*, such as a support ticket, and a question about it.
# The question and the state form the *prefix*. Each option is a block that opens with `[MASK]`, its *marker*: the model scores the option from the vector, or *hidden state*, that it computes there.
#
# > [CLS] question [SEP] state [SEP] [MASK] option [MASK] option …
#
# A transformer knows order only through each token's *position id*. So we start every option at the same position, and none is first.

# %% tags=["lesson", "remove-stderr"]
from collections import Counter
from math import log

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
import transformers
from matplotlib_inline.backend_inline import set_matplotlib_formats

import korlab

set_matplotlib_formats("retina")
name = "answerdotai/ModernBERT-base"
modern = korlab.load_tokenizer(name)
CLS, SEP, MASK = (modern.special_ids[role] for role in ("cls", "sep", "mask"))


def ids_of(text):
    return modern.encode([text])[0].tolist()


def lay_out(question, state, options):
    """Return each token's id, position and block. Block 0 is the prefix."""
    prefix = [CLS, *ids_of(f"choice question: {question}"), SEP, *ids_of(state), SEP]
    rows = [(token, position, 0) for position, token in enumerate(prefix)]
    for block, option in enumerate(options, 1):
        tokens = [MASK, *ids_of(" " + option)]
        rows += [(token, position, block) for position, token in enumerate(tokens, len(prefix))]
    return pd.DataFrame(rows, columns=["id", "position", "block"])


sentences = [
    "The customer ordered a rice cooker on Tuesday morning.",
    " She paid by card and got a receipt by mail.",
    " The courier marked the parcel as delivered on Friday.",
    " Nothing came, and the neighbours saw no van that day.",
    " Her bank now shows the same charge twice over.",
    " She has called the shop three times this week.",
]
question, ticket = "Who should take this ticket?", "".join(sentences)
options = ["payments and refunds", "delivery", "repairs under warranty"]
layout = lay_out(question, ticket, options)
layout.assign(token=modern.spell(layout.id.tolist())).tail(12)

# %% [markdown] tags=["lesson"]
# The position restarts at each marker.
#
# ### The mask
#
# Options now overlap in position, so we keep them apart with an *attention mask*, which says who may look at whom.
# Every token sees the prefix, and its own block.
#
# ModernBERT also has *local* layers, in which a token sees only 64 positions to either side. We count that distance by position id, so that every option sees the same end of the prefix.


# %% tags=["lesson"]
def masks(blocks, places):
    """Return who sees whom in the global layers, and in the local ones."""
    sees = (blocks[None, :] == 0) | (blocks[:, None] == blocks[None, :])
    return sees, sees & (abs(places[:, None] - places[None, :]) <= 64)


everywhere, nearby = masks(layout.block.to_numpy(), layout.position.to_numpy())
figure, axes = plt.subplots(1, 2, figsize=(4.6, 2.6), sharey=True, layout="constrained")
for panel, mask, title in zip(axes, (everywhere, nearby), ("global", "local"), strict=True):
    panel.imshow(mask, cmap="Blues", vmax=1.3)
    panel.set(title=title, xlabel="seen")
axes[0].set(ylabel="seeing")
plt.show()

# %% [markdown] tags=["lesson"]
# The large square is the prefix, and the three small squares at the lower right are the options. The local mask also lacks the far corners.
#
# `Serializer` builds the same ids, positions and masks. It stores a mask as numbers to add, with 0 for "may look".

# %% tags=["lesson"]
serializer = serialization.Serializer(modern)
_, encoded = serializer.encode_row({"question": question, "state": ticket, "options": options})
batch = serializer.collate([encoded])

assert [encoded.ids, encoded.position_ids, encoded.blocks] == layout.T.to_numpy().tolist()
assert np.array_equal(batch["attention_mask"]["full_attention"][0, 0] == 0, everywhere)
assert np.array_equal(batch["attention_mask"]["sliding_attention"][0, 0] == 0, nearby)

# %% [markdown] tags=["lesson"]
# ### Break it: remove each ingredient
#
# Run the real model and read the markers' hidden states. Then reverse the options, or drop the last one, and take the largest change in any number of those states.
# With the whole layout we expect none.

# %% tags=["lesson", "remove-stderr"]
encoder = transformers.AutoModel.from_pretrained(name).eval()


def markers(options, shared_positions=True, block_mask=True, window_by_position=True):
    """Return the hidden state of each option's marker, by option."""
    layout = lay_out(question, ticket, options)
    index = np.arange(len(layout))
    positions = layout.position.to_numpy() if shared_positions else index
    blocks = layout.block.to_numpy() if block_mask else np.zeros_like(index)
    seen = masks(blocks, positions if window_by_position else index)
    added = [
        torch.tensor(np.where(mask, 0, -1e30), dtype=torch.float32)[None, None] for mask in seen
    ]
    with torch.no_grad():
        states = encoder(
            input_ids=torch.tensor([layout.id.tolist()]),
            position_ids=torch.tensor([positions.tolist()]),
            attention_mask={"full_attention": added[0], "sliding_attention": added[1]},
        ).last_hidden_state[0]
    return dict(zip(options, states[index[layout.id == MASK]], strict=True))


def changes(**removed):
    before = markers(options, **removed)
    others = {"options reversed": options[::-1], "last option dropped": options[:-1]}
    return {
        what: max(
            (state - before[option]).abs().max().item()
            for option, state in markers(other, **removed).items()
        )
        for what, other in others.items()
    }


moved = {
    "whole layout": changes(),
    "no shared positions": changes(shared_positions=False),
    "no block mask": changes(block_mask=False),
    "window counted by index": changes(window_by_position=False),
    "plain sequence": changes(shared_positions=False, block_mask=False),
}
assert max(moved["whole layout"].values()) < 1e-4
pd.DataFrame(moved).T.round(1)

# %% [markdown] tags=["lesson"]
# Each ingredient guards something else. Shared positions remove the order, and a window counted by index brings it back.
# Without the block mask, order still does not matter, but an option's state depends on which rivals it has.
#
# ### Train a scorer
#
# Hidden states are only the proof. What a user sees is the answer, so we train a small encoder to choose: one linear layer turns each marker's state into a score.
# We train it twice, on the layout and on a plain sequence, and ask where a Korean line comes from. A *flip* is an answer that changes when the options are reordered.

# %% tags=["lesson", "remove-stderr", "nbval-ignore-output"]
small = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
laying = serialization.Serializer(small)
homes = {"ko-commands": "voice command", "ko-constitution": "law", "ko-interface": "software"}
texts = {kind: list(korlab.load_corpus(home)[home])[::7] for home, kind in homes.items()}
rows = [{"state": texts[kind][n][:30], "target": kind} for n in range(24) for kind in texts]


def scores_of(scorer, rows, turn, plain):
    """Return each option's score and target, with the options rotated by `turn`."""
    kinds = np.roll(list(texts), turn).tolist()
    batch = laying.collate([laying.encode_row(row | {"options": kinds})[1] for row in rows])
    inputs = {key: batch[key] for key in ("input_ids", "position_ids", "attention_mask")}
    if plain:
        real = batch["input_ids"] != laying.tokenizer.special_ids["pad"]
        inputs = {"input_ids": batch["input_ids"], "attention_mask": real}
    return scorer(**inputs).logits[..., 0].gather(1, batch["markers"]), batch["targets"]


def train_and_test(plain):
    torch.manual_seed(0)
    scorer = transformers.AutoModelForTokenClassification.from_pretrained(small, num_labels=1)
    scorer.get_input_embeddings().requires_grad_(False)
    optimizer = torch.optim.AdamW(scorer.parameters(), lr=1e-4)
    for step in range(9):
        optimizer.zero_grad()
        part = rows[6 * step : 6 * step + 6]
        torch.nn.functional.cross_entropy(*scores_of(scorer, part, step, plain)).backward()
        optimizer.step()
    with torch.no_grad():
        (first, targets), (turned, _) = (scores_of(scorer, rows[54:], n, plain) for n in (0, 1))
    chosen, again = first.argmax(1), turned.roll(-1, 1).argmax(1)
    return {
        "right": (chosen == targets.argmax(1)).sum().item(),
        "flips": (chosen != again).sum().item(),
    }


trained = {"whole layout": train_and_test(False), "plain sequence": train_and_test(True)}
assert trained["whole layout"]["flips"] == 0
pd.DataFrame(trained).T.rename(columns=lambda column: f"{column}, of 18")

# %% [markdown] tags=["lesson"]
# The layout cannot flip, however little it has learned. A plain sequence has to learn that too, and shuffled training only helps it along.
# The [findings](../book/findings.md#a-trained-scorer) do this on a real task, and a [guide](../book/guides/scorer.md) goes on to save the scorer and answer a request.
#
# ### A long state: BM25
#
# A question can carry only so many tokens of its state, the *head*. With retrieval, the head holds the pieces that best match the question.
# *BM25* scores a piece by adding, for each token of the query that it holds,
#
# > rarity · count · 2.2 / (count + 1.2 · (0.25 + 0.75 · length / mean length))
#
# A rare token counts more, a repeat adds less and less, and a long piece is marked down.


# %% tags=["lesson"]
def bm25(pieces, query):
    mean_length = sum(map(len, pieces)) / len(pieces)
    holders = Counter(token for piece in pieces for token in set(piece))

    def weight(token, piece):
        rarity = log(1 + (len(pieces) - holders[token] + 0.5) / (holders[token] + 0.5))
        count = piece.count(token)
        return rarity * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * len(piece) / mean_length))

    return [sum(weight(token, piece) for token in set(query)) for piece in pieces]


query, pieces = "Was the charge made twice?", [ids_of(sentence) for sentence in sentences]
scores = bm25(pieces, ids_of(query))
best = pieces[np.argmax(scores)]

sizes = {"early_state_tokens": len(best), "retrieval_piece_tokens": 16, "retrieval_lead_tokens": 0}
retrieving = serialization.Serializer(
    modern, serialization.SerializerConfig(state_retrieval=True, **sizes)
)
assert retrieving.state_head(ticket, query) == best
pd.DataFrame({"score": scores, "piece": sentences}).round(2)

# %% [markdown] tags=["lesson"]
# With room for one sentence, a plain head would hold the order, and retrieval holds the double charge.
#
# ### The recorded result
#
# The study's own test on ModernBERT, with another request. The [findings](../book/findings.md#option-order) also measure retrieval on real questions.

# %% tags=["lesson"]
proof = display.recorded("serialization-proof")
display.paragraphs(show.headline(proof)[0])

# %% [markdown]
# ## The run
#
# From here on, everything follows the [parameters](../book/reference/parameters.md#serialization), and the [metrics](../book/reference/metrics.md#serialization) define each figure.
#
# ### What was read?

# %% tags=["remove-stderr"]
report = serialization.run(**dict(settings))
display.what_was_read(report)

# %% [markdown]
# ### The first question
#
# The prefix holds the question and the head of its state. Each option is a block that opens with its marker.

# %%
show.layout(report)

# %%
show.position_plot(report)

# %% [markdown]
# The prefix climbs once. With shared positions, each option starts again from its end.

# %%
show.mask_plot(report)

# %% [markdown]
# The small squares on the diagonal are the options, which see the prefix and themselves.
#
# ### The test
#
# We try a few other orders of the options, run the model, and take the largest change in any marker's hidden state.
# Then we remove each ingredient in turn.
# Two more columns check that an option does not depend on its rivals, and that the model still computes what it was trained to.
# A sound layout has *none* in all three.

# %%
show.proof(report)

# %% [markdown]
# ### What was cut?
#
# Limits on length drop text, and every drop is counted.
# *Input tokens* counts each state once, however many questions it has, plus the text of every question and option.

# %%
show.totals(report)

# %% [markdown] tags=["answer"]
# ## The answer

# %% tags=["answer"]
display.answer(report) + display.signature(report)

# %% [markdown]
# ## Limits
#
# - The run's test is about hidden states. It does not show that a model trained on this layout answers well.
# - With retrieval, the options help to choose the head, so adding one can move its rivals. `retrieval_query` set to `question` prevents that.
# - Options cannot see each other, so "none of the above" cannot be read as such.
# - The masks need an attention implementation that takes them: eager or SDPA, not FlashAttention. The test runs in float32.
# - The model must go by position ids alone. DeBERTa, MPNet and RoFormer do not, and are refused.
# - A level's number is part of its text, so a score question keeps its meaning in any order.
#
# ## On your own requests
#
# ```bash
# korlab run serialization -p model my-encoder -p request requests.jsonl --check
# ```
#
# [Requests](../book/reference/formats.md#requests) have the form of TypeSafe's API.
# The output folder holds them as `encoded.jsonl`, and a folder `serializer` that `Serializer.load` opens in training and in serving.

# %% [markdown] tags=["lesson"]
# ## Exercises
#
# 1. Let the prefix see the options too. Which column of the table changes, and why not the other?
# 2. Give the local layers the global mask. The order test still passes, so find a test that shows the damage.
# 3. Replace BM25 by the number of tokens that a piece shares with the query. Write a question for which it then picks the wrong sentence.
