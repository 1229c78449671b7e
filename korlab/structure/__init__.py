"""How predictable and repetitive is a token stream?"""

from korlab.structure import views as views
from korlab.structure._run import run
from korlab.structure._statistics import held_out_bits, sequence_structure, token_structure
from korlab.structure.parameters import Parameters
from korlab.structure.results import SequenceStructure, TokenStructure

__all__ = [
    "Parameters",
    "SequenceStructure",
    "TokenStructure",
    "held_out_bits",
    "run",
    "sequence_structure",
    "token_structure",
]
