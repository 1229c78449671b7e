"""What the structure study takes."""

import os
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from korlab.study import Count, Percent, Positive, ScaledParameters, Spec, Specs, like
from korlab.tokenization import as_batch


def _integer_type(name: str) -> str:
    try:
        if not name or np.dtype(name.lower()).kind in "iu":
            return name.lower()
    except TypeError:
        pass
    raise ValueError("write an integer type, such as uint16 or int32")


def _files_or_ids(value: Any) -> Any:
    items = value if isinstance(value, list) else []
    if files := [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]:
        if len(files) < len(items):
            raise ValueError("give a list of files or a list of ids, not both in one")
        return files
    return value if isinstance(value, str) else as_batch(value, "token_ids")


class Parameters(ScaledParameters):
    """The parameters of the structure study."""

    judges: ClassVar = False
    tokenizer_specs: ClassVar = ("tokenizers", "tokenizer")
    file_specs: ClassVar = ("corpus", "token_ids")
    text_specs: ClassVar = ("token_ids",)

    tokenizers: Specs = Field(["korlab-128k-v2", "tekken", "openai-community/gpt2"])
    """The tokenizers whose streams to compare on the corpus"""
    corpus: Spec = like("corpus", ["ko-constitution", "ko-bills", "ko-interface"])
    token_ids: Annotated[Spec, AfterValidator(_files_or_ids)] = ""
    """Ids instead of text: files of .bin, .ds, .npy, .pt, .jsonl or .parquet"""
    tokenizer: Spec = ""
    """The tokenizer that token_ids should come from; with it, the run gives a verdict"""
    eos_id: Count | None = None
    """The id that ends a document, by default the tokenizer's; with it, the run gives a verdict"""
    dtype: Annotated[str, AfterValidator(_integer_type)] = ""
    """The type of bare ids in a .bin, .ds or .npy file, such as uint16"""
    vocab_size: Positive | None = None
    """The size of the vocabulary behind token_ids; by default the largest id + 1"""
    ignore_id: int | None = None
    """A padding id to leave out of token_ids"""
    max_duplicate_percent: Percent = 5
    """Fail if a higher percentage of the documents are copies of another"""
    max_missing_end_percent: Percent = 1
    """Fail if a higher percentage of the documents lack the end token"""
    max_document_tokens: Positive = 1_000_000
    """Fail if a longer run of tokens has no end token"""
    max_unknown_percent: Percent = 0.5
    """Fail if a higher percentage of the ids are the unknown token"""
    min_round_trip_percent: Percent = 90
    """Fail if a lower percentage of a sample encodes back to its ids"""

    def gives_verdict(self) -> bool:
        return self.has_tokenizer or self.eos_id is not None

    @property
    def has_tokenizer(self) -> bool:
        return self.tokenizer != ""

    @property
    def has_ids(self) -> bool:
        return self.token_ids != ""

    @model_validator(mode="after")
    def _one_input(self) -> Self:
        if self.has_ids:
            self.refuse_changed(
                (
                    "corpus",
                    "text_field",
                    "domain_field",
                    "normalize",
                    "limit_per_domain",
                    "stop_after",
                ),
                "is for text, and token_ids is given; drop one",
            )
        else:
            self.refuse_changed(
                ("tokenizer", "eos_id", "dtype", "vocab_size", "ignore_id"),
                "is for token_ids, which is not given",
            )
        if not self.gives_verdict():
            self.refuse_changed(
                ("max_duplicate_percent", "max_missing_end_percent", "max_document_tokens"),
                "needs token_ids, with tokenizer or eos_id",
            )
        if self.has_ids and not self.has_tokenizer:
            if self.tokenizers and self.first_changed("tokenizers"):
                raise ValueError(
                    "give either tokenizers and a corpus, or token_ids and its one tokenizer"
                )
            self.refuse_changed(
                ("min_round_trip_percent", "max_unknown_percent"), "needs tokenizer"
            )
        if not self.has_ids and not self.tokenizers:
            raise ValueError("give tokenizers and a corpus, or token_ids")
        return self
