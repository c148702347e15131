"""oneread's end of a supervisor process: starting it in isolation, and running one call."""

import contextlib
import json
import logging
import math
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from oneread.errors import OnereadError
from oneread.platform.temporary import end_processes
from oneread.platform.words import some
from oneread.protocol.outcome import Isolation
from oneread.runtime import lingering
from oneread.runtime.attempt import Attempt
from oneread.runtime.crash import Crash, Failed, TimedOut, WorkerLost
from oneread.runtime.guest.channel import Channel
from oneread.runtime.isolation import hiding
from oneread.runtime.isolation.hiding import Hidden

_log = logging.getLogger(__name__)

_START = (
    "import sys; sys.path[0] = sys.argv.pop(1); from oneread_guest.supervisor import main; main()"
)
_TICK_SECONDS = 0.05
_SAMPLES = 50
_ANSWER_SECONDS = 60
"""A supervisor that takes longer to end a call is killed."""


class Supervised:
    def __init__(
        self,
        python: str,
        library: Path,
        folder: Path,
        hidden: Hidden,
        environment: Callable[[str], dict[str, str]],
        task: dict[str, Any] | None,
        keyboard: bool,
        needed: Sequence[Path],
    ) -> None:
        """`folder` is this worker's own. `environment` gives the variables for a method of
        isolation. `needed` are paths that the task must be able to read."""
        self.hidden, self._folder = hidden, folder
        self._denied = folder / "denied"
        inodes = sorted(hidden.inodes)
        guard = {"paths": hidden.covers, "inodes": inodes, "report": str(self._denied)}
        (folder / "guard.json").write_text(json.dumps(guard))
        samples = hidden.files[:: len(hidden.files) // _SAMPLES + 1]
        start = {"task": task, "hidden": samples}
        for method in hiding.methods():
            if (launcher := hiding.launcher(method, hidden, folder, needed)) is None:
                continue
            command = [*launcher, python, "-c", _START, str(library)]
            problem = self._start(command, environment(method), folder, keyboard, start, method)
            _log.debug("Isolation by %s: %s", method, problem or "in place")
            if problem is None:
                self.method = method
                return
        raise OnereadError(f"{python} could not be started: {problem}\nCheck `python:`.")

    def _start(
        self,
        command: Sequence[str],
        environment: dict[str, str],
        folder: Path,
        keyboard: bool,
        start: dict[str, Any],
        method: str,
    ) -> str | None:
        """Why it did not start with the files hidden, if it did not."""
        self._channel, theirs = Channel.pair()
        log = folder / "supervisor.log"
        try:
            with contextlib.closing(theirs), log.open("wb") as output:
                self._process = subprocess.Popen(
                    [*command, str(theirs.fileno())],
                    pass_fds=[theirs.fileno()],
                    stdin=None if keyboard else subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd=folder,
                    env=environment,
                    start_new_session=True,  # Ctrl-C goes to oneread, which ends the task
                )
        except OSError as error:
            self._channel.close()
            return str(error)
        try:
            self._channel.send(start if method != "python" else start | {"hidden": []})
            readable = self._channel.receive()["readable"]
        except EOFError:
            self.close()
            return log.read_text(errors="replace").strip()[-500:] or "it ended at once"
        if readable:
            self.close()
            return f"{readable[0]} could still be read"
        return None

    @property
    def isolation(self) -> Isolation:
        return "kernel" if self.method != "python" and self.hidden.complete else "python"

    @property
    def is_usable(self) -> bool:
        return self._process.poll() is None and self.hidden.is_current()

    def run(self, request: dict[str, Any], attempt: Attempt) -> dict[str, Any]:
        """Returns once the call has ended, and with it every process that it started."""
        self._denied.unlink(missing_ok=True)
        try:
            return self._run(request | {"output": str(attempt.printed.pipe)}, attempt)
        except EOFError:
            self._kill()
            lines = (self._folder / "supervisor.log").read_text(errors="replace").splitlines()
            raise WorkerLost.by(
                self._process.wait(), lambda what: Crash(what, lines[-5:]), "The worker process"
            ) from None
        except Failed:  # the call has ended, and the supervisor is sound
            raise
        except BaseException:
            self.stop()
            raise

    def _run(self, request: dict[str, Any], attempt: Attempt) -> dict[str, Any]:
        self._channel.send(request)
        if not (in_time := self._wait(attempt, attempt.timeout, attempt.should_stop)):
            self._channel.send("kill")
        reply: dict[str, Any] = self._receive(attempt)
        left = lingering.Lingering([], [])
        if in_time and reply["left"] and reply.get("code") == 0 and attempt.saves_in:
            pause = partial(self._wait, attempt)
            left = lingering.wait(self._process.pid, reply["spared"], attempt.saves_in, pause)
        self._channel.send("end")
        self._receive(attempt)
        attempt.printed.read_to_the_end()
        if not in_time and attempt.should_stop and attempt.should_stop():
            raise Failed("The call was stopped.")
        if not in_time:
            raise TimedOut.of(
                attempt.crash(f"The attempt ran past its timeout of {attempt.timeout:g} s"),
                "Raise `timeout:`, or resume from a checkpoint in the scratch folder.",
            )
        reply["unfinished"] = left.unfinished
        if left.programs:
            attempt.doubts.append(
                f"`train` left {some(left.programs)} running, which was ended. If that was to "
                "save a part of the model, have `train` wait for it."
            )
        return reply

    def _wait(
        self, attempt: Attempt, seconds: float | None, should_stop: Callable[[], bool] | None = None
    ) -> bool:
        """Follow the attempt until the supervisor answers. False if the time ran out first."""
        deadline = time.monotonic() + (seconds or math.inf)
        waiting = select.poll()
        waiting.register(self._channel.fileno(), select.POLLIN)
        waiting.register(attempt.printed.fileno(), select.POLLIN)
        while (left := deadline - time.monotonic()) > 0:
            ready = dict(waiting.poll(min(left, _TICK_SECONDS) * 1000))
            attempt.printed.read()
            if attempt.curves:
                attempt.curves.send_if_due()
            if self._channel.fileno() in ready:
                return True
            if should_stop and should_stop():
                return False
            if not ready:  # a task can stop its parent by a signal
                self._process.send_signal(signal.SIGCONT)
        return False

    def _receive(self, attempt: Attempt) -> Any:
        if not self._wait(attempt, _ANSWER_SECONDS):
            raise EOFError
        return self._channel.receive()

    def denied(self) -> str | None:
        """The hidden file that Python tried to open in the last call, if it did."""
        return self._denied.read_text(errors="replace") if self._denied.exists() else None

    def stop(self) -> None:
        """End the call and the supervisor. Another thread may be waiting in `run`."""
        with contextlib.suppress(EOFError):
            self._channel.send("close")
        self._process.send_signal(signal.SIGCONT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        if self._process.returncode != 0:
            self._kill()
            self._process.wait()

    def close(self) -> None:
        self.stop()
        self._channel.close()

    def _kill(self) -> None:
        """For a supervisor that could not end the task's processes itself."""
        end_processes(self._folder)
        for pid in psutil.pids():
            with contextlib.suppress(OSError):
                if os.getsid(pid) == self._process.pid:
                    os.kill(pid, signal.SIGKILL)
