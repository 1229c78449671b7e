"""Learning tokens from text: which texts to learn from, and a vocabulary that grows."""

from korlab.learning._characters import ALPHABETS, alphabets_for, character_counts, character_merges
from korlab.learning._coding import Rules
from korlab.learning._merges import extend_vocabulary, learn
from korlab.learning._overlap import EvaluationText
from korlab.learning._texts import MEMORY_GIB, Split, over_budget, split_corpus
from korlab.learning._vocabulary import TrainedTokenizer, Vocabulary, vocabulary_of, write_longest

__all__ = [
    "ALPHABETS",
    "MEMORY_GIB",
    "EvaluationText",
    "Rules",
    "Split",
    "TrainedTokenizer",
    "Vocabulary",
    "alphabets_for",
    "character_counts",
    "character_merges",
    "extend_vocabulary",
    "learn",
    "over_budget",
    "split_corpus",
    "vocabulary_of",
    "write_longest",
]
