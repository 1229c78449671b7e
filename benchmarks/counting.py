"""Counting whole corpora, against `encode_batch` and `len`."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import nbformat
import pyarrow.parquet as pq
import tokenizers

import korlab
from benchmarks.measure import DATA, Row, fresh_study, seconds

WIKIPEDIA = DATA / "training/wikipedia-ko.parquet"
STUDY = {
    "candidate": "llama4",
    "baselines": "qwen",
    "limit_per_domain": 0,
    "include_morphological": False,
}
TARGETS = {
    "qwen": 10,
    "llama3": 10,
    "llama4": 10,
    "korlab-128k": 1,
    "FacebookAI/xlm-roberta-base": 1,
    "google-bert/bert-base-multilingual-cased": 1,
}
_BARE = """
import sys, tokenizers
texts = open(sys.argv[1], encoding="utf-8").read().splitlines()
for path in sys.argv[2:]:
    print(sum(map(len, tokenizers.Tokenizer.from_file(path).encode_batch(texts))))
"""


def _timed(count: Callable[[], list[int]]) -> tuple[float, list[int]]:
    counts: list[int] = []
    return seconds(lambda: counts.extend(count())), counts


def _in_thousands(encode: Callable[[list[str]], Any], texts: list[str]) -> list[int]:
    return [len(row) for at in range(0, len(texts), 1000) for row in encode(texts[at : at + 1000])]


def count_and_study() -> Iterator[Row]:
    texts = pq.read_table(WIKIPEDIA)["text"].to_pylist()
    mib, baseline = sum(len(text.encode()) for text in texts) / 2**20, {}
    for name, target in TARGETS.items():
        tokenizer = korlab.load_tokenizer(name).with_engine("auto")
        stock = tokenizers.Tokenizer.from_str(tokenizer.definition)
        encode = partial(stock.encode_batch, add_special_tokens=False)
        baseline[name], right = _timed(partial(_in_thousands, encode, texts))
        own, counts = _timed(partial(tokenizer.count, texts))
        assert counts == right, f"{name} counts differently"
        speeds = f"{mib / own:.1f} against {mib / baseline[name]:.1f} MiB/s, {tokenizer.engine}"
        what = f"count with {name.rpartition('/')[2]}: times as fast"
        yield Row(what, baseline[name] / own, f"≥ {target}", speeds)
        tokenizer.forget()

    from dashscope.tokenizers import get_tokenizer

    peer = get_tokenizer("qwen-7b-chat")._tokenizer.encode_ordinary_batch
    elapsed, _ = _timed(partial(_in_thousands, peer, texts))
    yield Row("peer, tiktoken with qwen: times as fast", baseline["qwen"] / elapsed)

    elapsed, _ = fresh_study("compression", corpus=str(WIKIPEDIA), **STUDY)
    passes = baseline["llama4"] + baseline["qwen"]
    detail = f"{elapsed:.1f} against {passes:.1f} s"
    yield Row("the compression study: times as fast", passes / elapsed, "≥ 5", detail)


@contextmanager
def _copies(count: int) -> Iterator[str]:
    """Yield the path of one file that holds the articles `count` times."""
    table = pq.read_table(WIKIPEDIA, columns=["text"])
    with tempfile.TemporaryDirectory() as folder:
        with pq.ParquetWriter(path := f"{folder}/copies.parquet", table.schema) as writer:
            for _ in range(count):
                writer.write_table(table, row_group_size=2000)
        yield path


def scale() -> Iterator[Row]:
    runs = []
    for count in (1, 10):
        with _copies(count) as path:
            runs.append(fresh_study("compression", corpus=path, **STUDY))
    (short, small), (long, large) = runs
    yield Row("ten times the text: time", long / short, "≤ 11", f"{long:.0f} against {short:.0f} s")
    detail = f"{large:.0f} against {small:.0f} MiB"
    yield Row("ten times the text: peak memory", large / small, "≤ 1.2", detail)


def gigabyte_audit() -> Iterator[Row]:
    with _copies(11) as path:
        for study, values in (
            ("compression", STUDY),
            ("audit", {"language": "ko", "alternatives": []}),
        ):
            _, peak = fresh_study(study, corpus=path, **values)
            yield Row(f"{study} on 1 GB: peak GB", peak * 2**20 / 1e9, "≤ 2")


def start_up() -> Iterator[Row]:
    """The empty chapter goes through the same command: kernel, papermill and HTML export."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lines = [
            text.replace("\n", " ") for text in pq.read_table(WIKIPEDIA)["text"].to_pylist()[:1000]
        ]
        (folder / "texts.txt").write_text("\n".join(lines), encoding="utf-8")
        for tokenizer in ("llama4", "qwen"):
            korlab.load_tokenizer(tokenizer).save(folder / tokenizer)
        cells = [nbformat.v4.new_code_cell("# Empty", metadata={"tags": ["parameters"]})]
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(
            nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}),
            folder / "empty.ipynb",
        )
        empty = (
            "import nbformat, korlab; from korlab.cli import _commands, _execute as e;"
            "done = e._run(nbformat.read('empty.ipynb', 4), '.', private=False);"
            "e.render(done, korlab.display.recorded('compression-pud-ko'))"
        )
        values = STUDY | {"corpus": "texts.txt"}
        flags = [str(part) for pair in values.items() for part in ("-p", *pair)]
        commands = [
            ["-m", "korlab", "run", "compression", *flags],
            [
                "-m",
                "korlab",
                "run",
                "compression",
                *flags,
                "-p",
                "engine",
                "tokenizers",
                "-p",
                "repeats",
                "1",
            ],
            ["-c", empty],
            ["-c", _BARE, "texts.txt", "llama4/tokenizer.json", "qwen/tokenizer.json"],
        ]
        own, quick, chapter, bare = (
            seconds(partial(subprocess.check_output, [sys.executable, *command], cwd=folder), 3)
            for command in commands
        )
    detail = f"{own:.1f} against {chapter:.1f} + {bare:.1f} s"
    yield Row("korlab run on 1,000 texts: times as long", own / (chapter + bare), "≤ 1.5", detail)
    yield Row("the same with engine tokenizers and repeats 1", quick / (chapter + bare))
