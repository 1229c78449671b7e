"""Settings that the tests and the chapters' kernels share."""

import os

from hypothesis import settings

# Bars and download notices depend on the machine, and nbval would take them for output.
os.environ.update(
    KORLAB_PROGRESS="off",
    HF_HUB_DISABLE_PROGRESS_BARS="1",
    HF_DATASETS_DISABLE_PROGRESS_BARS="1",
    HF_HUB_VERBOSITY="error",
    TRANSFORMERS_VERBOSITY="error",
)
if "PYTEST_XDIST_WORKER" in os.environ:  # there is a worker per core already
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("korlab", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("korlab")

collect_ignore_glob = ["notebooks/*.py", "tests/fixtures/*"]  # nbval runs the paired notebooks


def pytest_configure(config):
    """nbval runs cells without history, which is where `korlab.Study` finds its parameters."""
    if config.getoption("nbval", False):
        from nbval.kernel import RunningKernel

        def with_history(kernel, source, allow_stdin=None):
            return kernel.kc.execute(source, allow_stdin=allow_stdin, stop_on_error=False)

        RunningKernel.execute_cell_input = with_history
