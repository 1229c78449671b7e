"""What training gives with no options, and what it must not learn from private text."""

import json

import pytest

import korlab
from korlab import Corpus, InputError
from korlab.training import extend, run, train

CONTACT = "담당자 홍길동 고객님께 연락 gildong.hong@example.com"


def learned(tokenizer, first=0):
    tokens = tokenizer.bytes_by_id()
    return [data.decode(errors="ignore") for index, data in tokens.items() if index >= first]


@pytest.fixture(scope="module")
def messages():
    return list(korlab.load_corpus("ko-commands")["ko-commands"])


@pytest.fixture(params=["new", "multiword", "gpt2", "korlab-128k-v2", "mbert"])
def tokens_from(request, loaded):
    """A function from texts to the tokens that one way of learning takes from them."""

    def tokens_from(texts):
        corpus = Corpus.from_texts(texts)
        if request.param in ("new", "multiword"):
            return learned(train(corpus, multiword_percent=25 * (request.param != "new")))
        base = loaded(request.param)
        return learned(extend(base, corpus), base.vocab_size)

    return tokens_from


def test_no_token_comes_from_one_text_an_address_or_a_number(tokens_from, messages, request):
    texts = [
        *messages,
        "hunterzqxv " * 30,
        *(f"{text} {CONTACT}" for text in messages[:12]),
        *(f"{text} +82 (10) 9876-7654로 иван@почтаъ.рф" for text in messages[12:24]),
    ]
    tokens = tokens_from(texts)
    assert any("홍길동" in token for token in tokens)  # what many texts hold is still learned
    private = ("zq", "xv", "gil", "dong", "@", "examp", "98", "76", "таъ")
    assert not [token for token in tokens if len(token) > 1 and any(p in token for p in private)]
    spans_words = any(len(token.split()) > 1 for token in tokens)
    assert spans_words == ("multiword" in request.node.name)


def test_too_few_texts_are_refused_with_the_ways_out(law):
    corpus = Corpus.from_texts([" ".join(law)] * 9)
    for learn in (train, lambda corpus, **given: extend("korlab-128k-v2", corpus, 9, **given)):
        with pytest.raises(InputError, match=r"leaves 1 .* split long texts .* min_documents"):
            learn(corpus, holdout_percent=0)
        assert learn(corpus, holdout_percent=0, min_documents=1).vocab_size > 1000


@pytest.mark.parametrize(
    ("corpus", "options", "split", "alphabets"),
    [
        ("ko-bills", {"vocab_size": 4000}, "llama3", ["emoji"]),
        ("ko-bills", {}, "llama3", ["emoji", "hangul"]),
        ("ru-commands", {}, "llama3", ["emoji", "cyrillic"]),
        ("ko-bills", {"multiword_percent": 25}, "superbpe", ["emoji", "hangul"]),
        (Corpus.from_texts([f"किताब पढ़ना {n}" for n in range(40)]), {}, "qwen35", ["emoji"]),
    ],
)
def test_it_passes_inspection_and_exports(corpus, options, split, alphabets, tmp_path):
    made = train(corpus, **options)
    assert (made.results["split"], made.results["alphabets"]) == (split, alphabets)
    inspected = korlab.vocabulary.run(tokenizer=made, alternatives=[], corpus="ko-constitution")
    assert inspected.verdict.status == "pass"
    assert bool(inspected.results["tokenizers"]["trained"]["multiword"]) == (split == "superbpe")
    (path,) = made.export(tmp_path / "made.gguf")
    assert korlab.load_tokenizer(path).vocab_size == made.vocab_size
    assert made.with_engine("auto").engine == "fastokens"


def test_the_longest_tokens_stay_out_of_the_folder_that_is_published(messages, tmp_path):
    def listings():
        return [path.relative_to(tmp_path).parts for path in tmp_path.rglob("longest_tokens.json")]

    given = {"corpus": Corpus.from_texts(messages), "baselines": [], "output_dir": tmp_path}
    report = run(**given, include_examples=True)
    assert listings() == [("longest_tokens.json",)]
    listed = json.loads((tmp_path / "longest_tokens.json").read_bytes())
    assert listed == report.results["examples"]["longest"]
    run(**given)
    train("ko-constitution", 600, include_examples=True).save(tmp_path / "saved")
    assert listings() == []


def test_the_default_budget_holds_every_character_that_the_base_lacks(loaded):
    texts = [chr(0x20000 + n) for n in range(1100)]  # two tokens each, in WordPiece
    made = extend(loaded("mbert"), Corpus.from_texts(texts), characters_only=True)
    assert made.special_ids["unk"] not in made.encode(texts).ids
