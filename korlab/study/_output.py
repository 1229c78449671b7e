"""A run's output folder: what a run may replace there, and what it may remove."""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from korlab.errors import InputError
from korlab.files import check_room, file_sha256, full_path, hashes_under, keep_copies, staged
from korlab.report import Report, outputs_in, read_report
from korlab.tokenization import misread_beside


@contextmanager
def output_folder(folder: str, inputs: Sequence[Path], expected: Iterable[str]) -> Iterator[Path]:
    """Yield a scratch folder for a run's files, which must include `report.json`.

    On success they reach `folder`, and the report records them. A namesake that is not korlab's
    own is kept under another name, with a warning in the report. The names in `expected` are
    checked before the run starts, so that a refusal costs no work. `inputs` may grow meanwhile.
    """
    target, stale = full_path(folder), list[str]()
    with staged(folder, remove=stale) as draft:
        _check(target, ["report.json", *expected], _identities(inputs))
        yield draft
        report, written = read_report(draft), hashes_under(draft)
        _check(target, written, _identities(inputs))
        earlier = _still_there(target)
        named = _identities([*inputs, *_named_files(report.parameters)])
        # Only a file that a run wrote, that nobody has edited and that this run did not read.
        expendable = {
            name: sha256
            for name, sha256 in (earlier | _unedited_report(target)).items()
            if _identity(target / name) not in named
        }
        stale += [
            name
            for name, sha256 in expendable.items()
            if _left_behind(name, written) and file_sha256(target / name) == sha256
        ]
        notes = keep_copies(target, draft, expendable)
        for saved in (Path(name).parent for name in written if name.endswith("/tokenizer.json")):
            leaving = [target / name for name in stale]
            if fault := misread_beside(draft / saved, target / saved, leaving):
                notes.append(f"The tokenizer in {target / saved} does not read back: {fault}")
        if report.verdict:
            report.verdict.warnings += notes
        elif notes:
            report.results.setdefault("warnings", []).extend(notes)
        owned = {name: earlier[name] for name in earlier if name not in stale} | written
        del owned["report.json"]
        report.outputs = dict(sorted(owned.items()))
        _write_with_checksum(report, draft / "report.json")


def _write_with_checksum(report: Report, path: Path) -> None:
    report.checksum = ""
    report.write(path)
    report.checksum = file_sha256(path)
    report.write(path)


def _unedited_report(target: Path) -> dict[str, str]:
    """Return the report's name and hash, if its checksum shows it to be as a run left it."""
    if outputs_in(target) and (checksum := read_report(target).checksum):
        content = (target / "report.json").read_bytes()
        if hashlib.sha256(content.replace(checksum.encode(), b"")).hexdigest() == checksum:
            return {"report.json": hashlib.sha256(content).hexdigest()}
    return {}


def _named_files(parameters: Mapping[str, Any]) -> list[Path]:
    """Return the files that any parameter names, such as a chat template."""
    paths = [os.path.expanduser(v) for v in parameters.values() if isinstance(v, str)]  # noqa: PTH111
    return [Path(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113 (long text)


def _identity(path: Path) -> tuple[int, int]:
    """Return what a file keeps under any spelling of its path, and through links."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _identities(paths: Iterable[Path]) -> set[tuple[int, int]]:
    return {_identity(path) for path in paths if path.exists()}


def _check(target: Path, names: Collection[str], protected: set[tuple[int, int]]) -> None:
    for name in names:
        check_room(target, [name])
        if (target / name).exists() and _identity(target / name) in protected:
            raise InputError(
                f"The run would replace {target / name}, which is one of its own inputs. "
                "Choose another output folder."
            )
    for folder in {Path(name).parent for name in names if name.endswith(".safetensors")}:
        _spare_other_weights(target, folder)


def _spare_other_weights(target: Path, folder: Path) -> None:
    """Weights cannot be made again, so only those that a run left, untouched, may be replaced."""
    recorded = outputs_in(target)
    for path in sorted((target / folder).glob("*")):
        if path.suffix in (".safetensors", ".bin") and path.is_file():
            own = recorded.get(path.relative_to(target).as_posix())
            if not own or own != file_sha256(path):
                raise InputError(
                    f"{path.parent} holds a model that korlab did not write, or that was changed "
                    "since. Move it, or choose another output folder."
                )


def _still_there(target: Path) -> dict[str, str]:
    """Return the recorded files that exist. A record cannot reach outside its folder."""
    root = target.resolve()
    return {
        name: sha256
        for name, sha256 in outputs_in(target).items()
        if os.path.isfile(root / name) and (root / name).resolve().is_relative_to(root)  # noqa: PTH113
    }


def _left_behind(name: str, written: Iterable[str]) -> bool:
    """Whether a file lies in a subfolder that this run rewrites, and is not written again.

    There it would pass for part of the new tokenizer. Other studies' files are left alone.
    """
    if name == "longest_tokens.json":  # it describes the tokenizer in a subfolder
        return name not in written and any(other.endswith("/tokenizer.json") for other in written)
    subfolder, inside, _ = name.partition("/")
    rewritten = any(other.startswith(f"{subfolder}/") for other in written)
    return bool(inside) and rewritten and name not in written
