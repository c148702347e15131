"""The source text of a live function or class, and the outer names that the text uses."""

import __future__

import ast
import contextlib
import inspect
import linecache
import re
import symtable
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import psutil

from oneread.errors import InputError
from oneread.platform import syntax

Namespace = dict[str, Any]
LAZY_ANNOTATIONS = "from __future__ import annotations"
PLAIN = (bool, int, float, str, tuple, list, dict, type(None))
_Node = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef


@dataclass(frozen=True)
class Definition:
    node: _Node
    text: str
    """A statement, or a lambda's expression, without indentation."""
    scope: Namespace
    """What the outer names stand for."""
    has_lazy_annotations: bool = False

    def renamed(self, name: str) -> "Definition":
        text = re.sub(r"(?m)^((?:async +)?def|class) +\w+", rf"\1 {name}", self.text, count=1)
        return replace(self, text=text)

    def outer_names(self) -> tuple[list[str], list[str]]:
        """The names that running the definition needs, and those that only a call needs."""
        prefix = f"{LAZY_ANNOTATIONS}\n" if self.has_lazy_annotations else ""
        now: dict[str, None] = {}
        later: dict[str, None] = {}

        def collect(table: symtable.SymbolTable, found: dict[str, None]) -> None:
            used = (one for one in table.get_symbols() if one.is_referenced() and one.is_global())
            found |= dict.fromkeys(symbol.get_name() for symbol in used)
            for inner in table.get_children():
                collect(inner, later if isinstance(inner, symtable.Function) else found)

        collect(symtable.symtable(prefix + self.text, "task.py", "exec"), now)
        return sorted(now), sorted(later)


def of_function(function: Any, name: str) -> Definition:
    """`name` is the one by which the user knows the function."""
    plain = inspect.unwrap(function)
    code = plain.__code__
    try:
        text = "".join(inspect.findsource(plain)[0])
        nodes = [node for node in ast.walk(syntax.parse(text)) if _is_of(node, code)]
    except (OSError, SyntaxError):
        raise _without_source(name) from None
    require_unedited(plain)
    if len(nodes) > 1:
        raise InputError(f"`{name}` is one of several lambdas on a line. Write it with `def`.")
    if not nodes:
        raise _without_source(name)
    (node,) = nodes
    assert isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    is_decorated = bool(getattr(node, "decorator_list", []))
    is_wrapped_by_call = plain is not function and not is_decorated
    is_wrapped_again = (
        is_decorated and plain.__globals__.get(code.co_name, function) is not function
    )
    if is_wrapped_by_call or is_wrapped_again:
        raise InputError(
            f"`{name}` is not the function that the source of `{code.co_name}` defines.\n"
            "Apply each decorator with `@`, and give a decorator of your own `functools.wraps`."
        )
    if any(isinstance(inner, ast.Nonlocal) for inner in ast.walk(node)) and code.co_freevars:
        raise InputError(
            f"`{name}` uses `nonlocal` inside another function, so it cannot stand alone in a "
            "file.\nDefine it at the top level."
        )
    scope = plain.__globals__ | _closure(plain)
    _take_defaults(node.args, plain, scope, name)
    return Definition(node, _text_of(node, text), scope, _is_lazy(plain))


def of_class(kind: type, namespace: Namespace) -> Definition:
    """Python keeps no source for a class in a notebook, so its methods or the history find it."""
    methods = [
        function
        for member in vars(kind).values()
        if isinstance(function := getattr(member, "__func__", member), FunctionType)
    ]
    for text, line in [*_places(methods), *((text, None) for text in sources(namespace))]:
        nodes = [
            node
            for node in statements(text)
            if isinstance(node, ast.ClassDef) and node.name == kind.__name__
            if line is None or node.lineno <= line <= (node.end_lineno or 0)
        ]
        if len(nodes) > 1:
            raise InputError(f"The class `{kind.__name__}` is defined twice. Rename one of them.")
        if nodes:
            scope = dict(namespace)
            for method in map(inspect.unwrap, methods):
                require_unedited(method)
                scope |= _closure(method)
            _require_same_attributes(kind, nodes[0], scope)
            is_lazy = namespace.get("annotations") is __future__.annotations
            return Definition(nodes[0], _text_of(nodes[0], text), scope, is_lazy)
    raise _without_source(kind.__name__)


def sources(namespace: Namespace) -> list[str]:
    """The texts that ran in a namespace: its file, or IPython's cells from the latest back."""
    if "get_ipython" in namespace:
        return list(reversed(namespace.get("_ih", [])))
    return ["".join(linecache.getlines(namespace.get("__file__") or ""))]


def statements(text: str) -> Iterator[ast.AST]:
    with contextlib.suppress(SyntaxError, ValueError):  # the history has the cells that failed too
        yield from ast.walk(syntax.parse(text))


def _places(methods: list[FunctionType]) -> Iterator[tuple[str, int]]:
    for method in map(inspect.unwrap, methods):
        with contextlib.suppress(OSError):  # such as the methods that a dataclass generates
            yield "".join(inspect.findsource(method)[0]), method.__code__.co_firstlineno


def _is_of(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.Lambda):
        return (code.co_name, code.co_firstlineno) == ("<lambda>", node.lineno)
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return (code.co_name, code.co_firstlineno) == (node.name, _first_line(node))
    return False


def _first_line(node: _Node) -> int:
    return min([node.lineno, *(one.lineno for one in getattr(node, "decorator_list", []))])


def _text_of(node: _Node, text: str) -> str:
    """With its comments, unless taking the indentation away would change a string in it."""
    if not isinstance(node, ast.Lambda):
        lines = text.split("\n")[_first_line(node) - 1 : node.end_lineno]
        dedented = textwrap.dedent("\n".join(lines))
        with contextlib.suppress(SyntaxError):
            if ast.dump(syntax.parse(dedented).body[0]) == ast.dump(node):
                return dedented
    return ast.unparse(node)


def _closure(function: FunctionType) -> Namespace:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the variable has no value yet
            found[name] = cell.cell_contents
    return found


def _is_lazy(function: FunctionType) -> bool:
    return bool(function.__code__.co_flags & __future__.annotations.compiler_flag)


def _take_defaults(args: ast.arguments, function: Any, scope: Namespace, name: str) -> None:
    """A default has the value of the time when its function was defined."""
    written = [*args.defaults, *filter(None, args.kw_defaults)]
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for node, value in zip(written, values, strict=False):
        if isinstance(node, ast.Name):
            scope.setdefault(node.id, value)
        _require_current(node, value, scope, f"The default `{ast.unparse(node)}` of `{name}`")


def _require_same_attributes(kind: type, node: ast.ClassDef, scope: Namespace) -> None:
    """The source would lack what was assigned to the class after its definition."""
    written = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
    for name, value in vars(kind).items():
        is_data = not callable(value) and not hasattr(value, "__get__") and name[0] != "_"
        is_new_data = is_data and not hasattr(super(kind, kind), name)
        is_patch = isinstance(value, FunctionType) and "." not in value.__qualname__
        if (is_new_data or (is_patch and value.__module__ == kind.__module__)) and (
            name not in written
        ):
            raise InputError(
                f"`{kind.__name__}.{name}` was set after the class was defined, so its source "
                "lacks it.\nSet it in the class, or pass it in the config."
            )
    for line in node.body:
        if isinstance(line, ast.Assign | ast.AnnAssign) and line.value:
            name = ast.unparse(line.targets[0] if isinstance(line, ast.Assign) else line.target)
            if name in vars(kind):
                _require_current(line.value, vars(kind)[name], scope, f"`{kind.__name__}.{name}`")


def _require_current(node: ast.expr, value: object, scope: Namespace, what: str) -> None:
    """For a plain value that an expression without calls gave when its definition ran."""
    is_plain = type(value) in PLAIN
    if is_plain and not any(isinstance(inner, ast.Call) for inner in ast.walk(node)):
        with contextlib.suppress(NameError):  # an undefined name is reported by itself
            now = eval(ast.unparse(node), dict(scope))
            if repr(now) != repr(value):
                raise InputError(
                    f"{what} is {value!r:.40}, and its source would now give {now!r:.40}.\n"
                    "Run its definition again, or write the value there."
                )


def require_unedited(function: FunctionType) -> None:
    """A file that was saved after this process started may no longer hold the live function."""
    code = function.__code__
    file = Path(code.co_filename)
    if code.co_filename != function.__globals__.get("__file__") or not file.is_file():
        return
    if file.stat().st_mtime > psutil.Process().create_time() + 1:
        present = compile(file.read_bytes(), code.co_filename, "exec", dont_inherit=True)
        if code not in _codes(present):
            raise InputError(
                f"{file} has been edited since `{code.co_name}` was loaded from it.\n"
                "Reload the module, or start Python again."
            )


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _without_source(name: str) -> InputError:
    return InputError(
        f"Python has no source text for `{name}`, and a study stores its code as source.\n"
        "Define it with `def` or `class` in a file, a notebook or IPython. From Python 3.13, the "
        "plain prompt will do too, except for a class without methods."
    )
