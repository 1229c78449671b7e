"""Learning tokens from text: which texts to learn from, and a vocabulary that grows."""

from korlab.learning._characters import ALPHABETS, built_from_bytes, common_characters
from korlab.learning._coding import Rules
from korlab.learning._extending import extend_vocabulary, files_beside, longest
from korlab.learning._merges import learn
from korlab.learning._overlap import EvaluationText
from korlab.learning._texts import MEMORY_GIB, Split, over_budget, split_corpus
from korlab.learning._vocabulary import Vocabulary, vocabulary_of

__all__ = [
    "ALPHABETS",
    "MEMORY_GIB",
    "EvaluationText",
    "Rules",
    "Split",
    "Vocabulary",
    "built_from_bytes",
    "common_characters",
    "extend_vocabulary",
    "files_beside",
    "learn",
    "longest",
    "over_budget",
    "split_corpus",
    "vocabulary_of",
]
