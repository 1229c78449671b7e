"""Rebuild chapters from their percent scripts: `python book/refresh.py NAME...`."""

import json
import re
import subprocess
import sys
import tempfile

import jupytext
import nbformat
from nbclient import NotebookClient

import korlab
from korlab.cli._chapters import CHAPTERS, declared

_PARAMETERS_CELL = re.compile(r'(?ms)^(# %% tags=\["parameters".*?\n).*?(?=^\n+# %%)')


def with_parameters(name: str) -> str:
    """Return a chapter's script with its parameters cell written from the study's `Parameters`."""
    script = (CHAPTERS / f"{name}.py").read_text(encoding="utf-8")
    if name not in korlab.STUDIES:  # then the cell is the declaration
        return script
    lines = []
    for parameter, (default, meaning) in declared(name).items():
        value = json.dumps(default, ensure_ascii=False) if isinstance(default, str) else default
        lines.append(f"{parameter} = {value}  # {meaning}\n")
    script = _PARAMETERS_CELL.sub(lambda cell: cell[1] + "".join(lines), script)
    ruff = [sys.executable, "-m", "ruff", "format", "--stdin-filename", CHAPTERS / f"{name}.py"]
    return subprocess.check_output(ruff, input=script, encoding="utf-8")


def refresh(name: str) -> None:
    """Run a chapter and save it with nothing that changes from run to run by itself."""
    (CHAPTERS / f"{name}.py").write_text(with_parameters(name), encoding="utf-8")
    notebook = jupytext.read(CHAPTERS / f"{name}.py")
    with tempfile.TemporaryDirectory() as folder:
        resources = {"metadata": {"path": folder}}
        NotebookClient(notebook, timeout=600, record_timing=False, resources=resources).execute()
    notebook.metadata = {
        "kernelspec": notebook.metadata.kernelspec,
        "language_info": {"name": "python", "pygments_lexer": "ipython3"},
    }
    for number, cell in enumerate(notebook.cells):
        if noise := [out.text for out in cell.get("outputs", []) if out.get("name") == "stderr"]:
            raise SystemExit(f"{name} wrote to stderr, which nbval would compare: {noise[0]}")
        cell.id = f"{name}-{number}"
        cell.metadata = {"tags": cell.metadata.tags} if "tags" in cell.metadata else {}
    nbformat.write(nbformat.from_dict(notebook), CHAPTERS / f"{name}.ipynb")


if __name__ == "__main__":
    for chapter in sys.argv[1:]:
        refresh(chapter)
