"""The guides' code and commands, run in order in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
GUIDES = sorted((Path(__file__).parent.parent / "book/guides").glob("*.md"))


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
    if guide.stem == "ci":
        assert (tmp_path / "job.md").read_text().startswith("## korlab compression: pass")
        baseline = tmp_path / "baseline.json"
        baseline.write_text(baseline.read_text().replace('"tokens": ', '"tokens": 1'))
        changed = subprocess.run(["bash", "-c", code], cwd=tmp_path, env=environment)
        assert changed.returncode == 1  # under plain bash too, which goes on after a failure
