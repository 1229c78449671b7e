"""korlab: a tokenizer laboratory. Names load on first use, so importing is instant."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from korlab.errors import InputError
from korlab.progress import QUIET
from korlab.studies import STUDIES, module_of

if TYPE_CHECKING:
    from korlab.corpora import Corpus, load_corpus
    from korlab.report import Report, Verdict, read_report
    from korlab.runs import read_reports
    from korlab.statistics import paired_interval
    from korlab.study import CorpusParameters, Study, StudyParameters
    from korlab.tokenization import TokenBatch, Tokenizer, load_tokenizer

__all__ = [
    "Corpus",
    "CorpusParameters",
    "InputError",
    "Report",
    "Study",
    "StudyParameters",
    "TokenBatch",
    "Tokenizer",
    "Verdict",
    "load_corpus",
    "load_tokenizer",
    "paired_interval",
    "read_report",
    "read_reports",
]

_HOMES = {
    "Corpus": "corpora",
    "load_corpus": "corpora",
    "Report": "report",
    "Verdict": "report",
    "read_report": "report",
    "read_reports": "runs",
    "paired_interval": "statistics",
    "Study": "study",
    "StudyParameters": "study",
    "CorpusParameters": "study",
    "TokenBatch": "tokenization",
    "Tokenizer": "tokenization",
    "load_tokenizer": "tokenization",
}

# In a kernel that pytest started, nbval would take bars and download notices for a cell's output.
if "ipykernel" in sys.modules and "PYTEST_CURRENT_TEST" in os.environ:
    os.environ.update(QUIET | dict(os.environ))


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"korlab.{_HOMES[name]}"), name)
    if name in STUDIES:
        return module_of(name)
    raise AttributeError(f"module 'korlab' has no attribute {name!r}")
