"""What the release at commit d0acf09 wrote, and the names that it gave out, still work."""

import json
import shutil
from importlib import import_module
from pathlib import Path

import datasets
import nbformat
import pytest
from transformers import AutoTokenizer

import korlab
from korlab.cli import main
from korlab.serialization import Serializer

V1 = Path(__file__).parent / "fixtures/v1"
TEXTS = ["거실 불 켜 줘", "включи"]
KOREAN = [344, 331, 185, 139, 338, 35, 272]
QUICK = {
    "include_morphological": False,
    "repeats": 1,
    "proof_questions": 1,
    "early_state_tokens": 8,
}


def test_every_released_name_and_parameter_exists():
    for home, names in json.loads((V1 / "names.json").read_bytes()).items():
        if home.endswith(".Parameters"):
            assert getattr(korlab, home.split(".")[0]).Parameters.model_fields.keys() >= set(names)
        else:
            assert [name for name in names if not hasattr(import_module(home), name)] == []


@pytest.mark.parametrize("path", sorted((V1 / "chapters").iterdir()), ids=lambda path: path.stem)
@pytest.mark.slow
def test_a_notebook_that_a_released_run_saved(path, run_cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, report = run_cells(nbformat.read(path, as_version=4), **QUICK)
    assert "Signature" in page and korlab.read_report(f"korlab-out/{path.stem}") == report


@pytest.mark.parametrize("path", sorted(V1.glob("[!n]*.json")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_a_released_baseline_still_passes_diff(path, tmp_path, capsys):
    old = korlab.read_report(path)
    getattr(korlab, old.study).run(**old.parameters, output_dir=tmp_path)
    status = main(["diff", str(path), str(tmp_path)])
    shown = capsys.readouterr().out
    assert status == 0, shown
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
