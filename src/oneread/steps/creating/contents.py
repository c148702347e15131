"""What the arguments of `Study.create` amount to: a study file, other files, and targets to seal.
Nothing is written here."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from oneread.errors import InputError
from oneread.platform import digests, fileset, identity, yaml_text
from oneread.platform.inputs import HUB
from oneread.platform.paper_file import slug
from oneread.platform.study_file import CUSTODIAN, FILE_NAMES, SEALED
from oneread.platform.values import listed
from oneread.platform.words import count
from oneread.steps.creating import global_settings, imports, loaded_modules, task_file
from oneread.steps.creating.written_files import WrittenFiles
from oneread.steps.tables.frames import Frame

STUDY_FILE = FILE_NAMES[0]
_HEADER = "# Written by `oneread.Study.create`.\n"
_SIDES = ("source", "validation")
_Keys = dict[str, Any]


class Contents:
    def __init__(self, keys: _Keys, written: WrittenFiles, keeps_targets: bool) -> None:
        """`keeps_targets` says that the study is declared, so its targets keep their seals."""
        self._written, self._keeps_targets = written, keeps_targets
        self.files: dict[str, bytes] = {}
        self.to_seal: dict[str, tuple[Frame, list[str]]] = {}
        """With its openers, by the name that the study file has for each."""
        self.notes: list[str] = []
        self._targets: list[Frame] = []
        self.document = _plain(self._with_tasks(self._with_datasets(keys)), "")
        lines = (line for key, value in self.document.items() for line in _lines(key, value))
        self.files[STUDY_FILE] = (_HEADER + "".join(f"{line}\n" for line in lines)).encode()

    # Data

    def _with_datasets(self, keys: _Keys) -> _Keys:
        if "datasets" in keys:
            members = _members(keys, "datasets")
            own = {
                name: self._with_data(one, f"datasets/{slug(name)}/", keys) for name, one in members
            }
            keys = keys | {"datasets": own}
        return self._with_data(keys, "", {})

    def _with_data(self, keys: _Keys, below: str, shared: _Keys) -> _Keys:
        """`below` is where the files go, and `shared` has the keys of a whole paper."""
        changed, place = dict(keys), below.replace("/", ".")
        frames = {
            side: Frame.to_store(given, place + side)
            for side in _SIDES
            if isinstance(given := (shared | keys).get(side), pd.DataFrame)
        }
        for side in filter(keys.__contains__, _SIDES):
            if side in frames:
                changed[side] = self._store(frames[side], f"{below}{side}/{side}.parquet")
            else:
                changed[side] = self._paths(keys[side], place + side)
        openers = listed((shared | keys).get("openers", []))
        if isinstance(target := keys.get("target"), Mapping):
            changed["target"] = {
                name: self._target(one, f"{place}target.{name}", frames, openers)
                for name, one in target.items()
            }
        elif "target" in keys:
            changed["target"] = self._target(target, f"{place}target", frames, openers)
        for key in filter(keys.__contains__, ("rehearse", "inputs")):
            changed[key] = self._paths(keys[key], place + key)
        return changed

    def _store(self, frame: Frame, name: str) -> str:
        earlier = self._written.read(name)
        self.files[name] = earlier if earlier and frame.is_stored_as(earlier) else frame.parquet
        return name

    def _target(self, given: Any, key: str, others: dict[str, Frame], openers: list[str]) -> Any:
        if not isinstance(given, pd.DataFrame):
            return self._paths(given, key)
        self._targets.append(frame := Frame.to_store(given, key))
        if shared := frame.rows_also_in(others.values()):
            self.notes.append(
                f"Warning: {shared:,} of the {count(len(given), 'row')} of `{key}` are also in "
                f"the {' or the '.join(others)} data, so they are not held out."
            )
        # A name belongs to the user who sealed it, and to one file.
        user = os.environ.get("MLFLOW_TRACKING_USERNAME") or identity.user()
        rows = f"rows-{frame.digest[:16]}"
        name = f"{rows}-{digests.of_json([digests.of_bytes(frame.parquet), user])[:8]}"
        text = (self._written.read(STUDY_FILE) or b"").decode()
        earlier = re.findall(rf"{SEALED}({rows}-\w+)", text) if self._keeps_targets else []
        if earlier and name not in earlier:
            self.notes.append(
                f"Note: the study has sealed the rows of `{key}` before, and keeps them in the "
                "order that they had then."
            )
            return SEALED + earlier[0]
        self.to_seal[name] = frame, openers
        return SEALED + name

    def _paths(self, given: Any, key: str) -> Any:
        """The caller's paths start at the working folder, and the file's at the study's."""
        if given is None or isinstance(given, str | os.PathLike):
            return given and self._path(os.fspath(given))
        if isinstance(given, list | tuple) and all(isinstance(p, str | os.PathLike) for p in given):
            return [self._path(os.fspath(path)) for path in given]
        takes_frames = not {*_SIDES, "target"}.isdisjoint(key.split("."))
        raise InputError(
            f"`{key}` takes {'a pandas DataFrame or ' * takes_frames}paths, not a "
            f"{type(given).__name__}."
            + "\nPut the inputs and the labels into one DataFrame."
            * takes_frames
        )

    def _path(self, path: str) -> str:
        if path.startswith(CUSTODIAN):
            return CUSTODIAN + self._path(path.removeprefix(CUSTODIAN))
        if path.startswith(("/", "~", "${", SEALED, HUB)):
            return path
        return os.path.relpath(path, self._written.folder)

    # Code

    def _with_tasks(self, keys: _Keys) -> _Keys:
        """Each method gets a folder of its own, so that a later one is no edit to the others."""
        if "methods" not in keys:
            return self._with_task(keys, "")
        shared = _functions(keys)
        if shared and "code" in keys:
            shared["code"] = keys["code"]
        methods = {
            name: self._with_task(own if "task" in own else shared | own, f"methods/{slug(name)}/")
            for name, own in _members(keys, "methods")
        }
        rest = {key: value for key, value in keys.items() if key not in shared}
        return self._with_task(rest, "", is_needed=False) | {"methods": methods}

    def _with_task(self, keys: _Keys, below: str, is_needed: bool = True) -> _Keys:
        functions = _functions(keys)
        rest = {key: value for key, value in keys.items() if key not in functions}
        if isinstance(python := rest.get("python"), str | os.PathLike) and Path(python).exists():
            rest["python"] = self._path(os.fspath(python))
        if below and "inputs" in rest:
            rest["inputs"] = self._paths(rest["inputs"], "inputs")
        if isinstance(rest.get("candidates"), str | os.PathLike):
            rest["candidates"] = self._paths(rest["candidates"], "candidates")
        if functions and "task" in rest:
            raise InputError(
                f"Give either `task=` or functions such as `{next(iter(functions))}=`."
            )
        if not functions and ("task" in rest or below or not is_needed):
            return self._with_given_task(rest)
        if missing := [hook for hook in ("train", "evaluate") if hook not in functions]:
            whose = f" for {below.removesuffix('/').replace('/', '.')}" if below else ""
            raise InputError(f"`Study.create` needs the function `{missing[0]}=`{whose}.")
        text = task_file.write(functions, lambda x: any(t.has_column(x) for t in self._targets))
        loaded_modules.require_as_in_files(own := imports.own_modules(text))
        settings = global_settings.left_out(task_file.namespaces_of(functions), text, own.values())
        self.notes += [n for n in map(global_settings.warning, settings) if n not in self.notes]
        others = own | _listed_code(rest.pop("code", []))
        if "task.py" in others:
            raise InputError("The functions use your own `task.py`. Rename it, or give `task=`.")
        code = {below + name: content for name, content in sorted(others.items())}
        code[f"{below}task.py"] = (_HEADER + text).encode()
        self.files |= code
        return rest | {"task": f"{below}task.py", "code": list(code)}

    def _with_given_task(self, keys: _Keys) -> _Keys:
        changed, task = dict(keys), keys.get("task")
        if isinstance(task, Mapping):
            changed["task"] = {**task, "folder": self._paths(task.get("folder", "."), "folder")}
        elif isinstance(task, str | os.PathLike) and os.fspath(task).endswith(".py"):
            changed["task"] = self._paths(task, "task")
        if "code" in keys:
            changed["code"] = self._paths(keys["code"], "code")
        return changed


def _members(keys: _Keys, key: str) -> Iterator[tuple[str, _Keys]]:
    given = keys[key]
    if not isinstance(given, Mapping) or not all(
        isinstance(name, str) and isinstance(own, Mapping | None) for name, own in given.items()
    ):
        raise InputError(f"`{key}` takes names, each with a dict of its own keys.")
    return ((name, dict(own or {})) for name, own in given.items())


def _functions(keys: _Keys) -> _Keys:
    """`identity` is the name of a hook, and of a key of the study file."""
    return {
        key: value
        for key, value in keys.items()
        if key in task_file.FUNCTIONS and not (key == "identity" and isinstance(value, Mapping))
    }


def _listed_code(patterns: Any) -> dict[str, bytes]:
    here = Path.cwd()
    given = [os.fspath(pattern) for pattern in listed(patterns)]
    paths = fileset.find(given, here, "code").paths if given else []
    if outside := [path for path in paths if not path.is_relative_to(here)]:
        raise InputError(f"`code` names {outside[0]}, which is outside {here}. Copy it there.")
    return {path.relative_to(here).as_posix(): path.read_bytes() for path in paths}


def _plain(value: Any, key: str) -> Any:
    """As JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | range):
        return [_plain(item, key) for item in value]
    if not isinstance(value, Mapping):
        raise InputError(
            f"`{key}` holds a {type(value).__name__}, and a study file has only text, numbers, "
            "flags, lists and dicts.\nGive a name in its place, and look that up in `train`."
        )
    if others := [name for name in value if not isinstance(name, str)]:
        raise InputError(
            f"`{key}` has the key {others[0]!r:.40}, which the task would get as text.\n"
            "Write it as text, or give a list of pairs."
        )
    return {str(k): _plain(item, f"{key}.{k}" if key else k) for k, item in value.items()}


def _lines(key: str, value: Any, indent: str = "") -> Iterator[str]:
    line = f"{indent}{yaml_text.inline(key)}: {yaml_text.inline(value)}"
    if len(line) <= 100 or not isinstance(value, dict):
        yield line
        return
    yield f"{indent}{yaml_text.inline(key)}:"
    for inner, item in value.items():
        yield from _lines(inner, item, f"{indent}  ")
