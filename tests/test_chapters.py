import ast
import json
import re
import subprocess
import symtable
import sys
from pathlib import Path

import jupytext
import nbformat
import papermill
import pytest
import yaml

import korlab
from book import data, record, refresh
from korlab import display
from korlab.cli import main
from korlab.cli._chapters import CHAPTERS, declared, gather, studies

RESULTS = Path(__file__).parent.parent / "book/results"
RECIPES = sorted(RESULTS.glob("*.yaml"))


def chapter(study):
    return nbformat.read(CHAPTERS / f"{study}.ipynb", as_version=4)


@pytest.mark.parametrize("study", [path.stem for path in sorted(CHAPTERS.glob("*.py"))])
def test_the_pair_is_in_sync(study):
    def cells(notebook):
        return [(c.cell_type, c.source, c.metadata.get("tags")) for c in notebook.cells]

    assert cells(jupytext.read(CHAPTERS / f"{study}.py")) == cells(chapter(study)), "make chapters"


@pytest.mark.pinned  # ruff formats the cell
@pytest.mark.parametrize("study", korlab.STUDIES)
def test_the_parameters_cell_matches_the_declaration(study):
    seen = papermill.inspect_notebook(str(CHAPTERS / f"{study}.ipynb"))
    assert {name: (eval(p["default"]), p["help"]) for name, p in seen.items()} == declared(study)
    assert refresh.with_parameters(study) == (CHAPTERS / f"{study}.py").read_text(), "make chapters"


@pytest.mark.parametrize("study", [name for name in studies() if name not in korlab.STUDIES])
def test_papermill_sees_every_parameter_of_a_study_that_is_only_a_chapter(study):
    seen = papermill.inspect_notebook(str(CHAPTERS / f"{study}.ipynb"))
    defaults = {name: default for name, (default, _) in declared(study).items()}
    assert {name: eval(p["default"]) for name, p in seen.items()} == defaults
    assert all(p["help"] for p in seen.values())


@pytest.mark.parametrize("study", studies())
def test_a_lesson_builds_and_checks_its_method_apart_from_the_parameters(study):
    cells = [cell for cell in chapter(study).cells if "lesson" in cell.metadata.get("tags", [])]
    code = ast.parse("\n".join(cell.source for cell in cells if cell.cell_type == "code"))
    kinds = {type(node) for node in ast.walk(code)}
    assert {ast.FunctionDef, ast.Assert} <= kinds and "## Exercises" in cells[-1].source
    names = {
        name.get_name()
        for name in symtable.symtable(ast.unparse(code), "", "exec").get_symbols()
        if name.is_assigned() or name.is_imported()
    }
    assert not names & {*declared(study), "settings"}
    assert not {"settings", "report"} & {n.id for n in ast.walk(code) if isinstance(n, ast.Name)}


def multiword_costs():
    runs = {"ntrex-ko": "pretraining-korean", "ntrex-ru": "pretraining-russian"}
    changes = [display.recorded(r).results["change"]["new:8000"][d] for d, r in runs.items()]
    return [f"{change['percent']:.1f}%" for change in changes]


@pytest.mark.parametrize(
    "page",
    [
        "book/korlab-128k.md",
        "book/korlab-128k-v2.md",
        "notebooks/training.py",
        "notebooks/pretraining.py",
    ],
)
def test_the_cost_of_multiword_tokens_stands_where_people_choose(page, root):
    sentence = "{} more bits per byte on Korean news and {} more on Russian news"
    assert sentence.format(*multiword_costs()) in (root / page).read_text()


def test_the_readmes_figures_are_the_recorded_ones(root):
    def saved(name, baseline):
        return display.recorded(name).results["comparisons"][baseline]

    costs = saved("compression-costs", "llama4")["reduction_percent"]
    audited = display.recorded("audit-assistant").results["tokenizers"]
    moved = display.recorded("serialization-proof").results["proof"]
    counting = json.loads((RESULTS / "benchmarks.json").read_bytes())["groups"]["count"]
    fast = [row["value"] for row in counting if row["what"].startswith("count with")]
    adapted = display.recorded("adaptation-smollm2").results
    news = adapted["bits_per_byte"]["ntrex-ko"]
    flawed = adapted["replies"]["ntrex-ko"]["shares"]["flawed"]
    trimmed = display.recorded("trimming-minilm").results
    figures = [
        f"{saved('compression-klue', 'llama4')['macro_reduction_percent']:.1f}%",
        f"{costs['ntrex-en']:.0f}%",
        f"{1 - costs['ntrex-ru'] / 100:.1f}",
        f"{1 - costs['en-interface'] / 100:.2f}",
        f"{saved('compression-v2-klue', 'llama4')['macro_reduction_percent']:.1f}%",
        *multiword_costs(),
        f"{news['tokens_saved_percent']:.0f}%",
        f"{news['change_percent']:.1f}%",
        f"{flawed['after_percent']:.0f}%",
        f"{flawed['before_percent']:.0f}%",
        f"{trimmed['megabytes_before']:.0f}",
        f"{trimmed['megabytes_after']:.0f}",
        f"{trimmed['identical_percent']['ntrex-ru']:.1f}%",
        f"{trimmed['identical_percent']['ntrex-en']:.1f}%",
        f"{audited['google-t5/t5-small']['loss']['lost_percent']:.0f}%",
        f"{moved['tolerance']:g}",
        f"{moved['layouts']['plain sequence']['max_change']:.0f}",
        f"{min(fast):.0f}",
        f"{max(fast):.0f}",
    ]
    headlines = (root / "README.md").read_text().split("## Headlines")[1].split("##")[0]
    assert re.findall(r"(?<=\s)(?<!Llama )\d[\d.]*\d?%?(?<!\.)", headlines) == figures
    assert moved["max_change"] < moved["tolerance"]
    second = saved("compression-v2-others", "llama4")["reduction_percent"]
    assert all(second[text] > 0 for text in ("ntrex-ru", "pud-ru", "ntrex-en", "python-stdlib"))


@pytest.mark.parametrize("path", sorted((CHAPTERS / "recipes").iterdir()), ids=lambda p: p.name)
def test_recipes_are_valid(path):
    assert gather(yaml.safe_load(path.read_text())["study"], [path.name], [])


@pytest.mark.slow
def test_plain_papermill_and_nbval_catching_a_wrong_number(small, root, tmp_path):
    """Strings as papermill's -p leaves them; then one digit of an output is changed."""
    path = tmp_path / "chapter.ipynb"
    parameters = {
        "candidate": small["merged"],
        "baselines": f"[{small['bytes']}]",
        "corpus": "ko-constitution",
        "include_morphological": "false",
    }
    notebook = chapter("compression")
    notebook.cells = [c for c in notebook.cells if "lesson" not in c.metadata.get("tags", [])]
    done = papermill.execute_notebook(notebook, path, parameters, cwd=tmp_path, progress_bar=False)
    assert korlab.read_report(tmp_path / "korlab-out/compression").results["morphemes"] == {}

    cell = next(cell for cell in done.cells if "show.domains" in cell.source)
    shown = cell.outputs[-1].data
    assert "<td>344</td>" in shown["text/html"]
    shown["text/html"] = shown["text/html"].replace("<td>344", "<td>345")
    nbformat.write(done, path)
    command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", path.name]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert "1 failed" in result.stdout.splitlines()[-1]


@pytest.mark.parametrize("path", RECIPES, ids=lambda path: path.stem)
def test_a_record_was_made_by_its_recipe(path):
    recipe = yaml.safe_load(path.read_text())
    recorded = korlab.read_report(path.with_suffix(".json"))
    assert Path(recipe.pop("study")).stem == recorded.study  # a name, or the path of a script
    assert recorded.parameters.items() >= recipe.items() >= {"include_examples": False}.items()


# A recipe that is marked as slow is rerun only by `make reproduce`.
@pytest.mark.parametrize(
    "path", [path for path in RECIPES if "# slow" not in path.read_text()], ids=lambda p: p.stem
)
@pytest.mark.slow
def test_recorded_runs_come_out_the_same(path, public, root, untimed, monkeypatch, tmp_path):
    for folder in data.folders_in(path.read_text()):
        public(folder)
    recipe = yaml.safe_load(data.with_local_paths(path.read_text()))
    recorded = korlab.read_report(path.with_suffix(".json"))
    monkeypatch.chdir(root)
    if recorded.study not in korlab.STUDIES:  # it is only a chapter
        rerun = record.rerun(path.stem, tmp_path)
        assert main(["diff", str(path.with_suffix(".json")), str(rerun)]) == 0
        return
    study = getattr(korlab, recipe.pop("study"))
    quick = {"include_morphological": False, "repeats": 1} if study is korlab.compression else {}
    report = study.run(**recipe | quick)
    assert report.results.keys() == recorded.results.keys()
    assert untimed(report.results) == untimed(recorded.results)
    assert [t.sha256 for t in report.inputs.tokenizers] == [
        t.sha256 for t in recorded.inputs.tokenizers
    ]
