"""Does a candidate tokenizer need fewer tokens than its baselines, without losing text?"""

from korlab.compression import views as views
from korlab.compression._run import run
from korlab.compression.parameters import Parameters

__all__ = ["Parameters", "run"]
