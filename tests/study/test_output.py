"""What a run may replace and remove in its output folder."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

import korlab
from korlab import InputError, read_report, training
from korlab.cli import main
from korlab.files import files_under

train = partial(training.run, corpus="ko-constitution", vocab_size=400, baselines=[])


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_under(folder)}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_other_files_in_the_tokenizer_folder_are_kept(law, tmp_path):
    mine = {"corpus.txt": "\n".join(law).encode(), "notes.md": b"a", "model.safetensors": b"b"}
    (tmp_path / "tokenizer").mkdir()
    for name, data in mine.items():
        (tmp_path / "tokenizer" / name).write_bytes(data)
    line = "run training -p corpus tokenizer/corpus.txt -p vocab_size 400 -p baselines [] -o ."
    assert main(line.split()) == 0
    train(corpus="tokenizer", output_dir=".")  # and a second run removes none of them
    assert contents(tmp_path / "tokenizer").items() >= mine.items()
    assert korlab.load_tokenizer("tokenizer").vocab_size == 400
    assert "tokenizer/notes.md" not in read_report(".").outputs


@pytest.mark.parametrize(
    "base", ["proj/tokenizer", "old=proj/tokenizer/", "proj/tokenizer/tokenizer.json", "link", None]
)
def test_a_run_never_replaces_its_base(base, tmp_path):
    train(output_dir="proj")
    (tmp_path / "link").symlink_to("proj/tokenizer")
    before = contents(tmp_path / "proj")
    with pytest.raises(InputError, match="one of its own inputs"):
        loaded = base or korlab.load_tokenizer("proj/tokenizer")
        training.run(base=loaded, corpus="ko-bills", output_dir="proj")
    assert contents(tmp_path / "proj") == before


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("report.json", "compression -p corpus report.json"),
        ("report.json", "compression -p corpus ."),
        ("report.json", "audit -p terms report.json"),
        ("encoded.jsonl", "serialization -p request encoded.jsonl"),
        ("windows.parquet", "alignment -p rows windows.parquet"),
    ],
)
def test_nor_any_other_input(name, line, tmp_path, capsys):
    (tmp_path / name).write_text('["mine"]')
    assert main(["run", *line.split(), "-o", "."]) == 2
    assert "one of its own inputs" in capsys.readouterr().err
    assert contents(tmp_path) == {name: b'["mine"]'}


@pytest.mark.parametrize("edited", [False, True])
def test_only_a_recorded_and_unedited_file_is_removed(edited, small, tmp_path):
    training.run(base=small["bytes"], corpus="ko-constitution", new_tokens=9, output_dir="out")
    korlab.structure.run(token_ids=[1, 2], output_dir="out")  # another study removes nothing
    left = tmp_path / "out/tokenizer/new_tokens.jsonl"
    assert left.exists()
    if edited:
        left.write_text("my notes")
    train(output_dir="out")
    assert left.exists() == edited


def test_a_record_cannot_reach_outside_its_folder(tmp_path):
    (tmp_path / "precious").write_text("")
    report = train(output_dir="out")
    report.outputs["tokenizer/../../precious"] = korlab.files.file_sha256(tmp_path / "precious")
    report.write("out/report.json")
    train(output_dir="out")
    assert (tmp_path / "precious").exists()


def test_a_file_in_the_way_is_kept_and_a_failed_move_is_undone(tmp_path, monkeypatch):
    (tmp_path / "tokenizer").write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        train(output_dir=".")
    train(output_dir="out")
    before, move = contents(tmp_path), korlab.files.shutil.move

    def failing(source, target):
        if source.name == "report.json" and source.parent.name == "new":
            raise OSError(28, "No space left on device")
        move(source, target)

    monkeypatch.setattr(korlab.files.shutil, "move", failing)
    with pytest.raises(InputError, match="No space"):
        train(output_dir="out", vocab_size=300)
    assert contents(tmp_path) == before


def test_a_config_that_would_change_the_tokenizer_is_kept_and_named(tmp_path):
    (tmp_path / "tokenizer").mkdir()
    (tmp_path / "tokenizer/config.json").write_text('{"model_type": "qwen2"}')
    assert "Qwen2Tokenizer" in train(output_dir=".").results["warnings"][-1]


@pytest.mark.parametrize(
    "arguments",
    [
        ["-m", "korlab", "run", "compression", "-p", "corpus", "pipe", "-o", "out"],
        ["-c", "import korlab; korlab.compression.run(corpus='pipe', output_dir='out')"],
    ],
)
def test_sigterm_leaves_nothing(arguments, tmp_path):
    os.mkfifo("pipe")
    (tmp_path / "temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(tmp_path / "temporary")}
    running = subprocess.Popen(
        [sys.executable, *arguments], env=environment, stderr=subprocess.PIPE
    )
    with (tmp_path / "pipe").open("w"):  # opens once the run is reading
        assert list(tmp_path.glob(".korlab-*"))
        time.sleep(0.2)
        running.send_signal(signal.SIGTERM)
        running.communicate(timeout=60)
    assert running.returncode != 0
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["pipe", "temporary"]


def test_the_corpus_folder_as_output_gives_the_same_twice(law, small, tmp_path, untimed):
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in law))
    line = f"run compression -p corpus . -p baselines {small['bytes']} -p repeats 1 -o ."
    reports = []
    for _ in range(2):
        assert main([*line.split(), "-p", "include_morphological", "no"]) == 0
        reports.append(read_report("."))
    first, second = ((untimed(r.results), r.inputs, r.verdict) for r in reports)
    assert first == second
