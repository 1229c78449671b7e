"""What the vocabulary study takes."""

from typing import ClassVar

from pydantic import Field

from korlab.study import Count, Percent, ScaledParameters, Spec, Specs, like


class Parameters(ScaledParameters):
    """The parameters of the vocabulary study."""

    tokenizer_specs: ClassVar = ("tokenizer", "alternatives")
    writes: ClassVar = ("vocabulary.parquet",)

    tokenizer: Spec = "korlab-128k-v2"
    """The tokenizer under test: an alias, hub id, folder or file"""
    alternatives: Specs = Field(["korlab-128k", "tekken"])
    """Other tokenizers to show beside it; they do not affect the verdict"""
    corpus: Spec = like("corpus", ["ko-constitution", "ko-bills", "en-interface"])
    max_unreachable_percent: Percent = 1
    """Fail if a larger share of tokens is not produced by their own text"""
    max_markup_tokens: Count = 20
    """Fail if more tokens hold leftovers of wiki or web pages"""
    max_boilerplate_tokens: Count = 20
    """Fail if more tokens are long phrases, probably from a template"""
    max_tokens_per_emoji: float = Field(3, ge=1)
    """Fail if common emoji take more tokens on average"""
    max_prefix_break_percent: Percent | None = None
    """Fail if a larger share of word ends lies inside a token"""
    max_unused_percent: Percent | None = None
    """Fail if the corpus leaves a larger share of tokens unused"""
