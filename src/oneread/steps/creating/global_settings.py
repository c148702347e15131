"""The lines of a notebook that change how a library behaves. A cell starts in a new process, which
has not run them. They are known by their look, so the user is warned and nothing is refused."""

import ast
import inspect
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from oneread.platform import snapshot
from oneread.steps.creating import definitions
from oneread.steps.creating.definitions import Namespace

_SETTER = re.compile(r"(set|use|enable|disable|patch)_\w+|seterr|update")
# Each cell is seeded by oneread, and how things are shown changes no result.
_HARMLESS = re.compile(
    r"set_(seed|printoptions|theme|style|verbosity)|rcParams|\bdisplay\.|\(display='\w+'\)"
)
_INHERITED = {"os", "sys"}
_LONGEST = 70


def left_out(namespaces: Iterable[Namespace], task: str, others: Iterable[bytes]) -> list[str]:
    """The settings of libraries that the task or its `others` files import, unless the task has
    the same line."""
    used = snapshot.imported_by(task).union(*map(snapshot.imported_by, others)) - _INHERITED
    kept = {ast.unparse(n) for n in definitions.statements(task) if isinstance(n, ast.stmt)}
    distinct = {id(namespace): namespace for namespace in namespaces}  # the hooks share theirs
    found = (
        ast.unparse(line)
        for namespace in distinct.values()
        for text in reversed(definitions.sources(namespace))
        for line in _lines_that_ran(islice(definitions.statements(text), 1))
        if _library(_changed_by(line), namespace) in used
    )
    return [line for line in dict.fromkeys(found) if not (line in kept or _HARMLESS.search(line))]


def warning(line: str) -> str:
    shown = line if len(line) <= _LONGEST else f"{line[:_LONGEST]}..."
    return (
        f"Warning: `{shown}` is outside the task's functions, so they will run without it. If "
        "they need it, move it into `train` and `evaluate`."
    )


def _lines_that_ran(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Those outside functions, and those of a function that creates the study."""
    for node in nodes:
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        if not isinstance(node, ast.expr) and (not is_function or ".create(" in ast.unparse(node)):
            yield node
            yield from _lines_that_ran(ast.iter_child_nodes(node))


def _changed_by(line: ast.AST) -> ast.expr | None:
    """The setter that a line calls, or the attribute or item that it assigns to."""
    match line:
        case ast.Expr(ast.Call(ast.Name(name) | ast.Attribute(_, name) as setter)):
            return setter if _SETTER.fullmatch(name) else None
        case ast.Assign([ast.Attribute() | ast.Subscript() as place, *_]):
            return place
    return None


def _library(place: ast.expr | None, namespace: Namespace) -> str | None:
    """The top-level module that a dotted name starts in. An object such as a model has none."""
    while isinstance(place, ast.Attribute | ast.Subscript):
        place = place.value
    start = namespace.get(place.id) if isinstance(place, ast.Name) else None
    if inspect.ismodule(start):
        return start.__name__.partition(".")[0]
    return str(start.__module__).partition(".")[0] if inspect.isroutine(start) else None
