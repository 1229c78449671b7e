"""Is each file safe to train on? The rules, with their thresholds. `_sentences.py` has the words.

A rule picks rows of the table of files that `Checker.check` returns. A limit is a percentage: of
some `part` in each file's `whole` count of documents, stretches or tokens.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from korlab.report import Verdict, cause_of
from korlab.shards._check import ShardCheck
from korlab.shards._documents import LONG_RUN
from korlab.shards._files import ShardOptions
from korlab.shards._sentences import Sentences
from korlab.statistics import MIN_TEXTS, ratio

if TYPE_CHECKING:
    from pandas import DataFrame, Series

    Rules = Mapping[Callable[[DataFrame], str], Series]  # a sentence, and the files it is said of

Said = dict[str, Iterable[str]]  # sentences, each with the names of its files

_USUAL = 1  # percent of a sound file's stretches that may not encode back, or look odd
_GARBLED = 10  # percent of a sample; web text that is sound has a U+FFFD here and there
_ROUND_TRIP_WITH_SEAMS = 20  # where documents touch, the joined text may be cut otherwise
_BURST = 20  # unknown tokens come in bursts, so this many tokens count as one draw
_WRAP = 2**16
_NEAR_WRAP = 64_000  # several vocabularies end here, and only wrapped ids go on to 65,535
_FALSE_ALARMS = 1e-4  # the chance, at most, that one rule names any file of a uniform set


def judge(
    shard: ShardCheck, files: DataFrame, tokenizer: str, limits: ShardOptions, warnings: list[str]
) -> Verdict:
    """Return the verdict, and add the files that it names to `shard` and to `warnings`.

    Each step sees only the files with text that passed those before it, since wrong ids hide a
    file's end tokens too.
    """
    say = Sentences(shard, tokenizer, limits)
    failures: Said = {}
    notes: Said = {}
    doubts: Said = {}

    # A file fails if it is not read as it was written,
    rules: Rules = {
        say.too_narrow: files.too_narrow,
        say.too_wide: files.too_wide & ((files.beyond > 0) | (not shard.vocab_size)),
        say.no_text: (files.documents == 0) & (files.first_tokens >= LONG_RUN),
        say.unknown_padding: files.unknown_padding,
    }
    files = _apply(rules, files, failures)

    # if it does not hold this tokenizer's ids of sound text,
    files = _apply({say.wrapped: _is_wrapped(files, shard, limits)}, files, failures)
    files = _with_round_trips(_with_missing_ends(files, limits), shard, limits)
    files = _apply({say.foreign: (files.beyond > 0) | files.under_limit}, files, failures)
    garbled = over_limit(files.garbled, files.stretches, _GARBLED, _USUAL)
    files = _apply({partial(say.garbled, _GARBLED): garbled}, files, failures)

    # or if its documents are wrong.
    files = _with_missing_ends(files, limits)
    unknown = over_limit(files.unknown / _BURST, files.tokens / _BURST, limits.max_unknown_percent)
    rules = {
        say.missing_ends: files.unended,
        say.doubled_ends: _standing_out(files.doubled, files.documents, 50),
        say.unknown_tokens: unknown,
        say.duplicates: _is_duplicated(files, limits.max_duplicate_percent),
    }
    files = _apply(rules, files, failures)

    # One that did not fail may deserve a look,
    files = files.assign(in_nfd=_standing_out(files.decomposed, files.stretches, 10, _USUAL))
    rules = {
        partial(say.unlike, files): _has_odd_size(files) | files.in_nfd,
        say.partly_missed: _standing_out(files.missed, files.stretches, 5, _USUAL, chance=0.1),
        say.within_a_document: files.ends == 0,
        say.all_doubled: (files.documents > 0) & (_pooled(files.doubled, files.documents) > 50),
    }
    _apply(rules, files, notes)
    warnings += notes
    shard.failed_files, shard.noted_files = _causes(failures), _causes(notes)
    if failures:
        return Verdict(status="fail", reasons=list(failures), warnings=warnings)

    # or keep the set from passing.
    if shard.distinct_documents < MIN_TEXTS:
        reasons = [say.too_little()]
    elif tokenizer and not shard.decoded:
        reasons = [say.only_specials()]
    else:
        rules = {
            say.padded_with_ends: files.filling > files.tokens / 100,
            say.mostly_missed: files.round_trip_percent < 50,
        }
        _apply(rules, files, doubts)
        shard.noted_files |= _causes(doubts)
        reasons = [" ".join(doubts)] if doubts else []
    return Verdict(
        status="undecided" if reasons else "pass",
        reasons=[*reasons, *say.tested()],
        warnings=warnings,
    )


def _is_wrapped(files: DataFrame, shard: ShardCheck, limits: ShardOptions) -> Series:
    """Whether the ids passed through 16 bits, though the vocabulary needs more."""
    needs_more = (shard.vocab_size or shard.eos_id + 1) > _WRAP
    narrow, near = files.id_bits <= 16, files.largest_id > _NEAR_WRAP
    # If they do not encode back either, they are the ids of a smaller vocabulary.
    foreign = ~near & (files.round_trip_percent < limits.min_round_trip_percent)
    # Among files with larger ids, a short one may stop below 65,536 by chance.
    by_chance = (files.tokens < 1000) & (shard.largest_id >= _WRAP)
    imperfect = over_limit(files.missed, files.stretches, 1, _USUAL) & ~by_chance
    shows_it = imperfect.where(files.stretches > 0, shard.eos_id >= _WRAP)
    return (files.largest_id < _WRAP) & needs_more & ((narrow & ~foreign) | (near & shows_it))


def _with_round_trips(files: DataFrame, shard: ShardCheck, limits: ShardOptions) -> DataFrame:
    """Add whether a file's documents are `joined`, and whether it encodes back `under_limit`."""
    limit, joined = limits.min_round_trip_percent, files.unended & files.packed
    under = over_limit(files.missed.mask(joined), files.stretches.mask(joined), 100 - limit, _USUAL)
    others_fail = (under | joined).any() or len(files) < shard.files
    if shard.decoded and shard.decoded.round_trip_percent < limit and not others_fail:
        # The set's own sample is another one, and may fall just short where no file's does.
        under |= files.index == files.round_trip_percent.idxmin()
    under |= joined & (files.round_trip_percent < min(limit, _ROUND_TRIP_WITH_SEAMS))
    return files.assign(joined=joined, under_limit=under)


def _with_missing_ends(files: DataFrame, limits: ShardOptions) -> DataFrame:
    """Add whether a file is `unended`: ends `never` occur, `often` lack, or do so for `long`."""
    ended = files.ends > 0
    # Where one stream was cut into files anywhere, a short file may lie within one document.
    # If the end token opens each document, as in llm.c, the last one is never closed: no cut.
    cut = files.packed & ended & (files.unclosed > 0) & ~files.starts_with_end
    never = ~ended & ~(files.packed & (files.tokens <= 2 * files.longest[cut].max()))
    often = over_limit(
        files.missing_ends.where(ended),
        files.documents.where(ended),
        limits.max_missing_end_percent,
    )
    long = (files.longest > limits.max_document_tokens) & ~never & ~often
    return files.assign(never=never, often=often, long=long, unended=never | often | long)


def _is_duplicated(files: DataFrame, limit: float) -> Series:
    """A file written twice is half copies, as a few documents can be by chance. But all repeat."""
    over = 100 * files.copies / files.documents > limit
    twice = over & _standing_out(files.repeated, files.documents, 90)
    return over_limit(files.copies, files.documents, limit) | twice


def _has_odd_size(files: DataFrame) -> Series:
    """Whether the bytes per token are a quarter off the median, and more in a small sample."""
    logs = files.bytes_per_token.where(files.text_bytes > 0).map(np.log)
    draws = files.stretches.clip(upper=files.documents)
    return abs(logs - logs.median()) > np.log(1.25) + 1.5 / draws**0.5


def over_limit(part: Series, whole: Series, limit: float, floor: float = 0) -> Series:
    """Pick the files that stand out or, if the others as a whole are over, all that are over."""
    outliers = _standing_out(part, whole, limit, floor, ceiling=limit)
    if _pooled(part[~outliers], whole[~outliers]) > limit:
        return 100 * part / whole > limit
    return outliers


def _standing_out(
    part: Series,
    whole: Series,
    limit: float,
    floor: float = 0,
    *,
    ceiling: float = 100,
    chance: float = _FALSE_ALARMS,
) -> Series:
    """Pick the files over `limit` that the usual rate does not explain.

    The usual rate is that of the set, but at least `floor` and at most `ceiling`.
    At a rate p, n draws reach a share q with a chance under exp(−n · D) (Chernoff's bound), where
    D = q · ln(q / p) + (1 − q) · ln((1 − q) / (1 − p)).

    >>> import pandas as pd
    >>> _standing_out(pd.Series([1, 10, 4]), pd.Series([2, 20, 100]), 5, ceiling=1).tolist()
    [False, True, False]
    """
    usual = np.clip(_pooled(part, whole), floor, ceiling)
    p = np.clip(usual / 100, 1e-12, 1 - 1e-12)
    q = (part / whole).clip(p, 1 - 1e-12)
    divergence = q * np.log(q / p) + (1 - q) * np.log((1 - q) / (1 - p))
    return (100 * part / whole > limit) & (q.count() * np.exp(-whole * divergence) < chance)


def _pooled(part: Series, whole: Series) -> float:
    return ratio(100 * part.sum(), whole.sum())


def _apply(rules: Rules, files: DataFrame, said: Said) -> DataFrame:
    """Say each rule's sentence of the files that it picks. Return the others that have text."""
    sound = files.documents > 0
    for sentence, picked in rules.items():
        if picked.any():
            said[sentence(files[picked])] = files.index[picked]
        sound &= ~picked
    return files[sound]


def _causes(said: Said) -> dict[str, str]:
    """Return each file with the heading of the first sentence that names it."""
    return {name: cause_of(sentence) for sentence in reversed(said) for name in said[sentence]}
