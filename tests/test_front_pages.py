"""The figures that the README and the pages on our tokenizers give in prose."""

import json
import re
from pathlib import Path

import pytest

from korlab import display

RESULTS = Path(__file__).parent.parent / "book/results"


def multiword_costs():
    runs = {"ntrex-ko": "pretraining-korean", "ntrex-ru": "pretraining-russian"}
    changes = [display.recorded(r).results["change"]["new:8000"][d] for d, r in runs.items()]
    return [f"{change['percent']:.1f}%" for change in changes]


@pytest.mark.parametrize(
    "page",
    [
        "book/korlab-128k.md",
        "book/korlab-128k-v2.md",
        "notebooks/training.py",
        "notebooks/pretraining.py",
    ],
)
def test_the_cost_of_multiword_tokens_stands_where_people_choose(page, root):
    sentence = "{} more bits per byte on Korean news and {} more on Russian news"
    assert sentence.format(*multiword_costs()) in (root / page).read_text()


def test_the_readmes_figures_are_the_recorded_ones(root):
    def saved(name, baseline):
        return display.recorded(name).results["comparisons"][baseline]

    costs = saved("compression-costs", "llama4")["reduction_percent"]
    audited = display.recorded("audit-assistant").results["tokenizers"]
    moved = display.recorded("serialization-proof").results["proof"]
    counting = json.loads((RESULTS / "benchmarks.json").read_bytes())["groups"]["count"]
    fast = [row["value"] for row in counting if row["what"].startswith("count with")]
    adapted = display.recorded("adaptation-smollm2").results
    news = adapted["bits_per_byte"]["ntrex-ko"]
    flawed = adapted["replies"]["ntrex-ko"]["shares"]["flawed"]
    trimmed = display.recorded("trimming-minilm").results
    figures = [
        f"{saved('compression-klue', 'llama4')['macro_reduction_percent']:.1f}%",
        f"{costs['ntrex-en']:.0f}%",
        f"{1 - costs['ntrex-ru'] / 100:.1f}",
        f"{1 - costs['en-interface'] / 100:.2f}",
        f"{saved('compression-v2-klue', 'llama4')['macro_reduction_percent']:.1f}%",
        *multiword_costs(),
        f"{news['tokens_saved_percent']:.0f}%",
        f"{news['change_percent']:.1f}%",
        f"{flawed['after_percent']:.0f}%",
        f"{flawed['before_percent']:.0f}%",
        f"{trimmed['megabytes_before']:.0f}",
        f"{trimmed['megabytes_after']:.0f}",
        f"{trimmed['identical_percent']['ntrex-ru']:.1f}%",
        f"{trimmed['identical_percent']['ntrex-en']:.1f}%",
        f"{audited['google-t5/t5-small']['loss']['lost_percent']:.0f}%",
        f"{moved['tolerance']:g}",
        f"{moved['layouts']['plain sequence']['max_change']:.0f}",
        f"{min(fast):.0f}",
        f"{max(fast):.0f}",
    ]
    headlines = (root / "README.md").read_text().split("## Headlines")[1].split("##")[0]
    assert re.findall(r"(?<=\s)(?<!Llama )\d[\d.]*\d?%?(?<!\.)", headlines) == figures
    assert moved["max_change"] < moved["tolerance"]
    second = saved("compression-v2-others", "llama4")["reduction_percent"]
    assert all(second[text] > 0 for text in ("ntrex-ru", "pud-ru", "ntrex-en", "python-stdlib"))
