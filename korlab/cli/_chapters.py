"""The chapters and recipes that ship with the package, and a run's parameters."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from korlab.errors import InputError, refusing, suggest
from korlab.notation import read_yaml
from korlab.studies import STUDIES, module_of
from korlab.study import StudyParameters, declare_notebook

_PACKAGE = Path(__file__).parent.parent
CHAPTERS = (
    _PACKAGE / "chapters" if (_PACKAGE / "chapters").is_dir() else _PACKAGE.parent / "notebooks"
)
_RECIPES = {path.stem: path for path in sorted(CHAPTERS.glob("recipes/*.yaml"))}


def studies() -> list[str]:
    """Return the studies that ship: those with a package, then those that are only a chapter."""
    paths = sorted(CHAPTERS.glob("*.ipynb"))
    return [*STUDIES, *(p.stem for p in paths if b"= korlab.Study(" in p.read_bytes())]


def check_study(name: str) -> None:
    if name == "basics":
        raise InputError("basics is only a lesson, to open in JupyterLab: korlab copy basics")
    if name not in (known := studies()):
        hint = suggest(name, known) or f" The studies are {', '.join(known)}."
        raise InputError(f"Unknown study {name!r}.{hint}")


@dataclass(frozen=True)
class Chapter:
    """A notebook without its lesson, the study that it runs, and that study's parameters."""

    path: Path
    notebook: Any
    study: str
    parameters: type[StudyParameters]


def open_chapter(name: str) -> Chapter:
    """Return a shipped chapter by its name, or a reader's own notebook by its path."""
    import jupytext

    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's raises on an unknown user)
    if path.suffix.lower() not in (".ipynb", ".py"):
        check_study(name)
        path = CHAPTERS / f"{name}.ipynb"
    with refusing(f"Cannot read the chapter {name}", Exception):
        text = path.read_text(encoding="utf-8-sig")
        notebook = jupytext.reads(text, "py:percent" if path.suffix.lower() == ".py" else "ipynb")
    notebook.cells = [cell for cell in notebook.cells if "lesson" not in tags(cell)]
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    code = [cell.source for cell in cells]
    tagged = [cell.source for cell in cells if "parameters" in tags(cell)]
    copied = set(re.findall(r"(\w+)\.Parameters\.gather\(", "\n".join(code))) & set(STUDIES)
    if tagged and (own := declare_notebook(code, tagged)):
        return Chapter(path, notebook, *own)
    if not tagged or len(copied) != 1:
        raise InputError(
            f"{name} is not a copy of a chapter with a run, nor a study of its own. It needs a "
            'cell tagged parameters, and after it one line such as study = korlab.Study("NAME", '
            "globals()) or settings = compression.Parameters.gather(globals())."
        )
    (study,) = copied
    return Chapter(path, notebook, study, parameters_of(study))


def tags(cell: Any) -> list[str]:
    return cell.metadata.get("tags", [])


def parameters_of(name: str) -> type[StudyParameters]:
    if name in STUDIES:
        return module_of(name).Parameters
    return open_chapter(name).parameters


def question(name: str) -> str:
    """Return what a study asks: its package's docstring, or its notebook's first heading."""
    if name in STUDIES:
        return (module_of(name).__doc__ or "").splitlines()[0]
    prose = [c.source for c in open_chapter(name).notebook.cells if c.cell_type == "markdown"]
    heading = re.search(r"(?m)^# (.*)", "\n".join(prose))
    return heading[1] if heading else name


def declared(name: str) -> dict[str, tuple[Any, str]]:
    """Return a chapter's parameters as name: (default, help), the study's own first."""
    model = parameters_of(name)
    fields = model.model_fields
    shared = sorted(fields, key=lambda key: key in StudyParameters.model_fields)
    keys = [key for key in [*model.__annotations__, *shared] if key in fields]
    entries = {key: (fields[key].default, fields[key].description or "") for key in keys}
    folder, meaning = entries["output_dir"]
    return entries | {"output_dir": (folder or f"korlab-out/{name}", meaning)}


def recipes(study: str) -> dict[str, Path]:
    """Return the shipped recipes of a study, by name."""
    return {name: path for name, path in _RECIPES.items() if _read(path).get("study") == study}


def _read(path: Path) -> dict[str, Any]:
    return _by_name(list(read_yaml(path, "parameters").items()), str(path))


def _by_name(pairs: Sequence[Sequence[Any]], where: str) -> dict[str, Any]:
    values = {}
    for key, value in pairs:
        name = str(key).strip().lower().replace("-", "_")
        if name in values:
            raise InputError(f"{name} is given twice in {where}. For several values write [a, b].")
        values[name] = value
    return values


def gather(
    study: str,
    files: Sequence[str],
    pairs: Sequence[Sequence[str]],
    model: type[StudyParameters] | None = None,
) -> dict[str, Any]:
    """Return the parameters that files and then `-p` give, coerced and checked, as plain data."""
    values: dict[str, Any] = {}
    for file in files:
        path = Path(file).expanduser()
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a long name)
            if (name := file.removesuffix(".yaml")) not in _RECIPES:
                raise InputError(f"No such file or recipe: {file}.{suggest(name, _RECIPES)}")
            path = _RECIPES[name]
        recipe = _read(path)
        if (meant := recipe.pop("study", study)) != study:
            raise InputError(f"{file} is a recipe for {meant}, not for {study}.")
        values |= recipe
    values |= _by_name(pairs, "the command")
    checked = (model or parameters_of(study)).check(values).model_dump(mode="json")
    return {name: checked[name] for name in values}
