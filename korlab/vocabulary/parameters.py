"""What the vocabulary study takes."""

from typing import ClassVar

from pydantic import Field

from korlab.study import Count, Percent, ScaledParameters, Spec, Specs, like


class Parameters(ScaledParameters):
    """The parameters of the vocabulary study."""

    tokenizer_specs: ClassVar = ("tokenizer", "alternatives")
    writes: ClassVar = ("vocabulary.parquet",)

    tokenizer: Spec = "korlab-128k"
    """The tokenizer on trial: an alias, hub id, folder or file"""
    alternatives: Specs = Field(["korlab-128k-v2", "tekken"])
    """Others to show beside it; they do not affect the verdict"""
    corpus: Spec = like("corpus", ["ko-constitution", "ko-bills", "en-interface"])
    max_unreachable_percent: Percent = 1
    """Fail if more of the entries are not given by their own text"""
    max_markup_tokens: Count = 20
    """Fail if more entries hold what extracting text from pages leaves behind"""
    max_boilerplate_tokens: Count = 20
    """Fail if more entries are phrases so long that they suggest a template"""
    max_tokens_per_emoji: float = Field(3, ge=1)
    """Fail if common emoji take more tokens on average"""
    max_prefix_break_percent: Percent | None = None
    """Fail if more of the word ends lie inside a token"""
    max_unused_percent: Percent | None = None
    """Fail if the corpus leaves more of the entries unused"""
