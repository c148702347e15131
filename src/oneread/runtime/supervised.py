"""oneread's end of a supervisor process: starting it in isolation, and running one call."""

import contextlib
import json
import logging
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import psutil

from oneread.errors import OnereadError, TaskError
from oneread.protocol.outcome import Isolation
from oneread.runtime.guest.channel import Channel
from oneread.runtime.isolation import hiding
from oneread.runtime.isolation.hiding import Hidden

_log = logging.getLogger(__name__)

_START = (
    "import sys; sys.path[0] = sys.argv.pop(1); from oneread_guest.supervisor import main; main()"
)
_TICK_SECONDS = 0.05
_SAMPLES = 50


class WorkerLost(TaskError):
    """The process that ran a job died."""

    @classmethod
    def by(cls, code: int, what: str = "The worker process") -> "WorkerLost":
        how = f"by signal {-code}" if code < 0 else f"with exit code {code}"
        hint = " If memory ran out, use fewer `--workers`." if code == -signal.SIGKILL else ""
        return cls(f"{what} ended {how}.{hint}")


class TimedOut(TaskError):
    pass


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
    ) -> None:
        """`folder` is this worker's own, inside the temporary folder that must not outlive oneread.
        `environment` gives the variables for a method of isolation."""
        self.hidden = hidden
        self._denied = folder / "denied"
        inodes = sorted(hidden.inodes)
        guard = {"paths": hidden.covers, "inodes": inodes, "report": str(self._denied)}
        (folder / "guard.json").write_text(json.dumps(guard))
        samples = hidden.files[:: len(hidden.files) // _SAMPLES + 1]
        start = {"task": task, "temporary": str(folder.parent), "hidden": samples}
        for method in hiding.methods():
            if (launcher := hiding.launcher(method, hidden, folder)) is None:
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

    def run(
        self, request: dict[str, Any], on_tick: Callable[[], None], timeout: float | None
    ) -> dict[str, Any]:
        """Returns once the call has ended, and with it every process that it started."""
        started = time.monotonic()
        self._denied.unlink(missing_ok=True)
        try:
            self._channel.send(request)
            waiting = select.poll()
            waiting.register(self._channel.fileno(), select.POLLIN)
            while not waiting.poll(_TICK_SECONDS * 1000):
                on_tick()
                if timeout and time.monotonic() - started > timeout:
                    self._channel.send("kill")
                    self._channel.receive()
                    raise TimedOut(
                        f"The attempt ran past its timeout of {timeout:g} s, and was ended.\n"
                        "Raise `timeout:`, or resume from a checkpoint in the scratch folder."
                    )
            reply: dict[str, Any] = self._channel.receive()
        except EOFError:
            self._kill_session()
            raise WorkerLost.by(self._process.wait()) from None
        except TimedOut:
            raise
        except BaseException:
            self.stop()
            raise
        finally:
            on_tick()
        return reply

    def denied(self) -> str | None:
        """The hidden file that Python tried to open in the last call, if it did."""
        return self._denied.read_text(errors="replace") if self._denied.exists() else None

    def stop(self) -> None:
        """End the call and the supervisor. Another thread may be waiting in `run`."""
        with contextlib.suppress(EOFError):
            self._channel.send("close")
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._kill_session()
            self._process.wait()

    def close(self) -> None:
        self.stop()
        self._channel.close()

    def _kill_session(self) -> None:
        """For a supervisor that could not end the task's processes itself."""
        for pid in psutil.pids():
            with contextlib.suppress(OSError):
                if os.getsid(pid) == self._process.pid:
                    os.kill(pid, signal.SIGKILL)
