"""The registry's own, unguarded, access to stored files."""

import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Protocol

from oneread.platform import digests, disk, durable
from oneread.platform.disk import inside, write_files


class FileStore(Protocol):
    """A location is a relative path, such as `1/RUN_ID/artifacts`."""

    def listing(self, location: str) -> digests.Listing:
        """Digests of the bytes that are stored now."""

    def names(self, location: str) -> list[str]: ...

    def size(self, location: str, name: str) -> int: ...

    def read(self, location: str, name: str) -> bytes: ...

    def chunks(self, location: str, name: str) -> Iterator[bytes]: ...

    def put(self, location: str, name: str, chunks: Iterable[bytes]) -> None:
        """The file is there whole, or not at all."""

    def sync(self, location: str) -> None:
        """Make what was put there outlast a power cut. `write` and `copy` do so themselves."""

    def write(self, location: str, files: Mapping[str, bytes]) -> None: ...

    def copy(self, source: str, destination: str) -> None: ...

    def remove(self, location: str) -> None: ...


class FolderFiles:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._named: set[str] = set()
        """The experiments whose folders' names are on disk. No such folder is ever removed."""

    def listing(self, location: str) -> digests.Listing:
        return disk.folder_digests(inside(self._root, location))

    def read(self, location: str, name: str) -> bytes:
        return inside(self._root, f"{location}/{name}").read_bytes()

    def write(self, location: str, files: Mapping[str, bytes]) -> None:
        write_files(inside(self._root, location), files)
        self.sync(location)

    def names(self, location: str) -> list[str]:
        folder = inside(self._root, location)
        return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())

    def size(self, location: str, name: str) -> int:
        return inside(self._root, f"{location}/{name}").stat().st_size

    def chunks(self, location: str, name: str) -> Iterator[bytes]:
        return disk.chunks_of(inside(self._root, f"{location}/{name}"))

    def put(self, location: str, name: str, chunks: Iterable[bytes]) -> None:
        path = inside(inside(self._root, location) if location else self._root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = self._root / f".{secrets.token_hex(8)}.part"
        try:
            with draft.open("wb") as file:
                file.writelines(chunks)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def sync(self, location: str) -> None:
        if not (folder := inside(self._root, location)).is_dir():
            return
        for path in folder.rglob("*"):
            (durable.sync_folder if path.is_dir() else durable.sync_file)(path)
        for path in [folder, *folder.parents][: len(folder.parts) - len(self._root.parts)]:
            durable.sync_folder(path)
        if (experiment := location.partition("/")[0]) not in self._named:
            durable.sync_folder(self._root)
            self._named.add(experiment)

    def copy(self, source: str, destination: str) -> None:
        if (folder := inside(self._root, source)).is_dir():
            target = inside(self._root, destination)
            shutil.copytree(folder, target, dirs_exist_ok=True, copy_function=shutil.copyfile)
            self.sync(destination)

    def remove(self, location: str) -> None:
        path = inside(self._root, location)
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
