"""Ending every process that a task started, also those that detached themselves."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """From now on, a descendant whose parent ends becomes this process's child. Linux only."""
    if sys.platform == "linux":
        with contextlib.suppress(ImportError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill_group(leader: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)


def kill_children(spare: int | None = None) -> None:
    """Each one's own children are adopted as it dies, and go in the next turn."""
    while found := [pid for pid in children() if pid != spare]:
        for pid in found:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        for pid in found:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)


def children() -> list[int]:
    me = os.getpid()
    with contextlib.suppress(OSError):
        return [int(pid) for pid in Path(f"/proc/{me}/task/{me}/children").read_bytes().split()]
    found = []  # some kernels lack that file
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == me:
                found.append(int(stat.parent.name))
    return found


def open_pipe(path: str) -> int:
    """For writing. If oneread has gone, this fails, where a plain `open` would wait for ever."""
    descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    return descriptor


def open_files() -> set[str]:
    found = set()
    for descriptor in Path("/proc/self/fd").glob("*"):
        with contextlib.suppress(OSError):
            found.add(str(descriptor.readlink()))
    return found


def may_fork(open_before: set[str]) -> bool:
    """Whether a fork would be a whole, separate copy of this process.

    It would lack the other threads, share the position in any open file, and be unable to use CUDA.
    """
    torch = sys.modules.get("torch")
    if torch is not None and hasattr(torch, "cuda") and torch.cuda.is_initialized():
        return False
    if open_files() - open_before - {"/dev/urandom", os.devnull}:  # /dev/nvidia0 would be here
        return False
    if (child := os.fork()) == 0:  # libraries that are ready for a fork now stop their threads
        os._exit(0)
    os.waitpid(child, 0)
    threads = []
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):
            threads.append(name.read_bytes().strip())
    return len([name for name in threads if name != b"jemalloc_bg_thd"]) == 1
