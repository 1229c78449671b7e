"""How a study declares its parameters, and how typed values become checked ones."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from korlab.corpora import corpus_files
from korlab.errors import InputError, explain, first_line, suggest
from korlab.tokenization import tokenizer_files


class _TextLoader(yaml.SafeLoader):
    """YAML whose scalars stay text (`007`, `no`), so that each parameter's type reads them."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [rule for rule in rules if rule[0].endswith(":null")]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key_node, _ in node.value:
            if (key := self.construct_object(key_node)) in seen:
                raise yaml.MarkedYAMLError(
                    problem="a key is given twice", problem_mark=key_node.start_mark
                )
            seen.add(key)
        return mapping


def parse_yaml(text: str) -> Any:
    """Parse YAML or JSON, leaving every scalar except null as text.

    >>> parse_yaml("[007, no, {a: null}]")
    ['007', 'no', {'a': None}]
    """
    try:
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"not valid YAML or JSON: {error.problem}{line}.") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"not valid YAML or JSON: {first_line(error)}.") from None


def read_yaml(path: Path, what: str) -> dict[Any, Any]:
    """Return a small file of `name: value` lines, such as a recipe."""
    try:
        if path.stat().st_size > 2**20:
            raise InputError("it is over 1 MiB, the limit; put long lists in files of their own.")
        values = parse_yaml(path.read_text(encoding="utf-8-sig").expandtabs(2))
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (OSError, InputError) as error:
        raise InputError(f"Cannot read {what} from {path}: {first_line(error)}.") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold lines of `name: value`.")
    return values


def structured(value: Any) -> Any:
    """Read a list or mapping that was typed as text; pass other specs and objects through."""
    if isinstance(value, str):
        value = value.strip()
        if value[:1] + value[-1:] in ("[]", "{}"):
            return parse_yaml(value)
    if isinstance(value, tuple):
        return list(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def listed(value: Any) -> list[Any]:
    """Read a list; a lone value is a list of one.

    >>> listed("[a, b]"), listed("a"), listed("[INST] Hi, you [/INST]")
    (['a', 'b'], ['a'], ['[INST] Hi, you [/INST]'])
    """
    # Text that goes on after its first bracket closes, as `[INST] Hi [/INST]` does, is no list.
    if isinstance(value, str) and re.match(r"""\[[^\[\]"',]+\]\s*\S""", value.strip()):
        return [value.strip()]
    value = structured(value)
    if isinstance(value, str) and value.startswith("[") and "," in value:
        raise ValueError("the list is not closed; write it as [a, b]")
    if value is None or (isinstance(value, str) and not value):
        return []
    items = value if isinstance(value, list) else [value]
    return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]


def _header(value: Any) -> Any:
    """Read true or false, or the names of a table's columns."""
    words = {"true": True, "yes": True, "false": False, "no": False}
    if isinstance(value, str) and value.strip().lower() in words:
        return words[value.strip().lower()]
    return value if value is None or isinstance(value, bool) else listed(value) or None


Spec = Annotated[Any, BeforeValidator(structured)]
Specs = Annotated[list[Any], BeforeValidator(listed)]
Texts = Annotated[list[str], BeforeValidator(listed)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Positive = Annotated[int, Field(ge=1, lt=2**63)]
Percent = Annotated[float, Field(ge=0, le=100)]


class StudyParameters(BaseModel):
    """The parameters that every study has. A field's docstring is its help."""

    model_config = ConfigDict(
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        validate_default=True,
        frozen=True,
    )

    judges: ClassVar[bool] = True  # whether the study always gives a verdict
    holds_data: ClassVar[str] = ""  # a parameter that names a file, or holds the input itself
    tokenizer_specs: ClassVar[tuple[str, ...]] = ()  # the parameters that name tokenizers
    file_specs: ClassVar[tuple[str, ...]] = ()  # and those that name other input
    writes: ClassVar[tuple[str, ...]] = ()  # files that a run is sure to write, beside its report

    include_examples: bool = True
    """Quote the input's text in the report and the page"""
    output_dir: str = ""
    """The folder for report.json and the run's other files"""

    @field_validator("*", mode="before")
    @classmethod
    def _read_unset(cls, value: Any, info: ValidationInfo) -> Any:
        """Take None, or its spelling on a command line, for an optional value left unset."""
        name = info.field_name or ""
        default = cls.model_fields[name].default
        unset = value is None or (isinstance(value, str) and value in ("", "null", "None"))
        if unset and default in (None, "", {}):
            return default
        if isinstance(value, bool) and not isinstance(default, bool) and name != "header":
            raise ValueError("true or false is not a value of this parameter")
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    @classmethod
    def check(cls, values: Mapping[str, Any]) -> Self:
        """Coerce and check `values`, refusing unknown names."""
        for name in values:
            if name not in cls.model_fields:
                hint = suggest(name, cls.model_fields) or f" Known: {', '.join(cls.model_fields)}."
                raise InputError(f"Unknown parameter {name!r}.{hint}")
        try:
            return cls(**values)
        except ValidationError as error:
            raise InputError(f"Bad parameter, {explain(error)}.") from None

    def gives_verdict(self) -> bool:
        """Whether a run with these values has a verdict."""
        return self.judges

    def first_changed(self, *names: str) -> str | None:
        """Return the first of these parameters that is not at its default."""
        for name in names:
            same = getattr(self, name) == type(self).model_fields[name].default
            if same is not True:  # a table compares cell by cell
                return name
        return None

    def input_files(self) -> Iterator[Path]:
        """Yield the files that these parameters name, which a run must not replace."""
        for name in self.tokenizer_specs:
            for spec in listed(getattr(self, name)):
                yield from tokenizer_files(spec)
        for name in self.file_specs:
            yield from corpus_files(getattr(self, name))

    @classmethod
    def gather(cls, namespace: Mapping[str, Any]) -> Self:
        """Coerce and check the parameters that a chapter's `globals()` holds.

        A notebook saved by an earlier release lacks the later ones, which keep their defaults.
        """
        return cls.check({name: namespace[name] for name in cls.model_fields if name in namespace})


class CorpusParameters(StudyParameters):
    """The parameters of a study that reads a corpus."""

    file_specs: ClassVar[tuple[str, ...]] = ("corpus",)

    corpus: Spec
    """A corpus spec: a file, folder, glob, klue, hf:ID, a built-in name, or a list or mapping"""
    text_field: str = ""
    """The field that holds the text; by default that of a known layout"""
    header: Annotated[bool | list[str] | None, BeforeValidator(_header)] = None
    """Whether tables have a header: true, false, or the names of the columns if not"""
    domain_field: str = ""
    """A field whose values split a file into domains"""
    roles: Texts = []
    """In chat logs, whose turns count; by default everyone's"""
    encoding: str = "utf-8-sig"
    """The encoding of text files, such as cp949, cp1251 or utf-16"""
    normalize: Annotated[
        Literal["", "NFC", "NFD", "NFKC", "NFKD"],
        BeforeValidator(lambda form: str(form).upper().replace("NONE", "")),
    ] = ""
    """A Unicode form to apply first: NFC, NFD, NFKC or NFKD; by default none"""
    limit_per_domain: Count = 0
    """Texts to sample from each domain; 0 is all"""
    stop_after: Count = 0
    """Read only the first records of each source, not a random sample; 0 is all"""
    seed: Count = 0
    """The seed of every random choice"""


class ScaledParameters(CorpusParameters):
    """The parameters of a study that streams a corpus of any size."""

    engine: Annotated[
        Literal["auto", "tokenizers", "fastokens", "splintr", "gigatoken", "word-cache"],
        BeforeValidator(lambda name: str(name).lower()),
    ] = "auto"
    """What encodes the text: auto, tokenizers, fastokens or splintr"""
    scheduler: str = ""
    """local, or the address of a Dask scheduler; by default this process does the work"""
    shard_mib: float = Field(32, gt=0)
    """With a scheduler, the MiB of a file that one task reads"""


def like(name: str, default: Any) -> Any:
    """Return a shared corpus parameter with a study's own default and the same help."""
    return Field(default, description=CorpusParameters.model_fields[name].description)
