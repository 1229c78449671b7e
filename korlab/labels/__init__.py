"""An annotation tool's file becomes rows in one plain form. This package only reads."""

from korlab.labels._reading import LabelledRows, LabelsFn, declared_names, is_file, rows_file
from korlab.labels._row import (
    IGNORE,
    Row,
    Span,
    are_tags,
    as_tags,
    checked_labels,
    nfc,
    numbered,
    parse_tag,
    types_in_order,
)

__all__ = [
    "IGNORE",
    "LabelledRows",
    "LabelsFn",
    "Row",
    "Span",
    "are_tags",
    "as_tags",
    "checked_labels",
    "declared_names",
    "is_file",
    "nfc",
    "numbered",
    "parse_tag",
    "rows_file",
    "types_in_order",
]
