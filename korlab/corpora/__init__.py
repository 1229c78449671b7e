"""A spec becomes shards of records; text is one field of them. This package only reads."""

from korlab.corpora._builtin import interface_pairs, is_builtin
from korlab.corpora._columns import sentence_lines
from korlab.corpora._corpus import Batch, Beside, Corpus, Domain, Shard, Unit
from korlab.corpora._fields import VIEWS, Fields, json_field, lookup
from korlab.corpora._folders import corpus_files, matching_files
from korlab.corpora._json import check_depth
from korlab.corpora._klue import dev_rows, find_dev_file
from korlab.corpora._layouts import Options
from korlab.corpora._names import field_key
from korlab.corpora._records import FIELDLESS, FORMATS, RecordFile, split_name, text_encoding
from korlab.corpora._sources import FileSource, InMemory, Record, Records, Source
from korlab.corpora._specs import load_corpus, resolve
from korlab.corpora._streams import MAX_TEXT_CHARACTERS, OnRead, quietly, read_lines

__all__ = [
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
