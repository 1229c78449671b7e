"""korlab as a user gets it: installed without extras, and run far from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest

pytestmark = pytest.mark.install


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, with_pip=True)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git"])
def command(request, environment, root, tmp_path_factory):
    """The first way to install brings the dependencies, and the second replaces korlab alone."""
    target = f"git+{root.resolve().as_uri()}"
    if request.param == "wheel":
        folder = tmp_path_factory.mktemp("wheel")
        subprocess.run([sys.executable, "-m", "build", "-w", "-o", folder, root], check=True)
        (target,) = folder.glob("*.whl")
    pip = environment / "bin/pip"
    subprocess.run([pip, "uninstall", "-q", "-y", "korlab"], check=True)
    subprocess.run([pip, "install", "-q", "--no-compile", target], check=True)
    return environment / "bin/korlab"


by_wheel = pytest.mark.parametrize("command", ["wheel"], indirect=True, scope="module")


@pytest.fixture
def run(command, tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"text": "서울에 간다", "spans": [[0, 2]]}')
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def run(line):
        arguments = [command, "run", *line.replace("''", "").split(" ")]
        return subprocess.run(
            arguments, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def test_the_first_command_and_the_hint_at_an_extra(run, request):
    assert run("compression --check").returncode == 0
    origin = "git+file://" if request.node.callspec.params["command"] == "git" else "file://"
    assert f'pip install "korlab[torch] @ {origin}' in run("adaptation").stderr


@by_wheel
@pytest.mark.parametrize(
    "line",
    [
        "compression --check",
        "training",
        "audit --check",
        "structure",
        "serialization -p prove false",
        "alignment -p source tekken -p rows rows.jsonl -p model ''",
    ],
)
def test_studies_that_need_no_extra(run, line, tmp_path):
    done, study = run(line), line.split()[0]
    assert done.returncode == 0, done.stderr
    out = tmp_path / "korlab-out" / study
    assert json.loads((out / "report.json").read_bytes())["study"] == study
    assert (out / f"{study}.html").exists() and (out / f"{study}.ipynb").exists()


@by_wheel
@pytest.mark.parametrize(
    ("line", "extra"),
    [
        ("serialization", "torch"),
        ("adaptation", "torch"),
        ("trimming", "torch"),
        ("pretraining", "torch"),
        ("alignment", "qwen"),
        ("alignment -p source tekken", "torch"),
        ("compression -f klue-kanana -p corpus rows.jsonl -p baselines llama4", "llama"),
        ("audit -p scheduler local", "cluster"),
        ("structure -p engine fastokens", "fast"),
    ],
)
def test_the_others_name_their_extra(run, line, extra):
    done = run(line)
    assert done.returncode == 2
    assert f'pip install "korlab[{extra}] @ ' in done.stderr and "Traceback" not in done.stderr


@by_wheel
@pytest.mark.parametrize(
    "study", ["compression", "training", "vocabulary", "audit", "structure", "alignment"]
)
def test_a_downloaded_chapter_runs_with_its_lesson(command, study, root, tmp_path):
    shutil.copy(root / f"notebooks/{study}.ipynb", tmp_path / "my.ipynb")
    no_extras = ["-p", "source", "tekken", "-p", "model", ""] if study == "alignment" else []
    environment = os.environ | {"PATH": f"{command.parent}{os.pathsep}{os.environ['PATH']}"}
    arguments = [command.with_name("papermill"), "my.ipynb", "done.ipynb", *no_extras]
    subprocess.run(arguments, cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / f"korlab-out/{study}/report.json").exists()


def test_saved_tokenizers_open_in_transformers_4(loaded, tmp_path):
    from transformers import AutoTokenizer

    # Version 5 lists further special tokens in a way that version 4 fails on.
    AutoTokenizer.from_pretrained(loaded("smol").source).save_pretrained(tmp_path / "by-5")
    saved = {
        "bert": loaded("mbert"),
        "llm": loaded(str(tmp_path / "by-5")),
        "ours": loaded("korlab-128k"),
        "second": loaded("korlab-128k-v2"),
    }
    venv.create(tmp_path / "env", with_pip=True)
    pip = [tmp_path / "env/bin/pip", "install", "-q", "--no-compile", "transformers==4.57.*"]
    subprocess.run(pip, check=True)
    code = (
        "import json, sys, transformers; tokenizer = transformers.AutoTokenizer.from_pretrained"
        "(sys.argv[1]); print(json.dumps(dict(tokenizer('불 켜 줘, мой x =  12345'))))"
    )
    for name, tokenizer in saved.items():
        tokenizer.save(tmp_path / name)
        found = json.loads(
            subprocess.check_output([tmp_path / "env/bin/python", "-c", code, tmp_path / name])
        )
        right = tokenizer.encode(["불 켜 줘, мой x =  12345"], add_special_tokens=True)
        assert [found["input_ids"]] == right.tolist()
        assert ("token_type_ids" in found) == (name == "bert")
