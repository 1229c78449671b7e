"""Can a request be laid out so that the order of its options cannot sway an encoder?"""

from korlab.serialization import views as views
from korlab.serialization._requests import flatten_question, question_from_row
from korlab.serialization._run import run
from korlab.serialization._serializer import EncodedQuestion, EncodedRequest, Serializer
from korlab.serialization._state import EncodedState
from korlab.serialization.parameters import Parameters, SerializerConfig

__all__ = [
    "EncodedQuestion",
    "EncodedRequest",
    "EncodedState",
    "Parameters",
    "Serializer",
    "SerializerConfig",
    "flatten_question",
    "question_from_row",
    "run",
]
