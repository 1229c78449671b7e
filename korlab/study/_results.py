"""Typed results. The JSON Schema, the metrics reference and `korlab diff` all read these types."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, field_validator

from korlab.report import Kind, Report, plain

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
        return cls.model_validate(report.results)

    def stored(self) -> dict[str, Any]:
        """Return the results as a report holds them."""
        return plain(self.model_dump())
