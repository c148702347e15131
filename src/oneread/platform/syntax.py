"""Python source as a syntax tree, from any thread.

Python 3.11.7 and earlier count the depth of a tree in one place for all threads. If the garbage
collector runs a finalizer while a tree is being built, another thread can start on its own, and
the first then fails with a `SystemError`. So the collector waits while a tree is built here.
"""

import ast
import gc
import threading
from typing import Any, cast

_building = threading.RLock()


def parse(source: str | bytes) -> ast.Module:
    return cast(ast.Module, _tree(source, "exec"))


def literal(text: str) -> Any:
    """The value of a literal such as `[1, "a"]`."""
    return ast.literal_eval(cast(ast.Expression, _tree(text, "eval")))


def _tree(source: str | bytes, mode: str) -> ast.AST:
    with _building:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return ast.parse(source, mode=mode)  # noqa: TID251
        finally:
            if was_collecting:
                gc.enable()
