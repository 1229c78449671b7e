"""A notebook's `parameters` cell becomes a declaration: names, types, defaults and help."""

import ast
import io
import json
import re
import tokenize
import typing
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from pydantic import BeforeValidator, Field, PydanticUserError, create_model

from korlab.corpora import corpus_files
from korlab.errors import InputError, refusing
from korlab.notation import as_spec, listed, structured
from korlab.studies import STUDIES
from korlab.study._parameters import StudyParameters
from korlab.tokenization import tokenizer_files

INJECTED = "# Parameters"  # the first line of the cell in which papermill sets a run's values
_START = re.compile(r"""\bStudy\(\s*(?:name\s*=\s*)?["']([^"']*)["']""")


class NotebookParameters(StudyParameters):
    """The parameters of a study that is only a notebook. Any of them may name an input."""

    def input_files(self) -> Iterator[Path]:
        for name, value in self:
            if name != "output_dir":
                with suppress(InputError):  # text that only looks like a list
                    yield from corpus_files(as_spec(value))
                for spec in value if isinstance(value, list) else [value]:
                    yield from tokenizer_files(spec)


def declare_notebook(
    code: list[str], tagged: list[str]
) -> tuple[str, type[StudyParameters]] | None:
    """Return the name and parameters of the study that a notebook's code cells start, if any.

    `tagged` are the cells tagged `parameters`. A kernel must come to the same one without tags.
    """
    start = _START.search("\n".join(code))
    if not start:
        return None
    if parameters_cells(code)[:1] != tagged:
        raise InputError(
            f"The study {start[1]} needs one cell tagged parameters, right before the one that "
            "calls Study. It may only import, and assign plain values, as in size = 2**10."
        )
    return start[1], declare(start[1], tagged)


def parameters_cells(cells: Iterable[str]) -> list[str]:
    """Return the parameters cell among the code that a kernel has run, and its later versions.

    A kernel does not see tags. The cell is the last one before `Study(...)` that only assigns
    plain values, apart from the one that papermill injects right after it.

    >>> parameters_cells(["n = 1", "seed = 0", "# Parameters\\nseed = 5", "Study('a', globals())"])
    ['seed = 0']
    """
    versions: list[str] = []
    started = after_values = False
    for source in cells:
        names = _assigned(source).keys()
        is_injected = after_values and source.startswith(INJECTED)
        if names and not is_injected:
            if not started:
                versions = [source]
            elif names & _assigned(versions[0]).keys():  # edited in Jupyter, and run again
                versions.append(source)
        after_values = bool(names)
        started = started or (bool(versions) and bool(_START.search(source)))
    return versions


def declare(study: str, cells: list[str]) -> type[StudyParameters]:
    """Return the parameters that these cells declare. A later cell overrules an earlier one."""
    if not re.fullmatch(r"\w[\w-]*", study) or study in STUDIES:
        raise InputError(
            f"{study!r} cannot name a study. Use letters, digits and hyphens, and none of "
            f"{', '.join(STUDIES)}."
        )
    if not cells:
        raise InputError(f"Run the parameters cell of {study} first. It may only assign values.")
    fields: dict[str, Any] = {}
    with refusing(
        f"Cannot read the parameters cell of {study}",
        NameError,
        ImportError,
        PydanticUserError,
        fix="It must import what its annotations use.",
    ):
        for source in [f"include_examples = None\noutput_dir = 'korlab-out/{study}'", *cells]:
            values = dict(vars(typing))
            exec(source, values)  # only imports and plain values, as `_assigned` has checked
            annotations = values.get("__annotations__", {})
            for name, help_text in _assigned(source).items():
                if hasattr(StudyParameters, name) or name.startswith("_"):
                    raise NameError(f"korlab reserves the name {name}; choose another")
                kind = _typed_as_text(annotations.get(name) or _type_of(values[name]))
                if shared := StudyParameters.model_fields.get(name):
                    kind, help_text = shared.annotation, help_text or shared.description or ""
                fields[name] = (kind, Field(values[name], description=help_text))
        return create_model("Parameters", __base__=NotebookParameters, **fields)


def _assigned(source: str) -> dict[str, str]:
    """Return each name that a cell assigns, with its help; nothing if it does anything else.

    The help is the comment behind the value, or else the one on the line above.

    >>> _assigned("size = 2**10  # In tokens"), _assigned("size = len(text)")
    ({'size': 'In tokens'}, {})
    """
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError):
        return {}
    comments = {
        token.start: token.string.lstrip("# ").rstrip(". ")
        for token in tokenize.generate_tokens(io.StringIO(source).readline)
        if token.type == tokenize.COMMENT
    }
    by_line = {line: text for (line, _), text in comments.items()}
    helps = {}
    for statement in statements:
        match statement:
            case ast.Import() | ast.ImportFrom():
                continue
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                if not value or any(isinstance(n, ast.Call | ast.Name) for n in ast.walk(value)):
                    return {}
                above = comments.get((statement.lineno - 1, 0), "")
                helps[name] = by_line.get(statement.end_lineno or 0, above)
            case _:
                return {}
    return helps


def _type_of(default: Any) -> Any:
    """Return the type that a default stands for.

    >>> _type_of(2), _type_of([1, 2.5]), _type_of({})
    (<class 'int'>, list[float], dict[str, typing.Any])
    """
    if not isinstance(default, list | tuple | dict):
        return type(default)
    kinds = set(map(type, default.values() if isinstance(default, dict) else default))
    item: Any = Any
    if kinds and kinds <= {int, float}:
        item = float if float in kinds else int
    return dict[str, item] if isinstance(default, dict) else list[item]


def _typed_as_text(kind: Any) -> Any:
    """Return `kind` such that it also takes what a command line gives for it."""
    if kind is str:
        return Annotated[Any, BeforeValidator(_text_or_spec)]
    if kind is type(None):
        return Annotated[bool | int | float | str | list | dict | None, BeforeValidator(_any_value)]
    if kind in (list[Any], list[str]):
        return Annotated[list | dict, BeforeValidator(_texts_or_spec)]
    containers = {get_origin(part) or part for part in (kind, *get_args(kind))}
    if list in containers and str not in get_args(kind):
        return Annotated[kind, BeforeValidator(lambda v: None if v is None else listed(v))]
    return Annotated[kind, BeforeValidator(structured)] if containers & {list, dict} else kind


def _text_or_spec(value: Any) -> Any:
    """Text may name a corpus or a tokenizer, so a list, a mapping or an object passes too."""
    if value is None:
        raise ValueError("it needs a value")
    return str(value) if isinstance(value, int | float) else value


def _texts_or_spec(value: Any) -> Any:
    value = structured(value)
    return value if isinstance(value, dict) else listed(value)


def _any_value(value: Any) -> Any:
    """With no default to go by, `5` is a number and `true` is true, as they are to papermill."""
    with suppress(ValueError, TypeError):
        return json.loads(value)
    return structured(value)
