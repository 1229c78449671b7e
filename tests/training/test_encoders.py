"""Extending WordPiece and Unigram."""

import json
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

import korlab
from korlab import training

ODD = ["𓀀𓀁 어둡게", "똠얌꿍을 쀍", "a𓀂"]


@pytest.fixture(scope="module")
def texts():
    return [*korlab.load_corpus("ko-commands")["ko-commands"], *ODD]


@pytest.fixture(
    scope="module", params=["uncased", pytest.param("mbert", marks=pytest.mark.slow), "t5"]
)
def grown(request, loaded, texts):
    base, corpus = loaded(request.param), korlab.Corpus.from_texts(texts)
    # Examples would load the vocabulary again at several sizes.
    extend = partial(training.extend, base, corpus, include_examples=False)
    only = extend(characters_only=True)
    return base, only, extend(only.vocab_size - base.vocab_size + 100)


def test_no_character_of_the_corpus_stays_lost_and_old_ids_stay(grown, texts):
    base, *made = grown
    unknown = base.special_ids["unk"]
    assert unknown in base.encode(texts).ids
    for tokenizer in made:
        assert unknown not in tokenizer.encode(texts).ids
        old = tokenizer.backend.spellings[: base.vocab_size]
        assert old == base.backend.spellings and tokenizer.special_ids == base.special_ids


@given(data=st.data())
def test_with_characters_only_a_readable_text_keeps_its_ids(grown, texts, data):
    base, only, _ = grown
    words = st.sampled_from(texts).flatmap(lambda text: st.sampled_from(text.split()))
    text = "".join(data.draw(st.lists(words | st.sampled_from([" ", "the", "é", "1"]), max_size=5)))
    before = base.encode([text]).tolist()
    assert base.special_ids["unk"] in before[0] or only.encode([text]).tolist() == before


def test_pieces_shorten_the_text_and_transformers_agrees(grown, texts, tmp_path):
    _, only, more = grown
    assert more.vocab_size == only.vocab_size + 100
    assert more.count(texts).sum() < 0.85 * only.count(texts).sum()
    more.save(tmp_path)
    stock = AutoTokenizer.from_pretrained(tmp_path)
    assert stock(texts).input_ids == more.encode(texts, add_special_tokens=True).tolist()
    rows = list(map(json.loads, (tmp_path / "new_tokens.jsonl").read_text().splitlines()))
    assert all(stock.convert_tokens_to_ids(row["token"]) == row["id"] for row in rows)


@pytest.mark.slow
def test_wordpiece_gets_both_forms_or_says_what_did_not_fit(loaded, texts):
    corpus = korlab.Corpus.from_texts(texts)
    made = training.extend(loaded("mbert"), corpus, characters_only=True)
    assert made.pieces("어둡게") == ["어", "##둡", "##게"] and made.pieces("둡") == ["둡"]
    small = training.extend(loaded("mbert"), corpus, 3, characters_only=True)
    assert small.vocab_size == loaded("mbert").vocab_size + 2
    assert any("still loses" in warning for warning in small.results["warnings"])
