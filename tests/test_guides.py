"""The guides' code and commands, run in order in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from korlab import load_corpus, load_tokenizer, read_report

pytestmark = pytest.mark.slow
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GUIDES = sorted((Path(__file__).parent.parent / "book/guides").glob("*.md"))


def check_traffic(report):
    weights, corpus = report.results["weights"], load_corpus(report.parameters["corpus"])
    tekken = load_tokenizer("tekken")
    rate = sum(
        share * 1000 * tekken.count(corpus[name]).sum() / sum(map(len, corpus[name]))
        for name, share in weights.items()
    )
    ranks = {rank["name"]: rank for rank in report.results["ranking"]}
    assert ranks["tekken"]["cost"] == pytest.approx(2e9 / 1000 * rate / 1e6 * 0.4)
    assert report.results["comparisons"]["tekken"]["weighted_reduction_percent"] > 5
    assert report.verdict.status == "fail" and "'russian'" in report.verdict.reasons[0]


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_a_guide_runs(guide, tmp_path):
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "GITHUB_STEP_SUMMARY": str(tmp_path / "job.md"),
    }
    blocks = re.findall(r"([^\n]*)\n\n```(\w+)\n(.*?)```", guide.read_text(), re.DOTALL)
    assert len(blocks) == guide.read_text().count("```") // 2
    for before, language, code in blocks:
        if language == "yaml":
            (tmp_path / re.search(r"`(\w+\.yaml)`", before)[1]).write_text(code)
            continue
        command = {"bash": ["bash", "-ec"], "python": [sys.executable, "-c"]}[language]
        done = subprocess.run(
            [*command, code], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, code + done.stdout + done.stderr
    if guide.stem == "traffic":
        check_traffic(read_report(tmp_path / "ranking"))
    if guide.stem == "vocabulary":
        assert load_tokenizer(tmp_path / "mine.gguf").vocab_size == 4000
        law = load_corpus("ko-constitution")["ko-constitution"]
        base, swapped = map(load_tokenizer, [SMOL, tmp_path / "swapped"])
        assert swapped.count(law).sum() < base.count(law).sum() / 2
        assert {"old_to_new.json", "new_tokens.jsonl"} <= {
            f.name for f in tmp_path.glob("swapped/*")
        }
    if guide.stem == "shards":
        clean, twice = (read_report(tmp_path / name) for name in ("checked", "checked-twice"))
        assert (clean.verdict.status, clean.results["shard"]["documents"]) == ("pass", 344)
        assert twice.verdict.reasons[0].startswith("Duplicated documents")
        assert twice.results["shard"]["documents"] == 344 + 172
    if guide.stem == "ci":
        assert (tmp_path / "job.md").read_text().startswith("## korlab compression: pass")
        baseline = tmp_path / "baseline.json"
        baseline.write_text(baseline.read_text().replace('"tokens": ', '"tokens": 1'))
        changed = subprocess.run(["bash", "-c", code], cwd=tmp_path, env=environment)
        assert changed.returncode == 1  # under plain bash too, which goes on after a failure
