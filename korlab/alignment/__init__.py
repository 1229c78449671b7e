"""Can labels move between an LLM's tokens and an encoder's without loss?"""

from korlab.alignment import views as views
from korlab.alignment._aligner import Aligner, Alignment, AlignmentBatch
from korlab.alignment._cuts import CutAligner, MarkedCutAligner
from korlab.alignment._predict import Prediction, predict
from korlab.alignment._run import run
from korlab.alignment._score import score
from korlab.alignment._training import id2label, training_windows, weighted_loss, weighted_trainer
from korlab.alignment._windows import windows
from korlab.alignment.parameters import Parameters
from korlab.labels import Span

__all__ = [
    "Aligner",
    "Alignment",
    "AlignmentBatch",
    "CutAligner",
    "MarkedCutAligner",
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
