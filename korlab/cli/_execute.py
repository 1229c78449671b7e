"""Running a chapter through papermill, in this interpreter."""

import logging
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from korlab.cli._chapters import Chapter, tags
from korlab.cli._page import render
from korlab.errors import MORE_DETAIL, InputError
from korlab.files import write_atomically
from korlab.report import read_report
from korlab.study import INJECTED

_PARAMETERS = {"parameters", "injected-parameters"}
_HOME = "# where relative paths start"


def execute(chapter: Chapter, values: Mapping[str, Any], folder: Path, *, private: bool) -> None:
    """Run a chapter, and put everything that it writes in `folder`."""
    notebook = chapter.notebook
    at = 1 + max(i for i, cell in enumerate(notebook.cells) if _PARAMETERS & set(tags(cell)))
    # papermill's own injection would spell Hangul and Cyrillic values as \u escapes.
    injected = nbformat.v4.new_code_cell(_assignments({**values, "output_dir": str(folder)}))
    injected.metadata.tags = ["injected-parameters"]
    notebook.cells.insert(at, injected)
    with tempfile.TemporaryDirectory(prefix="korlab-") as scratch:
        done = _run(notebook, scratch, private=private)
    if not (folder / "report.json").exists():
        raise InputError(f"{chapter.path} wrote no report. It must call run or finish.")

    done.cells[at].source = _assignments(values)
    done.metadata.pop("papermill", None)
    write_atomically(folder / f"{chapter.path.stem}.html", render(done, read_report(folder)))
    if not any(cell.source.endswith(_HOME) for cell in done.cells):
        # Jupyter starts a kernel in the notebook's folder, where relative paths would break.
        home = f"import os\n\nos.chdir({str(Path.cwd())!r})  {_HOME}"
        done.cells.insert(at + 1, nbformat.v4.new_code_cell(home))
    write_atomically(folder / f"{chapter.path.stem}.ipynb", nbformat.writes(done) + "\n")


def _run(notebook: Any, scratch: str, *, private: bool) -> Any:
    """Execute a notebook. Its kernel gets killed, so `scratch` takes its temporary files."""
    notebook.metadata.kernelspec = {
        "name": "python3",
        "display_name": "Python 3",
        "language": "python",
    }
    # No kernel folders: a user's own `python3` kernel may belong to another environment.
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    manager.client_class = "jupyter_client.asynchronous.AsyncKernelClient"
    _start_quietly(manager, scratch)
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    try:
        return papermill.execute_notebook(
            notebook, None, kernel_name="python3", progress_bar=False, km=manager
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == "InputError":
            raise InputError(error.evalue) from None
        if error.ename == "KeyboardInterrupt":
            raise KeyboardInterrupt from None
        detail = f". {MORE_DETAIL}" if private else f": {error.evalue}"
        raise RuntimeError(f"the chapter raised {error.ename}{detail}") from None
    finally:
        if manager.has_kernel:
            manager.shutdown_kernel(now=True)


def _assignments(values: Mapping[str, Any]) -> str:
    """Return code that sets checked values, all of them plain data, so none can execute."""
    return "\n".join([INJECTED, *(f"{name} = {value!r}" for name, value in values.items())])


def _start_quietly(manager: KernelManager, scratch: str) -> None:
    """Start the kernel so that its progress bars reach the terminal and not the notebook."""
    spec: Any = manager.kernel_spec
    # -P: a user's own statistics.py or korlab folder must not shadow the real ones.
    spec.argv[1:1] = ["-P", "-Xfrozen_modules=off"]
    spec.argv += [
        "--IPKernelApp.capture_fd_output=False",
        "--IPKernelApp.log_level=ERROR",
        "--InteractiveShellApp.ignore_cwd=True",
        "--HistoryManager.enabled=False",
    ]
    quiet = {
        "KORLAB_PROGRESS": "terminal",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
        "HF_HUB_VERBOSITY": "error",
        "TRANSFORMERS_VERBOSITY": "error",
    }
    # The kernel inherits open files, since the corpus may be a pipe: /dev/stdin or /dev/fd/63.
    environment = quiet | dict(os.environ) | {"TMPDIR": scratch}
    manager.start_kernel(env=environment, stdin=sys.__stdin__, close_fds=False)
