"""What a task prints: every line is read once, and only the start and the end are kept."""

import codecs
import contextlib
import fcntl
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

KEPT_START, KEPT_END = 8_000_000, 1_000_000
"""In bytes, of each attempt's output."""
END = ".end"
"""Added to a log's name, the file with the latest output of an attempt that has filled its log."""
_LONGEST_LINE = 1 << 20
_CHUNK = 1 << 20
_END_SECONDS = 2
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_LEFT_OUT = (
    f"\n[oneread keeps the first {KEPT_START:,} bytes of output, and the last {KEPT_END:,}]\n"
)


class Printed:
    """The pipe that a task's stdout and stderr lead to."""

    def __init__(self, pipe: Path, log: Path | None, echo: bool) -> None:
        """Without a `log`, none of the output reaches the disk."""
        os.mkfifo(pipe, 0o600)
        self.pipe, self._echo = pipe, echo
        self._log = _Log(log) if log else None
        # Open for writing too, so that the pipe does not end between two writers.
        self._descriptor = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
        with contextlib.suppress(AttributeError, OSError):  # a larger pipe only saves time
            fcntl.fcntl(self._descriptor, fcntl.F_SETPIPE_SZ, _CHUNK)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._end, self._unfinished_line = bytearray(), ""
        self.on_lines: Callable[[list[str]], None] | None = None
        """Gets the lines without colours. A progress bar's carriage return ends a line too."""

    def fileno(self) -> int:
        return self._descriptor

    def read(self) -> bool:
        """Take in some of what waits in the pipe. Return False if nothing did."""
        try:
            chunk = os.read(self._descriptor, _CHUNK)
        except BlockingIOError:
            chunk = b""
        self._end += chunk
        del self._end[:-KEPT_END]
        if self._log:
            self._log.write(chunk, self._end)
        if chunk and (self._echo or self.on_lines):
            text = self._decoder.decode(chunk)
            if self._echo:
                print(text, end="", file=sys.stderr, flush=True)
            self._split(text)
        return bool(chunk)

    def read_to_the_end(self) -> None:
        """For when the writers have ended. One that survived cannot keep this going."""
        for _ in range(64):
            if not self.read():
                break
        self._split("\n")

    def _split(self, text: str) -> None:
        if self.on_lines is None:
            return
        text = (self._unfinished_line + text).replace("\r", "\n")
        whole, _, self._unfinished_line = text.rpartition("\n")
        if len(self._unfinished_line) > _LONGEST_LINE:  # in overlapping parts, cut between words
            first, _, last = self._unfinished_line.rpartition(" ")
            whole, self._unfinished_line = f"{whole}\n{first}", f"{first[-200:]} {last[-200:]}"
        self.on_lines(_ESCAPES.sub("", whole).split("\n"))

    def last_lines(self, most: int) -> list[str]:
        text = _ESCAPES.sub("", self._end[-100_000:].decode(errors="replace"))
        lines = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
        return [line[:300] for line in lines if line.strip()][-most:]

    def close(self) -> None:
        os.close(self._descriptor)
        if self._log:
            self._log.close(self._end)


class _Log:
    """It only grows, so that `logs --follow` can read on. A task may fill the disk, and its own
    error then matters more than the log, so a write that fails is skipped."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._file = path, path.open("wb", buffering=0)
        self._size, self._end_size, self._end_due = 0, 0, 0.0

    def write(self, chunk: bytes, end: bytearray) -> None:
        room, self._size = KEPT_START - self._size, self._size + len(chunk)
        with contextlib.suppress(OSError):
            if chunk and room > 0:
                self._file.write(chunk[:room])
            if self._size > max(KEPT_START, self._end_size) and time.monotonic() > self._end_due:
                self._end_size, self._end_due = self._size, time.monotonic() + _END_SECONDS
                Path(f"{self._path}{END}").write_bytes(self._rest(end))

    def _rest(self, end: bytearray) -> bytes:
        beyond = self._size - KEPT_START
        return bytes(end[-beyond:]) if beyond <= len(end) else _LEFT_OUT.encode() + end

    def close(self, end: bytearray) -> None:
        with contextlib.suppress(OSError), self._file:
            if self._size > KEPT_START:
                Path(f"{self._path}{END}").unlink(missing_ok=True)
                self._file.write(self._rest(end))


def complete_logs(folder: Path) -> None:
    """Add their ends to the logs of attempts that were killed."""
    for end in folder.glob(f"*{END}"):
        with end.with_suffix("").open("ab") as log:
            log.write(end.read_bytes())
        end.unlink()
