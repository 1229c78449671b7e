"""What the model learns from: sequences of the corpus, with some of the replay among them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from korlab.adaptation._windows import IGNORE, MASKED_SHARE, Ids, Window, masked
from korlab.tokenization import Tokenizer


@dataclass(frozen=True)
class Stream:
    """Texts end to end, each after a separator, and where sequences may start in them."""

    ids: np.ndarray
    starts: Ids

    @classmethod
    def of(
        cls, tokenizer: Tokenizer, texts: Sequence[str], separator: int, length: int, seed: int
    ) -> Self:
        batch = tokenizer.encode(sorted(texts))  # so that the order of the files does not matter
        ids = np.insert(batch.ids, batch.boundaries[:-1], separator)
        cuts = (batch.boundaries + np.arange(len(batch) + 1)).tolist()
        starts = [at for start, end in pairwise(cuts) for at in range(start, end, length)]
        return cls(ids, np.random.default_rng(seed).permutation(starts))

    def places(self, number: int, length: int) -> Ids:
        """Return where a sequence lies. It runs on into the next texts, so none needs padding."""
        return (self.starts[number % len(self.starts)] + np.arange(length)) % len(self.ids)


@dataclass(frozen=True)
class Sequences:
    """An endless, seeded supply of windows of `length` tokens.

    `separator` is a generator's start token, or an encoder's SEP.
    """

    tokenizer: Tokenizer
    corpus: Stream
    replay: Stream | None
    replay_share: float
    separator: int
    length: int
    generates: bool
    seed: int

    def source(self, number: int) -> tuple[Stream, Ids]:
        """Return a sequence's stream, and its tokens' places there. Replay is evenly spread."""
        share = self.replay_share if self.replay else 0
        earlier = int(number * share)
        if self.replay and int((number + 1) * share) > earlier:
            return self.replay, self.replay.places(earlier, self.length + 1)
        return self.corpus, self.corpus.places(number - earlier, self.length + 1)

    def __getitem__(self, number: int) -> Window:
        stream, places = self.source(number)
        ids = stream.ids[places].astype(np.int64)
        if not self.generates:
            return self._masked(ids[1 : self.length - 1], number)
        targets = np.where(ids[1:] == self.separator, IGNORE, ids[1:])
        if ids[0] != self.separator:  # it starts inside a text, so nothing foretells its first
            ids[0], targets[0] = self.separator, IGNORE
        return Window(ids[:-1], targets)

    def _masked(self, ids: Ids, number: int) -> Window:
        ordinary = np.flatnonzero(~np.isin(ids, list(self.tokenizer.special_tokens)))
        order = np.random.default_rng([self.seed, number]).permutation(ordinary)
        chosen = order[: max(1, round(MASKED_SHARE * len(ordinary)))]
        return masked(self.tokenizer, ids, np.isin(np.arange(len(ids)), chosen))
