"""What the model learns from: sequences of the corpus, with some of the replay among them."""

from itertools import pairwise
from random import Random

import numpy as np

from korlab.adaptation._model import Model
from korlab.adaptation._scoring import AFTER
from korlab.adaptation._swap import Swap
from korlab.adaptation._texts import Material
from korlab.adaptation._windows import IGNORE, MASKED_SHARE, Ids, Window, masked
from korlab.adaptation.parameters import Parameters
from korlab.errors import InputError
from korlab.tokenization import TokenBatch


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
    """

    def __init__(self, model: Model, swap: Swap, material: Material, parameters: Parameters):
        self.tokenizer, self.generates, self.seed = swap.new, model.generates, parameters.seed
        self.separator = self.unlearned = swap.separators[AFTER]
        if parameters.learn_ends:
            if not model.generates or "eos" not in swap.new.special_ids:
                raise InputError("learn_ends needs a generator whose tokenizer has an eos_token.")
            self.separator, self.unlearned = swap.new.special_ids["eos"], IGNORE
        self.length = model.capped(parameters.sequence_length)
        self.replay_share = parameters.replay_percent / 100 if material.replay.training else 0
        streams = []
        for part in (material.corpus, material.replay):
            texts = sorted(part.training)  # so that the order of the files does not matter
            if parameters.shuffle_texts:
                Random(self.seed).shuffle(texts)
            streams.append(
                TokenStream(swap.new.encode(texts), self.separator, self.length, self.seed)
            )
        self.corpus, self.replay = streams

    def replays_before(self, number: int) -> int:
        return int(number * self.replay_share)

    def is_replay(self, number: int) -> bool:
        """Replay is spread evenly among the sequences."""
        return self.replays_before(number + 1) > self.replays_before(number)

    def __getitem__(self, number: int) -> Window:
        replays = self.replays_before(number)
        if self.is_replay(number):
            ids = self.replay.read(replays, self.length + 1)
        else:
            ids = self.corpus.read(number - replays, self.length + 1)
        if not self.generates:
            return self._masked(ids[1 : self.length - 1], number)
        targets = np.where(ids[1:] == self.unlearned, IGNORE, ids[1:])
        if ids[0] != self.separator:  # it starts inside a text, so nothing foretells its first
            ids[0], targets[0] = self.separator, IGNORE
        return Window(ids[:-1], targets)

    def _masked(self, ids: Ids, number: int) -> Window:
        ordinary = np.flatnonzero(~np.isin(ids, list(self.tokenizer.special_tokens)))
        order = np.random.default_rng([self.seed, number]).permutation(ordinary)
        chosen = order[: max(1, round(MASKED_SHARE * len(ordinary)))]
        return masked(self.tokenizer, ids, np.isin(np.arange(len(ids)), chosen))
