"""Tables that libraries hold: pandas' and Arrow's, and datasets, in memory or on the hub."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np
import pyarrow as pa

from korlab.corpora._arrow import holds_tool_data, records_of
from korlab.corpora._layouts import Opened, Options, choose_fields
from korlab.corpora._names import field_key
from korlab.corpora._records import RecordFile
from korlab.corpora._sources import InMemory, Source
from korlab.corpora._streams import scratch_file
from korlab.errors import InputError, first_line
from korlab.progress import progress

_SPEC = re.compile(r"hf:([^/@:]+(?:/[^/@:]+)?)(?:/([^@:]+))?(?:@([^:]+))?(?::(.+))?")
_BATCH_ROWS = 200


def is_table(value: Any) -> bool:
    """Whether it is a table of pandas or Arrow, or a dataset. Asking imports neither."""
    return hasattr(value, "column_names") or hasattr(value, "iloc")


def open_table(table: Any, options: Options) -> Opened:
    """Open anything that `is_table`."""
    label = f"<{type(table).__name__}>"
    if hasattr(table, "features"):
        return Dataset(table, label).open(options)
    rows = _rows_of(table, label)
    return rows, choose_fields(rows.head(options.head_size), options, label)


def _rows_of(table: Any, label: str) -> InMemory:
    """Return the rows of a DataFrame, a Series or an Arrow table. A missing value is null."""
    if isinstance(table, pa.Table):
        return InMemory(records_of(table), label, table.nbytes, "Arrow table")
    frame = table if hasattr(table, "columns") else table.to_frame("text")
    frame = frame.astype(object).where(frame.notna(), None).rename(columns=str)
    if not frame.columns.is_unique:
        raise InputError(f"{label} has two columns of one name. Rename one.")
    rows = [_plain(row) for row in frame.to_dict("records")]
    return InMemory(rows, label, int(frame.memory_usage(deep=True).sum()), "DataFrame")


def _plain(value: Any, sparse: bool = False) -> Any:
    """Undo what Arrow leaves in rows that have lost their schema: arrays, and filled-in keys."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return [_plain(item, sparse) for item in value]
    if isinstance(value, Mapping):
        return {
            key: item if type(item) is str else _plain(item, sparse or holds_tool_data(key, value))
            for key, item in value.items()
            if item is not None or not sparse
        }
    return value


@dataclass(frozen=True)
class _ArrowRows:
    """A dataset's rows, read as Arrow. Where it holds JSON, `datasets` makes the text 007 a 7."""

    dataset: Any

    def __iter__(self) -> Iterator[Any]:
        for table in self.dataset.with_format("arrow").iter(_BATCH_ROWS):
            yield from records_of(table)

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, part: slice) -> Self:
        return type(self)(self.dataset.select(range(len(self))[part]))


class Dataset:
    """A dataset of the library `datasets`. Only the columns that are asked for are read."""

    def __init__(self, dataset: Any, label: str) -> None:
        self.dataset, self.label = dataset, label
        self.schema = dataset.features.arrow_schema if dataset.features else None

    def open(self, options: Options) -> Opened:
        """Choose the fields by the first records, and return a source of only their columns."""
        with _reading(self.label):
            likely = self._select(self._likely_columns(options))
            head = list(islice(self._records(likely), options.head_size))
            fields = choose_fields(head, options, self.label, self.schema)
            present = self.schema.names if self.schema else {name for row in head for name in row}
            dataset = self._select(sorted(set(present) & set(fields.names)))
            return self._source(dataset, options.stop_after), fields

    def _likely_columns(self, options: Options) -> list[str] | None:
        """Return the columns that are asked for if all exist, else all that hold no media."""
        if not self.schema:
            return None
        asked = options.asking(options.fields.text or "text").fields.names
        keys = {field_key(name) for name in asked if "." not in name}
        columns = [name for name in self.schema.names if field_key(name) in keys]
        if len(columns) < len(keys):
            return [column.name for column in self.schema if "binary" not in str(column.type)]
        return columns

    def _source(self, dataset: Any, stop_after: int) -> Source:
        """A stream is read once, into a scratch file."""
        if hasattr(dataset, "__len__"):
            return InMemory(_ArrowRows(dataset), self.label, dataset.data.nbytes, "dataset")
        count = stop_after + 1 if stop_after else None  # one more shows whether any is left
        path = scratch_file(".jsonl")
        with path.open("w") as out, progress("streaming", count, " rows") as bar:
            for row in islice(self._records(dataset), count):
                out.write(json.dumps(row, default=str) + "\n")
                bar.update()
        return RecordFile(path, self.label, called="dataset")

    def _records(self, dataset: Any) -> Iterable[Any]:
        """A caller's stream may yield any objects of Python's, which Arrow need not hold."""
        return _ArrowRows(dataset) if hasattr(dataset, "__len__") else map(_plain, dataset)

    def _select(self, columns: list[str] | None) -> Any:
        plain = self.dataset.with_format(None)
        return plain if columns is None else plain.select_columns(columns)


class HubDataset(Dataset):
    """One split of a dataset on the hub, at one commit, streamed."""

    def __init__(self, spec: str) -> None:
        if not (match := _SPEC.fullmatch(spec)):
            raise InputError(f"Write {spec!r} as hf:OWNER/NAME[/CONFIG][@REVISION][:SPLIT].")
        self.repository, self.config, revision, self.split = match.groups()
        self.name = "/".join(filter(None, [self.repository, self.config]))
        self.revision = _commit(self.repository, revision) or revision
        super().__init__(self._load(), spec)

    def _load(self, **options: Any) -> Any:
        from huggingface_hub import constants

        streaming = not constants.HF_HUB_OFFLINE  # offline, only a downloaded copy can serve
        return load_split(
            self.repository, self.config, self.revision, self.split, streaming=streaming, **options
        )

    def _records(self, dataset: Any) -> Iterable[Any]:
        holds_json = "arrow.json" in str(self.schema)
        return _ArrowRows(dataset) if holds_json else super()._records(dataset)

    def _select(self, columns: list[str] | None) -> Any:
        streams = not hasattr(self.dataset, "__len__")
        if columns and streams and self.dataset.info.builder_name == "parquet":
            return self._load(columns=columns)  # the other columns are not even fetched
        if columns and self.dataset.info.builder_name == "csv":
            return self._as_text(columns).select_columns(columns)
        return super()._select(columns)

    def _as_text(self, columns: list[str]) -> Any:
        """Load a CSV or TSV with its cells as text. pandas would take NA for null and 007 for 7."""
        from datasets import ClassLabel, Features, Value

        declared = self.dataset.features or dict.fromkeys(columns)
        features = Features(
            (name, kind if isinstance(kind, ClassLabel) else Value("string"))
            for name, kind in declared.items()
        )
        try:
            return self._load(features=features, keep_default_na=False, na_values=[""])
        except InputError:
            # Offline there may be only a copy that pandas has read. It serves if it lost nothing.
            if not hasattr(self.dataset, "__len__") or any(
                self.dataset.data[name].null_count for name in columns
            ):
                raise
            return self.dataset


def load_split(
    repository: str, config: str | None, revision: str | None, split: str | None, **options: Any
) -> Any:
    """Return one split. A lone split needs no name."""
    import datasets

    with _reading(repository):
        loaded = datasets.load_dataset(
            repository, config, revision=revision, split=split, **options
        )
    if split:
        return loaded
    if len(loaded) > 1:
        raise InputError(f"{repository} has the splits {', '.join(loaded)}. Add one as :SPLIT.")
    return next(iter(loaded.values()))


def _commit(repository: str, revision: str | None) -> str | None:
    """Return the commit that a revision names. If the hub does not say, loading will tell why."""
    from huggingface_hub import HfApi

    if not os.path.isdir(repository):  # noqa: PTH112 (`datasets` takes a folder of that name first)
        with suppress(Exception):
            return HfApi().dataset_info(repository, revision=revision).sha
    return None


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Cannot load the dataset {name}. Check its name and the network, or download it "
            "and pass the files.",
            quoting=f"The cause: {first_line(error)}.",
        ) from None
