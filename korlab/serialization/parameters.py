"""What the serialization study takes."""

from typing import Any, ClassVar

from pydantic import Field

from korlab.serialization._config import Layout
from korlab.study import Count, Positive, Spec, StudyParameters, like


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
