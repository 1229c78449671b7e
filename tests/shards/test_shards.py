import json
from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import korlab
from korlab import InputError
from korlab.cli import main
from korlab.shards import _documents, _formats
from korlab.structure import run

from .shard_files import WRITERS, flat, jsonl, llmc, megatron, nanogpt, packed_npy, packed_parquet

# The quick tests try every format and every tokenizer. The other pairs of them are slow ones.
QUICK = {
    "gpt2": [llmc, packed_npy, packed_parquet],
    "qwen": [nanogpt],
    "xlmr": [megatron],
    "sentencepiece": [jsonl],
}
each_format = pytest.mark.parametrize(
    ("tokenizer", "write"),
    [
        pytest.param(
            name,
            write,
            id=f"{name}-{write.__name__}",
            marks=() if write in quick else pytest.mark.slow,
        )
        for name, quick in QUICK.items()
        for write in WRITERS
    ],
    indirect=["tokenizer"],
)


@pytest.fixture(scope="module")
def texts(law):
    english = list(dict.fromkeys(korlab.load_corpus("en-interface")["en-interface"]))
    return list(dict.fromkeys(law))[:250] + english[:150]


@pytest.fixture(scope="module")
def tokenizer(request, loaded, fallback_model):
    return loaded(fallback_model if request.param == "sentencepiece" else request.param)


def ended(tokenizer, texts):
    return [[*ids, tokenizer.special_ids["eos"]] for ids in tokenizer.encode(texts).tolist()]


def fitting(tokenizer):
    return "uint16" if tokenizer.vocab_size <= 2**16 else "int32"


def cause(path, **options):
    verdict = run(token_ids=path, **options).verdict
    assert verdict.status == "fail"
    return [reason.partition(":")[0] for reason in verdict.reasons]


@each_format
def test_a_clean_shard_passes_and_each_planted_defect_fails_for_its_own_cause(
    write, tokenizer, texts, loaded, tmp_path
):
    documents, dtype = ended(tokenizer, texts), fitting(tokenizer)
    report = run(token_ids=write(tmp_path / "clean", documents, dtype), tokenizer=tokenizer)
    assert report.verdict.status == "pass", report.verdict.reasons
    assert report.results["shard"]["decoded"]["valid_percent"] == 100
    assert report.results["shard"]["documents"] >= len(texts) - 25 * (write is packed_npy)

    def planted(rows, dtype=dtype):
        return cause(write(tmp_path / "bad", rows, dtype), tokenizer=tokenizer)

    assert planted(documents[:100] + documents) == ["Duplicated documents"]
    assert planted([ids[:-1] for ids in documents]) == ["Missing end token"]
    halves = [flat([ids], "int32").view("uint16").tolist() for ids in documents]
    if write is not nanogpt:  # without a header, those bytes are simply a clean int32 file
        assert planted(halves, "uint16") == ["Wrong dtype"]
    for other in {"t5", "tekken"}:
        foreign = ended(loaded(other), texts)
        assert planted(foreign, fitting(loaded(other))) == ["Another tokenizer's ids"]
    if tokenizer.vocab_size > 2**16:
        assert planted(documents, "uint16") == ["Ids wrapped at 65,536"]


def test_every_format_gives_the_counts_of_its_documents(loaded, texts, tmp_path):
    gpt2 = loaded("gpt2")
    documents = ended(gpt2, texts + texts[:8])
    lengths = sorted(len(ids) - 1 for ids in documents)
    for write in set(WRITERS) - {packed_npy}:
        path = write(tmp_path / write.__name__, documents, "uint16")
        shard = run(token_ids=path, tokenizer=gpt2).results["shard"]
        assert (shard["documents"], shard["distinct_documents"]) == (408, 400)
        assert shard["duplicate_percent"] == pytest.approx(100 * 8 / 408)
        assert shard["tokens"] == sum(lengths) + 408
        assert shard["special_tokens"] == {"<|endoftext|>": 408}
        assert (shard["lengths"]["median"], shard["lengths"]["max"]) == (lengths[204], lengths[-1])
        assert all(any(s.strip("\ufffd") in t for t in texts) for s in shard["decoded"]["samples"])
    private = run(token_ids=path, tokenizer=gpt2, include_examples=False)
    assert private.results["shard"]["decoded"]["samples"] == []


@settings(max_examples=20)
@given(st.lists(st.integers(0, 3), min_size=30, max_size=90), st.integers(1, 9), st.integers(1, 20))
def test_documents_do_not_depend_on_rows_or_batches(tmp_path_factory, ids, width, batch):
    ids = [1, *ids][: (len(ids) + 1) // width * width]
    right = [tuple(run) for is_end, run in groupby(ids, lambda i: i == 0) if not is_end]
    path = tmp_path_factory.mktemp("ids") / "a.npy"
    np.save(path, np.reshape(ids, (-1, width)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_formats, "BATCH_TOKENS", batch)
        shard = run(token_ids=path, eos_id=0).results["shard"]
    assert (shard["documents"], shard["distinct_documents"]) == (len(right), len(set(right)))
    assert shard["lengths"]["max"] == max(map(len, right))


def test_a_document_longer_than_what_is_hashed_keeps_its_length(tmp_path, monkeypatch):
    monkeypatch.setattr(_formats, "BATCH_TOKENS", 7)
    monkeypatch.setattr(_documents, "_HASHED", 10)
    long = [*range(1, 51), 0]
    path = nanogpt(tmp_path / "a", [long, [5, 0], long, long[:40]], "uint16")
    report = run(token_ids=path, dtype="uint16", eos_id=0, max_document_tokens=49)
    shard = report.results["shard"]
    assert (shard["documents"], shard["distinct_documents"], shard["lengths"]["max"]) == (4, 3, 50)
    assert "50 tokens pass without the id 0" in report.verdict.reasons[0]


def test_megatron_rows_are_documents_by_any_of_its_names(tmp_path, monkeypatch):
    monkeypatch.setattr(_formats, "BATCH_TOKENS", 50)
    rows = [list(range(n, 2 * n + 3)) for n in range(40)]
    megatron(tmp_path / "a", rows, "int32", pieces=3)
    right = run(token_ids=rows).results["streams"]["records"]
    for name in ("a", "a.bin", "a.idx", "", "*"):
        assert run(token_ids=tmp_path / name).results["streams"]["a.bin"] == right


def test_a_header_is_not_tokens(tmp_path):
    rows = [list(range(5, 700))]
    for dtype in ("uint16", "uint32"):
        report = run(token_ids=llmc(tmp_path / "a", rows, dtype), dtype=dtype)
        assert (
            report.results["streams"]["a.bin"] == run(token_ids=rows).results["streams"]["records"]
        )
        assert report.inputs.corpora[0].layout == f"llm.c, {dtype}"


def test_a_dtype_that_contradicts_the_file_is_refused(loaded, texts, tmp_path):
    documents = ended(loaded("gpt2"), texts)
    wide = nanogpt(tmp_path / "wide", documents, "int32")
    narrow = nanogpt(tmp_path / "narrow", documents * 2, "uint16")
    for path, options, message in [
        (llmc(tmp_path / "a", documents, "uint16"), {"dtype": "int32"}, "is llm.c, uint16"),
        (megatron(tmp_path / "b", documents, "int32"), {"dtype": "uint16"}, "is Megatron, int32"),
        (wide, {"dtype": "uint16"}, "is not uint16"),
        (narrow, {"dtype": "uint16", "tokenizer": loaded("qwen")}, "cannot hold"),
        (narrow, {"dtype": "uint16", "vocab_size": 65_537}, "cannot hold"),
    ]:
        with pytest.raises(InputError, match=message):
            run(token_ids=path, **options)
    assert cause(wide, dtype="uint16", tokenizer=loaded("gpt2")) == ["Wrong dtype"]
    assert cause(narrow, dtype="uint32", eos_id=50256) == ["Wrong dtype"]
    assert "Check dtype" in run(token_ids=narrow, dtype="uint32").results["warnings"][-1]


def test_a_damaged_shard_is_refused(tmp_path):
    rows = [[1, 2, 3], [4, 5]]
    for write, suffix, keep, message in [
        (llmc, ".bin", -2, "cut short"),
        (megatron, ".bin", -2, "index describes 10"),
        (megatron, ".idx", -8, "cut short"),
        (megatron, ".idx", 5, "not Megatron's index"),
    ]:
        path = write(tmp_path / write.__name__, rows, "uint16")
        cut = path.with_suffix(suffix)
        cut.write_bytes(cut.read_bytes()[:keep])
        with pytest.raises(InputError, match=message):
            run(token_ids=path)


def test_duplicates_are_found_across_the_files_of_a_folder(loaded, texts, tmp_path):
    documents = ended(loaded("gpt2"), texts)
    (tmp_path / "more").mkdir()
    (tmp_path / "notes.txt").write_text("no ids")
    files = [
        llmc(tmp_path / "a", documents[:300], "uint16"),
        megatron(tmp_path / "more/a", documents[200:], "int32"),
    ]
    for spec in (tmp_path, files, f"{tmp_path}/**/*.bin", json.dumps(list(map(str, files)))):
        report = run(token_ids=spec, eos_id=50256)
        assert report.results["shard"]["duplicate_percent"] == 20
        assert [item.name for item in report.inputs.corpora] == ["a.bin", "more/a.bin"]
    assert run(token_ids=files, eos_id=50256, max_duplicate_percent=20).verdict.status == "pass"
    with pytest.raises(InputError, match="a file twice"):
        run(token_ids=[tmp_path, files[0]])


def test_some_missing_ends_show_by_rows_or_by_start_tokens(loaded, texts, tmp_path):
    xlmr = loaded("xlmr")
    rows = xlmr.encode(texts, add_special_tokens=True).tolist()
    rows = [ids[:-1] if n % 10 == 5 else ids for n, ids in enumerate(rows)]
    padded = np.array([[*ids, *[1] * (300 - len(ids))] for ids in rows])
    for ids in (jsonl(tmp_path / "a", rows, "int32"), flat(rows, "int32"), padded):
        report = run(token_ids=ids, tokenizer=xlmr)
        assert report.results["shard"]["missing_ends"] == 40
        assert report.verdict.reasons[0].startswith("Missing end token")


def test_a_pass_says_what_it_did_not_test_and_little_data_decides_nothing():
    rows = [[n, n + 1, 0] for n in range(1, 31)]
    assert "Not tested: whose ids" in run(token_ids=rows, eos_id=0).verdict.reasons[-1]
    assert run(token_ids=rows[:5], eos_id=0).verdict.status == "undecided"
    beyond = run(token_ids=rows, eos_id=0, vocab_size=30)
    assert (beyond.verdict.status, beyond.results["shard"]["ids_beyond_vocabulary"]) == ("fail", 3)
    with pytest.raises(InputError, match="needs token_ids, with tokenizer or eos_id"):
        run(token_ids=rows, max_duplicate_percent=1)


@pytest.mark.parametrize("options", [{"eos_id": 0}, {}])
def test_duplicates_do_not_lower_the_held_out_cost(options):
    generator = np.random.default_rng(0)
    documents = [[*generator.integers(1, 4096, size=n), 0] for n in range(100, 400)]
    thrice = [documents[n % 300] for n in generator.permutation(900)]
    found = run(token_ids=flat(thrice, "uint16"), **options).results["streams"]["records"]
    assert found["held_out"]["cross_entropy_bits"] > 11.8  # noise over 4,096 ids costs 12 bits


@pytest.mark.slow  # starts a cluster
def test_a_cluster_gives_the_same_check(loaded, texts, tmp_path, untimed):
    documents = ended(loaded("gpt2"), texts)
    for write in WRITERS:
        write(tmp_path / write.__name__, documents, "uint16")
    here, there = (
        run(token_ids=tmp_path, tokenizer=loaded("gpt2"), **where).results
        for where in ({}, {"scheduler": "local", "shard_mib": 0.02})
    )
    assert untimed(here) == untimed(there)
    assert Counter(here["shard"]["special_tokens"])["<|endoftext|>"] > 2300


@pytest.mark.slow  # starts a kernel
def test_check_exits_by_the_verdict(tmp_path, capsys):
    path = jsonl(tmp_path / "a", [[n % 25 + 1, 7, 0] for n in range(50)], "int32")
    command = ["run", "structure", "-p", "token_ids", str(path), "-o", str(tmp_path / "out")]
    assert main([*command, "--check"]) == 2
    assert "tokenizer or eos_id" in capsys.readouterr().err
    assert main([*command, "-p", "eos_id", "0", "--check"]) == 1
    assert "Duplicated documents" in capsys.readouterr().out
