"""Copies of the chapters, lessons included, for reading and editing outside the book."""

import re
from pathlib import Path

import nbformat

from korlab.cli._chapters import CHAPTERS
from korlab.errors import InputError, suggest, visible
from korlab.files import full_path

_BOOK_LINK = re.compile(r"\[([^][]*)\]\(\.\./(book/[^)#]*)[^)]*\)")


def without_book_links(markdown: str) -> str:
    """Name the book's pages instead of linking to them. The first cell names the glossary.

    >>> without_book_links("[A token](../book/glossary.md#token), [v2](../book/choosing.md).")
    'A token, v2 (`book/choosing.md`).'
    """
    return _BOOK_LINK.sub(
        lambda link: link[1] if link[2] == "book/glossary.md" else f"{link[1]} (`{link[2]}`)",
        markdown,
    )


def copy_chapters(name: str, folder: str) -> None:
    """Write a chapter, or `all`, into `folder`. A file that is there is never replaced."""
    known = sorted(path.stem for path in CHAPTERS.glob("*.ipynb"))
    wanted = name.lower().removesuffix(".ipynb")
    if wanted not in (*known, "all"):
        hint = suggest(name, known) or f" Choose all, or one of {', '.join(known)}."
        raise InputError(f"Unknown chapter {name!r}.{hint}")
    kept = []
    for chapter in known if wanted == "all" else [wanted]:
        notebook = nbformat.read(CHAPTERS / f"{chapter}.ipynb", as_version=4)
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cell.source = without_book_links(cell.source)
        content = f"{nbformat.writes(notebook)}\n".encode()
        path = full_path(folder) / f"{chapter}.ipynb"
        shown = visible(str(Path(folder) / path.name))
        if _create(path, content):
            print(shown)
        elif path.is_file() and path.read_bytes() == content:
            print(f"{shown} is already there")
        else:
            kept.append(shown)
    if kept:
        raise InputError(
            f"Not replaced, since it may be your work: {', '.join(kept)}. "
            "For a fresh copy, choose another folder."
        )


def _create(path: Path, content: bytes) -> bool:
    """Write a new file, or return False if anything has its name."""
    is_ours = False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink() or path.exists():
            return False
        with path.open("xb") as file:
            is_ours = True
            file.write(content)
    except OSError as error:
        if is_ours:  # half a notebook would pass for the reader's work next time
            path.unlink()
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return True
