"""Will this tokenizer destroy my language's text, and what max_length do I need?"""

from korlab.audit import views as views
from korlab.audit._run import run
from korlab.audit.parameters import Parameters

__all__ = ["Parameters", "run"]
