"""One bad file among many is named, and a sound one is not."""

import unicodedata

import numpy as np
import pandas as pd
import pytest

import korlab
from korlab import InputError, display
from korlab.shards import _check
from korlab.shards._verdict import over_limit
from korlab.structure import run, views
from korlab.study import Runner

from .shard_files import flat, jsonl, megatron, nanogpt


def write_set(folder, documents, files=10, write=megatron):
    for number in range(files):
        write(folder / f"{number:02}", documents[number::files], "uint16")
    return folder


def test_files_have_their_own_figures(check, lines, documents, tmp_path):
    report = check(write_set(tmp_path, documents))
    assert (report.verdict.status, report.verdict.warnings) == ("pass", [])
    for number in range(10):
        own, texts = documents[number::10], lines[number::10]
        tokens = sum(map(len, own))
        assert report.results["files"][f"{number:02}.bin"] == {
            "tokens": tokens,
            "documents": len(own),
            "round_trip_percent": 100,
            "bytes_per_token": pytest.approx(
                len("".join(texts).encode()) / (tokens - len(own)), rel=0.01
            ),
        }
    counted = run(token_ids=tmp_path).results["files"]["09.bin"]
    assert (counted["tokens"], counted["documents"]) == (tokens, None)


@pytest.mark.parametrize(
    ("defect", "cause"),
    [
        ("foreign", "Another tokenizer's ids"),
        ("beyond", "Another tokenizer's ids"),
        ("halves", "Wrong dtype"),
        ("no ends", "Missing end token"),
        ("some ends missing", "Missing end token"),
        ("doubled ends", "Doubled end token"),
        ("repeats", "Duplicated documents"),
        ("zeros", "No text"),
    ],
)
def test_one_small_bad_file_fails_the_set(defect, cause, check, encode, lines, documents, tmp_path):
    own = documents[:8]
    bad = {
        "foreign": encode(lines[:8], twin=1),
        "beyond": [[900, *own[0]], *own[1:]],
        "halves": [flat([ids], "int32").view("uint16") for ids in own],
        "no ends": [ids[:-1] for ids in own],
        "some ends missing": own[:2] + [ids[:-1] for ids in own[2:]],
        "doubled ends": [[*ids, 0] for ids in own],
        "repeats": own[:1] * 10,
        "zeros": [[0] * 500],
    }[defect]
    megatron(tmp_path / "bad", bad, "uint16")
    report = check(write_set(tmp_path, documents[8:]), max_missing_end_percent=3)
    assert report.verdict.status == "fail"
    assert report.results["shard"]["failed_files"] == {"bad.bin": cause}
    (reason,) = report.verdict.reasons
    assert reason.startswith(cause)
    assert (reason.count(".bin"), "bad.bin" in reason) == (1, True)
    assert views.files(report).text.splitlines()[2].startswith(f"bad.bin|fail: {cause}")


def test_a_partly_foreign_file_gets_a_closer_look(
    check, encode, lines, documents, tmp_path, monkeypatch
):
    monkeypatch.setattr(_check, "_STRETCHES", 100)  # as if there were thousands of files
    megatron(tmp_path / "mixed", encode(lines[:20], twin=1) + documents[20:80], "uint16")
    report = check(write_set(tmp_path, documents[80:]))
    assert list(report.results["shard"]["failed_files"]) == ["mixed.bin"]
    assert report.results["files"]["mixed.bin"]["round_trip_percent"] == pytest.approx(75, abs=10)


def test_a_file_written_twice_fails_though_the_set_has_few_copies(check, documents, tmp_path):
    megatron(tmp_path / "again", documents[3::25], "uint16")
    shard = check(write_set(tmp_path, documents, 25)).results["shard"]
    assert shard["duplicate_percent"] < 5
    assert shard["distinct_documents"] == len(documents)
    assert list(shard["failed_files"]) == ["03.bin", "again.bin"]


def test_wrapped_and_unknown_ids_are_found_in_one_file(loaded, lines, tmp_path):
    xlmr = loaded("xlmr")
    rows = xlmr.encode(lines, add_special_tokens=True).tolist()
    for number in range(5):
        jsonl(tmp_path / str(number), rows[40 + number :: 5], "int32")
    megatron(tmp_path / "narrow", rows[:20], "uint16")
    unknown = xlmr.special_ids["unk"]
    jsonl(tmp_path / "lost", [[*ids[:-1], *[unknown] * 9, ids[-1]] for ids in rows[20:40]], "int32")
    assert run(token_ids=tmp_path, tokenizer=xlmr).results["shard"]["failed_files"] == {
        "narrow.bin": "Ids wrapped at 65,536",
        "lost.jsonl": "Unknown tokens",
    }


@pytest.mark.parametrize(
    ("change", "sign"),
    [
        (lambda text: unicodedata.normalize("NFD", text), "as in NFD"),
        (lambda text: text.encode().hex(), "bytes per token)"),
    ],
)
def test_a_quarter_of_the_files_are_named_as_unlike(change, sign, check, encode, lines, tmp_path):
    for number in range(8):
        texts = lines[number::8]
        texts = list(map(change, texts)) if number % 4 == 1 else texts
        nanogpt(tmp_path / str(number), encode(texts), "uint16")
    verdict = check(tmp_path).verdict
    (warning,) = [text for text in verdict.warnings if ".bin" in text]
    assert verdict.status == "pass"
    assert [n for n in range(8) if f"{n}.bin" in warning] == [1, 5]
    assert sign in warning


def test_a_stream_cut_into_tiny_files_passes(check, documents, tmp_path):
    ids = flat(documents[:100], "uint16")
    for number, part in enumerate(np.split(ids, [5, *range(9, len(ids), 90)])):
        part.tofile(tmp_path / f"{number}.bin")
    report = check(tmp_path)
    assert report.verdict.status == "pass", report.verdict.reasons
    assert report.results["shard"]["tokens"] == len(ids)
    assert "0.bin" in report.results["shard"]["files_without_end"]
    assert not any("Unlike" in warning for warning in report.verdict.warnings)
    assert len(views.files(report).text.splitlines()) == 42
    assert len(display.what_was_read(report).frame) == 40


def test_faults_that_are_spread_evenly_name_no_file():
    generator = np.random.default_rng(0)
    for size in (1, 5, 40):
        files = pd.DataFrame({"part": generator.binomial(size, 0.04, 5000), "whole": size})
        assert list(files.index[over_limit(files.part, files.whole, 5)]) == []
        files.loc["bad"] = 10, 12
        assert list(files.index[over_limit(files.part, files.whole, 5)]) == ["bad"]


def test_a_smaller_vocab_size_is_used(check, documents):
    shard = check(documents, vocab_size=500).results["shard"]
    assert shard["ids_beyond_vocabulary"] == (flat(documents, int) >= 500).sum() > 0
    assert shard["failed_files"] == {"records": "Another tokenizer's ids"}
    assert check(documents, vocab_size=1024).verdict.status == "pass"


def test_a_negative_id_names_its_file(check, documents, tmp_path):
    jsonl(tmp_path / "labels", [[5, -100]], "int32")
    with pytest.raises(InputError, match=r"labels\.jsonl: ids must not be negative"):
        check(write_set(tmp_path, documents, 2))


def test_parts_of_files_add_up_to_the_same(check, encode, lines, documents, tmp_path, monkeypatch):
    megatron(tmp_path / "foreign", encode(lines[:30], twin=1), "uint16")
    megatron(tmp_path / "empty", [], "uint16")
    jsonl(tmp_path / "doubled", [[*ids, 0] for ids in documents[:30]], "uint16")
    whole = check(write_set(tmp_path, documents[20:], 2))
    run_all = Runner.run

    def in_parts(runner, shards, *arguments):
        parts = [part for shard in shards for part in shard.split(700, 3)]
        return run_all(runner, parts[::-1], *arguments)

    monkeypatch.setattr(Runner, "run", in_parts)
    parted = check(tmp_path)
    assert (parted.results, parted.verdict) == (whole.results, whole.verdict)
    assert {"foreign.bin", "doubled.jsonl"} <= set(whole.results["shard"]["failed_files"])


@pytest.mark.parametrize("garbled", [[1], [0, 1, 2, 3]], ids=["one", "all"])
@pytest.mark.parametrize(
    ("written", "read", "errors"),
    [
        ("cp949", "utf-8", "replace"),
        ("cp949", "utf-8", "ignore"),
        ("cp949", "latin-1", "strict"),
        ("utf-8", "latin-1", "strict"),
        ("utf-8", "cp1251", "replace"),
    ],
)
def test_garbled_files_fail(written, read, errors, garbled, check, encode, law, tmp_path):
    for number in range(4):
        texts = law[number::4]
        if number in garbled:
            texts = [text.encode(written, "ignore").decode(read, errors) for text in texts]
        nanogpt(tmp_path / str(number), encode(texts), "uint16")
    failed = check(tmp_path).results["shard"]["failed_files"]
    assert failed == {f"{number}.bin": "Garbled text" for number in garbled}


@pytest.mark.parametrize(("every", "status"), [(1, "fail"), (100, "pass")])
def test_unknown_tokens_are_held_to_the_audits_limit(every, status, loaded):
    texts = korlab.load_corpus("en-interface")["en-interface"]
    texts = [text for text in texts if text.isascii() and "`" not in text]
    texts = [" ".join(texts[at : at + 4]) for at in range(0, len(texts), 4)]
    texts[::every] = [f"{text} 𓀀" for text in texts[::every]]
    ids = [[*row, 102] for row in loaded("mbert").encode(texts).tolist()]
    report = korlab.structure.run(token_ids=ids, tokenizer=loaded("mbert"), eos_id=102)
    assert sum(row.count(100) for row in ids) < 0.05 * sum(map(len, ids))
    assert report.verdict.status == status
