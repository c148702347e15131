"""Runs as `sitecustomize` in every Python process that a task starts.

All that it imports delays each of those processes, so most imports wait until they are needed.
"""

from __future__ import annotations

import atexit
import os
import sys
from importlib.machinery import PathFinder

from . import imports, report
from .on_import import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

COMMAND = "ONEREAD_COMMAND"
"""The variable that is set below a command, and not below a Python task."""
WATCHED = "ONEREAD_WATCHED"
"""The variable with the endings of the files whose reading is reported."""


def run(own_folder: str) -> None:
    when_imported("mlflow", _redirect_mlflow)
    when_imported("threading", _report_failed_threads)
    if guard := os.environ.get("ONEREAD_GUARD"):
        install_guard(guard)
    if pins := os.environ.get("ONEREAD_NOTE_IMPORTS"):
        from .packages import note_imported

        atexit.register(note_imported, pins)
    atexit.register(report.add_modules, set(sys.modules))
    atexit.register(_wait_for_daemon_threads)
    # The interpreter may have a sitecustomize of its own, which this one hides.
    spec = PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != own_folder])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))
    if report.FILE in os.environ:  # which the supervisor lacks
        report.add("started")
        imports.watch()
        watch_reads()
        sys.excepthook = _uncaught


def watch_reads() -> None:
    if endings := os.environ.get(WATCHED):
        from .opens import report_reads

        report_reads(endings)


def install_guard(settings: str) -> None:
    import json

    from .opens import deny_reads

    with open(settings, "rb") as file:  # noqa: PTH123
        deny_reads(**json.load(file))


def _redirect_mlflow(mlflow: Any) -> None:
    from .mlflow_redirect import redirect

    if relay := os.environ.get("ONEREAD_RELAY"):
        redirect(mlflow, relay, every_client=bool(os.environ.get(COMMAND)))


def _report_failed_threads(threading: Any) -> None:
    """Python prints the error and ends well, though the thread may have been saving the model."""
    show = threading.excepthook

    def report_and_show(failure: Any) -> None:
        if report.FILE in os.environ and failure.exc_type is not SystemExit:
            report.add(
                "warning",
                f"A thread of the task failed with {failure.exc_type.__name__}. If it was saving "
                "the model, that is not whole.",
            )
        show(failure)

    threading.excepthook = report_and_show


def _wait_for_daemon_threads() -> None:
    if "threading" in sys.modules and sys.modules["threading"].active_count() > 1:
        from .ending import wait_for_daemon_threads

        wait_for_daemon_threads()


def _uncaught(kind: type[BaseException], error: BaseException, frames: Any) -> None:
    sys.__excepthook__(kind, error, frames)
    if os.environ.get(COMMAND) and os.getpid() == os.getpgrp():  # the command itself
        report.add("raised", report.describe(error, os.environ[imports.SNAPSHOT]))
    if os.environ.get("ONEREAD_PDB"):
        import pdb

        pdb.post_mortem(frames)
