"""Data that lies beside the source and is no part of it, such as the table that it was cut from.

`root` is the source's real folder, so a task can reach such a file by its name or by listing the
folder. The model then comes from rows that were never declared, or compared with the target's.
"""

import contextlib
import os
import posixpath
from collections.abc import Iterable, Iterator
from itertools import islice

from oneread.platform.words import some
from oneread.runtime.worker_setup import Setup

_MOST_FILES = 1000


class BesideSource:
    def __init__(self, setup: Setup) -> None:
        found = {_identity(path): (name, path) for name, path in islice(_alike(setup), _MOST_FILES)}
        declared = map(_identity, setup.data_paths if found else [])  # `latest.csv` may be a link
        self._files = {key: found[key] for key in found.keys() - {"", *declared}}

    @property
    def identities(self) -> str:
        """As `guest.opens.report_reads` takes them."""
        return " ".join(self._files)

    def doubts(self, read: Iterable[str], named: Iterable[str]) -> list[str]:
        """`read` are the identities that Python opened, and `named` the paths in a command."""
        seen = {*read, *map(_identity, named)} if self._files else set()
        # A file that has been deleted may have left its identity to another.
        names = sorted(
            name
            for identity, (name, path) in self._files.items()
            if identity in seen and identity == _identity(path)
        )
        if not names:
            return []
        return [
            f"`train` used {some(names)} from the source's folder, which `source:` does not list. "
            "So the model may come from other rows than the declared ones, even the target's. "
            "Give the task only its `files`, or list such a file under `source:` or `inputs:`."
        ]


def _alike(setup: Setup) -> Iterator[tuple[str, str]]:
    """The names and paths of what lies in the source's folders, ends as its files do, and is
    neither declared data nor code."""
    if (source := setup.source) is None:
        return
    home, root = (setup.code_folder or setup.folder).resolve(), source.root.resolve()
    declared = setup.data_paths | {str(home / name) for name in setup.code.files}
    endings = set(map(_ending, source.names))
    for folder in sorted({name.rpartition("/")[0] for name in source.names}):
        with contextlib.suppress(OSError):
            for name in sorted(os.listdir(inner := str(root / folder))):  # noqa: PTH208
                path = f"{inner}{os.sep}{name}"
                if path not in declared and _ending(name) in endings and not name.startswith("."):
                    yield posixpath.join(folder, name), path


def _ending(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def _identity(path: str) -> str:
    """The same by whichever link a file is reached, and empty for anything but a file."""
    if not os.path.isfile(path):  # noqa: PTH113
        return ""
    found = os.stat(path)  # noqa: PTH116
    return f"{found.st_dev}:{found.st_ino}"
