"""Which files a folder or a glob holds, and which of them form a domain."""

import glob
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from korlab.corpora._corpus import Domain
from korlab.corpora._records import FORMATS, split_name
from korlab.errors import InputError
from korlab.report import outputs_in

DOCUMENTS = tuple(
    f".{suffix}"
    for kind in (
        "md markdown mdx rst tex adoc html htm xml yaml yml toml",
        "py pyi js jsx ts tsx java kt scala go rs c h cc cpp hpp cs swift rb php lua r sh sql css",
    )
    for suffix in kind.split()
)
_PAPERWORK = re.compile(r"(readme|licen[cs]e|copying|notice)(\b|_)|cc[-_ ]?(by|0)", re.IGNORECASE)
_CLUTTER = (".", "~$", "__pycache__", "__MACOSX", "node_modules", "_SUCCESS")
_BOOKKEEPING = ("dataset_dict.json", "dataset_info.json", "dataset_infos.json")
_NUMBERED = re.compile(r"(.*?)[-_.]?\d+-of-\d+(?:-\w+)?|(?:part|shard|chunk)[-_.]?\d.*")


def is_document(path: Path) -> bool:
    return split_name(path)[1] in DOCUMENTS


def matching_files(spec: str) -> list[Path]:
    """Return the files under a folder or a glob's matches, less clutter and korlab's own."""
    location = os.path.expanduser(spec)  # noqa: PTH111 (a string, since it may be a pattern)
    if os.path.isdir(location):  # noqa: PTH112 (Path.is_dir raises on a long name)
        paths = list(_walk(Path(location), set()))
    else:
        named = [Path(name) for name in glob.glob(location, recursive=True)]  # noqa: PTH207
        files = [path for path in named if path.is_file()]
        # `data/*` names subfolders only if it names no file, as `data/**` names both.
        paths = files or [path for folder in named for path in _walk(folder, set())]
    recorded = cache(outputs_in)

    def is_output(path: Path) -> bool:
        path = path.absolute()
        return any(path.relative_to(up).as_posix() in recorded(up) for up in path.parents[:3])

    return sorted(p for p in paths if not p.name.startswith(_CLUTTER) and not is_output(p))


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if not folder.is_dir() or folder.resolve() in visited:  # a link may lead back up
        return
    visited.add(folder.resolve())
    saved_dataset = (folder / "state.json").exists() and (folder / "dataset_info.json").exists()
    for path in sorted(folder.glob("data-*.arrow") if saved_dataset else folder.iterdir()):
        if path.is_dir() and not path.name.startswith(_CLUTTER):
            yield from _walk(path, visited)
        elif path.is_file() and path.name not in _BOOKKEEPING:
            yield path


def list_domains(paths: Sequence[Path], spec: str) -> tuple[dict[str, list[Path]], list[str]]:
    """Return the files of each domain by its name, and the names of those that are not read."""
    candidates = [path for path in paths if not _PAPERWORK.match(path.name)]
    records = [path for path in candidates if split_name(path)[1] in FORMATS]
    documents = [path for path in candidates if is_document(path)]
    if not records and not documents:
        raise InputError(
            f"{spec} holds no corpus file. The formats are {', '.join(FORMATS)}, and documents "
            "such as .md and .py."
        )
    if records and len(documents) > len(records) and _size(documents) > _size(records):
        raise InputError(
            f"{spec} holds both documents and files of records. Say which you mean with a glob, "
            f"such as **/*{documents[0].suffix} or **/*{records[0].suffix} in that folder."
        )
    files = records or documents
    domains: dict[str, list[Path]] = {}
    for path, name in zip(files, _domain_names(files, spec), strict=True):
        domains.setdefault(unicodedata.normalize("NFC", name), []).append(path)
    unread, top = sorted(set(paths) - set(files)), common_folder(paths)
    return domains, [_absolute(path).relative_to(top).as_posix() for path in unread]


def _domain_names(files: Sequence[Path], spec: str) -> Iterator[str]:
    top = common_folder(files)
    stems = Counter(split_name(path)[0] for path in files)
    by_stem = not Path(spec).expanduser().is_dir() and max(stems.values()) == 1  # in a glob
    twins = Counter((path.parent, split_name(path)[0]) for path in files)
    for path in files:
        stem, folders = split_name(path)[0], _absolute(path).relative_to(top).parts[:-1]
        numbered = _NUMBERED.fullmatch(stem)
        split = numbered and numbered[1] and not (path.suffix == ".arrow" and numbered[1] == "data")
        if numbered and split:  # train-00000-of-00003
            yield "/".join([*folders, numbered[1]])
        elif numbered or is_document(path):
            yield folders[0] if folders else top.name
        elif folders and not by_stem:
            yield folders[0]
        elif twins[path.parent, stem] > 1:
            raise InputError(
                f"{path} and a file of another format both give the domain {stem!r}. "
                "Rename one, or choose with a glob."
            )
        else:
            yield stem


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (resolving would follow links)


def common_folder(paths: Sequence[Path]) -> Path:
    return Path(os.path.commonpath([_absolute(path).parent for path in paths]))


def _size(paths: Sequence[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


def corpus_files(spec: Any) -> Iterator[Path]:
    """Yield the files that a spec names, without reading them."""
    if isinstance(spec, Domain):
        yield from (path for shard in spec.shards for path in shard.source.paths)
    elif isinstance(spec, Mapping | list | tuple):
        for item in spec.values() if isinstance(spec, Mapping) else spec:
            if not isinstance(item, dict):  # a row of data, given in place of a file
                yield from corpus_files(item)
    elif isinstance(spec, str | os.PathLike) and (name := os.fspath(spec)) and "\0" not in name:
        if name.startswith("files:"):
            yield from matching_files(name.removeprefix("files:"))
        for location in dict.fromkeys([name, name.rpartition("#")[0] or name]):
            path = Path(location).expanduser()
            if os.path.isfile(path):  # noqa: PTH113
                yield path
            else:
                paths = matching_files(location.removeprefix("klue:"))
                records = [path for path in paths if split_name(path)[1] in FORMATS]
                yield from records or filter(is_document, paths)
