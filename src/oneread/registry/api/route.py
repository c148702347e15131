"""Marking the methods that clients may call."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from oneread.registry.storage import Storage

F = TypeVar("F", bound=Callable[..., Any])
Right = Literal["read", "write", "admin"]


class Routes:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    @classmethod
    def routes(cls) -> dict[str, Callable[..., Any]]:
        return {name: method for name, method in vars(cls).items() if hasattr(method, "right")}


def route(path: str, right: Right) -> Callable[[F], F]:
    """Offer a method at `path`, which never changes, to clients that have `right`.

    Its arguments and result must be typed for pydantic, and calling it twice must do no more than
    calling it once: a client that lost its connection asks again.
    """

    def mark(method: F) -> F:
        method.path = path  # type: ignore[attr-defined]
        method.right = right  # type: ignore[attr-defined]
        return method

    return mark
