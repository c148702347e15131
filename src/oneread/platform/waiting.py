"""Waiting for other threads without missing Ctrl-C.

The system may hand a signal to any thread, and Python acts on it only when the main thread runs.
A wait without a timeout would put that off until the work had ended.
"""

import contextlib
import queue
from collections.abc import Collection, Iterator
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
_WAKE_SECONDS = 0.5


def finished(futures: Collection[Future[T]]) -> Iterator[Future[T]]:
    """Each future, as it ends."""
    ended: queue.SimpleQueue[Future[T]] = queue.SimpleQueue()
    for future in futures:
        future.add_done_callback(ended.put)
    for _ in futures:
        yield _next(ended)


def result(future: Future[T]) -> T:
    return next(finished([future])).result()


def _next(ended: queue.SimpleQueue[Future[T]]) -> Future[T]:
    while True:
        with contextlib.suppress(queue.Empty):
            return ended.get(timeout=_WAKE_SECONDS)
