"""Doing something to a module as soon as the task imports it, without importing it ourselves."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # importing `typing` would delay every Python process of a task
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

_waiting: dict[str, list[Callable[[Any], None]]] = {}


def when_imported(name: str, action: Callable[[Any], None]) -> None:
    if name in sys.modules:
        action(sys.modules[name])
        return
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    _waiting.setdefault(name, []).append(action)


def ask_the_later_finders(finder: object, name: str, path: Any, target: Any) -> ModuleSpec | None:
    finders: list[Any] = sys.meta_path
    for later in finders[finders.index(finder) + 1 :]:
        if hasattr(later, "find_spec") and (spec := later.find_spec(name, path, target)):
            return spec  # type: ignore[no-any-return]
    return None


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _waiting:
            return None
        spec = ask_the_later_finders(self, name, path, target)
        if spec is None or spec.loader is None:
            return spec
        loader = spec.loader

        class Loader:
            def __getattr__(self, attribute: str) -> Any:
                return getattr(loader, attribute)

            def exec_module(self, module: Any) -> None:
                module.__loader__ = module.__spec__.loader = loader
                loader.exec_module(module)
                for action in _waiting.pop(name, []):
                    action(module)

        spec.loader = Loader()  # type: ignore[assignment]
        return spec


_FINDER = _Finder()
