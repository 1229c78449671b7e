"""A run's output folder: what a run may replace there, and what it may remove."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from korlab.errors import InputError
from korlab.files import check_room, file_sha256, files_under, staged
from korlab.report import outputs_in, read_report
from korlab.tokenization import misread_beside


@contextmanager
def output_folder(folder: str, inputs: Sequence[Path], expected: Iterable[str]) -> Iterator[Path]:
    """Yield a scratch folder for a run's files, which must include `report.json`.

    On success they reach `folder`, and the report records them. The names in `expected` are
    checked before the run starts, so that a refusal costs no work. `inputs` may grow meanwhile.
    """
    target, stale = Path(folder).expanduser(), list[str]()
    _check(target, ["report.json", *expected], _identities(inputs))
    with staged(folder, remove=stale) as draft:
        yield draft
        written = {name: file_sha256(draft / name) for name in files_under(draft)}
        protected = _identities(inputs)
        _check(target, written, protected)
        earlier = _still_there(target)
        stale += [
            name
            for name, sha256 in earlier.items()
            if _left_behind(name, written)
            and _identity(target / name) not in protected
            and file_sha256(target / name) == sha256  # else someone has edited it since
        ]
        owned = {name: earlier[name] for name in earlier if name not in stale} | written
        del owned["report.json"]
        report = read_report(draft)
        for saved in (Path(name).parent for name in written if name.endswith("/tokenizer.json")):
            leaving = [target / name for name in stale]
            if fault := misread_beside(draft / saved, target / saved, leaving):
                notes = report.verdict.warnings if report.verdict else report.results["warnings"]
                notes.append(f"The tokenizer in {target / saved} does not read back: {fault}")
        report.outputs = dict(sorted(owned.items()))
        report.write(draft / "report.json")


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
    subfolder, inside, _ = name.partition("/")
    rewritten = any(other.startswith(f"{subfolder}/") for other in written)
    return bool(inside) and rewritten and name not in written
