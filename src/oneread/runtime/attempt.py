"""What one call into a task leaves behind as it runs: output, curves, and its calls to MLflow."""

import codecs
import contextlib
import json
import re
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path

from oneread.errors import OnereadError
from oneread.protocol.outcome import Point
from oneread.runtime.relay import RelayedRun

_FLUSH_SECONDS = 3
_BATCH = 100_000  # a long outage can leave more points than one request may hold
_TAIL_LINES = 15
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Follower:
    """Reads what has been added to a file since the last time."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset, self._rest = path, 0, ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def text(self) -> str:
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._offset)
            content = file.read()
            self._offset += len(content)
            return self._decoder.decode(content)
        return ""

    def lines(self, to_the_end: bool = False) -> list[str]:
        """Without colours. A progress bar's carriage return ends a line too."""
        *lines, self._rest = re.split(r"[\r\n]", self._rest + self.text())
        if to_the_end:
            lines.append(self._rest)
            self._rest = ""
        return [_ESCAPES.sub("", line) for line in lines if line]


class Curves:
    """A run's points. They wait in a file, where the next attempt finds them too, and are sent in
    batches. Those left at the end go with the result."""

    def __init__(self, path: Path, send: Callable[[list[Point]], None] | None = None) -> None:
        self.path, self._send = path, send
        self._follower = Follower(path)
        self._due = time.monotonic() + _FLUSH_SECONDS
        self._unsent: list[Point] = []
        self._sending: Future[int] | None = None
        with path.open("a") as file:
            file.write("\n")  # a crash can cut the last line short

    def add(self, points: Sequence[Point]) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps(points) + "\n")

    def unsent(self) -> list[Point]:
        """A batch that is still on its way is among them. A point that comes twice counts once."""
        if self._sending and self._sending.done():
            del self._unsent[: self._sending.result()]
            self._sending = None
        for line in self._follower.lines():
            with contextlib.suppress(ValueError):
                self._unsent += map(tuple, json.loads(line))
        return self._unsent

    def send_if_due(self) -> None:
        """In a thread, since a workspace that hangs must not hold up the watch on the task."""
        if self._send is None or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _FLUSH_SECONDS
        if (points := self.unsent()) and self._sending is None:
            self._sending = Future()
            arguments = (self._send, points[:_BATCH], self._sending)
            threading.Thread(target=_send_batch, args=arguments, daemon=True).start()


def _send_batch(
    send: Callable[[list[Point]], None], points: list[Point], sent: Future[int]
) -> None:
    number = 0
    try:
        with contextlib.suppress(OnereadError):  # training goes on, and the points wait
            send(points)
            number = len(points)
    finally:
        sent.set_result(number)


@dataclass
class Attempt:
    log: Path
    seed: int = 0
    curves: Curves | None = None
    run: RelayedRun | None = None
    """What the task's MLflow calls go to."""
    timeout: float | None = None
    echo: bool = False
    """Also show the output on stderr."""
    on_target: bool = False
    """The output may quote the target, so no error shows it."""
    needed: Sequence[str] = ()
    """The metrics that the score uses."""
    variables: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self.log.write_bytes(b"")
        self._echoed = Follower(self.log)

    def tick(self) -> None:
        if self.curves:
            self.curves.send_if_due()
        if self.echo and (text := self._echoed.text()):
            print(text, end="", file=sys.stderr, flush=True)

    def last_lines(self, most: int = _TAIL_LINES) -> list[str]:
        with self.log.open("rb") as file:
            file.seek(max(0, self.log.stat().st_size - 100_000))
            text = _ESCAPES.sub("", file.read().decode(errors="replace"))
        lines = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
        return [line[:300] for line in lines if line.strip()][-most:]

    def tail(self) -> str:
        """The end of the output, for an error."""
        lines = self.last_lines()
        if self.on_target:
            frames = [
                line for line in lines if re.fullmatch(r'  File ".*", line \d+, in \S+', line)
            ]
            return "\n".join(["Its output is withheld, as it may quote the target.", *frames])
        if not lines:
            return "It printed nothing."
        return "\n".join(["Its output ends:", *(f"  | {line}" for line in lines)])
