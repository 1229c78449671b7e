"""A transformers model gets the rows and the special ids of another tokenizer."""

import copy
import math
from pathlib import Path
from typing import Any

import torch
import transformers

from korlab.adaptation._tokens import Matching
from korlab.errors import InputError
from korlab.study import load_config, load_model, model_name
from korlab.tokenization import Tokenizer, position_offset, positions_of

_PADDED_TO = 128
# How the names of the settings that hold token ids end.
_ID_SETTINGS = ("_token_id", "_token_ids", "suppress_tokens", "bad_words_ids")


class Model:
    """A model in float32, which remembers the type that its weights are stored in."""

    def __init__(self, spec: Any) -> None:
        self.name = model_name(spec)
        if isinstance(spec, str):
            net, self.source = _load(spec), spec
        else:  # the caller's own object must stay as it is
            net, self.source = copy.deepcopy(spec), spec.config.name_or_path
        self.generates = _generates(net.config, type(net).__name__)
        if net.get_output_embeddings() is None:
            raise InputError(
                f"A {type(net).__name__} predicts no tokens, so it cannot be scored. Pass the "
                "model with its language-model head."
            )
        self.dtype = net.get_input_embeddings().weight.dtype
        self._dtypes = {name: weights.dtype for name, weights in net.named_parameters()}
        for weights in net.parameters():  # buffers keep their type, as they must on saving
            weights.data = weights.data.float()
        self.net = net.to("cuda" if torch.cuda.is_available() else "cpu").eval()
        self.settings = net.config.get_text_config()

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
        limit = getattr(self.settings, "max_position_embeddings", None)
        positions = positions_of(self.settings.to_dict() | {"max_position_embeddings": limit})
        return min(length, positions or length)

    def tables(self) -> list[Any]:
        """Return every weight that has a row per token: those that grow with the vocabulary."""
        larger = copy.deepcopy(self.net.config)
        larger.get_text_config().vocab_size += 1
        with torch.device("meta"):
            shapes = {k: v.shape for k, v in type(self.net)(larger).state_dict().items()}
        tables = {}  # by identity, since tied weights stand under two names
        for name, weights in self.net.state_dict(keep_vars=True).items():
            if weights.ndim and shapes[name] == (len(weights) + 1, *weights.shape[1:]):
                tables[id(weights)] = weights
            elif shapes[name] != weights.shape:
                raise InputError(f"{self.name} keeps {name} by token, in a way that korlab lacks.")
        return list(tables.values())

    def retokenize(self, old: Tokenizer, new: Tokenizer, matching: Matching, random: bool) -> None:
        """Give each new token the mean of its pieces' rows, or a random row if it has none."""
        rows = len(self.inputs.weight)
        sources, size = torch.from_numpy(matching.sources), _table_size(rows, old, new)
        for table in self.tables():
            known, padding = table.data[: old.vocab_size].cpu(), table.data[old.vocab_size :].cpu()
            # Random rows have the mean and the spread of each column of the known ones.
            made = known.mean(dim=0) + known.std(dim=0) * torch.randn(size, *known.shape[1:])
            made[: len(sources)][sources >= 0] = known[sources[sources >= 0]]
            for index, pieces in matching.pieces.items():
                if pieces and not random:
                    made[index] = known[pieces].mean(dim=0)
            if len(padding):  # rows that no token has were trained never to be predicted
                made[len(sources) :] = padding.mean(dim=0)
            table.data = made.to(table.device)
        self.settings.vocab_size = self.inputs.num_embeddings = self.head.out_features = size
        if hasattr(self.net, "vocab_size"):
            self.net.vocab_size = size
        self._renumber(old, new, matching)

    def _renumber(self, old: Tokenizer, new: Tokenizer, matching: Matching) -> None:
        offset = position_offset(self.settings.to_dict())
        by_role = {index: new.special_ids.get(role) for role, index in old.special_ids.items()}

        def renumbered(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return [item for item in map(renumbered, value) if item is not None] or None
            if not isinstance(value, int) or not 0 <= value < old.vocab_size:
                return value if isinstance(value, int) and value < 0 else None
            same = matching.new_id(value)
            return by_role.get(value) if same is None else same

        holders = [self.net.config, self.settings, getattr(self.net, "generation_config", None)]
        for holder in {id(holder): holder for holder in holders if holder}.values():
            for name in holder.to_dict():
                if name.endswith(_ID_SETTINGS):
                    setattr(holder, name, renumbered(getattr(holder, name)))
        if getattr(self.inputs, "padding_idx", None) is not None:
            self.inputs.padding_idx = renumbered(self.inputs.padding_idx)
        if offset and self.settings.pad_token_id != offset - 1:
            raise InputError(
                f"{self.name} counts positions from its padding id, {offset - 1}, so the new "
                "tokenizer must keep that id."
            )

    def untie(self) -> None:
        """Give the output a table of its own."""
        if self.tied:
            self.head.weight = torch.nn.Parameter(self.head.weight.detach().clone())
            self.net.config.tie_word_embeddings = self.settings.tie_word_embeddings = False
            self.net.all_tied_weights_keys = {}

    def save(self, folder: Path) -> None:
        """Write the model in its stored type. It is of no use afterwards."""
        for name, weights in self.net.named_parameters():
            weights.data = weights.data.to(self._dtypes.get(name, self.dtype))
        self.net.save_pretrained(folder)


def _load(spec: str) -> Any:
    config = load_config(spec)
    generates = _generates(config, *(config.architectures or []))
    auto_class = "AutoModelForCausalLM" if generates else "AutoModelForMaskedLM"
    return load_model(spec, auto_class, "The adaptation study", dtype="auto")


def _generates(config: Any, *classes: str) -> bool:
    """BERT's kin have a head of each kind, and are encoders unless they say otherwise."""
    if config.is_encoder_decoder:
        raise InputError(
            f"A {config.model_type} model has an encoder and a decoder. korlab adapts a model "
            "that is one or the other."
        )
    if any(name.endswith("ForMaskedLM") for name in classes):
        return False
    masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    return not masked or getattr(config, "is_decoder", False)


def _table_size(rows: int, old: Tokenizer, new: Tokenizer) -> int:
    """A table that was padded stays so, and keeps its size if the new tokens fit in it."""
    if rows == old.vocab_size:
        return new.vocab_size
    if old.vocab_size <= new.vocab_size <= rows:
        return rows
    multiple = math.gcd(rows, _PADDED_TO)
    return -(-new.vocab_size // multiple) * multiple
