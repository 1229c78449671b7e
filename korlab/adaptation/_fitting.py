"""Output rows for the new tokens, fitted to what follows each token in the corpus.

The model reads some sequences once, and its last hidden states are kept. With the old rows
fixed, the new ones are then a logistic regression on those states. For a state h, a new token k
with the row w[k] and the bias b[k] has the probability

    p(k | h) = exp(w[k]·h + b[k]) / (m(h) + Σ_j exp(w[j]·h + b[j]))

where j runs over the new tokens, and m(h) is the same sum over the old ones. No new row changes
m(h), so it is computed once, and all the old tokens count as one class.

A state has only one true next token, which is too little to fit so many rows on. So a state of
the corpus gets 32 targets, drawn from the tokens that follow the same token anywhere in the
corpus. A state of the replay keeps its true one.
"""

import math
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
    """What the model has read. Each tensor has a row for every position that has a target."""

    hidden: Any  # h
    log_old_mass: Any  # log m(h)
    token: Any  # the token at that position
    next_token: Any
    in_corpus: Any  # false in the replay


def obstacle(model: Model) -> str:
    """Return why the model's rows cannot be fitted, or nothing."""
    if not model.generates:
        return "an encoder predicts no next token"
    # The regression takes a logit to be w·h + b, so the model must return the head's own output.
    with _inputs_of(model.head) as hidden, torch.no_grad():
        logits = model.net(input_ids=torch.tensor([[0, 1]], device=model.net.device)).logits
        if hidden and torch.allclose(model.head(hidden[0]), logits, atol=1e-6):
            return ""
    return "this model scales or caps its logits"


@contextmanager
def _inputs_of(layer: Any) -> Iterator[list[Any]]:
    """Yield a list that collects the input of each call to a layer."""
    seen: list[Any] = []
    with layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        yield seen


def fit(model: Model, sequences: Sequences, new_ids: Ids, tokens: int) -> None:
    """Set the new output rows of an untied model, from about `tokens` states."""
    head = model.head
    new = torch.from_numpy(new_ids).to(model.net.device)
    states = _read(model, sequences, new, math.ceil(tokens / sequences.length))
    draw_followers = _followers(sequences)

    # Class 0 is any old token, and the new tokens are the classes from 1 on.
    class_of = new.new_zeros(len(head.weight))
    class_of[new] = torch.arange(1, len(new) + 1).to(new)

    def target_classes(batch: Any) -> Any:
        """Return `_FOLLOWERS` classes for each state, drawn anew every time that it is seen."""
        targets = states.next_token[batch, None].repeat(1, _FOLLOWERS)
        in_corpus = states.in_corpus[batch]
        followers = draw_followers(states.token[batch][in_corpus].cpu().numpy())
        targets[in_corpus] = torch.from_numpy(followers).to(targets)
        return class_of[targets]

    bias = 0 if head.bias is None else head.bias.detach()[new]
    head.weight.data[new] = _regress(states, target_classes, len(new), bias)


@torch.no_grad()
def _read(model: Model, sequences: Sequences, new: Any, count: int) -> _States:
    """Run the model on the first `count` sequences."""
    parts = []
    with progress("reading states", count, " sequences") as bar:
        for first in range(0, count, _READ_AT_ONCE):
            numbers = range(first, min(first + _READ_AT_ONCE, count))
            # A sequence is its ids and its targets, so this stacks two matrices.
            ids, targets = torch.from_numpy(np.stack([sequences[n] for n in numbers], 1)).to(new)
            with _inputs_of(model.head) as hidden:
                logits = model.net(input_ids=ids, use_cache=False).logits
            # A few places at a time stay in the processor's cache, and need no fresh memory.
            places = logits.index_fill_(-1, new, -torch.inf).split(4, dim=1)
            log_old_mass = torch.cat([few.logsumexp(-1) for few in places], dim=1)
            by_sequence = [not sequences.is_replay(n) for n in numbers]
            in_corpus = torch.tensor(by_sequence, device=new.device)[:, None].expand_as(ids)
            fields = hidden[0], log_old_mass, ids, targets, in_corpus
            parts.append([field[targets != IGNORE] for field in fields])
            bar.update(len(numbers))
    return _States(*map(torch.cat, zip(*parts, strict=True)))


def _followers(sequences: Sequences) -> Callable[[Ids], Ids]:
    """Return a function that draws, for each token, some that follow it in the corpus."""
    ids = sequences.corpus.ids
    generator = np.random.default_rng(sequences.seed)
    # Every pair of neighbours that is learned, sorted by its first token.
    places = np.flatnonzero(np.roll(ids, -1) != sequences.unlearned)
    places = places[np.argsort(ids[places], kind="stable")]
    followers = ids.take(places + 1, mode="wrap")
    # Those of the token t are followers[cuts[t] : cuts[t + 1]].
    cuts = np.searchsorted(ids[places], np.arange(sequences.tokenizer.vocab_size + 1))

    def draw(tokens: Ids) -> Ids:
        low, high = cuts[tokens, None], cuts[tokens + 1, None]
        return followers[generator.integers(low, high, (len(tokens), _FOLLOWERS))]

    return draw


def _whitening(hidden: Any) -> Any:
    """Return the matrix that makes the states about equally long in every direction.

    A few directions are far longer than the others, and no one learning rate would suit both.
    With the second moments HᵀH / n = V diag(λ) Vᵀ, the matrix is V diag(λ + floor)^(−1/2). The
    floor keeps the directions that hold only noise from being blown up.
    """
    moments, directions = torch.linalg.eigh((hidden.T @ hidden).double() / len(hidden))
    floor = 0.05 * moments.median() + 1e-6 * moments.mean()
    return (directions / (moments.clamp(min=0) + floor).sqrt()).float()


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

    with progress("fitting rows", len(batches), " steps") as bar:
        for batch in batches:
            logits = features[batch] @ (shared + height * level + own).T + bias
            log_p = torch.cat([states.log_old_mass[batch, None], logits], dim=1).log_softmax(dim=1)
            losses = -log_p.gather(1, target_classes(batch)).mean(dim=1) * weights[batch]
            optimizer.zero_grad()
            # This is the objective over n, with the batch's mean in place of that of all states.
            (losses.mean() + _RIDGE * own.square().sum() / size).backward()
            optimizer.step()
            schedule.step()
            bar.update()
    # The model will give the rows its states as they are, so the whitening goes into the rows.
    return (shared + height * level + own).detach() @ whitening.T
