"""The validation split of KLUE, from the hub or from its makers' files."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from korlab.corpora._columns import sentence_lines
from korlab.corpora._corpus import Corpus, Domain
from korlab.corpora._datasets import load_split
from korlab.corpora._fields import values_at
from korlab.corpora._records import RecordFile
from korlab.corpora._sources import Record
from korlab.corpora._streams import read_lines
from korlab.errors import InputError
from korlab.files import file_sha256

REVISION = "349481ec73fff722f88e0453ca05c77a447d967c"
FIELDS = {
    "ynat": ("title",),
    "sts": ("sentence1", "sentence2"),
    "nli": ("premise", "hypothesis"),
    "ner": ("tokens",),  # its `sentence` holds inline tags
    "re": ("sentence",),
    "dp": ("sentence",),
    "mrc": ("context", "question"),
    "wos": ("dialogue.text",),
}


def _texts(task: str, rows: Iterable[Record], source: str) -> Iterator[str]:
    for number, row in enumerate(rows, 1):
        for path in FIELDS[task]:
            if not (values := list(values_at(row, path))):
                raise InputError(f"{source}, record {number}, lacks KLUE's field {path!r}.")
            yield from map("".join, values) if task == "ner" else values


def klue_from_hub() -> Corpus:
    """Return all eight domains at the pinned revision."""
    splits = {task: load_split("klue/klue", task, REVISION, "validation") for task in FIELDS}
    return Corpus(
        Domain.of(task, _texts(task, rows, "klue"), "klue", REVISION)
        for task, rows in splits.items()
    ).checked()


def klue_from_folder(folder: str) -> Corpus:
    """Return the domains whose `*_dev` files lie anywhere under `folder`."""
    domains, unavailable = [], {}
    for task in FIELDS:
        if path := find_dev_file(folder, task):
            texts = _texts(task, dev_rows(task, path), str(path))
            domain = Domain.of(task, texts, f"klue:{folder}")
            domains.append(replace(domain, sha256=file_sha256(path)))
        else:
            unavailable[task] = f"no {_pattern(task)} in the KLUE folder"
    if not domains:
        raise InputError(f"{folder} holds no KLUE file, such as klue-sts-v1.1_dev.json.")
    return Corpus(domains, unavailable=unavailable).checked()


def _pattern(task: str) -> str:
    stem = task if task in ("ynat", "wos") else f"klue-{task}"
    return f"{stem}-v*_dev.{'tsv' if task in ('ner', 'dp') else 'json'}"


def find_dev_file(folder: str, task: str) -> Path | None:
    """Return a task's validation file, if it is there."""
    root = Path(folder).expanduser()
    if not folder or not root.is_dir():
        raise InputError(f"No such folder: {folder!r}. Write klue:FOLDER, with KLUE's own files.")
    paths = sorted(root.rglob(_pattern(task)))
    if len(paths) > 1:
        raise InputError(f"{folder} holds two files for {task}: {paths[0]} and {paths[1]}.")
    return paths[0] if paths else None


def dev_rows(task: str, path: Path) -> Iterator[Record]:
    """Yield the rows of one of the makers' files, shaped as the hub has them."""
    if task in ("ner", "dp"):
        yield from _tsv_rows(task, path)
        return
    for _, row in RecordFile(path, str(path), wanted=FIELDS[task]).records():
        if task != "mrc":
            yield row
            continue
        for paragraph in row.get("paragraphs", [{}]):  # the hub repeats a context per question
            yield from ({**paragraph, **question} for question in paragraph.get("qas", [{}]))


def _tsv_rows(task: str, path: Path) -> Iterator[Record]:
    """Read blocks of `## id<tab>sentence` and then a line per character or word."""
    for sentence in sentence_lines(read_lines(path, "utf-8-sig")):
        rows = [line.split("\t") for _, line in sentence]
        titles = [row for row in rows if row[0].startswith("## klue-")]
        body = [row for row in rows if not row[0].startswith("## ")]
        if not body:
            continue
        if len(titles) != 1 or min(map(len, titles + body)) < 2:
            raise InputError(f"{path} is not in KLUE's layout: a sentence's block is broken.")
        if task == "dp":
            yield {"sentence": titles[0][1]}
        else:
            yield {"tokens": [row[0] for row in body], "tags": [row[1] for row in body]}
