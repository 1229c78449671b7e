"""What the adaptation study takes."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from korlab.study import ANY_CASE, CorpusParameters, Count, Positive, Spec, Texts, like


class Parameters(CorpusParameters):
    """The parameters of the adaptation study."""

    tokenizer_specs: ClassVar = ("model", "tokenizer")
    file_specs: ClassVar = ("corpus", "evaluate", "replay")
    text_specs: ClassVar = (*file_specs, "prompts")
    writes: ClassVar = ("model/config.json", "model/tokenizer.json", "model/model.safetensors")

    model: Spec = "google-bert/bert-base-multilingual-cased"
    """A hub id or a folder"""
    tokenizer: Spec = ""
    """The tokenizer to give it; by default its own, extended on the corpus"""
    corpus: Spec = like("corpus", "ko-commands")
    evaluate: Spec = "en-interface"
    """Other text to measure, such as the old languages"""
    replay: Spec = "en-interface"
    """Text of the old languages to mix into the learning"""
    replay_percent: float = Field(25, gt=0, lt=100)
    """The share of replay in what the model learns from"""
    new_tokens: int = Field(500, ge=1, le=500_000)
    """Tokens to add, if no tokenizer is given; the default grows as in training"""
    characters_only: bool | None = None
    """Add only the characters that it lacks; by default so for an encoder"""
    min_documents: Positive = 5
    """Different texts in which an added token must occur"""
    init: Annotated[Literal["auto", "fitted", "mean", "random"], ANY_CASE] = "auto"
    """How new rows start: fitted, mean or random; auto is fitted where it can be"""
    fit_tokens: Positive = 8000
    """Tokens that the model reads for init fitted"""
    steps: Count = 0
    """Steps of warm-up"""
    whole_model: bool = False
    """Warm up the model's layers too, not only the new rows"""
    replay_replies: Count | None = None
    """A chat model's own replies that whole_model learns from; by default one per two sequences"""
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    """By default 0.004 for new input rows, or 0.00005 for whole_model"""
    batch_size: Positive = 4
    """Sequences in a step, on each device"""
    sequence_length: int = Field(128, ge=8)
    """Tokens in a sequence that the model learns from"""
    shuffle_texts: bool = False
    """Fill each sequence with texts in random order, not in sorted order"""
    learn_ends: bool = False
    """Put the end token between texts, and learn to predict it"""
    checkpoint_dir: str = ""
    """Where a stopped run keeps its state; by default korlab's cache"""
    holdout_percent: float = Field(10, gt=0, lt=100)
    """The share of the corpus that is kept for measuring"""
    scored_kib: float = Field(8, ge=0)
    """KiB of whole texts to score in each domain, and 20 texts at least; 0 is all"""
    context_length: int = Field(512, ge=8)
    """The most tokens that a model sees at once while it is scored"""
    prompts: Texts = Field([])
    """Your own prompts for both models, besides those from the domains"""
    replies: Count = 20
    """Prompts from each domain that both models reply to; 0 leaves their writing unjudged"""
    reply_bytes: int = Field(64, ge=16, le=4096)
    """The UTF-8 bytes at which a reply is cut off"""
    max_regression_percent: float = Field(2, ge=0)
    """Fail if any domain's bits per byte rise by more"""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.tokenizer:
            extending = ["new_tokens", "min_documents"]
            if self.characters_only:
                extending.append("characters_only")
            self.refuse_changed(extending, "is for extending the model's own tokenizer; drop one")
        if not self.steps:
            self.refuse_changed(("whole_model", "learning_rate"), "is for the warm-up; set steps")
        if self.replay_replies and not self.whole_model:
            raise ValueError("replay_replies is for warming up the layers; set whole_model")
        return self
