"""A spec becomes a `Tokenizer`.

Each of these uses only those before it:

1. `_lexicon` is a vocabulary as it was read. It never changes.
2. `_encoders` gives what encodes with one, and `_choice` picks an engine that is right for it.
3. `_folders`, `_aliases` and `_objects` read a vocabulary; `_saving` and `_export` write one.
4. `_tokenizer` offers all of that as one class, and `_specs` makes one from a spec.
"""

from korlab.tokenization._backend import merges_of
from korlab.tokenization._batch import (
    TokenBatch,
    boundaries_of,
    chunks,
    ranges,
    run_hashes,
    starts_of,
)
from korlab.tokenization._bytes import is_whole, spell
from korlab.tokenization._chat import ChatTemplate, templates_of
from korlab.tokenization._choice import spread
from korlab.tokenization._convert import by_id, byte_level_definition, dump
from korlab.tokenization._folders import tokenizer_files
from korlab.tokenization._ids import as_array, as_batch
from korlab.tokenization._lexicon import position_offset, positions_of
from korlab.tokenization._merging import merged, ranks_of
from korlab.tokenization._probes import EVERYDAY, EXOTIC, differing
from korlab.tokenization._provenance import share_trained_on, training_record
from korlab.tokenization._saving import misread_beside, portable_files
from korlab.tokenization._specs import load_tokenizer, load_tokenizers
from korlab.tokenization._splits import SPLITS, NamedSplit
from korlab.tokenization._tokenizer import Tokenizer
from korlab.tokenization._words import word_encoder

__all__ = [
    "EVERYDAY",
    "EXOTIC",
    "SPLITS",
    "ChatTemplate",
    "NamedSplit",
    "TokenBatch",
    "Tokenizer",
    "as_array",
    "as_batch",
    "boundaries_of",
    "by_id",
    "byte_level_definition",
    "chunks",
    "differing",
    "dump",
    "is_whole",
    "load_tokenizer",
    "load_tokenizers",
    "merged",
    "merges_of",
    "misread_beside",
    "portable_files",
    "position_offset",
    "positions_of",
    "ranges",
    "ranks_of",
    "run_hashes",
    "share_trained_on",
    "spell",
    "spread",
    "starts_of",
    "templates_of",
    "tokenizer_files",
    "training_record",
    "word_encoder",
]
