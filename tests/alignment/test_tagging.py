"""Labels in every layout, their names, and scores."""

import json
import pickle
from types import SimpleNamespace

import datasets
import nervaluate
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from korlab import InputError
from korlab.alignment import (
    Aligner,
    CutAligner,
    MarkedCutAligner,
    Span,
    _aligner,
    id2label,
    predict,
    run,
    score,
    training_windows,
)

TEXT, SPANS = "Anna Berg met Tom in Oslo", [[0, 9, "PER"], [14, 17, "PER"], [21, 25, "LOC"]]
WORDS, BIO = TEXT.split(), ["B-PER", "I-PER", "O", "B-PER", "O", "B-LOC"]
NAMES = ["O", "B-LOC", "I-LOC", "B-PER", "I-PER"]
LABELS = [-100, -100, 3, 4, 0, 3, 0, 1, -100]


@pytest.fixture(scope="module")
def plain(loaded):
    return Aligner("", loaded("mbert"))


@pytest.fixture(scope="module")
def from_qwen(loaded):
    return Aligner(loaded("qwen"), loaded("mbert"))


@pytest.mark.parametrize(
    "tags",
    [
        BIO,
        ["B-PER", "E-PER", "O", "S-PER", "O", "S-LOC"],
        ["b-PER", "l-PER", "o", "U-PER", "O", "U-LOC"],
        ["I-PER", "I-PER", "O", "I-PER", "O", "I-LOC"],
        ["PER_B", "PER_I", "-", "PER_B", "-", "LOC_B"],
        ["PER", "PER", "O", "PER", "O", "LOC"],
    ],
)
def test_every_layout_gives_the_same_windows(plain, from_qwen, tags):
    ids = [9, 9, *from_qwen.source.encode([TEXT])[0].tolist()]
    by_words = [{"tokens": WORDS, "ner_tags": tags}, {"text": TEXT, "spans": SPANS}]
    by_ids = [
        {"input_ids": ids, "answer_start": 2, "labels": [-100, None, *tags]},
        {"input_ids": ids, "answer_start": 2, "spans": SPANS},
        {"input_ids": ids, "answer_start": 2, "spans": SPANS, "text": TEXT},
    ]
    for aligner, rows in ((plain, by_words), (from_qwen, by_words + by_ids)):
        windows = training_windows(aligner, rows)
        assert list(windows["labels"]) == [LABELS] * len(rows)
        assert id2label(windows) == dict(enumerate(NAMES))
    assert [span.name for span in from_qwen.align(ids[2:], tags).spans] == ["PER", "PER", "LOC"]


@pytest.mark.parametrize(
    ("name", "line", "start"),
    [
        ("a.conll", "{word} {tag}\n", ""),
        ("a.txt", "{word} NNP B-NP {tag} \r\n", "\ufeff-DOCSTART- -X- -X- O\r\n\r\n"),
        ("a.tsv", "{word}\t{tag}\n", "Token\tLabel\n"),
        ("A.IOB2", "{number}\t{word}\t{tag}\n", "\n# text = a O\n"),
    ],
)
def test_conll_files_as_people_save_them(plain, tmp_path, name, line, start):
    pairs = enumerate(zip(WORDS, BIO, strict=True), 1)
    sentence = "".join(line.format(number=n, word=word, tag=tag) for n, (word, tag) in pairs)
    (tmp_path / name).write_bytes(f"{start}{sentence} \n\n{sentence}".encode())
    assert list(training_windows(plain, tmp_path / name)["labels"]) == [LABELS] * 2
    (tmp_path / name).write_bytes(f"{start}{sentence}Oslo NNP\n".encode())
    with pytest.raises(InputError, match=r"line \d+, does not end in a tag"):
        training_windows(plain, tmp_path / name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\tOslo\tB-LOC\n\tis\tO\n", "empty first column"),
        ("token\tnote\nOslo\tcity\nis\tverb\n", "needs a column of tags"),
    ],
)
def test_a_table_of_tokens_in_another_layout_is_refused(plain, tmp_path, content, message):
    (tmp_path / "rows.tsv").write_text(content, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        training_windows(plain, tmp_path / "rows.tsv")


def test_numbered_tags_are_read_by_their_declared_names_or_refused(plain, tmp_path):
    order = ["B-PER", "I-PER", "B-LOC", "I-LOC", "O"]
    rows = [{"tokens": WORDS, "ner_tags": list(map(order.index, BIO))}]
    with pytest.raises(InputError, match="label_names"):
        training_windows(plain, rows)
    named = datasets.List(datasets.ClassLabel(names=order))
    dataset = datasets.Dataset.from_list(rows).cast_column("ner_tags", named)
    dataset.to_parquet(tmp_path / "a.parquet")
    assert training_windows(plain, rows, label_names=order)[0]["labels"] == LABELS
    for given_rows in (dataset, tmp_path / "a.parquet"):
        assert training_windows(plain, given_rows)[0]["labels"] == LABELS
    report = run(rows=dataset, source="", encoder=plain.encoder, model="")
    assert report.results["counts"]["entities"] == 3


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"tokens": ["a"], "ner_tags": []}, "1 tokens and 0 tags"),
        ({"tokens": ["a"]}, "need ner_tags"),
        ({"input_ids": [64], "answer_start": 0, "spans": [[0, 2]]}, "inside the text"),
        ({"input_ids": [64], "answer_start": 0, "spans": [], "text": "b"}, "not what input_ids"),
        ({"input_ids": [64], "answer_start": 0, "labels": ["O", "O"]}, "one to one"),
    ],
)
def test_bad_labels_are_located(from_qwen, row, message):
    with pytest.raises(InputError, match=f"Row 1: .*{message}"):
        training_windows(from_qwen, [row])


def test_spans_on_sentencepiece_ids_count_as_it_decodes(fallback_model, loaded):
    aligner = Aligner(fallback_model, loaded("mbert"))
    row = {"input_ids": aligner.source.encode([TEXT])[0], "answer_start": 0, "spans": SPANS}
    assert training_windows(aligner, [row])[0]["labels"] == LABELS


def test_names_survive_saving_shuffling_and_splitting(plain, tmp_path):
    rows = [{"text": TEXT, "spans": SPANS}] * 10
    report = run(rows=rows, source="", encoder=plain.encoder, model="", output_dir=tmp_path)
    training_windows(plain, rows).save_to_disk(tmp_path / "saved")
    stored = datasets.Dataset.from_parquet(
        str(tmp_path / "windows.parquet"), cache_dir=str(tmp_path)
    )
    for windows in (stored, datasets.load_from_disk(tmp_path / "saved")):
        changed = windows.shuffle(seed=0).map(lambda row: row | {"n": 1}).train_test_split(0.5)
        assert id2label(changed["test"]) == id2label(tmp_path / "windows.parquet")
    assert list(report.results["id2label"].values()) == list(id2label(changed).values()) == NAMES
    span = pickle.loads(pickle.dumps(Span(0, 1, 3, "PER")))
    assert (span, span.name) == ((0, 1, 3), "PER")


class Saying(torch.nn.Module):
    """Tags the words of each input as it is told, one input at a time."""

    def __init__(self, rows, names=NAMES):
        super().__init__()
        self.rows, self.table = iter(rows), torch.nn.Parameter(torch.eye(len(NAMES)))
        self.config = SimpleNamespace(id2label=dict(enumerate(names)))

    def forward(self, input_ids, attention_mask):
        return self.table[[0, 0, *map(NAMES.index, next(self.rows)), 0]][None]


TAGS = st.lists(st.sampled_from(NAMES), min_size=6, max_size=6)


@given(st.lists(st.tuples(TAGS, TAGS), min_size=1, max_size=5))
def test_scores_equal_those_of_an_independent_scorer(from_qwen, pairs):
    gold, said = map(list, zip(*pairs, strict=True))
    rows = [{"tokens": WORDS, "ner_tags": tags} for tags in gold]
    found = score(predict(from_qwen, Saying(said), rows, batch_size=1), rows)

    def opened(rows):  # nervaluate does not take an I that has nothing to continue
        return [
            [
                "B" + t[1:] if t[0] == "I" and p[1:] != t[1:] else t
                for p, t in zip(["O", *r], r, strict=False)
            ]
            for r in rows
        ]

    peer = nervaluate.Evaluator(opened(gold), opened(said), ["LOC", "PER"], "list").evaluate()
    for own in (found["source_tokens"], found["characters"]):
        for kind, result in {"": own["overall"], **own["by_type"]}.items():
            right = (peer["entities"][kind] if kind else peer["overall"])["strict"]
            assert (result["right"], result["gold"], result["found"]) == (
                right.correct,
                right.possible,
                right.actual,
            )
            assert (result["f1_percent"] or 0) == pytest.approx(100 * right.f1)
    same = np.array([[tag[2:] for tag in row] for row in (sum(gold, []), sum(said, []))])  # noqa: RUF017
    hits = (same[0] == same[1]) & (same[0] != "")
    assert found["source_token_overlap"]["overall"]["right"] == hits.sum()
    assert found["character_overlap"]["overall"]["right"] == hits @ np.tile(
        list(map(len, WORDS)), len(gold)
    )


def test_characters_are_stricter_than_tokens_and_wrong_rows_are_refused(from_qwen):
    rows = [{"text": TEXT, "spans": [[21, 24, "LOC"]]}]
    said = [["O"] * 5 + ["B-LOC"]]
    predictions = predict(from_qwen, Saying(said), rows)
    found = score(predictions, rows)
    assert [found[m]["overall"]["f1_percent"] for m in found] == pytest.approx(
        [100, 0, 100, 600 / 7]
    )
    with pytest.raises(InputError, match="another text"):
        score(predictions, [{"text": "Oslo", "spans": []}])
    unnamed = predict(from_qwen, Saying(said, [f"LABEL_{n}" for n in range(5)]), rows)
    with pytest.raises(InputError, match="entity_types"):
        score(unnamed, rows)
    assert json.dumps(score(unnamed, rows, entity_types=["LOC", "PER"])) == json.dumps(found)


def test_the_marked_reading_cuts_at_the_same_places_and_keeps_continuations(loaded):
    qwen, mbert = loaded("qwen"), loaded("mbert")
    ids = qwen.encode(["서울에서 1234, ok"])[0]
    cut, marked = (
        mbert.spell(kind(qwen, mbert).align(ids).ids) for kind in (CutAligner, MarkedCutAligner)
    )
    assert cut[-6:] == ["1", "2", "3", "4", ",", "ok"]
    assert marked[-6:] == ["1", "##2", "##3", "##4", ",", "ok"] and "##에서" in marked


def test_a_unigram_encoder_gets_no_mark_of_a_words_start_inside_a_word(loaded):
    qwen, xlmr = loaded("qwen"), loaded("xlmr")
    ids = qwen.encode(["서울에서  1234, ok"])[0]
    cut, marked = (
        "".join(xlmr.spell(kind(qwen, xlmr).align(ids).ids))
        for kind in (CutAligner, MarkedCutAligner)
    )
    assert cut.endswith(" 에서 1 2 3 4 , ok") and marked == " 서울에서 1234, ok"
    assert xlmr.spell(MarkedCutAligner(qwen, xlmr).align(ids).ids)[-6:-2] == [" 1", "2", "3", "4"]
    with pytest.raises(InputError, match="marks words with neither"):
        MarkedCutAligner(qwen, loaded("modernbert")).align(ids)


def test_a_long_text_is_encoded_in_parts_with_the_same_result(from_qwen, monkeypatch):
    rows = [{"text": f"{TEXT} " * 40, "spans": [[26 * n, 26 * n + 9, "PER"] for n in range(40)]}]
    whole = training_windows(from_qwen, rows).to_dict()
    monkeypatch.setattr(_aligner, "_LONGEST", 50)
    assert training_windows(from_qwen, rows).to_dict() == whole
    assert (
        training_windows(from_qwen, [{"text": "가" * 170, "spans": []}]).counts["uncovered_other"]
        == 0
    )
