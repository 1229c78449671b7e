"""The studies that have a package, and the one look-up from a study's name to its modules.

A report and a notebook know their study only by name, and come here for it. No other file imports
a study at run time. A report also comes here for `display` when a notebook shows it, so that
importing `korlab.report` never loads what stands above it.
"""

from importlib import import_module
from types import ModuleType
from typing import Literal

STUDIES = (
    "compression",
    "training",
    "vocabulary",
    "adaptation",
    "audit",
    "structure",
    "serialization",
    "alignment",
)


def module_of(study: str, part: Literal["", ".results", ".views"] = "") -> ModuleType:
    """Return a study's package, or one of the modules that every such package has."""
    return import_module(f"korlab.{study}{part}")
