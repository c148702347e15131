"""The files that `Study.create` owns in a study's folder. It replaces no other file."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from oneread.errors import InputError
from oneread.platform import digests, disk, durable
from oneread.platform.words import some

_LIST = ".created.json"
"""By name, the digests that each file has had from `Study.create`. It is written before the files
are, so a call that was killed leaves none that the next call takes for a stranger's."""


class WrittenFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._known: dict[str, list[str]] = {}
        with contextlib.suppress(FileNotFoundError, ValueError):
            self._known = json.loads((folder / _LIST).read_bytes())

    def read(self, name: str) -> bytes | None:
        """None unless the file is as an earlier call wrote it."""
        path = disk.inside(self.folder, name)
        content = path.read_bytes() if name in self._known and path.is_file() else None
        return content if content and digests.of_bytes(content) in self._known[name] else None

    def require_replaceable(self, files: Mapping[str, bytes]) -> None:
        paths = {name: self.folder / name for name in files if self.read(name) is None}
        if foreign := [n for n, p in paths.items() if p.exists() and p.read_bytes() != files[n]]:
            raise InputError(
                f"`Study.create` would replace {some(foreign)} in {self.folder}, which it did not "
                "write, or which has been edited since.\nTo go on with the folder as it is, use "
                "`Study.open`. Otherwise put your edits into this call and delete what is named, "
                "or choose another name or `folder=`."
            )

    @contextlib.contextmanager
    def replacing(self, files: Mapping[str, bytes]) -> Iterator[dict[str, bytes]]:
        """Make `files` the written ones, and undo that if the block raises. Yields the former
        content of each file that has changed or gone."""
        self.require_replaceable(files)
        before = {name: content for name in self._known if (content := self.read(name))}
        for name, content in files.items():
            self._known[name] = sorted({*self._known.get(name, []), digests.of_bytes(content)})
        durable.make_folder(self.folder)
        durable.write(self.folder / _LIST, json.dumps(self._known, indent=1).encode())
        try:
            self._change(before, files)
            yield {name: content for name, content in before.items() if files.get(name) != content}
        except BaseException:
            self._change(files, before)
            raise

    def _change(self, old: Mapping[str, bytes], new: Mapping[str, bytes]) -> None:
        for name, content in new.items():
            if old.get(name) != content:
                durable.make_folder((self.folder / name).parent)
                durable.write(self.folder / name, content)
        for name in old.keys() - new.keys():
            (self.folder / name).unlink(missing_ok=True)
