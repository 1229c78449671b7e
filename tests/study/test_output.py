"""What a run may replace and remove in its output folder."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

import korlab
from korlab import InputError, read_report, training
from korlab.cli import main
from korlab.files import files_under
from korlab.output import _draft, _moving, writing

train = partial(training.run, corpus="ko-constitution", vocab_size=400, baselines=[])


def contents(folder):
    return {name: (folder / name).read_bytes() for name in files_under(folder)}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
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
    with pytest.raises(InputError, match="written by training"):  # another study removes nothing
        korlab.structure.run(token_ids=[1, 2], output_dir="out")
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
    (tmp_path / "out/.korlab.json").unlink()  # then the report serves as the record
    train(output_dir="out")
    assert (tmp_path / "precious").exists()


def test_a_file_in_the_way_is_kept_and_a_failed_move_is_undone(tmp_path, monkeypatch):
    (tmp_path / "tokenizer").write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        train(output_dir=".")
    train(output_dir="out")
    before, move = contents(tmp_path), _moving.shutil.move

    def failing(source, target):
        if source.name == "report.json" and source.parent.name == "new":
            raise OSError(28, "No space left on device")
        move(source, target)

    monkeypatch.setattr(_moving.shutil, "move", failing)
    with pytest.raises(InputError, match="No space"):
        train(output_dir="out", vocab_size=300)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["tokenizer/tokenizer.json", "report.json"])
def test_a_users_namesake_is_kept_under_another_name(name, tmp_path):
    (tmp_path / "tokenizer").mkdir()
    for copy in (".bak", ".bak2"):
        (tmp_path / name).write_text(f"mine{copy}")
        report = train(output_dir=".")
        (note,) = (note for note in report.results["warnings"] if name in note)
        assert note.endswith(f"{Path(name).name}{copy}.") and name + copy not in report.outputs
    assert korlab.load_tokenizer("tokenizer").vocab_size == 400
    train(output_dir=".", vocab_size=300)  # korlab's own files need no copy
    copies = {path: data for path, data in contents(tmp_path).items() if ".bak" in path}
    assert copies == {f"{name}.bak": b"mine.bak", f"{name}.bak2": b"mine.bak2"}


@pytest.mark.parametrize("name", ["tokenizer/tokenizer_config.json", "report.json"])
def test_so_is_a_file_with_one_edited_value(name, tmp_path):
    train(output_dir=".")
    edited = re.sub(r'"(bos_token|cpu_count)"', '"note"', (tmp_path / name).read_text())
    (tmp_path / name).write_text(edited)
    train(output_dir=".", vocab_size=300)
    assert [path.read_text() for path in tmp_path.rglob("*.bak*")] == [edited]


def test_a_template_that_an_earlier_run_wrote_is_kept_as_an_input(tmp_path):
    template = tmp_path / "o/tokenizer/chat_template.jinja"
    text = "{% for m in messages %}{{ m.content }}{% endfor %}"
    train(output_dir="base")
    (tmp_path / "base/tokenizer/chat_template.jinja").write_text(text)
    training.run(base="base/tokenizer", corpus="ko-constitution", baselines=[], output_dir="o")
    assert "tokenizer/chat_template.jinja" in read_report("o").outputs
    train(chat_template="o/tokenizer/chat_template.jinja", output_dir="o")
    assert template.read_text() == text


def test_save_keeps_a_namesake_unless_it_saved_that_there(small, tmp_path, monkeypatch):
    monkeypatch.setenv("KORLAB_CACHE", str(tmp_path / "cache"))
    (tmp_path / "model").mkdir()
    (tmp_path / "model/tokenizer.json").write_text("mine")
    with pytest.warns(UserWarning, match="kept as tokenizer.json.bak"):
        korlab.load_tokenizer(small["bytes"]).save("model")
    korlab.load_tokenizer(small["merged"]).save("model")
    assert [path.read_text() for path in tmp_path.rglob("*.bak*")] == ["mine"]


@pytest.mark.parametrize("folder", ["x" * 300, "new/" + "x" * 300, "a/" * 3000, "a\0", "~no-one/a"])
def test_a_path_that_cannot_exist_is_refused_before_the_work(folder, small, tmp_path):
    with pytest.raises(InputError, match="Cannot write to"):
        train(corpus="missing.txt", output_dir=folder)
    tokenizer = korlab.load_tokenizer(small["bytes"])
    for write in (tokenizer.save, lambda name: tokenizer.export(f"{name}/a.tiktoken")):
        with pytest.raises(InputError, match="Cannot write to"):
            write(folder)
    with pytest.raises(InputError, match="Cannot read"):
        read_report(folder)
    assert not list(tmp_path.iterdir())


KILLED = """
import os, shutil, signal, sys
from korlab.output import writing

signal.signal(signal.SIGHUP, signal.SIG_DFL)  # nohup would have it ignored

def move(source, path, move=shutil.move, left=[int(sys.argv[2])]):
    if not left[0]:
        left[0] = -1
        os.kill(os.getpid(), int(sys.argv[1]))
    left[0] -= 1
    move(source, path)

shutil.move = move
with writing("out", "training", remove=["stale"]) as draft:
    for name in ("a", "added", "report.json"):
        (draft / name).write_text("new")
"""


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGHUP])
@pytest.mark.parametrize("moves", range(8))
def test_a_stop_between_any_two_moves_is_undone(stop, moves, tmp_path):
    out = tmp_path / "out"
    with writing(out, "training") as draft:
        for name in ("a", "stale", "report.json"):
            (draft / name).write_text("old")
    (out / "a").write_text("edited, so that it gets a backup")
    before = contents(out)
    command = [sys.executable, "-c", KILLED, str(int(stop)), str(moves)]
    assert subprocess.run(command, capture_output=True).returncode != 0
    assert (contents(out) == before) == (stop == signal.SIGHUP)
    with pytest.raises(InputError, match="missing"):  # even a run that fails mends the folder
        train(corpus="missing.txt", output_dir="out")
    assert contents(out) == before and not list(tmp_path.rglob(".korlab-*"))


def test_recovery_spares_later_edits_and_live_runs(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/a").write_text("old")
    subprocess.run([sys.executable, "-c", KILLED, str(int(signal.SIGKILL)), "3"])
    (tmp_path / "out/a").write_text("edited")
    with writing("out", "") as outer:
        (outer / "b").write_text("live")
        with writing("out", ""):
            pass
    assert contents(tmp_path / "out") == {"a": b"edited", "a.bak": b"old", "b": b"live"}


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


@pytest.mark.slow
def test_the_corpus_folder_as_output_gives_the_same_twice(law, small, tmp_path, untimed):
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in law))
    line = f"run compression -p corpus . -p baselines {small['bytes']} -p repeats 1 -o ."
    reports = []
    for _ in range(2):
        assert main([*line.split(), "-p", "include_morphological", "no"]) == 0
        reports.append(read_report("."))
    first, second = ((untimed(r.results), r.inputs, r.verdict) for r in reports)
    assert first == second


@pytest.mark.parametrize("has_record", [True, False])
def test_another_studys_folder_is_refused_before_the_work(has_record, tmp_path):
    train(output_dir="one")
    if not has_record:  # as a folder of commit cb1322f, or one copied without its hidden files
        (tmp_path / "one/.korlab.json").unlink()
    before = contents(tmp_path)
    with pytest.raises(InputError, match="written by training, so audit does not"):
        korlab.audit.run(corpus="missing.txt", output_dir="one")
    assert main(["run", "trimming", "-p", "model", "missing", "-o", "one"]) == 2
    assert contents(tmp_path) == before


def test_save_replaces_no_tokenizer_of_a_run_but_may_repeat_it(small, tmp_path):
    train(output_dir="out")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"written by training, so Tokenizer\.save does not"):
        korlab.load_tokenizer(small["bytes"]).save("out/tokenizer")
    assert contents(tmp_path) == before
    korlab.load_tokenizer("out/tokenizer").save("out/tokenizer")
    train(output_dir="out", vocab_size=300)
    assert not list(tmp_path.rglob("*.bak"))


def test_each_file_is_hashed_once(tmp_path, monkeypatch):
    hashed, file_sha256 = [], _draft.file_sha256

    def counting(path):
        hashed.append((path.stat().st_ino, path.name))
        return file_sha256(path)

    train(output_dir="out")
    for module in (_draft, _moving):
        monkeypatch.setattr(module, "file_sha256", counting)
    train(output_dir="out", vocab_size=300)
    assert len(set(hashed)) == len(hashed)
    assert [name for _, name in hashed].count("tokenizer.json") == 2  # the old one and the new


FULL = """
import resource, signal, korlab
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
korlab.training.run(corpus="ko-constitution", vocab_size=400, baselines=[], output_dir="out")
"""


def test_a_full_disk_is_a_refusal(tmp_path):
    error = subprocess.run([sys.executable, "-Bc", FULL], capture_output=True, text=True).stderr
    assert "InputError: Cannot write the files for out: File too large" in error
    with pytest.raises(InputError, match="No space left"), writing("out", "a"):
        raise RuntimeError("Error while serializing: No space left on device (os error 28)")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("reason", ["weights", "same content"])
def test_a_tokenizer_that_the_user_relies_on_is_kept(reason, small, tmp_path):
    korlab.load_tokenizer(small["bytes"]).save("model")
    if reason == "weights":
        (tmp_path / "model/model.safetensors").write_text("trained with that tokenizer")
    else:  # the files are the user's, and saving the same again does not make them korlab's
        (tmp_path / "model/.korlab.json").unlink()
        korlab.load_tokenizer(small["bytes"]).save("model")
    before = (tmp_path / "model/tokenizer.json").read_bytes()
    with pytest.warns(UserWarning, match="kept as tokenizer"):
        korlab.load_tokenizer(small["merged"]).save("model")
    assert (tmp_path / "model/tokenizer.json.bak").read_bytes() == before
