"""What a worker knows of a study: its code, its data, and what the task may not read."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from oneread.platform import digests
from oneread.platform.fileset import FileSet
from oneread.platform.inputs import Input
from oneread.platform.settings import Resources
from oneread.platform.snapshot import Code


@dataclass(frozen=True)
class Setup:
    """What a worker is told once, before its first job."""

    code: Code
    folder: Path
    """The study's folder, where a Python task starts. Where there is none, the snapshot is."""
    data: dict[str, Any] = field(default_factory=dict)
    source: FileSet | None = None
    source_digests: digests.Listing = field(default_factory=dict)
    rehearsal: list[str] | None = None
    """The part of the source that `evaluate` is rehearsed on; by default all of it."""
    inputs: list[Input] = field(default_factory=list)
    target_name: str = ""
    """Of the first target, for a rehearsal that names none."""
    forbidden: list[str] = field(default_factory=list)
    """Files and folders that the task may not read."""
    local: Path | None = None
    """Where caches and unfinished cells are kept between commands."""
    code_folder: Path | None = None
    """Where the snapshot was taken from, if not from `folder`."""
    python: str | None = None
    """The interpreter that the study names."""
    outside: digests.Listing = field(default_factory=dict)
    """Outside code as earlier results loaded it. A call that loads another version is refused."""
    resources: Resources = field(default_factory=Resources)
    timeout: float | None = None
    clean: bool = False
    """Start the task without this process's environment variables or home folder."""
    foreground: bool = False
    """The task has the keyboard, and its output is shown."""
    debug: bool = False
    """An uncaught exception in Python opens the debugger."""
    validation: FileSet | None = None
    validation_digests: digests.Listing = field(default_factory=dict)
    scored_apart: bool = False
    """Whether the study has `validation:`. `reproduce` may lack its files."""

    @property
    def data_sets(self) -> list[FileSet]:
        given = (self.source, self.validation, *(one.files for one in self.inputs))
        return [files for files in given if files]

    @cached_property
    def data_paths(self) -> set[str]:
        """Of the files that the task is given, with and without links resolved."""
        return {
            f"{root}{os.sep}{name}"
            for files in self.data_sets
            for root in {files.root, files.root.resolve()}
            for name in files.names
        }

    @cached_property
    def cache_key(self) -> str:
        pins = [given.pin for given in self.inputs]
        return digests.of_json([self.code.listing, self.data, self.source_digests, *pins])[:16]

    @cached_property
    def process(self) -> str:
        """A digest of what a worker's processes are started with. Studies that agree in it, as a
        paper's members do, can use the same processes."""
        roots = [files.root for files in self.data_sets]
        # Landlock must be told the way to data below a folder that cannot be listed.
        tucked = [root for root in roots if not all(os.access(p, os.R_OK) for p in root.parents)]
        places = [self.folder, self.code_folder, self.local, self.python, *tucked]
        places += [given.for_task for given in self.inputs if given.files]
        how = [self.resources.model_dump(), self.clean, self.foreground, self.debug]
        code, hidden = [self.code.entry, self.code.listing], sorted(set(self.forbidden))
        return digests.of_json([code, hidden, list(map(str, places)), how])
