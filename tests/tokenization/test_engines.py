import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import korlab
from korlab import InputError, TokenBatch
from korlab.compression._timing import time_counting
from korlab.tokenization import _engines

from .awkward import awkward_texts

ENGINES = {
    **dict.fromkeys(["qwen", "llama4", "korlab-128k", "korlab-128k-v2"], "fastokens"),
    **dict.fromkeys(["modernbert", "smol"], "fastokens"),
    **dict.fromkeys(["mbert", "uncased", "xlmr"], "splintr"),
}
PARTS = st.text(max_size=3) | st.sampled_from(
    [" ", "\u0301", "\n", "한", "</s>", "<|im_end|>", "▁", "^", "＾", "|"]
)


@pytest.fixture(scope="module", params=ENGINES)
def pair(request, loaded):
    fast, plain = (loaded(request.param).with_engine(name) for name in ("auto", "tokenizers"))
    assert fast.describe().engine == ENGINES[request.param]
    return fast, plain


@given(texts=st.lists(st.lists(PARTS).map("".join), max_size=4))
def test_every_engine_gives_the_same_ids(pair, texts):
    fast, plain = pair
    assert fast.encode(texts).tolist() == plain.encode(texts).tolist()
    with_specials = plain.encode(texts, add_special_tokens=True).lengths
    assert fast.count(texts, add_special_tokens=True).tolist() == with_specials.tolist()


def test_nor_do_runs_marks_or_shared_beginnings_change_them(pair):
    fast, plain = pair
    texts = awkward_texts(150)
    assert fast.encode(texts).tolist() == plain.encode(texts).tolist()


def test_an_engine_that_differs_on_the_corpus_is_set_aside(small, monkeypatch):
    monkeypatch.setattr("korlab.study._reading._WORTH_AN_ENGINE", 0)
    right = _engines.Engine.__call__

    def wrong(self, texts):
        rows = right(self, texts).tolist()
        return TokenBatch.from_rows(
            [r[1:] if "국민" in t else r for r, t in zip(rows, texts, strict=True)]
        )

    values = {"tokenizers": small["merged"], "corpus": "ko-constitution"}
    fast = korlab.structure.run(**values)
    monkeypatch.setattr(_engines.Engine, "__call__", wrong)
    report = korlab.structure.run(**values)
    assert [r.inputs.tokenizers[0].engine for r in (fast, report)] == ["fastokens", "tokenizers"]
    assert report.results["streams"] == fast.results["streams"]
    assert "gave other ids" in report.results["warnings"][0]
    with pytest.raises(InputError, match="gave other ids"):
        korlab.structure.run(**values, engine="fastokens")


def test_a_forced_engine_may_refuse_and_a_settled_one_pickles(loaded):
    with pytest.raises(InputError, match="fastokens refuses"):
        loaded("mbert").with_engine("fastokens")
    assert pickle.loads(pickle.dumps(loaded("mbert").with_engine("auto"))).engine == "splintr"


@pytest.mark.parametrize("name", ["gigatoken", "word-cache"])
def test_a_former_engines_name_still_works(loaded, name):
    assert loaded("mbert").with_engine(name).engine == "splintr"
    report = korlab.audit.run(engine=name, alternatives=[])
    assert report.inputs.tokenizers[0].engine == "tokenizers"  # for so small a corpus


def test_a_control_token_in_a_text_stays_text(loaded):
    texts = ["a", "b </s> c <mask>", "𓀀", "＜unk＞", "a<unk>𓀀", "<u\x01nk>"]
    fast = loaded("xlmr").with_engine("splintr").encode(texts)
    assert fast.tolist() == loaded("xlmr").with_engine("tokenizers").encode(texts).tolist()


def test_an_unknown_character_does_not_send_a_text_to_the_reference(loaded):
    tokenizer, texts = loaded("xlmr"), ["a 𓀀𓀁 b"]
    definition, _ = _engines.with_unknown_piece(tokenizer.backend.respelled())
    [ids] = _engines.Splintr(definition)(texts).tolist()
    assert tokenizer.special_ids["unk"] in ids
    assert [ids] == tokenizer.with_engine("tokenizers").encode(texts).tolist()


def test_every_further_timed_pass_starts_with_an_empty_cache(small, monkeypatch):
    tokenizer, loads, load = (
        korlab.load_tokenizer(small["merged"]).with_engine("fastokens"),
        [],
        _engines.Fastokens._load,
    )
    monkeypatch.setattr(_engines.Fastokens, "_load", lambda *given: loads.append(1) or load(*given))
    time_counting(tokenizer, {"a": ["한 번 본 낱말"]}, 3)
    assert len(loads) == 3


@pytest.mark.parametrize("order", [1, -1])
def test_an_engine_gets_no_template_padding_or_truncation(loaded, order):
    data = json.loads(loaded("mbert").definition)
    data["truncation"] = {
        "direction": "Right",
        "max_length": 2,
        "strategy": "LongestFirst",
        "stride": 0,
    }
    bare = json.loads(_engines._bare(json.dumps(dict(list(data.items())[::order]), indent=1)))
    assert bare == data | {"added_tokens": [], "post_processor": None, "truncation": None}
