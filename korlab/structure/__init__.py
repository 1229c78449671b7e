"""How predictable and repetitive is a token stream?"""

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
    "run",
    "sequence_structure",
    "token_structure",
]
