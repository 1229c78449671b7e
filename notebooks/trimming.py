# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How much of a model do my languages need?
#
# Say that your search service embeds Russian and English text with a multilingual encoder. Its weights take 471 MB, and four fifths of that is the embedding matrix: a row for each of 250,000 tokens from about a hundred languages. Your texts never look up most of those rows.
#
# *Trimming* deletes the tokens that you do not need, together with their rows. Nothing is trained, and a text whose tokens all remain gets the same output as before.
# This chapter trims a model, loads the saved copy with `transformers`, and checks on held-out text how often that holds and what happens to the other texts. It needs the extra `torch`.

# %% tags=["parameters", "hide-input"]
model = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"  # A hub id or a folder
corpus = ["ru-commands", "ru-interface"]  # The text that chooses the tokens: any corpus spec
evaluate = ""  # Other text to judge on; by default a part of the corpus is held out
vocab_size = None  # Tokens to keep; by default all that the corpus uses
min_identical_percent = 95.0  # Fail if fewer of a domain's held-out texts are cut as before
keep = []  # Prompts and prefixes that must be cut as before; the chat template is added
holdout_percent = 10.0  # Without evaluate, the share of the corpus to hold out
compared_per_domain = 50  # Identical texts to run, and as many others; 0 is all
max_length = 128  # The most tokens of a text that the models read
tolerance = 0.001  # Fail if an output for an identical text moves by more
text_field = ""  # The field that holds the text; by default that of a known layout
domain_field = ""  # A field whose values split a file into domains
encoding = "utf-8-sig"  # The encoding of text files, such as cp949, cp1251 or utf-16
limit_per_domain = 0  # Texts to sample from each domain; 0 is all
seed = 0  # The seed of every random choice
include_examples = True  # Quote the input's text in the report and the page
output_dir = "korlab-out/trimming"  # The folder for report.json and the run's other files

# %%
import korlab
from korlab import InputError, adaptation, display, training
from korlab.errors import require

study = korlab.Study("trimming", globals())
require("torch", extra="torch", purpose="Trimming a model")

import heapq
import inspect
import random
import re
import unicodedata
import warnings
from hashlib import sha256
from pathlib import Path

import numpy as np
import torch
import transformers

transformers.logging.disable_progress_bar()

# %% [markdown] tags=["lesson"]
# ## The lesson
#
# ### Trim a model by hand
#
# We take BERT, and pretend that it will only ever read three sentences. First we list the ids that they use, along with the special tokens.

# %% tags=["lesson", "remove-stderr"]
import copy

BERT = "google-bert/bert-base-uncased"
bert = transformers.AutoModelForMaskedLM.from_pretrained(BERT).eval()
bert_tokenizer = transformers.AutoTokenizer.from_pretrained(BERT)

known = ["The capital of Italy is Rome.", "France is in Europe.", "Turn on the kitchen light."]
used_ids = {index for ids in bert_tokenizer(known).input_ids for index in ids}
kept_ids = sorted(used_ids | set(bert_tokenizer.all_special_ids))
print(f"{len(kept_ids)} of {len(bert_tokenizer):,} tokens are needed")

# %% [markdown] tags=["lesson"]
# A token's id is only the number of its row. So we number the kept tokens afresh, and copy their rows in the same order.


# %% tags=["lesson"]
def trim(encoder, tokenizer, kept):
    """Return an encoder and a tokenizer that have only the ids in `kept`."""
    small = copy.deepcopy(encoder)
    rows = encoder.get_input_embeddings().weight[kept]
    small.set_input_embeddings(torch.nn.Embedding.from_pretrained(rows))
    tokens = tokenizer.convert_ids_to_tokens(kept)
    return small, transformers.BertTokenizer({token: new for new, token in enumerate(tokens)})


@torch.no_grad()
def embed(encoder, tokenizer, text):
    """Return the mean of a text's hidden states."""
    return encoder(**tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0)


whole, by_hand = (bert.bert, bert_tokenizer), trim(bert.bert, bert_tokenizer, kept_ids)
recombined = "Rome is in Italy."
assert torch.allclose(embed(*whole, recombined), embed(*by_hand, recombined), atol=1e-5)
print("ids before:", bert_tokenizer(recombined).input_ids)
print("ids after: ", by_hand[1](recombined).input_ids)

# %% [markdown] tags=["lesson"]
# The ids differ and the output does not, even for a sentence that was not among the three.
# This is no luck. WordPiece takes the longest token that fits, and Unigram takes the cut with the best score. Removing tokens that lost cannot change which ones win.
#
# ### Break it: a word that the corpus lacked
#
# Our small tokenizer has no way to write "lamp". `training.prune` keeps the same tokens as we did, and also the single letters of the corpus's alphabets, both as `l` and as `##l`, which continues a word.

# %% tags=["lesson"]
pruned = training.prune(BERT, korlab.Corpus.from_texts(known))
letters_too = sorted(set(range(len(bert_tokenizer))) - set(pruned.results["removal_order"]))
with_letters = trim(bert.bert, bert_tokenizer, sorted({*kept_ids, *letters_too}))

unseen = "Turn on the kitchen lamp."
assert len(with_letters[1]) == pruned.vocab_size
assert all(pruned.pieces(text) == with_letters[1].tokenize(text) for text in [*known, unseen])
versions = {"original": whole, "used tokens": by_hand, "used tokens and letters": with_letters}
cuts = {name: tokenizer.tokenize(unseen) for name, (_, tokenizer) in versions.items()}
display.strips(cuts, "A sentence with a word that was not in the corpus.")

# %% [markdown] tags=["lesson"]
# With letters, no text is lost: "lamp" and "oven" remain different inputs. But the model was trained to see "lamp" as one token, so we expect its output to move either way.
# *Cosine similarity* measures that: it is 1 for two outputs that point the same way.

# %% tags=["lesson"]
outputs = {name: embed(*version, unseen) for name, version in versions.items()}
outputs["original, on a sentence about Rome"] = embed(*whole, known[0])
similarities = [
    {"output of": name, "cosine": torch.cosine_similarity(outputs["original"], vector, 0).item()}
    for name, vector in outputs.items()
]
display.table(similarities, "Similarity to the original model's output for the lamp sentence.")

# %% [markdown] tags=["lesson"]
# Spelling is a safety net, not a repair: here it moves the output further than `[UNK]` does, though less than a change of topic. So the figure to watch is the share of texts that need no such help.
#
# > *identical* = the share of held-out texts that the trimmed tokenizer cuts into the same tokens as the original
#
# ### Break it again: a model that writes
#
# A masked language model or a generator also has one output, a *logit*, per token. Trimming keeps the logits of the kept tokens and deletes the others. Softmax then spreads all the probability over what is left.

# %% tags=["lesson"]
question = bert_tokenizer("The capital of France is [MASK].", return_tensors="pt")
assert set(question.input_ids[0].tolist()) <= set(kept_ids)  # so it is cut as before
logits = bert(**question).logits[0, -3].detach()

guesses = []
for name, ids in {"original": range(len(logits)), "trimmed": kept_ids}.items():
    probability, best = logits[list(ids)].softmax(0).max(0)
    guess = bert_tokenizer.convert_ids_to_tokens(ids[best])
    share = display.percent(100 * probability.item(), 0)
    guesses.append({"model": name, "best guess": guess, "probability": share})
display.table(guesses, "The capital of France is …")

# %% [markdown] tags=["lesson"]
# The input is identical, and the answer is wrong, because "paris" is gone. For a model that writes, the corpus must also cover everything that it is to write.
#
# ### Which tokens should stay?
#
# A size may leave room for fewer tokens than the corpus uses, or for more. The obvious rule keeps the commonest ones. `prune` changes it in two ways.
#
# - It ranks a token by its *share* of each domain, not by its count. Otherwise the rare names of a large domain push out the everyday words of a small one.
# - It fills spare room with unused tokens that are written in *familiar* characters. A Russian corpus uses most tokens that contain ы and few that contain ї, so an unused token with ы is the better bet.
#
# These rules were chosen on Russian and English training text, by the sentences of a tenth of its documents, which were held out.

# %% tags=["lesson"]
choice = display.recorded("trimming-choice").results["identical_percent"]
display.table(
    [
        {"tokens": int(size), "rule": rule} | {d: display.percent(p) for d, p in shares.items()}
        for size, rules in choice["minilm"].items()
        for rule, shares in rules.items()
    ],
    "Held-out training sentences that MiniLM's tokenizer cuts as before, by the rule for choosing.",
)

# %% [markdown] tags=["lesson"]
# Read the worst domain in each row, since that decides the verdict. At the two smaller sizes, counts starve the small news domain. Shares take some from Wikipedia and give it far more.
# At the largest size every used token fits, so only the choice of unused ones matters, and the gain is about a point at most. The [findings](../book/findings.md#trimming-a-model) repeat this for mBERT.
#
# ### The recorded result
#
# We trimmed the multilingual MiniLM on all of that training text, to the largest round size within 40% of its parameters. Then we judged it on other text: the same news in Russian and English (NTREX).

# %% tags=["lesson"]
minilm = display.recorded("trimming-minilm")
display.answer(minilm) + display.signature(minilm)

# %% [markdown] tags=["lesson"]
# That run had tens of megabytes of text to choose from. The default run below has a few thousand short texts, so expect a smaller model and a verdict of `fail`: so little text misses words that the next text needs.

# %% [markdown]
# ## The run
#
# From here on, everything follows the [parameters](../book/reference/parameters.md#trimming), and the [metrics](../book/reference/metrics.md#trimming) define each figure.
#
# ### Which texts choose the tokens, and which judge them?
#
# A text that helped to choose the tokens proves nothing, since its tokens were kept for it. So we judge on `evaluate` or, if that is empty, on a part of each domain that is held out from the corpus.
# Either way, we leave out a text if all its sentences also stand in the corpus, whatever their case and spacing.

# %%
if not (0 <= min_identical_percent <= 100 and 0 < holdout_percent < 100):
    raise InputError("min_identical_percent is from 0 to 100, and holdout_percent between those.")
if min(compared_per_domain, limit_per_domain, tolerance) < 0 or max_length < 8:
    raise InputError(
        "compared_per_domain, limit_per_domain and tolerance are 0 or more, "
        "and max_length is 8 or more."
    )


def sample(items, limit):
    """Return `limit` items at random, or all of them if that is 0."""
    lots = random.Random(seed)
    return heapq.nsmallest(limit, items, key=lambda _: lots.random()) if limit else list(items)


def is_held_out(text):
    """Decide by the text itself, so that its copies go the same way."""
    lot = int.from_bytes(sha256(f"{seed} {text}".encode()).digest()[:4]) / 2**32
    return 100 * lot < holdout_percent


def sentences(text):
    plain = unicodedata.normalize("NFKC", text).casefold()
    return {" ".join(part.split()) for part in re.split(r"(?<=[.!?])\s|[\n。]", plain)} - {""}


# %%
reading = {"text_field": text_field, "domain_field": domain_field, "encoding": encoding}
sources = [korlab.load_corpus(corpus, **reading)]
choosing = {name: sample(domain, limit_per_domain) for name, domain in sources[0].items()}
if evaluate:
    sources.append(korlab.load_corpus(evaluate, **reading))
    offered = {name: sample(domain, limit_per_domain) for name, domain in sources[1].items()}
else:
    offered = {name: list(filter(is_held_out, texts)) for name, texts in choosing.items()}
    choosing = {name: [t for t in texts if not is_held_out(t)] for name, texts in choosing.items()}
    choosing = {name: texts for name, texts in choosing.items() if texts}
if not choosing:
    raise InputError("Every text was held out. Add text, or lower holdout_percent.")

fresh = {part for texts in offered.values() for text in texts for part in sentences(text)}
for texts in [*choosing.values(), keep]:
    for text in texts:
        fresh -= sentences(str(text))
held_out = {name: [t for t in texts if sentences(t) & fresh] for name, texts in offered.items()}
left_out = {name: len(offered[name]) - len(held_out[name]) for name in offered}

display.table(
    [
        {
            "domain": name,
            "choose the tokens": len(choosing.get(name, [])),
            "judge them": len(held_out.get(name, [])),
            "left out": left_out.get(name, 0),
        }
        for name in choosing | offered
    ],
    "Texts by their job. Those that are left out also stand in the corpus.",
)

# %% [markdown]
# ### Trim, save and load again
#
# An application adds text of its own to every input, such as a chat template or the prefix `query:`. If one of those tokens went, every input would change. So the template's words and the texts in `keep` join the corpus.


# %% tags=["remove-stderr"]
def load(loader, spec, **options):
    """Call `from_pretrained` for a folder, or for a hub id with an optional @revision."""
    folder = Path(spec).expanduser()
    name, _, revision = (folder, "", "") if folder.is_dir() else spec.partition("@")
    try:
        return loader.from_pretrained(
            name, revision=revision or None, trust_remote_code=False, **options
        )
    except (OSError, ValueError) as error:
        raise InputError(f"transformers cannot load {spec}: {error}".splitlines()[0]) from None


base = korlab.load_tokenizer(model)
old_tokenizer = load(transformers.AutoTokenizer, model)

prompts = [str(text) for text in keep]
if old_tokenizer.chat_template:
    turns = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]
    chat = old_tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
    for marker in base.special_tokens.values():
        chat = chat.replace(marker, "\0")
    prompts += [part for part in chat.split("\0") if part.strip()]

# %% [markdown]
# `training.prune` chooses the tokens. `adaptation.retokenize` moves the rows, renumbers the settings that hold token ids, and writes the folder `model`.

# %% tags=["remove-stderr"]
always = {"(prompts)": prompts * 1000} if prompts else {}  # repeated, so that they rank high
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always", UserWarning)
    trimmed = training.prune(base, korlab.Corpus.from_texts(choosing | always), vocab_size or None)
    adaptation.retokenize(model, trimmed, study.folder / "model")
notes = [str(warning.message) for warning in caught if warning.category is UserWarning]
notes = [note for note in notes if note not in base.warnings()]  # the report adds those itself

# %% [markdown]
# From here on we use only `transformers` and the saved folder, as your application will.


# %% tags=["remove-stderr"]
def load_model(spec):
    """Return a model with its head, in float32, and the bytes that a stored parameter takes."""
    names = load(transformers.AutoConfig, spec).architectures or ["AutoModel"]
    loader = getattr(transformers, names[0], transformers.AutoModel)
    loaded, info = load(loader, spec, output_loading_info=True)
    for name in sorted(info["missing_keys"]):
        if "pooler" not in name:
            raise InputError(f"{spec} has no weights for {name}. Pass a whole, trained model.")
        loaded.get_parameter(name).data.zero_()  # often not stored, and then it would be random
    width = loaded.dtype.itemsize
    return loaded.float().eval().requires_grad_(False), width


old_model, bytes_per_parameter = load_model(model)
new_model, _ = load_model(study.folder / "model")
new_tokenizer = load(transformers.AutoTokenizer, study.folder / "model")

old_vocabulary = old_tokenizer.get_vocab()
new_id_of = {old_vocabulary[token]: new for token, new in new_tokenizer.get_vocab().items()}
old_rows, new_rows = (one.get_input_embeddings().weight for one in (old_model, new_model))
old_ids = [old for old in new_id_of if old < len(old_rows)]  # a special token may have no row
new_ids = [new_id_of[old] for old in old_ids]
rows_are_equal = torch.equal(old_rows[old_ids], new_rows[new_ids])

results = {}
for when, one, size in (("before", old_model, base), ("after", new_model, trimmed)):
    results[f"vocab_size_{when}"] = size.vocab_size
    results[f"parameters_{when}"] = one.num_parameters()
    results[f"megabytes_{when}"] = one.num_parameters() * bytes_per_parameter / 1e6
display.table(
    [
        {
            "model": name,
            "tokens": results[f"vocab_size_{when}"],
            "parameters": results[f"parameters_{when}"],
            "MB": display.number(results[f"megabytes_{when}"], ",.1f"),
        }
        for name, when in (("original", "before"), ("trimmed", "after"))
    ],
    "The size of the model. MB are those of its weights.",
)

# %% [markdown]
# ### Which texts are cut as before?
#
# We encode every held-out text with both tokenizers. A text is *identical* if it gets the same tokens, under their new ids.


# %% tags=["remove-stderr"]
def encode(tokenizer, texts):
    return tokenizer(texts, verbose=False).input_ids if texts else []


def is_identical(before, after):
    return [new_id_of.get(old) for old in before] == after


def percent_of(part, total):
    return 100 * part / total if total else None


old_cuts, identical, changed, extra_tokens, newly_unknown = {}, {}, {}, {}, {}
for name, texts in held_out.items():
    old_cuts[name], new_cuts = encode(old_tokenizer, texts), encode(new_tokenizer, texts)
    identical[name], changed[name], newly_unknown[name] = [], [], 0
    for text, before, after in zip(texts, old_cuts[name], new_cuts, strict=True):
        (identical if is_identical(before, after) else changed)[name].append(text)
        if after.count(new_tokenizer.unk_token_id) > before.count(old_tokenizer.unk_token_id):
            newly_unknown[name] += 1
    old_total, new_total = sum(map(len, old_cuts[name])), sum(map(len, new_cuts))
    extra_tokens[name] = percent_of(new_total - old_total, old_total)
    if sum(ids.count(old_tokenizer.unk_token_id) for ids in old_cuts[name]) > old_total / 20:
        notes.append(
            f"The original already turns over 5% of the tokens of {name} into its unknown token, "
            "so it may not suit that text, trimmed or not."
        )

identical_percent = {
    name: percent_of(len(identical[name]), len(held_out[name])) for name in offered
}
prompt_cuts = zip(encode(old_tokenizer, prompts), encode(new_tokenizer, prompts), strict=True)
prompts_are_kept = all(is_identical(before, after) for before, after in prompt_cuts)
display.table(
    [
        {
            "domain": name,
            "texts": len(held_out[name]),
            "identical": display.percent(identical_percent[name]),
            "more tokens": display.percent(extra_tokens[name]),
            "texts that gain an unknown token": newly_unknown[name],
        }
        for name in held_out
    ],
    "How the trimmed tokenizer cuts the held-out texts.",
)

# %% [markdown]
# In a text that changed, a word whose token is gone is spelled in smaller pieces.


# %%
def pieces(tokenizer, text):
    return tokenizer.convert_ids_to_tokens(tokenizer(text, add_special_tokens=False).input_ids)


examples = [min(texts, key=len) for texts in changed.values() if texts]
examples = [text for text in examples if include_examples and len(text) < 200][:3]
strips = [
    (name, pieces(tokenizer, text))
    for text in examples
    for name, tokenizer in (("original", old_tokenizer), ("trimmed", new_tokenizer))
]
label = "The shortest text that changed, by domain."
display.strips(strips, label if strips else "No short text changed, or none may be quoted.")

# %% [markdown]
# ### Are the outputs the same?
#
# We run a sample of the identical texts through both models, and compare every number that comes out: the hidden states, and whatever the model's head gives. Where the head has a logit per token, we compare those of the kept tokens.

# %%
window = min(max_length, base.max_length or max_length)
has_token_logits = old_model.get_output_embeddings() is not None


def run(one, tokenizer, text, kept):
    """Return a model's outputs for a text. The first holds a hidden state per token."""
    inputs = tokenizer(text, truncation=True, max_length=window, return_tensors="pt")
    accepted = inspect.signature(one.forward).parameters
    inputs = {name: value for name, value in inputs.items() if name in accepted}
    if "decoder_input_ids" in accepted:
        inputs["decoder_input_ids"] = inputs["input_ids"]
    output = dict(one(**inputs, output_hidden_states=True))
    if has_token_logits:
        name = "prediction_logits" if "prediction_logits" in output else "logits"
        output[name] = output[name][..., kept]
    layers = output.get("encoder_hidden_states") or output["hidden_states"]
    tensors = [layers[-1][0], *filter(torch.is_tensor, output.values())]
    if one is old_model and any(tensor.isnan().any() for tensor in tensors):
        raise InputError(f"{model} gives NaN before it is trimmed. Pass a model that works.")
    return tensors


def run_both(texts):
    """Yield both models' outputs for each text of a sample."""
    for text in sample(list(dict.fromkeys(texts)), compared_per_domain):
        if pieces(old_tokenizer, text) and pieces(new_tokenizer, text):
            before = run(old_model, old_tokenizer, text, old_ids)
            yield before, run(new_model, new_tokenizer, text, new_ids)


# %% tags=["remove-stderr"]
max_difference, compared = {}, {}
for name, texts in identical.items():
    differences = [
        np.max([(a - b).where(a != b, 0).abs().max() for a, b in zip(*both, strict=True)])
        for both in run_both(texts)
    ]
    compared[name] = len(differences)
    max_difference[name] = float(np.max(differences)) if differences else None
display.table(
    [
        {
            "domain": name,
            "texts compared": compared[name],
            "largest difference": display.number(max_difference[name], ".4f"),
        }
        for name in identical
    ],
    "The outputs of both models on identical texts. Only rounding may differ.",
)

# %% [markdown]
# ### How far do the other texts move?
#
# For a text that is cut otherwise, we average each model's last hidden states and take the cosine similarity of the two. A value means little by itself, so the last column gives the original's similarity between *different* texts of the sample.

# %% tags=["remove-stderr"]
moved = {}
for name, texts in changed.items():
    means = [(before[0].mean(0), after[0].mean(0)) for before, after in run_both(texts)]
    if means:
        before, after = map(torch.stack, zip(*means, strict=True))
        cosines = torch.cosine_similarity(before, after)
        unrelated = torch.cosine_similarity(before[1:], before[:-1])
        moved[name] = {
            "texts": len(means),
            "median_cosine": cosines.quantile(0.5).item(),
            "lowest_cosine": cosines.min().item(),
            "unrelated_cosine": unrelated.quantile(0.5).item() if len(unrelated) else None,
        }
display.table(
    [
        {
            "domain": name,
            "texts compared": figures["texts"],
            "median": display.number(figures["median_cosine"], ".3f"),
            "lowest": display.number(figures["lowest_cosine"], ".3f"),
            "different texts, median": display.number(figures["unrelated_cosine"], ".3f"),
        }
        for name, figures in moved.items()
    ],
    "Cosine similarity between the two models' outputs on the texts that changed.",
    empty="No held-out text changed.",
)

# %% [markdown]
# ### Does it still write the same?
#
# This concerns only a model with a logit per token. A generator greedily continues the first half of some identical texts by eight tokens, and a masked language model fills in their middle token.


# %% tags=["remove-stderr"]
def write(one, tokenizer, text):
    """Return the ids that a model writes for a text."""
    ids = tokenizer(text, truncation=True, max_length=window, return_tensors="pt").input_ids
    middle = ids.shape[1] // 2
    if not one.can_generate():
        ids[0, middle] = tokenizer.mask_token_id
        return [one(ids)[0][0, middle].argmax().item()]
    if not one.config.is_encoder_decoder:
        ids = ids[:, : max(middle, 1)]
    greedy = {"do_sample": False, "num_beams": 1, "max_new_tokens": min(8, window // 2)}
    return one.generate(ids, attention_mask=torch.ones_like(ids), **greedy)[0].tolist()


same_writing = {}
if has_token_logits and (old_model.can_generate() or old_tokenizer.mask_token):
    for name, texts in identical.items():
        tried = [text for text in sample(sorted(set(texts)), 20) if pieces(old_tokenizer, text)]
        same = [
            is_identical(write(old_model, old_tokenizer, t), write(new_model, new_tokenizer, t))
            for t in tried
        ]
        same_writing[name] = {"texts": len(tried), "same": sum(same)}
display.table(
    [{"domain": name, **counts} for name, counts in same_writing.items()],
    "Identical texts for which both models write the same tokens.",
    empty="This model does not write tokens.",
)

# %% [markdown]
# ### What would another size give?
#
# `prune` removes tokens in one order, whatever the size. So each text has a smallest vocabulary that still holds all its tokens, and we can draw the whole curve without trimming again.
# It rises steeply while the corpus's own tokens come in, and slowly after that, where `prune` has to guess.

# %%
removal_order = trimmed.results["removal_order"]
full_size = len(old_vocabulary)
smallest_size = full_size - len(removal_order)
size_to_hold = {index: full_size - turn for turn, index in enumerate(removal_order)}
sizes_needed = {
    name: np.sort([max((size_to_hold.get(i, 0) for i in ids), default=0) for ids in cuts])
    for name, cuts in old_cuts.items()
    if cuts
}

per_token = sum(p[0].numel() for p in old_model.parameters() if p.shape[:1] == (len(old_rows),))


def megabytes(size):
    parameters = results["parameters_after"] + (size - trimmed.vocab_size) * per_token
    return parameters * bytes_per_parameter / 1e6


def identical_at(size):
    return {name: 100 * np.mean(needed <= size) for name, needed in sizes_needed.items()}


grid = np.geomspace(smallest_size, full_size, 40).round().astype(int).tolist()
curve = [
    {"vocab_size": size, "megabytes": megabytes(size), "identical_percent": identical_at(size)}
    for size in sorted({*grid, trimmed.vocab_size})
]
enough = [smallest_size]
for needed in sizes_needed.values():
    reached = 100 * np.arange(1, len(needed) + 1) / len(needed) >= min_identical_percent
    enough.append(needed[reached][0])
size_for_limit = int(max(enough)) if sizes_needed else None

# %%
worst_first = sorted(sizes_needed, key=identical_percent.get)[:6]
with display.plot(
    "Identical texts against the model's size, for up to six of the worst domains. "
    "The dashed line is this run's size, and the dotted line is the limit."
) as picture:
    axes = picture.axes
    for name in worst_first:
        shares = [point["identical_percent"][name] for point in curve]
        axes.plot([point["megabytes"] for point in curve], shares)
    if worst_first:
        axes.legend([name[:26] for name in worst_first], loc="lower right")
    axes.axvline(results["megabytes_after"], color="grey", linestyle="--")
    axes.axhline(min_identical_percent, color="grey", linestyle=":")
    axes.set(xlabel="weights, MB", ylabel="identical texts, %", ylim=(0, 102))
picture

# %% [markdown]
# ### The verdict
#
# Each domain is judged by itself. It fails if too few of its texts are identical, or if the outputs differ on those that are. It is undecided if it has fewer than 20 different held-out texts, or if none could be compared.

# %%
failures, doubts = [], []
for name, share in identical_percent.items():
    if share is not None and share < min_identical_percent:
        failures.append(
            f"Too many texts change: {display.percent(share)} of {len(held_out[name]):,} in {name} "
            f"are cut as before, and the limit is {min_identical_percent:g}%."
        )
    if compared[name] and not max_difference[name] <= tolerance:  # NaN fails too
        failures.append(
            f"Outputs differ: by {max_difference[name]:.2g} on identical texts of {name}, and the "
            f"tolerance is {tolerance:g}. Do not ship this model."
        )
    if (different := len(set(held_out[name]))) < 20:
        doubts.append(
            f"Too few texts: {name} has {different} different ones that are not in the corpus, and "
            "a pass needs 20. Give other text as evaluate, or raise holdout_percent."
        )
    elif not compared[name]:
        doubts.append(f"Nothing to compare: no text of {name} is cut as before. Raise vocab_size.")
if not rows_are_equal:
    failures.append("Embeddings differ: a kept token lost its row. Do not ship this model.")
if not prompts_are_kept:
    failures.append("Prompts change: keep or the chat template is cut otherwise. Raise vocab_size.")

advice = []
if size_for_limit and trimmed.vocab_size < size_for_limit < full_size:
    advice.append(
        f"Add text like this to the corpus, or set vocab_size to {size_for_limit} "
        f"({megabytes(size_for_limit):,.0f} MB) or more. That size is fitted to these held-out "
        "texts, so confirm it on others."
    )
passed = (
    f"In each domain, at least {min_identical_percent:g}% of the held-out texts are cut as before. "
    f"Every kept token has its old embedding, and on {sum(compared.values()):,} identical texts "
    f"no output moved by more than {tolerance:g}. The trimmed model is in the folder model."
)

# %%
headline = [
    f"The model shrinks from {results['megabytes_before']:,.0f} MB to "
    f"{results['megabytes_after']:,.0f} MB, and keeps "
    f"{display.percent(100 * results['parameters_after'] / results['parameters_before'])} of its "
    f"parameters and {trimmed.vocab_size:,} of {base.vocab_size:,} tokens."
]
for name in worst_first:
    line = f"In {name}, {display.percent(identical_percent[name])} of {len(held_out[name]):,} "
    line += "held-out texts are cut as before."
    if name in moved:
        line += f" The others' outputs have a median cosine of {moved[name]['median_cosine']:.3f}"
        line += " to the original's."
    headline.append(line)

if total := sum(left_out.values()):
    notes.append(f"Texts that were not judged, because they also stand in the corpus: {total:,}.")
if total := sum(newly_unknown.values()):
    notes.append(f"Texts that gain an unknown token, for a letter of another alphabet: {total:,}.")
expected = identical_at(trimmed.vocab_size)
if any(expected[name] > identical_percent[name] + 1e-9 for name in expected):
    notes.append(
        "Some texts changed though all their tokens were kept, so the curve is too high. "
        "transformers reads the original's tokenizer otherwise than its files say."
    )
if has_token_logits:
    same, tried = (sum(row[key] for row in same_writing.values()) for key in ("same", "texts"))
    notes.append(
        "The verdict covers what the model reads, not what it writes. Kept tokens have the same "
        "logits, but the softmax is over fewer, so their probabilities rise, and dropped tokens "
        f"can no longer be written. Both models wrote the same for {same} of {tried} texts."
    )

results |= {
    "texts": {name: len(texts) for name, texts in held_out.items()},
    "left_out_texts": left_out,
    "identical_percent": identical_percent,
    "extra_tokens_percent": extra_tokens,
    "newly_unknown_texts": newly_unknown,
    "compared_texts": compared,
    "max_difference": max_difference,
    "approximate": {"changed_texts": moved, "same_writing": same_writing},
    "curve": curve,
    "vocab_size_for_limit": size_for_limit,
    "examples": examples,
}
report = study.finish(
    results,
    read=[base, *sources],
    subject=f"the trimmed {base.name}",
    headline=headline,
    verdict="fail" if failures else "undecided" if doubts else "pass",
    reasons=[*failures, *doubts, *advice] if failures or doubts else passed,
    warnings=notes,
)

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
# - The share of identical texts holds for text like the held-out text. A new topic brings new words, and a long text is likelier than a short one to hold a dropped token.
# - A changed text is not always a wrong answer. The cosine says how far an output moved, and only your own benchmark says what that costs.
# - A letter of an alphabet that the corpus lacks becomes the unknown token, unless the tokenizer can fall back to bytes.
# - Trimming saves disk and memory. An encoder gets no faster, since looking up a row costs the same in any matrix.
# - Token ids change, so ids that you have stored are void. `model/old_to_new.json` gives each old id's new one.
# - The texts are held in memory. For a corpus of gigabytes, set `limit_per_domain`.
#
# ## On your own model
#
# Give text of every kind that the model must serve, a domain for each, and the prefixes that your application adds.
#
# ```bash
# korlab run trimming -p model my-model/ -p corpus '{ru: ru.txt, en: en.txt}' \
#   -p evaluate last-week.txt -p keep '["query:"]' --check
# ```
#
# The folder `korlab-out/trimming/model` opens as the original did: with `from_pretrained`, with `pipeline`, or with `SentenceTransformer`. It is written even if the verdict is `fail`.

# %% [markdown] tags=["lesson"]
# ## Exercises
#
# 1. Keep `l` but not `##l`, and likewise for the other letters. What becomes of "lamp"?
# 2. Add "Paris is large." to the three sentences. Is the trimmed model's probability for "paris" then the same as the original's? Work it out from the logits.
# 3. Run the chapter with the `vocab_size` that its answer suggests, and with another `seed`. Does it pass? Why might it not?
