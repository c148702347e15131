"""What a task raised or printed when it failed, as a value, and the one rule that withholds it."""

import signal
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from oneread.errors import TaskError

_WITHHELD = "Its message and output are withheld, as they may quote the target."


@dataclass(frozen=True)
class Raised:
    """An exception in the task's Python."""

    type: str
    message: str
    traceback: str
    frames: list[str]
    """File, line and function of each, with no value in them."""
    errno: int | None = None
    paths: list[str] = field(default_factory=list)
    """The file of an OSError, or the arguments of a subprocess that failed."""
    missing_module: str | None = None


@dataclass(frozen=True)
class Crash:
    what: str
    """In oneread's words, such as "`train` ended with exit code 1"."""
    output: list[str]
    """The last lines."""
    raised: Raised | None = None
    is_withheld: bool = False

    def withheld(self) -> "Crash":
        """Only the exception's type and frames remain, as all else may quote the target."""
        raised = self.raised and Raised(self.raised.type, "", "", self.raised.frames)
        return replace(self, output=[], raised=raised, is_withheld=True)

    @property
    def cause(self) -> str:
        """The one line that says most."""
        if self.raised:
            message = self.raised.message.strip().partition("\n")[0]
            return f"{self.raised.type}: {message}"[:300].rstrip(": ")
        return " ".join([f"{self.what}.", *self.output[-1:]])[:300].rstrip(": ")

    @property
    def text(self) -> str:
        if self.is_withheld:
            frames = [f"  {frame}" for frame in self.raised.frames] if self.raised else []
            kind = f" ({self.raised.type})" if self.raised else ""
            return "\n".join([f"{self.what}{kind}. {_WITHHELD}", *frames])
        if self.output:
            lines = (f"  | {line}" for line in self.output)
            return "\n".join([f"{self.what}. Its output ends:", *lines])
        return (
            f"{self.what}:\n{self.raised.traceback}"
            if self.raised
            else f"{self.what}. It printed nothing."
        )


class Failed(TaskError):
    """An attempt failed. Its class alone says whether another attempt is worth making."""

    def __init__(self, text: str, cause: str | None = None) -> None:
        super().__init__(text)
        self.cause = cause or text.partition("\n")[0][:300]

    @classmethod
    def of(cls, crash: Crash, remedy: str = "") -> Self:
        return cls(f"{crash.text}\n{remedy}".strip(), crash.cause)


class BadResult(Failed):
    """The task ran to its end, and what it gave is of no use. Another attempt would do the same."""


class RehearsalFailed(BadResult):
    @classmethod
    def after(cls, error: TaskError) -> Self:
        return cls(f"Rehearsing on the source, before any result is kept. {error}", cause_of(error))


class TimedOut(Failed):
    pass


class WorkerLost(Failed):
    """The process that ran a job died."""

    @classmethod
    def by(cls, code: int, crash: Callable[[str], Crash], who: str) -> Self:
        how = f"by signal {-code}" if code < 0 else f"with exit code {code}"
        hint = "If memory ran out, use fewer `--workers`." if code == -signal.SIGKILL else ""
        return cls.of(crash(f"{who} ended {how}"), hint)


class JobLost(WorkerLost):
    """The cluster lost a job, which says nothing about the task."""


def cause_of(error: Exception) -> str:
    """The one line that says most."""
    return error.cause if isinstance(error, Failed) else str(error).partition("\n")[0][:300]
