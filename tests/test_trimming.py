"""The chapter `trimming`, which is only a notebook, on tiny random models of each kind."""

import json
import unicodedata

import jupytext
import pytest
import tokenizers
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import decoders, models, pre_tokenizers, processors, trainers

import korlab
from korlab import Corpus, InputError, adaptation
from korlab.study import CHAPTERS

pytestmark = pytest.mark.pinned
WORDS = ["кот", "дом", "лес", "сад", "мир"]
SEEN = [f"{a} {b}" for a in WORDS for b in WORDS]
NEW = [f"{a} {b} {a}" for a in WORDS for b in WORDS]  # other texts, of the same tokens
WITH_RARE = [f"{a} {b} сорока" for a in WORDS for b in WORDS]
OTHERS = ["γάτα σπίτι", "cat house user assistant query"]
SPECIALS = ["<pad>", "</s>", "<unk>", "<mask>"]
TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TINY |= {"intermediate_size": 16, "max_position_embeddings": 32, "initializer_range": 0.5}
KINDS = {
    "BertModel": "WordPiece",
    "BertForTokenClassification": "WordPiece",
    "XLMRobertaForMaskedLM": "Unigram",
    "T5ForConditionalGeneration": "Unigram",
    "LlamaForCausalLM": "BPE",
}


def tokenizer_of(kind):
    """Every word is one token. The special tokens come last, so trimming renumbers them."""
    words = [*WORDS, "сорока", *" ".join(OTHERS).split()]
    letters = sorted(set("".join(words)))
    if kind == "BPE":
        engine = tokenizers.Tokenizer(models.BPE())
        engine.pre_tokenizer, engine.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False)
        engine.train_from_iterator(words, trainer)
    elif kind == "WordPiece":
        tokens = [*words, *letters, *(f"##{letter}" for letter in letters), *SPECIALS]
        vocab = {token: index for index, token in enumerate(tokens)}
        engine = tokenizers.Tokenizer(models.WordPiece(vocab, unk_token="<unk>"))
        engine.pre_tokenizer = pre_tokenizers.Whitespace()
    else:
        tokens = [*SPECIALS[:3], "▁", *letters, *(f"▁{word}" for word in words), "<mask>"]
        engine = tokenizers.Tokenizer(models.Unigram([(token, -5.0) for token in tokens], 2))
        engine.pre_tokenizer = pre_tokenizers.Metaspace()
    engine.add_special_tokens(SPECIALS)
    ending = [("</s>", engine.token_to_id("</s>"))]
    engine.post_processor = processors.TemplateProcessing("$0 </s>", special_tokens=ending)
    names = dict(zip(["pad_token", "eos_token", "unk_token", "mask_token"], SPECIALS, strict=True))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=engine, **names)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    made = {}
    for name, kind in KINDS.items():
        tokenizer, architecture = tokenizer_of(kind), getattr(transformers, name)
        settings = TINY
        if name.startswith("T5"):
            settings = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
            settings["decoder_start_token_id"] = tokenizer.pad_token_id
        if name.startswith("Llama"):
            tokenizer.chat_template = "{% for m in messages %}{{ m.role }}</s>{% endfor %}"
        ids = {
            f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("pad", "eos")
        }
        torch.manual_seed(0)
        made[name] = tmp_path_factory.mktemp(name)
        config = architecture.config_class(vocab_size=len(tokenizer), **settings, **ids)
        architecture(config).save_pretrained(made[name])
        tokenizer.save_pretrained(made[name])
    return made


@pytest.fixture
def trim(folders, run_cells, tmp_path):
    def trim(model="BertModel", corpus=SEEN, evaluate=NEW, **parameters):
        return run_cells(
            jupytext.read(CHAPTERS / "trimming.py"),
            model=folders.get(model, model),
            corpus=Corpus.from_texts(corpus),
            evaluate=evaluate and Corpus.from_texts(evaluate),
            **{"compared_per_domain": 5, "output_dir": tmp_path} | parameters,
        )[1]

    return trim


@pytest.mark.parametrize("name", KINDS)
def test_each_domain_is_judged_and_the_saved_model_is_the_one_measured(name, trim, tmp_path):
    report = trim(name, evaluate={"same": NEW, "mixed": NEW[:15] + WITH_RARE[:5]})
    results, verdict = report.results, report.verdict
    assert results["identical_percent"] == {"same": 100, "mixed": 75}
    assert max(results["max_difference"].values()) < 1e-5
    assert results["approximate"]["changed_texts"]["mixed"]["lowest_cosine"] < 0.999
    assert verdict.status == "fail" and "75.0% of 20 in mixed" in verdict.reasons[0]
    assert not any("same" in reason for reason in verdict.reasons)
    assert any("softmax" in note for note in verdict.warnings) == (not name.startswith("Bert"))

    saved = getattr(transformers, name).from_pretrained(tmp_path / "model")
    assert saved.num_parameters() == results["parameters_after"] < results["parameters_before"]
    points = {point["vocab_size"]: point for point in results["curve"]}
    assert points[results["vocab_size_after"]]["identical_percent"] == {"same": 100, "mixed": 75}
    whole = points[results["vocab_size_before"]]
    assert whole["megabytes"] == pytest.approx(4e-6 * results["parameters_before"])


def test_the_suggested_size_is_the_smallest_that_passes(trim):
    size = trim(evaluate=WITH_RARE).results["vocab_size_for_limit"]
    assert trim(evaluate=WITH_RARE, vocab_size=size).verdict.status == "pass"
    assert trim(evaluate=WITH_RARE, vocab_size=size - 1).verdict.status == "fail"


def test_text_that_chose_the_tokens_never_judges_them(trim):
    copies = [unicodedata.normalize("NFD", f" {text.upper()}.") for text in NEW]
    article = " ".join(f"{text}." for text in NEW)
    new = [f"{text} {text}" for text in SEEN]
    corpus = [*SEEN, article, *WITH_RARE]
    report = trim(corpus=corpus, evaluate={"same": SEEN, "inside": copies, "new": new})
    assert any("were not used: 25." in note for note in report.verdict.warnings)  # those of same
    assert report.results["left_out_texts"] == {"same": 0, "inside": 25, "new": 0}
    assert report.results["identical_percent"] == {"same": 100, "inside": None, "new": 100}
    assert report.verdict.status == "undecided"
    with pytest.raises(InputError, match="No text of the corpus is left"):
        trim(corpus=SEEN, evaluate=SEEN)
    with pytest.raises(InputError, match="Most texts of twice overlap evaluate"):
        trim(corpus={"twice": SEEN, "other": NEW}, evaluate=SEEN)


def test_one_repeated_text_does_not_make_a_pass(trim):
    verdict = trim(evaluate=[*NEW, *WITH_RARE[:5], *NEW[:1] * 500]).verdict
    assert verdict.status == "undecided" and verdict.reasons[0].startswith("Copies decide")


@pytest.mark.parametrize(
    "given", [{"evaluate": NEW[:19] * 9}, {"evaluate": WITH_RARE, "min_identical_percent": 0}]
)
def test_nothing_passes_on_few_texts_or_no_outputs(given, trim):
    assert trim(**given).verdict.status == "undecided"


def test_without_evaluate_a_text_is_held_out_with_its_copies(trim):
    results = trim(corpus=(SEEN + NEW) * 2, evaluate="", holdout_percent=60).results
    assert 40 < results["texts"]["texts"] < 80 and results["left_out_texts"] == {"texts": 0}
    assert trim(evaluate=NEW, limit_per_domain=21).results["texts"] == {"texts": 21}


@pytest.mark.parametrize(
    ("weight", "change", "reason"),
    [
        ("pooler.dense.bias", lambda bias: bias + 0.1, "Outputs differ"),
        ("pooler.dense.bias", lambda bias: bias * torch.nan, "Outputs differ"),
        # No text has the last row's token, <mask>.
        ("embeddings.word_embeddings.weight", lambda w: torch.cat([w[:-1], w[:1]]), "Embeddings"),
    ],
)
def test_a_damaged_copy_fails(weight, change, reason, trim, monkeypatch):
    def damaging(model, tokenizer, folder, retokenize=adaptation.retokenize):
        retokenize(model, tokenizer, folder)
        weights = load_file(folder / "model.safetensors")
        save_file(weights | {weight: change(weights[weight])}, folder / "model.safetensors")

    monkeypatch.setattr(adaptation, "retokenize", damaging)
    verdict = trim().verdict
    assert verdict.status == "fail" and verdict.reasons[0].startswith(reason)


def test_the_chat_template_and_prefixes_keep_their_tokens(trim, tmp_path):
    assert trim("LlamaForCausalLM", keep=["query"]).verdict.status == "pass"
    saved = korlab.load_tokenizer(tmp_path / "model")
    assert saved.count(["assistant", "query"]).tolist() == [1, 1] and saved.count(["house"]) > 1
    smallest = korlab.read_report(tmp_path).results["curve"][0]["vocab_size"]
    reasons = trim("LlamaForCausalLM", vocab_size=smallest).verdict.reasons
    assert any(reason.startswith("Prompts change") for reason in reasons)


def test_a_lost_alphabet_is_counted(trim):
    report = trim(evaluate=[*NEW, "кот γάτα"])
    assert report.results["newly_unknown_texts"] == {"texts": 1}
    assert any("unknown token" in note for note in report.verdict.warnings)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"min_identical_percent": -1}, "min_identical_percent: .* equal to 0"),
        ({"vocab_size": 5}, "at least"),
        ({"vocab_size": 10**6}, "whole number under"),
        ({"corpus": ["кот"], "evaluate": "", "holdout_percent": 99.99}, "all are held out"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(given, message, trim, tmp_path):
    with pytest.raises(InputError, match=message):
        trim(**given)
    assert not (tmp_path / "model").exists()


def test_the_recorded_run_meets_its_targets():
    report = korlab.display.recorded("trimming-minilm")
    results = report.results
    assert results["parameters_after"] <= 0.4 * results["parameters_before"]
    assert min(results["identical_percent"].values()) >= 95 and report.verdict.status == "pass"


@pytest.mark.slow
def test_a_real_tagger_finds_the_same_entities(trim, tmp_path):
    name, text = "dslim/bert-base-NER", "Anna flew from Berlin to Paris"
    report = trim(name, ["Berlin from Paris, to Anna flew"], [text])
    assert report.results["max_difference"] == {"texts": 0}
    before, after = (transformers.pipeline("ner", str(m))(text) for m in (name, tmp_path / "model"))
    assert before == after and [entity["word"] for entity in after] == ["Anna", "Berlin", "Paris"]


@pytest.mark.slow
def test_a_real_translator_writes_only_the_words_that_were_kept(trim, tmp_path):
    prompt, german = "translate English to German: The house is small.", "Das Haus ist klein."
    for corpus, same in (([german], True), (["Good morning."], False)):
        trim("google-t5/t5-small", corpus, ["The house is"], keep=[prompt])
        tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "model")
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "model")
        ids = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=8)[0]
        assert (tokenizer.decode(ids, skip_special_tokens=True) == german) == same
    assert json.loads((tmp_path / "model/config.json").read_text())["vocab_size"] < 500
