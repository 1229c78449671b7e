"""What the changed model learns: its new output rows are fitted, and then it is warmed up.

Both steps read the same `Sequences`, and keep their state in a folder, so that the same run can
go on after a stop.
"""

import json
import math
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np
import torch
import transformers
import xxhash
from safetensors.torch import load_file

from korlab.adaptation._model import ChangingModel
from korlab.adaptation._scoring import (
    AFTER,
    IGNORE,
    Ids,
    Scorer,
    Stretches,
    Window,
    masked,
    to_mask,
)
from korlab.adaptation.parameters import Parameters
from korlab.adaptation.results import Curve, Point
from korlab.errors import InputError
from korlab.files import cache_folder
from korlab.progress import progress, say
from korlab.study import Split
from korlab.tokenization import TokenBatch

# The fit's settings were chosen on held-out Korean and English Wikipedia.
_FOLLOWERS = 32
_REPLAY_WEIGHT = 3
_RIDGE = 1.0  # against the summed loss, so more states may move a row further
_EPOCHS, _BATCH, _LEAST_STEPS = 4, 256, 300
_READ_AT_ONCE = 4
_PLAIN_EVERY = 4  # where there are chats, every fourth window still opens with plain text
_CURVE_POINTS = 4
_CHECKPOINTS = 12
_MOST_UNSAVED_STEPS = 200
_ROW_RATE = 4e-3
_OUTPUT_SLOWER = 50  # hidden states are long, so a step in an output row moves its logit far
# These name the inputs, which are known by their hashes, or do not bear on what is learned.
_BESIDE_THE_POINT = {
    *("model", "tokenizer", "corpus", "evaluate", "replay", "prompts", "replies", "reply_bytes"),
    *("max_regression_percent", "include_examples", "output_dir", "checkpoint_dir"),
}


def init_for(model: ChangingModel, parameters: Parameters) -> str:
    """Settle `init`, and refuse what cannot be done before any time is spent."""
    has_new_rows = model.change.new_ids.size
    if parameters.steps and not has_new_rows and not parameters.whole_model:
        raise InputError("The tokenizer has no new token to warm up. Set whole_model, or no steps.")
    if parameters.init == "auto":
        # Fitting unties the embeddings, and vLLM loads a Gemma model only if they are tied.
        stays_tied = model.tied and "gemma" in model.settings.model_type
        return "fitted" if has_new_rows and not (_obstacle(model) or stays_tied) else "mean"
    if parameters.init == "fitted" and (obstacle := _obstacle(model)):
        raise InputError(f"init fitted cannot be used, since {obstacle}. Set init to mean.")
    return parameters.init


def _obstacle(model: ChangingModel) -> str:
    """Return why the model's rows cannot be fitted, or nothing."""
    if not model.generates:
        return "an encoder predicts no next token"
    # The regression takes a logit to be w·h + b, so the model must return the head's own output.
    logits, hidden = _forward(model, torch.tensor([[0, 1]], device=model.net.device))
    if hidden and torch.allclose(model.head(hidden[0]), logits, atol=1e-6):
        return ""
    return "this model scales or caps its logits"


def _forward(model: ChangingModel, ids: Any) -> tuple[Any, list[Any]]:
    """Return the logits, and the input of each call to the head."""
    hidden = []
    with model.head.register_forward_pre_hook(lambda _, inputs: hidden.append(inputs[0])):
        return model.net(input_ids=ids, use_cache=False).logits, hidden


class TokenStream:
    """Texts end to end as `ids`, each after a separator, and where sequences start in them."""

    def __init__(self, batch: TokenBatch, separator: int, length: int, seed: int) -> None:
        self.ids = np.insert(batch.ids, batch.boundaries[:-1], separator)
        cuts = (batch.boundaries + np.arange(len(batch) + 1)).tolist()
        starts = [at for start, end in pairwise(cuts) for at in range(start, end, length)]
        self.starts = np.random.default_rng(seed).permutation(starts)

    def read(self, number: int, length: int) -> Ids:
        """Return a sequence. It runs on into the next texts, so that none needs padding."""
        start = self.starts[number % len(self.starts)]
        return self.ids.take(start + np.arange(length), mode="wrap").astype(np.int64)


class Sequences:
    """An endless, seeded supply of windows of `length` tokens, under the new tokenizer.

    `separator` is a generator's start token, or an encoder's SEP. It is `unlearned`: never a
    target. With `learn_ends` it is the end token, and is a target like any other.

    Once `chats` has some for the corpus or the replay, three in four of its windows open with one.
    """

    def __init__(
        self, model: ChangingModel, corpus: Split, replay: Split, parameters: Parameters
    ) -> None:
        self.tokenizer = tokenizer = model.change.new
        self.generates, self.seed = model.generates, parameters.seed
        self.separator = self.unlearned = model.separators[AFTER]
        if parameters.learn_ends:
            if not model.generates or "eos" not in tokenizer.special_ids:
                raise InputError("learn_ends needs a generator whose tokenizer has an eos_token.")
            self.separator, self.unlearned = tokenizer.special_ids["eos"], IGNORE
        self.length = model.capped(parameters.sequence_length)
        self.replay_share = parameters.replay_percent / 100 if replay.training else 0
        streams = []
        for part in (corpus, replay):
            texts = sorted(part.training)  # so that the order of the files does not matter
            if parameters.shuffle_texts:
                Random(self.seed).shuffle(texts)
            streams.append(
                TokenStream(tokenizer.encode(texts), self.separator, self.length, self.seed)
            )
        self.corpus, self.replay = streams
        self.chats: Mapping[str, list[Window]] = {}

    def replays_before(self, number: int) -> int:
        return int(number * self.replay_share)

    def is_replay(self, number: int) -> bool:
        """Replay is spread evenly among the sequences."""
        return self.replays_before(number + 1) > self.replays_before(number)

    def __getitem__(self, number: int) -> Window:
        part, stream, own = "replay", self.replay, self.replays_before(number)
        if not self.is_replay(number):
            part, stream, own = "corpus", self.corpus, number - own
        ids = stream.read(own, self.length + 1)
        if not self.generates:
            return self._masked(ids[1 : self.length - 1], number)
        targets = np.where(ids[1:] == self.unlearned, IGNORE, ids[1:])
        if ids[0] != self.separator:  # it starts inside a text, so nothing foretells its first
            ids[0], targets[0] = self.separator, IGNORE
        window = Window(ids[:-1], targets)
        if own % _PLAIN_EVERY and (chats := self.chats.get(part)):
            chat = chats[(own - own // _PLAIN_EVERY - 1) % len(chats)]
            return Window(*np.hstack([chat, window])[:, : self.length])
        return window

    def _masked(self, ids: Ids, number: int) -> Window:
        ordinary = np.flatnonzero(~np.isin(ids, list(self.tokenizer.special_tokens)))
        chosen = to_mask(ordinary, np.random.default_rng([self.seed, number]))
        return masked(self.tokenizer, ids, np.isin(np.arange(len(ids)), chosen))

    def stacked(self, numbers: Iterable[int]) -> Any:
        """Return two matrices: the ids of these sequences, and their targets."""
        return torch.from_numpy(np.stack([self[number] for number in numbers], 1))


class _States(NamedTuple):
    """What the model has read. Each tensor has a row for every position that has a target."""

    hidden: Any  # h
    log_old_mass: Any  # log m(h)
    token: Any  # the token at that position
    next_token: Any
    in_corpus: Any  # false in the replay


def fit(model: ChangingModel, sequences: Sequences, tokens: int, folder: Path) -> None:
    """Untie the model and set its new output rows, from about `tokens` states or a stopped run.

    The model reads some sequences once, and its last hidden states are kept. With the old rows
    fixed, the new ones are then a logistic regression on those states. For a state h, a new token
    k with the row w[k] and the bias b[k] has the probability

        p(k | h) = exp(w[k]·h + b[k]) / (m(h) + Σ_j exp(w[j]·h + b[j]))

    where j runs over the new tokens, and m(h) is the same sum over the old ones. No new row
    changes m(h), so it is computed once, and all the old tokens count as one class.
    """
    model.untie()
    head, file = model.head, folder / "fitted_rows.pt"
    new = torch.from_numpy(model.change.new_ids).to(model.net.device)
    if not file.exists():
        states = _read(model, sequences, new, math.ceil(tokens / sequences.length))
        bias = 0 if head.bias is None else head.bias.detach()[new]
        rows = _regress(states, _targets(states, sequences, new), len(new), bias)
        draft = file.with_suffix(".part")
        torch.save(rows, draft)
        draft.replace(file)
    head.weight.data[new] = torch.load(file, new.device, weights_only=True)


@torch.no_grad()
def _read(model: ChangingModel, sequences: Sequences, new: Any, count: int) -> _States:
    """Run the model on the first `count` sequences."""
    parts = []
    with progress("reading states", count, " sequences") as bar:
        for first in range(0, count, _READ_AT_ONCE):
            numbers = range(first, min(first + _READ_AT_ONCE, count))
            ids, targets = sequences.stacked(numbers).to(new)
            logits, hidden = _forward(model, ids)
            # A few places at a time stay in the processor's cache, and need no fresh memory.
            places = logits.index_fill_(-1, new, -torch.inf).split(4, dim=1)
            log_old_mass = torch.cat([few.logsumexp(-1) for few in places], dim=1)
            by_sequence = [not sequences.is_replay(n) for n in numbers]
            in_corpus = torch.tensor(by_sequence, device=new.device)[:, None].expand_as(ids)
            fields = hidden[0], log_old_mass, ids, targets, in_corpus
            parts.append([field[targets != IGNORE] for field in fields])
            bar.update(len(numbers))
    return _States(*map(torch.cat, zip(*parts, strict=True)))


def _targets(states: _States, sequences: Sequences, new: Any) -> Callable[[Any], Any]:
    """Return a function that draws 32 target classes for each state of a batch.

    A state has only one true next token, which is too little to fit so many rows on. So a state
    of the corpus gets tokens that follow the same token anywhere in the corpus, drawn anew every
    time. A state of the replay keeps its true one.
    """
    ids, size = sequences.corpus.ids, sequences.tokenizer.vocab_size
    generator = np.random.default_rng(sequences.seed)
    # Every pair of neighbours that is learned, sorted by its first token.
    places = np.flatnonzero(np.roll(ids, -1) != sequences.unlearned)
    places = places[np.argsort(ids[places], kind="stable")]
    followers = ids.take(places + 1, mode="wrap")
    # Those of the token t are followers[cuts[t] : cuts[t + 1]].
    cuts = np.searchsorted(ids[places], np.arange(size + 1))
    # Class 0 is any old token, and the new tokens are the classes from 1 on.
    class_of = new.new_zeros(size)
    class_of[new] = torch.arange(1, len(new) + 1).to(new)

    def draw(batch: Any) -> Any:
        targets = states.next_token[batch, None].repeat(1, _FOLLOWERS)
        in_corpus = states.in_corpus[batch]
        tokens = states.token[batch][in_corpus, None].cpu().numpy()
        drawn = generator.integers(cuts[tokens], cuts[tokens + 1], (len(tokens), _FOLLOWERS))
        targets[in_corpus] = torch.from_numpy(followers[drawn]).to(targets)
        return class_of[targets]

    return draw


def _regress(states: _States, target_classes: Callable[[Any], Any], count: int, bias: Any) -> Any:
    """Return the `count` rows that Adam finds for the n states, by minimizing

        Σ_i weight[i] · mean of −log p(target | h[i]) over its targets  +  ridge · Σ_k |own[k]|²

    A state of the replay has the weight 3, and any other 1. On whitened states, a row is

        w[k] = shared + height[k] · level + own[k]

    `shared` says where any new token is likely, `height` how frequent this one is, and `own`
    where it is likelier than the others. Only `own` is penalized, so a rare token falls back on
    the first two.
    """
    whitening = _whitening(states.hidden)
    features = states.hidden @ whitening
    size, width = features.shape
    # Along this direction every state is about 1, so it serves as a bias where a model has none.
    mean = features.mean(dim=0)
    level = mean / mean.square().sum()
    weights = torch.where(states.in_corpus, 1.0, _REPLAY_WEIGHT)

    shared = features.new_zeros(width).requires_grad_()
    height = features.new_zeros(count, 1).requires_grad_()
    own = features.new_zeros(count, width).requires_grad_()
    rates = ((shared, 0.03), (height, 0.1), (own, 0.01))
    optimizer = torch.optim.Adam([{"params": [part], "lr": rate} for part, rate in rates])
    epochs = max(_EPOCHS, math.ceil(_LEAST_STEPS * _BATCH / size))
    batches = [batch for _ in range(epochs) for batch in torch.randperm(size).split(_BATCH)]
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(batches))

    for batch in progress("fitting rows", len(batches), " steps", batches):
        logits = features[batch] @ (shared + height * level + own).T + bias
        log_p = torch.cat([states.log_old_mass[batch, None], logits], dim=1).log_softmax(dim=1)
        losses = -log_p.gather(1, target_classes(batch)).mean(dim=1) * weights[batch]
        optimizer.zero_grad()
        # This is the objective over n, with the batch's mean in place of that of all states.
        (losses.mean() + _RIDGE * own.square().sum() / size).backward()
        optimizer.step()
        schedule.step()
    # The model will give the rows its states as they are, so the whitening goes into the rows.
    return (shared + height * level + own).detach() @ whitening.T


def _whitening(hidden: Any) -> Any:
    """Return the matrix that makes the states about equally long in every direction.

    A few directions are far longer than the others, and no one learning rate would suit both.
    With the second moments HᵀH / n = V diag(λ) Vᵀ, the matrix is V diag(λ + floor)^(−1/2). The
    floor keeps the directions that hold only noise from being blown up.
    """
    moments, directions = torch.linalg.eigh((hidden.T @ hidden).double() / len(hidden))
    floor = 0.05 * moments.median() + 1e-6 * moments.mean()
    return (directions / (moments.clamp(min=0) + floor).sqrt()).float()


def warm_up(
    model: ChangingModel,
    sequences: Sequences,
    parameters: Parameters,
    folder: Path,
    measured: Mapping[str, Stretches],
) -> Curve:
    """Train with `Trainer`, from the last checkpoint in `folder`. Return the curve on `measured`.

    The model is left as training left it, with frozen weights and hooks, fit only to be saved.
    """
    steps, gpus = parameters.steps, torch.cuda.device_count()
    arguments = transformers.TrainingArguments(
        output_dir=str(folder),
        max_steps=steps,
        per_device_train_batch_size=parameters.batch_size,
        warmup_steps=steps // 10,
        bf16=bool(gpus) and torch.cuda.is_bf16_supported(including_emulation=False),
        use_cpu=not gpus,
        use_cache=getattr(model.settings, "use_cache", False),  # Trainer writes it to the config
        save_steps=min(_MOST_UNSAVED_STEPS, max(1, steps // _CHECKPOINTS)),
        save_total_limit=1,
        seed=parameters.seed % 2**32,
        logging_strategy="no",
        disable_tqdm=True,
        report_to="none",
        dataloader_pin_memory=bool(gpus),
    )

    def collate(numbers: list[int]) -> dict[str, Any]:
        """A generator of transformers shifts its labels itself, so they stand beside their ids."""
        ids, labels = sequences.stacked(numbers)
        if model.generates:
            labels = torch.nn.functional.pad(labels, (1, -1), value=IGNORE)
        return {"input_ids": ids, "labels": labels}

    resumed = _last_checkpoint(folder)
    with progress("warming up", steps, " steps") as bar:
        trainer = transformers.Trainer(
            model.net,
            arguments,
            train_dataset=range(steps * parameters.batch_size * max(1, gpus)),
            data_collator=collate,
            callbacks=[_Watcher(bar, measured)],
            optimizers=(_optimizer(model, parameters), None),
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train(resume_from_checkpoint=resumed and str(folder / f"checkpoint-{resumed}"))
    figures = dict(entry["point"] for entry in trainer.state.log_history if "point" in entry)
    points = [
        Point(step=step, bits_per_byte=dict(zip(measured, bits, strict=True)))
        for step, bits in figures.items()
    ]
    return Curve(base={}, points=points, resumed_from=resumed)


def _optimizer(model: ChangingModel, parameters: Parameters) -> Any:
    """Let gradients reach only what is to learn, and return an optimizer for that.

    Adam never moves a row whose gradient is 0. No weight decays, since that would move it.
    """
    model.net.requires_grad_(parameters.whole_model)
    tables, rate, groups = model.tables(), parameters.learning_rate or _ROW_RATE, []
    if parameters.whole_model:
        layers = [own for own in model.net.parameters() if own not in set(tables)]
        rate, groups = _ROW_RATE, [{"params": layers, "lr": parameters.learning_rate or 5e-5}]
    old_ids = torch.tensor(np.delete(np.arange(model.change.size), model.change.new_ids))
    old_ids = old_ids.to(model.net.device)
    for table in tables:
        table.requires_grad_().register_hook(lambda grad: grad.index_fill(0, old_ids, 0))
        # Layers that learn can make up for a tied row that moves fast.
        fast = table is model.embeddings and (parameters.whole_model or not model.tied)
        groups.append({"params": [table], "lr": rate if fast else rate / _OUTPUT_SLOWER})
    return torch.optim.Adam(groups, fused=True)


@dataclass
class _Watcher(transformers.TrainerCallback):
    """Moves the bar, and keeps the curve in the trainer's state, which checkpoints save.

    That holds no names of domains, since a resumed run may call the same text otherwise.
    """

    bar: Any
    measured: Mapping[str, Stretches]

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        step = state.global_step
        self.bar.update(step - self.bar.n)
        if step in {state.max_steps * part // _CURVE_POINTS for part in range(_CURVE_POINTS + 1)}:
            # The next step sets the model to train again.
            plain = copy(model.eval())
            vars(plain).pop("forward", None)  # Trainer's is in bf16, and the base's in float32
            bits = Scorer(plain, 1).per_byte(self.measured, AFTER)
            state.log_history.append({"point": [step, list(bits.values())]})

    on_train_begin = on_step_end


def checkpoint_folder(parameters: Parameters, inputs: list[Any], warnings: list[str]) -> Path:
    """Return the run's own folder, whose name changes with the settings and with `inputs`.

    If what a stopped run left there is damaged, it is emptied.
    """
    settings = parameters.model_dump(exclude=_BESIDE_THE_POINT)
    described = json.dumps([inputs, settings, torch.cuda.device_count()])
    root = Path(parameters.checkpoint_dir or cache_folder()).expanduser()
    folder = root / f"korlab-adaptation-{xxhash.xxh3_128_hexdigest(described.encode())}"
    try:
        if _is_damaged(folder):
            shutil.rmtree(folder)
            warnings.append(f"A checkpoint in {root} was damaged, so the run started afresh.")
            say(warnings[-1])
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {root}: {error.strerror}. Set checkpoint_dir.") from None
    return folder


def _is_damaged(folder: Path) -> bool:
    """Whether a file that the run would go on from is missing, or does not load."""
    archives = list(folder.glob("fitted_rows.pt"))  # torch saves ZIP files, which have checksums
    try:
        if step := _last_checkpoint(folder):
            last = folder / f"checkpoint-{step}"
            archives += [last / name for name in ("optimizer.pt", "scheduler.pt", "rng_state.pth")]
            json.loads((last / "config.json").read_bytes())
            for shard in list(last.glob("*.safetensors")) or [last / "model.safetensors"]:
                load_file(shard)
        return any(ZipFile(archive).testzip() for archive in archives)
    except Exception:  # each library has its own
        return True


def _last_checkpoint(folder: Path) -> int | None:
    """Trainer writes its state last, so a checkpoint that was cut short has none that reads."""
    steps = []
    for state in folder.glob("checkpoint-*/trainer_state.json"):
        with suppress(ValueError):
            steps.append(json.loads(state.read_bytes())["global_step"])
    return max(steps, default=None)
