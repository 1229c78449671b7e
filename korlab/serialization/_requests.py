"""Requests and training rows: checking them, rendering their text, converting between them."""

import json
from collections import Counter
from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StrictStr,
    ValidationError,
    model_validator,
)

from korlab.corpora import MAX_TEXT_CHARACTERS, check_depth, field_key, lookup
from korlab.errors import InputError, suggest
from korlab.serialization._targets import target_weights

TYPES = ("choice", "score", "noul")
OPTION_COUNTS = {"choice": range(1, 256), "score": range(1, 11), "noul": range(2, 3)}
MAX_QUESTIONS = 2000
MAX_REQUEST_CHARACTERS = 8_000_000
M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Question:
    """A checked question, as the texts that will be tokenized."""

    name: str
    type: str
    instructions: str
    options: tuple[str, ...]
    target: list[float] | None = None

    @property
    def texts(self) -> list[str]:
        return [f"{self.type} question: {self.instructions}", *(f" {o}" for o in self.options)]


def render(value: Any, where: str = "it") -> str:
    """Return a string as it is, and an object or array as JSON.

    >>> render({"도시": ["서울"]})
    '{"도시": ["서울"]}'
    """
    if isinstance(value, dict | list | tuple):
        check_depth(value, where)
        try:
            value = json.dumps(value, ensure_ascii=False, default=np.generic.item)
        except (TypeError, ValueError):
            raise InputError(f"{where} must hold only JSON values; images are not taken.") from None
    if not isinstance(value, str):
        kind = "null" if value is None else type(value).__name__.lower()
        raise InputError(f"{where} must be a string, an object or an array, not {kind}.")
    if len(value) > MAX_TEXT_CHARACTERS:
        raise InputError(f"{where} has over {MAX_TEXT_CHARACTERS:,} characters, the limit.")
    return value


def _by_key(record: Any) -> dict[str, Any]:
    """Return a record with its field names in one spelling."""
    if isinstance(record, BaseModel):  # of typesafe-sdk, whose own dump would hide an image
        record = dict(record)
    if not isinstance(record, Mapping):
        raise InputError(f"must be an object, not {type(record).__name__}")
    if len(fields := {field_key(key): value for key, value in record.items()}) < len(record):
        raise InputError("gives a field twice")
    return fields


def _type(value: Any) -> str:
    kind = str(value).strip().lower()
    if kind in ("box", "image"):
        raise InputError(f"{kind} asks about an image, and only text is taken")
    if kind not in TYPES:
        raise InputError(f"must be choice, score or noul.{suggest(kind, TYPES)}")
    return kind


def _enough(kind: str, options: Sized) -> Any:
    if len(options) not in (allowed := OPTION_COUNTS[kind]):
        span = " to ".join(dict.fromkeys(map(str, [allowed[0], allowed[-1]])))
        raise InputError(f"a {kind} question takes {span} options, not {len(options)}")
    return options


Text = Annotated[str, BeforeValidator(render)]
OptionalText = Annotated[str, BeforeValidator(lambda value: "" if value is None else render(value))]
Type = Annotated[Literal["choice", "score", "noul"], BeforeValidator(_type)]


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid")

    _any_spelling = model_validator(mode="before")(_by_key)


class _Asked(_Record):
    type: Type
    instructions: OptionalText = ""
    criteria: Any = None


class _Choice(_Asked):
    criteria: Annotated[
        dict[StrictStr, OptionalText], AfterValidator(lambda c: _enough("choice", c))
    ]

    def options(self) -> list[str]:
        return [f"{name}: {text}" if text else name for name, text in self.criteria.items()]


class _Score(_Asked):
    criteria: Annotated[list[Text], AfterValidator(lambda levels: _enough("score", levels))]

    def options(self) -> list[str]:
        return [f"level {number}: {text}" for number, text in enumerate(self.criteria)]


class _Sides(_Record):
    false: OptionalText = ""
    true: OptionalText = ""


class _Noul(_Asked):
    criteria: _Sides | None = None

    def options(self) -> list[str]:
        return [text or side for side, text in self.criteria or _Sides()]


class _Row(_Record):
    model_config = ConfigDict(extra="allow")

    id: Any = None
    state: Any = None
    question: OptionalText = ""
    type: Annotated[Type, BeforeValidator(lambda kind: kind or "choice")] = "choice"
    options: list[Annotated[StrictStr, AfterValidator(render)]]
    target: Any = None  # once checked, a weight for each option

    @model_validator(mode="after")
    def _fits(self) -> Self:
        unset = {"question", "type", "options"} - self.model_fields_set
        for key in self.model_extra or {}:
            if hint := suggest(key, unset):  # other columns may stay, but not a misspelt one
                raise InputError(f"has the unknown field {key!r}.{hint}")
        _enough(self.type, self.options)
        self.target = target_weights(self.target, self.type, self.options)
        return self


def _checked(model: type[M], record: Any, where: str) -> M:
    """Validate a record. The message names the first fault's field, and quotes no text."""
    try:
        return model.model_validate(record)
    except ValidationError as error:
        fault = error.errors()[0]
    path = list(map(str, fault["loc"]))
    if fault["type"] == "extra_forbidden":
        unknown, known = path.pop(), (_Sides if len(path) else model).model_fields
        place = ", ".join([where, *path])
        raise InputError(f"{place} has the unknown field {unknown!r}.{suggest(unknown, known)}")
    if model is _Choice and len(path) > 1:  # an option's name may be private
        path[1:] = [f"entry {list(_by_key(record)['criteria']).index(fault['loc'][1]) + 1}"]
    cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
    raise InputError(f"{', '.join([where, *path])}: {cause}.")


def parse_question(name: Any, question: Any) -> Question:
    """Check one question of a request."""
    where = f"Question {name!r}"
    if not isinstance(name, str):
        raise InputError(f"{where}: its name must be a string.")
    models: dict[str, Any] = {"choice": _Choice, "score": _Score, "noul": _Noul}
    asked = _checked(models[_checked(_Asked, question, where).type], question, where)
    return Question(name, asked.type, asked.instructions, tuple(asked.options()))


def parse_questions(questions: Any) -> list[Question]:
    """Check a request's map of name to question."""
    if not isinstance(questions, Mapping) or not questions:
        raise InputError("questions must be a map of name to question, with at least one.")
    if len(questions) > MAX_QUESTIONS:
        raise InputError(f"A request has over {MAX_QUESTIONS:,} questions, the limit. Split it.")
    parsed, size = [], 0
    for name, question in questions.items():
        parsed.append(parse_question(name, question))
        size += sum(map(len, parsed[-1].texts))
        if size > MAX_REQUEST_CHARACTERS:
            raise InputError(
                f"The questions have over {MAX_REQUEST_CHARACTERS:,} characters, the limit."
            )
    return parsed


def parse_row(row: Any) -> tuple[Any, Question]:
    """Check a flat training row. Return its state and its question."""
    given = lookup(row, "id") if isinstance(row, Mapping) else None
    name = "row" if given in (None, "") else str(given)
    checked = _checked(_Row, row, f"Question {name!r}")
    return checked.state, Question(
        name, checked.type, checked.question, tuple(checked.options), checked.target
    )


def flatten_question(name: str, question: Any, state: Any) -> dict[str, Any]:
    """Return a request's question as a flat training row, with its options rendered.

    >>> flatten_question("mood", {"type": "score", "criteria": ["calm"]}, "Hi")["options"]
    ['level 0: calm']
    """
    parsed = parse_question(name, question)
    return {
        "id": name,
        "state": render(state, "state"),
        "question": parsed.instructions,
        "type": parsed.type,
        "options": list(parsed.options),
    }


def question_from_row(row: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return a row's name and its question as a request holds it; `flatten_question` inverts it.

    >>> question_from_row({"options": ["red: warm", "blue"]})[1]["criteria"]
    {'red': 'warm', 'blue': None}
    """
    _, parsed = parse_row(row)
    options = parsed.options
    criteria: Any
    if parsed.type == "score":
        criteria = [text.removeprefix(f"level {i}: ") for i, text in enumerate(options)]
    elif parsed.type == "noul":
        criteria = {w: o for w, o in zip(("false", "true"), options, strict=True) if o != w} or None
    else:
        if len(set(options)) < len(options):
            raise InputError(f"Question {parsed.name!r}, options: two are the same. Drop one.")
        parts = [option.partition(": ")[::2] for option in options]
        names = Counter(name for name, _ in parts)
        criteria = dict(
            (name, text) if text and names[name] == 1 else (option, None)
            for option, (name, text) in zip(options, parts, strict=True)
        )
    question = {"type": parsed.type, "instructions": parsed.instructions, "criteria": criteria}
    return parsed.name, {key: value for key, value in question.items() if value is not None}
