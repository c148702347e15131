"""Executors, and the local one: a thread and a task runner for each worker."""

import contextlib
import queue
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, Self, TypeVar

from oneread.platform.disk import explained
from oneread.platform.temporary import temporary_folder
from oneread.runtime.command_task import CommandTask
from oneread.runtime.jobs import Job
from oneread.runtime.python_task import PythonTask
from oneread.runtime.runner import Setup, TaskRunner

T = TypeVar("T")


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """How many jobs can run at once."""

    def submit(self, job: Job[T]) -> Future[T]: ...


class Pool:
    """One worker for each entry of `devices`. Its processes start when they are first needed."""

    def __init__(self, setup: Setup, devices: Sequence[str] = ("cpu",)) -> None:
        self._stack = contextlib.ExitStack()
        self.folder = self._stack.enter_context(temporary_folder())
        """It goes when the pool closes, and also if this process is killed."""
        kind = CommandTask if setup.code.is_commands else PythonTask
        self._runners: list[TaskRunner] = []
        with self._stack:  # a device that is refused leaves no folder behind
            for number, device in enumerate(devices):
                (self.folder / str(number)).mkdir()
                self._runners.append(kind(setup, device, self.folder / str(number)))
            self._stack = self._stack.pop_all()
        # Last in, first out: jobs that come one at a time all meet the same warm worker.
        self._idle: queue.LifoQueue[TaskRunner] = queue.LifoQueue()
        for runner in reversed(self._runners):
            self._idle.put(runner)
        self._threads = ThreadPoolExecutor(len(devices), "oneread-worker")

    @property
    def slots(self) -> int:
        return len(self._runners)

    def submit(self, job: Job[T]) -> Future[T]:
        return self._threads.submit(self.run, job)

    def run(self, job: Job[T]) -> T:
        runner = self._idle.get()
        try:
            with explained():
                return job.run(runner)
        finally:
            self._idle.put(runner)

    def close(self) -> None:
        for runner in self._runners:
            runner.stop()
        self._threads.shutdown(cancel_futures=True)
        for runner in self._runners:
            runner.close()
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
