"""What earlier releases wrote still opens.

`fixtures/v1` is from commit d0acf09, `fixtures/v2` from 9250679, and `fixtures/v3` from cb1322f.
"""

import json
import re
import shutil
from pathlib import Path

import datasets
import pyarrow.parquet as pq
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

import korlab
from korlab import display
from korlab.cli import main
from korlab.serialization import Serializer

V1, V2, V3 = (Path(__file__).parent / "fixtures" / name for name in ("v1", "v2", "v3"))
TEXTS = ["거실 불 켜 줘", "включи"]
KOREAN = [344, 331, 185, 139, 338, 35, 272]
RUNS = sorted(path.name for path in (V2 / "runs").iterdir())


def stored(name):
    return json.loads((V2 / f"{name}.json").read_bytes())


def tiny_parameters(run):
    """Return the parameters of a run in `fixtures/v2`, whose paths start from that folder."""
    return stored(f"runs/{run}/report")["parameters"]


@pytest.fixture
def in_a_copy(tmp_path, monkeypatch):
    """Work in a copy of `fixtures/v2`."""
    monkeypatch.chdir(shutil.copytree(V2, tmp_path / "v2"))


@pytest.mark.parametrize("path", sorted(V1.glob("*.json")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_a_released_baseline_is_still_compared(path, tmp_path, capsys):
    old = korlab.read_report(path)
    getattr(korlab, old.study).run(**old.parameters, output_dir=tmp_path)
    status = main(["diff", str(path), str(tmp_path)])
    shown = capsys.readouterr().out
    # Training learns other tokens from the same parameters, and diff must say so.
    assert status == (old.study == "training") == ("! sha256" in shown), shown
    assert "(absent) ->" in shown


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("trained", [KOREAN, [211, 181, 211, 189, 211, 190, 212, 145, 212, 138, 211, 187]]),
        ("extended", [KOREAN, [211, 181, 412, 416, 212, 145, 415, 408]]),
    ],
)
def test_a_released_tokenizer_folder(name, ids):
    assert korlab.load_tokenizer(V1 / name).encode(TEXTS).tolist() == ids
    assert (
        AutoTokenizer.from_pretrained(V1 / name)(TEXTS, add_special_tokens=False).input_ids == ids
    )
    grown = korlab.training.extend(V1 / name, "ko-constitution", 5)
    trainings = json.loads(grown.files["korlab_training.json"])["trainings"]
    assert len(trainings) == (2 if name == "trained" else 3)


def test_a_released_serializer(tmp_path):
    shutil.copytree(V1 / "serializer", tmp_path, dirs_exist_ok=True)
    Serializer.load(tmp_path).save(tmp_path)
    for serializer in map(Serializer.load, (V1 / "serializer", tmp_path)):
        row = {"state": "The door is red.", "question": "Which?", "options": ["red", "blue"]}
        batch = serializer.collate([serializer.encode_row(row)[1]])
        assert batch["input_ids"].tolist() == [
            [2, 5, 6, 7, 10, 11, 3, 12, 13, 14, 8, 15, 3, 4, 8, 4, 9]
        ]
        assert batch["position_ids"][0, -4:].tolist() == [13, 14, 13, 14]
        assert serializer.config.max_option_tokens == 3


def test_released_windows_join_todays(tmp_path):
    rows = [{"text": "Anna met Tom", "spans": [[0, 4, "PER"], [9, 12, "PER"]]}]
    values = {"source": V1 / "trained", "encoder": V1 / "serializer", "model": "", "rows": rows}
    korlab.alignment.run(**values, output_dir=tmp_path)
    files = [str(folder / "windows.parquet") for folder in (V1, tmp_path)]
    old, new = datasets.Dataset.from_parquet(files, cache_dir=str(tmp_path))
    assert old == new and old["labels"] == [-100, -100, 1, 0, 1, -100]


def test_korlab_128k_keeps_its_ids(loaded):
    shipped = loaded("korlab-128k")
    assert shipped.sha256 == "9bff9c3e2887f291683d211df607990c935b168b281c92407a44423f8fa29142"
    assert shipped.encode(TEXTS).tolist() == [
        [662, 720, 7031, 36283, 12910],
        [2388, 2299, 2276, 4545, 3462, 1943],
    ]


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.slow
def test_a_run_of_the_second_release_is_repeated_in_its_folder(run, in_a_copy, capsys):
    """The files that the earlier run recorded are known for korlab's own."""
    old, folder = korlab.read_report(V2 / "runs" / run), Path("runs", run)
    new = getattr(korlab, old.study).run(**old.parameters, output_dir=folder)
    status, shown = main(["diff", str(V2 / folder), str(folder)]), capsys.readouterr().out
    changed = re.findall(r"(?m)^ ! ([\w.]+)", shown)
    if run == "compression":  # its candidate was trained on its corpus
        assert new.verdict.status == "undecided" and all("status" in name for name in changed)
    else:
        assert status == 0, shown
    files = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    # No record shows that nobody edited its report.
    assert files == {".korlab.json", "report.json", "report.json.bak", *new.outputs}
    gone = old.outputs.keys() - files  # this list has left the folder that gets published
    assert gone == {name for name in old.outputs if name.endswith("/longest_tokens.json")}
    for name in old.outputs:
        if name.endswith(".parquet"):
            before = pq.read_table(V2 / folder / name)
            assert pq.read_table(folder / name, columns=before.column_names).equals(before)
        elif name.endswith(".jsonl"):
            rows = [(home / name).read_bytes().splitlines() for home in (V2 / folder, folder)]
            for before, after in zip(*rows, strict=True):
                assert json.loads(before).items() <= json.loads(after).items()


@pytest.mark.parametrize("run", RUNS)
def test_a_report_of_the_second_release_is_shown(run):
    report = korlab.read_report(V2 / "runs" / run)
    assert f"## korlab {report.study}" in display.summary(report)
    assert report.inputs.tokenizers[0].name in display.what_was_read(report).text


@pytest.mark.parametrize("spec", [spec for spec in stored("ids") if spec != "texts"])
def test_a_tokenizer_of_the_second_release_keeps_its_ids(spec, monkeypatch):
    monkeypatch.chdir(V2)
    texts, ids = stored("ids")["texts"], stored("ids")[spec]
    assert korlab.load_tokenizer(spec).encode(texts).tolist() == ids
    if Path(spec).is_dir():
        assert AutoTokenizer.from_pretrained(spec)(texts, add_special_tokens=False).input_ids == ids


def test_a_tokenizer_of_the_second_release_is_extended_pruned_and_exported(in_a_copy):
    grown = korlab.training.extend("runs/training-extension/tokenizer", "inputs/bg.txt", 5)
    assert len(json.loads(grown.files["korlab_training.json"])["trainings"]) == 2
    trained = korlab.load_tokenizer("runs/training/tokenizer")
    pruned = korlab.training.prune(trained, "inputs/ko.txt", 330)
    assert pruned.files["old_to_new.json"] == Path("pruned/old_to_new.json").read_text()
    for path in trained.export("trained.tiktoken"):
        assert path.read_bytes() == Path("exports", path).read_bytes()


@pytest.mark.slow
def test_a_model_that_the_second_release_adapted_is_adapted_again(in_a_copy):
    changed = {"model": "runs/adaptation/model", "corpus": "inputs/bg.txt", "replay": ""}
    report = korlab.adaptation.run(**tiny_parameters("adaptation") | changed, output_dir="again")
    before = korlab.load_tokenizer("runs/adaptation/model").vocab_size
    assert korlab.load_tokenizer("again/model").vocab_size == before + 20
    earlier = stored("runs/adaptation/report")["results"]["bits_per_byte"]["en"]["after"]
    assert report.results["bits_per_byte"]["en"]["before"] == pytest.approx(earlier, rel=1e-3)


def test_a_serializer_of_the_second_release():
    serializer = Serializer.load(V2 / "runs/serialization/serializer")
    row = json.loads((V2 / "inputs/request.jsonl").read_bytes().splitlines()[0])
    encoded = json.loads((V2 / "runs/serialization/encoded.jsonl").read_bytes().splitlines()[0])
    assert serializer.encode_row(row)[1].ids == encoded["questions"][0]["ids"]
    assert serializer.config.max_option_tokens == 8


def test_a_serializer_without_a_setting_keeps_what_it_did_then(tmp_path):
    shutil.copytree(V1 / "serializer", tmp_path, dirs_exist_ok=True)
    path = tmp_path / "serializer.json"
    assert not Serializer.load(tmp_path).config.state_retrieval
    path.write_text(path.read_text().replace('"state_retrieval": false', '"state_retrieval": true'))
    assert "retrieval_query" not in path.read_text()
    assert Serializer.load(tmp_path).config.retrieval_query == "all"


@pytest.mark.parametrize("folder", ["retokenized", "trimming/model"])
def test_a_model_of_the_third_release_gives_its_outputs_and_is_retokenized(folder, tmp_path):
    outputs = json.loads((V3 / "outputs.json").read_bytes())
    tokenizer, ids = korlab.load_tokenizer(V3 / folder), outputs[folder]["ids"]
    assert tokenizer.encode([outputs["text"]]).tolist() == [ids]
    korlab.adaptation.retokenize(V3 / folder, tokenizer, tmp_path)
    assert not (tmp_path / "longest_tokens.json").exists()
    for saved in (V3 / folder, tmp_path):
        states = AutoModel.from_pretrained(saved)(torch.tensor([ids])).last_hidden_state
        assert states[0, -1, :4].tolist() == pytest.approx(outputs[folder]["last_state"], abs=1e-4)


@pytest.mark.parametrize("study", ["pretraining", "trimming"])
def test_a_notebooks_report_of_the_third_release_opens_whole(study):
    report = korlab.read_report(V3 / study)
    assert report.model_dump() == json.loads((V3 / study / "report.json").read_bytes())
    assert report.headline[0] in display.answer(report).text
    assert main(["diff", str(V3 / study), str(V3 / study)]) == 0
    assert report.verdict.status in set(korlab.read_reports(V3 / study)["verdict"])


def test_a_stored_native_gain_is_read_as_a_change_with_the_books_sign(tmp_path):
    old = json.loads((V3 / "alignment/report.json").read_bytes())["results"]["experiment"]
    korlab.read_report(V3 / "alignment").write(tmp_path / "report.json")
    new = korlab.read_report(tmp_path).results["experiment"]  # a second reading turns nothing
    native = new["readings"]["native"]["f1_percent"]
    cut, marked = new["readings"]["source_cut"], new["with_marks"]["reading"]
    for before, after, reading in ((old, new, cut), (old["with_marks"], new["with_marks"], marked)):
        assert "native_gain_f1" not in after and before["native_gain_f1"] != 0
        assert after["f1_change_points"] == pytest.approx(reading["f1_percent"] - native)
        assert after["interval"] == [-end for end in reversed(before["interval"])]
