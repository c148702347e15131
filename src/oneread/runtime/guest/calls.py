"""Calling a Python task. Each call runs in a fresh fork of one parent, so that all start alike."""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from . import ending, processes, report, startup
from .channel import Channel
from .task_module import TaskModule

LIBRARIES = (
    *("numpy", "scipy", "pandas", "pyarrow", "sklearn", "torch", "matplotlib", "mlflow"),
    *("pydantic", "safetensors"),
)
"""Slow to import, and safe to import before the task asks for them."""


def serve(supervisor: Channel, settings: dict[str, Any], warmth: str) -> None:
    module, tried = TaskModule(settings), set()
    inherited = ending.Inherited(module.home)
    while True:
        request = supervisor.receive()
        output = processes.open_pipe(request["output"])
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        libraries = [name for name in request["libraries"] if name not in tried]
        tried.update(libraries)
        with_task = warmth == "task" and not module.is_loaded
        if warmth != "nothing" and (with_task or libraries):
            if not _import_ahead(module, with_task, libraries):
                supervisor.send({})
                return
            inherited = ending.Inherited(module.home)
        if (pid := os.fork()) == 0:
            supervisor.close()
            _call(module, request, inherited)
        supervisor.send({"code": os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])})


def _import_ahead(module: TaskModule, with_task: bool, libraries: list[str]) -> bool:
    """False if the calls must import this for themselves."""
    open_before = processes.open_files()
    try:
        if with_task:
            module.load()
    except BaseException:  # the call imports it again, and reports that
        return False
    if module.cleans_up_at_exit:  # the first call to end would do that for all the others
        return False
    for name in libraries:
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    sys.stdout.flush()
    gc.freeze()  # the collector would touch, and so copy, every page in each fork
    return processes.may_fork(open_before)


def _call(module: TaskModule, request: dict[str, Any], inherited: ending.Inherited) -> None:
    """Never returns."""
    os.environ.update(request["environment"])
    tempfile.tempdir = None  # so that TMPDIR is read again
    pid, open_before = os.getpid(), ending.open_for_writing()
    report.start_call()
    startup.watch_reads()
    reply = module.call(request)
    if os.getpid() != pid:  # a fork of the task's that ran on
        os._exit(0)
    if "result" in reply:
        ending.run_exit_steps()
    reply |= module.observed()
    imported = [name for name in list(sys.modules) if name not in inherited.modules]
    reply["libraries"] = [name for name in imported if name.partition(".")[0] in LIBRARIES]
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    Path(request["reply"]).write_text(json.dumps(reply))
    if "result" in reply:
        own = ending.modules_from(module.home, inherited.own_modules + imported)
        ending.leave(open_before | module.own_descriptors, list(own.values()))
    os._exit(0)
