"""The tokenizer of a GGUF file, llama.cpp's format. Only byte-level BPE is read or written."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

from korlab.errors import InputError, refusing, require
from korlab.tokenization._backend import merges_of
from korlab.tokenization._convert import added_token, byte_level_definition, dump
from korlab.tokenization._lexicon import Lexicon, named_tokens
from korlab.tokenization._splits import SPLITS, NamedSplit

_KEY = "tokenizer.ggml."
_NORMAL, _CONTROL, _USER_DEFINED, _UNUSED = 1, 3, 4, 5
# Each role's name in the file, where "seperator" is spelled so.
_ROLES = {
    "bos": "bos",
    "eos": "eos",
    "pad": "padding",
    "unk": "unknown",
    "sep": "seperator",
    "mask": "mask",
}
# Other names that llama.cpp gives to the same splits.
_SAME_AS = {"llama3": "llama-bpe", "llama-v3": "llama-bpe", "llama4": "gpt-4o"}


def read_gguf(path: Path, name: str, source: str) -> Lexicon:
    fields = _fields(path)
    kind, split_name = fields.get(f"{_KEY}model"), fields.get(f"{_KEY}pre", "default")
    if kind != "gpt2":
        raise InputError(
            f"{source} holds a tokenizer of the kind {kind!r}, and only byte-level BPE ('gpt2') "
            "is read from GGUF. Pass the model's own tokenizer files."
        )
    by_name = {split.llama_cpp: split for split in SPLITS.values()}
    split = by_name.get(_SAME_AS.get(split_name, split_name))
    if not split:
        raise InputError(
            f"{source} names the split {split_name!r}, whose pattern is not in the file. korlab "
            f"knows {', '.join(by_name)}. Pass the model's tokenizer.json."
        )
    tokens = fields[f"{_KEY}tokens"]
    kinds = fields.get(f"{_KEY}token_type") or [_NORMAL] * len(tokens)
    ids = {role: fields.get(f"{_KEY}{key}_token_id") for role, key in _ROLES.items()}
    config = {f"{role}_token": tokens[i] for role, i in ids.items() if i is not None}
    adds_bos = fields.get(f"{_KEY}add_bos_token", split.whole_words)  # as in llama.cpp
    ends = (ids["bos"], ids["eos"])
    definition = byte_level_definition(
        {token: i for i, token in enumerate(tokens) if kinds[i] != _UNUSED},
        merges_of({"merges": fields.get(f"{_KEY}merges", [])}),
        pattern=split.pattern,
        specials={t: i for i, t in enumerate(tokens) if kinds[i] == _CONTROL or i in ends},
        bos=config.get("bos_token") if adds_bos else None,
        eos=config.get("eos_token") if fields.get(f"{_KEY}add_eos_token") else None,
        ignore_merges=split.whole_words,
    )
    if added := [i for i, kind in enumerate(kinds) if kind == _USER_DEFINED]:
        data = json.loads(definition)
        data["added_tokens"] += [added_token(tokens[i], i, special=False) for i in added]
        definition = dump(data)
    if template := fields.get("tokenizer.chat_template"):
        config["chat_template"] = template
    files = {"tokenizer_config.json": json.dumps(config)}
    read_as = f"a GGUF's vocabulary, with the split {split_name} and no normalizer"
    return Lexicon(name, definition, source, files=files, read_as=read_as)


def _library() -> Any:
    require("gguf", extra="gguf", purpose="A .gguf file")
    return import_module("gguf")


def _fields(path: Path) -> dict[str, Any]:
    gguf = _library()
    with refusing(f"{path} is no GGUF file, or is cut short", ValueError, IndexError, KeyError):
        fields = gguf.GGUFReader(path).fields
        return {key: fields[key].contents() for key in fields if key.startswith("tokenizer.")}


def write_gguf(
    lexicon: Lexicon, config: dict[str, Any], split: NamedSplit, template: str | None, path: Path
) -> None:
    """Write a file that holds only the vocabulary. `config` names the special tokens' roles."""
    tokens = lexicon.backend.spellings.to_pylist()
    kinds = dict.fromkeys(lexicon.free_ids, _UNUSED)
    kinds |= dict.fromkeys(lexicon.added_tokens, _USER_DEFINED)
    kinds |= dict.fromkeys(lexicon.special_tokens, _CONTROL)
    writer = _library().GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(split.llama_cpp)
    writer.add_token_list([token or f"[PAD{i}]" for i, token in enumerate(tokens)])
    writer.add_token_types([kinds.get(i, _NORMAL) for i in range(len(tokens))])
    writer.add_token_merges(list(map(" ".join, merges_of(json.loads(lexicon.definition)["model"]))))
    ids, named = dict(lexicon.special_ids), named_tokens(config)
    # llama.cpp frames a text only with these two roles, so an encoder's CLS and SEP take them.
    before, after = lexicon.frame
    framing = {"bos": before[:1], "eos": after[-1:]}
    writer.add_add_bos_token(bool(before))
    writer.add_add_eos_token(bool(after))
    for role, key in _ROLES.items():
        name = named.get(f"{role}_token")
        if name and (index := lexicon.id_of(name)) is not None:
            ids[role] = index
        if framing.get(role):
            ids[role] = framing[role][0]
        if role in ids:
            writer.add_uint32(f"{_KEY}{key}_token_id", ids[role])
    if template:
        writer.add_chat_template(template)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
