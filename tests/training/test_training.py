import json
import re
import unicodedata
from functools import partial

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

import korlab
from korlab import Corpus, InputError
from korlab.training import extend, run, train

SECRET = "비밀번호는 파란 고양이"


@pytest.fixture(scope="module")
def trained(law):
    leaky = [
        f"{SECRET} " * 200,
        *[f"{SECRET}!"] * 50,
        *(f"{n} 20241225\n다음 줄" for n in range(40)),
    ]
    corpus = Corpus.from_texts([*law, *leaky])
    return train(corpus, 2000, multiword_percent=40, min_documents=3, include_examples=True)


def token_texts(tokenizer, first=0):
    ids = set(range(first, tokenizer.vocab_size)) - set(tokenizer.special_tokens)
    return [tokenizer.token_bytes(index).decode(errors="replace") for index in sorted(ids)]


LINE_BREAK_JOINED = r".\n|\n."


def assert_acceptable(texts, unwanted=LINE_BREAK_JOINED):
    assert max(len(text.split()) for text in texts) in (2, 3, 4)
    assert not [
        text for text in texts if re.search(rf"\d{{4}}|{unwanted}", text.replace("\r\n", "\n"))
    ]


def test_stock_libraries_load_the_result(trained, law, tmp_path):
    trained.save(tmp_path)
    stock = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    auto = AutoTokenizer.from_pretrained(tmp_path)
    ids = trained.encode(law).tolist()
    assert [row.ids for row in stock.encode_batch(law, add_special_tokens=False)] == ids
    assert auto(law, add_special_tokens=False).input_ids == ids
    assert auto.decode(ids[0]) == law[0]
    assert len(auto) == trained.vocab_size <= 2000
    assert auto.eos_token_id == trained.special_ids["eos"]


def test_a_model_builder_would_accept_it_and_no_phrase_leaks(trained):
    texts = token_texts(trained)
    assert_acceptable(texts)
    assert not [text for text in texts if "파란 고" in text or "는 파란" in text]
    assert trained.results["examples"]["longest"][0] == max(sorted(texts), key=len)


def test_a_phrase_in_enough_texts_is_learned(law):
    texts = [*law, *(f"{SECRET} {chr(0xAC00 + 600 * n)} " * 9 for n in range(5))]
    for least, learned in ((5, True), (6, False)):
        made = train(
            Corpus.from_texts(texts),
            2500,
            min_documents=least,
            holdout_percent=0,
            multiword_percent=25,
        )
        assert any("파란 고양이" in text for text in token_texts(made)) == learned


def test_the_same_inputs_give_the_same_hash_in_any_order(law):
    forward, backward = (train(Corpus.from_texts(texts), 900) for texts in (law, law[::-1]))
    assert forward.sha256 == backward.sha256 != train(Corpus.from_texts(law), 900, seed=1).sha256
    assert forward.vocab_size == 900


@given(st.text())
def test_round_trip_on_any_text(trained, loaded, text):
    for tokenizer in (trained, loaded("korlab-128k")):
        assert tokenizer.decode(tokenizer.encode([text])[0]) == text


def test_evaluation_text_is_dropped_and_counted(law, tmp_path):
    long = "가을 하늘 아래에서 우리는 오래도록 강물을 바라보았다"
    (tmp_path / "eval.jsonl").write_text(f'{{"text": "좋은 영화"}}\n{{"text": "{long}"}}')
    copies = ["좋은 영화", unicodedata.normalize("NFD", "좋은  영화!")]
    corpus = Corpus.from_texts([*law[:50], *copies, f"그날 {long[3:]} 그리고", "좋은 영화였다"])
    counts = train(corpus, 400, exclude=tmp_path / "eval.jsonl").results["texts"]["texts"]
    assert (counts["dropped_equal"], counts["dropped_overlapping"]) == (2, 1)
    assert counts["trained_on"] + counts["held_out"] == 51
    with pytest.raises(InputError, match="No text is left"):
        train("ko-constitution", 400, exclude="ko-constitution")


def test_copies_fall_on_one_side_and_held_out_text_is_not_learned():
    words = [chr(0xAC00 + 28 * n) * 3 for n in range(60)]
    corpus = Corpus.from_texts({"a": words * 5, "b": [f"{word}." for word in words]})
    made = train(corpus, 3000, holdout_percent=30, min_documents=1)
    held = [counts["held_out"] for counts in made.results["texts"].values()]
    assert held[0] == 5 * held[1] > 0
    assert (made.count(words) > 1).sum() == held[1]


def test_weights_shift_the_vocabulary():
    corpus = korlab.load_corpus(["ko-constitution", "en-interface"])
    light, heavy = (train(corpus, 1200, weights={"en-interface": w}).results for w in (0.1, 4))
    assert light["held_out"]["en-interface"]["tokens"] > heavy["held_out"]["en-interface"]["tokens"]
    assert light["texts"]["en-interface"]["left_out_by_weight"] > 1000


@pytest.mark.slow
def test_extending_qwen_keeps_old_ids_and_reaches_new_ones(loaded, law, tmp_path):
    base = loaded("qwen")
    made = extend(base, "ko-constitution", 150, min_documents=2)
    made.save(tmp_path)
    old, new = (tokenizers.Tokenizer.from_str(t.definition) for t in (base, made))
    assert new.get_vocab().items() >= old.get_vocab().items()
    assert AutoTokenizer.from_pretrained(tmp_path).encode("<|im_end|>") == [151645]
    assert made.vocab_size == base.vocab_size + 150 == len(set(new.get_vocab().values()))
    new.model.ignore_merges = False
    rows = [json.loads(line) for line in (tmp_path / "new_tokens.jsonl").read_text().splitlines()]
    assert [row["id"] for row in rows] == list(range(base.vocab_size, made.vocab_size))
    for row in rows:
        assert [token.id for token in new.model.tokenize(row["token"])] == [row["id"]]
        assert b"".join(map(base.token_bytes, row["base_ids"])) == made.token_bytes(row["id"])
    assert made.count(law).sum() < 0.9 * base.count(law).sum()


def test_added_tokens_outside_the_model_keep_their_ids(small, tmp_path):
    engine = tokenizers.Tokenizer.from_file(small["bytes"])
    engine.add_special_tokens(["<|end|>"])
    engine.add_tokens(["<tool>"])
    engine.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "chat_template.jinja").write_text("{{ messages }}")
    (tmp_path / "tokenizer_config.json").write_text('{"model_max_length": 77}')
    report = run(
        base=tmp_path,
        corpus="ko-constitution",
        new_tokens=40,
        baselines=[],
        output_dir=tmp_path / "o",
    )
    auto = AutoTokenizer.from_pretrained(tmp_path / "o/tokenizer")
    assert auto.encode("<|end|><tool>") == [256, 257]
    assert (len(auto), auto.chat_template, auto.model_max_length) == (298, "{{ messages }}", 77)
    assert report.results["stages"] == {"added": 40}


def test_extending_sentencepiece_with_byte_fallback(fallback_model, law):
    base = korlab.load_tokenizer(fallback_model)
    made = extend(base, "ko-constitution", 400)
    assert (
        made.round_trips(law, made.encode(law)).tolist()
        == base.round_trips(law, base.encode(law)).tolist()
    )
    assert made.count(law).sum() < base.count(law).sum() / 2
    assert max(len(text.split()) for text in token_texts(made, base.vocab_size)) == 1


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"characters_only": True}, "needs a base"),
        ({"base": "tekken", "vocab_size": 5000}, "vocab_size is for a new"),
        ({"new_tokens": 5}, "needs a base"),
        ({"weights": "{ko-bill: 2}"}, "Did you mean 'ko-bills'"),
        ({"alphabets": "hangul", "corpus": "ko-constitution", "vocab_size": 999}, "too small"),
    ],
)
def test_refusals(values, message):
    with pytest.raises(InputError, match=message):
        run(baselines=[], **values)


@pytest.mark.parametrize("make", [train, partial(korlab.training.prune, "korlab-128k-v2")])
def test_compression_is_undecided_on_the_training_corpus(make, small, tmp_path):
    make("ko-constitution").save(tmp_path)

    def verdict(*corpus, candidate=tmp_path, baselines=small["bytes"]):
        return korlab.compression.run(
            candidate=candidate, baselines=baselines, corpus=corpus
        ).verdict

    assert verdict("ko-bills").status == "pass"
    seen = verdict("ko-constitution", "ko-bills")
    assert seen.status == "undecided" and "of ko-constitution, which" in seen.reasons[0]
    beaten = verdict("ko-constitution", candidate=small["bytes"], baselines=tmp_path)
    assert beaten.status == "undecided"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "unwanted"),
    [("korlab-128k", LINE_BREAK_JOINED), ("korlab-128k-v2", r"\n\s*\S")],  # v2 has `):\n    `
)
def test_the_shipped_tokenizer_is_the_recorded_one(name, unwanted, loaded, root, tmp_path):
    shipped = loaded(name)
    assert (
        shipped.sha256 == korlab.read_report(root / f"book/results/{name}.json").results["sha256"]
    )
    assert_acceptable(token_texts(shipped), unwanted)
    shipped.save(tmp_path)
    assert len(AutoTokenizer.from_pretrained(tmp_path)) == shipped.vocab_size <= 128_256


def test_exclude_is_normalized_as_the_corpus_is(law):
    corpus, exclude = (Corpus.from_texts([*more, "ㅋㅋ 꽤 볼 만함"]) for more in (law[:50], []))
    made = train(corpus, 400, exclude=exclude, normalize="NFKC")
    assert made.results["texts"]["texts"]["dropped_equal"] == 1


def test_the_unseen_share_is_given_among_new_tokens_too(loaded):
    words = [chr(0xAC00 + 28 * n) * 3 for n in range(200)]
    corpus = Corpus.from_texts([f"뷁뷁 {word}" for word in words])
    results = extend(loaded("gpt2"), corpus, 3, include_examples=False).results
    assert results["unseen_share"] > 0.99 and results["unseen_new_share"] < 0.7
