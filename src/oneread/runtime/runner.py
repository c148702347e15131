"""What a task runner is: the one thing through which jobs reach a task's code."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from oneread.errors import InputError
from oneread.platform import digests
from oneread.platform.fileset import FileSet
from oneread.platform.snapshot import Code
from oneread.platform.words import some


@dataclass(frozen=True)
class Setup:
    """What a worker is told once, before its first job."""

    code: Code
    folder: Path
    """The working directory: the study's folder. Where there is none, the snapshot is."""
    data: dict[str, Any] = field(default_factory=dict)
    source: FileSet | None = None
    source_digests: digests.Listing = field(default_factory=dict)
    rehearsal: list[str] | None = None
    """The part of the source that `evaluate` is rehearsed on; by default all of it."""
    forbidden: list[str] = field(default_factory=list)
    """Files that the task may not open."""
    local: Path | None = None
    """Where caches and unfinished cells are kept between commands."""
    code_folder: Path | None = None
    """Where the snapshot was taken from, if not from `folder`."""
    clean: bool = False
    """Start the worker without this process's environment variables or home folder."""


class TaskRunner(ABC):
    def __init__(self, setup: Setup, device: str, temporary: Path) -> None:
        self.setup, self.device, self.temporary = setup, device, temporary
        self.home = temporary / "code"
        self.unlisted: set[str] = set()
        """Files that the task has read, and that are neither code nor source."""

    @abstractmethod
    def has(self, hook: str) -> bool: ...

    @abstractmethod
    def call(self, name: str, *arguments: object, seed: int = 0) -> Any:
        """Run `train`, `evaluate` or a hook."""

    def files(self, files: FileSet | None = None, rehearsal: bool = False) -> dict[str, Any]:
        """The arguments that name a job's data: `files`, or else the source."""
        cache = None
        if files is None:
            files, cache = self._checked_source(), self._cache()
            if rehearsal and self.setup.rehearsal:
                files = FileSet(files.root, self.setup.rehearsal)
        data = copy.deepcopy(self.setup.data)
        return {"files": files.paths, "root": files.root, "data": data, "cache": cache}

    def _checked_source(self) -> FileSet:
        source, local = self.setup.source, self.setup.local
        assert source is not None
        actual = source.inventory(local / "digests" if local else None).files
        if changed := digests.differences(self.setup.source_digests, actual):
            raise InputError(
                f"The source in {source.root} is not the declared one: {some(changed)}.\n"
                "Restore it, or record the change with `oneread amend --reason TEXT`."
            )
        return source

    def _cache(self) -> Path | None:
        if self.setup.local is None:
            return None
        cache = self.setup.local / "cache" / self._cache_key
        cache.mkdir(parents=True, exist_ok=True)
        return cache

    @cached_property
    def _cache_key(self) -> str:
        setup = self.setup
        return digests.of_json([setup.code.listing, setup.data, setup.source_digests])[:16]
