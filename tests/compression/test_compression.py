import unicodedata
from itertools import count

import pytest
import tokenizers

import korlab
from korlab import Corpus, InputError


@pytest.fixture
def run(small, law):
    def run(texts=law, **parameters):
        defaults = {
            "candidate": small["merged"],
            "baselines": small["bytes"],
            "corpus": Corpus.from_texts(texts),
            "include_morphological": False,
            "repeats": 1,
        }
        return korlab.compression.run(**defaults | parameters)

    return run


@pytest.mark.slow
def test_counts_equal_the_independent_ones(shared, expected, loaded):
    right = expected("compression")
    candidate, *baselines = map(loaded, right["tokens"])
    report = korlab.compression.run(
        candidate=candidate,
        baselines=baselines,
        corpus=[f"klue:{shared}/data/klue", f"{shared}/data/ntrex/newstest2019-ref.kor.txt"],
        limit_per_domain=0,
        include_morphological=False,
        repeats=1,
    )
    for name, by_domain in report.results["metrics"].items():
        assert {domain: m["tokens"] for domain, m in by_domain.items()} == right["tokens"][name]
        for domain, sizes in right["corpora"].items():
            assert {key: by_domain[domain][key] for key in sizes} == sizes
    assert list(report.results["unavailable"]) == ["ynat", "re", "mrc", "wos"]


def test_metrics_of_a_case_small_enough_to_count(run, small):
    report = run({"a": ["가 나\tb", " ", "я"], "b": ["국민은"]})
    metrics = report.results["metrics"]["bytes.json"]["a"]
    keys = ("texts", "characters", "utf8_bytes", "whitespace_units", "tokens", "fertility")
    assert [metrics[key] for key in keys] == [2, 6, 11, 4, 11, 2.75]
    assert (metrics["bytes_per_token"], metrics["lossless_share"]) == (1, 1)
    assert report.inputs.corpora[0].blank_texts == 1
    comparison = report.results["comparisons"]["bytes.json"]
    by_domain = comparison["reduction_percent"]
    tokens = len(tokenizers.Tokenizer.from_file(small["merged"]).encode("국민은"))
    assert by_domain["b"] == pytest.approx(100 * (1 - tokens / 9))
    assert comparison["macro_reduction_percent"] == pytest.approx(sum(by_domain.values()) / 2)


def test_korean_is_set_against_english_on_the_same_messages(run, some_messages):
    english, korean = (len("".join(side).encode()) for side in zip(*some_messages, strict=True))
    assert run().results["parallel"]["bytes.json"] == {
        "texts": len(some_messages),
        "english_tokens": english,
        "korean_tokens": korean,
        "ratio": korean / english,
    }


def test_the_gate_is_held_against_the_interval(run, law):
    low, high = run().results["comparisons"]["bytes.json"]["interval"]
    statuses = [run(gate_percent=gate).verdict.status for gate in (low, high, high + 1e-9)]
    assert statuses == ["pass", "undecided", "fail"]
    assert [run(law[:size]).verdict.status for size in (19, 20)] == ["undecided", "pass"]


def test_the_verdict_is_the_worst_status(run, small):
    report = run(baselines=[small["bytes"], f"twin={small['merged']}"])
    assert [c["status"] for c in report.results["comparisons"].values()] == ["pass", "fail"]
    assert report.verdict.status == "fail"


def test_a_candidate_that_loses_text_fails_however_short(run, small):
    swallows = tokenizers.Tokenizer(tokenizers.models.WordLevel({"[UNK]": 0, "a": 1}, "[UNK]"))
    report = run(candidate=swallows, include_examples=True)
    assert report.results["metrics"]["tokenizer"]["texts"]["unk_tokens"] == 344
    assert report.results["examples"]["lost"][0]["decoded"] == "[UNK]"
    assert report.verdict.status == "fail"
    assert "344 of 344" in report.verdict.reasons[0]
    assert run(candidate=swallows, require_lossless="false").verdict.status == "pass"
    assert run(baselines=[swallows]).results["comparisons"]["tokenizer"]["lossy"] is True


def test_losslessness_is_measured_for_byte_level_tokenizers_too(run, small):
    engine = tokenizers.Tokenizer.from_file(small["merged"])
    engine.normalizer = tokenizers.normalizers.NFKC()
    report = run([unicodedata.normalize("NFD", "한글"), "ㅎㅎ", "①", "a"], candidate=engine)
    assert report.results["metrics"]["tokenizer"]["texts"]["lossless_share"] == 0.5


def test_a_baseline_with_no_tokens_is_undecided(run, law):
    silent = tokenizers.Tokenizer(tokenizers.models.BPE({"ÿ": 0}, []))
    report = run(law, baselines=[silent])
    assert report.results["comparisons"]["tokenizer"]["interval"] == [None, None]
    assert report.verdict.status == "undecided"


def test_results_ignore_row_order_and_batches(run, law, untimed, monkeypatch):
    whole, sampled = run(limit_per_domain=0), run(limit_per_domain=100)
    assert sampled.results["sample"] == {"texts": "100 of 344 texts"}
    monkeypatch.setattr("korlab.corpora._corpus.BATCH_TEXTS", 7)
    for limit, report in ((0, whole), (100, sampled)):
        assert untimed(run(law[::-1], limit_per_domain=limit).results) == untimed(report.results)


def test_normalize(run, law):
    decomposed = [unicodedata.normalize("NFD", text) for text in law]
    given, composed = run(decomposed), run(decomposed, normalize="nfc")
    assert given.inputs.corpora[0].not_nfc_share == composed.inputs.corpora[0].not_nfc_share == 1
    assert any("not NFC" in warning for warning in given.verdict.warnings)
    assert composed.results["comparisons"] == run().results["comparisons"]
    assert given.results["nfd"]["merged.json"]["ratio"] > 5


def test_counts_that_differ_between_repeats_are_an_error(run, monkeypatch):
    real, calls = korlab.Tokenizer.count, count()
    monkeypatch.setattr(korlab.Tokenizer, "count", lambda t, texts: real(t, texts) + next(calls))
    with pytest.raises(InputError, match="different counts"):
        run(repeats=2)


@pytest.mark.slow
def test_both_analyzers_run_and_their_counts_are_kept(run, monkeypatch, tmp_path):
    monkeypatch.setenv("KORLAB_CACHE", str(tmp_path))
    report = run(["고양이가 물을 마신다"], include_morphological=True)
    counts = {name: c["texts"]["morphemes"] for name, c in report.results["morphemes"].items()}
    if "Java" in report.results["unavailable"].get("okt", ""):
        assert counts == {"mecab-ko": 5}
        pytest.skip("OKT needs Java")
    assert counts == {"okt": 5, "mecab-ko": 5}
    monkeypatch.setattr("subprocess.Popen", pytest.fail)
    again = run(["고양이가 물을 마신다"], include_morphological=True)
    assert again.results["morphemes"] == report.results["morphemes"]


def test_an_analyzer_that_cannot_start_is_listed(run, monkeypatch, tmp_path):
    (tmp_path / "jpype.py").write_text("raise OSError('no JVM found')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("KORLAB_CACHE", str(tmp_path))
    report = run(include_morphological=True)
    assert report.results["unavailable"] == {"okt": "cannot start (it needs Java): no JVM found"}
    assert (list(report.results["morphemes"]), report.verdict.status) == (["mecab-ko"], "pass")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"gate_precent": 1}, "Did you mean 'gate_percent'"),
        ({"repeats": 0}, "repeats"),
        ({"seed": True}, "seed"),
        ({"limit_per_domain": -1}, "limit_per_domain"),
        ({"gate_percent": "nan"}, "gate_percent"),
        ({"baselines": []}, "baselines"),
        ({"baselines": "[qwen, tekken"}, "not closed"),
        ({"normalize": "NFX"}, "normalize"),
    ],
)
def test_bad_parameters(run, parameters, message):
    with pytest.raises(InputError, match=message):
        run(**parameters)


def test_a_private_run_quotes_nothing_in_a_message(run, tmp_path):
    (tmp_path / "a.csv").write_text("비밀 하나,비밀 둘\nx,y\n")
    with pytest.raises(InputError, match="text_field") as caught:
        run(corpus=tmp_path / "a.csv", include_examples=False)
    assert "비밀" not in str(caught.value)


@pytest.mark.parametrize("gate", [5, 99])
def test_copies_of_one_text_decide_nothing(run, law, gate):
    verdict = run([law[5]] * 20, gate_percent=gate).verdict
    assert verdict.status == "undecided" and "has only 1." in verdict.reasons[0]


def test_a_loss_that_the_sample_misses_shows_on_the_probes(run, small, law):
    assert "(30) decodes back to the original" in run(limit_per_domain=30).verdict.reasons[1]
    engine = tokenizers.Tokenizer.from_file(small["merged"])
    engine.normalizer = tokenizers.normalizers.Replace("😀", "")
    report = run([*law, "좋아 😀"], candidate=engine, limit_per_domain=30)
    assert report.results["lossless"]["lost_texts"] == 0
    assert report.verdict.status == "fail"
    assert "all 30 texts checked decode back, but 1 of 8" in report.verdict.reasons[0]


@pytest.mark.parametrize("text", ["mail me at a@b.c", "a@b.c", "see /home/a b"])
def test_a_text_passed_for_a_spec_stays_private(run, text):
    with pytest.raises(InputError, match="from_texts") as caught:
        run(corpus=[text], include_examples=False)
    assert text not in str(caught.value)
