"""A worker's use of MLflow's client: the active run, curves and files.

MLflow takes seconds to import, so each function imports what it needs.
"""

import contextlib
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TextIO

from oneread.errors import OnereadError, Unreachable
from oneread.platform.disk import disk_full
from oneread.platform.values import Value
from oneread.protocol.outcome import Point

_BATCH = 1000  # MLflow's limit for one call
_FLUSH_SECONDS = 3

_cell_run: list[Any] = []
"""The run of the cell that this process is training, if any."""


class Access(Value):
    """How MLflow's client reaches a workspace."""

    tracking_uri: str
    artifact_uri: str

    def upload(self, folder: Path, location: str) -> None:
        with self.calling():
            self._repository().log_artifacts(str(folder), location)

    def download(self, location: str, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with self.calling():
            self._repository(location).download_artifacts("", str(folder))

    def _repository(self, location: str = "") -> Any:
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        uri = f"{self.artifact_uri}/{location}" if location else self.artifact_uri
        return get_artifact_repository(uri, self.tracking_uri)

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        from mlflow.exceptions import MlflowException

        try:
            yield
        except (MlflowException, OSError) as error:
            if any(sign in str(error) for sign in ("Max retries exceeded", "Connection")):
                raise Unreachable(f"The server at {self.tracking_uri} did not answer.") from error
            raise disk_full(error) or OnereadError(f"MLflow failed: {error}") from error


class Curves:
    """Collects a run's points and sends them in batches, so that logging a step costs little.

    Until they are sent, the points also wait in `journal`, where the next attempt finds them.
    Those left at the end go with the result, and are stored in the same transaction.
    """

    def __init__(self, access: Access, run_id: str, journal: TextIO) -> None:
        self._access, self._run_id, self._journal = access, run_id, journal
        self._due = time.monotonic() + _FLUSH_SECONDS
        self.unsent: list[Point] = []
        journal.seek(0)
        for line in journal.readlines():
            with contextlib.suppress(ValueError):  # a crash can cut the last line short
                self.unsent += map(tuple, json.loads(line))

    def add(self, step: int, metrics: Mapping[str, float]) -> None:
        now = int(time.time() * 1000)
        points = [(name, value, now, step) for name, value in metrics.items()]
        self.unsent += points
        self._journal.write(json.dumps(points) + "\n")
        if time.monotonic() > self._due:
            try:
                self._flush()
                self._due = time.monotonic() + _FLUSH_SECONDS
            except Unreachable:  # training goes on, and the points wait
                self._due = time.monotonic() + 20 * _FLUSH_SECONDS

    def _flush(self) -> None:
        from mlflow import MlflowClient
        from mlflow.entities import Metric

        with self._access.calling():
            client = MlflowClient(self._access.tracking_uri)
            while batch := self.unsent[:_BATCH]:
                client.log_batch(self._run_id, [Metric(*p) for p in batch], synchronous=True)
                del self.unsent[:_BATCH]
        self._journal.truncate(0)


@contextlib.contextmanager
def active_run(access: Access, experiment: int, run_id: str) -> Iterator[None]:
    """Make a cell's run the one that `mlflow.log_metric` and autologging write to."""
    from mlflow.tracking import fluent

    own = adopt_scripts()
    os.environ["MLFLOW_EXPERIMENT_ID"] = str(experiment)
    with access.calling():
        own["set_tracking_uri"](access.tracking_uri)
        _cell_run[:] = [own["start_run"](run_id=run_id)]
    try:
        yield
        with access.calling():
            fluent.flush_async_logging()
            fluent.flush_artifact_async_logging()
            while len(fluent._active_run_stack.get()) > 1:
                own["end_run"]()
    finally:
        # The registry ends the run when it accepts the result; here it is only forgotten.
        _cell_run.clear()
        fluent._active_run_stack.get().clear()
        fluent._last_active_run_id.set(None)
        fluent.clear_active_model()


@cache
def adopt_scripts() -> dict[str, Callable[..., Any]]:
    """Keep a script that was written for plain MLflow inside its cell's run.

    Such a script picks a server and an experiment, and starts and ends a run of its own. In a
    worker those calls leave the cell's run in place; nested runs work as ever. Returns MLflow's
    own functions.
    """
    import mlflow
    from mlflow.tracking import fluent

    names = ("start_run", "end_run", "set_tracking_uri", "set_experiment")
    own: dict[str, Callable[..., Any]] = {name: getattr(mlflow, name) for name in names}

    class CellRun(mlflow.ActiveRun):
        def __exit__(self, *_: object) -> None:
            pass

    def start_run(*args: Any, **options: Any) -> Any:
        # MLflow keeps the active run by thread, and a task may log from a thread of its own.
        run = mlflow.active_run() or next(iter(_cell_run), None)
        if run is None:  # not one of oneread's errors, so that the task's own line is shown
            raise RuntimeError(
                "MLflow was called outside `train`, where no run is open. "
                "Return the metrics instead, and save files in the `out` folder."
            )
        if options.get("nested"):
            return own["start_run"](*args, **options)
        return CellRun(run)  # type: ignore[no-untyped-call]

    def end_run(*args: Any, **options: Any) -> None:
        if len(fluent._active_run_stack.get()) > 1:
            own["end_run"](*args, **options)

    def set_experiment(*_: Any, **__: Any) -> Any:
        run = mlflow.active_run()
        return run and mlflow.get_experiment(run.info.experiment_id)

    for name, stand_in in zip(
        names, (start_run, end_run, lambda *_, **__: None, set_experiment), strict=True
    ):
        setattr(mlflow, name, stand_in)
    vars(fluent)["start_run"] = start_run  # by which `log_metric` and the like start a run
    return own
