"""Progress on stderr: a live bar in a terminal or notebook, and a line now and then in a log."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

_LINE_SECONDS = 10


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet
        self._redraw: Callable[[], None] | None = None

    def say(self, text: str) -> None:
        if not self._quiet:
            print(f"\r{text:<79}" if self._redraw else text, file=sys.stderr, flush=True)
            if self._redraw:
                self._redraw()

    @contextlib.contextmanager
    def bar(self, title: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        # Notebooks are no terminals, but they too rewrite a line that ends in a carriage return.
        live = not self._quiet and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        started = shown = time.monotonic()
        done = 0

        def line() -> str:
            spent = time.monotonic() - started
            amount = f"{done}/{total} {unit}" if unit == "cells" else f"{done / (total or 1):.0%}"
            if done >= total:
                return f"{title}: {amount} in {duration(spent)}"
            left = f", about {duration(spent * (total - done) / done)} left" if done else ""
            filled = 20 * done // total
            return (
                f"{title}: {'█' * filled + '░' * (20 - filled) + ' ' if live else ''}{amount}{left}"
            )

        def draw() -> None:
            print(f"\r{line():<79}", end="", file=sys.stderr, flush=True)

        def advance(amount: int) -> None:
            nonlocal done, shown
            done += amount
            if done < total and time.monotonic() - shown > (0.1 if live else _LINE_SECONDS):
                shown = time.monotonic()
                draw() if live else self.say(line())

        if live:
            self._redraw = draw
            draw()
        elif unit == "cells":
            self.say(line())
        try:
            yield advance
        finally:
            self._redraw = None
            self.say(f"\r{line():<79}" if live else line())


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"
