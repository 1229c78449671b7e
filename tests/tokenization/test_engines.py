import json
import pickle
from dataclasses import FrozenInstanceError

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

import korlab
from korlab import InputError, TokenBatch
from korlab.compression._run import time_counting
from korlab.tokenization import _encoders, _engines

from .awkward import awkward_texts

ENGINES = {
    **dict.fromkeys(["qwen", "llama4", "korlab-128k", "korlab-128k-v2"], "fastokens"),
    **dict.fromkeys(["modernbert", "smol"], "fastokens"),
    **dict.fromkeys(["mbert", "uncased", "xlmr"], "splintr"),
}
PARTS = st.text(max_size=3) | st.sampled_from(
    [" ", "\u0301", "\n", "한", "</s>", "<|im_end|>", "▁", "^", "＾", "|"]
)


QUICK = ("smol", "uncased")  # the others take seconds to load
SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in ENGINES if name not in QUICK]


@pytest.fixture(scope="module", params=[*QUICK, *SLOW])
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
        loaded("uncased").with_engine("fastokens")
    assert pickle.loads(pickle.dumps(loaded("uncased").with_engine("auto"))).engine == "splintr"


def test_a_control_token_in_a_text_stays_text(loaded):
    texts = ["a", "b </s> c <extra_id_0>", "𓀀", "＜unk＞", "a<unk>𓀀", "<u\x01nk>"]
    fast = loaded("t5").with_engine("splintr").encode(texts)
    assert fast.tolist() == loaded("t5").with_engine("tokenizers").encode(texts).tolist()


def test_an_unknown_character_does_not_send_a_text_to_the_reference(loaded):
    tokenizer, texts = loaded("t5"), ["a 𓀀𓀁 b"]
    definition, _ = _engines.with_unknown_piece(tokenizer.backend.definition)
    [ids] = _engines.Engine("splintr", definition)(texts).tolist()
    assert tokenizer.special_ids["unk"] in ids
    assert [ids] == tokenizer.with_engine("tokenizers").encode(texts).tolist()


@pytest.fixture
def loads(monkeypatch):
    """The names of the fast engines that load during a test."""
    names, load = [], _engines.Engine.__init__

    def noting(self, name, *given, **replaced):
        names.append(name)
        load(self, name, *given, **replaced)

    monkeypatch.setattr(_engines.Engine, "__init__", noting)
    return names


def test_every_further_timed_pass_starts_with_an_empty_cache(small, loads):
    tokenizer = korlab.load_tokenizer(small["merged"]).with_engine("fastokens")
    loads.clear()
    time_counting(tokenizer, {"a": ["한 번 본 낱말"]}, 3)
    assert len(loads) == 3


@pytest.fixture
def unmet(small, request):
    """A function that loads a vocabulary for which no other test has loaded an engine."""
    engine = tokenizers.Tokenizer.from_file(small["merged"])
    engine.add_special_tokens([f"<{request.node.name}>"])
    return lambda: korlab.load_tokenizer(engine)


def test_a_large_count_takes_a_fast_engine_and_changes_nothing(unmet, law, loads, monkeypatch):
    monkeypatch.setattr(_encoders, "WORTH_AN_ENGINE", 1000)
    tokenizer = unmet()
    right = tokenizer.with_engine("tokenizers").count(law).tolist()
    before = pickle.dumps(tokenizer), tokenizer.describe(), tokenizer.warnings()
    assert tokenizer.count(law).tolist() == tokenizer.encode(law).lengths.tolist() == right
    assert (pickle.dumps(tokenizer), tokenizer.describe(), tokenizer.warnings()) == before
    assert tokenizer.engine == "auto" and loads == ["fastokens"]


def test_an_engine_loads_once_for_all_copies_of_a_tokenizer(unmet, law, loads):
    settled = unmet().with_engine("auto")
    for copy in (pickle.loads(pickle.dumps(settled)), unmet().with_engine("fastokens")):
        assert copy.count(law).tolist() == settled.count(law).tolist()
    assert loads == ["fastokens"]


@pytest.mark.parametrize("engine", ["fastokens", "tokenizers"])
def test_a_tokenizer_apart_leaves_the_engines_of_others_alone(unmet, law, loads, engine):
    shared = unmet().with_engine("fastokens")
    before = dict(shared.backend.fast)
    apart = unmet().with_engine(engine).apart()
    assert apart.count(law).tolist() == shared.count(law).tolist()
    assert loads == (["fastokens"] * 2 if engine == "fastokens" else ["fastokens"])
    assert engine == "fastokens" or apart.backend.engine is not shared.backend.engine
    time_counting(unmet().with_engine(engine), {"a": law[:3]}, 2)
    assert shared.backend.fast["fastokens"] is before["fastokens"]


def test_a_vocabulary_is_frozen_but_for_its_name(unmet):
    tokenizer = unmet()
    for key in ("definition", "files", "maker"):
        with pytest.raises(FrozenInstanceError):
            setattr(tokenizer, key, None)
    tokenizer.name = "mine"
    assert tokenizer.describe().name == "mine"


@pytest.mark.parametrize("order", [1, -1])
def test_an_engine_gets_no_template_padding_or_truncation(loaded, order):
    data = json.loads(loaded("uncased").definition)
    data["truncation"] = {
        "direction": "Right",
        "max_length": 2,
        "strategy": "LongestFirst",
        "stride": 0,
    }
    bare = json.loads(_engines._bare(json.dumps(dict(list(data.items())[::order]), indent=1)))
    assert bare == data | {"added_tokens": [], "post_processor": None, "truncation": None}
