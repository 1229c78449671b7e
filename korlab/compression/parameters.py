"""What the compression study takes."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from korlab.corpora import Unit
from korlab.notation import structured
from korlab.study import ANY_CASE, Positive, ScaledParameters, Spec, Specs, like

Amount = Annotated[float, Field(ge=0)]


def _shares(value: Any) -> Any:
    """Read a mapping whose numbers may all be written as percentages."""
    value = structured(value)
    if isinstance(value, dict) and all(str(share).endswith("%") for share in value.values()):
        return {domain: str(share).removesuffix("%").strip() for domain, share in value.items()}
    return value


class Parameters(ScaledParameters):
    """The parameters of the compression study."""

    tokenizer_specs: ClassVar = ("candidate", "baselines")

    candidate: Spec = "korlab-128k-v2"
    """The tokenizer under test: an alias, hub id, folder or file"""
    baselines: Specs = Field(["tekken", "FacebookAI/xlm-roberta-base"], min_length=1)
    """The tokenizers that it must beat"""
    corpus: Spec = like("corpus", ["ko-constitution", "ko-bills", "ko-interface", "ko-commands"])
    repeats: Positive = 1
    """Timed passes for the speed; with over 1, that many extra passes give a median"""
    include_morphological: bool = False
    """Count morphemes with OKT and MeCab-ko; OKT needs Java"""
    gate_percent: float = Field(5, le=100)
    """The required saving in tokens, in percent; the whole 95% interval must reach it"""
    require_lossless: bool = True
    """Fail a candidate whose tokens do not decode back to the text"""
    weights: Annotated[dict[str, Amount], BeforeValidator(_shares)] = Field({})
    """Each domain's share of your traffic, as in {chat: 55, news: 45}; the verdict uses it"""
    unit: Annotated[Unit, ANY_CASE] = "characters"
    """What weights, rates and volume count: characters, bytes or texts"""
    max_domain_regression_percent: Amount | None = None
    """Fail if any domain gets longer by more than this"""
    prices: Annotated[dict[str, Amount] | Amount, BeforeValidator(structured)] = Field({})
    """The price of a million tokens: one for all, or by tokenizer as in {tekken: 0.4}"""
    volume: Annotated[float, Field(gt=0)] | None = None
    """How much traffic to price, measured in the unit above; by default the whole corpus"""
    context_length: Positive | None = None
    """The model's context window in tokens, to show what fits in it"""
    chat_template: bool = False
    """Count whole conversations through each chat template, with tools"""
    group_field: str = ""
    """A field, such as a document id, whose texts are resampled together"""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.weights and not any(self.weights.values()):
            raise ValueError("weights are all 0; give some domain a share")
        if self.volume and self.prices == {}:
            raise ValueError("volume is for the cost, which needs prices")
        if self.chat_template and self.roles:
            raise ValueError("chat_template counts whole conversations, so drop roles")
        return self
