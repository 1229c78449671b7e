"""Single files: their hashes, writing one atomically, and korlab's cache."""

import hashlib
import os
import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path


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


def files_under(folder: Path) -> list[str]:
    """Return the files at any depth, by their path from `folder`."""
    paths = (path for path in folder.rglob("*") if path.is_file() or path.is_symlink())
    return sorted(path.relative_to(folder).as_posix() for path in paths)
