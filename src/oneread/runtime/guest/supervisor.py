"""The process between oneread and a task. It runs no task code itself, so it always answers.

It starts each call, and says when the call's first process has ended. On oneread's word, or if
oneread goes away, it ends all that the call left running.
"""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import sys
from typing import Any

from . import processes
from .channel import Channel
from .ending import CallEnded


class Supervisor:
    def __init__(self, host: Channel, task: dict[str, Any] | None) -> None:
        self._host, self._task = host, task
        self._parent: tuple[int, Channel] | None = None
        # What the parent of the calls imports ahead. It imports less if a fork would be unsafe.
        self._warmth = ["task", "libraries", "nothing"] if sys.platform == "linux" else ["nothing"]
        self._command: int | None = None
        self._woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self) -> None:
        while (request := self._host.receive()) != "close":
            if request == "end":
                self.end_call()
                self._host.send("ended")
            elif request != "kill":  # which may cross the reply
                reply = self._run_command(request) if "argv" in request else self._run_call(request)
                spared = self._parent[0] if self._parent else None
                left = [pid for pid in processes.children() if pid != spared]
                self._host.send(reply | {"left": bool(left), "spared": spared})

    def end_call(self) -> None:
        if self._command:
            processes.kill_group(self._command)
        self._command = None
        processes.kill_children(spare=self._parent[0] if self._parent else None)

    def _run_command(self, request: dict[str, Any]) -> dict[str, Any]:
        output, variables = (
            processes.open_pipe(request["output"]),
            os.environ | request["environment"],
        )
        try:
            command = subprocess.Popen(
                list(map(_as_bytes, request["argv"])),
                cwd=_as_bytes(request["folder"]),
                env={_as_bytes(name): _as_bytes(value) for name, value in variables.items()},
                stdout=output,
                stderr=output,
                preexec_fn=os.setpgrp,
            )
        except OSError as error:
            return {"not_started": error.strerror}
        finally:
            os.close(output)
        self._command = command.pid
        while command.poll() is None:
            if self._wait(self._woken):
                os.read(self._woken, 4096)
            else:
                processes.kill_group(command.pid)
                command.kill()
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
                signal.signal(signal.SIGINT, signal.default_int_handler)
                ours.close()
                self._host.close()
                calls.serve(theirs, self._task, self._warmth[0])
            except CallEnded:
                raise
            except EOFError:
                os._exit(1)
            except BaseException:
                sys.excepthook(*sys.exc_info())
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


def _as_bytes(text: str) -> bytes:
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:  # the locale is ASCII, and the script gets the bytes all the same
        return text.encode("utf-8", "surrogateescape")


def _exit_by_signal(number: int, _: object) -> None:
    raise SystemExit(128 + number)


def main() -> None:
    host, own_pid = Channel.of(int(sys.argv.pop())), os.getpid()
    start = host.receive()
    processes.adopt_orphans()
    supervisor, code = Supervisor(host, start["task"]), 0
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, _exit_by_signal)
    try:
        host.send({"readable": [path for path in start["hidden"] if _can_read(path)]})
        supervisor.serve()
    except EOFError:
        pass
    except SystemExit as stop:
        if os.getpid() != own_pid:
            raise
        code = stop.code if isinstance(stop.code, int) else 0
    except BaseException:
        sys.excepthook(*sys.exc_info())
        code = 1
    supervisor.end_parent()
    supervisor.end_call()
    os._exit(code)
