"""Can labels move between an LLM's tokens and an encoder's without loss?"""

from korlab.alignment import views as views
from korlab.alignment._aligner import Aligner, Alignment, AlignmentBatch
from korlab.alignment._labels import Span
from korlab.alignment._predict import Prediction, predict
from korlab.alignment._run import run
from korlab.alignment._score import score
from korlab.alignment._training import id2label, weighted_loss, weighted_trainer
from korlab.alignment._windows import training_windows, windows
from korlab.alignment.parameters import Parameters

__all__ = [
    "Aligner",
    "Alignment",
    "AlignmentBatch",
    "Parameters",
    "Prediction",
    "Span",
    "id2label",
    "predict",
    "run",
    "score",
    "training_windows",
    "weighted_loss",
    "weighted_trainer",
    "windows",
]
