"""The one counting pass: what each batch adds to a domain's totals."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from time import perf_counter_ns

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import Batch, Unit
from korlab.statistics import Smallest, bucket_sums, mix
from korlab.tokenization import ChatTemplate, Tokenizer
from korlab.unicode import table

SIDE_SAMPLE = 1000  # texts per domain for timing and the analyzers
EXAMPLES = 5
EXCERPT = 160


@dataclass
class DomainTotals:
    """What the tokenizers make of one domain. Arrays have an entry, or a column, per tokenizer.

    `buckets` has tokens summed by bucket, for resampling, and a last column of each bucket's units.
    """

    whitespace_units: int
    buckets: NDArray[np.int64]
    too_long: NDArray[np.int64]
    with_tools: int
    unknown: NDArray[np.int64]
    lossless: NDArray[np.int64]
    nanoseconds: NDArray[np.int64]
    sample: Smallest
    worst: tuple[Smallest, ...]
    lost: Smallest


@dataclass(frozen=True)
class Settings:
    """What counting needs of the parameters. `templates` has one per tokenizer, or none."""

    seed: int
    unit: Unit
    context_length: int | None
    templates: Sequence[ChatTemplate]


def count(tokenizers: Sequence[Tokenizer], settings: Settings, batch: Batch) -> DomainTotals:
    """Encode the batch once with each tokenizer; the first is the candidate."""
    texts, lots = batch.texts, mix(batch.hashes, settings.seed)
    encoded, times = [], []
    for tokenizer in tokenizers:
        start = perf_counter_ns()
        encoded.append(tokenizer.encode(texts))
        times.append(perf_counter_ns() - start)
    pairs = list(zip(tokenizers, encoded, strict=True))
    # Decoding takes only one core, so it runs side by side. It waits for the timed encoding.
    with ThreadPoolExecutor() as pool:
        decoding = [pool.submit(tokenizer.round_trips, texts, rows) for tokenizer, rows in pairs]
        words = _words(texts)
        intact = [future.result() for future in decoding]
    lengths = [rows.lengths for rows in encoded]
    unknown = [np.count_nonzero(rows.ids == t.unknown_id) for t, rows in pairs]
    chats = [row for row, beside in enumerate(batch.beside) if beside.conversation]
    conversations = [batch.beside[row].conversation for row in chats]
    for own, template in zip(lengths, settings.templates, strict=False):
        own[chats] = template.count(conversations)

    def worst_against(baseline: NDArray[np.int64]) -> Smallest:
        return Smallest.of(
            EXAMPLES,
            baseline - lengths[0],
            lambda row: (int(lots[row]), texts[row][:EXCERPT], int(lengths[0][row])),
            distinct=True,
        )

    lost = np.flatnonzero(~intact[0])
    return DomainTotals(
        whitespace_units=words,
        buckets=bucket_sums(batch.groups, [*lengths, batch.sizes(settings.unit)]),
        too_long=np.sum(np.array(lengths) > (settings.context_length or np.inf), axis=1),
        with_tools=sum('"tools": [' in text or '"tool_calls": [' in text for text in conversations),
        unknown=np.array(unknown),
        lossless=np.sum(intact, axis=1),
        nanoseconds=np.array(times),
        sample=Smallest.of(SIDE_SAMPLE, lots, lambda row: (texts[row],)),
        worst=tuple(map(worst_against, lengths[1:])),
        lost=Smallest.of(EXAMPLES, lots[lost], lambda row: (texts[lost[row]],), distinct=True),
    )


def _words(texts: Sequence[str]) -> int:
    """Return how many parts `str.split` would give, without making them.

    >>> _words([" a  b", "c\\u00a0😀 "])
    4
    """
    # Every kind of space is one unit of UTF-16, which is half as much to go through as UTF-32.
    units = np.frombuffer(" ".join(["", *texts]).encode("utf-16-le"), "<u2")
    space = table("isspace")[units]
    return int(np.count_nonzero(space[:-1] > space[1:]))
