"""Which files of a model's folder are rewritten, which are copied, and which are left out."""

import json
import re
from glob import escape, glob
from pathlib import Path
from typing import Any

from korlab.errors import InputError, refusing

# The files that hold or list the weights, in the order in which transformers looks for them.
_ENTRIES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
# Those of these files that transformers does not read are copies, with the old vocabulary.
_WEIGHTS = re.compile(
    r"""
    (model|pytorch_model|consolidated|optimizer) [^/]* \.(safetensors|bin|pt|pth) [^/]*
    | .* \.(h5|keras|msgpack|ot|onnx|ort|gguf|ggml|tflite|ckpt|nemo|mlpackage) ([._/-].*)?
    | (onnx|openvino|coreml|original|checkpoint-\d+) / .*
    | openvino_.* | params\.json
    """,
    re.VERBOSE,
)
_TOKENIZER = re.compile(
    r"""
    (tokenizer|tokenizer_config|special_tokens_map|added_tokens|tekken|unigram) \.json
    | vocab\.(txt|json) | merges\.txt | bpe\.codes | [^/]* \.(model|model\.v\d+|spm|tiktoken)
    | chat_template\.(json|jinja) | additional_chat_templates/.*
    | (korlab_training|longest_tokens|old_to_new)\.json | new_tokens\.jsonl
    """,
    re.VERBOSE,
)
_SETTINGS = re.compile(r"(\w+_)?config\.json|modules\.json")


class ModelFiles:
    """A model's files, by their path from `folder`. Only the needed ones are downloaded.

    `weights` are those that transformers reads, `left_out` their copies in other formats, and
    `kept` all others but the tokenizer's. `settings` is what those such as `config.json` hold.
    """

    def __init__(self, spec: str) -> None:
        self.name, self.folder = spec, Path(spec).expanduser()
        self.local = self.folder.is_dir()
        names = _listing(self.folder) if self.local else self._download("*.index.json")
        if "adapter_config.json" in names:
            raise InputError(
                f"{spec} is a PEFT adapter. Merge it with merge_and_unload(), and pass the result."
            )
        entry = next((name for name in _ENTRIES if name in names), "")
        self.sharded = entry.endswith(".json")
        self.weights = [entry]
        if self.sharded:
            self.weights = sorted(set(self._read(entry).get("weight_map", {}).values()))
        if not {"config.json", *self.weights} <= set(names):
            raise InputError(
                f"{spec} lacks config.json or some of its weights. Pass a whole model, as "
                "save_pretrained or a recent sentence-transformers writes it."
            )
        others = [name for name in names if name not in (entry, *self.weights)]
        self.left_out = list(filter(_WEIGHTS.fullmatch, others))
        self.kept = [n for n in others if n not in self.left_out and not _TOKENIZER.fullmatch(n)]
        if not self.local:
            self._download(*map(escape, self.weights + self.kept))
        self.settings = {name: self._read(name) for name in filter(_SETTINGS.fullmatch, self.kept)}

    def _read(self, name: str) -> Any:
        """Return what a JSON file holds."""
        with refusing(f"{name} of {self.name} is broken", ValueError):
            return json.loads((self.folder / name).read_bytes())

    def _download(self, *patterns: str) -> list[str]:
        """Fetch some files from the hub, and return the names of all that it has."""
        from huggingface_hub import get_cached_repo_tree, snapshot_download

        repository, _, revision = self.name.partition("@")
        with refusing(f"Cannot load the model {self.name}, which is no folder", Exception):
            self.folder = Path(
                snapshot_download(
                    repository, revision=revision or None, allow_patterns=["config.json", *patterns]
                )
            )
            tree = get_cached_repo_tree(repository, revision=self.folder.name)
        return [file.path for file in tree]


def refuse_leftovers(target: Path, draft: Path) -> None:
    """Refuse a folder with files that would be read as part of the new model, and are not."""
    for name in sorted(set(_listing(target)) - set(_listing(draft))):
        if name in _ENTRIES or _TOKENIZER.fullmatch(name) or _SETTINGS.fullmatch(name):
            raise InputError(
                f"{target / name} belongs to another model or tokenizer, and would be read with "
                "this one. Move it, or choose another output_dir."
            )


def _listing(folder: Path) -> list[str]:
    """Return the files at any depth, through links, except those in hidden folders like .git."""
    names = glob("**", root_dir=folder, recursive=True) + glob(".*", root_dir=folder)  # noqa: PTH207
    return sorted(Path(name).as_posix() for name in names if (folder / name).is_file())
