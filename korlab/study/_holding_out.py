"""Holding text out: the one rule by which every study keeps its test apart from what it learns.

1. The hash of a text's letters and digits decides whether it is held out, so copies go together.
2. A text of the corpus is dropped if it is a copy of an evaluation text, or mostly such text.
3. A text is not scored if the texts that are left to learn from still hold most of it.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from korlab.corpora import Batch
from korlab.errors import InputError, some
from korlab.report import CorpusInput
from korlab.statistics import MIN_TEXTS, Smallest, hashes_of, mix
from korlab.study._declaring import CorpusParameters
from korlab.study._reading import Reading, Scan, reading_beside
from korlab.tokenization import TokenBatch, run_hashes, starts_of

# Counted in bytes, a run holds about as much in any script: 40 Latin letters, 20 Cyrillic
# ones or 14 Hangul syllables.
RUN_BYTES = 40
_NOT_CONTENT = re.compile(r"[\W_]+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|[\n。]")
_FILTER_BITS = 26
_MOST = 0.5  # of a text's runs
_MOST_SCORED = 100_000  # texts in a domain
_BATCH = 2000  # texts
LAYOUT = {"text_field", "header", "roles"}  # what a further corpus shares with the main one

MEMORY_GIB = 8
# What learning takes at its peak: in any case, for each byte of text, and for each text.
_FIXED_GIB, _PER_BYTE, _PER_TEXT = 1.25, 16, 400
_LOTS = 2**16


def content(text: str) -> bytes:
    """Return what copies of a text share: its letters and digits, composed and in one case.

    >>> content("Good, GOOD!") == content("good good"), content("?!")
    (True, b'?!')
    """
    return (_NOT_CONTENT.sub("", unicodedata.normalize("NFC", text)) or text).casefold().encode()


def _bytes_of(contents: Sequence[bytes]) -> TokenBatch:
    data = np.frombuffer(b"".join(contents), np.uint8)
    return TokenBatch(data, starts_of(contents))


def _leading_bits(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return hashes >> np.uint64(64 - _FILTER_BITS)


class EvaluationText:
    """The hashes of some texts, and of all their runs.

    A text overlaps these if over `share` of its runs are among theirs. By default, one is enough.
    """

    def __init__(self, batches: Iterable[Sequence[str]], share: float = 0) -> None:
        self._share = share
        texts, runs = [np.empty(0, np.uint64)], [np.empty(0, np.uint64)]
        for batch in batches:
            contents = [content(text) for text in batch]
            texts.append(hashes_of(contents))
            runs.append(run_hashes(_bytes_of(contents), RUN_BYTES)[0])
        self._texts = np.unique(np.concatenate(texts))
        self._runs = np.sort(np.concatenate(runs))
        self._may_hold = np.zeros(2**_FILTER_BITS, bool)  # spares most runs a binary search
        self._may_hold[_leading_bits(self._runs)] = True

    def holds(self, keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
        """Return which hashes of contents are those of an evaluation text."""
        return np.isin(keys, self._texts, kind="sort")  # NumPy 2.0's table overflows on one hash

    def overlaps(self, contents: Sequence[bytes]) -> NDArray[np.bool_]:
        """Return which contents overlap an evaluation text."""
        shared = np.bincount(self.shared_runs(contents)[1], minlength=len(contents))
        runs = np.fromiter(map(len, contents), int) - (RUN_BYTES - 1)
        return shared > self._share * runs.clip(min=0)

    def shared_runs(self, contents: Sequence[bytes]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the hash of each run that an evaluation text has too, and the row that has it."""
        if not len(self._runs):
            return self._runs, np.empty(0, np.intp)
        rows = _bytes_of(contents)
        hashes, starts = run_hashes(rows, RUN_BYTES)
        likely = self._may_hold[_leading_bits(hashes)]
        hashes, starts = hashes[likely], starts[likely]
        nearest = np.searchsorted(self._runs, hashes).clip(max=len(self._runs) - 1)
        shared = self._runs[nearest] == hashes
        return hashes[shared], rows.row_numbers[starts[shared]]


@dataclass
class Split:
    """One domain's texts by their fate.

    For each training text, `copies` says how often it counts, `contents` is the hash that its
    copies share, and `hashes` the hash of its exact bytes.
    """

    training: list[str] = field(default_factory=list)
    copies: list[int] = field(default_factory=list)
    contents: list[int] = field(default_factory=list)
    held_out: list[str] = field(default_factory=list)
    hashes: list[int] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def dropped(self) -> int:
        return self.counts["dropped_equal"] + self.counts["dropped_overlapping"]


def split_corpus(
    reading: Reading,
    evaluation: EvaluationText,
    *,
    holdout_percent: float,
    weights: Mapping[str, float],
    seed: int,
    memory_gib: float = MEMORY_GIB,
) -> Scan[Split]:
    """Return each domain's texts by their fate. Of too large a corpus, a seeded share is taken."""

    def cost(batch: Batch) -> NDArray[Any]:
        kept = min(1, weights.get(batch.domain, 1) + holdout_percent / 100)
        needs = kept * (_PER_BYTE * batch.sizes("bytes") + _PER_TEXT)
        return np.bincount(_lots(batch, seed), needs.round(), _LOTS)

    needed = np.cumsum(reading.scan(cost, "sizing").total())
    lots_taken = int(np.searchsorted(needed, (memory_gib - _FIXED_GIB) * 2**30, "right"))

    def split(batch: Batch) -> Split:
        """Decide by a text's content alone, so that its copies, in any domain, share its fate."""
        rows = np.flatnonzero(_lots(batch, seed) < lots_taken)
        texts, hashes = [batch.texts[row] for row in rows], batch.hashes[rows]
        contents = [content(text) for text in texts]
        keys = hashes_of(contents)
        equal = evaluation.holds(keys)
        overlapping = evaluation.overlaps(contents) & ~equal
        clean = ~equal & ~overlapping

        lots = mix(keys, seed)
        held = clean & (lots / 2**64 < holdout_percent / 100)
        # A weight of 2.3 gives two copies, and a third to 30% of the texts.
        copies = (weights.get(batch.domain, 1) + mix(lots) / 2**64).astype(np.int64)
        used = np.flatnonzero(clean & ~held & (copies > 0))
        return Split(
            training=[texts[row] for row in used],
            copies=copies[used].tolist(),
            contents=keys[used].tolist(),
            held_out=[texts[row] for row in np.flatnonzero(held)],
            hashes=hashes[used].tolist(),
            counts=Counter(
                trained_on=len(used),
                dropped_equal=int(equal.sum()),
                dropped_overlapping=int(overlapping.sum()),
                held_out=int(held.sum()),
                left_out_by_weight=int((clean & ~held & (copies == 0)).sum()),
                left_out_by_budget=len(batch.texts) - len(texts),
            ),
        )

    return reading.scan(split, "reading")


def over_budget(splits: Iterable[Split]) -> Iterator[str]:
    """Yield a warning if the corpus was sampled."""
    fates = sum((part.counts for part in splits), Counter())
    if left := fates["left_out_by_budget"]:
        yield (
            f"The corpus does not fit in the memory budget, so a random {fates.total() - left:,} "
            f"of its {fates.total():,} texts were used."
        )


def _lots(batch: Batch, seed: int) -> NDArray[np.intp]:
    return (mix(mix(batch.hashes, seed)) % _LOTS).astype(np.intp)


@dataclass(frozen=True)
class HeldOut:
    """A corpus in two parts that share no text: one to learn from, and one to test on."""

    splits: dict[str, Split]
    scored: dict[str, list[str]]
    """The texts to test on, by domain and in a seeded order: those held out, then `evaluate`."""
    available: dict[str, int]
    """How many texts each of those domains offered."""
    left_out: dict[str, int]
    """How many were not scored, because the text to learn from holds most of them."""
    inputs: list[CorpusInput]
    warnings: list[str]

    @property
    def learned(self) -> dict[str, list[str]]:
        """The texts to learn from, by domain."""
        return {name: part.training for name, part in self.splits.items() if part.training}

    @property
    def dropped(self) -> int:
        """How many texts of the corpus are not learned from, because they overlap `evaluate`."""
        return sum(part.dropped for part in self.splits.values())


def hold_out(
    parameters: CorpusParameters,
    percent: float,
    evaluate: Any,
    *,
    kib: float,
    distinct: bool = False,
    memory_gib: float = MEMORY_GIB,
) -> HeldOut:
    """Hold out `percent` of the corpus, and test on that and on the corpus `evaluate`, if any.

    A domain is tested on `kib` of text, or on all if that is 0. With `distinct`, copies count once.
    """
    seed, reading = parameters.seed, Reading(parameters)

    def in_order(texts: Sequence[str]) -> Smallest:
        lots = mix(hashes_of(text.encode() for text in texts), seed)
        return Smallest.of(_MOST_SCORED, lots, lambda row: (texts[row],), distinct=distinct)

    evaluation, available, inputs, warnings = {}, {}, [], []
    if is_given(evaluate):
        beside = reading_beside(evaluate, parameters, LAYOUT | {"domain_field"}, LAYOUT)
        others = beside.scan(lambda batch: in_order(batch.texts), "reading")
        inputs, warnings = others.inputs().corpora, others.warnings()
        for item, ordered in zip(inputs, others.summaries.values(), strict=True):
            name = item.name
            if name in reading.corpus:
                item.name += " (evaluate)"
                name = item.name if percent else name
            evaluation[name] = _first([text for _, text in ordered.items], kib)
            available[name] = item.texts

    scan = split_corpus(
        reading,
        # A long text that only shares a phrase stays. If that gives a test away, the test goes.
        EvaluationText(evaluation.values(), share=_MOST),
        holdout_percent=percent,
        weights={},
        seed=seed,
        memory_gib=memory_gib,
    )
    whole = scan.total()
    if not whole.training:
        raise InputError(
            "No text of the corpus is left to learn from: all are held out, or are in evaluate."
        )
    held = {name: part.held_out for name, part in scan.summaries.items() if percent}
    offered = {name: [text for _, text in in_order(held[name]).items] for name in held} | evaluation
    fresh = _unseen(offered, whole.training)
    left_out = {name: len(offered[name]) - len(fresh[name]) for name in offered}
    if repeated := [f"{count:,} of {name}" for name, count in left_out.items() if count]:
        warnings.append(
            f"Texts that are mostly in the corpus too were not scored: {some(repeated)}."
        )
    return HeldOut(
        splits=scan.summaries,
        scored={name: _first(texts, kib) for name, texts in fresh.items()},
        available={name: len(texts) for name, texts in held.items()} | available,
        left_out=left_out,
        inputs=scan.inputs().corpora + inputs,
        warnings=[*scan.warnings(), *warnings, *over_budget([whole])],
    )


def is_given(spec: Any) -> bool:
    """Whether a parameter names a corpus. A table cannot be asked with `if`."""
    return not (spec is None or (isinstance(spec, str | list | dict) and not spec))


def _first(texts: list[str], kib: float) -> list[str]:
    """Return whole texts until they hold `kib` and are enough for a verdict, or all if it is 0."""
    sizes = np.cumsum([len(text.encode()) for text in texts])
    return texts[: max(MIN_TEXTS, int(np.searchsorted(sizes, kib * 1024)) + 1)] if kib else texts


def _sentences(text: str) -> set[bytes]:
    return {content(part) for part in _SENTENCE_END.split(text) if part.strip()}


def _unseen(offered: Mapping[str, list[str]], learned: Sequence[str]) -> dict[str, list[str]]:
    """Leave out each text of which `learned` has all the sentences, or over half of the runs.

    >>> _unseen({"a": ["The END", "The end. Or not?"]}, ["It rains. The end."])
    {'a': ['The end. Or not?']}
    """
    index, seen = EvaluationText(offered.values()), set()
    new_sentences = {
        one for texts in offered.values() for text in texts for one in _sentences(text)
    }
    for start in range(0, len(learned), _BATCH):
        batch = learned[start : start + _BATCH]
        seen.update(index.shared_runs(list(map(content, batch)))[0].tolist())
        new_sentences.difference_update(*map(_sentences, batch))

    def is_new(text: str) -> bool:
        runs = run_hashes(_bytes_of([content(text)]), RUN_BYTES)[0].tolist()
        known = sum(run in seen for run in runs)
        return known <= _MOST * len(runs) and not new_sentences.isdisjoint(_sentences(text))

    return {name: list(filter(is_new, texts)) for name, texts in offered.items()}
