"""Writing files so that a reader never sees half of one, and no other file is lost."""

import hashlib
import json
import os
import secrets
import shutil
import signal
import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from platformdirs import user_cache_path

from korlab.errors import InputError, first_line

# A scratch folder holds a lock while its process lives, the files that are `new`, and, only
# while those move in, a journal and the `old` files that they replace.
_SCRATCH, _LOCK, _JOURNAL = ".korlab-", "lock", "journal.json"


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

    def read_or_make(self, make: Callable[[], str]) -> str:
        """Return the stored content. If there is none, make it and store it."""
        if (content := self.read()) is None:
            self.write(content := make())
        return content


def file_sha256(path: Path) -> str:
    """Return what `sha256sum` prints for the file."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def joint_hash(hashes: Sequence[str]) -> str:
    """Return a lone hash as it is, and the hash of several."""
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def write_atomically(path: Path, content: str) -> None:
    """Replace `path` with `content` as UTF-8 in one step; safe under concurrent writers."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(6)}")
    try:
        draft.write_bytes(content.encode())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def full_path(folder: str | os.PathLike[str]) -> Path:
    """Return an output path in full, or refuse one that the file system cannot hold."""
    with _writing_to(folder):
        target = Path(folder).expanduser().absolute()
        nearest = _nearest(target)
        for part in target.relative_to(nearest).parts:  # below a missing folder, none is checked
            with suppress(FileNotFoundError):
                (nearest / part).lstat()
    return target


@contextmanager
def staged(folder: str | os.PathLike[str], remove: Collection[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files replace their namesakes in `folder` on success.

    No other file is touched, except those that `remove` names by then. On failure, or when
    the process is told to stop, `folder` stays as it was or is not made. If the process is
    killed while the files move, the next call for that folder puts them back.
    """
    from filelock import FileLock  # slow to import

    target = full_path(folder)
    # On the target's file system, so that each move is atomic.
    scratch = _nearest(target) / f"{_SCRATCH}{secrets.token_hex(6)}"
    lock = FileLock(scratch / _LOCK)
    with _stopping_cleanly():
        try:
            with _writing_to(folder):
                _recover(target)
                scratch.mkdir()
                with suppress(OSError, NotImplementedError):  # not every file system has locks
                    lock.acquire()
                (scratch / "new").mkdir()
            yield scratch / "new"
            with _writing_to(folder):
                _move_in(scratch, target, remove)
        finally:
            with _writing_to(folder):
                _undo(scratch, target)
            lock.release()
            _remove(scratch)


@contextmanager
def saving(folder: str | os.PathLike[str], remove: Collection[str] = ()) -> Iterator[Path]:
    """Like `staged`, for a folder that has no report to say which of its files are korlab's.

    The cache remembers what was last saved there. Any other file that would be replaced or removed
    is kept under another name, with a warning.
    """
    target = full_path(folder)
    record = CacheEntry([b"saved in", os.fsencode(target.resolve())])
    with staged(folder, remove) as draft:
        yield draft
        written = hashes_under(draft)
        notes = keep_copies(target, draft, json.loads(record.read() or "{}"), remove)
    record.write(json.dumps(written))
    for note in notes:
        warnings.warn(note, stacklevel=4)


def keep_copies(
    target: Path, draft: Path, own: Mapping[str, str], remove: Collection[str] = ()
) -> list[str]:
    """Copy into `draft`, as `NAME.bak`, each file of `target` that would be replaced or removed.

    A file needs no copy if it stays the same, or has the SHA-256 that `own` gives for its name.
    Returns a sentence for each copy.
    """
    notes = []
    for name in [*files_under(draft), *remove]:
        path = target / name
        if not path.is_file() or _has_hash(path, own.get(name)):
            continue
        if name in remove or not _has_hash(path, file_sha256(draft / name)):
            copy = _free_name(path)
            with _writing_to(target):
                shutil.copy2(path, (draft / name).with_name(copy.name))
            notes.append(f"The earlier {path} may be your work, so it is kept as {copy.name}.")
    return notes


def files_under(folder: Path) -> list[str]:
    """Return the files at any depth, by their path from `folder`."""
    paths = (path for path in folder.rglob("*") if path.is_file() or path.is_symlink())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def hashes_under(folder: Path) -> dict[str, str]:
    """Return the SHA-256 of the files at any depth, by their path from `folder`."""
    return {name: file_sha256(folder / name) for name in files_under(folder)}


def check_room(folder: Path, names: Iterable[str]) -> None:
    """Refuse to write a file where a folder stands, or a folder where a file does."""
    for name in names:
        blocking = [folder / parent for parent in Path(name).parents if (folder / parent).is_file()]
        if blocking or (folder / name).is_dir():
            raise InputError(
                f"Cannot write {folder / name}: {(blocking or [folder / name])[0]} is in the way. "
                "Move it, or choose another output folder."
            )


def _nearest(target: Path) -> Path:
    return next(path for path in (target, *target.parents) if path.exists())


def _has_hash(path: Path, sha256: str | None) -> bool:
    return path.is_file() and file_sha256(path) == sha256


def _free_name(path: Path) -> Path:
    """Return `path` if nothing stands there, else the first free one of `.bak`, `.bak2`, …"""
    suffixes = {0: "", 1: ".bak"}
    names = (Path(f"{path}{suffixes.get(number, f'.bak{number}')}") for number in count())
    return next(name for name in names if not os.path.lexists(name))


def _move(source: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(source, path)


def _move_in(scratch: Path, target: Path, remove: Collection[str]) -> None:
    """Move the new files into `target`. Until the journal is gone, that can be undone."""
    new = hashes_under(scratch / "new")
    check_room(target, new)
    journal = {"folder": os.path.relpath(target.resolve(), scratch.resolve()), "new": new}
    write_atomically(scratch / _JOURNAL, json.dumps(journal))
    # The report goes last: whoever finds a new report finds its companions too.
    for name in sorted([*remove, *new], key=lambda name: name == "report.json"):
        if os.path.lexists(target / name):
            _move(target / name, scratch / "old" / name)
        if name in new:
            _move(scratch / "new" / name, target / name)
    (scratch / _JOURNAL).unlink()


def _undo(scratch: Path, target: Path) -> None:
    """Undo the moves into `target`, if they were not all made. It may be stopped and run again."""
    if not os.path.lexists(scratch / _JOURNAL):
        return
    journal = json.loads((scratch / _JOURNAL).read_bytes())
    if (scratch / journal["folder"]).resolve() != target.resolve():
        return  # it waits for the next run into its own folder
    for name, sha256 in journal["new"].items():
        moved_in = not (scratch / "new" / name).exists()
        if moved_in and _has_hash(target / name, sha256):  # an edited one stays
            _move(target / name, scratch / "new" / name)
    for name in files_under(scratch / "old"):
        _move(scratch / "old" / name, _free_name(target / name))
    (scratch / _JOURNAL).unlink()


def _remove(scratch: Path) -> None:
    """Remove a scratch folder, unless it still holds files that must go back."""
    if not os.path.lexists(scratch / _JOURNAL):
        shutil.rmtree(scratch, ignore_errors=True)


def _recover(target: Path) -> None:
    """Clear away this user's scratch folders, in or above `target`, whose process is dead."""
    from filelock import FileLock

    for folder in (target, *target.parents):
        for lock in folder.glob(f"{_SCRATCH}*/{_LOCK}"):
            # A lock that is still held raises Timeout, which is an OSError.
            with suppress(OSError, NotImplementedError):
                is_mine = os.name == "nt" or lock.stat().st_uid == os.getuid()
                if is_mine and lock.with_name("new").exists():  # else it is only just starting
                    with FileLock(lock, timeout=0):
                        _undo(lock.parent, target)
                    _remove(lock.parent)


@contextmanager
def _writing_to(folder: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError) as error:  # also a NUL, or an unknown user's home
        if isinstance(error, InputError):
            raise
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(
            f"Cannot write to {folder}: {cause}. Choose another output folder."
        ) from None


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into Ctrl-C, so that clean-up runs.

    A program's own handler stays, and so does the choice of `nohup` to ignore the signal.
    """
    in_main = threading.current_thread() is threading.main_thread()
    stops = [stop for stop in signal.Signals if stop.name in ("SIGTERM", "SIGHUP")]
    taken = [stop for stop in stops if in_main and signal.getsignal(stop) == signal.SIG_DFL]
    for stop in taken:
        signal.signal(stop, signal.default_int_handler)
    try:
        yield
    finally:
        for stop in taken:
            signal.signal(stop, signal.SIG_DFL)
