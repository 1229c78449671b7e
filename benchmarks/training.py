"""Training 128k entries on 240 MB."""

import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import DATA, Row, fresh_study
from korlab.study import MEMORY_GIB

_MIXED_BYTES = 240_000_000


def _mixed(folder: str) -> list[str]:
    """Return the files of all the training text, with installed Python source to fill it up."""
    paths = sorted(DATA.glob("training*/*.parquet"))
    size = sum(
        len(text.encode()) for path in paths for text in pq.read_table(path)["text"].to_pylist()
    )
    code = []
    for path in sorted(Path(sysconfig.get_path("purelib")).glob("torch/**/*.py")):
        if (size := size + path.stat().st_size) > _MIXED_BYTES:
            break
        code.append(path.read_text(encoding="utf-8"))
    pq.write_table(pa.table({"text": code}), f"{folder}/code.parquet")
    return [*map(str, paths), f"{folder}/code.parquet"]


def training() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        values = {"corpus": _mixed(folder), "vocab_size": 128_256, "multiword_percent": 50}
        values |= {"min_documents": 10, "holdout_percent": 2, "baselines": []}
        elapsed, peak = fresh_study("training", **values)
    yield Row("training on 240 MB: seconds", elapsed)
    detail = f"{peak:.0f} MiB"
    yield Row(
        "training on 240 MB: peak memory over memory_gib", peak / 1024 / MEMORY_GIB, "≤ 1", detail
    )
