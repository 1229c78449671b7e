import html
import re

import numpy as np

from korlab import display, read_report
from korlab.display._plots import plot

HOSTILE = "<img src=x onerror=alert(1)> $x^$ {{ a }} `b` &amp;"


def test_text_stays_text():
    for shown in (
        display.table([{HOSTILE: HOSTILE}], HOSTILE),
        display.strips({HOSTILE: [HOSTILE]}, HOSTILE),
        display.paragraphs(HOSTILE),
    ):
        markup = shown._repr_html_()
        assert "<img" not in markup
        assert "$x^$" not in markup
        assert HOSTILE in html.unescape(re.sub(r"<[^>]+>", "", markup))


def test_a_long_cell_is_not_cut():
    assert "가" * 300 in display.table([{"a": "가" * 300}], "")._repr_html_()


def test_plots_take_no_text_for_math_and_have_hangul():
    def draw(title):
        with plot("label") as made:
            made.axes.set_title(title)
        return made.png

    assert draw(HOSTILE).startswith(b"\x89PNG")
    assert draw("가") != draw("나")  # two missing glyphs would draw the same box


def test_no_control_character_reaches_the_plain_text():
    text = "a\x1b[2J\x9b\r\n\u202eb"
    for shown in (
        display.table([{text: text, 7: 1}], text),
        display.table([], text),
        display.table([], "", empty=text),
        display.strips({text: [text]}, text),
        display.paragraphs(text),
    ):
        assert r"a\x1b[2J\x9b\r\n\u202eb" in shown.text
        assert (shown.text + shown.markup).replace("\n", "").isprintable()


def test_numpy_numbers_are_shown_as_pythons_are():
    row = {"a": np.int64(1234), "b": np.float32(0.1), "c": np.True_}
    assert display.table([row], "").text == "a|b|c\n1,234|0.100|yes"


def test_the_signature_of_many_files_is_short_and_follows_each(root):
    report = read_report(root / "tests/fixtures/v1/structure.json")
    report.inputs.corpora = [report.inputs.corpora[0].model_copy() for _ in range(5000)]
    before = display.signature(report).text
    report.inputs.corpora[-1].sha256 = "other"
    assert len(before) < 200 and display.signature(report).text != before
