"""How predictable and repetitive is a token stream?"""

from korlab.structure import views as views
from korlab.structure._bigram import held_out_bits
from korlab.structure._measures import (
    SequenceStructure,
    TokenStructure,
    sequence_structure,
    token_structure,
)
from korlab.structure._run import run
from korlab.structure.parameters import Parameters

__all__ = [
    "Parameters",
    "SequenceStructure",
    "TokenStructure",
    "held_out_bits",
    "run",
    "sequence_structure",
    "token_structure",
]
