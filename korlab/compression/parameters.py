"""What the compression study takes."""

from typing import ClassVar

from pydantic import Field

from korlab.study import Count, Positive, ScaledParameters, Spec, Specs, like


class Parameters(ScaledParameters):
    """The parameters of the compression study."""

    tokenizer_specs: ClassVar = ("candidate", "baselines")

    candidate: Spec = "korlab-128k"
    """The tokenizer on trial: an alias, hub id, folder or file"""
    baselines: Specs = Field(["tekken", "FacebookAI/xlm-roberta-base"], min_length=1)
    """The tokenizers that it must beat"""
    corpus: Spec = like("corpus", ["ko-constitution", "ko-bills", "ko-interface", "ko-commands"])
    limit_per_domain: Count = like("limit_per_domain", 1000)
    repeats: Positive = 3
    """Timed passes; their median is reported"""
    include_morphological: bool = True
    """Count morphemes with OKT and MeCab-ko, for reference"""
    gate_percent: float = Field(5, le=100)
    """The reduction in tokens, in percent, that the whole interval must reach"""
    require_lossless: bool = True
    """Fail a candidate whose tokens do not decode back to the text"""
