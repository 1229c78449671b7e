"""Training 128k entries, against the first release."""

import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import DATA, Row, first_release, fresh_study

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
    with first_release() as old, tempfile.TemporaryDirectory() as folder:
        values = {"corpus": _mixed(folder), "vocab_size": 128_256, "multiword_percent": 50}
        values |= {"min_documents": 10, "holdout_percent": 2, "baselines": []}
        (own, small), (before, large) = (
            fresh_study("training", packages, **values, output_dir=f"{folder}/{number}")
            for number, packages in enumerate(("", old))
        )
        made = {path.read_bytes() for path in Path(folder).glob("*/tokenizer/tokenizer.json")}
    same = "the same tokenizer" if len(made) == 1 else "another tokenizer"
    what = "training on 240 MB: {} the first release"
    yield Row(
        what.format("times as fast as"),
        before / own,
        "≥ 3",
        f"{own:.0f} against {before:.0f} s; {same}",
    )
    yield Row(
        what.format("peak memory over that of"),
        small / large,
        "≤ 0.5",
        f"{small:.0f} against {large:.0f} MiB",
    )
