"""Seeing which files Python opens. Native code and subprocesses open theirs unseen."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

Observer = Callable[[Any, int], None]
"""Gets the path or descriptor, and the flags. What it raises, the call to `open` raises."""

_observers: list[Observer] = []


@contextlib.contextmanager
def observed(observer: Observer) -> Iterator[None]:
    _install()
    _observers.append(observer)
    try:
        yield
    finally:
        _observers.remove(observer)


@cache  # once, as an audit hook can never be removed
def _install() -> None:
    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            for observer in _observers:
                observer(arguments[0], arguments[2])

    sys.addaudithook(audit)
