"""Executors, and the local one: a thread and a task runner for each worker."""

import contextlib
import itertools
import math
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

from oneread.platform import waiting
from oneread.platform.disk import explained
from oneread.platform.removal import remove_tree
from oneread.platform.temporary import temporary_folder
from oneread.runtime.command_task import CommandTask
from oneread.runtime.crash import WorkerLost
from oneread.runtime.environment import devices as gpus
from oneread.runtime.jobs import Job
from oneread.runtime.python_task import PythonTask
from oneread.runtime.runner import TaskRunner
from oneread.runtime.worker_setup import Setup

T = TypeVar("T")
_WARM_RUNNERS = 3
"""For each worker. A paper's members take turns on a worker, and may have different tasks."""


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """How many jobs can run at once."""

    def submit(self, job: Job[T]) -> Future[T]: ...


@dataclass
class _Worker:
    device: str
    runners: dict[object, TaskRunner] = field(default_factory=dict)
    """By `Setup.process`, the last used at the end."""


class Workers:
    """One worker for each entry of `devices`. Its processes start when they are first needed, and
    serve every study that can use them."""

    def __init__(self, devices: Sequence[str]) -> None:
        for device in devices:
            gpus.for_task(device, narrow=False)  # a device that is refused leaves no folder behind
        self._stack = contextlib.ExitStack()
        self.folder = self._stack.enter_context(temporary_folder())
        """It goes when the workers are closed, and also if this process is killed."""
        self.all = [_Worker(device) for device in devices]
        self.pools: list[Pool] = []
        self.threads = ThreadPoolExecutor(len(devices), "oneread-worker")
        self._idle, self._returned = self.all[::-1], threading.Condition()
        self._numbers = itertools.count()

    @contextlib.contextmanager
    def runner(self, setup: Setup) -> Iterator[TaskRunner]:
        with self._returned:
            self._returned.wait_for(lambda: self._idle)
            # Last in, first out: jobs that come one at a time all meet the same warm worker.
            warm = [worker for worker in self._idle if setup.process in worker.runners]
            worker = (warm or self._idle)[-1]
            self._idle = [other for other in self._idle if other is not worker]
        try:
            yield self._runner_on(worker, setup)
        finally:
            with self._returned:
                self._idle.append(worker)
                self._returned.notify()

    def _runner_on(self, worker: _Worker, setup: Setup) -> TaskRunner:
        runner = worker.runners.pop(setup.process, None)
        if runner and runner.is_stopped:
            _discard(runner)
            runner = None
        if len(worker.runners) == _WARM_RUNNERS:
            _discard(worker.runners.pop(next(iter(worker.runners))))
        if runner is None:
            (folder := self.folder / str(next(self._numbers))).mkdir()
            kind = CommandTask if setup.code.is_commands else PythonTask
            runner = kind(setup, worker.device, folder)
        runner.work_for(setup)
        worker.runners[setup.process] = runner
        return runner

    def stop(self) -> None:
        """End every job, from another thread."""
        for pool in list(self.pools):
            pool.stop()

    def close(self) -> None:
        self.stop()
        self.threads.shutdown()
        for worker in self.all:
            for runner in worker.runners.values():
                runner.close()
        self._stack.close()


def _discard(runner: TaskRunner) -> None:
    runner.close()
    remove_tree(runner.temporary)


class Pool:
    """One study's executor on this machine. It has workers of its own, or else its share of the
    `shared` ones."""

    def __init__(
        self, setup: Setup, devices: Sequence[str] = ("cpu",), shared: Workers | None = None
    ) -> None:
        self._setup, self._is_shared = setup, shared is not None
        self._workers = shared or Workers(devices)
        self.folder = self._workers.folder
        """For the study's own files. It goes when the pool closes."""
        if shared:
            self.folder = Path(tempfile.mkdtemp(prefix="study-", dir=shared.folder))
        self._busy: set[TaskRunner] = set()
        self._unfinished: set[Future[Any]] = set()
        self._stopped, self._turn = False, threading.Lock()
        self._workers.pools.append(self)

    @property
    def slots(self) -> int:
        return math.ceil(len(self._workers.all) / max(1, len(self._workers.pools)))

    def submit(self, job: Job[T]) -> Future[T]:
        future = self._workers.threads.submit(self._run, job)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    def run(self, job: Job[T]) -> T:
        """On shared workers the job waits its turn, like any other."""
        return waiting.result(self.submit(job)) if self._is_shared else self._run(job)

    def _run(self, job: Job[T]) -> T:
        with explained(), self._workers.runner(self._setup) as runner:
            with self._turn:
                if self._stopped:
                    raise CancelledError
                self._busy.add(runner)
            try:
                return job.run(runner)
            except WorkerLost:
                if self._stopped:  # which is no failure of the job's
                    raise CancelledError from None
                raise
            finally:
                with self._turn:
                    self._busy.discard(runner)

    def stop(self) -> None:
        with self._turn:
            self._stopped = True
            for runner in self._busy:
                runner.stop()

    def close(self) -> None:
        self.stop()
        if not self._is_shared:
            return self._workers.close()
        wait([future for future in list(self._unfinished) if not future.cancel()])
        self._workers.pools.remove(self)
        remove_tree(self.folder)
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
