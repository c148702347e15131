"""Ending a call as Python ends a program, so that all that it was writing is whole."""

from __future__ import annotations

import atexit
import contextlib
import gc
import io
import os
import stat
import sys
import time
from types import FunctionType, ModuleType

from . import report

MODEL = "ONEREAD_MODEL_FOLDER"
"""The variable with the real path of the folder in which `train` saves."""
_PATIENCE_SECONDS = 3
_LONGEST_WAIT_SECONDS = 300


class CallEnded(SystemExit):
    """Takes a forked call to the interpreter's own end, past the clean-up of its ancestors."""


class Inherited:
    """What the calls get from their parent. The parent makes this after it has imported anything,
    since a fork that looked through all modules itself would copy much of their memory."""

    def __init__(self, snapshot: str) -> None:
        import weakref

        self.modules = set(sys.modules)
        self.own_modules = list(modules_from(snapshot, list(sys.modules)))
        """Their names, since a call may import one of them afresh."""
        # What the parent made is still needed by later calls, so no call may finalize it.
        for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
            finalizer.atexit = False


def modules_from(snapshot: str, names: list[str]) -> dict[str, ModuleType]:
    """Those of the named modules that are the task's own."""
    return {
        name: module
        for name in names
        if type(module := sys.modules.get(name)) is ModuleType
        and str(vars(module).get("__file__")).startswith(snapshot)
    }


def run_exit_steps() -> None:
    """The first steps of Python's own exit: wait for the threads, and then call `atexit`."""
    if threading := sys.modules.get("threading"):
        threading._shutdown()
    atexit._run_exitfuncs()


def leave(open_before: set[int], own: list[ModuleType]) -> None:
    """End this process. Tearing down an interpreter that has loaded torch takes a while, so that
    is skipped where no file is open for writing and none of the task's classes has `__del__`."""
    classes = (v for module in own for v in vars(module).values() if issubclass(type(v), type))
    if not (open_for_writing() - open_before or any("__del__" in vars(kind) for kind in classes)):
        os._exit(0)
    gc.unfreeze()
    # The collector may close a file before the buffer or the archive in front of it. So buffers
    # are flushed first, and the task's global values are let go one by one, the latest first.
    for found in gc.get_objects():
        if issubclass(type(found), (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)):
            with contextlib.suppress(OSError, ValueError):
                found.flush()
    for names in map(vars, own):
        for name in reversed(list(names)):
            is_code = issubclass(type(names[name]), (type, ModuleType, FunctionType))
            if not (is_code or name.startswith("__")):
                names[name] = None
    raise CallEnded(0)


def open_for_writing() -> set[int]:
    """The descriptors of regular files."""
    import fcntl

    found = set()
    with contextlib.suppress(OSError):
        for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
            with contextlib.suppress(OSError):
                writes = fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR)
                if writes and stat.S_ISREG(os.fstat(descriptor).st_mode):
                    found.add(descriptor)
    return found


def wait_for_daemon_threads() -> None:
    """Python would cut off a daemon thread in the middle of a checkpoint."""
    threading, folder = sys.modules.get("threading"), os.environ.get(MODEL)
    if threading is None or folder is None:
        return
    before: dict[str, int] = {}
    started = changed = time.monotonic()
    while any(t.daemon for t in threading.enumerate()) and (sizes := _being_written(folder)):
        if sizes != before:
            before, changed = sizes, time.monotonic()
        if time.monotonic() > min(changed + _PATIENCE_SECONDS, started + _LONGEST_WAIT_SECONDS):
            report.add(
                "warning",
                f"`train` ended with `{min(sizes)}` open and a daemon thread running, so that "
                "file may not be whole. Close it, or join the thread, before `train` ends.",
            )
            return
        time.sleep(0.02)


def _being_written(folder: str) -> dict[str, int]:
    """The sizes of the files in `folder` that this process has open for writing. Linux only."""
    sizes = {}
    for descriptor in open_for_writing():
        with contextlib.suppress(OSError):
            path = os.readlink(f"/proc/self/fd/{descriptor}")  # noqa: PTH115
            if path.startswith(folder + os.sep):
                sizes[path[len(folder) + 1 :]] = os.fstat(descriptor).st_size
    return sizes
