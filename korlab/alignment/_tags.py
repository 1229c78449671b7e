"""Labels that are written as tags: BIO, BIOES, BILOU, or bare types beside `O`."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from korlab.alignment._labels import IGNORE
from korlab.errors import InputError, some

_OUTSIDE = ("O", "o", "0", "-")
_BEFORE = re.compile(r"(?P<mark>[BSUIELM])(?:[-_](?P<kind>.+))?|(?P<small>[bsuielm])-(?P<of>.+)")
_AFTER = re.compile(r"(?P<kind>[^,;]+)[-_](?P<mark>[BI])")
_UNTYPED = "ENTITY"  # the type of a plain B or I


class Tag(NamedTuple):
    """`kind` is empty outside an entity, and for a dash, whose `mark` is the dash itself."""

    mark: str
    kind: str


_DASH = Tag("-", "")


def is_tag(text: str) -> bool:
    """Whether it is surely a tag. A bare type might as well be a word."""
    return text in _OUTSIDE or bool(_BEFORE.fullmatch(text) or _AFTER.fullmatch(text))


def is_line_of_tags(value: Any) -> bool:
    """Whether it is a text of tags with spaces between them, such as `B-PER I-PER O`."""
    return isinstance(value, str) and bool(value.strip()) and all(map(is_tag, value.split()))


def parse_tag(text: str) -> Tag:
    """Return a tag's mark and type. A bare type goes on, as an I does.

    >>> [tuple(parse_tag(tag)) for tag in ("S-PER", "LOC_B", "ORG", "O")]
    [('S', 'PER'), ('B', 'LOC'), ('I', 'ORG'), ('O', '')]
    """
    if (text := text.strip()) in _OUTSIDE:
        return _DASH if text == "-" else Tag("O", "")
    if not text:
        raise InputError("a tag is empty; write O for a token outside any entity.")
    if match := _BEFORE.fullmatch(text):
        kind = match["kind"] or match["of"] or _UNTYPED
        return Tag(match["mark"] or match["small"].upper(), kind.strip())
    if match := _AFTER.fullmatch(text):
        return Tag(match["mark"], match["kind"])
    return Tag("I", text)


def as_tags(values: Iterable[Any], names: Sequence[str] = ()) -> list[Tag | None]:
    """Read tags, or numbers that index `names`. A null or −100 is ignored, and gives None.

    A mark without a type goes on with the entity before it.

    >>> [tag.kind for tag in as_tags(["B_OG", "I", "I", "O"])]
    ['OG', 'OG', 'OG', '']
    """
    tags: list[Tag | None] = []
    last_kind = ""
    for value in values:
        if value is None or value in (IGNORE, str(IGNORE)):
            tags.append(None)
            continue
        if isinstance(value, str) and not (value.isdecimal() and (names or value != "0")):
            text = value
        elif not names:
            raise InputError(
                "its tags are numbers, and datasets number them in different ways. Give their "
                "names, in order, as label_names."
            )
        elif str(value).isdecimal() and int(value) < len(names):
            text = names[int(value)]
        else:
            raise InputError(
                f"a tag must be a number from 0 to {len(names) - 1}, as label_names has."
            )
        tag = (
            Tag(text, last_kind) if last_kind and text in ("I", "M", "E", "L") else parse_tag(text)
        )
        tags.append(tag)
        last_kind = tag.kind
    return tags


def read_dashes(tags: Sequence[Tag | None], marks: set[str]) -> Sequence[Tag | None]:
    """Ignore each dash if it means "not labelled". `marks` are those of all the rows' tags.

    It does in spaCy's tags, which have O, U and L. Naver's have none of them, and there the
    dash means outside.
    """
    if marks.isdisjoint("OUL"):
        return tags
    return [None if tag == _DASH else tag for tag in tags]


def openings(tags: Sequence[Tag | None]) -> list[bool]:
    """Return which tags open an entity: B, S and U do, and any that has nothing to continue.

    >>> openings(as_tags("I-X E-X I-X I-Y S-Y O".split()))
    [True, False, True, True, True, False]
    """
    opens, last = [], Tag("O", "")
    for tag in tags:
        goes_on = tag and tag.kind == last.kind and last.mark in "BIM" and tag.mark in "IMEL"
        opens.append(bool(tag and tag.kind and not goes_on))
        last = tag or last
    return opens


def numbered(tags: Sequence[Tag | None], types: Sequence[str]) -> NDArray[np.int64]:
    """Return korlab's labels: type k has the B label 2k + 1 and the I label 2k + 2."""
    labels = []
    for tag, opens in zip(tags, openings(tags), strict=True):
        if tag and tag.kind:
            labels.append(2 * types.index(tag.kind) + (1 if opens else 2))
        else:
            labels.append(0 if tag else IGNORE)
    return np.array(labels, np.int64)


def types_in_order(used: set[str], asked: Sequence[str]) -> list[str]:
    """Return the types as they are numbered: as asked, or else by the alphabet."""
    types = [name.strip() for name in asked] or sorted(used)
    if len(set(types)) < len(types):
        raise InputError("entity_types names a type twice.")
    if not asked and len({name.casefold() for name in types}) < len(types):
        raise InputError(
            f"Some span labels differ only in letter case: {some(types, 20)}. Spell each in one "
            "way, or list them all in entity_types."
        )
    if missing := sorted(used - set(types)):
        raise InputError(f"A span has the label {missing[0]!r}, which entity_types lacks.")
    return types


def names_of(types: Sequence[str]) -> list[str]:
    """Return the tag of each of korlab's labels.

    >>> names_of(["PER"])
    ['O', 'B-PER', 'I-PER']
    """
    return ["O", *(f"{mark}-{kind}" for kind in types for mark in "BI")]
