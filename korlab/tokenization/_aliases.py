"""Well-known tokenizers, read from their makers' own packages, and the one that we train."""

import json
import lzma
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from korlab.errors import InputError, refusing, require
from korlab.tokenization._definition import cached, from_ranks
from korlab.tokenization._lexicon import Lexicon, Packaged, llama_tokenizer, tekkenizer

HUB_ALIASES = {"kanana-2": "kakaocorp/kanana-2-30b-a3b-instruct"}


def _ranks(path: Path) -> dict[bytes, int]:
    rows = map(bytes.split, path.read_bytes().splitlines())
    return {b64decode(row[0], validate=True): int(row[1]) for row in rows if row}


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


def _llama(name: str) -> Lexicon:
    folder = require("llama_models", extra="llama", purpose=f"The tokenizer {name}") / name

    def convert() -> str:
        maker = llama_tokenizer(name)
        return from_ranks(
            _ranks(folder / "tokenizer.model"),
            pattern=maker.pat_str if name == "llama3" else maker.O200K_PATTERN,
            specials=maker.special_tokens,
            bos="<|begin_of_text|>",
        )

    pad = "<|finetune_right_pad_id|>" if name == "llama3" else "<|finetune_right_pad|>"
    sources = [folder / "tokenizer.model", folder / "tokenizer.py"]
    return _made(name, Packaged("llama-models", name), sources, convert, pad_token=pad)


def _qwen(name: str) -> Lexicon:
    folder = require("dashscope", extra="qwen", purpose="The tokenizer qwen")
    sources = [folder / "resources/qwen.tiktoken", folder / "tokenizers/qwen_tokenizer.py"]

    def convert() -> str:
        from dashscope.tokenizers.qwen_tokenizer import PAT_STR, SPECIAL_TOKENS

        specials = {token: index for index, token in SPECIAL_TOKENS}
        return from_ranks(_ranks(sources[0]), pattern=PAT_STR, specials=specials, nfc=True)

    return _made(name, Packaged("dashscope", "qwen-7b-chat"), sources, convert)


def _tekken(name: str) -> Lexicon:
    folder = require("mistral_common", purpose="The tokenizer tekken")
    return from_tekken(folder / "data/tekken_240911.json")


def from_tekken(path: Path) -> Lexicon:
    """Read one of Mistral's `tekken.json` files."""

    def convert() -> str:
        with refusing(f"mistral-common does not load {path}", Exception):
            maker = tekkenizer(path)
        first = maker.num_special_tokens
        return from_ranks(
            {maker.id_to_byte_piece(index): index for index in range(first, maker.n_words)},
            pattern=json.loads(path.read_bytes())["config"]["pattern"],
            specials={getattr(t := maker.id_to_piece(i), "value", t): i for i in range(first)},
            bos="<s>",
        )

    reference = Packaged("mistral-common", str(path.absolute()))
    return _made(
        "tekken", reference, [path], convert, bos_token="<s>", eos_token="</s>", pad_token="<pad>"
    )


def from_rank_file(path: Path) -> Lexicon:
    """Read Llama 3's or 4's `tokenizer.model`. It holds no split pattern, so no other will do."""
    ranks: dict[bytes, int] = {}
    with suppress(ValueError, IndexError):
        ranks = _ranks(path)
    if name := {128_000: "llama3", 200_000: "llama4"}.get(len(ranks)):
        folder = require("llama_models", extra="llama", purpose=f"Llama's file {path}")
        if ranks == _ranks(folder / name / "tokenizer.model"):
            return _llama(name)
    raise InputError(
        f"{path} is not a SentencePiece model, nor the tokenizer.model of Llama 3 or 4. Another "
        "tiktoken rank file holds no split pattern; pass that model's tokenizer.json."
    )


def from_tiktoken(spec: str) -> Lexicon:
    import tiktoken

    which = spec.removeprefix("tiktoken:")
    known = ", ".join(tiktoken.list_encoding_names())
    with refusing(
        f"Cannot load {spec}",
        Exception,
        fix=f"tiktoken downloads its encodings, which are: {known}.",
    ):
        encoding = tiktoken.get_encoding(which)
    definition = from_ranks(
        encoding._mergeable_ranks, pattern=encoding._pat_str, specials=encoding._special_tokens
    )
    read_as = "converted, with tiktoken as the reference"
    return Lexicon(spec, definition, spec, maker=Packaged("tiktoken", which), read_as=read_as)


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
