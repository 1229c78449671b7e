"""A spec becomes a `Tokenizer`."""

from korlab.tokenization._backend import merges_of
from korlab.tokenization._batch import TokenBatch, boundaries_of, ranges, run_hashes
from korlab.tokenization._bytes import is_whole, spell
from korlab.tokenization._chat import ChatTemplate
from korlab.tokenization._convert import byte_level_definition, dump
from korlab.tokenization._engines import FORMER as FORMER_ENGINES
from korlab.tokenization._folders import tokenizer_files
from korlab.tokenization._ids import as_array, as_batch
from korlab.tokenization._lexicon import position_offset, positions_of
from korlab.tokenization._merging import merged, ranks_of
from korlab.tokenization._probes import EVERYDAY, EXOTIC
from korlab.tokenization._provenance import share_trained_on, training_record
from korlab.tokenization._saving import misread_beside, portable_files
from korlab.tokenization._specs import load_tokenizer, load_tokenizers
from korlab.tokenization._splits import SPLITS, known_split
from korlab.tokenization._tokenizer import Tokenizer, chunks, spread

__all__ = [
    "EVERYDAY",
    "EXOTIC",
    "FORMER_ENGINES",
    "SPLITS",
    "ChatTemplate",
    "TokenBatch",
    "Tokenizer",
    "as_array",
    "as_batch",
    "boundaries_of",
    "byte_level_definition",
    "chunks",
    "dump",
    "is_whole",
    "known_split",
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
    "tokenizer_files",
    "training_record",
]
