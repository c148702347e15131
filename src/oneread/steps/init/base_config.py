"""A script's options as the draft's `base:`, which must start the script as its defaults would."""

import ast
import re
from dataclasses import replace
from typing import Any

from oneread.platform.blanks import CHANGE_ME
from oneread.steps.init import roles
from oneread.steps.init.options import Option
from oneread.steps.init.script import UNKNOWN, Script
from oneread.steps.init.task_draft import TaskDraft, likely

_NEEDED_FOR_A_MODEL = ("save", "save_model", "save_checkpoint", "do_train")
_NEGATIVE = re.compile(r"(^|\.)(no|disable|without|skip|dont)")


def one_for_each_setting(options: list[Option]) -> list[Option]:
    """Of two switches for one value, the one that changes the default. A default that the options
    of one name do not agree on is unknown."""
    by_name: dict[str, list[Option]] = {}
    for option in options:
        by_name.setdefault(option.name, []).append(option)
    found: dict[str, Option] = {}
    for alike in by_name.values():
        if any(option.default != alike[0].default for option in alike):
            alike = [replace(option, default=UNKNOWN) for option in alike]
        elif {option.turns for option in alike} == {True, False}:
            alike = [option for option in alike if option.turns is (option.default is not True)]
        found |= {option.flag or option.name: option for option in alike}
    return list(found.values())


def add(task: TaskDraft, option: Option, script: Script) -> None:
    """For an option that `{flags}` can pass."""
    assert option.flag
    key = option.flag[2:]
    if option.turns is not None:
        return _add_switch(task, option, key)

    def translate(value: Any) -> Any:
        if repr(value) == repr(option.default) and not _comes_back_the_same(option):
            return None
        if not isinstance(value, bool) or task.booleans == "value":
            return value
        return "" if option.type == "truthy" and not value else str(value)

    task.keys[roles.plain(option.name)] = key, translate
    task.keys.setdefault(roles.plain(key), (key, translate))
    if option.is_required:
        task.base[key], task.remarks[key] = CHANGE_ME, likely(values_of(option))
        task.checks.append(f"`{option.flag}` is required. Set it under `base:`.")
    elif task.booleans == "value" and key in _NEEDED_FOR_A_MODEL and option.type == "bool":
        task.base[key] = True
    else:
        task.base[key] = translate(option.default)
        if task.base[key] is None and option.default not in (None, UNKNOWN):
            task.remarks[key] = f"left to the script, which has {option.default!r:.60}"
    if option.type == "truthy":
        task.remarks.setdefault(key, "the script takes '' for false, and any other text for true")
    if _is_assigned(option.name, script):
        task.remarks.setdefault(key, "the script also sets this itself")
    return None


def values_of(option: Option) -> list[str]:
    """Those that the script names."""
    is_plain = isinstance(option.default, str | int | float) and option.default != ""
    return list(option.choices or ([str(option.default)] if is_plain else []))


def _add_switch(task: TaskDraft, option: Option, key: str) -> None:
    """In the config, a switch is true if it is passed."""
    task.keys[roles.plain(option.name)] = key, lambda value: bool(value) == option.turns
    task.keys.setdefault(roles.plain(key), (key, bool))
    says_off = _NEGATIVE.search(key) and roles.plain(key) != roles.plain(option.name)
    if not option.turns and not says_off:
        task.checks.append(
            f"`{option.flag}` turns `{option.name}` off, so it is not under `base:`. A candidate "
            f"with `{key}: true` would run without it."
        )
    elif option.turns and roles.plain(key) in _NEEDED_FOR_A_MODEL:
        task.base[key] = True
    elif option.default is option.turns:
        task.base[key], task.remarks[key] = True, "the script has no way to undo this"
    else:
        task.base[key] = False if isinstance(option.default, bool) else None


def _comes_back_the_same(option: Option) -> bool:
    """Whether the script would turn the text of its default into that default again."""
    default, kind = option.default, option.type
    if isinstance(default, bool):
        return kind == "truthy" or "bool" in kind.lower()
    if isinstance(default, int | float):
        return kind.startswith("float") or (isinstance(default, int) and kind.startswith("int"))
    return isinstance(default, str)


def _is_assigned(name: str, script: Script) -> bool:
    return any(
        isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and node.attr == name
        and re.search(r"(args|opts?|flags|cfg)$", ast.unparse(node.value), re.IGNORECASE)
        for node in script.nodes
    )
