"""How fast a tokenizer counts text that it has not seen."""

from collections.abc import Mapping, Sequence
from statistics import median
from time import perf_counter

import numpy as np

from korlab.errors import InputError
from korlab.tokenization import Tokenizer

# Not corpus text: an engine caches the words it meets, which would flatter the timing.
WARM_UP = [f"준비 운동 {number}, разминка, warm-up" for number in range(32)]


def time_counting(
    tokenizer: Tokenizer, samples: Mapping[str, Sequence[str]], repeats: int
) -> dict[str, float]:
    """Return the median seconds for each domain's sample. Every repeat starts cold."""
    elapsed: dict[str, list[float]] = {domain: [] for domain in samples}
    first: dict[str, np.ndarray] = {}
    for _ in range(repeats):
        cold = tokenizer.apart()
        cold.count(WARM_UP)
        for domain, texts in samples.items():
            start = perf_counter()
            counts = cold.count(texts)
            elapsed[domain].append(perf_counter() - start)
            if not np.array_equal(counts, first.setdefault(domain, counts)):
                raise InputError(
                    f"{tokenizer.name} gave different counts for the same texts of {domain!r}. "
                    "Switch off whatever makes it random."
                )
    return {domain: median(seconds) for domain, seconds in elapsed.items()}
