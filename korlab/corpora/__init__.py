"""A spec becomes shards of records; text is one field of them. This package only reads."""

from korlab.corpora._builtin import (
    dev_rows,
    drawn_commands,
    find_dev_file,
    interface_pairs,
    is_builtin,
)
from korlab.corpora._corpus import BATCH_CHARACTERS, Batch, Beside, Corpus, Domain, Shard, Unit
from korlab.corpora._fields import VIEWS, Fields, json_field, lookup
from korlab.corpora._formats import (
    COLUMNAR,
    FIELDLESS,
    FORMATS,
    RecordFile,
    check_depth,
    sentence_lines,
    split_name,
)
from korlab.corpora._layouts import Options
from korlab.corpora._paths import corpus_files, matching_files
from korlab.corpora._sources import (
    MAX_TEXT_CHARACTERS,
    FileSource,
    InMemory,
    OnRead,
    Record,
    Records,
    Source,
    field_key,
    quietly,
    read_lines,
    text_encoding,
)
from korlab.corpora._specs import load_corpus, resolve

__all__ = [
    "BATCH_CHARACTERS",
    "COLUMNAR",
    "FIELDLESS",
    "FORMATS",
    "MAX_TEXT_CHARACTERS",
    "VIEWS",
    "Batch",
    "Beside",
    "Corpus",
    "Domain",
    "Fields",
    "FileSource",
    "InMemory",
    "OnRead",
    "Options",
    "Record",
    "RecordFile",
    "Records",
    "Shard",
    "Source",
    "Unit",
    "check_depth",
    "corpus_files",
    "dev_rows",
    "drawn_commands",
    "field_key",
    "find_dev_file",
    "interface_pairs",
    "is_builtin",
    "json_field",
    "load_corpus",
    "lookup",
    "matching_files",
    "quietly",
    "read_lines",
    "resolve",
    "sentence_lines",
    "split_name",
    "text_encoding",
]
