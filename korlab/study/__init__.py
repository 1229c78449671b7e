"""What running any study takes: parameters, sampling, shards, the cluster, output folders."""

from korlab.study._declaration import INJECTED, declare_notebook
from korlab.study._models import from_pretrained, load_config, load_model, model_name, padded
from korlab.study._notebook import NotebookResults, Study
from korlab.study._output import output_folder
from korlab.study._parameters import (
    ANY_CASE,
    CorpusParameters,
    Count,
    Percent,
    Positive,
    ScaledParameters,
    Spec,
    Specs,
    StudyParameters,
    Texts,
    like,
)
from korlab.study._reading import Reading, Scan, reading_beside
from korlab.study._results import Float32, Interval, Number, Part, Timing, Warnings
from korlab.study._run import Findings, study
from korlab.study._scan import Runner
from korlab.study._summaries import merge, merge_all

__all__ = [
    "ANY_CASE",
    "INJECTED",
    "CorpusParameters",
    "Count",
    "Findings",
    "Float32",
    "Interval",
    "NotebookResults",
    "Number",
    "Part",
    "Percent",
    "Positive",
    "Reading",
    "Runner",
    "ScaledParameters",
    "Scan",
    "Spec",
    "Specs",
    "Study",
    "StudyParameters",
    "Texts",
    "Timing",
    "Warnings",
    "declare_notebook",
    "from_pretrained",
    "like",
    "load_config",
    "load_model",
    "merge",
    "merge_all",
    "model_name",
    "output_folder",
    "padded",
    "reading_beside",
    "study",
]
