"""Writing live functions as the text of `task.py`, with the imports, helpers and small constants
that they use. Nothing is pickled, so a reviewer can read all that ran."""

import ast
import builtins
import functools
import inspect
import math
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from oneread.errors import InputError
from oneread.platform import syntax
from oneread.runtime.hooks import HOOKS
from oneread.steps.creating import definitions, imports
from oneread.steps.creating.definitions import Definition, Namespace

FUNCTIONS = ("train", "evaluate", *HOOKS)
MOST_CHARACTERS = 10_000
"""Of one constant. More is data, which belongs in the source."""
_DATA = (pd.DataFrame, pd.Series, pd.Index, np.ndarray)
_NOT_A_CONSTANT = (
    "Only imports, functions, classes and small constants go into `task.py`. Read data from "
    "`trial.files` and `evaluation.files`, give settings in `base=`, and make any other object "
    "inside the function."
)


def write(functions: Mapping[str, Any], is_held_out: Callable[[list[Any]], bool]) -> str:
    """`is_held_out` says whether a list is a column of a target."""
    for hook, function in functions.items():
        if not _functions_in(function):
            raise InputError(
                f"`{hook}` must be a function, or a `functools.partial` of one, and it is "
                f"{_kind(function)}.\nWrite a function that calls it."
            )
    writer = _Writer(functions, is_held_out)
    for hook in FUNCTIONS:
        if hook in functions:
            writer.bind(hook, functions[hook], hook)
    return writer.text()


def namespaces_of(hooks: Mapping[str, Any]) -> list[Namespace]:
    """Where the functions were defined, and the main program's."""
    own = [one.__globals__ for hook in hooks.values() for one in _functions_in(hook)]
    return [*own, vars(sys.modules["__main__"])]


def _functions_in(value: Any) -> list[FunctionType]:
    """The plain function behind a partial or a decorator, if there is one."""
    if isinstance(value, functools.partial):
        return _functions_in(value.func)
    if not callable(value) or isinstance(value, type) or inspect.ismethod(value):
        return []
    return [plain] if isinstance(plain := inspect.unwrap(value), FunctionType) else []


class _NoConstant(Exception):
    """Says what the value is."""


class _Writer:
    def __init__(self, hooks: Mapping[str, Any], is_held_out: Callable[[list[Any]], bool]) -> None:
        self._hooks, self._is_held_out = hooks, is_held_out
        namespaces = namespaces_of(hooks)
        self._homes = {home.get("__name__"): home for home in reversed(namespaces)}
        """The namespaces whose functions and classes are written out, and not imported."""
        self._namespaces = namespaces
        self._bound: Namespace = {}
        self._imports: set[str] = set()
        self._constants: list[str] = []
        self._statements: list[str] = []

    def text(self) -> str:
        lines = sorted(
            self._imports, key=lambda x: (x != definitions.LAZY_ANNOTATIONS, x[0] == "f", x)
        )
        top = "\n\n".join(filter(None, ["\n".join(lines), "\n".join(sorted(self._constants))]))
        return "\n\n\n".join(filter(None, [top, *self._statements])) + "\n"

    def bind(self, name: str, value: Any, user: str) -> None:
        """Write what makes `name` stand for `value`. `user` is the function that needs it."""
        if not self._take(name, value, user):
            return
        if isinstance(value, ModuleType):
            self._imports.add(imports.of_module(value, name))
        elif definition := self._definition(value, name):
            self._define(name, value, definition, user)
        elif origin := self._origin(value):
            self._imports.add(imports.statement(origin, name))
        else:
            self._assign(name, value, user)

    def _take(self, name: str, value: Any, user: str) -> bool:
        """False if the name stands for the value already."""
        is_hook = name in self._hooks or (name in FUNCTIONS and callable(value))
        if is_hook and value is not self._hooks.get(name):
            raise InputError(
                f"`{user}` uses something called `{name}`, and in `task.py` that name is the "
                f"task's `{name}` hook.\nRename it, or import it under another name."
            )
        if name not in self._bound:
            self._bound[name] = value
            return True
        earlier = self._bound[name]
        is_equal = isinstance(value, int | float | str) and repr(value) == repr(earlier)
        if value is not earlier and not is_equal:
            raise InputError(
                f"The functions use two different things that are called `{name}`, and `task.py` "
                "can have only one.\nRename one of them."
            )
        return False

    def _definition(self, value: Any, name: str) -> Definition | None:
        if isinstance(value, type) and value.__module__ in self._homes:
            return definitions.of_class(value, self._homes[value.__module__])
        if isinstance(value, functools.partial):
            return None
        for function in _functions_in(value):
            if any(function.__globals__ is home for home in self._namespaces):
                return definitions.of_function(value, name)
        return None

    def _define(self, name: str, value: Any, definition: Definition, user: str) -> None:
        own_name = getattr(definition.node, "name", None)
        if own_name and own_name != name and not self._is_free(own_name, value):
            definition, own_name = definition.renamed(name), name
        if own_name and own_name != name:
            self.bind(own_name, value, user)
            self._statements.append(f"{name} = {own_name}")
            return
        later = self._prepare(definition, name)
        self._statements.append(definition.text if own_name else f"{name} = {definition.text}")
        self._use(later, definition, name)

    def _is_free(self, name: str, value: Any) -> bool:
        """Two functions from one factory have one name, and a helper may have a hook's."""
        taken = self._hooks.get(name) if name in FUNCTIONS else self._bound.get(name, value)
        return taken is value

    def _prepare(self, definition: Definition, name: str) -> list[str]:
        """Write what the definition needs before it. Returns the names that its calls need."""
        if any(isinstance(n, ast.ImportFrom) and n.level for n in ast.walk(definition.node)):
            raise InputError(f"`{name}` has a relative import. Write the module's whole name.")
        if definition.has_lazy_annotations:
            self._imports.add(definitions.LAZY_ANNOTATIONS)
        for dotted, value in imports.module_attributes(definition.node, definition.scope):
            if isinstance(value, _DATA):
                what = f"`{name}` uses `{dotted}`, which is {_kind(value)}"
                raise InputError(f"{what}.\n{_NOT_A_CONSTANT}")
            # `import sklearn` alone would not give `sklearn.metrics`.
            if isinstance(value, ModuleType) and value.__name__ == dotted:
                self._imports.add(f"import {dotted}")
        now, later = definition.outer_names()
        self._use(now, definition, name)
        return later

    def _use(self, names: list[str], definition: Definition, user: str) -> None:
        for name in names:
            value = definition.scope.get(name)
            if name == "globals" and name not in definition.scope:
                raise InputError(
                    f"`{user}` calls `globals()`, which hides what it reads.\nUse each variable "
                    "by its name."
                )
            if name.startswith("__") or _is_builtin(name, definition.scope):
                continue
            if name not in definition.scope:
                raise InputError(
                    f"`{user}` uses `{name}`, which is not defined.\n"
                    "Define or import it before `Study.create`, or inside the function."
                )
            self.bind(name, value, user)

    def _origin(self, value: Any) -> imports.Origin | None:
        """An object of the user's own module could be data that its import loads."""
        if isinstance(value, (*_DATA, int, float, str, bytes, list, tuple, dict, set, type(None))):
            return None
        found = (imports.origin_of(value, home) for home in self._namespaces)
        origin = next(filter(None, found), None)
        is_code = isinstance(value, type) or _functions_in(value)
        is_own = origin and (origin[0] in self._homes or imports.is_own(origin[0]))
        return origin if is_code or not is_own else None

    def _assign(self, name: str, value: Any, user: str) -> None:
        try:
            text = self._expression(value, user)
            if len(text) > MOST_CHARACTERS:
                raise _NoConstant(f"{_kind(value)} of over {MOST_CHARACTERS:,} characters")
        except (_NoConstant, RecursionError) as problem:
            what = str(problem) if isinstance(problem, _NoConstant) else "a value that holds itself"
            if not what.startswith(_kind(value)):
                what = f"{_kind(value)} with {what}"
            whose = f"`{name}` is" if name == user else f"`{user}` uses `{name}`, which is"
            raise InputError(f"{whose} {what}.\n{_NOT_A_CONSTANT}") from None
        uses_names = any(isinstance(node, ast.Name) for node in ast.walk(syntax.parse(text)))
        (self._statements if uses_names else self._constants).append(f"{name} = {text}")

    def _expression(self, value: Any, user: str) -> str:
        def text(item: Any) -> str:
            return self._expression(item, user)

        kind = type(value)
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or kind in (bool, int, float, complex, str, bytes, range):
            return repr(value)
        if kind in (list, tuple, set, frozenset, dict):
            if len(value) > MOST_CHARACTERS:
                raise _NoConstant(f"{_kind(value)} of {len(value):,} items")
            if self._is_held_out(list(value.values() if kind is dict else value)):
                raise _NoConstant(f"{_kind(value)} that holds a column of the target")
        if kind is dict:
            return "{" + ", ".join(f"{text(k)}: {text(v)}" for k, v in value.items()) + "}"
        if kind is list:
            return f"[{', '.join(map(text, value))}]"
        if kind is tuple:
            return f"({', '.join(map(text, value))}{',' * (len(value) == 1)})"
        if kind in (set, frozenset):  # sorted, since their order differs between processes
            return f"{kind.__name__}([{', '.join(sorted(map(text, value)))}])"
        if isinstance(value, np.number | np.bool_ | np.str_):
            return f"{text(kind)}({text(value.item())})"
        if isinstance(value, Path):
            return f"{text(Path)}({str(value)!r})"
        if isinstance(value, re.Pattern):
            return f"{text(re)}.compile({value.pattern!r}, {int(value.flags)})"
        if kind is functools.partial:
            named = (f"{key}={text(item)}" for key, item in value.keywords.items())
            return f"{text(kind)}({', '.join([text(value.func), *map(text, value.args), *named])})"
        return self._reference(value, user)

    def _reference(self, value: Any, user: str) -> str:
        """To a module, a function or a class that a constant holds."""
        name = str(getattr(value, "__name__", "")) if not isinstance(value, _DATA) else ""
        if getattr(builtins, name, None) is value:
            return name
        if name == "<lambda>" and (definition := self._definition(value, user)):
            self._use(self._prepare(definition, user), definition, user)
            return definition.text
        if not name.isidentifier() or not (
            isinstance(value, ModuleType) or self._definition(value, name) or self._origin(value)
        ):
            raise _NoConstant(_kind(value))
        while not self._is_free(name, value):
            name += "_"
        self.bind(name, value, user)
        return name


def _is_builtin(name: str, scope: Namespace) -> bool:
    """IPython puts a wrapper of `open` into the user's namespace, and `display` among builtins."""
    if name not in vars(builtins) or name in ("display", "get_ipython"):
        return False
    return name not in scope or getattr(scope[name], "__wrapped__", None) is vars(builtins)[name]


def _kind(value: object) -> str:
    name = type(value).__name__
    return f"{'an' if name[0] in 'AEIOUaeiou' else 'a'} {name}"
