"""The process between oneread and a task. It runs no task code itself, so it always answers.

It starts each call, and afterwards ends all that the call left running. If oneread goes away, it
ends the call and removes the temporary folder, which may hold a plain target.
"""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import signal
import subprocess
import sys
from typing import Any

from . import processes
from .channel import Channel


class Supervisor:
    def __init__(self, host: Channel, task: dict[str, Any] | None) -> None:
        self._host, self._task = host, task
        self._parent: tuple[int, Channel] | None = None
        # What the parent of the calls imports ahead. It imports less if a fork would be unsafe.
        self._warmth = ["task", "libraries", "nothing"] if sys.platform == "linux" else ["nothing"]
        self._woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self) -> None:
        while (request := self._host.receive()) != "close":
            if request == "kill":  # it crossed the reply
                continue
            reply = self._run_command(request) if "argv" in request else self._run_call(request)
            processes.kill_children(spare=self._parent[0] if self._parent else None)
            self._host.send(reply)

    def _run_command(self, request: dict[str, Any]) -> dict[str, Any]:
        with open(request["log"], "ab") as log:  # noqa: PTH123
            try:
                command = subprocess.Popen(
                    request["argv"],
                    cwd=request["folder"],
                    env=os.environ | request["environment"],
                    stdout=log,
                    stderr=log,
                    preexec_fn=os.setpgrp,
                )
            except OSError as error:
                return {"not_started": error.strerror}
        try:
            while command.poll() is None:
                if not self._wait(self._woken):
                    break
                os.read(self._woken, 4096)
        finally:
            processes.kill_group(command.pid)
        return {"code": command.wait()}

    def _run_call(self, request: dict[str, Any]) -> dict[str, Any]:
        while True:
            _, parent = self._parent = self._parent or self._start_parent()
            with contextlib.suppress(EOFError):
                parent.send(request)
            if not self._wait(parent.fileno()):
                return {"code": self.end_parent()}
            try:
                reply: dict[str, Any] = parent.receive()
            except EOFError:
                return {"code": self.end_parent()}
            if "code" in reply:
                return reply | {"warm": self._warmth[0]}
            self.end_parent()
            del self._warmth[0]

    def _wait(self, descriptor: int) -> bool:
        """False if oneread asks for the call to be ended first."""
        if self._host.fileno() in select.select([self._host.fileno(), descriptor], [], [])[0]:
            if self._host.receive() == "close":
                raise SystemExit
            return False
        return True

    def _start_parent(self) -> tuple[int, Channel]:
        from . import calls

        assert self._task is not None
        ours, theirs = Channel.pair()
        if (pid := os.fork()) == 0:
            try:
                os.setpgid(0, 0)
                signal.set_wakeup_fd(-1)
                for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
                    signal.signal(number, signal.SIG_DFL)
                ours.close()
                self._host.close()
                calls.serve(theirs, self._task, self._warmth[0])
            finally:
                os._exit(1)
        theirs.close()
        return pid, ours

    def end_parent(self) -> int:
        """Returns its exit code."""
        if self._parent is None:
            return 0
        (pid, channel), self._parent = self._parent, None
        processes.kill_group(pid)
        os.kill(pid, signal.SIGKILL)
        channel.close()
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        processes.kill_children()
        return code


def _can_read(path: str) -> bool:
    try:
        os.close(os.open(path, os.O_RDONLY))
    except OSError:
        return False
    return True


def _abandon(*_: object) -> None:
    raise EOFError


def main() -> None:
    host = Channel.of(int(sys.argv.pop()))
    start = host.receive()
    processes.adopt_orphans()
    supervisor, abandoned = Supervisor(host, start["task"]), False
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _abandon)
    try:
        host.send({"readable": [path for path in start["hidden"] if _can_read(path)]})
        supervisor.serve()
    except EOFError:
        abandoned = True
    finally:
        supervisor.end_parent()
        processes.kill_children()
        if abandoned:
            shutil.rmtree(start["temporary"], ignore_errors=True)
        os._exit(0)
