"""A Python script as a syntax tree."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from oneread.errors import InputError

UNKNOWN: Any = object()
"""The value of an expression that only running the script would tell."""


@dataclass(frozen=True)
class Script:
    path: Path
    tree: ast.Module

    @classmethod
    def read(cls, path: Path) -> "Script":
        try:
            with warnings.catch_warnings(action="ignore"):  # of the script's own escapes
                return cls(path, ast.parse(path.read_bytes()))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        except (SyntaxError, ValueError, RecursionError) as error:
            raise InputError(
                f"{path} cannot be read as Python: {error}.\n"
                "For another language, or newer syntax, write `task:` by hand."
            ) from None

    def calls(self, *names: str) -> list[ast.Call]:
        """In the file's order: all, or those of a function or method with one of these names."""
        found = [node for node in ast.walk(self.tree) if isinstance(node, ast.Call)]
        named = [call for call in found if not names or called(call) in names]
        return sorted(named, key=lambda call: (call.lineno, call.col_offset))

    @cached_property
    def _constants(self) -> dict[str, ast.expr]:
        return {
            target.id: node.value
            for node in self.tree.body
            if isinstance(node, ast.Assign)
            for target in node.targets
            if isinstance(target, ast.Name)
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

    def imported(self) -> Iterator["Script"]:
        """The modules beside it that it imports."""
        for node in ast.walk(self.tree):
            names = [a.name for a in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom) and node.module:
                names = [node.module]
            for name in names:
                if (path := self.path.parent / f"{name.replace('.', '/')}.py").is_file():
                    yield Script.read(path)


def called(call: ast.Call) -> str:
    """`save` for `torch.save(…)`."""
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((given.value for given in call.keywords if given.arg == name), None)
