"""An outside command at work: run to its end, or asked for one answer after another."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from oneread.task import InputError

ANSWERED = "oneread: answered"
GRACE_SECONDS = 5


@dataclass(frozen=True)
class Process:
    child: "subprocess.Popen[bytes]"
    log: Path
    name: str
    secret: bool
    """Whether errors must withhold what the command printed."""

    def finish(self) -> None:
        self._read_until(None)
        if status := self.child.wait():
            raise self._error(f"ended with status {status}. Mend its settings or its environment.")

    def ask(self) -> None:
        """Send a line, and wait for the line that says that the answer is saved."""
        assert self.child.stdin
        with suppress(BrokenPipeError):
            os.write(self.child.stdin.fileno(), b"predict\n")
        if not self._read_until(ANSWERED.encode()):
            self.finish()
            raise self._error(
                "ended before it had answered. With `long_lived: true`, have it save its "
                f"predictions and print `{ANSWERED}` for each line of its standard input."
            )

    def _read_until(self, ending: bytes | None) -> bool:
        """Whether a line with this ending came. The lines before it go to the log."""
        assert self.child.stdout
        for line in self.child.stdout:
            if ending and line.rstrip().endswith(ending):
                return True
            with self.log.open("ab") as log:
                log.write(line)
        return False

    def _error(self, problem: str) -> InputError:
        output = self.log.read_bytes()[-2000:].decode(errors="replace").strip()
        withheld = "Its output is withheld, since it may quote the target."
        return InputError(
            f"The command of {self.name} {problem}\n{withheld if self.secret else output}"
        )


@contextmanager
def start(
    command: Sequence[str], cwd: Path, scratch: Path, name: str, *, secret: bool, asked: bool
) -> Iterator[Process]:
    """The command is gone when the block ends. Its temporary files and log are under `scratch`."""
    temporary, log = scratch / "tmp", scratch / "output.log"
    temporary.mkdir()
    variables = {"TMPDIR": str(temporary), "PWD": str(cwd), "PYTHONUNBUFFERED": "1"}
    try:
        with log.open("ab") as errors:
            child = subprocess.Popen(
                command,
                cwd=cwd,
                env=os.environ | variables,
                stdin=subprocess.PIPE if asked else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                # Apart from the answers, which a warning could otherwise cut in two.
                stderr=errors if asked else subprocess.STDOUT,
            )
    except OSError as error:
        raise InputError(
            f"Cannot start {command[0]!r}: {error.strerror}. Check `python`, or the first item of "
            "`command`."
        ) from None
    with child:
        try:
            yield Process(child, log, name, secret)
        finally:
            if child.stdin:
                child.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                child.wait(GRACE_SECONDS)
            child.kill()
