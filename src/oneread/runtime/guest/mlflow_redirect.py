"""Keeps a script that was written for plain MLflow inside its cell's run.

The script has an MLflow of its own, of any version, so only public names are touched. The relay at
MLFLOW_TRACKING_URI does the rest.
"""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any
from urllib.parse import urlparse


def redirect(mlflow: Any, relay: str, every_client: bool) -> None:
    """Without `every_client`, one that names a server or an existing store is left to reach it."""
    mlflow.set_tracking_uri(relay)
    mlflow.set_tracking_uri = mlflow.tracking.set_tracking_uri = lambda *_, **__: None
    client = mlflow.tracking.MlflowClient
    create = client.__init__

    @functools.wraps(create)
    def create_redirected(self: Any, tracking_uri: Any = None, *args: Any, **options: Any) -> None:
        if tracking_uri and (every_client or _is_new_store(str(tracking_uri))):
            tracking_uri = relay
        create(self, tracking_uri, *args, **options)

    client.__init__ = create_redirected


def _is_new_store(uri: str) -> bool:
    parts = urlparse(uri)
    path = uri.removeprefix("sqlite:///") if parts.scheme == "sqlite" else parts.path
    return (
        parts.scheme in ("", "file", "sqlite") and uri != "databricks" and not Path(path).exists()
    )


def keep_run_open(mlflow: Any) -> None:
    """In a Python task the cell's run is always active. Nested runs work as ever."""
    start, end = mlflow.start_run, mlflow.end_run

    class CellRun(mlflow.ActiveRun):  # type: ignore[misc]
        def __exit__(self, *_: object) -> None:
            pass

    def start_run(*args: Any, **options: Any) -> Any:
        os.environ.pop("MLFLOW_RUN_ID", None)  # MLflow would take it for a nested run too
        if options.get("nested"):
            return start(*args, **options)
        # MLflow keeps the active run by thread, and a task may log from a thread of its own.
        return CellRun(mlflow.active_run() or start(run_id=os.environ.get("ONEREAD_RUN_ID")))

    def end_run(*args: Any, **options: Any) -> None:
        run = mlflow.active_run()
        if run and run.info.run_id != os.environ.get("ONEREAD_RUN_ID"):
            end(*args, **options)

    def set_experiment(*_: Any, **__: Any) -> Any:
        run = mlflow.active_run()
        return run and mlflow.get_experiment(run.info.experiment_id)

    mlflow.start_run, mlflow.end_run, mlflow.set_experiment = start_run, end_run, set_experiment


def finish(mlflow: Any) -> None:
    """Send what is still queued, and end the nested runs."""
    for name in ("flush_async_logging", "flush_artifact_async_logging"):
        if hasattr(mlflow, name):
            getattr(mlflow, name)()
    while (run := mlflow.active_run()) and run.info.run_id != os.environ.get("ONEREAD_RUN_ID"):
        mlflow.end_run()
