"""Progress bars for the terminal and for Jupyter."""

import os
import sys
from typing import Any

from tqdm import tqdm


def progress(description: str, total: float | None, unit: str = "B") -> "tqdm[Any]":
    """Return a bar that appears after a second of work and clears itself.

    `KORLAB_PROGRESS=off` hides it. `korlab run` sets `terminal`, which sends a kernel's bars
    to the caller's screen instead of into the notebook.
    """
    mode = os.environ.get("KORLAB_PROGRESS")
    stream = (sys.__stderr__ if mode == "terminal" else None) or sys.stderr
    into_log = mode == "terminal" and not stream.isatty()
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        unit_scale=unit == "B",
        file=stream,
        disable=mode == "off",
        leave=False,
        delay=1,
        mininterval=10 if into_log else 0.25,
    )
