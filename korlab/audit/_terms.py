"""A list of terms or probes, in which any item may name a file of them."""

import os
import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import chain
from pathlib import Path

from korlab.corpora import FORMATS, load_corpus, split_name
from korlab.errors import InputError


def read_terms(given: Sequence[str], encoding: str) -> list[str]:
    """Return every term once, in order."""
    texts = (text.strip() for item in given for text in _texts(item, encoding))
    return list(dict.fromkeys(filter(None, texts)))


def looks_like_a_list(given: Sequence[str], terms: Sequence[str]) -> bool:
    """Whether `given` is a single term, and no file, that was probably meant as several."""
    return len(given) == 1 and terms == [given[0].strip()] and bool(re.search("[,;\n]", terms[0]))


def _texts(item: str, encoding: str) -> Iterator[str]:
    path = Path(item.partition("#")[0] or "_")
    suffix = split_name(path)[1] if path.name else ""
    if suffix in FORMATS or os.path.isfile(path):  # noqa: PTH113 (a long name would raise)
        try:
            corpus = load_corpus(item, encoding=encoding)
        except InputError:
            if suffix not in (".csv", ".tsv", ".xlsx"):
                raise
            # Testing a header as one more term does no harm, and dropping a term would.
            corpus = load_corpus(item, encoding=encoding, header=False)
        yield from chain(*corpus.values())
    elif meant := _file_meant(path, suffix):
        raise InputError(
            f"There is no file {item}. Did you mean {meant}? If it is a term, put it in a file."
        )
    else:
        yield item


def _file_meant(path: Path, suffix: str) -> Path | None:
    """Return the file of which this is a misspelling. `nas.local` is a term, `terms.tx` is not."""
    if not suffix or " " in path.name:
        return None
    namesakes = [path.with_suffix(known) for known in FORMATS]
    near = [path.with_suffix(known) for known in get_close_matches(suffix, FORMATS, 1, 0.8)]
    return next(iter([*filter(os.path.isfile, namesakes), *near]), None)
