"""Ids must be their source's, labels the model's, and no query is cut without a word."""

import datasets
import pytest
import torch
import transformers

from korlab import InputError, display
from korlab.alignment import Aligner, id2label, predict, run, training_windows, weighted_trainer

TEXT = "Anna met Tom in Oslo"
SPANS = [[0, 4, "PER"], [9, 12, "ORG"], [16, 20, "LOC"]]


@pytest.fixture(scope="module")
def encoder(root):
    return root / "tests/fixtures/v2/inputs/encoder"


@pytest.fixture
def windows(encoder):
    return lambda spans, **row: training_windows(
        Aligner("", encoder), [{"text": TEXT, "spans": spans, **row}], max_len=64, stride=8
    )


def tagger(**labels):
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=200, hidden_size=8, num_attention_heads=1, num_hidden_layers=1, **labels
    )
    return transformers.BertForTokenClassification(config)


def trainer(model, folder, **options):
    arguments = transformers.TrainingArguments(str(folder), use_cpu=True, disable_tqdm=True)
    return weighted_trainer(model, arguments, **options)


def test_rows_of_ids_need_their_own_source(loaded, small, encoder):
    def counts(ids, text=TEXT, **given):
        row = {"input_ids": ids, "answer_start": 0, "labels": [0] * len(ids), "text": text}
        return run(rows=[row], encoder=encoder, max_len=64, stride=8, **given).results["counts"]

    ids = loaded("gpt2").encode([TEXT])[0].tolist()
    with pytest.raises(InputError, match="need a source"):
        counts(ids, text=None)
    with pytest.raises(InputError, match="not what input_ids spell"):
        counts(ids, source=loaded("korlab-128k-v2"))
    with pytest.raises(InputError, match="no token with the id"):
        counts(ids, source=small["merged"])
    assert counts([*ids, 50256], source=loaded("gpt2"))["source_tokens"] == len(ids) + 1
    assert counts(ids, text="", source=loaded("gpt2"))["rows"] == 1
    by_letter = loaded("gpt2").encode(list(TEXT)).ids.tolist()
    assert counts(by_letter, source=loaded("gpt2"))["source_tokens"] == len(TEXT)


@pytest.mark.parametrize("named", [True, False])
def test_labels_meet_the_model_by_name(named, windows, tmp_path):
    train, test = windows(SPANS), windows([SPANS[0], SPANS[2]])
    assert id2label(train)[5] == id2label(test)[3] == "B-PER"
    model = tagger(**({"id2label": id2label(train)} if named else {"num_labels": 7}))
    made = trainer(model, tmp_path, train_dataset=train, eval_dataset={"test": test})
    right = [0 if label in (3, 4) else label for label in train[0]["labels"]]
    assert made.eval_dataset["test"][0]["labels"] == right
    assert made.predict(test).label_ids.tolist() == [right]
    same = made.evaluate(datasets.Dataset.from_list([{**test[0], "labels": right}]))
    assert made.evaluate(test)["eval_loss"] == same["eval_loss"]
    assert model.config.id2label == id2label(train)


def test_labels_that_cannot_be_matched_are_refused(windows, tmp_path):
    train, test = windows(SPANS[:1]), windows(SPANS)
    made = trainer(tagger(id2label=id2label(train)), tmp_path, train_dataset=train)
    with pytest.raises(InputError, match="B-LOC"):
        made.evaluate(test)
    with pytest.raises(InputError, match="LABEL_0"):
        trainer(tagger(num_labels=7), tmp_path, train_dataset=train)
    with pytest.raises(InputError, match="same entity_types"):
        id2label(datasets.DatasetDict(train=train, test=test))
    with pytest.raises(ValueError, match="features"):
        datasets.concatenate_datasets([train, test])


def test_a_cut_query_is_counted_and_warns(loaded):
    rows = [{"text": TEXT, "spans": SPANS, "query": "why " * size} for size in (128, 129)]
    aligner, said = Aligner("", loaded("mbert")), "cut at 128 tokens in 1 row"
    with pytest.warns(UserWarning, match=said):
        assert training_windows(aligner, rows).counts["cut_queries"] == 1
    sizes = {"hidden_size": 4, "num_attention_heads": 1, "num_hidden_layers": 1}
    config = transformers.BertConfig(vocab_size=aligner.encoder.vocab_size, **sizes)
    with pytest.warns(UserWarning, match=said):
        predict(aligner, transformers.BertForTokenClassification(config), rows)
    assert said in display.answer(run(rows=rows, source="", encoder=loaded("mbert"))).text


def test_no_tagger_is_tried_on_a_users_rows(encoder, monkeypatch):
    monkeypatch.setattr("korlab.alignment._run.load_model", lambda *_: pytest.fail("it loaded"))
    given = {"source": "", "encoder": encoder, "max_len": 64, "stride": 8}
    report = run(rows=[{"text": TEXT, "spans": SPANS}], include_examples=True, **given)
    assert report.results["examples"]["tagged"] == []
    asked = run(rows=[{"text": TEXT, "spans": SPANS}], model="dslim/bert-base-NER", **given)
    assert "not tried" in asked.results["warnings"][0]
