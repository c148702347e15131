"""Import statements for live objects, and the user's own modules that those statements need."""

import ast
import json
import subprocess
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from oneread.platform import snapshot
from oneread.steps.creating import definitions
from oneread.steps.creating.definitions import Namespace

Origin = tuple[str, str]
"""A module, and an object's name in it."""


def statement(origin: Origin, name: str) -> str:
    module, attribute = origin
    return f"from {module} import {attribute}" + ("" if name == attribute else f" as {name}")


def of_module(module: ModuleType, name: str) -> str:
    return f"import {module.__name__}" + ("" if name == module.__name__ else f" as {name}")


def module_attributes(node: ast.AST, scope: Namespace) -> Iterator[tuple[str, object]]:
    """Each dotted name in `node` that is an attribute of a module, with its value."""
    for inner in ast.walk(node):
        if isinstance(inner, ast.Attribute):
            top, *rest = (dotted := ast.unparse(inner)).split(".")
            found = scope.get(top)
            for part in rest:
                found = getattr(found, part, None) if isinstance(found, ModuleType) else None
            if found is not None:
                yield dotted, found


def origin_of(value: object, namespace: Namespace) -> Origin | None:
    """Where the object says it is defined, by its shortest path, or else where the user took it
    from. An object such as `scipy.stats.norm` does not know its own name."""
    parts = str(getattr(value, "__module__", "")).split(".")
    modules = [".".join(parts[: n + 1]) for n in range(len(parts))]
    places = [(module, str(getattr(value, "__name__", ""))) for module in modules]
    for module, attribute in [*places, *_written_imports(namespace)]:
        if module != "__main__" and getattr(sys.modules.get(module), attribute, places) is value:
            return module, attribute
    return None


def _written_imports(namespace: Namespace) -> Iterator[Origin]:
    for text in definitions.sources(namespace):
        for node in definitions.statements(text):
            if isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield from ((node.module, alias.name) for alias in node.names)


def is_own(module: str) -> bool:
    """Whether a new interpreter would not find the module, as with one beside the notebook."""
    return bool(_own_files(module.partition(".")[0]))


def own_modules(text: str) -> dict[str, bytes]:
    """The files of the user's own modules that `text` imports, and of those that they import."""
    files: dict[str, bytes] = {}
    pending = list(snapshot.imported_by(text))
    while pending:
        for name, path in _own_files(pending.pop()).items():
            if name not in files:
                files[name] = path.read_bytes()
                pending += snapshot.imported_by(files[name])
    return files


def _own_files(top: str) -> dict[str, Path]:
    added = [entry for entry in _absolute(sys.path) if entry not in _usual_path()]
    spec = PathFinder.find_spec(top, added)
    loaded = getattr(sys.modules.get(top), "__spec__", None)
    if spec is None or top == "oneread" or (loaded and loaded.origin != spec.origin):
        return {}
    if spec.submodule_search_locations:
        folder = Path(next(iter(spec.submodule_search_locations)))
        return {p.relative_to(folder.parent).as_posix(): p for p in snapshot.sources(folder)}
    return {f"{top}.py": Path(spec.origin)} if spec.origin and spec.origin.endswith(".py") else {}


@cache
def _usual_path() -> list[str]:
    """The import path of a new interpreter, without the working folder."""
    program = "import json, sys; print(json.dumps(sys.path))"
    printed = subprocess.check_output([sys.executable, "-P", "-c", program])
    return _absolute(json.loads(printed.splitlines()[-1]))


def _absolute(entries: Iterable[str]) -> list[str]:
    return [str(Path(entry).absolute()) for entry in entries]
