"""Many reports as one DataFrame."""

import re
import shutil

import pandas as pd
import pytest
from pandas.api.types import is_numeric_dtype

from korlab import STUDIES, InputError, Report, display, read_report, read_reports
from korlab.report import Inputs, TokenizerInput, Verdict
from korlab.runs import _MAIN_FIGURES


@pytest.fixture(scope="module")
def runs(root):
    return root / "tests/fixtures/v2/runs"


def notebook_report(results, names=("a", "b"), verdict=None, **parameters):
    tokenizers = [
        TokenizerInput(name=name, source=name, sha256=name, vocab_size=9, engine="tokenizers")
        for name in names
    ]
    return Report(
        study="mine",
        parameters=parameters,
        inputs=Inputs(tokenizers=tokenizers),
        results=results,
        headline=[],
        verdict=verdict and Verdict(status=verdict),
    )


def test_every_stored_report_has_figures_and_every_declared_column_is_found(root, runs):
    paths = [path.with_suffix(".json") for path in root.glob("book/results/*.yaml")]
    paths += root.glob("tests/fixtures/v1/*.json")
    frame = read_reports([*paths, runs / "*"])
    assert not frame.duplicated(["run", "tokenizer"]).any()
    assert set(_MAIN_FIGURES) == set(STUDIES) <= set(frame["study"])
    for study, declared in _MAIN_FIGURES.items():
        own, figures = frame[frame["study"] == study].dropna(axis=1, how="all"), []
        for name in declared.keys() - {"verdict", "tokenizer_sha256", "tokenizer_vocab_size"}:
            pattern = re.sub(r"\{\w+\}", ".+", name.replace("{END}", "(low|high)"))
            columns = [column for column in own if re.fullmatch(pattern, column)]
            assert columns and all(is_numeric_dtype(own[c]) for c in columns), (study, name)
            figures += columns
        assert own.groupby("run")[figures].count().sum(axis=1).all()


def test_each_tokenizer_has_its_own_figures_and_verdict():
    report = display.recorded("vocabulary-ntrex")
    frame = read_reports(report).set_index("tokenizer")
    assert set(frame["verdict"]) == {"pass", "fail"}
    for name, own in report.results["tokenizers"].items():
        assert frame.loc[name, "verdict"] == own["verdict"]["status"]
        assert frame.loc[name, "prefix_break_percent"] == own["prefix_break_percent"]


def test_tokens_are_summed_over_domains_and_a_comparison_is_on_the_baselines_row(runs):
    frame = read_reports(runs / "compression").set_index("tokenizer")
    assert frame.loc["tokenizer", ["tokens.ko", "tokens.en", "tokens"]].tolist() == [120, 640, 760]
    stored = read_report(runs / "compression").results["comparisons"]["encoder"]
    ends = ["macro_reduction_percent.low", "macro_reduction_percent.high"]
    assert frame.loc["encoder", ends].tolist() == stored["interval"]
    assert frame.loc["tokenizer", ends].isna().all()
    assert frame["verdict"].dropna().to_dict() == {"tokenizer": "pass"}


def test_a_trained_tokenizer_is_not_its_baseline_and_joins_other_studies_by_hash(runs):
    frame = read_reports([runs / "training", runs / "structure"])
    assert frame["tokenizer"].tolist() == ["trained", "generator", "tokenizer", "generator"]
    assert frame["held_out_tokens"].dropna().to_dict() == {0: 12 + 59}
    joined = frame.groupby("tokenizer_sha256").first().set_index("tokenizer")
    figures = ["tokenizer_vocab_size", "held_out_tokens", "token_count"]
    assert joined.loc["trained", figures].tolist() == [380, 71, 760]


def test_a_domain_may_have_a_tokenizers_name(runs, tmp_path):
    text = (runs / "compression/report.json").read_text().replace('"ko"', '"encoder"')
    (tmp_path / "report.json").write_text(text)
    assert read_reports(tmp_path)["tokens.encoder"].tolist() == [120, 1485, 463]


def test_a_notebooks_numbers_go_to_the_tokenizer_that_their_keys_name():
    results = {
        "parameters_after": 7,
        "bits_per_byte": {"a": {"ko": 1.5}, "b": {"ko": None}},
        "gain": {"b": {"interval": [-1.0, 2.0]}},
        "note": "text",
        "losses": [3.0, 2.0],
        "examples": {"a secret": 1},
    }
    frame = read_reports([notebook_report(results, verdict="pass")])
    expected = [
        {"tokenizer": "a", "parameters_after": 7, "bits_per_byte.ko": 1.5, "verdict": "pass"},
        {"tokenizer": "b", "gain.interval.low": -1.0, "gain.interval.high": 2.0},
    ]
    envelope = ["run", "study", "tokenizer_sha256", "tokenizer_vocab_size"]
    pd.testing.assert_frame_equal(frame.drop(columns=envelope), pd.DataFrame(expected))
    assert read_reports(notebook_report({"x": 1}, names=()))["x"].tolist() == [1]


def test_only_the_parameters_that_differ_are_columns():
    settings = [
        {"same": 1, "limit": None, "corpus": ["x"], "tokenizer": "p", "loss": 1},
        {"same": 1, "limit": 5, "corpus": ["x", "y"], "tokenizer": "q", "loss": 2, "newer": 3},
    ]
    frame = read_reports(notebook_report({"loss": 0.5}, "a", **given) for given in settings)
    assert list(frame)[5:] == ["loss", "limit", "corpus", "tokenizer_parameter", "loss_parameter"]
    assert frame["run"].tolist() == ["#0", "#1"] and frame["tokenizer"].tolist() == ["a", "a"]
    assert frame.groupby("corpus")["limit"].sum().to_dict() == {"['x']": 0, "['x', 'y']": 5}


def test_a_glob_matches_folders_or_files(runs, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("a[1]", "b"):
        shutil.copytree(runs / "structure", tmp_path / name)
    (tmp_path / "executed.ipynb").write_text("{}")
    for pattern in (f"{tmp_path}/*/", tmp_path / "*/report.json", "~/**/report.json"):
        assert read_reports(pattern)["token_count"].tolist() == [760, 2302] * 2
    assert len(read_reports(tmp_path / "a[1]")) == 2
    for source, message in (
        (tmp_path / "*", "executed.ipynb is not a korlab report"),
        ([tmp_path / "b", tmp_path / "c*"], r"matches .*c\*"),
        (tmp_path, "Cannot read the report"),
        ([], "empty"),
    ):
        with pytest.raises(InputError, match=message):
            read_reports(source)
