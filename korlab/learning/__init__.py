"""Learning tokens from text: a vocabulary that grows."""

from korlab.learning._characters import ALPHABETS, alphabets_for, character_counts, character_merges
from korlab.learning._merges import Rules, extend_vocabulary, learn
from korlab.learning._vocabulary import TrainedTokenizer, Vocabulary, vocabulary_of, write_longest

__all__ = [
    "ALPHABETS",
    "Rules",
    "TrainedTokenizer",
    "Vocabulary",
    "alphabets_for",
    "character_counts",
    "character_merges",
    "extend_vocabulary",
    "learn",
    "vocabulary_of",
    "write_longest",
]
