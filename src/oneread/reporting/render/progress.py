"""Progress on stderr: a live bar in a terminal or notebook, and a line now and then in a log."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from oneread.reporting.table import printable

_LINE_SECONDS = 10


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet

    def say(self, text: str) -> None:
        if not self._quiet:
            from tqdm import tqdm

            tqdm.write(printable(text), file=sys.stderr)

    def step(self, text: str) -> None:
        """Routine news, which a paper leaves out for its members."""
        self.say(text)

    @contextlib.contextmanager
    def bar(self, title: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        from tqdm import tqdm

        # Notebooks are no terminals, but they too rewrite a line that ends in a carriage return.
        live = not self._quiet and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        amount = "{percentage:.0f}%" if unit == "bytes" else "{n}/{total} {unit}"
        line = "{desc}: " + amount + " in {elapsed}, {remaining} left"
        started = said = time.monotonic()
        done = 0

        def say_line() -> None:
            elapsed = time.monotonic() - started
            self.step(
                tqdm.format_meter(done, total, elapsed, None, title, unit=unit, bar_format=line)
            )

        def advance(step: int) -> None:
            nonlocal done, said
            done += step
            bar.update(step)
            if not live and done < total and time.monotonic() - said > _LINE_SECONDS:
                said = time.monotonic()
                say_line()

        layout = line + " {bar:20}"
        with tqdm(desc=title, total=total, unit=unit, bar_format=layout, disable=not live) as bar:
            yield advance
        if not live:
            say_line()


class MemberProgress(Progress):
    """Passes on a member's warnings and failures under its name, each text once for the paper."""

    def __init__(self, paper: Progress, member: str, said: set[str]) -> None:
        super().__init__(quiet=True)
        self._paper, self._member, self._said = paper, member, said

    def say(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._paper.say(f"{self._member}: {text}")

    def step(self, text: str) -> None:
        pass
