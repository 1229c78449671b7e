# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Will this tokenizer destroy my language?
#
# An *encoder*, a model such as BERT that reads text to classify or tag it, cannot learn what its tokenizer threw away.
# Nothing in a training log says that it did.
#
# This audit says go or no-go before you fine-tune. It also finds the `max_length` that your texts need.

# %% tags=["parameters", "hide-input"]
tokenizer = "google-bert/bert-base-multilingual-cased"  # The tokenizer to judge: an alias, hub id, folder or file
alternatives = ["google-bert/bert-base-uncased"]  # Others to show beside it
corpus = "ru-commands"  # A corpus spec: a file, folder, glob, klue, hf:ID, a built-in name, or a list or mapping
language = "ru"  # Whose script and hazards to audit: ru, ko, uk, or a YAML profile
terms = []  # Device and service names that must survive: a list, or files of them
samples = []  # Probes to show token by token, as a list or a file; by default the language's dozen
max_length = 128  # The longest input that you plan for, special tokens included
margin = 6  # Tokens to add to the 99th percentile for the recommended length
max_truncated_percent = 1  # The share of texts that may exceed max_length
max_lost_percent = 0.5  # The share of letters and digits that the model may fail to see
max_tokens_per_letter = None  # More is spelling out; by default the language's limit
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
output_dir = "korlab-out/audit"  # The folder for report.json and the run's other files

# %%
import korlab
from korlab import audit, display
from korlab.audit import views as show

settings = audit.Parameters.gather(globals())

# %% [markdown] tags=["lesson"]
# ## The lesson
#
# ### One command
#
# Three tokenizers read a voice command that means "turn off my night light". `##` marks a token that continues a word.

# %% tags=["lesson", "remove-stderr"]
from collections import Counter, defaultdict

import pandas as pd

mbert = korlab.load_tokenizer("mBERT=google-bert/bert-base-multilingual-cased")
uncased = korlab.load_tokenizer("uncased=google-bert/bert-base-uncased")
t5 = korlab.load_tokenizer("T5=google-t5/t5-small")

command = "выключи мой ночник"
display.strips(
    {t.name: t.pieces(command) for t in (mbert, uncased, t5)}, "Each colour is one token."
)

# %% [markdown] tags=["lesson"]
# mBERT keeps parts of words together. The English BERT spells them out, and one of its letters is not ours.
# T5 writes `<unk>`, its *unknown token*, for letters that it lacks.
#
# ### Lost letters
#
# A tokenizer can tell where in the text each token lies: its *offsets*. The letters under an unknown token never reach the model.
#
# > *lost* = 100 · letters and digits under an unknown token / all letters and digits


# %% tags=["lesson"]
def lost_letters(tokenizer, text):
    encoded = tokenizer.encode([text], offsets=True)
    hidden = set()
    for token, (start, end) in zip(encoded.ids, encoded.offsets, strict=True):
        if token == tokenizer.special_ids["unk"]:
            hidden.update(range(start, end))
    return [text[at] for at in sorted(hidden) if text[at].isalnum()]


def lost_percent(tokenizer, texts):
    lost = sum(len(lost_letters(tokenizer, text)) for text in texts)
    return 100 * lost / sum(letter.isalnum() for text in texts for letter in text)


print("T5 loses:", *lost_letters(t5, command))

# %% [markdown] tags=["lesson"]
# Now the same on 1,000 commands, made from Home Assistant's templates.

# %% tags=["lesson"]
commands = list(korlab.load_corpus("ru-commands")["ru-commands"])
lost = pd.Series({t.name: lost_percent(t, commands) for t in (mbert, uncased, t5)})
lost.round(2).to_frame("letters lost, %")

# %% [markdown] tags=["lesson"]
# T5 is a tokenizer that does lose letters, about one in five. Here are the commonest.

# %% tags=["lesson"]
missing = Counter(letter for text in commands for letter in lost_letters(t5, text))
pd.DataFrame(missing.most_common(5), columns=["letter", "times lost"])

# %% [markdown] tags=["lesson"]
# ### Break it: trust a loss of 0%
#
# By this measure the English BERT is as good as mBERT. But the measure assumes that damage always shows as an unknown token.
#
# Before it cuts, a tokenizer may rewrite the text with a *normalizer*, for instance to remove accents.
# A *collision* is two different texts that end up with the same ids. To find them, group texts by their ids.


# %% tags=["lesson"]
def collisions(tokenizer, texts):
    groups = defaultdict(list)
    for text, ids in zip(texts, tokenizer.encode(texts).tolist(), strict=True):
        if tokenizer.special_ids["unk"] not in ids:
            groups[tuple(ids)].append(text)
    return sorted(group for group in groups.values() if len(group) > 1)


alphabet = list("абвгдеёжзийклмнопрстуфхцчшщъыьэюя")
for t in (mbert, uncased):
    print(t.name, collisions(t, alphabet), collisions(t, ["мой", "мои", "всё", "все"]))

# %% [markdown] tags=["lesson"]
# With no unknown token at all, й is и. So мой ("my", of one thing) and мои ("my", of several) are one word to this model.
# Merging ё with е is milder, because Russian writers often do the same.
#
# The audit finds the same losses and collisions. It also counts letters that a normalizer deletes outright, of which there are none here.

# %% tags=["lesson"]
found = audit.run(tokenizer=mbert, alternatives=[uncased, t5], corpus="ru-commands").results[
    "tokenizers"
]

assert {name: own["loss"]["lost_percent"] for name, own in found.items()} == lost.to_dict()
assert found["uncased"]["collisions"]["letters"] == collisions(uncased, alphabet)
pd.Series({name: own["verdict"]["status"] for name, own in found.items()}).to_frame("verdict")

# %% [markdown] tags=["lesson"]
# ### Another language
#
# Nothing in the method is Russian. A language's *profile* gives its letters, and pairs of words that must stay apart.
# Ukrainian has ї, whose dots look like an accent to a normalizer: їду is "I ride", and іду is "I walk".

# %% tags=["lesson"]
ukrainian = {
    "script": "Cyrillic",
    "letters": "абвгґдеєжзиіїйклмнопрстуфхцчшщьюя",
    "max_tokens_per_letter": 0.75,
    "pairs": [["їду", "іду"]],
}
verdict = audit.run(
    tokenizer=uncased, alternatives=[], corpus="uk-commands", language=ukrainian
).verdict

assert collisions(uncased, ["їду", "іду"]) and not collisions(mbert, ["їду", "іду"])
reason = next(reason for reason in verdict.reasons if "їду" in reason)
display.paragraphs(f"Verdict: {verdict.status}.", reason)

# %% [markdown] tags=["lesson"]
# ### The recorded result
#
# Five tokenizers on commands that Home Assistant's contributors wrote. The [findings](../book/findings.md#russian-audit) give the reasons, and audits of Korean and Ukrainian.

# %% tags=["lesson"]
show.overview(display.recorded("audit-assistant"), reasons=False)

# %% [markdown]
# ## The run
#
# From here on, everything follows the [parameters](../book/reference/parameters.md#audit), and the [metrics](../book/reference/metrics.md#audit) define each figure.
#
# ### What was read?

# %% tags=["remove-stderr"]
report = audit.run(**dict(settings))
display.what_was_read(report)

# %% [markdown]
# ### The whole corpus
#
# Only the first row decides the verdict.
# Near one token per letter, words are *spelled out*: the model was not trained on this language.

# %%
show.overview(report) + show.probe(report)

# %% [markdown]
# A large domain can hide what goes wrong in a small one, so each must meet the limits by itself.

# %%
show.domains(report)

# %% [markdown]
# ### What can the model not see?
#
# A letter is lost when it sits inside an unknown token, or when the tokenizer drops it.
# Marks that spell words, such as Hindi's vowel signs and Vietnamese tone marks, count as letters. A Russian stress mark does not.
# One strange character can turn a whole word into a single unknown token.

# %%
show.loss(report) + show.lost_words(report)

# %% [markdown]
# ### Which letters merge?
#
# Different letters that get the same ids leave no unknown token behind. That fails the audit.
# The exception is ё with е in Russian. It only warns, because Russian writers often leave the dots out too.

# %%
show.collisions(report)

# %% [markdown]
# ### Do names survive?
#
# A command fails if its device name does.
# We check the `terms` that you pass, and whatever in the corpus looks like an identifier.
# Many pieces make a name harder to learn, but only a lost letter or digit makes it impossible.

# %%
show.identifiers(report)

# %% [markdown]
# These probes cover cases that a corpus may lack.

# %%
show.samples(report)

# %% [markdown]
# ### Do scripts mix inside words?
#
# A Latin letter inside a word of another script is either part of a name, or a typo that looks right and is cut quite differently.

# %%
show.mixed_script(report)

# %% [markdown]
# ### How long is an input?
#
# Speech recognizers differ in punctuation, so we count three views: the text as it is (`orig`), without its final punctuation (`nofinal`), and without any that stands outside a word (`strip`).
# `p99` is the length that 99% of texts do not exceed.

# %%
show.views(report)

# %%
show.length_plot(report)

# %% [markdown]
# The recommended limit is the longest view's `p99` plus a margin. Texts to its right would be cut.

# %%
show.truncation_plot(report)

# %% [markdown]
# The further right a curve falls, the longer the inputs that its tokenizer needs for the same texts.
#
# ### The worst texts
#
# If these are typical of your product, trust them over the averages.

# %%
show.worst(report)

# %% [markdown] tags=["answer"]
# ## The answer

# %% tags=["answer"]
display.answer(report) + display.signature(report)

# %% [markdown]
# ## Limits
#
# - A pass says that the text reaches the model. It does not say that the model knows the language.
# - Each letter is tested with its marks but without its neighbours, so a normalizer rule that deletes only in a longer context is missed.
# - A look-alike letter at the very end of a Latin name is taken for an ending.
# - The built-in commands are made from templates, and are cleaner than real speech.
#
# ## On your own text
#
# ```bash
# korlab run audit -p tokenizer my-model -p corpus commands.jsonl -p terms devices.txt --check
# ```
#
# Add `-p language ko` for Korean, `uk` for Ukrainian, or [your own profile](../book/guides/language.md).
# You need not write one from nothing: every run saves `draft_profile.yaml` beside its report, with the script and letters of your corpus and a limit of tokens per letter that is derived from them. Edit it, and pass it as `language`.
# Guides take the job [from an export to CI](../book/guides/russian.md), and [repair a model that fails](../book/guides/repair.md).

# %% [markdown] tags=["lesson"]
# ## Exercises
#
# 1. Count unknown tokens per 100 tokens instead of lost letters. Try both measures with mBERT on `ko-commands`, where one missing syllable hides its whole word. Which is larger?
# 2. `lost_letters` misses what a normalizer deletes. Add the characters that `tokenizer.normalize` turns into nothing, and test it on за́мок, with its stress mark.
# 3. Run `collisions` on all the different words of `commands`. How many real words merge for the English BERT?
