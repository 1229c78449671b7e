import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import pytest

import korlab

PACKAGE = Path(korlab.__file__).parent


FOUNDATIONS = [
    "errors",
    "studies",
    "notation",
    "files",
    "progress",
    "unicode",
    "statistics",
    "report",
    "runs",
    "output",
]
LAYERS = [
    *FOUNDATIONS,
    "tokenization",
    "corpora",
    "labels",
    "study",
    "shards",
    "learning",
]  # each may use those before it
FILES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))


def imported(path):
    """What a file imports of korlab, at its top or inside a function, as dotted parts."""
    names = []
    for node in ast.walk(ast.parse((PACKAGE / path).read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    return [name.split(".")[1:] for name in names if name.split(".")[0] == "korlab"]


def allowed(path):
    """The other parts of korlab that a file may use."""
    part = path.parts[0].removesuffix(".py")
    if part in LAYERS:
        return LAYERS[: LAYERS.index(part)]
    if part in korlab.STUDIES:
        return [*LAYERS, "display"] if path.name == "views.py" else LAYERS
    if part == "display":
        return FOUNDATIONS
    return [*LAYERS, "display", "cli"]


@pytest.mark.parametrize("path", FILES, ids=str)
def test_data_flows_one_way_and_through_each_packages_front_door(path):
    for part, *rest in filter(None, imported(path)):
        if part == path.parts[0]:
            continue
        assert part in allowed(path)
        if (PACKAGE / part).is_dir() and rest:
            assert len(rest) == 1 and rest[0] in import_module(f"korlab.{part}").__all__
        assert not [name for name in rest if name.startswith("_")]


def file_of(parts):
    """The file that holds a dotted name: the longest start of it that is a module."""
    for length in range(len(parts), 0, -1):
        stem = Path(*parts[:length])
        for path in (stem / "__init__.py", stem.with_suffix(".py")):
            if path in FILES:
                return path
    return Path("__init__.py")


def test_no_files_import_each_other_in_a_circle():
    """Imports inside functions and those for type checking count too."""
    graph = {path: set(map(file_of, imported(path))) for path in FILES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)


def test_only_the_declared_look_ups_import_by_name():
    dynamic = re.compile(r"""(import_module|__import__|resolve_name)\(\s*f?["']korlab""")
    files = [str(path) for path in FILES if dynamic.search((PACKAGE / path).read_text())]
    assert files == ["__init__.py", "studies.py"]


def test_a_class_name_means_one_thing():
    """Each study has its own `Parameters`, and its own names for its `results`."""
    names = Counter(
        node.name
        for path in FILES
        if path.name not in ("parameters.py", "results.py")
        for node in ast.parse((PACKAGE / path).read_text()).body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize("module", ["korlab", *(f"korlab.{study}" for study in korlab.STUDIES)])
def test_the_api_page_lists_exactly_what_is_exported(module, root):
    page = (root / "book/reference/api.md").read_text()
    listed = set(re.findall(rf"(?<!automodule):: {module}\.(\w+)(?:\(\))?$", page, re.MULTILINE))
    assert listed == set(import_module(module).__all__) - {"run", "Parameters"}
