"""Typed results. The JSON Schema, the metrics reference and `korlab diff` all read these types."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from korlab.errors import refusing
from korlab.report import Kind, Report, plain
from korlab.studies import STUDIES, module_of

Number = float | None  # null where it is undefined
Interval = tuple[Number, Number]
Timing = Annotated[Number, Kind.TIMING]
Float32 = Annotated[Number, Kind.FLOAT32]
Warnings = Annotated[list[str], Kind.WORDING]


class Part(BaseModel):
    """Some of a study's results. A field's docstring defines it.

    A field that a later release adds needs a default, so that earlier reports still open.
    """

    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True)

    _from_numpy = field_validator("*", mode="before")(plain)

    @classmethod
    def of(cls, report: Report) -> Self:
        """Return a report's results by their types."""
        fix = "Use that study's views."
        with refusing(f"This does not fit a report of {report.study}", ValidationError, fix=fix):
            return cls.model_validate(report.results)

    def stored(self) -> dict[str, Any]:
        """Return the results as a report holds them."""
        return plain(self.model_dump())


class NotebookResults(Part):
    """The keys of a notebook's results that `korlab diff` does not compare exactly."""

    timings: Annotated[Any, Kind.TIMING] = None
    approximate: Annotated[Any, Kind.FLOAT32] = None
    max_difference: Annotated[Any, Kind.FLOAT32] = None
    examples: Annotated[Any, Kind.WORDING] = None
    warnings: Warnings = []


def results_of(study: str) -> type[Part]:
    """Return the type of a study's results."""
    return module_of(study, ".results").Results if study in STUDIES else NotebookResults
