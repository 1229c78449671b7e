"""What the alignment study takes."""

from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from korlab.study import Count, Positive, Spec, StudyParameters, Texts, like


class Parameters(StudyParameters):
    """The parameters of the alignment study."""

    judges: ClassVar = False
    holds_data: ClassVar = "rows"
    tokenizer_specs: ClassVar = ("source", "encoder", "model")
    file_specs: ClassVar = ("rows",)
    text_specs: ClassVar = ("rows",)
    writes: ClassVar = ("windows.parquet",)

    source: Spec = "auto"
    """The LLM's tokenizer, or empty for plain NER; auto is qwen, but not for ids"""
    encoder: Spec = "FacebookAI/xlm-roberta-base"
    """The tokenizer of the encoder that will tag them"""
    rows: Any = ""
    """A JSONL, Parquet or CoNLL file, an export of labels or klue:FOLDER; by default examples"""
    model: Spec = "auto"
    """A token classifier to try on the first rows; auto is for built-in rows only"""
    max_len: Positive = 512
    """Tokens in a model input, query and special tokens included"""
    stride: Count = 128
    """Tokens that neighbouring windows share"""
    synth_weight: float = Field(1, ge=0)
    """The training weight of rows whose variant starts with synthetic"""
    include_synth: bool = True
    """Keep rows whose variant starts with synthetic"""
    include_corrected: bool = True
    """Keep rows whose variant is corrected"""
    entity_types: Texts = Field([])
    """The order in which named span labels are numbered; by default alphabetical"""
    label_names: Texts = Field([])
    """The names of tags that the rows give as numbers, in order"""
    text_field: str = ""
    """The field that holds a row's text, if it has another name than text"""
    label_field: str | int = ""
    """The field that holds the labels, or a CoNLL column's number, if several could"""
    experiment: bool = False
    """Compare a small tagger that reads the encoder's own tokens with one that reads the LLM's"""
    encoding: str = like("encoding", "utf-8-sig")
    seed: Count = like("seed", 0)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.experiment and self.source in ("", None):
            raise ValueError("the experiment compares with an LLM's tokens, so it needs a source")
        return self
