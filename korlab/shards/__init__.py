"""A spec becomes token ids, and each file is checked."""

from korlab.shards._check import Checker, FileResults, ShardCheck, decode_sample
from korlab.shards._counts import (
    BLOCK,
    SAMPLE_TOKENS,
    Copies,
    Frequencies,
    Sample,
    left_of,
    pair_keys,
    rows_as_bytes,
    sample_blocks,
)
from korlab.shards._documents import CheckedFile
from korlab.shards._files import open_ids
from korlab.shards._formats import id_batches, lone_length
from korlab.shards._sentences import reading_warnings
from korlab.shards._verdict import judge

__all__ = [
    "BLOCK",
    "SAMPLE_TOKENS",
    "CheckedFile",
    "Checker",
    "Copies",
    "FileResults",
    "Frequencies",
    "Sample",
    "ShardCheck",
    "decode_sample",
    "id_batches",
    "judge",
    "left_of",
    "lone_length",
    "open_ids",
    "pair_keys",
    "reading_warnings",
    "rows_as_bytes",
    "sample_blocks",
]
