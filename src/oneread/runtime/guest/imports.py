"""Which code a task runs: the project's own comes from the snapshot, and other code is reported.

A project reaches the import path by many ways: an editable install, PYTHONPATH, or a line in the
script. Each of them leads to the files as they are now, and not as they were declared.
"""

# `os.path` serves throughout, as every Python process of a task would wait for `pathlib`.
# ruff: noqa: PTH100, PTH110, PTH112, PTH113, PTH114, PTH118, PTH119, PTH120, PTH123, PTH208

from __future__ import annotations

import _io
import io
import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder

from . import report
from .on_import import ask_the_later_finders, when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import IO, Any

PROJECT, SNAPSHOT, COVERED = "ONEREAD_PROJECT", "ONEREAD_SNAPSHOT", "ONEREAD_COVERED"
"""The variables with the real paths of the project, its copy, and what has a digest already."""
_ENVIRONMENTS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def watch() -> None:
    covered = os.environ[COVERED].split("\n")
    sys.meta_path.insert(
        0, _SnapshotFinder(_Code(os.environ[PROJECT], os.environ[SNAPSHOT], covered))
    )
    when_imported("subprocess", _watch_children)


def _watch_children(subprocess: Any) -> None:
    """A Python that is started with an `env=` of its own still gets what it is watched through."""
    start = subprocess.Popen.__init__
    library = os.path.dirname(os.path.dirname(__file__))

    def start_watched(self: Any, args: Any, *more: Any, **options: Any) -> None:
        given = options.get("env")
        program = args[0] if isinstance(args, (list, tuple)) and args else args
        if given is not None and os.path.basename(str(program)).startswith("python"):
            ours = {k: value for k, value in os.environ.items() if k.startswith("ONEREAD_")}
            path = os.pathsep.join(filter(None, [library, str(given.get("PYTHONPATH", ""))]))
            options["env"] = {**ours, **given, "PYTHONPATH": path}
        start(self, args, *more, **options)

    subprocess.Popen.__init__ = start_watched


class _Code:
    """Knows what a path belongs to, and reports the code that belongs to nothing."""

    def __init__(self, project: str, snapshot: str, covered: list[str]) -> None:
        self.project, self.snapshot = project, snapshot
        self._covered = tuple(path + os.sep for path in [snapshot, *covered])
        self._distributed: dict[str, set[str]] = {}
        self._open = _io.open_code
        # Python opens every file that it is about to run through this one function.
        _io.open_code = io.open_code = self._open_code
        script = sys.argv[0] if getattr(sys, "argv", None) else ""
        if os.path.isfile(script) and os.path.dirname(script) != os.path.dirname(sys.executable):
            self.note(script)

    def in_snapshot(self, path: str) -> str | None:
        """The snapshot's copy of a file or folder of the project, if there is one."""
        if not self.project or is_in_environment(path + os.sep):
            return None
        real = os.path.realpath(path) + os.sep
        if real.startswith(self._covered) or not real.startswith(self.project + os.sep):
            return None
        copy = self.snapshot + real[len(self.project) : -1]
        return copy if os.path.exists(copy) else None

    def _open_code(self, path: str) -> IO[bytes]:
        if is_in_environment(path):
            return self._open(path)
        if (source := _source_of(path)) is None:
            self.note(path)
        elif self.is_outside(source):
            raise FileNotFoundError(path)  # cached bytecode may be older than the hashed source
        return self._open(path)

    def note(self, path: str) -> None:
        if self.is_outside(path) and os.path.isfile(path):
            import hashlib

            with self._open(os.path.abspath(path)) as file:
                digest = hashlib.sha256(file.read()).hexdigest()
            report.add("code", (_split(path)[1], os.path.realpath(path), digest))

    def is_outside(self, path: str) -> bool:
        if is_in_environment(path) or (os.path.realpath(path) + os.sep).startswith(self._covered):
            return False
        root, name = _split(path)
        if root not in self._distributed:  # as after `pip install --target`
            self._distributed[root] = {file for info in _infos(root) for file in _files_of(info)}
        return name not in self._distributed[root]


class _SnapshotFinder:
    """Asks the other finders, and turns an answer that lies in the project to the snapshot."""

    def __init__(self, code: _Code) -> None:
        self._code = code

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        found = ask_the_later_finders(self, name, path, target)
        if path is None and found and found.has_location:
            found = self._through_its_link(found)
        origin = found.origin if found and found.has_location else None
        if found and origin and isinstance(found.loader, ExtensionFileLoader):
            self._code.note(origin)
            return found
        if found and origin and not self._is_the_projects(name, origin):
            return found
        if found and not origin and found.submodule_search_locations is None:  # a built-in module
            return found
        # The project has the module, or may have had it when the snapshot was taken.
        own = PathFinder.find_spec(name, self._snapshot_folders(name, path, found))
        if own is None or (found and not own.origin):
            return found
        if found and found.submodule_search_locations and own.submodule_search_locations:
            # Compiled and generated modules are only in the original.
            own.submodule_search_locations += found.submodule_search_locations
        return own

    def _through_its_link(self, found: ModuleSpec) -> ModuleSpec | None:
        """A link in `site-packages` makes no installed package of the code that it leads to."""
        origin = str(found.origin)
        entry = os.path.dirname(origin) if found.submodule_search_locations else origin
        if is_in_environment(origin) and os.path.islink(entry):
            from importlib.util import spec_from_file_location

            if self._code.is_outside(real := os.path.realpath(origin)):
                return spec_from_file_location(found.name, real)
        return found

    def _is_the_projects(self, name: str, origin: str) -> bool:
        if "." in name or not is_in_environment(origin):
            return self._code.in_snapshot(_folder_of(origin)) is not None
        # `pip install .` leaves a copy of the project, which may be older than the snapshot.
        if not self._code.project or not any(_is_module(root, name) for root in self._roots()):
            return False
        root, file = _split(origin)
        return any(
            _installed_from(info) == self._code.project and file in _files_of(info)
            for info in _infos(root)
        )

    def _snapshot_folders(
        self, name: str, path: Sequence[str] | None, found: ModuleSpec | None
    ) -> list[str]:
        if found and found.origin and (copy := self._code.in_snapshot(_folder_of(found.origin))):
            return [copy]
        searched = [
            entry for entry in (sys.path if path is None else path) if isinstance(entry, str)
        ]
        copies = [copy for entry in searched if (copy := self._code.in_snapshot(entry))]
        if path is None and (found is None or found.origin):
            # Away from its author, as in `reproduce`, nothing puts the project on the path.
            copies += [root for root in self._roots() if _is_module(root, name)]
        return copies

    def _roots(self) -> list[str]:
        return [os.path.join(self._code.snapshot, "src"), self._code.snapshot]


def _source_of(path: str) -> str | None:
    """The source file, if `path` is its cached bytecode."""
    folder, name = os.path.split(path)
    source = name.partition(".")[0] + ".py"
    if not name.endswith(".pyc"):
        return None
    if sys.pycache_prefix and folder.startswith(sys.pycache_prefix):
        return os.path.join(os.sep, os.path.relpath(folder, sys.pycache_prefix), source)
    folder, name = os.path.split(folder)
    return os.path.join(folder, source) if name == "__pycache__" else None


def _is_module(root: str, name: str) -> bool:
    path = os.path.join(root, name)
    return os.path.isfile(f"{path}.py") or os.path.isfile(os.path.join(path, "__init__.py"))


def is_in_environment(path: str) -> bool:
    return path.startswith(_STANDARD_LIBRARY) or any(name in path for name in _ENVIRONMENTS)


def _folder_of(origin: str) -> str:
    """The folder in which a search finds the module or package that starts at this file."""
    folder, name = os.path.split(origin)
    return os.path.dirname(folder) if name.startswith("__init__.") else folder


def _split(path: str) -> tuple[str, str]:
    """The folder that a file is imported from, and its path below that."""
    path = os.path.abspath(path)
    root = os.path.dirname(path)
    while os.path.isfile(os.path.join(root, "__init__.py")) and root != os.sep:
        root = os.path.dirname(root)
    above = [entry for entry in sys.path if isinstance(entry, str) and entry]
    root = max((e for e in above if (root + os.sep).startswith(e + os.sep)), key=len, default=root)
    return root, os.path.relpath(path, root)


def _infos(root: str) -> list[str]:
    names = os.listdir(root) if os.access(root, os.R_OK) and os.path.isdir(root) else []
    return [os.path.join(root, name) for name in names if name.endswith(".dist-info")]


def _files_of(info: str) -> list[str]:
    return [line.rsplit(",", 2)[0] for line in _text(info, "RECORD").splitlines()]


def _installed_from(info: str) -> str | None:
    from .packages import local_folder

    return local_folder(_text(info, "direct_url.json"))


def _text(folder: str, name: str) -> str:
    if not os.path.isfile(path := os.path.join(folder, name)):
        return ""
    with open(path, encoding="utf-8") as file:
        return file.read()
