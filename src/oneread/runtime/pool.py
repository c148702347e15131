"""Executors, and the local one: long-lived worker processes of one thread each."""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Protocol, Self, TypeVar

from oneread.errors import TaskError
from oneread.platform.disk import temporary_folder
from oneread.runtime.jobs import Job
from oneread.runtime.runner import Setup

T = TypeVar("T")

_ONE_THREAD = dict.fromkeys(
    [f"{name}_NUM_THREADS" for name in ("OMP", "MKL", "OPENBLAS", "NUMEXPR")]
    + ["VECLIB_MAXIMUM_THREADS"],
    "1",
)
_DEFAULTS = {
    "PYTHONHASHSEED": "0",
    "MPLBACKEND": "agg",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    # The coordinator does the waiting when a server is away, and says so.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
}


class WorkerLost(TaskError):
    """The process that ran a job died."""


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """How many jobs can run at once."""

    def submit(self, job: Job[T]) -> Future[T]: ...


class Pool:
    """One worker for each entry of `devices`, started when first needed and again after a crash."""

    def __init__(self, setup: Setup, devices: Sequence[str] = ("cpu",)) -> None:
        self._stack = contextlib.ExitStack()
        self.folder = self._stack.enter_context(temporary_folder())
        """Removed when the pool closes, or by a worker if this process is killed."""
        self._workers = [_Worker(setup, device, self.folder) for device in devices]
        # Last in, first out: jobs that come one at a time all meet the same warm worker.
        self._idle: queue.LifoQueue[_Worker] = queue.LifoQueue()
        for worker in reversed(self._workers):
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(len(devices), "oneread-worker")

    @property
    def slots(self) -> int:
        return len(self._workers)

    def submit(self, job: Job[T]) -> Future[T]:
        return self._threads.submit(self.run, job)

    def run(self, job: Job[T]) -> T:
        worker = self._idle.get()
        try:
            return worker.run(job)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self._workers:
            worker.retire()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.reap()
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Worker:
    def __init__(self, setup: Setup, device: str, shared: Path) -> None:
        self._setup, self._device, self._shared = setup, device, shared
        self._process: subprocess.Popen[bytes] | None = None
        self._retired = False

    def run(self, job: Job[T]) -> T:
        requests: list[object] = [job]
        if self._process is None:
            self._process = self._start()
            requests.insert(0, (self._setup, self._device))
        process = self._process
        assert process.stdin and process.stdout
        try:
            if self._retired:
                raise EOFError
            for request in requests:
                pickle.dump(pickle.dumps(request), process.stdin)
            process.stdin.flush()
            succeeded, result = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            code = self.reap()
            how = f"by signal {-code}" if code < 0 else f"with exit code {code}"
            hint = " If memory ran out, use fewer `--workers`." if code == -9 else ""
            raise WorkerLost(f"The worker process ended {how}.{hint}") from None
        if not succeeded:
            raise result
        return result  # type: ignore[no-any-return]

    def _start(self) -> subprocess.Popen[bytes]:
        own = tempfile.mkdtemp(dir=self._shared)
        inherited = {k: v for k, v in os.environ.items() if k not in _OTHER_RUNS}
        if self._setup.clean:
            needed = ("PATH", "LD_LIBRARY_PATH", "SYSTEMROOT")
            inherited = {k: v for k, v in inherited.items() if k in needed} | {"HOME": own}
        return subprocess.Popen(
            # -P keeps the working directory, with its unhashed code, off the import path.
            [sys.executable, "-P", "-m", "oneread.runtime.worker", str(self._shared), own],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_DEFAULTS | inherited | _ONE_THREAD,
            start_new_session=True,  # Ctrl-C goes to the coordinator, which ends the workers
        )

    def retire(self) -> None:
        self._retired = True
        self._kill()

    def _kill(self) -> None:
        if process := self._process:
            with contextlib.suppress(OSError):
                if hasattr(os, "killpg"):
                    os.killpg(process.pid, signal.SIGKILL)  # with any children of the task's
                process.kill()

    def reap(self) -> int:
        self._kill()
        process, self._process = self._process, None
        if process is None:
            return 0
        with contextlib.suppress(OSError), process:  # closes the pipes
            pass
        return process.wait()


# What the caller's own use of MLflow leaves in the environment.
_OTHER_RUNS = {
    f"MLFLOW_{name}"
    for name in ("RUN_ID", "EXPERIMENT_ID", "EXPERIMENT_NAME", "TRACKING_URI", "REGISTRY_URI")
}
