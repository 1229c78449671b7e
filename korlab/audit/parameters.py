"""What the audit takes. In its lists of terms and samples, any item may name a file of them."""

import os
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from korlab.audit._profiles import SHIPPED
from korlab.corpora import FORMATS, load_corpus, split_name
from korlab.errors import InputError
from korlab.notation import structured
from korlab.study import Count, Percent, Positive, ScaledParameters, Spec, Specs, Texts, like


def _language(value: Any) -> Any:
    value = structured(value)
    is_a_name = isinstance(value, str) and value.lower() in ("auto", *SHIPPED)
    return value.lower() if is_a_name else value


class Parameters(ScaledParameters):
    """The parameters of the audit."""

    tokenizer_specs: ClassVar = ("tokenizer", "alternatives")
    file_specs: ClassVar = ("corpus", "terms", "samples", "language")
    text_specs: ClassVar = ("corpus", "terms")
    writes: ClassVar = ("lost_characters.jsonl",)

    tokenizer: Spec = "google-bert/bert-base-multilingual-cased"
    """The tokenizer under test: an alias, hub id, folder or file"""
    alternatives: Specs = Field(["google-bert/bert-base-uncased"])
    """Other tokenizers to show beside it; they do not affect the verdict"""
    corpus: Spec = like("corpus", "ru-commands")
    language: Annotated[str | dict[str, Any], BeforeValidator(_language)] = "auto"
    """The profile: ru, ko, uk or a YAML file; auto is the one that fits the corpus"""
    terms: Texts = Field([])
    """Device and service names that must survive: a list, or files of them"""
    samples: Texts = Field([])
    """Test strings to show token by token, as a list or a file; by default the profile's"""
    max_length: Positive = 128
    """The longest input that you plan for, special tokens included"""
    margin: Count = 6
    """Tokens to add to the 99th percentile for the recommended length"""
    max_truncated_percent: Percent = 1
    """The share of texts that may exceed max_length"""
    max_lost_percent: Percent = 0.5
    """The share of letters and digits that the model may fail to see"""
    max_tokens_per_letter: Annotated[float, Field(gt=0)] | None = None
    """Fail if words take more; by default the profile's limit"""


def read_terms(given: Iterable[str], encoding: str) -> list[str]:
    """Return every term once, in order."""
    texts = (text.strip() for item in given for text in _texts(item, encoding))
    return list(dict.fromkeys(filter(None, texts)))


def _texts(item: str, encoding: str) -> Iterable[str]:
    """Return the texts of a file, or else the item. `nas.local` is a term, `terms.tx` is not."""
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
        return chain(*corpus.values())
    if suffix and " " not in path.name:
        namesakes = filter(os.path.isfile, map(path.with_suffix, FORMATS))
        near = map(path.with_suffix, get_close_matches(suffix, FORMATS, 1, 0.8))
        if meant := [*namesakes, *near]:
            raise InputError(
                f"There is no file {item}. Did you mean {meant[0]}? If it is a term, put it in a "
                "file."
            )
    return [item]
