# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Can labels move from an LLM's tokens to an encoder's?
#
# Suppose that you have an LLM's answers as token ids, with names or errors labelled on those tokens.
# You want a smaller model, an *encoder*, to learn to tag them.
# It was pretrained on its own, *native* tokens, but must be scored on exactly the LLM's, the *source* tokens.
#
# So labels must cross between two tokenizations and come back. This chapter measures what the trip loses.

# %% tags=["parameters", "hide-input"]
source = "qwen"  # The tokenizer of the LLM that wrote the answers; empty for plain NER
encoder = "FacebookAI/xlm-roberta-base"  # The tokenizer of the encoder that will tag them
rows = ""  # A JSONL, Parquet or CoNLL file, an export of labels or klue:FOLDER; by default a few
model = "dslim/bert-base-NER"  # A token classifier to try on the first rows; empty for none, which needs no torch
max_len = 512  # Tokens in a model input, query and special tokens included
stride = 128  # Tokens that neighbouring windows share
synth_weight = 1  # The weight of rows whose variant starts with synthetic
include_synth = True  # Keep those rows
include_corrected = True  # Keep rows whose variant is corrected
entity_types = []  # The order in which named span labels are numbered; by default alphabetical
label_names = []  # The names of tags that the rows give as numbers, in order
text_field = ""  # The field that holds a row's text, if it has another name than text
label_field = ""  # The field that holds the labels, or a CoNLL column's number, if several could
experiment = False  # Train a small tagger on the frozen encoder's own tokens, and on the source's
encoding = "utf-8-sig"  # The encoding of text files, such as cp949, cp1251 or utf-16
seed = 0  # The seed of every random choice
include_examples = True  # Quote the input's text in the report and the page
output_dir = "korlab-out/alignment"  # The folder for report.json and the run's other files

# %%
from korlab import alignment, display
from korlab.alignment import views as show

settings = alignment.Parameters.gather(globals())

# %% [markdown] tags=["lesson"]
# ## The lesson
#
# ### One answer, cut twice
#
# This sentence means "I ate tom yum goong at Ttukseom." The place, 뚝섬, is the *entity* to be labelled.

# %% tags=["lesson", "remove-stderr"]
import pandas as pd

import korlab

llm, tagger = korlab.load_tokenizer("tekken"), korlab.load_tokenizer("FacebookAI/xlm-roberta-base")
answer = "어제 뚝섬에서 똠얌꿍을 먹었다."
generated = llm.encode([answer])[0].tolist()
display.strips({t.name: t.pieces(answer) for t in (llm, tagger)}, "Each colour is one token.")

# %% [markdown] tags=["lesson"]
# A dot stands for a space. Raised digits mark some of a character's three bytes: the source cuts inside syllables.
#
# ### From bytes to characters to links
#
# > Two tokens are *linked* when they share a character.
#
# We join the source tokens' bytes, decode them once, and note which character each byte belongs to.
# The encoder tells us its own tokens' characters, as *offsets*.


# %% tags=["lesson"]
def source_characters(ids):
    """Return the text, and for each token the characters of which it holds a byte."""
    pieces = [llm.token_bytes(token) for token in ids]
    text = b"".join(pieces).decode()
    owners = iter([at for at, character in enumerate(text) for _ in character.encode()])
    return text, [{next(owners) for _ in piece} for piece in pieces]


def encoder_characters(text):
    """Return each encoder token's characters. A lone mark for a word's start has none."""
    encoded = tagger.encode([text], offsets=True)
    spans = zip(tagger.spell(encoded.ids.tolist()), encoded.offsets.tolist(), strict=True)
    return [set(range(start, end)) if piece.strip() else set() for piece, (start, end) in spans]


def link(held, text):
    theirs = encoder_characters(text)
    return [[number for number, other in enumerate(theirs) if own & other] for own in held]


text, held = source_characters(generated)
links, native = link(held, text), tagger.pieces(text)
pd.DataFrame(
    {
        "source": llm.spell(generated),
        "linked to": [" ".join(native[n] for n in row) for row in links],
    }
).head(8)

# %% [markdown] tags=["lesson"]
# ### Labels
#
# Labels are *BIO*: 1 on the token that begins an entity, 2 on those inside it, and 0 outside. A token labelled −100 is left out of training.
#
# > An encoder token is in the entity if any source token linked to it is. The first such token gets the 1.


# %% tags=["lesson"]
def label(held, start, end):
    """Label the source tokens that touch the characters from start to end."""
    inside = [bool(own & set(range(start, end))) for own in held]
    return [0 if not flag else 2 if any(inside[:at]) else 1 for at, flag in enumerate(inside)]


def project(labels, links, size):
    projected = []
    for number in range(size):
        offered = [tag for tag, row in zip(labels, links, strict=True) if number in row]
        if any(offered):
            projected.append(2 if 1 in projected else 1)
        else:
            projected.append(0 if offered else -100)
    return projected


labels = label(held, 3, 5)
projected = project(labels, links, len(native))
pd.DataFrame({"encoder token": native, "label": projected}).head(6)

# %% [markdown] tags=["lesson"]
# `Aligner` does the same for whole batches, and also copes with broken bytes, special tokens and decomposed text.

# %% tags=["lesson"]
aligned = alignment.Aligner(llm, tagger).align(generated, labels)
assert (aligned.text, aligned.source_to_encoder, aligned.labels) == (text, links, projected)

# %% [markdown] tags=["lesson"]
# ### Break it: decode token by token
#
# The obvious way to get offsets is to decode each token alone and add up the lengths. That assumes that a token is made of whole characters.

# %% tags=["lesson"]
naive, at = [], 0
for token in generated:
    length = len(llm.decode([token]))
    naive.append(set(range(at, at + length)))
    at += length

naive_links = link(naive, text)
naive_labels = project(labels, naive_links, len(native))
print(f"The text has {len(text)} characters, and the tokens add up to {at}.")
print(
    "Source tokens with no link:",
    sum(not row for row in naive_links),
    "instead of",
    sum(not row for row in links),
)
print(
    "Labelled as the place:",
    [piece for piece, tag in zip(native, naive_labels, strict=True) if tag > 0],
)

# %% [markdown] tags=["lesson"]
# Each part of a split syllable decodes to a replacement character of its own, so everything after it shifts.
# The label spills onto other words, and the last source tokens are orphans that point past the end of the text.
#
# ### Break it again: an entity that widens
#
# Even right links can lose something. Korean attaches *particles*, such as 도 ("too"), directly to a name, and an encoder token may hold the end of one and the start of the other.
#
# Send the labels to the encoder and back, where a source token takes the majority of its links.


# %% tags=["lesson"]
def round_trip(text, name):
    """Return the entity as the source tokens mark it, before and after the trip."""
    _, held = source_characters(llm.encode([text])[0].tolist())
    labels, links = label(held, text.index(name), text.index(name) + len(name)), link(held, text)
    projected = project(labels, links, len(tagger.pieces(text)))
    back = [2 * sum(projected[n] > 0 for n in row) > len(row) for row in links]

    def marked(flags):
        places = sorted(at for own, flag in zip(held, flags, strict=True) if flag for at in own)
        return text[places[0] : places[-1] + 1].strip()

    return {"before": marked(labels), "after": marked(back)}


places = {
    "어제 뚝섬에서 똠얌꿍을 먹었다.": "뚝섬",
    "우리는 내일 부산으로 떠난다.": "부산",
    "그 친구는 한국에서 자랐다.": "한국",
    "여름에는 동해도 따뜻하다.": "동해",
}
trips = pd.DataFrame([round_trip(text, name) for text, name in places.items()])
trips

# %% [markdown] tags=["lesson"]
# In the last sentence the encoder has one token, 해도, for the end of 동해 (the East Sea) and its particle. So the particle comes back as part of the place.
#
# Taggers are scored by *F1*, which with one entity in each sentence is simply the share that is exactly right.
# The F1 of this round trip is the *ceiling*: a tagger that learned its training labels perfectly would score no more.

# %% tags=["lesson"]
by_hand = 100 * (trips.before == trips.after).mean()
given = [
    {"text": text, "spans": [[text.index(name), text.index(name) + len(name)]]}
    for text, name in places.items()
]
small = alignment.run(source=llm, encoder=tagger, rows=given, model="")

assert small.results["ceiling"]["f1_percent"] == by_hand
print(f"ceiling: {by_hand:.0f}% F1")

# %% [markdown] tags=["lesson"]
# ### Score by type
#
# Plain named entities need no LLM: leave the source empty, and each character is a source token. Labels can come as tags on words.
# *Precision* is the share of a tagger's entities that are exactly right, and *recall* the share of the true ones that it finds. Here a tagger cuts one name short.

# %% tags=["lesson"]
words = {"tokens": ["Anna", "Berg", "met", "Tom", "in", "Oslo"]}
words["ner_tags"] = ["B-PER", "I-PER", "O", "B-PER", "O", "B-LOC"]
true = {(0, 9, "PER"), (14, 17, "PER"), (21, 25, "LOC")}
said = {(0, 4, "PER"), (14, 17, "PER"), (21, 25, "LOC")}


def f1(kind):
    gold, found = ({span for span in spans if span[2] == kind} for spans in (true, said))
    return 200 * len(gold & found) / (len(gold) + len(found))


spans = [alignment.Span(start, end, 1, kind) for start, end, kind in sorted(said)]
scores = alignment.score([alignment.Prediction(" ".join(words["tokens"]), None, spans)], [words])
by_type = pd.DataFrame(scores["characters"]["by_type"]).T

assert by_type.f1_percent.to_dict() == {kind: f1(kind) for kind in ("LOC", "PER")}
by_type[["precision_percent", "recall_percent", "f1_percent"]]

# %% [markdown] tags=["lesson"]
# ### The recorded result
#
# The same trip for the entities of KLUE-NER, from Qwen's tokens to two encoders.
# The last two sentences are from an experiment that the [findings](../book/findings.md#native-tokens) describe.

# %% tags=["lesson"]
runs = [display.recorded(f"alignment-{name}") for name in ("xlmr", "mbert")]
show.side_by_side(runs) + display.paragraphs(*show.headline(runs[1])[-2:])

# %% [markdown]
# ## The run
#
# From here on, everything follows the [parameters](../book/reference/parameters.md#alignment), and the [metrics](../book/reference/metrics.md#alignment) define each figure.
#
# ### What was read?

# %% tags=["remove-stderr"]
report = alignment.run(**dict(settings))
display.what_was_read(report)

# %% [markdown]
# ### The first answer
#
# B marks the token that begins an entity, I those inside it, and O the rest.
# Raised digits mark some of a character's bytes, and a dot stands for a space.

# %%
show.links(report)

# %% [markdown]
# ### What does not carry over?
#
# A source token is *uncovered* when no encoder token is linked to it. That is harmless where the encoder sees nothing anyway: spaces, special tokens, and what its normalizer deletes.
# An entity is *widened* when an encoder token reaches past its edge.

# %%
show.losses(report)

# %% [markdown]
# ### The ceiling
#
# We send the gold labels to the encoder and back, and score them against themselves.
# Any gap to 100% comes from the two tokenizations alone, and no amount of training closes it.
# Spans that are given on text must first move onto the source's tokens, which can widen them too, so they get a row of their own.

# %%
show.ceiling(report)

# %% [markdown]
# ### Training windows
#
# A model input is `[CLS] query [SEP] window [SEP]`. A long answer becomes several windows that overlap.
# They are in the output folder as `windows.parquet`.

# %%
show.windows(report)

# %% [markdown]
# ### The way back
#
# A trained tagger runs on the windows, and each source token gets the mean of its encoder tokens' probabilities.
# Expect a tagger to miss entities in languages that it was not trained on.

# %%
show.tagged(report)

# %% [markdown]
# ### Is the LLM's segmentation the bottleneck?
#
# The alternative to all this is to give the encoder the text cut at the source's boundaries.
# A WordPiece encoder gets a third reading, with the same cuts, in which a part inside a word keeps its `##`.
# The experiment trains the same light head on a frozen encoder for each reading, and scores both on the source's tokens. It needs thousands of rows.

# %%
show.experiment(report)

# %% [markdown] tags=["answer"]
# ## The answer

# %% tags=["answer"]
display.answer(report) + display.signature(report)

# %% [markdown]
# ## Limits
#
# - The built-in rows are a dozen model-labelled sentences: enough to show the method, not to measure it.
# - An unknown token covers its source tokens, but the encoder cannot read them.
# - BIO labels cannot express entities that overlap.
#
# ## On your own rows
#
# ```bash
# korlab run alignment -p source qwen -p encoder my-encoder -p rows answers.jsonl
# ```
#
# [Rows](../book/reference/formats.md#labelled-answers) are ids with labels, text with spans, words with tags, a CoNLL file, or an export of Label Studio, doccano, Prodigy or spaCy. A [guide](../book/guides/tagger.md) goes on to train the tagger and score it.

# %% [markdown] tags=["lesson"]
# ## Exercises
#
# 1. Put an encoder token in the entity only if all its source tokens are. Entities can no longer widen; what happens to them instead, and to the ceiling?
# 2. Load mBERT as `tagger`, and run the four trips again. Which names does it keep, and which does it turn into `[UNK]`?
# 3. Cut `generated` off in the middle of a syllable, as a length limit might. Make `source_characters` survive that, and compare with `Aligner`.
