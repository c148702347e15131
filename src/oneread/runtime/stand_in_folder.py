"""A folder that stands in for a study's own, where its code runs away from its author."""

import os
from pathlib import Path

from oneread.platform.disk import write_files
from oneread.platform.fileset import FileSet
from oneread.platform.snapshot import Code
from oneread.runtime.links import link_files


class StandInFolder:
    def __init__(self, root: Path, code: Code, places: list[str]) -> None:
        """`places` are all the relative paths at which data will be put."""
        depth = max((Path(os.path.normpath(p)).parts.count("..") for p in places), default=0)
        self.path = root.joinpath(*["_"] * depth, "study")
        self.path.mkdir(parents=True)
        write_files(self.path, code.files)

    def put(self, files: FileSet, place: str | None) -> FileSet:
        """Link the files in where the task knows them. Without a `place` they stay as they are."""
        if place is None or Path(place).is_absolute():
            return files
        folder = Path(os.path.normpath(self.path / place))
        link_files(folder, files)
        return FileSet(folder, files.names)
