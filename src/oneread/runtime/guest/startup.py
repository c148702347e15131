"""Runs as `sitecustomize` in every Python process that a task starts."""

from __future__ import annotations

import atexit
import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

from .on_import import when_imported


def run(own_folder: str) -> None:
    when_imported("mlflow", _redirect_mlflow)
    if guard := os.environ.get("ONEREAD_GUARD"):
        install_guard(guard)
    if pins := os.environ.get("ONEREAD_NOTE_IMPORTS"):
        from .packages import note_imported

        atexit.register(note_imported, pins)
    if os.environ.get("ONEREAD_PDB"):
        sys.excepthook = _debug
    # The interpreter may have a sitecustomize of its own, which this one hides.
    others = [path for path in sys.path if path != own_folder]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def install_guard(settings: str) -> None:
    import json

    from .opens import deny_reads

    with open(settings, "rb") as file:  # noqa: PTH123
        deny_reads(**json.load(file))


def _redirect_mlflow(mlflow: Any) -> None:
    from .mlflow_redirect import redirect

    if relay := os.environ.get("ONEREAD_RELAY"):
        redirect(mlflow, relay, every_client=bool(os.environ.get("ONEREAD_COMMAND")))


def _debug(kind: type[BaseException], error: BaseException, frames: Any) -> None:
    import pdb

    sys.__excepthook__(kind, error, frames)
    pdb.post_mortem(frames)
