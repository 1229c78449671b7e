"""What running any study takes: parameters, sampling, shards, the cluster, output folders."""

from korlab.study._models import load_config, load_model, model_name
from korlab.study._output import output_folder
from korlab.study._parameters import (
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
    listed,
    read_yaml,
    structured,
)
from korlab.study._reading import Reading, Scan
from korlab.study._results import Float32, Interval, Number, Part, Timing, Warnings
from korlab.study._run import Findings, study
from korlab.study._scan import Runner
from korlab.study._summaries import merge, merge_all

MIN_TEXTS = 20  # the different texts that any pass needs

__all__ = [
    "MIN_TEXTS",
    "CorpusParameters",
    "Count",
    "Findings",
    "Float32",
    "Interval",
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
    "StudyParameters",
    "Texts",
    "Timing",
    "Warnings",
    "like",
    "listed",
    "load_config",
    "load_model",
    "merge",
    "merge_all",
    "model_name",
    "output_folder",
    "read_yaml",
    "structured",
    "study",
]
