"""A task's code as bytes: what is hashed at declaration is what every cell runs."""

import ast
import contextlib
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from oneread.errors import InputError
from oneread.platform import digests, fileset, syntax
from oneread.platform.commands import Commands
from oneread.platform.run_folders import is_run_folder
from oneread.platform.values import Value

BUILTIN = "forecast"
MAX_BYTES = 20_000_000
COMMANDS = "oneread-commands.json"
"""The entry of a command task: its commands are a file of the snapshot, and so under its digest."""

_BUILTIN_ENTRY = "oneread_forecast"
_NOT_CODE = ("__pycache__", "node_modules", "site-packages")


class Code(Value):
    entry: str
    """A file, such as `task.py`, or a dotted module name."""
    files: dict[str, bytes]

    @classmethod
    def stored(cls, entry: str, folder: Path) -> "Code":
        """A snapshot that was written out, as in a model version or a release."""
        paths = (path for path in folder.rglob("*") if path.is_file())
        return cls(
            entry=entry, files={p.relative_to(folder).as_posix(): p.read_bytes() for p in paths}
        )

    @cached_property
    def listing(self) -> digests.Listing:
        return {name: digests.of_bytes(content) for name, content in self.files.items()}

    @property
    def builtin(self) -> bool:
        return self.entry == _BUILTIN_ENTRY

    @property
    def is_commands(self) -> bool:
        return self.entry == COMMANDS

    def means_the_same(self, other: "Code") -> bool:
        """True if at most the comments and formatting of Python files differ."""
        return (self.entry, self.files.keys()) == (other.entry, other.files.keys()) and all(
            same_meaning(name, content, other.files[name]) for name, content in self.files.items()
        )


def same_meaning(name: str, one: bytes, other: bytes) -> bool:
    return one == other or (name.endswith(".py") and _meaning(one) == _meaning(other))


def imported_by(source: str | bytes) -> set[str]:
    """The top-level modules that Python source imports by name, at any depth of its code."""
    try:
        nodes = list(ast.walk(syntax.parse(source)))
    except (SyntaxError, ValueError):
        return set()
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [n.module for n in nodes if isinstance(n, ast.ImportFrom) and n.module and not n.level]
    return {name.partition(".")[0] for name in names}


def home_of(task: str | Commands, folder: Path) -> Path:
    """The folder that the snapshot's names are relative to, unless the task is installed."""
    with contextlib.suppress(InputError):  # a locked study needs neither the file nor its variables
        if isinstance(task, Commands):
            return Path(fileset.expand(task.folder, folder, "task"))
        if task.endswith(".py"):
            return Path(fileset.expand(task, folder, "task")).parent
    return folder


def take(
    task: str | Commands,
    globs: Sequence[str],
    folder: Path,
    also: Callable[[Path], Iterable[Path]] = lambda _: (),
    declared: Collection[str] = (),
) -> Code:
    """Snapshot a file, an importable module, commands, or the built-in task.

    Without `globs`, that is the Python files and what `also` finds in the task's folder. A package
    keeps the Python files that are `declared`, wherever in it they are.
    """
    if task == BUILTIN:
        package = Path(__file__).parents[1] / "training"
        files = _read(sources(package, (".py", ".yaml")), package)
        return Code(
            entry=_BUILTIN_ENTRY, files={f"{_BUILTIN_ENTRY}/{k}": v for k, v in files.items()}
        )
    generated = {}
    if isinstance(task, Commands):
        entry, home = COMMANDS, Path(fileset.expand(task.folder, folder, "task"))
        if not os.path.isdir(home):  # noqa: PTH112
            raise InputError(f"The task's folder {home} does not exist. Correct `folder:`.")
        generated[COMMANDS] = task.model_dump_json(indent=2).encode()
        paths = _programs(task, home)
        if not globs:
            paths += [*sources(home), *also(home)]
    elif task.endswith(".py"):
        file = Path(fileset.expand(task, folder, "task"))
        if not os.path.isfile(file):  # noqa: PTH113
            raise InputError(f"The task file {file} does not exist. Correct `task:` in the study.")
        entry, home = file.name, file.parent
        paths = [file] if globs else [*sources(home), *also(home)]
    else:
        entry, module = task, _locate(task, folder)
        home = module.parent
        paths = list(sources(module)) if module.is_dir() else [module]
        kept = (home / name for name in declared if name.endswith(".py"))
        paths += [path for path in kept if path.is_relative_to(module) and path.is_file()]
        if module.is_dir() and not globs:
            paths += also(module)
    for path in fileset.find(globs, folder, "code").paths if globs else []:
        if not path.is_relative_to(home):
            raise InputError(
                f"`code:` names {path}, which is outside the task's folder, {home}.\n"
                "Move it there, or install it as a package."
            )
        paths.append(path)
    return Code(entry=entry, files=_read(iter(paths), home) | generated)


def _programs(task: Commands, home: Path) -> list[Path]:
    """The program or script that each command starts with, where that is in the task's folder."""
    words = task.train[:2] + task.evaluate[:2] + task.words("predict")[:2]
    named = (Path(os.path.normpath(home / word)) for word in words)
    return [path for path in named if path.is_relative_to(home) and os.path.isfile(path)]  # noqa: PTH113


def _locate(module: str, folder: Path) -> Path:
    """The file or folder of a module's top-level package, found without importing it."""
    top = module.partition(".")[0]
    spec = None
    if top.isidentifier() and top not in sys.stdlib_module_names:
        spec = PathFinder.find_spec(top, [str(folder)]) or find_spec(top)
    if spec and spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations)))
    if spec and spec.origin:
        return Path(spec.origin)
    raise InputError(
        f"The task `{module}` cannot be found.\n"
        f"Set `task:` to a .py file, an importable module, or `{BUILTIN}`."
    )


def sources(folder: Path, suffixes: tuple[str, ...] = (".py",)) -> Iterator[Path]:
    """A dangling link or a pipe is left out, as no program could load it either."""
    for parent, folders, files in os.walk(folder):
        here = Path(parent)
        folders[:] = [name for name in folders if _may_hold_code(here / name, folder)]
        named = (here / n for n in files if n.endswith(suffixes) and not n.startswith("."))
        yield from filter(os.path.isfile, named)


def _may_hold_code(folder: Path, top: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _NOT_CODE or is_run_folder(folder, top):
        return False
    # Environments, workspaces and releases hold Python files that are not the task's.
    signs = ("pyvenv.cfg", "conda-meta", "workspace.lock", "SHA256SUMS")
    return not any(os.path.exists(folder / sign) for sign in signs)  # noqa: PTH110


def _read(paths: Iterator[Path], root: Path) -> dict[str, bytes]:
    ordered = sorted(set(paths))
    if sum(fileset.require_file(path).st_size for path in ordered) > MAX_BYTES:
        raise InputError(
            f"The code in {root} is over the limit of {MAX_BYTES // 10**6} MB.\n"
            "List the files that the task needs under `code:` in the study."
        )
    try:
        return {path.relative_to(root).as_posix(): path.read_bytes() for path in ordered}
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename}: {error.strerror}.\n"
            "Make it readable, or list the files that the task needs under `code:`."
        ) from None


def _meaning(source: bytes) -> str | bytes:
    try:
        return ast.dump(syntax.parse(source))
    except (SyntaxError, ValueError):
        return source
