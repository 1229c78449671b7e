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
# Your chatbot's LLM has just written "어제 뚝섬에서 똠얌꿍을 먹었다" ("I ate tom yum goong at Ttukseom yesterday").
# You want to highlight the place name, 뚝섬, so that it can be fact-checked. You have thousands of earlier answers in which such names are labelled, with one label on each [token](../book/glossary.md#token) that the LLM generated.
#
# The usual tool for the job is a *tagger*: a small [encoder](../book/glossary.md#encoder), such as BERT, that is trained to give each token a label.
# But the encoder has its own tokenizer, which splits the same sentence in other places, so your labels do not fit its tokens. There are two ways out:
#
# 1. Let the encoder tokenize the text itself. Move the labels onto its tokens for training, and move its predictions back onto the LLM's tokens. This is called *alignment*.
# 2. Skip the alignment, and pass the LLM's tokens to the encoder as if they were words.
#
# In this chapter you will learn how to do both, and how to measure what each costs in the tagger's accuracy.
#
# > **To run this notebook**, install korlab from a clone of its repository with `pip install ".[jupyter,qwen,torch]"`. Open the file with `jupyter lab alignment.ipynb`; if you do not have it, `korlab copy alignment` writes it. Shift+Enter runs one cell, and *Run → Run All Cells* runs them all. It is a chapter of the korlab book: in the clone, `make book` builds it as `_build/html/notebooks/alignment.html`, and `book/glossary.md` explains its terms.

# %%
import korlab
from korlab import alignment, display
from korlab.alignment import views as show

# %% [markdown] tags=["lesson"]
# ## The lesson
#
# ### One answer, two tokenizations
#
# Our LLM uses Tekken, the tokenizer of Mistral's models, and our encoder is XLM-R.
# korlab calls the LLM's tokens the *source* tokens, because the labels start there.

# %% tags=["lesson", "remove-stderr"]
llm = korlab.load_tokenizer("tekken")
xlmr = korlab.load_tokenizer("FacebookAI/xlm-roberta-base")

answer = "어제 뚝섬에서 똠얌꿍을 먹었다."
generated = llm.encode([answer])[0].tolist()
display.strips(
    {"the LLM": llm.spell(generated), "the encoder": xlmr.pieces(answer)},
    "The same answer in both tokenizers. Each box is one token, and a dot is a space.",
)

# %% [markdown] tags=["lesson"]
# The LLM has 17 tokens and the encoder has 13, so labels cannot be copied by position.
#
# The LLM's tokenizer is [byte-level](../book/glossary.md#byte-level), which means that a token can hold just part of a character.
# A Korean syllable takes three bytes in [UTF-8](../book/glossary.md#utf-8), and the raised digits say which of them a token holds: `뚝¹²` is the first two bytes of 뚝, and `뚝³` is the third.
# The encoder keeps syllables whole. It has no token for the rare 똠, and writes its [unknown token](../book/glossary.md#unknown-token), `<unk>`, there.
#
# ### Link the tokens that share a character
#
# The two tokenizations have one thing in common, the text. So we find out which characters each token covers, and *link* two tokens when they share a character.
#
# For the LLM, we join the bytes of all tokens and decode them once. Then we note which character each byte belongs to, and hand the bytes back to their tokens.


# %% tags=["lesson"]
def source_characters(ids, errors="strict"):
    """Return the text, and for each of the LLM's tokens the positions of its characters."""
    token_bytes = [llm.token_bytes(token) for token in ids]
    text = b"".join(token_bytes).decode(errors=errors)

    character_of_byte = []
    for position, character in enumerate(text):
        character_of_byte += [position] * len(character.encode())

    covered, start = [], 0
    for piece in token_bytes:
        covered.append(set(character_of_byte[start : start + len(piece)]))
        start += len(piece)
    return text, covered


# %% [markdown] tags=["lesson"]
# The encoder's tokenizer does this work for us. It returns [offsets](../book/glossary.md#offsets), the start and end of each token in the text.
# One kind of token needs care. XLM-R puts a space at the start of every word. Before a rare syllable, that space becomes a token of its own, shown above as a lone dot. It only marks where a word starts, so we give it no characters.


# %% tags=["lesson"]
def encoder_characters(tokenizer, text):
    """Return the positions of the characters of each of the encoder's tokens."""
    offsets = tokenizer.encode([text], offsets=True).offsets.tolist()
    covered = []
    for piece, (start, end) in zip(tokenizer.pieces(text), offsets, strict=True):
        covered.append(set() if piece == " " else set(range(start, end)))
    return covered


def link(source_covers, encoder_covers):
    """Return, for each source token, the indices of the encoder tokens that it overlaps."""
    return [
        [index for index, theirs in enumerate(encoder_covers) if own & theirs]
        for own in source_covers
    ]


# %% tags=["lesson"]
def dotted(pieces):
    """Return tokens as one string, with each token's own spaces shown as dots."""
    return " ".join(piece.replace(" ", "·") for piece in pieces)


text, source_covers = source_characters(generated)
encoder_covers = encoder_characters(xlmr, text)
links = link(source_covers, encoder_covers)

source_pieces, encoder_pieces = llm.spell(generated), xlmr.pieces(text)
display.table(
    [
        {
            "source token": dotted([source_pieces[index]]),
            "characters": str(sorted(source_covers[index])),
            "encoder token": dotted(encoder_pieces[linked] for linked in links[index]),
        }
        for index in range(7)
    ],
    "The first seven source tokens, the positions of their characters, and their links.",
)

# %% [markdown] tags=["lesson"]
# Characters are counted from 0, so the place name 뚝섬 is characters 3 and 4. Both parts of 뚝 cover character 3 (the first also holds the space before it), so both are linked to the encoder's one token 뚝.
#
# ### Move the labels along the links
#
# A labelled stretch of text, such as a name, is called an *entity*. The usual way to write it down is *BIO*: the entity's first token is labelled B (begin), its other tokens I (inside), and all other tokens O (outside).
# A model needs numbers, so O is 0, B is 1 and I is 2.


# %% tags=["lesson"]
def bio(inside):
    """Turn a flag for each token into BIO labels, for a text with one entity."""
    labels = []
    for flag in inside:
        if not flag:
            labels.append(0)
        elif 1 in labels:
            labels.append(2)
        else:
            labels.append(1)
    return labels


def label_name(text, source_covers, name):
    """Label the source tokens that hold any character of the name."""
    start = text.index(name)
    positions = set(range(start, start + len(name)))
    return bio(own & positions for own in source_covers)


# %% [markdown] tags=["lesson"]
# Now for the move itself: an encoder token belongs to the entity if *any* source token that is linked to it does. The first such token gets B, and the others I.
#
# An encoder token without a link, such as the lone mark for a word's start, has no text that could be right or wrong.
# It gets the label −100, which PyTorch's loss function skips, so the tagger is taught nothing about it.


# %% tags=["lesson"]
def to_encoder(labels, links, encoder_covers, rule=any):
    """Return a label for each encoder token."""
    linked_labels = [[] for _ in encoder_covers]
    for label, indices in zip(labels, links, strict=True):
        for index in indices:
            linked_labels[index].append(label)

    moved = bio(own and rule(own) for own in linked_labels)
    return [label if own else -100 for label, own in zip(moved, linked_labels, strict=True)]


source_labels = label_name(text, source_covers, "뚝섬")
encoder_labels = to_encoder(source_labels, links, encoder_covers)

meanings = {0: "O, outside", 1: "B, begins the name", 2: "I, inside it", -100: "no text, skipped"}
display.table(
    [
        {"encoder token": dotted([piece]), "label": label, "meaning": meanings[label]}
        for piece, label in zip(encoder_pieces[:5], encoder_labels[:5], strict=True)
    ],
    "The labels of the first five encoder tokens.",
)

# %% [markdown] tags=["lesson"]
# The name had four source tokens, and now has two encoder tokens. These labels are what the tagger is trained on.
#
# ### Check it
#
# korlab's `Aligner` does the same for whole batches, and also copes with several entities, broken bytes and [special tokens](../book/glossary.md#special-token). On our sentence it must agree with us.

# %% tags=["lesson"]
aligned = alignment.Aligner(llm, xlmr).align(generated, source_labels)

assert aligned.source_to_encoder == links
assert aligned.labels == encoder_labels

# %% [markdown] tags=["lesson"]
# ### Break it: decode one token at a time
#
# There seems to be an easier way to find a source token's characters: decode each token by itself, and add up the lengths.
# That works as long as no token splits a character, as in plain English. Let us try it on our sentence.

# %% tags=["lesson"]
naive_covers, counted = [], 0
for token in generated:
    length = len(llm.decode([token]))
    naive_covers.append(set(range(counted, counted + length)))
    counted += length

naive_links = link(naive_covers, encoder_covers)
naive_labels = to_encoder(source_labels, naive_links, encoder_covers)


# %% tags=["lesson"]
def labelled(pieces, labels):
    """Return the tokens that are labelled as part of the entity."""
    return dotted(piece for piece, label in zip(pieces, labels, strict=True) if label > 0)


display.table(
    [
        {
            "decoded": "all at once",
            "characters": len(text),
            "labelled as the place": labelled(encoder_pieces, encoder_labels),
        },
        {
            "decoded": "token by token",
            "characters": counted,
            "labelled as the place": labelled(encoder_pieces, naive_labels),
        },
    ],
    "The length of the text, and the encoder tokens that get the name's label.",
)

# %% [markdown] tags=["lesson"]
# Part of a syllable is not valid UTF-8, so each part decodes to a replacement character (�) of its own. Five syllables are split in two, so we count 22 characters in a text that has only 17.
# Everything after the first split is shifted, and the label spills onto 에서 ("at"). No error is raised: the tagger would simply be trained on wrong labels.
#
# ### Score a tagger with F1
#
# To say what a method costs, we need a score. Taggers are scored by [F1](../book/glossary.md#f1), for which a predicted entity is *right* only if its start, its end and its type, such as PER for a person or LOC for a place, all match a true one.
#
# The sentence "Anna Berg met Tom in Oslo" has three entities: "Anna Berg", "Tom" and "Oslo". Suppose that a tagger predicts two, "Anna" and "Tom". Only "Tom" is right.
# Its *precision* is 1 right of 2 predicted, and its *recall* is 1 right of 3 true. F1 combines the two:
#
# > F1 = 2 × right / (true + predicted) = 2 × 1 / (3 + 2) = 40%


# %% tags=["lesson"]
def f1_percent(true, predicted):
    """Return the F1 of two sets of entities."""
    return 100 * 2 * len(true & predicted) / (len(true) + len(predicted))


sentence = "Anna Berg met Tom in Oslo"
true = {(0, 9, "PER"), (14, 17, "PER"), (21, 25, "LOC")}  # start, end and type
predicted = {(0, 4, "PER"), (14, 17, "PER")}
print(f"F1 of this tagger: {f1_percent(true, predicted):.0f}%")

# %% [markdown] tags=["lesson"]
# korlab's `score` gives the same figure.

# %% tags=["lesson"]
spans = [alignment.Span(start, end, 1, kind) for start, end, kind in sorted(predicted)]
prediction = alignment.Prediction(sentence, None, spans)
scores = alignment.score([prediction], [{"text": sentence, "spans": list(map(list, true))}])

assert scores["characters"]["overall"]["f1_percent"] == f1_percent(true, predicted)

# %% [markdown] tags=["lesson"]
# ### What alignment costs: the ceiling
#
# Imagine a perfect tagger, one that predicts exactly the labels that we moved onto the encoder's tokens. Would it score 100% on the LLM's tokens?
# We can find out without training anything: move the true labels to the encoder, move them back, and score what returns.
# That score is the *ceiling*, since learning the training labels perfectly gets a tagger no further.
#
# On the way back, a source token belongs to the entity if more than half of its linked encoder tokens do.


# %% tags=["lesson"]
def there_and_back(tokenizer, text, name, rule=any):
    """Return the text that is labelled after a move to the encoder's tokens and back."""
    _, source_covers = source_characters(llm.encode([text])[0].tolist())
    encoder_covers = encoder_characters(tokenizer, text)
    links = link(source_covers, encoder_covers)
    moved = to_encoder(label_name(text, source_covers, name), links, encoder_covers, rule)

    positions = set()
    for own, indices in zip(source_covers, links, strict=True):
        votes = sum(moved[index] > 0 for index in indices)
        if votes > len(indices) / 2:
            positions |= own
    return text[min(positions) : max(positions) + 1].strip()


# %% tags=["lesson"]
places = {  # each place name, with a sentence that holds it
    "뚝섬": answer,
    "부산": "우리는 내일 부산으로 떠난다.",  # We leave for Busan tomorrow.
    "한국": "그 친구는 한국에서 자랐다.",  # That friend grew up in Korea.
    "동해": "여름에는 동해도 따뜻하다.",  # In summer, the East Sea is warm too.
}
returned = {name: there_and_back(xlmr, text, name) for name, text in places.items()}
display.table(
    [{"true entity": name, "comes back as": back} for name, back in returned.items()],
    "Four place names, moved to XLM-R's tokens and back.",
)

# %% [markdown] tags=["lesson"]
# The fourth place name comes back one syllable too long. Korean attaches *particles*, small grammatical words such as 도 ("too"), directly to a name.
# The LLM splits 동해도 into 동, 해 and 도, but XLM-R splits it into 동 and 해도. The token 해도 holds both the end of the name and the particle, and it can have only one label.
# We say that the entity has *widened*, and F1 counts it as wrong.
#
# Three of the four entities are right, so the ceiling is 2 × 3 / (4 + 4) = 75%. korlab's `alignment.run` computes the same.

# %% tags=["lesson"]
ceiling = f1_percent(set(places), set(returned.values()))

examples = [
    {"text": text, "spans": [[text.index(name), text.index(name) + len(name)]]}
    for name, text in places.items()
]
small = alignment.run(source=llm, encoder=xlmr, rows=examples)
assert small.results["ceiling"]["f1_percent"] == ceiling
print(f"Ceiling on four sentences: {ceiling:.0f}% F1")

# %% [markdown] tags=["lesson"]
# ### The other way: pass the LLM's tokens to the encoder
#
# An entity can widen only if an encoder token reaches across the boundary between two source tokens.
# That is easy to prevent: take the text of each of the LLM's tokens, and have the encoder tokenize it as a separate word. (The parts of a split syllable stay together.)
# It is what you get if you give a Hugging Face tokenizer the list of the LLM's tokens with `is_split_into_words=True`.
#
# To see the catch, we switch to multilingual BERT (mBERT) and an English sentence.
# mBERT's tokenizer is a [WordPiece](../book/glossary.md#wordpiece), which writes `##` before every token that continues a word.
# So `ok` and `##ok` are two different tokens to the model: the first is the word "ok", and the second is the end of a word such as "Vladivostok".

# %% tags=["lesson", "remove-stderr"]
mbert = korlab.load_tokenizer("google-bert/bert-base-multilingual-cased")

flight = "She flew to Vladivostok"
as_words = []
for piece in llm.pieces(flight):
    as_words += mbert.pieces(piece)

display.strips(
    {
        "the LLM": llm.pieces(flight),
        "mBERT, on the whole text": mbert.pieces(flight),
        "mBERT, on the LLM's tokens as words": as_words,
    },
    "What mBERT reads when it tokenizes the text, and when it is passed the LLM's tokens.",
)

# %% [markdown] tags=["lesson"]
# In the second line, the city is one word: `Vlad` and two tokens with `##`. In the last line, `Vlad`, `i`, `os` and `ok` each start a word, so mBERT reads "Vlad iv ost ok". That is not how names were written in the text that it learned from.
# This happens far more often in Korean, because an LLM splits most Korean words into several tokens.
#
# Passing the tokens as words thus changes two things at once. It moves the boundaries between tokens, and it loses the `##` marks that say where a word goes on.
# We can keep the marks: when one of the LLM's tokens continues a word, we spell it with the `##` tokens of mBERT's [vocabulary](../book/glossary.md#vocabulary), taking the longest that fits each time.

# %% tags=["lesson"]
vocabulary = set(mbert.spell(list(range(mbert.vocab_size))))


def continue_word(text):
    """Tokenize the inside of a word, as WordPiece does."""
    if not text:
        return []
    for end in range(len(text), 0, -1):
        if "##" + text[:end] in vocabulary:
            return ["##" + text[:end], *continue_word(text[end:])]
    return ["[UNK]"]


assert ["Vlad", *continue_word("ivostok")] == mbert.pieces("Vladivostok")

# %% tags=["lesson"]
with_marks = []
for piece in llm.pieces(flight):
    if piece.startswith(" ") or not with_marks:  # the token starts a word
        with_marks += mbert.pieces(piece)
    else:
        with_marks += continue_word(piece)

display.strips(
    {"mBERT, on the LLM's tokens with ##": with_marks},
    "What mBERT reads when the tokens inside a word keep their marks.",
)

# %% [markdown] tags=["lesson"]
# The boundaries are still the LLM's, but mBERT can again see that the city is one word.
# We now have three ways to give a text to the encoder: its own tokens, the LLM's tokens as words, and the LLM's tokens with `##`. Only training a tagger on each can tell which is best.
#
# ### The recorded result
#
# A [recorded run](../book/glossary.md#recorded-run) trained those three taggers. It used 5,000 Korean sentences from KLUE-NER, a data set for named entity recognition (NER) in which people labelled names, dates, times and quantities. The LLM's tokenizer was Qwen's, and the encoder was mBERT.
# The first eight layers of mBERT were fine-tuned on 3,600 of the sentences. Each F1 below pools two trainings with different random seeds, scored on the LLM's tokens in 1,000 other sentences.

# %% tags=["lesson"]
taggers = display.recorded("tagger-klue").results["approximate"]["readings"]
tagger_rows = []
for reading, scores in taggers.items():
    f1, change = scores["source_tokens"]["f1"], scores["source_tokens"]["change"]
    row = {"input": reading, "F1": display.percent(f1["value"]), "change, in points": ""}
    if reading != "own tokens":
        row["change, in points"] = display.estimate(change["value"], change["interval"], "+.1f")
    tagger_rows.append(row)

display.table(tagger_rows, "A fine-tuned tagger on three inputs, with paired 95% intervals.")

# %% [markdown] tags=["lesson"]
# The first row is alignment, in which the encoder tokenizes the text itself. The other two are compared with it:
#
# - Passing the LLM's tokens as words **loses 8.6 points** of F1: 62.7 − 71.3 = −8.6.
# - Passing them with their `##` marks **gains 4.4 points**: 75.7 − 71.3 = +4.4.
#
# Neither [confidence interval](../book/glossary.md#confidence-interval) includes zero, so neither difference is likely to be an accident of the test sentences. *Paired* means that the two taggers are compared on the same sentences.
#
# The last two rows both follow the LLM's boundaries, and only the one without `##` marks loses, so it is the missing marks that do the harm. The boundaries even help, probably because no entity can widen.
# korlab's `CutAligner` and `MarkedCutAligner` make these two inputs. The [findings](../book/findings.md#a-fine-tuned-tagger) have more on this run.
#
# The ceiling of alignment needs no training, so it was also measured on all 5,000 sentences, and for both encoders.

# %% tags=["lesson"]
show.side_by_side([display.recorded("alignment-xlmr"), display.recorded("alignment-mbert")])

# %% [markdown] tags=["lesson"]
# With either encoder, about 8% of the entities widen, as 동해 did, and the ceiling is about 92%.
# That is scored on Qwen's tokens. Scored on the *spans*, the exact characters that KLUE's annotators labelled, it is under 91%, because one of Qwen's tokens can also join a name to its particle.
#
# A source token with no link is *uncovered*, and an entity with none is *lost*. Apart from spaces, which the table leaves out, neither happens. But 5,269 of Qwen's tokens are linked only to mBERT's unknown token, against 79 for XLM-R.

# %% [markdown]
# ## The run
#
# The run aligns a set of labelled answers, the *rows*. It moves their labels from the LLM's tokens (the *source* tokens) to the encoder's, counts what is lost, and saves the result as training data for a tagger.
#
# By default it reads a dozen built-in sentences, as Qwen's tokens. To use your own, edit the [parameters](../book/reference/parameters.md#alignment) in the next cell, or pass them to `korlab run` with `-p`. The [metrics](../book/reference/metrics.md#alignment) define each figure.

# %% tags=["parameters", "hide-input"]
source = "auto"  # The LLM's tokenizer, or empty for plain NER; auto is qwen, but not for ids
encoder = "FacebookAI/xlm-roberta-base"  # The tokenizer of the encoder that will tag them
rows = ""  # A JSONL, Parquet or CoNLL file, an export of labels or klue:FOLDER; by default examples
model = "auto"  # A token classifier to try on the first rows; auto is for built-in rows only
max_len = 512  # Tokens in a model input, query and special tokens included
stride = 128  # Tokens that neighbouring windows share
synth_weight = 1  # The training weight of rows whose variant starts with synthetic
include_synth = True  # Keep rows whose variant starts with synthetic
include_corrected = True  # Keep rows whose variant is corrected
entity_types = []  # The order in which named span labels are numbered; by default alphabetical
label_names = []  # The names of tags that the rows give as numbers, in order
text_field = ""  # The field that holds a row's text, if it has another name than text
label_field = ""  # The field that holds the labels, or a CoNLL column's number, if several could
experiment = False  # Compare a small tagger that reads the encoder's own tokens with one that reads the LLM's
encoding = "utf-8-sig"  # The encoding of text files, such as cp949, cp1251 or utf-16
seed = 0  # The seed of every random choice
include_examples = None  # Quote your text in the report and page; by default only built-in text
output_dir = "korlab-out/alignment"  # The folder for report.json and the run's other files

# %%
settings = alignment.Parameters.gather(globals())

# %% [markdown]
# ### What was read?
#
# Check here that the number of rows and the two tokenizers are the ones that you meant.

# %% tags=["remove-stderr"]
report = alignment.run(**dict(settings))
display.what_was_read(report)

# %% [markdown]
# ### The first answer
#
# Follow the lines to see how each label moves from the left to the right. B marks the token that begins an entity, I the tokens inside it, and O the rest. After B or I comes the entity's type, such as PER for a person or LOC for a place.
# A dot is a space, and a token with raised digits is part of a character: `뚝¹²` holds the first two bytes of 뚝.
# A dash in place of a label stands for −100, which training skips. Such a token has no text of its own that could be right or wrong: a lone dot, for example, is only the encoder's mark for the start of a word.
# Your own rows are shown only if you set `include_examples` to true.

# %%
show.links(report)

# %% [markdown]
# ### What does not carry over?
#
# A source token is *uncovered* when no encoder token shares a character with it. That is harmless for spaces, for special tokens and for characters that the encoder's [normalization](../book/glossary.md#normalization) deletes, so the row to check is "any other cause", which should be 0.
#
# An entity is *widened* when an encoder token reaches past its edge, *merged* when it shares an encoder token with the entity before it, and *lost* when it has no encoder token at all.

# %%
show.losses(report)

# %% [markdown]
# ### The ceiling
#
# We move the true labels to the encoder's tokens and back, and score what returns, as if a perfect tagger had predicted it.
# Any gap to 100% comes from the two tokenizations alone, and more training will not close it.
#
# If your labels are spans of characters, a second row scores against those. It can be lower, because a source token may reach past a span's edge too.

# %%
show.ceiling(report)

# %% [markdown]
# ### Training windows
#
# An encoder reads at most `max_len` tokens, so a long answer is divided into overlapping *windows*. Each model input is `[CLS] query [SEP] window [SEP]`, where the query is the user's question, if the row has one.
# A query is cut at 128 tokens, and the answer at the end of the run says how many were.
# The inputs and their labels are saved in the output folder as `windows.parquet`.

# %%
show.windows(report)

# %% [markdown]
# ### From predictions back to the LLM's tokens
#
# The run can try a trained tagger on the first rows. Each source token gets the mean of the probabilities of its encoder tokens, and the entities are read from those.
# On the built-in rows it tries `dslim/bert-base-NER`, which was trained on English only, so expect it to miss Korean names.
# To try a tagger on your own rows, name it in `model` and set `include_examples` to true.

# %%
show.tagged(report)

# %% [markdown]
# With `experiment` set to true, a further table follows. It compares small taggers that read the encoder's own tokens, the LLM's tokens as separate words and, for a WordPiece encoder, the LLM's tokens with `##` on those that continue a word.
# A useful comparison needs thousands of rows.

# %%
show.experiment(report) if settings.experiment else None

# %% [markdown] tags=["answer"]
# ## The answer

# %% tags=["answer"]
display.answer(report) + display.signature(report)

# %% [markdown]
# ## Limits
#
# - The built-in rows are a dozen model-labelled sentences. They show the method, and are too few to measure it.
# - The experiment keeps the encoder's weights fixed. On KLUE-NER it ranked the three inputs as fine-tuning did, but doubled the loss from passing tokens as words.
# - A source token that is linked to an unknown token counts as covered, although the encoder cannot read it.
# - BIO labels cannot express entities that overlap.
#
# ## On your own rows
#
# Name the LLM's tokenizer, the encoder and your file:
#
# ```bash
# korlab run alignment -p source qwen -p encoder my-encoder -p rows answers.jsonl
# ```
#
# The [rows](../book/reference/formats.md#labelled-answers) can be ids with labels, text with spans, words with tags, a CoNLL file, or an export from Label Studio, doccano, Prodigy or spaCy.
# Rows of ids always need `source`, because the ids do not say which tokenizer wrote them.
# If your text did not come from an LLM, pass `-p source ''`, and each character serves as a source token.
# The [tagger guide](../book/guides/tagger.md) goes on to train a tagger on the windows, and to score it for each type of entity.

# %% [markdown] tags=["lesson"]
# ## What we found
#
# - Labels can move between two tokenizers through the characters that their tokens share. The LLM's bytes must be decoded all at once, or the labels shift without any error.
# - The move has a price, because an encoder token can hold both the end of a name and the particle after it. On KLUE-NER, even a perfect tagger would score an F1 of only about 92%.
# - Passing the LLM's tokens to mBERT as separate words is much worse, even after fine-tuning. A tagger loses 8.6 points of F1, compared with letting mBERT tokenize the text itself.
# - The loss comes from dropping the `##` marks, which tell mBERT that a token continues a word. With the marks kept, the LLM's tokens gain 4.4 points instead.

# %% [markdown] tags=["lesson"]
# ## Exercises

# %% [markdown] tags=["lesson"]
# ### Exercise 1
#
# Put an encoder token in the entity only if *all* of its source tokens are. Entities can then no longer widen. What happens to them instead, and to the ceiling on the four place names?

# %% [markdown] tags=["lesson", "solution"]
# #### Solution

# %% [markdown] tags=["lesson", "solution"]
# `there_and_back` takes the rule as an argument, so we pass `all` in place of `any`.

# %% tags=["lesson", "solution"]
strict = {name: there_and_back(xlmr, text, name, rule=all) for name, text in places.items()}
strict_ceiling = f1_percent(set(places), set(strict.values()))

assert strict["동해"] == "동"
assert strict_ceiling == ceiling
display.table(
    [
        {"true entity": name, "with any": returned[name], "with all": strict[name]}
        for name in places
    ],
    f"What comes back under each rule. With all, the ceiling is {strict_ceiling:.0f}% F1.",
)

# %% [markdown] tags=["lesson", "solution"]
# The token 해도 is now left out, so 동해 shrinks to 동. F1 counts that as wrong too, and the ceiling stays at 75%.
# No rule can get this name right, because its end lies in the middle of an encoder token.

# %% [markdown] tags=["lesson"]
# ### Exercise 2
#
# Move the four place names to mBERT's tokens and back. What is the ceiling now? Then try the dish, 똠얌꿍, in the first sentence, with both encoders. Is mBERT the safer choice?

# %% [markdown] tags=["lesson", "solution"]
# #### Solution

# %% [markdown] tags=["lesson", "solution"]
# Only the tokenizer changes. We add the dish as a fifth entity, and put the two encoders side by side.

# %% tags=["lesson", "solution"]
comparison = [
    {
        "true entity": name,
        "XLM-R": there_and_back(xlmr, text, name),
        "mBERT": there_and_back(mbert, text, name),
    }
    for name, text in (places | {"똠얌꿍": answer}).items()
]

assert [row["mBERT"] for row in comparison] == [*places, "똠얌꿍을"]
assert comparison[-1]["XLM-R"] == "똠얌꿍"
assert mbert.pieces("똠얌꿍을") == ["[UNK]"]
display.table(comparison, "What comes back from each encoder's tokens.")

# %% [markdown] tags=["lesson", "solution"]
# mBERT keeps all four places, so its ceiling on them is 100%. But it fails on the dish.
# When WordPiece cannot spell one syllable, it replaces the whole word with one `[UNK]`, and that word includes the particle 을. XLM-R replaces only the syllable 똠.
# Each encoder widens different entities, so measure the ceiling on your own rows.

# %% [markdown] tags=["lesson"]
# ### Exercise 3
#
# A limit on length can stop an LLM in the middle of a syllable. Keep only the first five tokens of `generated`, and see `source_characters` fail. Make it work, and compare your text and links with those of `Aligner`.

# %% [markdown] tags=["lesson", "solution"]
# #### Solution

# %% [markdown] tags=["lesson", "solution"]
# The fifth token holds only two of the three bytes of 섬, so decoding raises `UnicodeDecodeError`.
# With `errors="replace"`, Python turns the unfinished syllable into one replacement character, �, and the last token covers that.

# %% tags=["lesson", "solution"]
stopped = generated[:5]
try:
    source_characters(stopped)
except UnicodeDecodeError as error:
    print(f"Strict decoding: {error.reason}")

stopped_text, stopped_covers = source_characters(stopped, errors="replace")
stopped_links = link(stopped_covers, encoder_characters(xlmr, stopped_text))
by_aligner = alignment.Aligner(llm, xlmr).align(stopped)

assert by_aligner.text == stopped_text
assert by_aligner.source_to_encoder == stopped_links
print(f"Text with replacement: {stopped_text}")
print(f"Links of the last token: {stopped_links[-1]}")

# %% [markdown] tags=["lesson", "solution"]
# We agree with `Aligner`. The last token has no links, because XLM-R's tokenizer drops the replacement character.
#
# This short fix is right only at the end of a text. The character � takes three bytes itself, so if it stood for two bytes in the middle, our count of bytes would be off from there on. `Aligner` handles that case too.

# %% [markdown] tags=["lesson"]
# ## Where next
#
# The next chapter is [What does training a tokenizer on your text save?](training.ipynb)
