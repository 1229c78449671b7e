"""A transformers model in memory, and how the study gives it its new tokenizer."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import repeat
from typing import Any

import torch
import transformers
import xxhash
from transformers.core_model_loading import revert_weight_conversion

from korlab.adaptation._stored import StoredModel, token_axes
from korlab.adaptation.parameters import Parameters
from korlab.errors import InputError
from korlab.learning import (
    Rules,
    extend_vocabulary,
    vocabulary_of,
    write_longest,
)
from korlab.study import HeldOut, load_config, load_model, merge_all, model_name
from korlab.tokenization import Tokenizer, load_tokenizer, positions_of, templates_of


class Model:
    """A model in float32, as `net`, beside the files in which it is `stored`."""

    def __init__(self, spec: Any) -> None:
        self.name, self.source = model_name(spec), spec
        if not isinstance(spec, str):
            self.source, self._scratch = spec.config.name_or_path, TemporaryDirectory()
            copy.deepcopy(spec).save_pretrained(self._scratch.name)  # saving edits its config
            spec = self._scratch.name
        self.generates = _generates(load_config(spec))
        self.stored = StoredModel(spec)
        auto_class = "AutoModelForCausalLM" if self.generates else "AutoModelForMaskedLM"
        net = load_model(spec, auto_class).requires_grad_(False)
        self.net = net.to("cuda" if torch.cuda.is_available() else "cpu")
        self.settings = net.config.get_text_config()
        self.embeddings, self.head = net.get_input_embeddings().weight, net.get_output_embeddings()

    @property
    def tied(self) -> bool:
        return self.embeddings is self.head.weight

    def capped(self, length: int) -> int:
        """Return `length`, or the most tokens that the model takes if that is less."""
        limit = getattr(self.settings, "max_seq_len", None)  # MPT's name for it
        limit = getattr(self.settings, "max_position_embeddings", limit)
        positions = positions_of(self.settings.to_dict() | {"max_position_embeddings": limit})
        return min(length, positions or length)

    def seconds_per_token(self) -> float:
        """A token takes one multiplication for each weight. The rest of a pass adds about half."""
        square = self.embeddings.new_ones(1024, 1024)
        seconds = median(repeat(lambda: (square @ square)[0, 0].item(), number=1)) / 1024**3
        # An encoder's head is run only for the few masked tokens.
        return 1.5 * seconds * self.net.num_parameters(exclude_embeddings=not self.generates)

    def hash(self, sizes: Mapping[str, int]) -> str:
        """Return a hash of the first `sizes[name]` numbers of each weight.

        With its base's sizes, a model that only gained rows has its base's hash.
        """
        digest, weights = xxhash.xxh3_128(), self.net.state_dict()
        for name, size in sizes.items():
            digest.update(weights[name].flatten()[:size].cpu().numpy())
        return digest.hexdigest()


class ChangingModel(Model):
    """The base model, with the `change` of tokenizer that the parameters ask for.

    `tokenizers` are the old and the new one, and `separators` each one's start token or, in an
    encoder, its SEP. `chats` says whether both have a chat template. `warnings` gathers what a
    report should say about the change.
    """

    def __init__(self, texts: HeldOut, parameters: Parameters, folder: Path) -> None:
        super().__init__(parameters.model)
        if not self.source:
            raise InputError(
                "The model does not say where its tokenizer is. Save both in one folder, and pass "
                "that."
            )
        old = load_tokenizer(self.source)
        self.warnings = old.warnings(as_base=True)
        if parameters.tokenizer:
            new = load_tokenizer(parameters.tokenizer).as_converted()  # as its folder will read
            if new.name == old.name:
                new = replace(new, name=f"{new.name} (new)")
        else:
            new = self._extended(old, texts, parameters, folder)
        self.change = self.stored.change(old, new)
        self.tokenizers = old, self.change.new
        self.chats = all("default" in templates_of(tokenizer) for tokenizer in self.tokenizers)
        # A hub's copies of the weights were never downloaded, so the user misses none.
        self.warnings += self.change.losses(self.stored.left_out if self.stored.local else [])
        self.separators = self._starts() if self.generates else list(map(_sep, self.tokenizers))

    def _extended(
        self, old: Tokenizer, texts: HeldOut, parameters: Parameters, folder: Path
    ) -> Tokenizer:
        corpus = merge_all(texts.splits.values())
        asked, only = parameters.new_tokens, parameters.characters_only
        rules = Rules("extending", parameters.min_documents)
        capped = bool(parameters.first_changed("new_tokens"))
        if only is None:
            only = not (self.generates or capped)
        grown, notes = extend_vocabulary(
            vocabulary_of(old), corpus, asked, rules, characters_only=only, capped=capped
        )
        self.warnings += notes
        if not grown.entries:
            why = "finds no token to learn there. Add text, or lower min_documents"
            if only:
                why = "lacks no character there. For longer tokens, set characters_only to false"
            raise InputError(f"Nothing to add: {old.name} {why}.")
        if only and parameters.characters_only is None:
            self.warnings.append(
                f"Only the characters that it lacked were added, as {len(grown.entries):,} tokens. "
                "For longer tokens too, set characters_only to false."
            )
        elif len(grown.entries) < asked and not only:
            self.warnings.append(
                f"Only {len(grown.entries):,} of {asked:,} tokens were added: no more pairs repeat "
                "in enough texts."
            )
        if parameters.quotes:
            write_longest(grown.longest(), folder)
        return grown.finished(corpus.hashes, old, texts.splits)

    def _starts(self) -> list[int]:
        old, new = self.tokenizers
        start = _start(old, getattr(self.settings, "bos_token_id", None))
        if start is None or start >= old.vocab_size:
            raise InputError(f"{self.name} has no bos_token or eos_token to start a text with.")
        if (own := self.change.kept.get(start, _start(new))) is None:
            raise InputError(f"{new.name} has no bos_token or eos_token to start a text with.")
        return [start, own]

    def tables(self) -> list[Any]:
        """Return every weight that has a row per token: those that grow with the vocabulary."""
        weights = self.net.state_dict(keep_vars=True)
        _, by_token = token_axes(type(self.net), self.net.config)
        # Tied weights stand under two names.
        return list(dict.fromkeys(weights[name] for name in by_token if by_token[name]))

    def retokenize(self, random: bool) -> None:
        """Make in memory the change that `save` will make in the files."""
        change = self.change
        for table in self.tables():
            noise = torch.randn(change.size, *table.shape[1:])[change.new_ids]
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

    def save_tokenizer(self, folder: Path) -> None:
        """Save it beside the model's configuration or, if it would be misread there, apart."""
        self.stored.config.save_pretrained(folder / "model")
        try:
            self.change.new.save(folder / "model")
        except InputError:
            self.change.new.save(folder / "tokenizer")
            self.warnings.append(
                f"Beside a {self.net.config.model_type} model, AutoTokenizer would rebuild this "
                "tokenizer and give other ids. Load it from the folder tokenizer, not from model."
            )

    def save(self, folder: Path, trained_on: str) -> None:
        """Write the model's own files again, with the tables and whatever else was trained."""
        tables = set(self.tables())
        learned = {
            name: weights.detach()
            for name, weights in self.net.state_dict(keep_vars=True).items()
            if weights.requires_grad or weights in tables
        }
        self.change.untied = not self.tied
        learned = revert_weight_conversion(self.net, learned)
        self.stored.write(folder, self.change, learned, trained_on)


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


def _start(tokenizer: Tokenizer, otherwise: int | None = None) -> int | None:
    return tokenizer.special_ids.get("bos", tokenizer.special_ids.get("eos", otherwise))


def _sep(tokenizer: Tokenizer) -> int:
    for role in ("cls", "sep", "mask"):
        if role not in tokenizer.special_ids:
            raise InputError(
                f"{tokenizer.name} has no {role.upper()} token, which an encoder needs."
            )
    return tokenizer.special_ids["sep"]
