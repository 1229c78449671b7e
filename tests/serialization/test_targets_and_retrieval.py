from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from korlab import InputError, read_report, serialization
from korlab.serialization import Serializer, SerializerConfig

ROW = {"state": "It is red.", "question": "Which?", "options": ["red: warm", "blue", "green"]}
WORDS = st.lists(st.sampled_from(["red", "blue", "door", "cat.", "sun", "tree."]), min_size=1).map(
    " ".join
)


@pytest.fixture(scope="module")
def make(loaded):
    return lambda **config: Serializer(loaded("mbert"), SerializerConfig(**config))


def test_collate_gives_targets_for_the_rows_that_have_one(make):
    serializer = make()
    yes_or_no = {"state": "", "type": "noul", "options": ["not so", "so"]}
    rows = [
        ROW | {"target": t} for t in ("red", "blue", np.int64(2), "1", [1, 0, 3], "[0,2,0]", None)
    ]
    rows += [yes_or_no | {"target": target} for target in (True, "False", 0.75)]
    questions = [serializer.encode_row(row)[1] for row in rows]
    assert serializer.collate(questions)["targets"].tolist() == [
        *([1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, 0], [0.25, 0, 0.75], [0, 1, 0], [0, 0, 0]),
        *([0, 1, 0], [1, 0, 0], [0.25, 0.75, 0]),
    ]
    assert "targets" not in serializer.collate([serializer.encode_row(ROW)[1]])


@pytest.mark.parametrize(
    "target", [3, -1, 0.5, "pink", "true", [1, 0], [1, -1, 1], [0, 0, 0], [1, np.nan, 0]]
)
def test_a_target_that_fits_no_option_is_refused(make, target):
    with pytest.raises(InputError, match="target"):
        make().encode_row(ROW | {"target": target})


def test_fixed_pieces_equal_the_expected_ones(make, expected):
    settings = {"retrieval_pieces": "fixed", "state_retrieval": False, "retrieval_query": "all"}
    for case in expected("retrieval-fixed")["cases"]:
        serializer = make(**settings | case["config"], keep_whitespace=False)
        state, question = serializer.encode_row(case["row"])
        assert asdict(state).items() >= case["state"].items()
        assert asdict(question).items() >= case["question"].items()


def test_fixed_pieces_skip_what_does_not_fit_and_fill_nothing(make):
    sizes = {"retrieval_piece_tokens": 3, "retrieval_lead_tokens": 4, "early_state_tokens": 8}
    serializer = make(state_retrieval=True, retrieval_pieces="fixed", **sizes)
    state, text = "a b c x x x d e f x x g x", serializer.tokenizer.decode
    assert text(serializer.state_head(state, "x")) == "a b c x x x x"
    assert text(serializer.state_head(state, "z")) == "a b c"


@given(state=WORDS, extra=WORDS, pieces=st.sampled_from(["sentences", "fixed"]))
def test_with_the_question_alone_no_option_moves_the_head(make, state, extra, pieces):
    sizes = {"retrieval_piece_tokens": 3, "retrieval_lead_tokens": 0, "early_state_tokens": 4}
    serializer = make(
        state_retrieval=True, retrieval_query="question", retrieval_pieces=pieces, **sizes
    )
    row = {"state": state, "question": "door", "options": ["yes", "no"]}
    fewer, more = (
        serializer.encode_row(row | {"options": row["options"] + o})[1] for o in ([], [extra])
    )
    assert more.ids[: len(fewer.ids)] == fewer.ids


def test_the_study_counts_the_heads_that_an_option_moves(loaded, tmp_path):
    facts = {"Who sang?": "Ann", "Who ran?": "Bob", "Who hid?": "Tom"}
    qas = [{"id": a, "question": q, "answers": [{"text": a}]} for q, a in facts.items()]
    article = {"paragraphs": [{"context": "Ann is here. Bob is there. Tom is away.", "qas": qas}]}
    values = {"state_retrieval": True, "retrieval_piece_tokens": 4, "retrieval_lead_tokens": 0}
    values |= {
        "early_state_tokens": 4,
        "squad_options": 2,
        "prove": False,
        "tokenizer": loaded("mbert"),
    }
    every, alone = (
        serialization.run(request=article, retrieval_query=query, output_dir=tmp_path, **values)
        for query in ("all", "question")
    )
    assert every.results["answer_in_head"]["moved_by_an_option_percent"] == pytest.approx(100 / 3)
    assert alone.results["answer_in_head"]["moved_by_an_option_percent"] == 0
    assert Serializer.load(tmp_path / "serializer").config.retrieval_query == "question"


def test_the_proof_takes_rows_with_a_target(root, tmp_path, monkeypatch):
    monkeypatch.chdir(root / "tests/fixtures/v2")
    parameters = read_report("runs/serialization").parameters
    row = {"state": {"n": np.int64(1)}, "question": "Which?", "options": ["hall", "door"]}
    rows = [row | {"target": "hall"}, row | {"target": [np.int64(1), np.float32(3)]}]
    assert serialization.run(**parameters | {"request": rows}).verdict.status == "pass"
