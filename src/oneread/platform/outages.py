"""What is said of a server, database or bucket that is away, and how long it is waited for."""

import os
from collections.abc import Callable

from oneread.errors import InputError, Unreachable


def wait_seconds() -> float:
    text = os.environ.get("ONEREAD_WAIT_SECONDS") or "600"
    try:
        return float(text)
    except ValueError:
        raise InputError(f"ONEREAD_WAIT_SECONDS takes a number of seconds, not {text!r}.") from None


def unreachable(problem: str, remedy: str) -> Unreachable:
    """`problem` is one line: what is away and, after a colon, the detail."""
    return Unreachable(
        f"{problem.rstrip('.')}.\n{remedy}, and run the same command again. "
        "No finished cell is lost."
    )


def first_line(error: object) -> str:
    return str(error).strip().partition("\n")[0][:300]


class Notices:
    """Says once what is waited for, and once that the wait is over."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._away: str | None = None
        self._failed: set[str] = set()

    def failed(self, call: str, error: Unreachable) -> None:
        self._failed.add(call)
        # The detail differs from one request to the next.
        if (away := first_line(error).partition(": ")[0]) != self._away:
            self._away = away
            self._say(f"{first_line(error)} Waiting for it; training goes on.")

    def answered(self, call: str) -> None:
        """A call that needs no bucket says nothing about the bucket, so only the same counts."""
        if call in self._failed:
            self._away, self._failed = None, set()
            self._say("The workspace is back.")
