"""Is this a vocabulary that a team would pretrain on?"""

from korlab.vocabulary import views as views
from korlab.vocabulary._run import run
from korlab.vocabulary.parameters import Parameters

__all__ = ["Parameters", "run"]
