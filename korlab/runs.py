"""Many reports as one DataFrame."""

import os
from collections import ChainMap, defaultdict
from collections.abc import Iterator
from glob import glob
from math import nan
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from korlab.errors import InputError
from korlab.report import Report, read_report

_MAIN_FIGURES = yaml.safe_load(Path(__file__).with_name("main_figures.yaml").read_bytes())
_OWN_COLUMNS = ("run", "study", "tokenizer", "tokenizer_sha256", "tokenizer_vocab_size", "verdict")


def read_reports(glob_or_list: Any) -> pd.DataFrame:
    """Return a row for each run and tokenizer, with its main figures and the varied parameters.

    Takes a glob that matches output folders or report files, such as `"sweep/*/"`, or a list of
    paths, globs and `Report` objects. The runs may be of different studies.
    """
    rows, settings = [], []
    for run, report in _opened(glob_or_list):
        for tokenizer, figures in _by_tokenizer(report.summarized()).items():
            rows.append({"run": run, "study": report.study, "tokenizer": tokenizer} | figures)
            settings.append(report.parameters)
    if not rows:
        raise InputError("The list of reports is empty.")
    varied = [
        name
        for name, value in ChainMap(*settings).items()
        if any(other.get(name, value) != value for other in settings)
    ]
    # pandas cannot group by a list or a mapping, so those become text.
    parameters = pd.DataFrame(settings)[varied].map(
        lambda value: str(value) if isinstance(value, list | dict) else value
    )
    return pd.DataFrame(rows).merge(
        parameters, left_index=True, right_index=True, suffixes=("", "_parameter")
    )


def _opened(source: Any, place: int = 0) -> Iterator[tuple[str, Report]]:
    """Yield each report after its path, or after its place in the list."""
    if isinstance(source, Report):
        yield f"#{place}", source
    elif isinstance(source, str | os.PathLike):
        pattern = os.path.expanduser(source)  # noqa: PTH111 (Path would drop a glob's last /)
        paths = [pattern] if Path(pattern).exists() else glob(pattern, recursive=True)  # noqa: PTH207
        if not paths:
            raise InputError(f"No report or folder matches {source}.")
        for path in sorted(paths):
            yield path, read_report(path)
    else:
        for index, item in enumerate(source):
            yield from _opened(item, index)


def _by_tokenizer(report: Report) -> dict[Any, dict[str, Any]]:
    """Return each tokenizer's figures. Those of the whole run go to the one on trial."""
    tokenizers, columns = report.inputs.tokenizers, _MAIN_FIGURES.get(report.study, {})
    names = [item.name for item in tokenizers]
    subjects = [item.name for item in tokenizers if report.subject in (item.name, item.label)]
    # A tokenizer that the run made is not among its inputs, and has its hash in the results.
    on_trial = report.subject if "tokenizer_sha256" in columns else [*subjects, *names, None][0]
    rows: dict[Any, dict[str, Any]] = defaultdict(dict, {on_trial: {}})
    for item in tokenizers:
        rows[item.name] = {"tokenizer_sha256": item.sha256, "tokenizer_vocab_size": item.vocab_size}
    for path, value in _leaves(report.results):
        for column, template in columns.items():
            steps = template.split(".")
            keys = dict(zip(steps, path, strict=False))
            if path == [keys.get(step) if step.isupper() else step for step in steps]:
                row, name = rows[keys.get("TOKENIZER", on_trial)], column.format_map(keys)
                row[name] = row[name] + value if name in row else value
        # Where no main figures are chosen, every number is one.
        if not columns and isinstance(value, int | float) and path[0] != "examples":
            owner = next((key for key in path if key in names), on_trial)
            name = ".".join(key for key in path if key != owner)
            rows[owner][f"{name}_result" if name in _OWN_COLUMNS else name] = value
    if report.verdict:
        rows[on_trial]["verdict"] = report.verdict.status
    return rows


def _leaves(results: dict[str, Any], *above: str) -> Iterator[tuple[list[str], Any]]:
    """Yield each value after the keys that lead to it. An interval has a `low` and a `high`."""
    for key, value in results.items():
        if key.endswith("interval") and isinstance(value, list):
            value = dict(zip(("low", "high"), value, strict=False))
        if isinstance(value, dict):
            yield from _leaves(value, *above, key)
        else:
            yield [*above, key], nan if value is None else value
