"""Requests become token structures, and tensors with the masks that keep options apart."""

import json
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain, islice, pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

from korlab.errors import InputError, refusing, require
from korlab.output import writing
from korlab.serialization import _state
from korlab.serialization._requests import (
    TYPES,
    Question,
    parse_question,
    parse_questions,
    parse_row,
)
from korlab.serialization._state import EncodedState
from korlab.serialization.parameters import SerializerConfig
from korlab.study import padded
from korlab.tokenization import load_tokenizer, position_offset, positions_of

_ROLES = ("cls", "sep", "mask", "pad")
_FILE = "serializer.json"
_VERSION = 1
_SAME = "Question {!r}: options {} and {} become the same tokens. Reword one, or {}."

# The kinds of model that go by position ids and a 4-D mask alone. A test proves each of them.
# DeBERTa, MPNet and RoFormer are not among them: they also measure distance by index.
SUPPORTED = (
    *("albert", "bert", "camembert", "data2vec-text", "distilbert", "electra", "ernie", "eurobert"),
    *("gte", "jina_embeddings_v3", "megatron-bert", "modernbert", "nomic_bert", "rembert"),
    *("roberta", "roberta-prelayernorm", "roc_bert", "xlm-roberta", "xlm-roberta-xl", "xmod"),
)


@dataclass(frozen=True)
class EncodedQuestion:
    """`[CLS] question [SEP] excerpt [SEP]`, then `[MASK] option` for each option.

    `markers` index the masks. `blocks` is 0 on the prefix and k + 1 on option k. `tokens` counts
    question and option text, and `truncated` says that some of that text was cut.
    `head_tokens` is the length of the document's excerpt, and `head_shrunk` says that it was
    shortened to fit the model's positions. `target` is a row's weight for each option.
    """

    name: str
    qtype: int
    ids: list[int]
    position_ids: list[int]
    markers: list[int]
    blocks: list[int]
    tokens: int
    truncated: bool
    n_options: int
    head_tokens: int
    head_shrunk: bool
    target: list[float] | None = None


@dataclass(frozen=True)
class EncodedRequest:
    """`input_tokens` counts the state and the questions, `output_tokens` the options."""

    state: EncodedState
    questions: list[EncodedQuestion]
    input_tokens: int
    output_tokens: int


@dataclass(frozen=True)
class Geometry:
    """What a model needs of positions: their offset, and how far its local layers see."""

    position_offset: int = 0
    window: int | None = None

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """Read a model's `config.json`, refusing a model that the layout cannot keep order from."""
        kind = settings.get("model_type")
        if not kind:
            raise InputError(
                "collate needs the model's position offset and local window, and the tokenizer "
                "came without a config.json. Pass the model, or its config: collate(questions, "
                "model)."
            )
        relative = str(settings.get("position_embedding_type")).startswith("relative")
        if kind not in SUPPORTED or relative:
            from transformers import CONFIG_MAPPING

            if kind in CONFIG_MAPPING:
                raise InputError(
                    f"This {kind} model does not go by position ids and a 4-D mask alone, so the "
                    f"order of options would still sway it. Use one of: {', '.join(SUPPORTED)}."
                )
            warnings.warn(
                f"korlab has not been tested with a {kind} model. Check that reordering the "
                "options moves no marker, as the serialization study does.",
                stacklevel=3,
            )
        local = settings.get("local_attention") if "modernbert" in kind else None
        return cls(position_offset(settings), local and local // 2)


class Serializer:
    """Lays requests out for an encoder whose tokenizer has CLS, SEP, MASK and PAD tokens.

    Where a method takes a `state`, an `EncodedState` serves too, and is then not encoded or
    indexed again. The serializer itself keeps no cache.
    """

    def __init__(self, tokenizer: Any, config: SerializerConfig | None = None) -> None:
        self.tokenizer = load_tokenizer(tokenizer)
        self.config = config or SerializerConfig()
        special = self.tokenizer.special_ids
        if missing := [
            r.upper() for r in _ROLES if special.get(r) not in self.tokenizer.special_tokens
        ]:
            raise InputError(
                f"{self.tokenizer.name} has no {' or '.join(missing)} token. Use an encoder's "
                "tokenizer, or name the token in its tokenizer_config.json."
            )
        self.max_positions = self.config.max_positions or self.tokenizer.max_length

    def encode_request(self, state: Any, questions: Mapping[str, Any]) -> EncodedRequest:
        """Encode a state once, and each question against it."""
        parsed = parse_questions(questions)
        request = self._request(parsed, self.encode_state(state))
        _warn_of_losses(*request.questions)
        return request

    def encode_state(self, state: Any) -> EncodedState:
        """Pack a string, object or array into `[CLS] … [SEP]` chunks."""
        if isinstance(state, EncodedState):
            return state
        encoded = _state.encode_state(self.tokenizer, self.config, state)
        if encoded.truncated:
            warnings.warn("The end of a document was cut off. Raise max_chunks.", stacklevel=2)
        return encoded

    def state_head(self, state: Any, query: str | Iterable[int] = ()) -> list[int]:
        """Return the ids of the document's excerpt for a question, given as text or ids."""
        ids = self.tokenizer.encode([query])[0].tolist() if isinstance(query, str) else list(query)
        return _state.head(
            self.encode_state(state), self.config, ids, self.config.early_state_tokens
        )

    def encode_question(self, name: str, question: Any, state: Any = "") -> EncodedQuestion:
        """Encode one question, with an excerpt of the document if a `state` is given."""
        state = "" if state is None else state
        encoded = self._question(parse_question(name, question), self.encode_state(state))
        _warn_of_losses(encoded)
        return encoded

    def encode_row(
        self, row: Mapping[str, Any], state: Any = None
    ) -> tuple[EncodedState, EncodedQuestion]:
        """Encode a training row, whose options are already rendered. `state` replaces its own."""
        own_state, question = parse_row(row)
        state = self.encode_state(own_state if state is None else state)
        encoded = self._question(question, state)
        _warn_of_losses(encoded)
        return state, encoded

    def collate(
        self, questions: Sequence[EncodedQuestion], model: Any = None, dtype: Any = None
    ) -> dict[str, Any]:
        """Pad questions into torch tensors, such that `model(**batch)` runs.

        The batch has `input_ids`, `position_ids`, `attention_mask`, `markers`, `marker_mask` and
        `qtype`. If any row has a target, `targets` is shaped like `markers` and holds each
        option's weight: they add up to 1, or to 0 in a row without one.

        The position offset and the window of local layers come from `model` (or its
        config), else from the `config.json` beside the tokenizer; with neither it is an error.
        With local layers the mask is a dict by layer type, and the window is counted by
        position id.
        """
        require("torch", extra="torch", purpose="collate")
        import torch

        if not questions:
            raise InputError("collate needs at least one encoded question.")

        def column(name: str, filler: int = 0) -> Any:
            return padded(map(attrgetter(name), questions), filler)

        positions, markers = column("position_ids"), column("markers")
        if model is None:
            geometry = self._geometry
        else:
            settings = getattr(model, "config", model).to_dict()
            geometry, limit = Geometry.of(settings), positions_of(settings)
            if limit and (needed := int(positions.max()) + 1) > limit:
                raise InputError(
                    f"A question takes {needed} positions, and the model has {limit}. "
                    f"Set max_positions to {limit}."
                )
        dtype = dtype or getattr(model, "dtype", None) or torch.float32
        batch = {
            "input_ids": column("ids", self.tokenizer.special_ids["pad"]),
            "position_ids": positions + geometry.position_offset,
            "attention_mask": masks(column("blocks", -1), positions, geometry.window, dtype),
            "markers": markers,
            "marker_mask": markers > 0,
            "qtype": torch.tensor([question.qtype for question in questions]),
        }
        if any(question.target for question in questions):
            targets = [torch.tensor(q.target or [0.0] * q.n_options) for q in questions]
            batch["targets"] = torch.nn.utils.rnn.pad_sequence(targets, batch_first=True)
        return batch

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the tokenizer, the configuration and the tokenizer's hash into a folder."""
        geometry = None
        with suppress(InputError):  # then `collate` will ask for the model, as it does now
            geometry = asdict(self._geometry)
        with writing(folder, "Serializer.save") as draft:
            self.tokenizer.save(draft)
            saved = {
                "schema_version": _VERSION,
                "config": self.config.model_dump(),
                "max_positions": self.max_positions,
                "geometry": geometry,
                **self._identity(),
            }
            (draft / _FILE).write_text(json.dumps(saved, indent=1) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: str | os.PathLike[str], tokenizer: Any = None) -> Self:
        """Open what `save` wrote. Any other tokenizer than the saved one is refused."""
        path = Path(folder).expanduser() / _FILE
        with refusing(
            f"Cannot read the serializer {path}", OSError, ValueError, KeyError, TypeError
        ):
            saved = json.loads(path.read_bytes())
            if saved["schema_version"] > _VERSION:
                raise ValueError("it is newer than this korlab reads; upgrade korlab")
            # A file without retrieval_query was written when the options were always matched too.
            config = SerializerConfig(**{"retrieval_query": "all"} | saved["config"])
            limit = saved["max_positions"]
            geometry = saved["geometry"] and Geometry(**saved["geometry"])
        loaded = cls(path.parent if tokenizer is None else tokenizer, config)
        if not loaded._identity().items() <= saved.items():
            raise InputError(
                f"The tokenizer {loaded.tokenizer.name} is not the one that {path} was saved "
                "with: its hash or special tokens differ. Use the saved tokenizer."
            )
        loaded.max_positions = limit
        if geometry:
            loaded._geometry = geometry
        return loaded

    @cached_property
    def _geometry(self) -> Geometry:
        return Geometry.of(self.tokenizer.model_settings)

    def _identity(self) -> dict[str, Any]:
        roles = {f"{role}_id": self.tokenizer.special_ids[role] for role in _ROLES}
        return {"tokenizer_sha256": self.tokenizer.sha256, **roles}

    def _request(self, questions: Sequence[Question], state: EncodedState) -> EncodedRequest:
        """Lay out questions that are checked. This warns of nothing."""
        rows = iter(self.tokenizer.encode(t for q in questions for t in q.texts).tolist())
        encoded = [self._lay_out(q, state, *islice(rows, 1 + len(q.options))) for q in questions]
        asked = sum(question.tokens for question in encoded)
        options = sum(question.n_options for question in encoded)
        return EncodedRequest(state, encoded, state.tokens + asked, options)

    def _question(self, question: Question, state: EncodedState) -> EncodedQuestion:
        return self._request([question], state).questions[0]

    def _lay_out(
        self, question: Question, state: EncodedState, whole: list[int], *uncut: list[int]
    ) -> EncodedQuestion:
        config, special = self.config, self.tokenizer.special_ids
        text = whole[: max(16, config.max_question_tokens - 4)]
        options = [option[: config.max_option_tokens] for option in uncut]
        for number, first in enumerate(_first_alike(options)):
            if uncut[first] != uncut[number]:
                raise InputError(
                    _SAME.format(question.name, first, number, "raise max_option_tokens")
                )
        sizes = [1 + len(option) for option in options]
        needed = 2 + len(text) + (max(sizes) if config.option_shared_positions else sum(sizes))
        room = wanted = min(config.early_state_tokens, state.tokens)
        if self.max_positions:
            if needed > self.max_positions:
                raise InputError(
                    f"Question {question.name!r} needs {needed} positions with no excerpt, and "
                    f"the model has {self.max_positions} (max_positions). Shorten it, or lower "
                    "max_question_tokens or max_option_tokens."
                )
            room = max(0, min(wanted, self.max_positions - needed - 1))
        query = list(chain(text, *options)) if config.retrieval_query == "all" else text
        head = _state.head(state, config, query, room)

        ids = [special["cls"], *text, special["sep"]]
        if head:
            ids += [*head, special["sep"]]
        prefix = len(ids)
        positions, blocks, markers = list(range(prefix)), [0] * prefix, []
        for number, option in enumerate(options, 1):
            start = prefix if config.option_shared_positions else len(ids)
            markers.append(len(ids))
            ids += [special["mask"], *option]
            positions += range(start, start + 1 + len(option))
            blocks += [number] * (1 + len(option))
        return EncodedQuestion(
            name=question.name,
            qtype=TYPES.index(question.type),
            ids=ids,
            position_ids=positions,
            markers=markers,
            blocks=blocks,
            tokens=len(text) + sum(map(len, options)),
            truncated=text != whole or options != list(uncut),
            n_options=len(options),
            head_tokens=len(head),
            head_shrunk=room < wanted,
            target=question.target,
        )


def _first_alike(options: Iterable[Sequence[int]]) -> list[int]:
    """Return, for each option, the number of the first one with the same tokens.

    >>> _first_alike([[7], [8], [7]])
    [0, 1, 0]
    """
    first_with: dict[tuple[int, ...], int] = {}
    return [first_with.setdefault(tuple(ids), number) for number, ids in enumerate(options)]


def same_options(question: EncodedQuestion) -> str:
    """Return a sentence that names the first two options with the same tokens, or nothing."""
    options = (question.ids[start:end] for start, end in pairwise([*question.markers, None]))
    for number, first in enumerate(_first_alike(options)):
        if first != number:
            return _SAME.format(question.name, first, number, "use another tokenizer")
    return ""


def _warn_of_losses(*questions: EncodedQuestion) -> None:
    """Warn whoever called the public method that calls this."""
    for sentence in filter(None, map(same_options, questions)):
        warnings.warn(sentence, stacklevel=3)
    if any(question.truncated for question in questions):
        warnings.warn(
            "A question's text or one of its options was cut short, and is marked as truncated. "
            "Raise max_question_tokens or max_option_tokens.",
            stacklevel=3,
        )


def sees(blocks: Any) -> Any:
    """Return who may attend to whom: the prefix to itself, an option to the prefix and itself.

    It takes an array or a tensor. Block −1 is padding, which nothing real sees.

    >>> import numpy as np
    >>> sees(np.array([0, 1, 2])).astype(int).tolist()
    [[1, 0, 0], [1, 1, 0], [1, 0, 1]]
    """
    rows, columns = blocks[..., :, None], blocks[..., None, :]
    return (columns == 0) | (rows == columns)


def near(positions: Any, window: int) -> Any:
    """Return which tokens lie within a local layer's window of each other."""
    rows, columns = positions[..., :, None], positions[..., None, :]
    return (columns >= rows - window) & (columns <= rows + window)


def masks(blocks: Any, positions: Any, window: int | None, dtype: Any) -> Any:
    """Return an additive 4-D mask or, for a model with local layers, one per layer type.

    Additive, because eager attention would add a boolean mask as 0 and 1 without a word.
    """
    import torch

    hidden, lowest = ~sees(blocks[:, None]), torch.finfo(dtype).min
    full = torch.zeros(hidden.shape, dtype=dtype).masked_fill_(hidden, lowest)
    if window is None:
        return full
    sliding = full.masked_fill(~near(positions[:, None], window), lowest)
    return {"full_attention": full, "sliding_attention": sliding}
