"""Every table has a DataFrame behind it, with numbers as numbers."""

import copy
import inspect
import io
import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.api.types import is_numeric_dtype

import korlab
from korlab import display
from korlab.studies import module_of

ROOT = Path(__file__).parent.parent.parent
STORED = [
    path
    for pattern in (
        "book/results/*.json",
        "tests/fixtures/v1/*.json",
        "tests/fixtures/v2/runs/*/report.json",
    )
    for path in sorted(ROOT.glob(pattern))
    if '"schema_version"' in path.read_text()[:100]
]
# Columns of names and of quoted text, which may hold digits.
WORDS = re.compile(
    r"tokenizer|baseline|against|encoder|stream|domain|file|run|prompt|adapted from|saved as|layout"
    r"|read as|result|text|decoded|answer|entities|word|such as|letters|merge|token|goes on"
    r"|characters responsible \d"
)


def views_of(report):
    """Yield the name and output of each view that takes this report and may show a table."""
    yield "what_was_read", display.what_was_read(report)
    if report.study not in korlab.STUDIES:
        return
    module = module_of(report.study, ".views")
    for name, view in inspect.getmembers(module, inspect.isfunction):
        signature = inspect.signature(view)
        if view.__module__ != module.__name__ or name.startswith("_"):
            continue
        if signature.return_annotation is not display.Shown:
            continue
        if name == "growth" and not report.results["base"]:
            continue
        if name == "by_domain":
            for baseline in report.results["comparisons"]:
                yield name, view(report, baseline)
        elif name == "recall":
            yield name, view({"one": report})
        else:
            yield name, view([report] if "reports" in signature.parameters else report)


@pytest.mark.parametrize("path", STORED, ids=lambda path: str(path.relative_to(ROOT)))
def test_no_column_of_figures_is_text(path):
    tables = 0
    for view, shown in views_of(korlab.read_report(path)):
        assert len(shown.frames) == shown.markup.count("<table"), view
        assert shown.frame is shown.frames[0] if shown.frames else shown.frame.empty
        for frame in shown.frames:
            tables += 1
            for name, column in frame.items():
                assert not name.endswith("interval"), (view, name)
                if is_numeric_dtype(column):
                    continue
                for value in column.dropna():
                    assert type(value) in (str, bool), (view, name, value)
                    assert WORDS.fullmatch(name) or not re.search(r"\d", str(value)), (
                        view,
                        name,
                        value,
                    )
    assert tables


def test_a_frame_holds_the_reports_own_figures_and_whole_names():
    report = display.recorded("compression-klue")
    frame = module_of("compression", ".views").reductions(report).frame.set_index("baseline")
    assert list(frame.index) == list(report.results["comparisons"])
    for name, stored in report.results["comparisons"].items():
        row = frame.loc[name]
        assert row["mean of domains"] == stored["macro_reduction_percent"]
        assert [row["95% interval low"], row["95% interval high"]] == stored["interval"]


def test_figures_are_unrounded_and_text_that_looks_like_one_stays_text():
    rows = [
        {"text": "007", "gap": None, "share": display.percent(None), "none": None},
        {
            "text": "12.5%",
            "gap": display.interval((-0.0123, 0.5), "+.2f"),
            "share": display.percent(99.999),
            "bits": display.estimate(2.3456, (2.3, 2.4), ".1f"),
            "saved": display.fewer(-5.55),
        },
    ]
    shown = display.table(iter(rows), "")
    assert "12.5%|-0.01 to +0.50|>99.9%|–|2.3 (2.3 to 2.4)|5.5% more" in shown.text
    numbers = {"gap low": -0.0123, "gap high": 0.5, "share": 99.999, "none": np.nan}
    numbers |= {"bits": 2.3456, "bits low": 2.3, "bits high": 2.4, "saved": -5.55}
    expected = pd.DataFrame([{"text": "007"}, {"text": "12.5%", **numbers}])
    pd.testing.assert_frame_equal(shown.frame, expected)


def test_a_table_shown_sideways_keeps_a_row_for_each_mapping():
    rows = [{"name": display.short(f"{owner}/x"), "size": 1000, "ok": "pass"} for owner in "ab"]
    shown = display.table(rows, "", sideways=True)
    assert shown.text == "name|x|x\nsize|1,000|1,000\nok|pass|pass"
    assert shown.frame.to_numpy().tolist() == [["a/x", 1000, "pass"], ["b/x", 1000, "pass"]]


def test_added_outputs_keep_their_frames_in_order():
    first, second = (display.table([{name: 1}], "") for name in "ab")
    shown = display.paragraphs("x") + first + display.table([], "") + second
    assert [list(frame) for frame in shown.frames] == [["a"], ["b"]]
    assert list(shown.frame) == ["a"]


def test_formatted_figures_are_still_strings():
    figure = display.percent(12.34)
    assert json.dumps({figure: figure + "!"}) == '{"12.3%": "12.3%!"}'
    for copied in (copy.deepcopy(figure), pickle.loads(pickle.dumps(figure))):
        assert display.table([{"a": copied}], "").frame["a"][0] == 12.34
    assert {display.Shown("a", "b")} == {display.Shown("a", "b")}


@pytest.mark.pinned  # pandas needs Jinja for LaTeX
@pytest.mark.parametrize("name", ["compression-ranking", "structure-klue", "vocabulary-ntrex"])
def test_pandas_writes_a_frame_as_csv_excel_and_latex(name):
    for _, shown in views_of(display.recorded(name)):
        for frame in shown.frames:
            workbook = io.BytesIO()
            frame.to_excel(workbook, index=False)
            figures = frame.select_dtypes("number")
            for read in (pd.read_excel(workbook), pd.read_csv(io.StringIO(frame.to_csv()))):
                pd.testing.assert_frame_equal(read[list(figures)], figures, check_dtype=False)
            latex = frame.to_latex(index=False, escape=True)
            assert latex.count(r"\\") == len(frame) + 1 and not re.search(r"(?<!\\)[%#_]", latex)


@pytest.mark.parametrize("study", korlab.STUDIES)
def test_the_api_page_lists_every_view(study):
    """Sphinx lists the members that have a docstring."""
    module = module_of(study, ".views")
    page = (ROOT / "book/reference/api.md").read_text()
    assert f".. automodule:: {module.__name__}\n   :members:\n" in page
    for name, view in inspect.getmembers(module, inspect.isfunction):
        if view.__module__ == module.__name__ and not name.startswith("_"):
            assert view.__doc__, name


def test_korlab_writes_no_file_in_which_text_could_become_a_formula():
    """Whoever adds a CSV or a workbook has to guard its cells, and then this test."""
    writers = re.compile(r"to_csv|to_excel|write_csv|csv\.(Dict)?[wW]riter|Workbook|savetxt")
    sources = [*ROOT.glob("korlab/**/*.py"), *ROOT.glob("notebooks/*.py")]
    lines = [line.strip() for path in sources for line in path.read_text().splitlines()]
    # The only use has no path, and makes the plain text of a table.
    assert list(filter(writers.search, lines)) == [
        'text = plain.to_csv(sep="|", index=False, lineterminator="\\n").strip()'
    ]
