"""Morpheme counts from OKT and MeCab-ko, for reference.

Each analyzer runs in a process of its own: a Java machine cannot be stopped once started,
takes over Ctrl-C, and would take the notebook with it if it crashed. They work while the study
does, and their counts are cached, since Java alone takes longer than a small study.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path
from typing import Any

from korlab.compression.results import Morphemes
from korlab.files import CacheEntry

_PACKAGES = {"okt": "konlpy", "mecab-ko": "mecab-ko"}
_PROGRAM = Path(__file__).with_name("_analyzer.py")


class Analyzers(ExitStack):
    """On leaving, any analyzer that still runs is stopped."""

    def __init__(self) -> None:
        super().__init__()
        self.samples: Mapping[str, Sequence[str]] = {}
        self._jobs: dict[str, tuple[CacheEntry, Any]] = {}

    def start(self, samples: Mapping[str, Sequence[str]]) -> None:
        self.samples, texts = samples, json.dumps(list(samples.values())).encode()
        for name, package in _PACKAGES.items():
            entry = CacheEntry([texts, f"{package} {metadata.version(package)}".encode(), _PROGRAM])
            self._jobs[name] = entry, entry.read() or self._process(name, texts)

    def _process(self, name: str, texts: bytes) -> Any:
        with tempfile.TemporaryFile() as file:
            file.write(texts)
            file.seek(0)
            command = [sys.executable, "-P", str(_PROGRAM), name]
            process = subprocess.Popen(
                command, stdin=file, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def results(self) -> tuple[dict[str, dict[str, Morphemes]], dict[str, str]]:
        """Return each analyzer's counts by domain, and the reason for each that could not run."""
        counts, unavailable = {}, {}
        for name, (entry, job) in self._jobs.items():
            answer = json.loads(job) if isinstance(job, str) else _answer(job)
            if isinstance(answer, str):
                unavailable[name] = answer
                continue
            entry.write(json.dumps(answer))
            counts[name] = dict(
                zip(self.samples, map(_row, self.samples.values(), answer), strict=True)
            )
        return counts, unavailable


def _answer(process: Any) -> list[int] | str:
    lines = process.communicate()[0].splitlines()
    return f"exit status {process.returncode}" if process.returncode else json.loads(lines[-1])


def _row(texts: Sequence[str], morphemes: int) -> Morphemes:
    words = len(" ".join(texts).split())
    return Morphemes(
        texts=len(texts), whitespace_units=words, morphemes=morphemes, fertility=morphemes / words
    )
