"""The runs of an experiment in someone's own MLflow: a server, a database or an `mlruns` folder.

MLflow's stores create tables and folders in what they open, and refuse a database of another
version. So only a server is read through MLflow.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

import sqlalchemy as sa
import yaml

from oneread.errors import InputError
from oneread.platform import foreign_database
from oneread.platform.fileset import expand_home
from oneread.platform.foreign_database import choose

_PARENT, _NAME = "mlflow.parentRunId", "mlflow.runName"
_NOUN = "MLflow experiment"
_FINISHED_IN_A_FOLDER = 3


@dataclass(frozen=True)
class Run:
    id: str
    started: int
    is_finished: bool
    """False too if it was deleted."""
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    """The value at the last step."""
    tags: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.tags.get(_NAME) or self.id[:8]

    @property
    def parent(self) -> str | None:
        return self.tags.get(_PARENT)


def read(address: str, name: str | None) -> tuple[str, list[Run]]:
    """The experiment's name, and its runs in the order in which they started."""
    is_file_uri = address.startswith("file:")
    path = expand_home(Path(unquote(urlparse(address).path) if is_file_uri else address))
    if address.startswith(("http://", "https://")):
        name, runs = _from_server(address, name)
    elif path.is_dir():
        name, runs = _from_folder(path, name)
    else:
        with foreign_database.connect(str(path) if is_file_uri else address, "MLflow") as database:
            name, runs = _from_database(database, name)
    return name, sorted(runs, key=lambda run: (run.started, run.id))


def _choose(name: str | None, ids: dict[str, Any]) -> str:
    """Every store has `Default`, so it is taken only by name, or when it is alone."""
    others = [other for other in ids if other != "Default"]
    return choose(name, others if others and name is None else list(ids), _NOUN)


def _from_server(url: str, name: str | None) -> tuple[str, list[Run]]:
    from mlflow import MlflowClient
    from mlflow.entities import ViewType
    from mlflow.exceptions import MlflowException

    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")  # or a typo takes minutes to fail
    try:
        client = MlflowClient(url)
        ids = {found.name: found.experiment_id for found in _pages(client.search_experiments)}
        name = _choose(name, ids)
        found = _pages(client.search_runs, experiment_ids=[ids[name]], run_view_type=ViewType.ALL)
    except MlflowException as error:
        host = urlparse(url).netloc.rpartition("@")[2]
        cause = str(error).replace(urlparse(url).netloc, host)
        raise InputError(
            f"Cannot read the MLflow server at {host}: {cause:.200}\nCheck the address, and for a "
            "login set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
        ) from None
    return name, [
        Run(
            run.info.run_id,
            run.info.start_time or 0,
            (run.info.status, run.info.lifecycle_stage) == ("FINISHED", "active"),
            run.data.params,
            run.data.metrics,
            run.data.tags,
        )
        for run in found
    ]


def _pages(search: Any, **options: Any) -> list[Any]:
    page = search(**options)
    found = list(page)
    while page.token:
        page = search(**options, page_token=page.token)
        found += page
    return found


def _from_database(database: sa.Connection, name: str | None) -> tuple[str, list[Run]]:
    query = "SELECT name, experiment_id FROM experiments WHERE lifecycle_stage = 'active'"
    experiments = list(database.execute(sa.text(query)))
    ids = {row.name: row.experiment_id for row in experiments}
    name = _choose(name, ids)
    if sum(row.name == name for row in experiments) > 1:
        raise InputError(f"Several MLflow workspaces have a `{name}`. Read it through the server.")

    def select(query: str) -> list[Any]:
        statement = sa.text(f"{query} WHERE runs.experiment_id = :id")
        return list(database.execute(statement, {"id": ids[name]}))

    def of_runs(table: str) -> list[tuple[Run, Any]]:
        rows = select(f"SELECT {table}.* FROM {table} JOIN runs USING (run_uuid)")
        return [(runs[row.run_uuid], row) for row in rows if row.run_uuid in runs]

    runs = {}
    for row in select("SELECT * FROM runs"):
        is_finished = (row.status, row.lifecycle_stage) == ("FINISHED", "active")
        runs[row.run_uuid] = Run(row.run_uuid, row.start_time or 0, is_finished)
    for run, row in of_runs("params"):
        run.params[row.key] = row.value
    for run, row in of_runs("tags"):
        run.tags[row.key] = row.value
    for run, row in of_runs("latest_metrics"):
        # NaN is stored as a flagged 0, and an infinity as the largest float.
        if not row.is_nan and abs(row.value) < 1e308:
            run.metrics[row.key] = row.value
    return name, list(runs.values())


def _from_folder(root: Path, name: str | None) -> tuple[str, list[Run]]:
    root = root / "mlruns" if (root / "mlruns").is_dir() else root
    folders = {
        str(meta["name"]): path.parent
        for path in root.glob("*/meta.yaml")
        if "name" in (meta := _meta(path)) and "run_uuid" not in meta and "run_id" not in meta
    }
    name = _choose(name, folders)
    runs = []
    for path in folders[name].glob("*/meta.yaml"):
        meta, folder = _meta(path), path.parent
        is_active = meta.get("lifecycle_stage") != "deleted"
        is_finished = is_active and meta.get("status") == _FINISHED_IN_A_FOLDER
        curves = {key: _last(text) for key, text in _files(folder / "metrics").items()}
        metrics = {key: value for key, value in curves.items() if value is not None}
        params, tags = _files(folder / "params"), _files(folder / "tags")
        runs.append(
            Run(folder.name, meta.get("start_time") or 0, is_finished, params, metrics, tags)
        )
    return name, runs


def _meta(path: Path) -> dict[str, Any]:
    """Empty for a file that a crash left damaged."""
    try:
        meta = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError:
        return {}
    return meta if isinstance(meta, dict) else {}


def _files(folder: Path) -> dict[str, str]:
    """A key such as `val/loss` is a file in a subfolder."""
    paths = sorted(path for path in folder.rglob("[!.]*") if path.is_file())
    return {p.relative_to(folder).as_posix(): p.read_text("utf-8", "replace") for p in paths}


def _last(curve: str) -> float | None:
    """Each line has a time, a value and, since MLflow 1.0, a step."""
    try:
        lines = ([*line.split(), "0"] for line in curve.splitlines() if line.strip())
        return max((int(line[2]), int(line[0]), float(line[1])) for line in lines)[2]
    except (ValueError, IndexError):
        return None
