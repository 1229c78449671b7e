"""A model as its files hold it, which can be written again with another vocabulary.

`save_pretrained` would keep only the weights that one class loads, under that class's names. So
the stored tensors are copied one by one. The class is built without weights, only to learn which
tensors have a row per token: those that grow when the vocabulary does.
"""

import json
import re
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming, rename_source_key

from korlab.adaptation._change import Change, Settings, edited, resized
from korlab.adaptation._files import SETTINGS, ModelFiles
from korlab.errors import InputError, first_line
from korlab.study import load_config

# Settings, as `name=value`, of the models whose ids are more than rows of one vocabulary: they
# have a second one, or ranges of ids for images, sound or time, or they hash ids or take the
# highest for the end of the text.
_REFUSED = re.compile(
    r"""
    (share_encoder_decoder_embeddings=False | model_type=(fsmt|whisper|clip|clipseg|groupvit)$
    | (vocab|token)_offset=[1-9] | vocabulary_map=\{ | ngram_vocab_size\w*=[1-9]
    | (additional|unpadded|audio|codebook|t2u)_vocab_size=[1-9]
    | (forced_decoder_ids|force_words_ids)=\[\[ | sequence_bias=\{ )
    """,
    re.VERBOSE,
)
Tensors = dict[str, Any]


class Stored:
    """`shards` has the tensors of each file, mapped from disk, and `rows` the vocabulary size."""

    def __init__(self, files: ModelFiles) -> None:
        self.files, self.config = files, load_config(str(files.folder))
        self.rows = getattr(self.config.get_text_config(decoder=True), "vocab_size", 0)
        self._check_settings()
        self._net = _skeleton(self.config, self.rows, self.rows)
        self._weights = self._net.state_dict()
        self._grown = _skeleton(self.config, self.rows, self.rows + 1).state_dict()
        conversions = get_model_conversion_mapping(self._net)
        self._renamings = [item for item in conversions if isinstance(item, WeightRenaming)]
        self.shards = {name: _read(files.folder / name) for name in files.weights}
        self._axes = {}
        for shard in self.shards.values():
            for key, tensor in shard.items():
                if tensor.is_floating_point() and tensor.sum().isnan() and tensor.isnan().any():
                    raise InputError(
                        f"{files.name} has NaN in the weight {key}. Use an earlier checkpoint, or "
                        "train it again at a lower learning rate."
                    )
                if (axis := self._token_axis(key, tensor)) is not None:
                    self._axes[key], self.dtype = axis, tensor.dtype
        if not self._axes:
            raise InputError(f"{files.name} has no embedding matrix. Pass a model that reads text.")

    def write(
        self, folder: Path, change: Change, learned: Tensors | None = None, untied: bool = False
    ) -> None:
        """Write everything but the tokenizer.

        `learned` are weights of a loaded model, named as it would save them. They take the place
        of the stored ones, in the stored type. With `untied`, the output matrix is one of them.
        """
        self.check(change)

        def edit(name: str, value: Any) -> Any:
            if untied and name == "tie_word_embeddings":
                return False
            return change.setting(name, value)

        for name in self.files.kept:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.files.folder / name, folder / name)
            if SETTINGS.fullmatch(name) and isinstance(before := self.files.read(name), dict):
                defaults = self.config.to_dict() if name == "config.json" else {}
                if (after := edited(before, defaults, edit)) != before:
                    _write_json(folder / name, after)
        self._write_weights(folder, change, learned or {})

    def check(self, change: Change) -> None:
        """Refuse to move the padding token if positions count from its id, as RoBERTa's do."""
        for name, module in self._net.named_modules():
            pad = getattr(module, "padding_idx", None)
            if (
                "position" in name
                and pad is not None
                and change.setting("pad_token_id", pad) != pad
            ):
                raise InputError(
                    f"{self.files.name} counts positions from its padding id, {pad}, so the new "
                    "tokenizer must keep that id."
                )

    def _write_weights(self, folder: Path, change: Change, learned: Tensors) -> None:
        by_name = {self._loaded_as(key): tensor for key, tensor in learned.items()}
        names = {self._loaded_as(key) for shard in self.shards.values() for key in shard}
        # A weight that is tied to a stored one shares its memory, and needs no place of its own.
        placed = {by_name[name].data_ptr() for name in names & by_name.keys()}
        added = {key: t.to(self.dtype) for key, t in learned.items() if t.data_ptr() not in placed}
        places, size = {}, 0
        for source, shard in self.shards.items():
            file = re.sub(r"^pytorch_(.*)\.bin$", r"\1.safetensors", source)
            tensors, added = added, {}
            for key, tensor in shard.items():
                if (name := self._loaded_as(key)) in by_name:
                    tensors[key] = by_name[name].to(tensor.dtype)
                elif (axis := self._axes.get(key)) is not None:
                    tensors[key] = change.moved(tensor.movedim(axis, 0)).movedim(0, axis)
                else:
                    tensors[key] = tensor
            # The format takes no two tensors that share memory.
            tensors = {key: tensor.contiguous().clone() for key, tensor in tensors.items()}
            save_file(tensors, folder / file, {"format": "pt"})
            places |= dict.fromkeys(tensors, file)
            size += sum(tensor.nbytes for tensor in tensors.values())
        if self.files.sharded:
            index = {"metadata": {"total_size": size}, "weight_map": places}
            _write_json(folder / "model.safetensors.index.json", index)

    def _loaded_as(self, key: str) -> str:
        """Return the name that the model's class has for a stored tensor."""
        prefix = self._net.base_model_prefix
        if key in self._weights:
            return key
        return rename_source_key(key, self._renamings, [], prefix, self._weights)[0]

    def _token_axis(self, key: str, tensor: Any) -> int | None:
        """Return the axis along which a stored tensor is indexed by token, if it is."""
        name = self._loaded_as(key)
        if name in self._weights:
            sizes = zip(self._weights[name].shape, self._grown[name].shape, strict=True)
            axes = [axis for axis, (before, after) in enumerate(sizes) if before != after]
            certain = tensor.shape == self._weights[name].shape
        else:  # such as another task's head: only its shape tells, unless a layer is as wide
            axes = [axis for axis, size in enumerate(tensor.shape) if size == self.rows]
            if not axes or key.endswith("position_ids"):
                return None
            certain = all(self.rows not in other.shape for other in self._grown.values())
        if not axes:
            return None
        if (
            not certain
            or [tensor.shape[a] for a in axes] != [self.rows]
            or not tensor.is_floating_point()
        ):
            raise InputError(
                f"{self.files.name} has a vocab_size of {self.rows:,}, and korlab cannot tell "
                f"which part of {key}, of the shape {list(tensor.shape)}, belongs to which token."
            )
        return axes[0]

    def _check_settings(self) -> None:
        settings = self.config.to_dict()
        if "generation_config.json" in self.files.kept:
            settings["generation"] = self.files.read("generation_config.json")
        for name, value in _flattened(settings):
            if re.search("quantization(_config)?$", name) and value:
                raise InputError(
                    f"{self.files.name} is quantized. Change the tokenizer of the model that it "
                    "was made from, and quantize that."
                )
            other_size = re.search(r"(coder[._]vocab_size|vocab_size_per_layer_input)$", name)
            if (other_size and value not in (None, self.rows)) or _REFUSED.search(
                f"{name}={value}"
            ):
                raise InputError(
                    f"korlab cannot change the tokenizer of {self.files.name}. By its {name}, its "
                    "ids are more than rows of one vocabulary."
                )


def _flattened(settings: Settings, prefix: str = "") -> Any:
    for name, value in settings.items():
        yield f"{prefix}{name}", value
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")


def _skeleton(config: Any, rows: int, size: int) -> Any:
    """Return the model with a vocabulary of `size` in place of `rows`, and no weights."""
    settings = edited(config.to_dict(), {}, partial(resized, rows=rows, size=size))
    own_class = getattr(transformers, (config.architectures or ["?"])[0], None)
    with torch.device("meta"):
        return (own_class or transformers.AutoModel.from_config)(config.from_dict(settings))


def _read(path: Path) -> Tensors:
    try:
        if path.suffix == ".bin":
            return torch.load(path, map_location="cpu", weights_only=True)
        return load_file(path)
    except Exception as error:
        raise InputError(f"Cannot read the weights in {path}: {first_line(error)}.") from None


def _write_json(path: Path, content: Settings) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n")
