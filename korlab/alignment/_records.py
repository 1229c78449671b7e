"""Where rows come from: a file, KLUE-NER, a dataset or any iterable."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from korlab.alignment import _conll
from korlab.alignment._row import RowOptions
from korlab.corpora import RecordFile, dev_rows, find_dev_file, lookup, text_encoding
from korlab.errors import InputError

TOKEN_FIELDS = ("tokens", "words")


def tag_fields(label_field: str) -> Sequence[str]:
    return [label_field] if label_field else ["ner_tags", "tags", "labels", "ner"]


def is_file(rows: Any) -> bool:
    return isinstance(rows, str | os.PathLike)


def rows_file(spec: str) -> Path:
    """Return the file behind a path or `klue:FOLDER`."""
    if not spec.startswith("klue:"):
        return Path(spec).expanduser()
    if not (path := find_dev_file(spec.removeprefix("klue:"), "ner")):
        raise InputError(f"{spec} holds no klue-ner-v1.1_dev.tsv.")
    return path


def located(rows: Any, options: RowOptions) -> Iterator[tuple[str, Any]]:
    """Pair each record with where it stands."""
    if isinstance(rows, Mapping):
        raise InputError("Pass a list of rows, not one row.")
    if is_file(rows):
        spec, encoding = os.fspath(rows), text_encoding(options.encoding)
        path = rows_file(spec)
        if spec.startswith("klue:"):
            rows = ({**row, "text": "".join(row["tokens"])} for row in dev_rows("ner", path))
        elif _conll.is_conll(path, encoding):
            return _conll.sentences(path, spec, encoding, options)
        else:
            # The last marks a lone task of Label Studio as a record, and no wrapper of records.
            wanted = ("input_ids", options.text_field or "text", *TOKEN_FIELDS, "total_annotations")
            file = RecordFile(path, spec, encoding, wanted, unique_keys=True)
            return ((file.locate(number), record) for number, record in file.records())
    return ((f"Row {number}", record) for number, record in enumerate(rows, 1))


def declared_names(rows: Any, label_field: str = "") -> Sequence[str]:
    """Return the names of the tags, if a dataset or its Parquet file declares them."""
    features = getattr(rows, "features", None) or {}
    if is_file(rows) and os.fspath(rows).lower().endswith(".parquet"):
        import datasets

        schema = RecordFile(rows_file(os.fspath(rows)), os.fspath(rows)).schema()
        features = datasets.Features.from_arrow_schema(schema)
    for name in tag_fields(label_field):
        if names := getattr(getattr(lookup(features, name), "feature", None), "names", None):
            return names
    return ()
