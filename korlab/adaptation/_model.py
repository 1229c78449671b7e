"""A transformers model in memory, which the study scores, changes and trains."""

import copy
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from transformers.core_model_loading import revert_weight_conversion

from korlab.adaptation._change import TokenizerChange
from korlab.adaptation._files import ModelFiles
from korlab.adaptation._stored import Stored, token_axes
from korlab.errors import InputError
from korlab.study import load_config, load_model, model_name
from korlab.tokenization import positions_of


class Model:
    """A model in float32, beside the files that it was read from. `dtype` is their type."""

    def __init__(self, spec: Any) -> None:
        self.name, self.source = model_name(spec), spec
        if not isinstance(spec, str):
            self.source, self._scratch = spec.config.name_or_path, TemporaryDirectory()
            copy.deepcopy(spec).save_pretrained(self._scratch.name)  # saving edits its config
            spec = self._scratch.name
        self.generates = _generates(load_config(spec))
        self.stored = Stored(ModelFiles(spec))
        auto_class = "AutoModelForCausalLM" if self.generates else "AutoModelForMaskedLM"
        net = load_model(spec, auto_class, "The adaptation study").requires_grad_(False)
        self.net = net.to("cuda" if torch.cuda.is_available() else "cpu")
        self.settings, self.dtype = net.config.get_text_config(), self.stored.dtype

    @property
    def inputs(self) -> Any:
        return self.net.get_input_embeddings()

    @property
    def head(self) -> Any:
        return self.net.get_output_embeddings()

    @property
    def tied(self) -> bool:
        return self.inputs.weight is self.head.weight

    def capped(self, length: int) -> int:
        """Return `length`, or the most tokens that the model takes if that is less."""
        limit = getattr(self.settings, "max_seq_len", None)  # MPT's name for it
        limit = getattr(self.settings, "max_position_embeddings", limit)
        positions = positions_of(self.settings.to_dict() | {"max_position_embeddings": limit})
        return min(length, positions or length)

    def tables(self) -> list[Any]:
        """Return every weight that has a row per token: those that grow with the vocabulary."""
        weights = self.net.state_dict(keep_vars=True)
        _, by_token = token_axes(type(self.net), self.net.config)
        # Tied weights stand under two names.
        return list(dict.fromkeys(weights[name] for name in by_token if by_token[name]))

    def retokenize(self, change: TokenizerChange, random: bool) -> None:
        """Make in memory the change that `save` will make in the files."""
        self._change = change
        for table in self.tables():
            noise = torch.randn(change.size, *table.shape[1:])[change.matching.new_ids]
            table.data = change.moved(table.data.cpu(), noise, random).to(table.device)
        # Modules keep their own copies of settings such as vocab_size and padding_idx.
        holders = [self.net.config, self.settings, *self.net.modules()]
        for holder in {id(holder): vars(holder) for holder in holders}.values():
            holder |= {n: change.setting(n, v) for n, v in holder.items() if isinstance(v, int)}

    def untie(self) -> None:
        """Give the output a table of its own."""
        if self.tied:
            self.head.weight = torch.nn.Parameter(self.head.weight.detach().clone())
            self.net.config.tie_word_embeddings = self.settings.tie_word_embeddings = False
            self.net.all_tied_weights_keys = {}

    def save(self, folder: Path) -> None:
        """Write the model's own files again, with the tables and whatever else was trained."""
        tables = set(self.tables())
        learned = {
            name: weights.detach()
            for name, weights in self.net.state_dict(keep_vars=True).items()
            if weights.requires_grad or weights in tables
        }
        learned = revert_weight_conversion(self.net, learned)
        self.stored.write(folder, replace(self._change, untied=not self.tied), learned)


def _generates(config: Any) -> bool:
    """BERT's kin have a head of each kind, and are encoders unless they say otherwise."""
    if config.is_encoder_decoder:
        raise InputError(
            f"A {config.model_type} model has an encoder and a decoder. korlab adapts a model "
            "that is one or the other."
        )
    if any(name.endswith("ForMaskedLM") for name in config.architectures or []):
        return False
    masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    return not masked or getattr(config, "is_decoder", False)
