"""A run's curves on their way to the workspace. Each attempt's points wait in a file of its own."""

import contextlib
import json
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Protocol

from oneread.errors import OnereadError
from oneread.protocol.outcome import Point

BATCH = 50_000
"""The most points in one request."""
_FLUSH_SECONDS = 3


class Curves:
    """One attempt's points. They are sent in batches as the task runs, and the rest afterwards."""

    def __init__(self, path: Path, send: Callable[[list[Point]], None] | None = None) -> None:
        self.path, self._send = path, send
        path.touch()
        self._due = time.monotonic() + _FLUSH_SECONDS
        self._sent = 0
        """How many of the file's bytes the workspace has."""
        self._sender: threading.Thread | None = None

    def add(self, points: Sequence[Point]) -> None:
        with self.path.open("a") as file:
            for batch in batches(points):
                file.write(json.dumps(batch) + "\n")

    def unsent(self) -> list[Point] | None:
        """None if they are too many for one request. A batch that is still on its way is among
        them, which does no harm: a point that comes twice counts once."""
        points = list(islice(read(self.path, self._sent), BATCH + 1))
        return points if len(points) <= BATCH else None

    def send_if_due(self) -> None:
        """In a thread, since a workspace that hangs must not hold up the watch on the task."""
        if self._send and time.monotonic() >= self._due:
            self._due = time.monotonic() + _FLUSH_SECONDS
            if not (self._sender and self._sender.is_alive()):
                self._sender = threading.Thread(target=self._send_batch, daemon=True)
                self._sender.start()

    def _send_batch(self) -> None:
        assert self._send
        points: list[Point] = []
        end = self._sent
        with contextlib.suppress(OnereadError, FileNotFoundError):  # training goes on, they wait
            for line, line_end in _lines(self.path, self._sent):
                if points and len(points) + len(line) > BATCH:
                    break
                points += line
                end = line_end
            if points:
                self._send(points)
            self._sent = end

    def wait_for_the_sender(self, seconds: float) -> None:
        if self._sender:
            self._sender.join(seconds)


class Pruner(Protocol):
    def judge(self) -> Callable[[Iterable[Point]], int | None]:
        """A function that takes a trial's new points, and gives the step at which to stop."""


class PruningWatch:
    """Shows a pruner the points of one attempt as they are written."""

    def __init__(self, path: Path, pruner: Pruner | None) -> None:
        self._path, self._seen = path, 0
        self._judge = pruner.judge() if pruner else None
        self.pruned_at: int | None = None

    def is_pruned(self) -> bool:
        if self._judge and self.pruned_at is None:
            new: list[Point] = []
            for points, end in _lines(self._path, self._seen):
                new += points
                self._seen = end
            self.pruned_at = self._judge(new)
        return self.pruned_at is not None


def read(path: Path, start: int = 0) -> Iterator[Point]:
    return (point for line, _ in _lines(path, start) for point in line)


def _lines(path: Path, start: int) -> Iterator[tuple[list[Point], int]]:
    """The points of each whole line, and where the line ends."""
    with path.open("rb") as file:
        file.seek(start)
        for line in file:
            if not line.endswith(b"\n"):
                return
            start += len(line)
            try:
                points = [(name, value, at, step) for name, value, at, step in json.loads(line)]
            except (TypeError, ValueError):  # a crash cut it short
                continue
            yield points, start


def batches(points: Iterable[Point]) -> Iterator[list[Point]]:
    remaining = iter(points)
    while batch := list(islice(remaining, BATCH)):
        yield batch


def of_the_run(attempts: Sequence[Path]) -> Iterator[Point]:
    """From the files of a cell's attempts, oldest first: the last attempt's points, and of each
    earlier one the points before the step at which a later attempt resumed."""
    resumed_at: dict[str, int] = {}
    for path in reversed(attempts):
        # A curve that no later attempt has ends where the first of the other curves resumed.
        otherwise, first_steps = min(resumed_at.values(), default=math.inf), dict(resumed_at)
        for point in read(path):
            name, step = point[0], point[3]
            if step < resumed_at.get(name, otherwise):
                first_steps[name] = min(step, first_steps.get(name, step))
                yield point
        resumed_at = first_steps
