"""What the training study takes."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from korlab.study import CorpusParameters, Count, Positive, Spec, Specs, like, listed, structured

MAX_VOCAB_SIZE = 1_000_000  # a token needs a code point of its own while it trains


class Parameters(CorpusParameters):
    """The parameters of the training study."""

    judges: ClassVar = False
    tokenizer_specs: ClassVar = ("base", "baselines")
    file_specs: ClassVar = ("corpus", "exclude")
    writes: ClassVar = ("tokenizer/tokenizer.json", "tokenizer/tokenizer_config.json")

    corpus: Spec = like(
        "corpus", ["ko-constitution", "ko-bills", "ko-interface", "ko-commands", "en-interface"]
    )
    vocab_size: int = Field(4000, ge=259, le=MAX_VOCAB_SIZE)
    """Entries of a new tokenizer, special tokens included"""
    multiword_percent: float = Field(25, ge=0, lt=100)
    """The share of those entries that may cross spaces; 0 keeps words apart"""
    alphabets: Annotated[list[Literal["hangul", "cyrillic"]], BeforeValidator(listed)] = Field([])
    """Letters that get a token even if the corpus lacks them: hangul, cyrillic"""
    reserved_tokens: Count = 0
    """Spare special tokens, beside those for begin, end and padding"""
    base: Spec = ""
    """A BPE tokenizer to extend, instead of training a new one"""
    new_tokens: int = Field(2000, ge=1, le=MAX_VOCAB_SIZE // 2)
    """Tokens to add to the base"""
    exclude: Specs = Field([])
    """Evaluation corpora; training text that copies or overlaps them is dropped"""
    weights: Annotated[
        dict[str, Annotated[float, Field(ge=0, le=100)]], BeforeValidator(structured)
    ] = Field({})
    """How much a domain's texts count, as in {chat: 2, news: 0.5}; by default 1"""
    holdout_percent: float = Field(10, ge=0, lt=100)
    """The share of texts kept out of training, on which gains are measured"""
    min_documents: Positive = 5
    """Different texts in which a multi-word or added token must occur"""
    baselines: Specs = Field(["tekken"])
    """Other tokenizers to measure on the held-out texts"""
    hidden_size: Positive = 2048
    """The model's width, to price the vocabulary in embedding parameters"""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if not self.base and self.vocab_size < 259 + self.reserved_tokens:
            raise ValueError("vocab_size must hold 256 bytes and all the special tokens")
        # A parameter of the other mode would be ignored without a word.
        for_new = ("vocab_size", "multiword_percent", "alphabets", "reserved_tokens")
        if self.base and (name := self.first_changed(*for_new)):
            raise ValueError(f"{name} is for a new tokenizer; with a base, set new_tokens")
        if not self.base and self.first_changed("new_tokens"):
            raise ValueError("new_tokens needs a base to extend; for a new one, set vocab_size")
        return self
