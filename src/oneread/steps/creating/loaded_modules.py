"""The study gets a copy of the user's own modules, so those in memory must match their files."""

import ast
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any

from oneread.errors import InputError
from oneread.platform import syntax
from oneread.steps.creating import definitions

_FILLERS = {"append", "extend", "insert", "update", "setdefault", "pop", "remove", "clear", "sort"}


def require_as_in_files(files: Mapping[str, bytes]) -> None:
    """`files` are by their paths below the folder from which they are imported."""
    for path, content in files.items():
        name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        if path.endswith(".py") and (module := sys.modules.get(name)):
            try:
                tree = syntax.parse(content)
            except SyntaxError as error:
                raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from None
            for what in _differences(tree, vars(module), name, _filled(tree)):
                raise InputError(
                    f"{what}, and the study would run the file.\nMake the change in {path} and "
                    "reload the module, or give the value in `base=`."
                )


def _differences(
    node: ast.Module | ast.ClassDef, live: Mapping[str, Any], owner: str, filled: set[str]
) -> Iterator[str]:
    """Among the literal values, the plain functions and the classes that `node` defines."""
    changing = filled | _bound_twice(node)
    for line in node.body:
        if isinstance(line, ast.Assign | ast.AnnAssign) and line.value:
            name = ast.unparse(line.targets[0] if isinstance(line, ast.Assign) else line.target)
            if name in live and name not in changing:
                yield from _other_value(f"{owner}.{name}", live[name], line.value)
        elif isinstance(line, ast.FunctionDef | ast.ClassDef) and line.name not in changing:
            value, dotted = live.get(line.name), f"{owner}.{line.name}"
            if isinstance(line, ast.ClassDef) and isinstance(value, type):
                yield from _differences(line, vars(value), dotted, filled)
            elif isinstance(value, FunctionType) and not line.decorator_list:
                if value.__name__ != line.name or not dotted.startswith(f"{value.__module__}."):
                    yield f"`{dotted}` has been replaced in memory"
                definitions.require_unedited(value)


def _other_value(dotted: str, value: object, written: ast.expr) -> Iterator[str]:
    try:
        literal = ast.literal_eval(written)
    except (ValueError, TypeError):  # only running the module would give the value
        return
    if type(value) in definitions.PLAIN and repr(value) != repr(literal):
        yield f"`{dotted}` is {value!r:.40} in memory and {literal!r:.40} in its file"


def _filled(tree: ast.Module) -> set[str]:
    """The names whose values the module's own code may change, such as that of a cache."""
    filled = set[str]()
    for node in ast.walk(tree):
        match node:
            case ast.Global(names=names):
                filled.update(names)
            case ast.Attribute(ctx=ast.Store(), attr=name):
                filled.add(name)
            case ast.Subscript(ctx=ast.Store() | ast.Del(), value=owner):
                filled.add(_last_name(owner))
            case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method in _FILLERS:
                filled.add(_last_name(owner))
    return filled


def _bound_twice(scope: ast.AST) -> set[str]:
    bound = Counter[str]()
    for node in _nodes_of(scope):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound[node.id] += 1
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.alias):
            bound[getattr(node, "asname", None) or node.name] += 1
    return {name for name, times in bound.items() if times > 1}


def _last_name(node: ast.expr) -> str:
    """`P` for `self.P["a"]`."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return ast.unparse(node).rpartition(".")[2]


def _nodes_of(node: ast.AST) -> Iterator[ast.AST]:
    """Without those inside its functions and classes."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, ast.FunctionDef | ast.ClassDef):
            yield from _nodes_of(child)
