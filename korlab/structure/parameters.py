"""What the structure study takes."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from korlab.study import Positive, ScaledParameters, Spec, Specs, like
from korlab.tokenization import as_batch


def _integer_type(name: str) -> str:
    try:
        if not name or np.dtype(name.lower()).kind in "iu":
            return name.lower()
    except TypeError:
        pass
    raise ValueError("write an integer type, such as uint16 or int32")


def _file_or_ids(value: Any) -> Any:
    if isinstance(value, list) and any(isinstance(item, str) for item in value):
        raise ValueError("give one file; join several into one, or run each")
    return value if isinstance(value, str) else as_batch(value, "token_ids")


class Parameters(ScaledParameters):
    """The parameters of the structure study."""

    judges: ClassVar = False
    tokenizer_specs: ClassVar = ("tokenizers",)
    file_specs: ClassVar = ("corpus", "token_ids")

    tokenizers: Specs = Field(["korlab-128k", "tekken", "openai-community/gpt2"])
    """The tokenizers whose streams to compare on the corpus"""
    corpus: Spec = like("corpus", ["ko-constitution", "ko-bills", "ko-interface"])
    token_ids: Annotated[Spec, AfterValidator(_file_or_ids)] = ""
    """Ids instead of text: .npy, .pt, raw .bin, or .jsonl or .parquet with input_ids"""
    dtype: Annotated[str, AfterValidator(_integer_type)] = ""
    """The type of a raw .bin file, such as uint16"""
    vocab_size: Positive | None = None
    """The vocabulary behind token_ids; by default the largest id + 1"""
    ignore_id: int | None = None
    """A padding id to leave out of token_ids"""

    @property
    def has_ids(self) -> bool:
        return not isinstance(self.token_ids, str) or bool(self.token_ids)

    @model_validator(mode="after")
    def _one_input(self) -> Self:
        for_text = (
            "corpus",
            "text_field",
            "domain_field",
            "normalize",
            "limit_per_domain",
            "stop_after",
        )
        if self.has_ids and (name := self.first_changed(*for_text)):
            raise ValueError(f"{name} is for text, and token_ids is given; drop one")
        if self.has_ids and self.tokenizers and self.first_changed("tokenizers"):
            raise ValueError("give either tokenizers and a corpus, or token_ids")
        if not self.has_ids and (name := self.first_changed("dtype", "vocab_size", "ignore_id")):
            raise ValueError(f"{name} is for token_ids, which is not given")
        if not self.has_ids and not self.tokenizers:
            raise ValueError("give tokenizers and a corpus, or token_ids")
        return self
