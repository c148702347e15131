"""An attempt is one call into a task. It owns the call's folders and output, and removes them."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from oneread.platform import syntax
from oneread.platform.removal import not_removed, remove_tree
from oneread.runtime.crash import Crash, Raised
from oneread.runtime.curves import Curves
from oneread.runtime.outside_code import Loaded
from oneread.runtime.printed import Printed
from oneread.runtime.relay import RelayedRun

_TAIL_LINES = 15
_LONGEST_REPORT = 20_000_000


@dataclass
class Attempt:
    """Use it in a `with` block. `TaskRunner.attempt` makes one, and ends its processes."""

    folder: Path
    """Its own, which holds the task's TMPDIR and a command's working folder."""
    seed: int = 0
    log: Path | None = None
    """Where the start and the end of the output are kept."""
    echo: bool = False
    """Also show the output on stderr."""
    on_target: bool = False
    """The task is given the target, so what it raises and prints is withheld."""
    timeout: float | None = None
    should_stop: Callable[[], bool] | None = None
    """Asked while the call runs. Once it is true, the call is ended and fails."""
    needed: Sequence[str] = ()
    """The metrics that the score uses."""
    curves: Curves | None = None
    run: RelayedRun | None = None
    """What the task's MLflow calls go to."""
    saves_in: list[Path] = field(default_factory=list)
    """A process that still writes in these folders when the call ends is waited for."""
    variables: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """The warnings that put the result itself in doubt. They go on the record, and name no path."""
    outside: Loaded = field(default_factory=dict)
    modules: set[str] = field(default_factory=set)
    """The top-level modules that the task's Python processes had imported when they ended."""
    raised: Raised | None = None
    used: set[str] = field(default_factory=set)
    """The paths that Python read, of those in `guest.startup.WATCHED`, and that a command names."""

    def __enter__(self) -> Self:
        self._folders: list[Path] = []
        self.own(self.folder)
        (self.folder / "tmp").mkdir()
        log, echo = (None, False) if self.on_target else (self.log, self.echo)
        self.printed = Printed(self.folder / "output", log, echo)
        return self

    def own(self, folder: Path) -> Path:
        """Make a folder that goes when the attempt ends."""
        folder.mkdir(parents=True)
        self._folders.append(folder)
        return folder

    def __exit__(self, *_: object) -> None:
        self.printed.close()
        self.warnings += [not_removed(path) for path in self._folders if not remove_tree(path)]

    @property
    def report_file(self) -> Path:
        return self.folder / "report"

    def reported(self) -> list[tuple[str, Any]]:
        """The kind and the content of each line that `guest.report` wrote."""
        with (
            contextlib.suppress(FileNotFoundError),
            self.report_file.open(errors="replace") as file,
        ):
            lines = dict.fromkeys(file.readlines(_LONGEST_REPORT))
            return [syntax.literal(line) for line in lines if line.endswith(")\n")]
        return []

    def crash(self, what: str, with_output: bool = True) -> Crash:
        """Every error that quotes a task is made from this, so none can quote the target."""
        output = self.printed.last_lines(_TAIL_LINES) if with_output else []
        crash = Crash(what, output, self.raised)
        return crash.withheld() if self.on_target else crash
