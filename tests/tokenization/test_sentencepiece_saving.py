"""A saved SentencePiece BPE has a `tokenizer.model` with its ids, and never another's."""

import json
import random
import shutil
from importlib import resources

import pytest
import sentencepiece

import korlab
from korlab import load_tokenizer, training
from korlab.tokenization import EVERYDAY, EXOTIC

MISTRAL = resources.files("mistral_common") / "data"
AS_IT_IS = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
FEW = korlab.Corpus.from_texts([f"국민의 권리 {n}, права граждан {n}" for n in range(20)])


def trained(folder, **settings):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(list(korlab.load_corpus("en-interface")["en-interface"])[:500]),
        model_prefix=str(folder / "base"),
        **{"model_type": "bpe", "vocab_size": 500, "minloglevel": 2} | settings,
    )
    return load_tokenizer(folder / "base.model")


def assert_same_ids(tokenizer, folder, texts=()):
    tokenizer.save(folder)
    own = [data.decode(errors="ignore") for data in tokenizer.bytes_by_id().values()]
    chance = random.Random(0)
    joined = ["".join(chance.choices(own[-300:] + own[:600], k=6)) for _ in range(2000)]
    spaces = ["a" + " " * count + "b" for count in range(40)]
    texts = [*EVERYDAY, *EXOTIC, "a <s> </s> <0x41>", *texts, *joined, *spaces]
    theirs = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
    assert theirs.vocab_size() == tokenizer.vocab_size
    assert theirs.encode(texts) == tokenizer.encode(texts).tolist()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"byte_fallback": True},
        {**AS_IT_IS, "byte_fallback": True, "add_dummy_prefix": False},
        {**AS_IT_IS, "user_defined_symbols": ["<tag>", "file"]},
    ],
)
def test_sentencepiece_gives_the_ids_after_extending_and_pruning(settings, law, tmp_path):
    extended = training.extend(trained(tmp_path, **settings), FEW, 20)
    assert_same_ids(extended, tmp_path / "saved", [*law[:20], "a<tag>b profile"])
    assert_same_ids(training.prune(extended, FEW, 450), tmp_path / "saved", law[:20])
    assert not list(tmp_path.glob("saved/*.bak"))


@pytest.mark.slow
def test_so_it_does_for_mistral_whose_runs_of_spaces_tie(law, tmp_path):
    base = load_tokenizer(MISTRAL / "mistral_instruct_tokenizer_240323.model.v3")
    assert_same_ids(training.extend(base, FEW, 10), tmp_path, [*law, "a[REFERENCE_DOC_0] [INST]"])


def test_no_model_of_an_earlier_tokenizer_stays(fallback_model, small, tmp_path, recwarn):
    load_tokenizer(fallback_model).save(tmp_path)
    assert (tmp_path / "tokenizer.model").exists()
    load_tokenizer(small["merged"]).save(tmp_path)
    assert not list(tmp_path.glob("tokenizer.model*")) and not recwarn


@pytest.mark.parametrize("kind", ["extended", "byte-level"])
def test_a_users_model_is_kept_but_moved_once_it_is_stale(kind, fallback_model, small, tmp_path):
    original = shutil.copy(fallback_model, tmp_path / "tokenizer.model").read_bytes()
    base = load_tokenizer(tmp_path)
    base.save(tmp_path)
    assert (tmp_path / "tokenizer.model").read_bytes() == original
    other = training.extend(base, FEW, 5) if kind == "extended" else load_tokenizer(small["merged"])
    with pytest.warns(UserWarning, match=r"kept as tokenizer\.model\.bak"):
        other.save(tmp_path)
    assert (tmp_path / "tokenizer.model.bak").read_bytes() == original
    assert (tmp_path / "tokenizer.model").exists() == (kind == "extended")


@pytest.mark.parametrize("fault", ["lowercases", "lacks a byte"])
def test_a_model_that_would_give_other_ids_is_not_saved(fault, fallback_model, tmp_path):
    data = json.loads(load_tokenizer(fallback_model).definition)
    if fault == "lowercases":
        data["normalizer"]["normalizers"].append({"type": "Lowercase"})
    else:
        del data["model"]["vocab"]["<0x00>"]
    (tmp_path / "odd.json").write_text(json.dumps(data))
    with pytest.warns(UserWarning, match=r"No tokenizer\.model was saved"):
        load_tokenizer(tmp_path / "odd.json").save(tmp_path / "saved")
    assert not (tmp_path / "saved/tokenizer.model").exists()
