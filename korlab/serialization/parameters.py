"""What a serializer and the serialization study take."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from korlab.errors import InputError, explain
from korlab.study import ANY_CASE, Count, Positive, Spec, StudyParameters, like


class Layout(BaseModel):
    """The fields that `SerializerConfig` and the study's parameters share."""

    model_config = ConfigDict(use_attribute_docstrings=True, frozen=True)

    chunk_tokens: int = Field(512, ge=3)
    """Tokens in a chunk of the document (the state), CLS and SEP included"""
    max_chunks: Positive = 512
    """Chunks to keep; the rest of the document is dropped and counted"""
    max_question_tokens: Positive = 1024
    """A question's text is cut at this less 4 tokens, but not under 16"""
    max_option_tokens: Positive = 48
    """An option's text keeps at most this many tokens"""
    option_shared_positions: bool = True
    """Start every option at the same position"""
    early_state_tokens: Count = 512
    """Tokens in the excerpt of the document that goes beside each question"""
    state_retrieval: bool = True
    """Choose the excerpt of a longer document by BM25 against the question"""
    retrieval_query: Annotated[Literal["all", "question"], ANY_CASE] = "question"
    """What retrieval matches: question, or all for the options too"""
    retrieval_pieces: Annotated[Literal["sentences", "fixed"], ANY_CASE] = "sentences"
    """Split the document at sentences, or fixed if trained that way"""
    retrieval_piece_tokens: Positive = 64
    """The most tokens in a piece that retrieval can choose"""
    retrieval_lead_tokens: Count = 64
    """Tokens from the document's beginning that retrieval always keeps"""
    keep_whitespace: bool = True
    """Keep the space between sentences; false is for models trained without it"""
    max_positions: Positive | None = None
    """Positions that the model has; by default the tokenizer's own limit"""


class SerializerConfig(Layout):
    """How a `Serializer` lays requests out. Pass the fields by keyword.

    They are the serialization study's parameters from `chunk_tokens` to `max_positions`.
    """

    model_config = ConfigDict(extra="forbid")

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(f"Bad SerializerConfig, {explain(error)}.") from None


class Parameters(StudyParameters, Layout):
    """The parameters of the serialization study."""

    holds_data: ClassVar = "request"
    tokenizer_specs: ClassVar = ("model", "tokenizer")
    file_specs: ClassVar = ("request",)
    text_specs: ClassVar = ("request",)
    writes: ClassVar = ("encoded.jsonl", "serializer/tokenizer.json", "serializer/serializer.json")

    model: Spec = "answerdotai/ModernBERT-base"
    """The encoder: a hub id or a folder"""
    request: Any = ""
    """A JSON file, or JSONL of many requests or rows; by default an example"""
    tokenizer: Spec = ""
    """The tokenizer, if it is not the model's own"""
    prove: bool = True
    """Run the model; false only encodes, and needs no torch"""
    permutations: Positive = 2
    """How many other orders of the options to try"""
    proof_questions: Positive = 4
    """How many of the first questions to run the model on"""
    squad_options: int = Field(0, ge=0, le=255)
    """Options per SQuAD question, from its article's answers; 0 asks yes or no"""
    encoding: str = like("encoding", "utf-8-sig")
    seed: Count = like("seed", 0)
