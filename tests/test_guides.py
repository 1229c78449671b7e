"""The guides' code and commands, run in order in an empty folder."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typesafe_sdk import SystemOneResponse

from korlab import load_corpus, load_tokenizer, read_report
from korlab.cli._commands import gather
from korlab.study import open_chapter

pytestmark = pytest.mark.slow
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GUIDES = sorted((Path(__file__).parent.parent / "book/guides").glob("*.md"))
# To be quick, the Korean guide's models reply in one domain of its three, and more briefly.
ALL_DOMAINS, ONE_DOMAIN = "'[chat-eval.jsonl, en-interface]'", "'' -p reply_bytes 40"
# Its training run takes two steps, on a tenth of the held-out texts.
LONG_RUN = "-f adapt-chat"
SHORT_RUN = f"{LONG_RUN} -p steps 2 -p batch_size 2 -p sequence_length 80 -p replay_replies 4"
SHORT_RUN += " -p replies 2 -p holdout_percent 1"


def check_korean(folder):
    report = read_report(folder / "adapted")
    cost = report.results["bits_per_byte"]["chat"]
    assert cost["tokens_saved_percent"] > 50 and cost["change_percent"] < 0
    assert report.verdict.status == "fail"
    assert report.verdict.reasons[0].startswith("Writes worse on 'chat'")
    assert not re.search("[가-힣]", json.dumps(report.results, ensure_ascii=False))
    trained = read_report(folder / "trained")
    assert trained.parameters["whole_model"] and trained.results["rows"]["tied_after"]
    before, *_, after = trained.results["curve"]["points"]
    assert after["bits_per_byte"]["chat"] < before["bits_per_byte"]["chat"]
    assert re.search("[가-힣]", (folder / "reply.txt").read_text())
    assert re.search("[가-힣]", (folder / "extended/longest_tokens.json").read_text())


def check_repair(folder):
    before, after = (read_report(folder / name) for name in ("before", "after"))
    assert (before.verdict.status, after.verdict.status) == ("fail", "pass")
    guide = (GUIDES[0].parent / "repair.md").read_text().replace("\\\n  ", "")
    assert before.verdict.reasons[-1].split("run: ")[1] in guide
    assert read_report(folder / "repaired").verdict.status == "pass"


def check_language(folder):
    for name, problem in (("ukrainian", "ї merges with і"), ("belarusian", "ў merges with у")):
        verdict = read_report(folder / name).verdict
        assert verdict.status == "fail" and any(problem in reason for reason in verdict.reasons)
    assert read_report(folder / "first").verdict.status == "undecided"
    report = read_report(folder / "hindi")
    english, multilingual = report.results["tokenizers"].values()
    assert any("spelled out" in reason for reason in english["verdict"]["reasons"])
    assert multilingual["verdict"]["status"] == "pass"
    figures = [report.results["max_tokens_per_letter"]]
    figures += [own["tokens_per_letter"] for own in (english, multilingual)]
    assert all(f" {x:.2f}" in (GUIDES[0].parent / "language.md").read_text() for x in figures)


def check_scorer(folder):
    found = json.loads((folder / "layouts.json").read_bytes())["korlab"]
    assert found["flips"] == 0 and found["accuracy"] > 0.6
    response = SystemOneResponse.model_validate_json((folder / "response.json").read_bytes())
    assert response.answers["kind"].choice == "voice command"


def check_sweep(folder):
    rows = re.findall(r"(?m)^\| (\d.*) \|$", (GUIDES[0].parent / "sweep.md").read_text())
    promised = [[float(figure) for figure in row.split("|")] for row in rows]
    measured = np.loadtxt(folder / "sweep.csv", delimiter=",", skiprows=1)
    assert measured == pytest.approx(np.array(promised), abs=0.005)
    assert (folder / "sweep.png").read_bytes().startswith(b"\x89PNG")


def check_tagger(folder):
    import transformers

    from korlab.alignment import Aligner, predict

    by_type = json.loads((folder / "scores.json").read_bytes())["by_type"]
    assert by_type.keys() == {"LOC", "PER"} and all(s["f1_percent"] > 60 for s in by_type.values())
    model = transformers.AutoModelForTokenClassification.from_pretrained(folder / "tagger")
    pipeline = transformers.pipeline(
        "token-classification", str(folder / "tagger"), aggregation_strategy="simple"
    )
    for found in predict(Aligner("", folder / "tagger"), model, folder / "test.conll"):
        piped = [
            (e["entity_group"], found.text[e["start"] : e["end"]]) for e in pipeline(found.text)
        ]
        own = [(span.name, found.text[span.start : span.end]) for span in found.spans]
        assert [(kind, text.strip()) for kind, text in piped] == own
    assert read_report(folder / "from-qwen").results["counts"]["entities"] == 2


def check_traffic(folder):
    report = read_report(folder / "ranking")
    weights, corpus = report.results["weights"], load_corpus(report.parameters["corpus"])
    tekken = load_tokenizer("tekken")
    rate = sum(
        share * 1000 * tekken.count(corpus[name]).sum() / sum(map(len, corpus[name]))
        for name, share in weights.items()
    )
    ranks = {rank["name"]: rank for rank in report.results["ranking"]}
    assert ranks["tekken"]["cost"] == pytest.approx(2e9 / 1000 * rate / 1e6 * 0.4)
    assert report.results["comparisons"]["tekken"]["weighted_reduction_percent"] > 5
    assert report.verdict.status == "fail" and "'english'" in report.verdict.reasons[0]


@pytest.mark.parametrize("guide", GUIDES, ids=lambda path: path.stem)
def test_a_guide_runs(guide, tmp_path):
    if guide.stem == "llama-cpp" and not shutil.which("llama-tokenize"):
        pytest.skip("llama.cpp is not on PATH")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "GITHUB_STEP_SUMMARY": str(tmp_path / "job.md"),
    }
    blocks = re.findall(r"([^\n]*)\n\n```(\w+)\n(.*?)```", guide.read_text(), re.DOTALL)
    assert len(blocks) == guide.read_text().count("```") // 2
    printed = ""
    for before, language, code in blocks:
        if language == "text":  # some of what the block before it prints; … stands for any text
            for line in code.splitlines():
                pattern = ".*".join(map(re.escape, re.split(" ?… ?", line)))
                assert re.search(pattern, printed), printed
            continue
        if saved := re.search(r"`(\w+\.(yaml|py))`", before):
            (tmp_path / saved[1]).write_text(code)
            continue
        code = code.replace(ALL_DOMAINS, ONE_DOMAIN).replace(LONG_RUN, SHORT_RUN)
        command = {"bash": ["bash", "-ec"], "python": [sys.executable, "-c"]}[language]
        done = subprocess.run(
            [*command, code], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, code + done.stdout + done.stderr
        printed = done.stdout
    if check := globals().get(f"check_{guide.stem}"):
        check(tmp_path)
    if guide.stem == "vocabulary":
        assert gather(open_chapter("training"), [str(tmp_path / "train.yaml")], [])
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
        lines = (tmp_path / "sample.txt").read_text().splitlines()
        for path in (baseline, tmp_path / "job.md", *tmp_path.glob("out/*")):
            written = path.read_text()
            assert not any(line[:12] in written for line in lines if len(line) > 12), path
        baseline.write_text(baseline.read_text().replace('"tokens": ', '"tokens": 1'))
        (step,) = [code for _, _, code in blocks if code.startswith("status=0")]
        changed = subprocess.run(["bash", "-c", step], cwd=tmp_path, env=environment)
        assert changed.returncode == 1  # under plain bash too, which goes on after a failure


def test_the_scorer_guide_gives_each_token_to_its_own_option():
    import torch

    guide = {}
    exec(
        re.search(r"(?s)```python\n(.*?)```", (GUIDES[0].parent / "scorer.md").read_text())[1],
        guide,
    )
    batch = {  # the second question has two options, and two tokens of padding
        "markers": torch.tensor([[1, 3, 4], [1, 2, 0]]),
        "marker_mask": torch.tensor([[1, 1, 1], [1, 1, 0]]).bool(),
    }
    real = torch.tensor([[1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 0, 0]]).bool()
    owned = guide["option_tokens"](batch, real)
    places = [[option.nonzero().flatten().tolist() for option in row] for row in owned]
    assert places == [[[1, 2], [3], [4, 5]], [[1], [2, 3], []]]
