"""What the audit takes."""

from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from korlab.audit._profiles import SHIPPED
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
