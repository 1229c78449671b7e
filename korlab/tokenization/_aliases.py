"""Well-known tokenizers, read from their makers' own packages, and the one that we train."""

import json
import lzma
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib import import_module, metadata
from pathlib import Path
from typing import Any
from unicodedata import normalize

from korlab.errors import InputError, refusing, require
from korlab.tokenization._batch import TokenBatch
from korlab.tokenization._definition import cached, from_ranks
from korlab.tokenization._lexicon import Lexicon

HUB_ALIASES = {"kanana-2": "kakaocorp/kanana-2-30b-a3b-instruct"}


@dataclass
class Packaged:
    """A maker's package. `which` is its name for the tokenizer, or the path of Tekken's file."""

    name: str
    which: str

    @cached_property
    def tokenizer(self) -> Any:
        """The package's own object, which takes seconds to import and load."""
        match self.name:
            case "tiktoken":
                return import_module("tiktoken").get_encoding(self.which)
            case "dashscope":
                return import_module("dashscope.tokenizers").get_tokenizer(self.which)
            case "llama-models":
                llama = import_module(f"llama_models.{self.which}.tokenizer")
                return llama.Tokenizer.get_instance()
        tekken = import_module("mistral_common.tokens.tokenizers.tekken")
        with refusing(f"mistral-common does not load {self.which}", Exception):
            return tekken.Tekkenizer.from_file(self.which)

    def encode(self, texts: list[str]) -> TokenBatch:
        own = self.tokenizer
        if self.name == "tiktoken":
            rows = list(map(own.encode_ordinary, texts))
        elif self.name == "dashscope":
            rows = [own.encode(normalize("NFC", text), allowed_special=set()) for text in texts]
        else:
            rows = [own.encode(text, bos=False, eos=False) for text in texts]
        return TokenBatch.from_rows(rows)

    def __getstate__(self) -> dict[str, Any]:
        return asdict(self)


def _made(
    name: str, maker: Packaged, sources: list[Path], convert: Callable[[], str], **roles: str
) -> Lexicon:
    return Lexicon(
        name,
        cached([*sources, Path(__file__)], convert),
        name,
        f"{maker.name} {metadata.version(maker.name)}",
        {"tokenizer_config.json": json.dumps(roles)},
        maker=maker,
        read_as=f"converted from {sources[0].name}, with {maker.name} as the reference",
    )


def _from_encoding(encoding: Any, **options: Any) -> str:
    """Convert a `tiktoken.Encoding`, as Llama's and Qwen's packages have one inside."""
    ranks, specials = encoding._mergeable_ranks, encoding._special_tokens
    return from_ranks(ranks, pattern=encoding._pat_str, specials=specials, **options)


def _llama(name: str) -> Lexicon:
    folder = require("llama_models", extra="llama", purpose=f"The tokenizer {name}") / name
    maker = Packaged("llama-models", name)
    return _made(
        name,
        maker,
        [folder / "tokenizer.model", folder / "tokenizer.py"],
        lambda: _from_encoding(maker.tokenizer.model, bos="<|begin_of_text|>"),
        pad_token="<|finetune_right_pad_id|>" if name == "llama3" else "<|finetune_right_pad|>",
    )


def _qwen(name: str) -> Lexicon:
    folder = require("dashscope", extra="qwen", purpose="The tokenizer qwen")
    maker = Packaged("dashscope", "qwen-7b-chat")
    sources = [folder / "resources/qwen.tiktoken", folder / "tokenizers/qwen_tokenizer.py"]
    return _made(name, maker, sources, lambda: _from_encoding(maker.tokenizer._tokenizer, nfc=True))


def _tekken(name: str) -> Lexicon:
    folder = require("mistral_common", purpose="The tokenizer tekken")
    return from_tekken(folder / "data/tekken_240911.json")


def from_tekken(path: Path) -> Lexicon:
    """Read one of Mistral's `tekken.json` files."""
    maker = Packaged("mistral-common", str(path.absolute()))

    def convert() -> str:
        own = maker.tokenizer
        first = own.num_special_tokens
        return from_ranks(
            {token: first + rank for token, rank in own._model._mergeable_ranks.items()},
            pattern=own._model._pat_str,
            specials={getattr(t := own.id_to_piece(i), "value", t): i for i in range(first)},
            bos="<s>",
        )

    return _made(
        "tekken", maker, [path], convert, bos_token="<s>", eos_token="</s>", pad_token="<pad>"
    )


def from_rank_file(path: Path) -> Lexicon:
    """Read Llama 3's or 4's `tokenizer.model`. It holds no split pattern, so no other will do."""
    fields = path.read_bytes().split()  # a token and its rank on each line
    if name := {128_000: "llama3", 200_000: "llama4"}.get(len(fields) // 2):
        folder = require("llama_models", extra="llama", purpose=f"Llama's file {path}")
        if fields == (folder / name / "tokenizer.model").read_bytes().split():
            return _llama(name)
    raise InputError(
        f"{path} is not a SentencePiece model, nor the tokenizer.model of Llama 3 or 4. Another "
        "tiktoken rank file holds no split pattern; pass that model's tokenizer.json."
    )


def from_tiktoken(spec: str) -> Lexicon:
    import tiktoken

    maker = Packaged("tiktoken", spec.removeprefix("tiktoken:"))
    known = ", ".join(tiktoken.list_encoding_names())
    fix = f"tiktoken downloads its encodings, which are: {known}."
    with refusing(f"Cannot load {spec}", Exception, fix=fix):
        definition = _from_encoding(maker.tokenizer)
    read_as = "converted, with tiktoken as the reference"
    return Lexicon(spec, definition, spec, maker=maker, read_as=read_as)


def _shipped(name: str) -> Lexicon:
    packed = (Path(__file__).parent / name).glob("*.xz")
    files = {path.stem: lzma.decompress(path.read_bytes()).decode() for path in sorted(packed)}
    return Lexicon(name, files.pop("tokenizer.json"), name, files=files, read_as="as shipped")


ALIASES: dict[str, Callable[[str], Lexicon]] = {
    "korlab-128k": _shipped,
    "korlab-128k-v2": _shipped,
    "llama3": _llama,
    "llama4": _llama,
    "qwen": _qwen,
    "tekken": _tekken,
}
