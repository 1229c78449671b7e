"""The adaptation study against its second release, in CPU seconds on one thread."""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.measure import Row, cpu_seconds, python, second_release
from benchmarks.studies import MBERT

_RUN = "import json, sys, korlab; korlab.adaptation.run(**json.loads(sys.argv[1]))"


def _against_the_release(what: str, target: str, **parameters: Any) -> Row:
    times = []
    with second_release() as old, tempfile.TemporaryDirectory() as folder:
        for number, packages in enumerate((old, "")):
            given = json.dumps(parameters | {"output_dir": f"{folder}/{number}"})
            run = partial(python, "-c", _RUN, given, packages=packages, OMP_NUM_THREADS="1")
            times.append(cpu_seconds(run))
    before, own = times
    detail = f"{own:.0f} against {before:.0f} CPU s"
    return Row(f"{what}: share of the second release's time", own / before, target, detail)


def repair() -> Iterator[Row]:
    values = {"model": MBERT, "corpus": "ko-commands", "characters_only": True}
    yield _against_the_release("adding characters to mBERT", "≤ 0.2", **values)


def default_run() -> Iterator[Row]:
    yield _against_the_release("the default adaptation, with its replies", "≤ 0.5")
