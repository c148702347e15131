"""A Python script as a syntax tree."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from oneread.errors import InputError
from oneread.platform import syntax

UNKNOWN: Any = object()
"""The value of an expression that only running the script would tell."""

_OF_OPTIONS = re.compile(rb"add_argument|@(dataclasses\.)?dataclass|DEFINE_")

Definition = ast.FunctionDef | ast.ClassDef


@dataclass(frozen=True, eq=False)
class Script:
    path: Path
    tree: ast.Module

    @classmethod
    def read(cls, path: Path) -> "Script":
        try:
            with warnings.catch_warnings(action="ignore"):  # of the script's own escapes
                return cls(path, syntax.parse(path.read_bytes()))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        except (SyntaxError, ValueError, RecursionError) as error:
            raise InputError(
                f"{path} cannot be read as Python: {error}.\n"
                "For another language, or newer syntax, write `task:` by hand."
            ) from None

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    @cached_property
    def text(self) -> str:
        """Without comments, and with one spelling for each expression."""
        return ast.unparse(self.tree)

    def calls(self, *names: str) -> list[ast.Call]:
        """In the file's order: all, or those of a function or method with one of these names."""
        found = [node for node in self.nodes if isinstance(node, ast.Call)]
        named = [call for call in found if not names or called(call) in names]
        return sorted(named, key=lambda call: (call.lineno, call.col_offset))

    @cached_property
    def _constants(self) -> dict[str, ast.expr]:
        """The module's names that are given a value only once."""
        bound = Counter(
            node.arg if isinstance(node, ast.arg) else node.id
            for node in self.nodes
            if isinstance(node, ast.arg)
            or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        )
        return {
            target.id: node.value
            for node in self.tree.body
            if isinstance(node, ast.Assign)
            for target in node.targets
            if isinstance(target, ast.Name) and bound[target.id] == 1
        }

    def value(self, node: ast.expr | None) -> Any:
        """Of a literal, a `Path` of one, or a module's constant that is either."""
        if isinstance(node, ast.Name):
            node = self._constants.get(node.id, node)
        if isinstance(node, ast.Call) and called(node) == "Path" and len(node.args) == 1:
            node = node.args[0]
        try:
            return None if node is None else ast.literal_eval(node)
        except (ValueError, TypeError):
            return UNKNOWN

    @cached_property
    def modules(self) -> list["Script"]:
        """Itself, the modules beside it that it imports, and those that they import in turn, if
        they may declare options."""
        found, queue = {self.path}, [self]
        for module in queue:
            for path in module._imported_paths(self.path.parent):
                if path not in found and path.is_file():
                    found.add(path)
                    with suppress(InputError, OSError):  # its options then count as unread
                        if module is self or _OF_OPTIONS.search(path.read_bytes()):
                            queue.append(Script.read(path))
        return queue

    def _imported_paths(self, top: Path) -> Iterator[Path]:
        for node in self.nodes:
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            start, names = top, [alias.name for alias in node.names]
            if isinstance(node, ast.ImportFrom):
                start = [top, *self.path.parents][min(node.level, len(self.path.parents))]
                package = node.module or ""
                names = [package, *(f"{package}.{name}" for name in names)]
            for name in names:
                path = start.joinpath(*name.split("."))
                yield from (path.parent / f"{path.name}.py", path / "__init__.py")

    def definition(self, name: str) -> tuple["Script", Definition] | None:
        """Its own function or class of that name, or else the only one in `modules`."""
        found = self._definitions.get(name, [])
        found = [one for one in found if one[0] is self] or found
        return found[0] if len(found) == 1 else None

    @cached_property
    def _definitions(self) -> dict[str, list[tuple["Script", Definition]]]:
        found: dict[str, list[tuple[Script, Definition]]] = {}
        for module in self.modules:
            for node in module.nodes:
                if isinstance(node, Definition):
                    found.setdefault(node.name, []).append((module, node))
        return found


def last_name(node: ast.AST | None) -> str:
    """`save` for `torch.save`."""
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def called(call: ast.Call) -> str:
    """`save` for `torch.save(…)`."""
    return last_name(call.func)


def keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((given.value for given in call.keywords if given.arg == name), None)
