"""All that the audit knows about a language: a YAML profile, shipped or the user's own."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from unicodedata import normalize

import regex
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from korlab.corpora import field_key
from korlab.errors import InputError, explain, suggest
from korlab.notation import read_yaml

SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("languages").glob("*.yaml"))}
_MAX_LETTERS = 100_000
Text = Annotated[str, Field(min_length=1)]


class _Fields(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known(cls, given: Any) -> Any:
        """Take keys in any letter case, and an empty one for absent."""
        if not isinstance(given, dict):
            return given
        spellings: dict[str, Any] = {}
        for key in given:
            if (first := spellings.setdefault(field_key(key), key)) != key:
                raise ValueError(f"a key is given twice, as {first!r} and {key!r}. Keep one")
        values = {field_key(key): value for key, value in given.items() if value is not None}
        for key in values.keys() - cls.model_fields.keys():
            hint = suggest(key, cls.model_fields) or f" Known: {', '.join(cls.model_fields)}."
            raise ValueError(f"{key!r} is unknown.{hint}")
        return values


class Hazard(_Fields):
    """A known way to damage the language, and two texts that reveal it.

    `merges`: both get the same ids. `becomes`: the normalizer turns `text` into `other`.
    `unknown`: `text` has unknown tokens, though `other` has none.
    """

    test: Literal["merges", "becomes", "unknown"] = "merges"
    text: Text
    other: Text
    fails: bool = True
    problem: str = ""
    remedy: str = "Use a cased model, or one that was trained with strip_accents off."

    @property
    def _differing(self) -> list[tuple[str, str]]:
        if self.test != "merges" or len(self.text) != len(self.other):
            return []
        return [pair for pair in zip(self.text, self.other, strict=True) if pair[0] != pair[1]]

    @property
    def merged_letters(self) -> set[str]:
        """The letters in which the two texts differ, if the hazard is that they merge."""
        return {letter for pair in self._differing for letter in pair}

    @property
    def described(self) -> str:
        """The problem in words.

        >>> Hazard(text="мой", other="мои").described
        'й merges with и (мой, мои)'
        """
        if len(self._differing) == 1 and len(self.text) > 1 and not self.problem:
            return "{} merges with {} ({}, {})".format(*self._differing[0], self.text, self.other)
        return self.problem or f"{self.text} merges with {self.other}"

    @model_validator(mode="after")
    def _can_show_something(self) -> Self:
        if self.text == self.other:
            raise ValueError("its two texts are the same")
        if self.test != "merges" and not self.problem:
            raise ValueError("say what goes wrong, under problem")
        return self


def _pair(given: Any) -> Any:
    if isinstance(given, str):
        given = given.replace(",", " ").split()
    if isinstance(given, list | tuple):
        if len(given) != 2:
            raise ValueError("a pair is two texts, as in [мой, мои]")
        return {"text": given[0], "other": given[1]}
    return given


def _in_a_row(given: Any) -> str:
    return " ".join(map(str, given)) if isinstance(given, list) else str(given)


def _letters(given: Any) -> Any:
    """Read letters in a row or a list, with ranges, in small letters.

    >>> _letters("А-В, ё"), _letters(["x", "y"])
    ('абвё', 'xy')
    """
    letters = ""
    for first, last in re.findall(r"([^\s,])(?:-([^\s,]))?", normalize("NFC", _in_a_row(given))):
        if last and last < first:
            raise ValueError(f"the range {first}-{last} runs backwards")
        letters += "".join(map(chr, range(ord(first), ord(last or first) + 1)))
        if len(letters) > _MAX_LETTERS:
            raise ValueError(f"there are over {_MAX_LETTERS:,} letters, the limit")
    small = (c.lower() if len(c.lower()) == 1 else c for c in letters)
    return "".join(dict.fromkeys(small))


def _joiners(given: Any) -> str:
    """Read characters in a row or a list. Spaces and commas only stand between them."""
    return re.sub(r"[\s,]", "", _in_a_row(given))


def _script(name: str) -> str:
    name = "_".join(name.title().replace("_", " ").split())
    if re.fullmatch("[A-Za-z_]+", name):  # anything else would change the pattern's meaning
        with suppress(regex.error):
            regex.compile(rf"\p{{Script={name}}}")
            return name
    raise ValueError(f"{name!r} is no Unicode script, such as Cyrillic or Greek")


class LookAlikes(_Fields):
    """Latin letters, and in the same order the language's own that look like them."""

    latin: str = ""
    own: str = ""

    @model_validator(mode="after")
    def _as_many(self) -> Self:
        if len(self.latin) != len(self.own):
            raise ValueError("latin and own must have as many letters")
        return self


class Profile(_Fields):
    """`letters` and `syllables` must stay apart. `joiners` may stand inside a word."""

    script: Annotated[str, AfterValidator(_script)]
    letters: Annotated[Text, BeforeValidator(_letters)]
    max_tokens_per_letter: float = Field(gt=0)
    probes: tuple[Text, ...] = ()
    pairs: tuple[Annotated[Hazard, BeforeValidator(_pair)], ...] = ()
    hazards: tuple[Hazard, ...] = ()
    syllables: Annotated[str, BeforeValidator(_letters)] = ""
    joiners: Annotated[str, BeforeValidator(_joiners)] = ""
    look_alikes: LookAlikes = LookAlikes()

    @property
    def dangers(self) -> tuple[Hazard, ...]:
        return self.pairs + self.hazards

    @cached_property
    def alphabet(self) -> frozenset[str]:
        return frozenset(self.letters + self.syllables)

    @property
    def letter(self) -> str:
        """A pattern for one letter of the script, for `regex` in its version 1."""
        return rf"[\p{{Script={self.script}}}&&\p{{L}}]"

    @cached_property
    def own_letter(self) -> Any:
        """That pattern, compiled."""
        return regex.compile(f"(?V1){self.letter}")

    @model_validator(mode="after")
    def _of_its_script(self) -> Self:
        """A Latin i typed for the Ukrainian і would leave that letter untested."""
        foreign = rf"(?V1)[^{self.letter}\p{{M}}\p{{Lm}}]"
        if stray := regex.search(foreign, self.letters + self.syllables):
            raise ValueError(f"{stray[0]} (U+{ord(stray[0]):04X}) is no {self.script} letter")
        return self


def load_profile(language: Any) -> Profile:
    """Return a shipped profile by its name, one from a file, or one given as a mapping."""
    values = language
    if not isinstance(language, dict):
        path = SHIPPED.get(language) or Path(language).expanduser()
        if not path.is_file():
            raise InputError(
                f"language is auto, {', '.join(SHIPPED)} or the path of a YAML profile, and there "
                f"is no file {language}.{suggest(language, SHIPPED)}"
            )
        values = read_yaml(path, "the profile")
    try:
        return Profile.model_validate(values)
    except ValidationError as error:
        where = "" if isinstance(language, dict) else f" {language}"
        raise InputError(f"Bad language profile{where}, {explain(error)}.") from None
