"""The verbs of those who did not run the study: a custodian's and a reviewer's."""

import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from oneread.errors import InputError
from oneread.platform.disk import explained
from oneread.platform.settings import as_seconds
from oneread.platform.values import listed
from oneread.reporting.render.progress import Progress
from oneread.steps.verifying import Verified, verify_release
from oneread.steps.workspace.session import Session, locate

if TYPE_CHECKING:
    from oneread.steps.custody.answering import Answering
    from oneread.steps.release.reproducing import Reproduction

Where = str | os.PathLike[str]


def answer(
    request: Where,
    out: Where | None = None,
    workspace: Where | None = None,
    *,
    python: Where | None = None,
    declare: str | None = None,
    sample: Sequence[Where] = (),
    timeout: float | str = "1h",
    memory: float = 8,
    processes: int = 256,
    max_numbers: int = 100,
    max_size: float = 4,
    confirm: Callable[[], bool] = lambda: True,
    quiet: bool = False,
) -> "Answering":
    """Run an author's request on a sealed target, confined, and write the signed answer to `out`.

    With `sample`, run it on those files and open nothing. With neither, only describe it. `memory`
    and `max_size`, which is the request's, are in GB. `confirm` is asked before anything runs.
    """
    from oneread.runtime.isolation.sandbox import Limits
    from oneread.steps.custody import answering

    try:
        limits = Limits(as_seconds(timeout), int(memory * 1e9), processes)
    except ValueError as error:
        raise InputError(f"`--timeout` {error}") from None
    terms = answering.Terms(
        os.fspath(python) if python else None, limits, max_numbers, int(max_size * 1e9)
    )
    patterns = [os.fspath(pattern) for pattern in listed(sample)]
    if out and patterns:
        raise InputError("`--sample` only tries the request, and signs nothing. Drop `--out`.")
    written = Path(out) if out else None
    session = Session("", None, locate(workspace, Path.cwd()), Progress(quiet))
    with explained(), contextlib.closing(session):
        return answering.answer(session, Path(request), written, terms, declare, patterns, confirm)


def reproduce(
    release: Where,
    source: Sequence[Where],
    *,
    inputs: Sequence[Where] = (),
    python: Where | None = None,
    without: Sequence[str] = (),
    tolerance: float = 0.01,
    device: str | None = None,
    quiet: bool = False,
    validation: Sequence[Where] = (),
) -> "Reproduction":
    """Train a release's locked cell again on `source`, in a new environment built from its lock.

    This installs the packages that the release names, but for `without`, and runs its code.
    """
    from oneread.steps.release import reproducing

    with explained():
        return reproducing.reproduce(
            Path(release),
            [os.fspath(pattern) for pattern in listed(source)],
            [os.fspath(pattern) for pattern in listed(inputs)],
            os.fspath(python) if python else None,
            listed(without),
            tolerance,
            device,
            Progress(quiet).say,
            [os.fspath(pattern) for pattern in listed(validation)],
        )


def verify_if_release(
    folder: Path, key: Path | None, custodians: Sequence[Path]
) -> Verified | None:
    """None if the folder is not a release."""
    return verify_release(folder, key, custodians) if is_release(folder) else None


def is_release(folder: Path) -> bool:
    from oneread.reporting.release import bundle

    return bundle.is_release(folder)
