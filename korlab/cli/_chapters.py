"""The chapters and recipes that ship with the package, and a run's parameters."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import korlab
from korlab.errors import InputError, first_line, suggest
from korlab.study import StudyParameters, read_yaml

_PACKAGE = Path(korlab.__file__).parent
CHAPTERS = (
    _PACKAGE / "chapters" if (_PACKAGE / "chapters").is_dir() else _PACKAGE.parent / "notebooks"
)


def study_module(name: str) -> ModuleType:
    if name not in korlab.STUDIES:
        hint = suggest(name, korlab.STUDIES) or f" The studies are {', '.join(korlab.STUDIES)}."
        raise InputError(f"Unknown study {name!r}.{hint}")
    return import_module(f"korlab.{name}")


@dataclass(frozen=True)
class Chapter:
    """A notebook to run, and the study that it runs."""

    path: Path
    study: str
    notebook: Any


def open_chapter(name: str) -> Chapter:
    """Return a study's own chapter, or a reader's copy of one, by its path."""
    import jupytext

    path = Path(name).expanduser()
    if path.suffix.lower() not in (".ipynb", ".py"):
        study_module(name)
        path = CHAPTERS / f"{name}.ipynb"
    try:
        text = path.read_text(encoding="utf-8-sig")
        notebook = jupytext.reads(text, "py:percent" if path.suffix.lower() == ".py" else "ipynb")
    except Exception as error:
        raise InputError(f"Cannot read the chapter {name}: {first_line(error)}.") from None
    code = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")
    studies = set(re.findall(r"(\w+)\.Parameters\.gather\(", code)) & set(korlab.STUDIES)
    if len(studies) != 1 or not any("parameters" in tags(cell) for cell in notebook.cells):
        raise InputError(
            f"{name} is not a copy of a chapter. It needs the cell tagged parameters, and one "
            "line such as settings = compression.Parameters.gather(globals())."
        )
    return Chapter(path, studies.pop(), notebook)


def tags(cell: Any) -> list[str]:
    return cell.metadata.get("tags", [])


def declared(study: str) -> dict[str, tuple[Any, str]]:
    """Return a chapter's parameters as name: (default, help), the study's own first."""
    model = study_module(study).Parameters
    own = [name for name in model.__annotations__ if name in model.model_fields]
    shared = [name for name in model.model_fields if name not in own]
    names = [*own, *sorted(shared, key=lambda name: name in StudyParameters.model_fields)]
    found = {n: (model.model_fields[n].default, model.model_fields[n].description) for n in names}
    return found | {"output_dir": (f"korlab-out/{study}", found["output_dir"][1])}


def recipes(study: str) -> dict[str, Path]:
    """Return the shipped recipes of a study, by name."""
    paths = sorted((CHAPTERS / "recipes").glob("*.yaml"))
    return {path.stem: path for path in paths if _read(path).get("study") == study}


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


def gather(study: str, files: Sequence[str], pairs: Sequence[Sequence[str]]) -> dict[str, Any]:
    """Return the parameters that files and then `-p` give, coerced and checked."""
    model = study_module(study).Parameters
    values: dict[str, Any] = {}
    for file in files:
        path = Path(file).expanduser()
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a long name)
            shipped = {p.stem: p for p in sorted((CHAPTERS / "recipes").glob("*.yaml"))}
            if (name := file.removesuffix(".yaml")) not in shipped:
                raise InputError(f"No such file or recipe: {file}.{suggest(name, shipped)}")
            path = shipped[name]
        found = _read(path)
        if (meant := found.pop("study", study)) != study:
            raise InputError(f"{file} is a recipe for {meant}, not for {study}.")
        values |= found
    values |= _by_name(pairs, "the command")
    checked = model.check(values)
    return {name: getattr(checked, name) for name in values}
