"""Settings that the tests and the chapters' kernels share."""

import os

from hypothesis import settings

from korlab.progress import QUIET

# Tests compare what a command prints, and bars and download notices depend on the machine.
os.environ.update(QUIET)
if "PYTEST_XDIST_WORKER" in os.environ:  # there is a worker per core already
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("korlab", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("korlab")

collect_ignore_glob = ["notebooks/*.py", "tests/fixtures/*"]  # nbval runs the paired notebooks
