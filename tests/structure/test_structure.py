import json
import math
import statistics
import tracemalloc
from collections import Counter
from dataclasses import FrozenInstanceError, asdict
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from korlab import InputError, TokenBatch
from korlab.shards import _formats
from korlab.structure import run, sequence_structure, token_structure, views

IDS = st.sampled_from([0, 1, 2, 3, 5, 8, 13, 21, 34, 2**32, 2**40, 2**63 - 1])
POOLS = st.sampled_from([IDS, st.integers(0, 9), st.integers(65_530, 65_540)])  # each sorts its way
ROWS = POOLS.flatmap(
    lambda ids: st.lists(st.lists(ids, max_size=40), min_size=1, max_size=5)
).filter(any)


def reference(rows):
    tokens = Counter(token for row in rows for token in row)
    pairs = Counter(pair for row in rows for pair in pairwise(row))
    distances = []
    for row in rows:
        for at, token in enumerate(row):
            distances += [at - before for before in range(at) if row[before] == token][-1:]
    total, steps = tokens.total(), pairs.total() or 1
    conditional = peak = 0
    for token in tokens:
        following = [count for (first, _), count in pairs.items() if first == token]
        conditional -= sum(count * math.log2(count / sum(following)) for count in following)
        peak += max(following, default=0)
    return {
        "token_count": total,
        "vocab_size": max(tokens) + 1,
        "unique_tokens": len(tokens),
        "unique_token_ratio": len(tokens) / total,
        "unigram_entropy_bits": -sum(n / total * math.log2(n / total) for n in tokens.values()),
        "top_8_mass": sum(n for _, n in tokens.most_common(8)) / total,
        **{f"repeat_within_{k}": sum(d <= k for d in distances) / steps for k in (4, 8, 16)},
        "mean_repeat_distance": statistics.mean(distances or [0]),
        "median_repeat_distance": statistics.median(distances or [0]),
        "conditional_entropy_bits": conditional / steps,
        "mean_next_token_peak_prob": peak / steps,
    }


def stream(**values):
    return next(iter(run(**values).results["streams"].values()))


@given(ROWS)
def test_agrees_with_loops(rows):
    assert asdict(token_structure(rows)) == pytest.approx(reference(rows))
    joined = [token for row in rows for token in row]
    assert asdict(token_structure(rows, flatten=True)) == pytest.approx(reference([joined]))
    padded = [row + [-100] * (40 - len(row)) for row in rows]
    assert token_structure(np.array(padded), ignore_id=-100) == token_structure(rows)
    found, copies = sequence_structure(rows), Counter(map(tuple, rows))
    assert found == sequence_structure(padded, ignore_id=-100)
    assert (found.unique_sequences, found.top_sequence_mass) == (
        len(copies),
        max(copies.values()) / len(rows),
    )
    assert (found.seq_len is None) == (len(set(map(len, rows))) > 1)


@settings(max_examples=25)
@given(ROWS, st.integers(1, 9))
def test_streaming_in_any_blocks_changes_nothing(tmp_path_factory, rows, block):
    folder, joined = tmp_path_factory.mktemp("ids"), [token for row in rows for token in row]
    np.save(folder / "a.npy", np.array(joined))
    (folder / "a.jsonl").write_text("\n".join(json.dumps({"input_ids": row}) for row in rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_formats, "BATCH_TOKENS", block)
        lone, ragged = (stream(token_ids=folder / name) for name in ("a.npy", "a.jsonl"))
    assert lone["token_structure"] == pytest.approx(reference([joined]))
    assert ragged["token_structure"] == pytest.approx(reference(rows))
    assert ragged["sequence_structure"] == asdict(sequence_structure(rows))


@pytest.mark.slow  # its first input comes from the pinned NumPy's Zipf sampler
def test_equals_the_expected_values(expected, shared):
    inputs = [
        np.random.default_rng(0).zipf(1.2, 200000) % 4096,
        (shared / "data/ntrex/newstest2019-ref.kor.txt").read_bytes(),
        [7],
        [3, 1, 3, 3, 2, 1],
    ]
    for ids, right in zip(inputs, expected("structure").values(), strict=True):
        assert asdict(token_structure(ids)) == pytest.approx(right, abs=1e-5)


def test_every_container_gives_the_same():
    rows = [[1, 127, 1], [127, 127, 3]]
    right = token_structure(rows)
    forms = [np.array(rows, kind) for kind in ("i1", "u1", ">u2", "u8")]
    forms += [torch.tensor(rows, dtype=kind) for kind in (torch.int8, torch.uint16, torch.int64)]
    forms += [TokenBatch.from_rows(rows), list(torch.tensor(rows)), np.array(rows).T.copy().T]
    assert {token_structure(form) for form in forms} == {right}
    with pytest.raises(FrozenInstanceError):
        right.token_count = 0


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ([], "empty"),
        ([[], []], "empty"),
        ([1.0], "floats"),
        (torch.ones(2, dtype=torch.bfloat16), "floats"),
        ([True], "true and false"),
        ([1, -1], "negative"),
        ([1, 9], "not below vocab_size"),
        ([1, [2]], "mix"),
        ([[1], 2], "mix"),
        (np.zeros((2, 2, 2), int), "dimensions"),
        ("12", "not str"),
    ],
)
def test_refusals(ids, message):
    with pytest.raises(InputError, match=message):
        token_structure(ids, 9)


def test_memory_ignores_the_vocabulary():
    ids = np.random.default_rng(0).integers(2**40, size=50_000)
    tracemalloc.start()
    assert token_structure(ids, 2**40).unique_tokens == 50_000
    assert tracemalloc.get_traced_memory()[1] < 150 * len(ids)
    tracemalloc.stop()


def test_sources_of_known_entropy():
    generator = np.random.default_rng(0)
    chain = np.cumsum(generator.random(200_000) < 0.1) % 16  # stays put 9 times in 10
    entropy = -0.1 * math.log2(0.1) - 0.9 * math.log2(0.9)
    found = stream(token_ids=chain)
    assert found["token_structure"]["conditional_entropy_bits"] == pytest.approx(entropy, abs=0.01)
    assert found["held_out"]["cross_entropy_bits"] == pytest.approx(entropy, abs=0.02)
    assert found["shuffle"]["shuffled"]["conditional_entropy_bits"] == pytest.approx(4, abs=0.01)

    report = run(token_ids=generator.integers(2**17, size=200_000), vocab_size=2**17)
    (noise,) = report.results["streams"].values()
    assert noise["token_structure"]["conditional_entropy_bits"] < 2
    assert noise["held_out"]["cross_entropy_bits"] == pytest.approx(17, abs=0.02)
    assert "little or no order" in views.headline(report)[0] and not report.results["warnings"]
    assert "is order to learn" in views.headline(run(token_ids=chain))[0]


def test_copies_and_collapse_do_not_pass_for_structure():
    rows = np.random.default_rng(0).integers(256, size=(100, 50)).repeat(20, axis=0)
    report = run(token_ids=rows, vocab_size=256)
    assert next(iter(report.results["streams"].values()))["held_out"]["cross_entropy_bits"] > 7.9
    assert "95% of the input's" in " ".join(report.results["warnings"])
    assert "collapsed" in " ".join(run(token_ids=rows % 4, vocab_size=256).results["warnings"])


def test_every_format_gives_the_same(tmp_path):
    rows = np.random.default_rng(0).integers(300, size=(30, 20))
    np.save(tmp_path / "a.npy", rows)
    torch.save({"input_ids": torch.tensor(rows)}, tmp_path / "a.pt")
    pq.write_table(pa.table({"input_ids": rows.tolist()}), tmp_path / "a.parquet")
    rows.astype("uint16").tofile(tmp_path / "a.bin")
    right = stream(token_ids=rows)
    assert all(stream(token_ids=tmp_path / f"a.{end}") == right for end in ("npy", "pt", "parquet"))
    assert stream(token_ids=tmp_path / "a.bin", dtype="uint16") == stream(token_ids=rows.ravel())

    torch.save(Counter, tmp_path / "b.pt")
    torch.save(statistics.NormalDist(), tmp_path / "c.pt")
    np.save(tmp_path / "b.npy", rows / 2)
    (tmp_path / "b.bin").write_bytes(b"123")
    (tmp_path / "b.jsonl").write_text('{"input_ids": [1]}\n{"ids": [1]}')
    for name, options, message in [
        ("c.pt", {}, "weights_only"),
        ("b.pt", {}, "must be a list"),
        ("b.npy", {}, "floats"),
        ("a.bin", {}, "needs dtype"),
        ("b.bin", {"dtype": "uint16"}, "Cannot read"),
        ("b.jsonl", {}, "line 2"),
        ("a.npy", {"corpus": "ko-bills"}, "drop one"),
    ]:
        with pytest.raises(InputError, match=message):
            run(token_ids=tmp_path / name, **options)


def test_bits_per_byte_are_on_the_same_bytes(small):
    streams = run(tokenizers=list(small.values()), corpus="ko-constitution").results["streams"]
    plain, merged = (found["held_out"] for found in streams.values())
    assert plain["test_bytes"] == merged["test_bytes"] == plain["test_tokens"]
    assert plain["bits_per_byte"] == pytest.approx(plain["cross_entropy_bits"])
    low, high = merged["bits_per_byte_over_first_interval"]
    assert low < merged["bits_per_byte"] - plain["bits_per_byte"] < high < 0
