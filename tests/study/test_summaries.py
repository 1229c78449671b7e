"""Merging leaves its parts as they are, and a reading does not depend on the order of calls."""

import pickle
from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from korlab import load_tokenizer
from korlab.statistics import Smallest
from korlab.structure._run import summarize_texts
from korlab.study import CorpusParameters, Reading, merge, merge_all


@dataclass
class Summary:
    by_key: dict
    pair: tuple
    sample: Smallest


def summarize(words):
    by_key = {word: {"uses": Counter(word), "copies": [word]} for word in words}
    return Summary(by_key, (len(words), None), Smallest(2, [(word,) for word in words]))


@given(st.lists(st.lists(st.text("ab", max_size=2), unique=True), min_size=3, max_size=3))
def test_merging_is_associative_and_changes_no_part(batches):
    def parts():
        return list(map(summarize, batches))

    a, b, c = parts()
    total = merge(merge(a, b), c)
    assert [b, c] == parts()[1:]
    assert total == merge(parts()[0], merge_all([b, c])) and [b, c] == parts()[1:]
    assert total.pair == (sum(map(len, batches)), None)


@pytest.fixture
def reading():
    return Reading(CorpusParameters(corpus=["ko-constitution", "ko-bills"], limit_per_domain=30))


def test_a_total_leaves_each_domains_summary(reading, small):
    summarize = partial(summarize_texts, [load_tokenizer(small["merged"])], 0)
    scan = reading.scan(summarize, "counting")
    before = pickle.dumps(scan.summaries)
    first, second = (scan.total()[0]["merged.json"].tally.tokens.settled() for _ in range(2))
    assert pickle.dumps(scan.summaries) == before and np.array_equal(first, second)


def test_a_pass_accounts_for_itself(reading):
    state = dict(vars(reading))
    first, second = (reading.scan(lambda batch: len(batch.texts), "counting") for _ in range(2))
    assert vars(reading) == state and first.inputs() == second.inputs()
    assert first.total() == 60 and first.inputs().corpora[0].texts == 344
