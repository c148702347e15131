"""A task's snapshot as an imported module, and one call into it."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import hashlib
import importlib
import importlib.util
import json
import os
import random
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from oneread import errors
from oneread.task import InvalidRun

from . import codec, imports, mlflow_redirect, numbers, report, startup
from .on_import import when_imported
from .opens import Opened

ERRORS = {
    "InputError": errors.InputError,
    "Refused": errors.Refused,
    "TaskError": errors.TaskError,
    "Unreachable": errors.Unreachable,
    "VerificationError": errors.VerificationError,
    "OnereadError": errors.OnereadError,
}
"""What a task may raise to be shown as it is. The base class comes last."""


class TaskModule:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._entry, self.home = settings["entry"], settings["home"]
        self._module: Any = None
        self.own_descriptors: set[int] = set()
        """Open for oneread, unbuffered, and so no reason to tear the interpreter down."""
        self._warnings: dict[str, None] = {}
        self._last: tuple[int | None, int] = None, 0
        os.chdir(settings["folder"])
        sys.path.insert(0, self.home)
        startup.install_guard(settings["guard"])
        os.environ.update(settings["code"])
        imports.watch()
        self.cleans_up_at_exit = False
        self._opened = Opened(**settings["watch"])
        when_imported("mlflow", mlflow_redirect.keep_run_open)

    @property
    def is_loaded(self) -> bool:
        return self._module is not None

    def load(self) -> Any:
        if self._module is None:
            register = atexit.register

            def noting(*args: Any, **options: Any) -> Any:
                self.cleans_up_at_exit |= sys._getframe(1).f_code.co_filename.startswith(self.home)
                return register(*args, **options)

            atexit.register = noting
            try:
                self._module = self._import()
            finally:
                atexit.register = register
        return self._module

    def _import(self) -> Any:
        if not self._entry.endswith(".py"):
            return importlib.import_module(self._entry)
        name = self._entry.removesuffix(".py")
        standard = getattr(sys, "stdlib_module_names", ())
        if name in sys.modules or name in standard or not name.isidentifier():
            name = "oneread_task"
        spec = importlib.util.spec_from_file_location(name, Path(self.home, self._entry))
        assert spec is not None and spec.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def call(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"result": codec.encode(self._run(request))}
        except BaseException as error:
            return self._failure(error, request["name"])

    def observed(self) -> dict[str, Any]:
        """What the call did besides returning, once its threads have ended."""
        if pins := os.environ.get("ONEREAD_NOTE_IMPORTS"):
            from .packages import note_imported

            note_imported(pins)
        return {
            "read": sorted(self._opened.read),
            "written": sorted(self._opened.written),
            "warnings": list(self._warnings),
        }

    def _run(self, request: dict[str, Any]) -> Any:
        module, name = self.load(), request["name"]
        if name is None:
            return [key for key in dir(module) if callable(getattr(module, key, None))]
        arguments = codec.decode(request["arguments"])
        _seed_generators(request["seed"])
        if name == "train":
            curves = os.open(request["curves"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
            self.own_descriptors.add(curves)
            trial = dataclasses.replace(arguments[0], on_log=lambda *a: self._log(curves, *a))
            arguments = [trial]
            when_imported("mlflow", lambda mlflow: mlflow.start_run())
        result = _plain(name, getattr(module, name)(*arguments))
        if name == "train" and "mlflow" in sys.modules:
            mlflow_redirect.finish(sys.modules["mlflow"])
        return result

    def _log(self, curves: int, step: Any, reported: Mapping[str, Any]) -> None:
        metrics, left_out = numbers.as_metrics(reported)
        for name, what in left_out.items():
            if what != "None":
                self._warnings[f"`trial.log` skips `{name}`, which is {what}, not a number."] = None
        number = numbers.as_number(step)
        if number is None or not abs(number) < 2**63:
            self._warnings["`trial.log` skips points whose step is not a number."] = None
            return
        if not number.is_integer():
            self._warnings[
                "`trial.log` was given a step that is no whole number. MLflow's steps are whole, "
                "so such points share one. Count batches instead of parts of an epoch."
            ] = None
        now = int(time.time() * 1000)
        if int(number) == self._last[0]:  # within a step, only their times keep points in order
            now = max(now, self._last[1] + 1)
        self._last = int(number), now
        points = [(name, value, now, int(number)) for name, value in metrics.items()]
        os.write(curves, json.dumps(points).encode() + b"\n")

    def _failure(self, error: BaseException, name: str | None) -> dict[str, Any]:
        if name == "train" and isinstance(error, InvalidRun):
            return {"invalid": str(error)}
        raised = report.describe(error, self.home)
        if name in ("train", "evaluate") or os.environ.get("ONEREAD_PDB"):
            with contextlib.suppress(OSError):
                os.write(2, f"{raised['traceback']}\n".encode(errors="backslashreplace"))
        if os.environ.get("ONEREAD_PDB") and raised["frames"]:
            import pdb

            pdb.post_mortem(error.__traceback__)
        kinds = (kind for kind, expected in ERRORS.items() if isinstance(error, expected))
        return {"raised": raised, "kind": next(kinds, None), "importing": not self.is_loaded}


def _plain(name: str, result: Any) -> Any:
    """A result without the task's own types, which oneread's interpreter may lack."""
    if name in ("train", "evaluate"):
        return numbers.as_metrics(result) if isinstance(result, Mapping) else type(result).__name__
    if name == "fingerprints":
        # Hashed again, so that nothing but digests can leave a sealing, whatever the hook returns.
        sessions = ([marks] if isinstance(marks, str) else marks for marks in result)
        return [sorted({_digest(mark) for mark in marks}) for marks in sessions]
    if name == "odd_units":
        return [str(channel) for channel in result]
    return list(result) if name == "episodes" else result


def _digest(mark: object) -> str:
    return hashlib.sha256(str(mark).encode("utf-8", "surrogateescape")).hexdigest()


def _seed_generators(seed: int) -> None:
    random.seed(seed)
    when_imported("numpy", lambda numpy: numpy.random.seed(seed))
    when_imported("torch", lambda torch: torch.manual_seed(seed))
