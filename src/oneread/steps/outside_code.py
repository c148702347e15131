"""Python code that results loaded from outside the snapshot: hashing it again where it was."""

import contextlib
import os
from pathlib import Path

from oneread.errors import Refused
from oneread.platform import digests, disk
from oneread.platform.words import some
from oneread.protocol.edits import OUTSIDE_REMEDY
from oneread.protocol.state import State


def changed(state: State) -> digests.Listing:
    """The present digests of the files that are no longer the recorded ones. A file that is not
    on this machine is left to the worker, which refuses to load another version."""
    found = {}
    for name, digest in state.outside.items():
        if path := _find(state, name):
            with contextlib.suppress(OSError):
                if (present := disk.file_digest(path)) != digest:
                    found[name] = present
    return found


def problem(state: State) -> str | None:
    if not (names := changed(state)):
        return None
    paths = some(_find(state, name) for name in names)
    remedy = "Restore it." if state.evaluations else OUTSIDE_REMEDY
    return f"Outside code has changed since the study's results loaded it: {paths}.\n{remedy}"


def require_unchanged(state: State) -> None:
    if text := problem(state):
        raise Refused(text)


def _find(state: State, name: str) -> Path | None:
    """Where a worker last loaded it or, if it has been moved, on PYTHONPATH."""
    folders = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    places = [state.outside_paths.get(name, ""), *(f"{folder}/{name}" for folder in folders)]
    return next((Path(place) for place in places if os.path.isfile(place)), None)  # noqa: PTH113
