"""Learning tokens from text: which texts to learn from, and a vocabulary that grows."""

from korlab.learning._characters import (
    ALPHABETS,
    alphabets_for,
    built_from_bytes,
    character_counts,
    common_characters,
)
from korlab.learning._coding import Rules
from korlab.learning._extending import extend_vocabulary, files_beside, longest, write_longest
from korlab.learning._merges import learn
from korlab.learning._overlap import EvaluationText
from korlab.learning._texts import MEMORY_GIB, Split, over_budget, split_corpus
from korlab.learning._vocabulary import Entry, Vocabulary, vocabulary_of

__all__ = [
    "ALPHABETS",
    "MEMORY_GIB",
    "Entry",
    "EvaluationText",
    "Rules",
    "Split",
    "Vocabulary",
    "alphabets_for",
    "built_from_bytes",
    "character_counts",
    "common_characters",
    "extend_vocabulary",
    "files_beside",
    "learn",
    "longest",
    "over_budget",
    "split_corpus",
    "vocabulary_of",
    "write_longest",
]
