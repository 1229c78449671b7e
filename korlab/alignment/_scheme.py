"""What a token classifier's outputs mean, read from their names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from korlab.alignment._tags import parse_tag
from korlab.errors import InputError, some

_PREFIXED = re.compile(r"([BSUIELM])[-_](.+)")
_OPENING = "BSU"  # begin, single, unit; the others go on: inside, end, last, middle


def has_no_names(id2label: Mapping[int, str]) -> bool:
    """Whether a model's labels have only the names that transformers gives by default."""
    return all(re.fullmatch(r"LABEL_\d+", name) for name in id2label.values())


class EntityType(NamedTuple):
    """The outputs that open an entity of one type, and those that continue one."""

    begins: list[int]
    insides: list[int]
    name: str | None = None

    @property
    def label(self) -> int:
        """The output that names the type in a `Span`: its B, if it has one."""
        return [*self.begins, *self.insides][0]


@dataclass(frozen=True)
class Scheme:
    """Which of a model's outputs is outside any entity, and which belong to each type."""

    outside: int
    types: list[EntityType]

    @classmethod
    def of(cls, size: int, names: Mapping[int, str] | None = None) -> Self:
        """Go by names such as `B-PER`, `S-PER` or `PER`. With none, go by korlab's numbering.

        >>> Scheme.of(3, {0: "PER", 1: "O", 2: "LOC"}).types[1].label
        2
        """
        by_id = {int(index): str(name).strip() for index, name in (names or {}).items()}
        if has_no_names(by_id):
            return cls._numbered(size)
        bare = [index for index, name in by_id.items() if not _PREFIXED.fullmatch(name)]
        outside = [index for index in bare if by_id[index] in ("O", "o", "0")] or bare
        if size == 2 and len(outside) == 2:  # such as right and wrong
            return cls._numbered(size)
        if len(outside) != 1 or sorted(by_id) != list(range(size)):
            raise InputError(
                f"Cannot tell what the model's labels mean: {some(list(by_id.values()))}. In its "
                "id2label, call the outside one O, and the others as in B-PER, I-PER or PER."
            )
        types: dict[str, EntityType] = {}
        for index in sorted(by_id.keys() - set(outside), key=lambda i: (by_id[i][0] != "B", i)):
            prefix, name = parse_tag(by_id[index])
            kind = types.setdefault(name, EntityType([], [], name))
            (kind.begins if prefix in _OPENING else kind.insides).append(index)
        return cls(outside[0], list(types.values()))

    @classmethod
    def _numbered(cls, size: int) -> Self:
        if size == 2:  # in or out: a run of positives is one entity
            return cls(0, [EntityType([], [1])])
        pairs = [range(begin, min(begin + 2, size)) for begin in range(1, size, 2)]
        return cls(0, [EntityType([pair[0]], list(pair[1:])) for pair in pairs])
