import json
import math
import warnings
from collections import Counter
from dataclasses import asdict
from itertools import pairwise

import httpx2
import pytest
import torch
import transformers
import typesafe_sdk as sdk
from hypothesis import given
from hypothesis import strategies as st

from korlab import InputError
from korlab.serialization import (
    Serializer,
    SerializerConfig,
    flatten_question,
    question_from_row,
    run,
)
from korlab.serialization._run import EXAMPLE
from korlab.serialization._serializer import SUPPORTED

WORDS = ["cat", "dog.", "환불", "свет!", "a;", "\n", " ", "[SEP]", "[MASK]", "</s>", "<mask>", "7:"]
TEXT = st.lists(st.sampled_from(WORDS), max_size=40).map(" ".join)
OPTIONS = st.lists(TEXT, min_size=2, max_size=5)
pytestmark = pytest.mark.filterwarnings("ignore:Question |A question's text|The end of a document")


@pytest.fixture(scope="module")
def make(loaded):
    return lambda name="mbert", **config: Serializer(loaded(name), SerializerConfig(**config))


def blocks(question):
    return [question.ids[a:b] for a, b in pairwise([0, *question.markers, len(question.ids)])]


def test_layouts_equal_the_expected_ones(make, expected):
    for case in expected("serialization")["cases"]:
        state, question = make(**case["config"]).encode_row(case["row"])
        assert asdict(state).items() >= case["state"].items()
        assert asdict(question).items() >= case["question"].items()


@given(TEXT, st.integers(3, 12), st.integers(1, 9))
def test_chunks_fit_and_nothing_is_lost_unflagged(make, text, size, most):
    serializer = make("modernbert", chunk_tokens=size, max_chunks=most)
    state, whole = serializer.encode_state(text), make("modernbert").encode_state(text)
    ids = [token for chunk in state.chunks for token in chunk[1:-1]]
    assert max(map(len, state.chunks)) <= size and len(state.chunks) <= most
    assert state.tokens == len(ids) == whole.tokens - state.dropped_tokens
    assert state.truncated != (serializer.tokenizer.decode(ids) == text)


def test_without_whitespace_sentences_are_glued(make):
    serializer = make("modernbert", keep_whitespace=False)
    assert serializer.tokenizer.decode(serializer.state_head("Hi. Bye\nnow")) == "Hi.Byenow"


@pytest.mark.parametrize("name", ["mbert", "xlmr", "modernbert"])
@given(state=TEXT, asked=TEXT, options=OPTIONS, random=st.randoms(), retrieval=st.booleans())
def test_permuting_options_only_permutes_blocks(
    make, name, state, asked, options, random, retrieval
):
    sizes = {"early_state_tokens": 15, "retrieval_piece_tokens": 6, "retrieval_lead_tokens": 4}
    serializer = make(name, state_retrieval=retrieval, **sizes)
    order = random.sample(range(len(options)), len(options))
    row = {"state": state, "question": asked, "options": options}
    encoded, first = serializer.encode_row(row)
    _, second = serializer.encode_row(row | {"options": [options[k] for k in order]})
    assert blocks(second) == [blocks(first)[0], *(blocks(first)[k + 1] for k in order)]
    assert {second.position_ids[marker] for marker in second.markers} == {first.markers[0]}
    assert first.head_tokens == min(15, encoded.tokens)
    special, seen = serializer.tokenizer.special_ids, Counter(first.ids)
    counts = [seen[special[role]] for role in ("cls", "sep", "mask", "pad")]
    assert counts == [1, 1 + bool(encoded.tokens), len(options), 0]


@given(TEXT.filter(str.strip), st.lists(st.sampled_from(WORDS)))
def test_scores_are_bm25(make, text, query):
    serializer = make(retrieval_piece_tokens=5)
    state, terms = serializer.encode_state(text), serializer.tokenizer.encode(query).ids.tolist()
    pieces = [state._ids[a:b] for a, b in pairwise(state._index.cuts)]
    assert max(map(len, pieces)) <= 5

    def weight(term, piece):
        df, tf = sum(term in other for other in pieces), piece.count(term)
        idf = math.log(1 + (len(pieces) - df + 0.5) / (df + 0.5))
        return idf * tf * 2.2 / (tf + 1.2 * (0.25 + 0.75 * len(piece) * len(pieces) / state.tokens))

    right = [sum(weight(term, piece) for term in set(terms)) for piece in pieces]
    assert state._index.scores(terms).tolist() == pytest.approx(right)


def test_the_head_is_the_lead_and_the_best_pieces_in_order(make):
    sizes = {"early_state_tokens": 12, "retrieval_piece_tokens": 4, "retrieval_lead_tokens": 4}
    serializer = make(state_retrieval=True, **sizes)
    state = "one two three. red is here. blue is here. green is here. the key works."
    head = serializer.tokenizer.decode(serializer.state_head(state, "key"))
    assert head == "one two three. red is here. the key works."


def test_the_head_shrinks_before_a_question_is_refused(make):
    question = {"type": "noul", "instructions": "Is it late?"}
    encoded = make().encode_question("late", question, "word " * 900)
    assert max(encoded.position_ids) == 511 and encoded.head_shrunk
    assert (
        len(make(option_shared_positions=False).encode_question("q", question, "a " * 900).ids)
        == 512
    )
    with pytest.raises(InputError, match=r"'late' needs 12 positions"):
        make(max_positions=11).encode_question("late", question, "word")


def test_options_that_a_cut_makes_equal_are_refused(make):
    with pytest.raises(InputError, match=r"'row': options 0 and 2 .* max_option_tokens"):
        make(max_option_tokens=1).encode_row({"state": "", "options": ["a b", "c", "a d"]})


def test_a_document_that_is_cut_off_warns(make):
    with pytest.warns(UserWarning, match="max_chunks"):
        make(chunk_tokens=4, max_chunks=1).encode_state("a b c d e")


def test_the_excerpt_holds_a_late_answer_whatever_the_options_are(make):
    state = "The weather stayed dull all week. " * 150 + "The parcel lies in locker nine."
    row = {"state": state, "question": "Where is the parcel?"}
    heads = []
    for options in (["at my own home now", "office"], ["at my own home now", "all week", "office"]):
        question = make().encode_row(row | {"options": options})[1]
        heads.append(make().tokenizer.decode(question.ids[: question.markers[0]]))
    assert "locker nine" in heads[0] and heads[0] == heads[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [(["c", "𓀀", "𓀁"], "'q': options 1 and 2"), (["a", "b " * 60 + "but NOT"], "cut short")],
)
@pytest.mark.parametrize("method", ["encode_request", "encode_question", "encode_row"])
def test_each_method_warns_its_own_caller_once(make, method, options, message):
    question = {"type": "choice", "criteria": dict.fromkeys(options)}
    arguments = {
        "encode_request": ("", {"q": question}),
        "encode_question": ("q", question),
        "encode_row": (flatten_question("q", question, ""),),
    }
    with pytest.warns(UserWarning, match=message) as caught:
        getattr(make(), method)(*arguments[method])
    assert [warning.filename for warning in caught] == [__file__]


def test_the_study_fails_same_options_and_lets_other_warnings_through(tiny, tmp_path):
    def complain(*_):
        warnings.warn("Question of the model's own", stacklevel=1)

    model = tiny_encoder("bert")
    model.register_forward_pre_hook(complain)
    options = ["red 𓀀", "red 𓀁", "blue door door"]
    rows = [{"id": name, "state": "red", "options": options} for name in "aabcdefg"]
    with pytest.warns(UserWarning) as caught:
        values = {"max_option_tokens": 2, "proof_questions": 1, "output_dir": tmp_path}
        report = run(model=model, tokenizer=tiny, request=rows, **values)
    assert {str(warning.message) for warning in caught} == {"Question of the model's own"}
    assert report.verdict.status == "fail"
    assert report.verdict.reasons[0].startswith("Question 'a': options 0 and 1 become")
    assert "cut short in 8 questions" in report.verdict.warnings[0]


@pytest.mark.parametrize(
    "question",
    [
        *EXAMPLE["questions"].values(),
        {"type": "choice", "criteria": {"a: b": "c", "a: d": {"키": 1}, "e": "f: g", "h: ": None}},
        {"type": "score", "criteria": ["level 0: calm", ["x"]], "instructions": {"a": [1]}},
        {"type": "noul", "criteria": {"true": "yes: it is"}},
    ],
)
def test_rows_and_questions_convert_both_ways(make, question):
    row = flatten_question("name", question, {"도시": "서울"})
    name, back = question_from_row(row)
    assert flatten_question(name, back, row["state"]) == row
    direct = make().encode_request({"도시": "서울"}, {"name": question})
    assert make().encode_row(row) == (direct.state, direct.questions[0])
    assert direct.input_tokens == direct.state.tokens + direct.questions[0].tokens
    assert direct.output_tokens == len(row["options"])


def test_bodies_of_the_official_client_are_accepted(make):
    bodies = []

    def answer(request):
        bodies.append(json.loads(request.content))
        return httpx2.Response(400, json={})

    questions = {
        "a": sdk.Choice(instructions={"q": "누구?"}, criteria={"x": None, "y": ["z"]}),
        "b": sdk.Score(criteria=["low", {"is": "high"}]),
        "c": sdk.Noul(criteria={"true": "it is", "false": None}),
    }
    client = sdk.TypeSafeClient(
        api_key="test", base_url="http://127.0.0.1", transport=httpx2.MockTransport(answer)
    )
    with pytest.raises(sdk.TypeSafeError):
        client.system_one(state=["상태"], questions=questions)
    encoded = make().encode_request(bodies[0]["state"], bodies[0]["questions"])
    assert encoded == make().encode_request(["상태"], questions)
    assert [(q.qtype, q.n_options) for q in encoded.questions] == [(0, 2), (1, 2), (2, 2)]
    with pytest.raises(InputError, match="image"):
        make().encode_request("", {"d": sdk.Box(instructions="the dog")})


@pytest.mark.parametrize(
    ("question", "field"),
    [
        ({}, "type"),
        ({"type": "choice"}, "criteria"),
        ({"type": "choice", "criteria": dict.fromkeys(map(str, range(256)))}, "1 to 255"),
        ({"type": "choice", "criteria": {"a": 5}}, "criteria, entry 1"),
        ({"type": "score", "criteria": ["a"] * 11}, "1 to 10"),
        ({"type": "noul", "criteria": {"yes": "a"}}, "criteria has the unknown"),
        ({"type": "noul", "instruction": "a"}, "Did you mean 'instructions'"),
        ({"type": "noul", "instructions": 5}, "instructions"),
        ({"type": "noul", "instructions": "a" * 4_000_001}, "limit"),
        ({"type": "noul", "instructions": json.loads("[" * 200 + "]" * 200)}, "deeper"),
    ],
)
def test_messages_name_the_question_and_field(make, question, field):
    with pytest.raises(InputError, match=f"'mine'.*{field}"):
        make().encode_request("", {"mine": question})


def test_missing_special_tokens_and_bad_settings_are_named(make):
    with pytest.raises(InputError, match="CLS or SEP or MASK"):
        make("gpt2")
    with pytest.raises(InputError, match="chunk_tokens"):
        make(chunk_tokens=2)


def test_saving_ties_the_configuration_to_the_tokenizer(make, loaded, tmp_path):
    saved = make("xlmr", max_option_tokens=2)
    saved.save(tmp_path)
    again = Serializer.load(tmp_path)
    encoded = again.encode_request(**EXAMPLE)
    assert encoded == saved.encode_request(**EXAMPLE)
    assert again.collate(encoded.questions)["position_ids"][0, :2].tolist() == [2, 3]
    with pytest.raises(InputError, match="not the one"):
        Serializer.load(tmp_path, loaded("mbert"))


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize(
    ("name", "kind", "settings"),
    [
        ("mbert", "bert", {}),
        ("xlmr", "xlm-roberta", {}),
        ("modernbert", "modernbert", {"local_attention": 16}),
        ("modernbert", "modernbert", {"global_attn_every_n_layers": 1}),
    ],
)
def test_padding_and_order_move_no_marker(make, name, kind, settings, attention):
    serializer = make(name)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=serializer.tokenizer.vocab_size, initializer_range=0.5, **sizes, **settings
    )
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(config, attn_implementation=attention).eval()
    row = flatten_question("team", EXAMPLE["questions"]["team"], EXAMPLE["state"])
    many = row | {"options": [f"option number {n} " * 3 for n in range(60)]}  # past 512 tokens
    rows = [row, row | {"options": row["options"][::-1]}, many]
    questions = [serializer.encode_row(row)[1] for row in rows]

    def markers(questions):
        batch = serializer.collate(questions, model)
        return model(**batch).last_hidden_state[-1, batch["markers"][-1, :4]]

    alone = markers(questions[:1])
    assert torch.allclose(markers(questions[::-1]), alone, atol=1e-4)
    assert torch.allclose(markers(questions[1:2]).flip(0), alone, atol=1e-4)
    assert not torch.allclose(alone[0], alone[1], atol=1e-2)


def test_the_verdict_fails_without_shared_positions(tiny):
    model = tiny_encoder("modernbert", local_attention=8)
    request = {"state": "The door is red.", "options": ["red door", "blue", "tom met anna"]}
    report = run(model=model, tokenizer=tiny, request=request, option_shared_positions=False)
    assert report.verdict.status == "fail"


def test_files_of_requests_and_rows(tiny, tmp_path):
    row = {"State": "hi", "Options": ["a", "b"], "target": 0}
    path = tmp_path / "a.jsonl"
    path.write_text(f"\ufeff{json.dumps(EXAMPLE)}\r\n\r\n{json.dumps(row)}")
    report = run(
        request=path, tokenizer=tiny, prove=False, output_dir=tmp_path, include_examples=False
    )
    lines = (tmp_path / "encoded.jsonl").read_text().splitlines()
    assert [len(json.loads(line)["questions"]) for line in lines] == [3, 1]
    assert report.verdict.status == "undecided" and "cooker" not in report.model_dump_json()
    for text, message in [
        ('{"state": "", "questions": {"a": {"type": "noul"}, "a": {"type": "noul"}}}', "twice"),
        ('{"questions": {"a": {"type": "noul"}}}', "line 1: state must"),
        ('{"state": "", "assets": {"a": 1}}', "image"),
        ("", "empty"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            run(request=path, tokenizer=tiny, prove=False)


def tiny_encoder(kind, **settings):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"vocab_size": 50, "pad_token_id": 0, "intermediate_size": 16}
    config = transformers.AutoConfig.for_model(kind, initializer_range=0.5, **sizes, **settings)
    torch.manual_seed(0)
    return transformers.AutoModel.from_config(config, attn_implementation="eager").eval()


@pytest.fixture(scope="module")
def tiny(root):
    return root / "tests/fixtures/v1/serializer"


@pytest.mark.parametrize("kind", SUPPORTED)
def test_order_moves_no_marker_in_any_supported_model(kind, tiny):
    model = tiny_encoder(kind, **({"default_language": "en_XX"} if kind == "xmod" else {}))
    request = {"state": "The door is red.", "options": ["red door", "blue", "tom met anna"]}
    results = run(model=model, tokenizer=tiny, request=request).results
    assert (
        results["proof"]["max_change"]
        < 1e-4
        < results["proof"]["layouts"]["plain sequence"]["max_change"]
    )


@pytest.mark.parametrize("kind", ["deberta", "deberta-v2", "mpnet", "roformer"])
def test_other_models_are_refused_by_name(kind, make):
    questions = make().encode_request(**EXAMPLE).questions
    with pytest.raises(InputError, match=f"This {kind} model"):
        make().collate(questions, transformers.AutoConfig.for_model(kind))


def test_collate_takes_the_models_geometry_or_refuses(make, tmp_path):
    loaded = transformers.AutoTokenizer.from_pretrained("answerdotai/ModernBERT-base")
    questions = make("modernbert").encode_request(**EXAMPLE).questions
    found, right = (
        s.collate(questions)["attention_mask"] for s in (Serializer(loaded), make("modernbert"))
    )
    assert torch.equal(found["sliding_attention"], right["sliding_attention"])
    Serializer(loaded.backend_tokenizer).save(tmp_path)
    for bare in (Serializer(loaded.backend_tokenizer), Serializer.load(tmp_path)):
        with pytest.raises(InputError, match="Pass the model"):
            bare.collate(questions)


def test_the_models_positions_are_the_limit(tiny, tmp_path):
    (tmp_path / "tokenizer.json").write_bytes((tiny / "tokenizer.json").read_bytes())
    model, row = tiny_encoder("bert"), {"state": "red " * 900, "options": ["red", "blue"]}
    unlimited = Serializer(tmp_path)
    with pytest.raises(InputError, match="the model has 512"):
        unlimited.collate([unlimited.encode_row(row)[1]], model)
    model.config.save_pretrained(tmp_path)
    assert max(Serializer(tmp_path).encode_row(row)[1].position_ids) == 511


def test_tokens_outside_the_head_are_counted(tiny):
    request = {"state": "red " * 1800, "options": ["red", "blue"]}
    report = run(tokenizer=tiny, request=request, prove=False)
    assert report.results["totals"]["outside_head_tokens"] == 1800 - 512
    assert "1,288 tokens" in report.verdict.warnings[0]


@pytest.mark.parametrize("wrap", [lambda image: image, lambda image: {"photo": [image]}])
def test_an_image_in_a_question_is_refused(make, wrap):
    image = wrap(sdk.Image(b"\x89PNG\r\n\x1a\n"))
    for question in (sdk.Noul(instructions=image), sdk.Choice(criteria={"a": image})):
        with pytest.raises(InputError, match="image"):
            make().encode_request("", {"q": question})


def test_a_target_must_be_one_of_the_options(make):
    row = {"state": "", "options": ["a: first", "b"]}
    for target in (None, 1, "1", "a", [0.2, 0.8]):
        assert make().encode_row(row | {"target": target})[1].n_options == 2
    for target in (99, -1, "c", [1]):
        with pytest.raises(InputError, match="target"):
            make().encode_row(row | {"target": target})
