"""A study's method becomes its `run` function."""

import inspect
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from korlab.errors import InputError
from korlab.report import Inputs, Report, Verdict, read_report
from korlab.study._output import output_folder
from korlab.study._parameters import StudyParameters
from korlab.study._results import Part

P = TypeVar("P", bound=StudyParameters)


@dataclass(frozen=True)
class Findings:
    """What a study adds to the envelope.

    `spent` is a folder of checkpoints, which is removed only once the output is in place.
    """

    inputs: Inputs
    results: Part
    verdict: Verdict | None = None
    spent: Path | None = None


def study(
    name: str, declared: type[P]
) -> Callable[[Callable[[P, Path | None], Findings]], Callable[..., Report]]:
    """Turn `measure(parameters, folder)` into a study's `run(**parameters)`.

    `folder` takes the study's extra files. It is None without `output_dir`, and reaches
    `output_dir` only if the whole run succeeds.
    """

    def decorate(measure: Callable[[P, Path | None], Findings]) -> Callable[..., Report]:
        def run(**values: Any) -> Report:
            given = declared.check(values)
            try:
                if given.output_dir:
                    inputs = list(given.input_files())
                    with output_folder(given.output_dir, inputs, given.writes) as folder:
                        findings = measure(given, folder)
                        _report(name, given, findings).write(folder / "report.json")
                    report = read_report(Path(given.output_dir).expanduser())
                else:
                    findings = measure(given, None)
                    report = _report(name, given, findings)
            except InputError as error:
                if given.include_examples:
                    raise
                raise InputError(error.without_quotes) from None
            if findings.spent:
                shutil.rmtree(findings.spent, ignore_errors=True)
            return report

        run.__doc__, run.__module__, run.__qualname__ = measure.__doc__, measure.__module__, "run"
        run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [
                inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=field.default)
                for key, field in declared.model_fields.items()
            ],
            return_annotation=Report,
        )
        return run

    return decorate


def _report(name: str, parameters: StudyParameters, findings: Findings) -> Report:
    return Report(
        study=name,
        parameters=parameters.described(),
        inputs=findings.inputs,
        results=findings.results.stored(),
        verdict=findings.verdict,
    )
