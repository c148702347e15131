"""Stops task code from opening the target's files through Python.

This catches the accident, such as a glob that is one folder too wide. It is no sandbox: native
code and subprocesses open files without telling Python.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import Any

from oneread.errors import Refused
from oneread.runtime import opens


class TargetRead(BaseException):
    """Not an Exception, so that a task's `except Exception` does not skip the file and go on."""


class TargetGuard:
    def __init__(self, paths: Iterable[str]) -> None:
        # By inode, so that links and other spellings of a path are covered.
        self._inodes = set(filter(None, map(_inode, paths)))
        self._seen: list[str] = []

    def _check(self, file: Any, _flags: int) -> None:
        if self._inodes and _inode(file) in self._inodes:
            self._seen.append(str(file))
            raise TargetRead(file)

    @contextlib.contextmanager
    def deny_reads(self) -> Iterator[None]:
        self._seen = []
        try:
            with opens.observed(self._check):
                yield
        finally:
            if self._seen:
                raise Refused(
                    f"The task opened {self._seen[0]}, which belongs to the held-out target.\n"
                    "Only the evaluator may read the target, once, after the lock. Read "
                    "`trial.files` in `train`, and `evaluation.files` in `evaluate`."
                ) from None


def _inode(path: Any) -> tuple[int, int] | None:
    try:
        stat = os.stat(path)  # noqa: PTH116
    except (OSError, TypeError, ValueError):
        return None
    return stat.st_dev, stat.st_ino
