"""The public text behind the recorded runs. `python -m book.data` downloads what can be.

Recipes name that text under `../shared/data`, a folder beside the clone. What is not there is
looked for in the clone's own `data`, into which the evaluation files are downloaded.
"""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
REGISTRY = Path(__file__).with_suffix(".txt")
BESIDE, DOWNLOADED = "../shared/data/", "data/"


def download(registry: Path = REGISTRY, folder: Path = ROOT / DOWNLOADED) -> None:
    """Fetch each file that is missing or damaged. One with another hash is refused."""
    import pooch

    files = pooch.create(folder, base_url="")
    files.load_registry(registry)
    for name in files.registry:
        files.fetch(name)


def has_download(name: str) -> bool:
    """Whether `make data` gives this file or folder."""
    return f"\n{name.partition('/')[0]}/" in REGISTRY.read_text(encoding="utf-8")


def locate(name: str) -> Path:
    """Return the path of a file or folder, such as `xquad/xquad.ru.json`. It may not exist."""
    return ROOT / _place(name.partition("/")[0]) / name


def folders_in(recipe: str) -> list[str]:
    """Return the folders of public text that a recipe's YAML names."""
    return re.findall(rf"{re.escape(BESIDE)}([\w-]+)", recipe)


def with_local_paths(recipe: str) -> str:
    """Return a recipe's YAML with each folder where it lies, as seen from the clone's root."""
    return re.sub(rf"{re.escape(BESIDE)}([\w-]+)", lambda m: _place(m[1]) + m[1], recipe)


def with_recorded_paths(report: str) -> str:
    """Undo `with_local_paths` in a report, so that a record is the same from either place."""
    return re.sub(
        rf"(?<![\w/]){DOWNLOADED}([\w-]+)",
        lambda m: BESIDE + m[1] if has_download(m[1]) else m[0],
        report,
    )


def _place(folder: str) -> str:
    return BESIDE if (ROOT / BESIDE / folder).exists() or not has_download(folder) else DOWNLOADED


if __name__ == "__main__":
    download()
