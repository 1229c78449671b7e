"""The libraries that models run with. Where one is at hand, its ids are the right ones."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from korlab.tokenization._batch import TokenBatch


@dataclass(frozen=True)
class Packaged:
    """A maker's package. `which` is its name for the tokenizer, or the path of Tekken's file."""

    name: str
    which: str
    always: ClassVar[bool] = False  # it encodes only if the conversion differs from it

    def encode(self, texts: list[str]) -> TokenBatch:
        return TokenBatch.from_rows(list(map(_encoder(self.name, self.which), texts)))


@lru_cache(maxsize=4)
def _encoder(package: str, which: str) -> Callable[[str], list[int]]:
    if package == "tiktoken":
        return import_module("tiktoken").get_encoding(which).encode_ordinary
    if package == "dashscope":
        qwen = import_module("dashscope.tokenizers").get_tokenizer(which)
        return lambda text: qwen.encode(unicodedata.normalize("NFC", text), allowed_special=set())
    maker = llama_tokenizer(which) if package == "llama-models" else tekkenizer(Path(which))
    return partial(maker.encode, bos=False, eos=False)


def llama_tokenizer(name: str) -> Any:
    return import_module(f"llama_models.{name}.tokenizer").Tokenizer.get_instance()


def tekkenizer(path: Path) -> Any:
    return import_module("mistral_common.tokens.tokenizers.tekken").Tekkenizer.from_file(path)


@dataclass(frozen=True)
class SentencePiece:
    """A `.model`'s bytes. `ids` renumbers its pieces, for a model that numbers them otherwise.

    It always encodes. No conversion is exact, since ties are broken in other ways, and they
    are too rare for a sample to show.
    """

    model: bytes
    ids: tuple[int, ...]
    name: ClassVar[str] = "sentencepiece"
    always: ClassVar[bool] = True

    def encode(self, texts: list[str]) -> TokenBatch:
        batch = TokenBatch.from_rows(self.processor.encode(texts))
        return replace(batch, ids=self._table[batch.ids])

    def encode_with_offsets(self, texts: list[str]) -> TokenBatch:
        rows = self.processor.encode(texts, out_type="offset_mapping")
        batch = TokenBatch.from_rows([row["ids"] for row in rows])
        spans = np.array([span for row in rows for span in row["offsets"]], np.int64).reshape(-1, 2)
        # Of a character's byte pieces only the last has a span. All of them hold the character.
        for at in np.flatnonzero(spans[:-1, 0] == spans[:-1, 1])[::-1].tolist():
            if self.processor.is_byte(batch.ids.item(at)) and spans[at, 0] == spans[at + 1, 0]:
                spans[at, 1] = spans[at + 1, 1]
        return TokenBatch(self._table[batch.ids], batch.boundaries, spans)

    def round_trip(self, text: str) -> str:
        return self.processor.decode(self.processor.encode(text))

    @cached_property
    def _table(self) -> Any:
        return np.array(self.ids, np.int32)

    @cached_property
    def processor(self) -> Any:
        return import_module("sentencepiece").SentencePieceProcessor(model_proto=self.model)

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self.model, "ids": self.ids}
