import json

import pytest
from markdown_it import MarkdownIt

import korlab
from korlab import Corpus
from korlab.cli import main


@pytest.fixture
def diff(root, tmp_path, capsys):
    """Compare a fixture with a copy that `edit` changed. Return the status and the output."""

    def diff(edit, *options, study="compression"):
        old = root / f"tests/fixtures/v1/{study}.json"
        data = json.loads(old.read_bytes())
        edit(data)
        (tmp_path / "new.json").write_text(json.dumps(data))
        return main(
            ["diff", str(old), str(tmp_path / "new.json"), *options]
        ), capsys.readouterr().out

    return diff


def metric(data):
    return data["results"]["metrics"]["tekken"]["ko-bills"]


def test_timings_and_the_machine_are_ignored(diff):
    def edit(data):
        metric(data).update(elapsed_s_median=9, throughput_mib_s=9)
        data.update(environment={}, created_at="")

    assert diff(edit) == (0, "No change.\n")
    assert diff(lambda data: data["results"]["morphemes"].pop("okt"))[0] == 0


def test_a_moved_number_fails_beyond_the_tolerance_and_inputs_come_first(diff):
    def edit(data):
        metric(data)["tokens"] *= 1.01
        data["inputs"]["tokenizers"][1]["sha256"] = "other"

    status, shown = diff(edit)
    assert status == 1 and shown.startswith("inputs\n   tokenizers.tekken.sha256")
    assert "! metrics.tekken.ko-bills.tokens" in shown and "+1.000%" in shown
    assert [diff(edit, "--tolerance", t)[0] for t in ("0.9%", "0.011", "-1", "x")] == [1, 0, 2, 2]


@pytest.mark.parametrize(
    "edit",
    [
        lambda data: data["verdict"].update(status="undecided"),
        lambda data: metric(data).update(tokens=None),
        lambda data: metric(data).update(unk_tokens=1),
        lambda data: data["results"]["metrics"].pop("tekken"),
    ],
)
def test_no_tolerance_hides_these(diff, edit):
    assert diff(edit, "--tolerance", "99")[0] == 1


def test_noise_in_the_proof_passes_and_another_study_is_refused(diff):
    for change, status in ((2e-5, 0), (0.1, 1)):
        edit = lambda data, c=change: data["results"]["proof"].update(max_change=c)  # noqa: E731
        assert diff(edit, study="serialization")[0] == status
    assert diff(lambda data: data.update(study="audit"))[0] == 2


def test_a_summary_keeps_names_as_text(root, tmp_path, capsys):
    name = "<b>a</b> *b* `c` [d](e) $f$ &amp;"
    data = json.loads((root / "tests/fixtures/v1/compression.json").read_bytes())
    data["inputs"]["tokenizers"][0]["name"] = name
    (tmp_path / "report.json").write_text(json.dumps(data))
    assert main(["summary", str(tmp_path)]) == 0
    tokens = MarkdownIt().parse(capsys.readouterr().out)
    parts = [child for token in tokens for child in token.children or []]
    assert {part.type for part in parts} == {"text"}
    assert name in "".join(part.content for part in parts)


def test_a_field_that_only_the_newer_report_has_is_shown_and_passes(diff):
    def edit(data):
        data["results"]["later"] = {"a": 1}
        metric(data)["later"] = 2

    status, shown = diff(edit)
    assert status == 0 and "metrics.tekken.ko-bills.later: (absent) -> 2" in shown
    assert diff(lambda data: metric(data).pop("tokens"))[0] == 1
    assert diff(lambda data: data["results"]["metrics"]["tekken"].update(new=metric(data)))[0] == 1


@pytest.mark.parametrize(
    ("study", "values"),
    [
        ("audit", {"corpus": Corpus.from_texts(["мой свeт🫠 lamp_2", "мои"]), "terms": ["я🫠"]}),
        ("serialization", {"prove": False}),
        ("training", {"corpus": "ko-constitution", "vocab_size": 400, "baselines": []}),
    ],
)
def test_include_examples_changes_no_result(study, values, tmp_path):
    for quote in (True, False):
        getattr(korlab, study).run(
            **values, include_examples=quote, output_dir=tmp_path / str(quote)
        )
    folders = [str(tmp_path / name) for name in ("True", "False")]
    assert main(["diff", *folders]) == main(["diff", *folders[::-1]]) == 0
