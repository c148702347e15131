"""The registry's own, unguarded, access to stored files."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from oneread.platform import digests, disk
from oneread.platform.disk import inside, write_files


class FileStore(Protocol):
    """A location is a relative path, such as `1/RUN_ID/artifacts`."""

    def listing(self, location: str) -> digests.Listing:
        """Digests of the bytes that are stored now."""

    def read(self, location: str, name: str) -> bytes: ...

    def write(self, location: str, files: Mapping[str, bytes]) -> None: ...

    def copy(self, source: str, destination: str) -> None: ...

    def remove(self, location: str) -> None: ...


class FolderFiles:
    def __init__(self, root: Path) -> None:
        self._root = root

    def listing(self, location: str) -> digests.Listing:
        return disk.folder_digests(inside(self._root, location))

    def read(self, location: str, name: str) -> bytes:
        return inside(self._root, f"{location}/{name}").read_bytes()

    def write(self, location: str, files: Mapping[str, bytes]) -> None:
        write_files(inside(self._root, location), files)

    def copy(self, source: str, destination: str) -> None:
        if (folder := inside(self._root, source)).is_dir():
            target = inside(self._root, destination)
            shutil.copytree(folder, target, dirs_exist_ok=True, copy_function=shutil.copyfile)

    def remove(self, location: str) -> None:
        path = inside(self._root, location)
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
