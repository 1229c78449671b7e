"""With no option set, nothing of a user's text is quoted, and built-in text is."""

import json

import pytest

import korlab
from korlab import display
from korlab.cli import main

NAME, NUMBER = "똠방각하", "900101-1234567"


@pytest.fixture(scope="module")
def log(law, tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "log.jsonl"
    turns = ({"role": "user", "content": f"{NAME} {NUMBER} {line}"} for line in law[:60])
    path.write_text("".join(json.dumps({"messages": [turn]}) + "\n" for turn in turns))
    return path


def quotes(text):
    return NAME in text or NUMBER in text


def test_an_audit_its_summary_and_a_diff_against_a_quoting_report(log, tmp_path, capsys):
    given = {"corpus": log, "alternatives": []}
    korlab.audit.run(**given, include_examples=True, output_dir=tmp_path / "old")
    korlab.audit.run(**given, max_length=20, output_dir=tmp_path / "new")
    assert quotes((tmp_path / "old/report.json").read_text())
    assert not any(quotes(path.read_text()) for path in (tmp_path / "new").iterdir())
    main(["summary", str(tmp_path / "new")])
    assert main(["diff", str(tmp_path / "old"), str(tmp_path / "new")]) == 1
    printed = capsys.readouterr().out
    assert "truncated_percent" in printed and not quotes(printed)


def test_inspecting_a_tokenizer_does_not_quote_what_it_was_trained_on(log, tmp_path):
    trained = korlab.training.train(log)
    assert trained.count([NAME])[0] == 1 and trained.results["examples"] is None
    trained.save(tmp_path)
    for tokenizer in (trained, tmp_path):
        given = {"tokenizer": tokenizer, "alternatives": [], "corpus": "en-interface"}
        report = korlab.vocabulary.run(**given)
        assert korlab.vocabulary.views.examples(report) == display.WITHHELD
        assert not any(own["examples"] for own in report.results["tokenizers"].values())
    shown = korlab.vocabulary.run(**given, include_examples=True)
    assert korlab.vocabulary.views.examples(shown) != display.WITHHELD


def test_a_public_vocabulary_is_shown_but_for_the_tokens_that_the_log_rarely_uses(log):
    report = korlab.vocabulary.run(corpus=log, alternatives=[])
    examples = report.results["tokenizers"]["korlab-128k-v2"]["examples"]
    assert examples["multiword"] and "rare" not in examples


@pytest.mark.parametrize("asked", [None, False])
def test_built_in_text_is_quoted_unless_that_is_turned_off(asked, log, small):
    given = {"candidate": small["merged"], "baselines": small["bytes"], "include_examples": asked}
    alone = korlab.compression.run(corpus={"law": "ko-constitution"}, **given)
    assert bool(alone.results["examples"]) == (asked is None)
    mixed = korlab.compression.run(corpus=["ko-constitution", log], **given)
    assert [bool(item.first_texts) for item in mixed.inputs.corpora] == [asked is None, False]
    assert not quotes(mixed.model_dump_json())


def test_a_file_with_a_built_in_name_is_private(log, small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ko-bills.txt").write_text(NAME)
    corpus = korlab.load_corpus({"ko-bills": "ko-bills.txt"})
    assert not quotes(
        korlab.structure.run(corpus=corpus, tokenizers=small["bytes"]).model_dump_json()
    )


def test_an_error_names_fields_but_not_a_row_that_may_be_data(small, tmp_path):
    def refusal(name, content):
        (tmp_path / name).write_text(content)
        with pytest.raises(korlab.InputError) as caught:
            korlab.structure.run(corpus=tmp_path / name, tokenizers=small["bytes"])
        return str(caught.value)

    assert "'question', 'answer'" in refusal("a.jsonl", '{"question": "a", "answer": "b"}')
    headless = refusal("a.csv", f"{NAME},{NAME} 2\na b,c d\n")
    assert not quotes(headless) and "include_examples" in headless


def test_rows_that_a_parameter_holds_stay_out_of_the_notebook_and_page(small, tmp_path):
    rows = [{"tokens": ["Пелагея", "пришла"], "ner_tags": ["B-PER", "O"]}]
    recipe = {"rows": rows, "source": small["bytes"], "encoder": "google-bert/bert-base-uncased"}
    (tmp_path / "a.json").write_text(json.dumps(recipe))
    assert main(["run", "alignment", "-f", str(tmp_path / "a.json"), "-o", f"{tmp_path}/o"]) == 0
    for name in ("alignment.ipynb", "alignment.html", "report.json"):
        assert "Пелагея" not in (tmp_path / "o" / name).read_text()
