"""Output rows for the new tokens, fitted to what follows each token in the corpus.

The model reads some sequences once, and its last hidden states are kept. With the old rows
fixed, the new ones are then a logistic regression on those states. A state has only one true
next token, which is too little to fit so many rows on, so it is shown other tokens that follow
the same token anywhere in the corpus.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch

from korlab.adaptation._model import Model
from korlab.adaptation._sequences import Sequences
from korlab.adaptation._windows import IGNORE, Ids
from korlab.progress import progress

# These were chosen on held-out Korean and English Wikipedia.
_FOLLOWERS = 32
_REPLAY_WEIGHT = 3
_RIDGE = 1.0  # against the summed loss, so more states may move a row further
_EPOCHS, _BATCH, _LEAST_STEPS = 4, 256, 300
_READ_AT_ONCE = 4


class _States(NamedTuple):
    """For each place: its hidden state, the log of the old rows' mass, and its two tokens."""

    hidden: Any
    old_mass: Any
    token: Any
    target: Any
    in_corpus: Any


def obstacle(model: Model) -> str:
    """Return why the model's rows cannot be fitted, or nothing."""
    if not model.generates:
        return "an encoder predicts no next token"
    with _watching(model.head) as seen, torch.no_grad():
        logits = model.net(input_ids=torch.tensor([[0, 1]], device=model.net.device)).logits
        plain = bool(seen) and torch.allclose(model.head(seen[0]), logits, atol=1e-6)
    return "" if plain else "this model scales or caps its logits"


@contextmanager
def _watching(head: Any) -> Iterator[list[Any]]:
    seen: list[Any] = []
    with head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        yield seen


def fit(model: Model, sequences: Sequences, new_ids: Ids, tokens: int) -> None:
    """Set the new output rows of an untied model, from about `tokens` states."""
    head, device = model.head, model.net.device
    new = torch.from_numpy(new_ids).to(device)
    states = _read(model, sequences, new, -(-tokens // sequences.length))
    classes = torch.zeros(len(head.weight), dtype=torch.long, device=device)  # 0 is any old token
    classes[new] = torch.arange(1, len(new) + 1, device=device)
    draw = _followers(sequences)

    def targets(rows: Any) -> Any:
        found = states.target[rows, None].repeat(1, _FOLLOWERS)
        own = states.in_corpus[rows]
        found[own] = torch.from_numpy(draw(states.token[rows][own].cpu().numpy())).to(found)
        return classes[found]

    bias = 0 if head.bias is None else head.bias.detach()[new]
    head.weight.data[new] = _regress(states, targets, len(new), bias)


def _read(model: Model, sequences: Sequences, new: Any, count: int) -> _States:
    parts, device = [], model.net.device
    with progress("reading states", count, " sequences") as bar, torch.no_grad():
        for first in range(0, count, _READ_AT_ONCE):
            numbers = range(first, min(first + _READ_AT_ONCE, count))
            ids, targets = torch.from_numpy(np.stack([sequences[n] for n in numbers], 1)).to(device)
            with _watching(model.head) as seen:
                logits = model.net(input_ids=ids, use_cache=False).logits
            old_mass = logits.index_fill_(-1, new, -torch.inf).logsumexp(-1)
            own = [sequences.source(n)[0] is sequences.corpus for n in numbers]
            in_corpus = torch.tensor(own, device=device)[:, None].expand_as(ids)
            kept = targets != IGNORE
            parts.append([part[kept] for part in (seen[0], old_mass, ids, targets, in_corpus)])
            bar.update(len(numbers))
    return _States(*map(torch.cat, zip(*parts, strict=True)))


def _followers(sequences: Sequences) -> Callable[[Ids], Ids]:
    """Return a function that draws, for each token, some that follow it in the corpus."""
    ids, generator = sequences.corpus.ids, np.random.default_rng(sequences.seed)
    places = np.flatnonzero(ids[1:] != sequences.separator)
    places = places[np.argsort(ids[places], kind="stable")]
    leaders, followers = ids[places], ids[places + 1]
    cuts = np.searchsorted(leaders, np.arange(sequences.tokenizer.vocab_size + 1))

    def draw(tokens: Ids) -> Ids:
        low, high = cuts[tokens, None], cuts[tokens + 1, None]
        return followers[generator.integers(low, high, (len(tokens), _FOLLOWERS))]

    return draw


def _regress(states: _States, targets: Callable[[Any], Any], count: int, bias: Any) -> Any:
    """Return `count` rows. Each is a shared part, its own height, and a penalized rest.

    The states are whitened first: a few of their directions are far longer than the others.
    """
    hidden, size = states.hidden, len(states.hidden)
    spread, directions = torch.linalg.eigh((hidden.T @ hidden).double() / size)
    floor = 0.05 * spread.median() + 1e-6 * spread.mean()
    whitening = (directions / (spread.clamp(min=0) + floor).sqrt()).float()
    features = hidden @ whitening
    # The direction along which every state is about 1, which serves as a bias.
    level = features.mean(dim=0) / features.mean(dim=0).square().sum()
    weights = torch.where(states.in_corpus, 1.0, _REPLAY_WEIGHT)

    shared, height, rest = (
        hidden.new_zeros(shape).requires_grad_()
        for shape in ((len(level),), (count, 1), (count, len(level)))
    )
    rates = ((shared, 0.03), (height, 0.1), (rest, 0.01))
    optimizer = torch.optim.Adam([{"params": [part], "lr": rate} for part, rate in rates])
    epochs = max(_EPOCHS, -(-_LEAST_STEPS * _BATCH // size))
    batches = [b for _ in range(epochs) for b in torch.randperm(size).split(_BATCH)]
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(batches))
    with progress("fitting rows", len(batches), " steps") as bar:
        for batch in batches:
            logits = features[batch] @ (shared + height * level + rest).T + bias
            odds = torch.cat([states.old_mass[batch, None], logits], dim=1).log_softmax(dim=1)
            losses = -odds.gather(1, targets(batch)).mean(dim=1) * weights[batch]
            optimizer.zero_grad()
            (losses.mean() + _RIDGE * rest.square().sum() / size).backward()
            optimizer.step()
            schedule.step()
            bar.update()
    return (shared + height * level + rest).detach() @ whitening.T
