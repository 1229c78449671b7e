"""Writing files so that a reader never sees half of one, and no other file is lost."""

import hashlib
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from korlab.errors import InputError


def cache_folder() -> Path:
    """Return where korlab keeps what it can make again."""
    return Path(os.environ.get("KORLAB_CACHE") or user_cache_path("korlab"))


class CacheEntry:
    """Text that is kept on disk under the hash of the files and bytes that it was made from.

    It starts with its own hash, so a damaged one is made again. The cache is an optimization:
    a folder that cannot be written only costs time.
    """

    def __init__(self, sources: Iterable[Path | bytes]) -> None:
        key = hashlib.sha256()
        for source in sources:
            key.update(source if isinstance(source, bytes) else source.read_bytes())
        self._path = cache_folder() / f"{key.hexdigest()[:32]}.txt"

    def read(self) -> str | None:
        with suppress(OSError):
            digest, _, content = self._path.read_bytes().partition(b"\n")
            if hashlib.sha256(content).hexdigest().encode() == digest:
                return content.decode()
        return None

    def write(self, content: str) -> None:
        digest = hashlib.sha256(content.encode()).hexdigest()
        with suppress(OSError):
            write_atomically(self._path, f"{digest}\n{content}")


def file_sha256(path: Path) -> str:
    """Return what `sha256sum` prints for the file."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def write_atomically(path: Path, content: str) -> None:
    """Replace `path` with `content` as UTF-8 in one step; safe under concurrent writers."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(6)}")
    try:
        draft.write_bytes(content.encode())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def staged(folder: str | os.PathLike[str], remove: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files replace their namesakes in `folder` on success.

    No other file is touched, except those that `remove` names by then. On failure, or when
    the process is told to stop, `folder` stays as it was or is not made.
    """
    target = Path(folder).expanduser().absolute()
    nearest = next(path for path in (target, *target.parents) if path.exists())
    scratch = nearest / f".korlab-{secrets.token_hex(6)}"  # one file system, so moves are atomic
    with _stopping_cleanly():
        try:
            with _writing_to(folder):
                (scratch / "new").mkdir(parents=True)
            yield scratch / "new"
            with _writing_to(folder):
                _move_in(scratch, target, remove)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def files_under(folder: Path) -> list[str]:
    """Return the files at any depth, by their path from `folder`."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in found)


def check_room(folder: Path, names: Iterable[str]) -> None:
    """Refuse to write a file where a folder stands, or a folder where a file does."""
    for name in names:
        blocking = [folder / parent for parent in Path(name).parents if (folder / parent).is_file()]
        if blocking or (folder / name).is_dir():
            raise InputError(
                f"Cannot write {folder / name}: {(blocking or [folder / name])[0]} is in the way. "
                "Move it, or choose another output folder."
            )


def _move_in(scratch: Path, target: Path, remove: Sequence[str]) -> None:
    """Move the new files into `target`, all of them or none."""
    # The report goes last: whoever finds a new report finds its companions too.
    names = sorted(files_under(scratch / "new"), key=lambda name: name == "report.json")
    check_room(target, names)
    target.mkdir(parents=True, exist_ok=True)
    with ExitStack() as undo:
        for number, name in enumerate([*remove, *names]):
            path, kept = target / name, scratch / f"old-{number}"
            path.parent.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(path):
                undo.callback(_restore, kept, path)
                shutil.move(path, kept)
            if name in names:
                undo.callback(path.unlink, missing_ok=True)
                shutil.move(scratch / "new" / name, path)
        undo.pop_all()


def _restore(kept: Path, path: Path) -> None:
    if os.path.lexists(kept):
        shutil.move(kept, path)


@contextmanager
def _writing_to(folder: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Choose another output folder."
        ) from None


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Turn SIGTERM into Ctrl-C, so that clean-up runs. A program's own handler stays."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
