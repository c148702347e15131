"""MLflow's rows for oneread's runs: starting, filling, freezing and reading them back."""

import json
import math
import re
import sys
import time
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from oneread.platform import digests
from oneread.platform.declaration import flatten
from oneread.platform.tracking import Point
from oneread.registry import names, schema
from oneread.registry.ledger import Reading, Writing, actor

KIND = "oneread.kind"
_MAX_KEY, _MAX_PARAM, _MAX_TAG = 250, 6000, 5000
# A crash can leave it open whether a point was sent, so it may come twice.
_INSERT_POINTS = sa.text(
    "INSERT INTO metrics (run_uuid, key, value, timestamp, step, is_nan)"
    " VALUES (:run_uuid, :key, :value, :timestamp, :step, :is_nan) ON CONFLICT DO NOTHING"
)


def location(experiment: int, run_id: str) -> str:
    return f"{experiment}/{run_id}/artifacts"


def now() -> int:
    return int(time.time() * 1000)


def start(tx: Writing, experiment: int, run_id: str, name: str, tags: Mapping[str, str]) -> None:
    """Create the run, or revive it for another attempt. Only its curves carry over."""
    state = {
        "name": name[:_MAX_KEY],
        "status": "RUNNING",
        "start_time": now(),
        "end_time": None,
        "deleted_time": None,
        "lifecycle_stage": "active",
    }
    if not tx.connection.execute(_update(run_id).values(state)).rowcount:
        fixed = dict.fromkeys(["source_name", "entry_point_name", "source_version"], "") | {
            "run_uuid": run_id,
            "source_type": "UNKNOWN",
            "user_id": actor().user,
            "artifact_uri": f"{names.ARTIFACTS}/{location(experiment, run_id)}",
        }
        tx.connection.execute(schema.runs.insert(), state | fixed | {"experiment_id": experiment})
    else:
        _delete(tx, schema.params, run_id)
    set_tags(tx, run_id, {"mlflow.runName": name[:_MAX_KEY], **tags})


def set_tags(tx: Writing, run_id: str, tags: Mapping[str, str]) -> None:
    _put(tx, schema.tags, run_id, {key: as_tag(value) for key, value in tags.items()})


def as_tag(text: str) -> str:
    return _cut(text.replace("\0", ""), _MAX_TAG)


def as_params(config: dict[str, Any]) -> dict[str, str]:
    """Within MLflow's limits; `config.json` has the exact values."""
    return {
        re.sub(r"[^\w./ -]", "_", key)[:_MAX_KEY]: _cut(
            value if isinstance(value, str) else json.dumps(value), _MAX_PARAM
        )
        for key, value in flatten(config).items()
    }


def finish(
    tx: Writing, run_id: str, params: Mapping[str, str], metrics: Mapping[str, float]
) -> None:
    """Write the final values, and freeze the run."""
    _put(tx, schema.params, run_id, params)
    _drop_replaced_points(tx, run_id)
    last = schema.latest_metrics.c
    query = sa.select(last.key, last.step).where(last.run_uuid == run_id)
    steps = {key: step + 1 for key, step in tx.connection.execute(query)}
    add_points(tx, run_id, [(k, v, now(), steps.get(k, 0)) for k, v in metrics.items()])
    ended = {"status": "FINISHED", "end_time": now(), "lifecycle_stage": "active"}
    tx.connection.execute(_update(run_id).values(ended))
    tx.freeze("run", run_id)


def add_points(tx: Writing, run_id: str, points: Sequence[Point]) -> None:
    """As MLflow's `log_batch` would, but in one statement."""
    if not points:
        return
    rows = [
        {"run_uuid": run_id, "key": key, "timestamp": time_, "step": step}
        | {"value": storable(value), "is_nan": math.isnan(value)}
        for key, value, time_, step in points
    ]
    tx.connection.execute(_INSERT_POINTS, rows)
    query = sa.select(schema.latest_metrics).where(schema.latest_metrics.c.run_uuid == run_id)
    rows += map(dict, tx.connection.execute(query).mappings())
    latest = {row["key"]: row for row in sorted(rows, key=itemgetter("step", "timestamp", "value"))}
    _delete(tx, schema.latest_metrics, run_id)
    tx.connection.execute(schema.latest_metrics.insert(), list(latest.values()))


def clear(tx: Writing, run_id: str, tag_keys: list[str]) -> None:
    _delete(tx, schema.tags, run_id, schema.tags.c.key.in_(tag_keys))
    _delete(tx, schema.metrics, run_id)
    _delete(tx, schema.latest_metrics, run_id)


def fail(tx: Writing, run_id: str, why: str) -> None:
    if tx.connection.execute(_update(run_id).values(status="FAILED", end_time=now())).rowcount:
        set_tags(tx, run_id, {"oneread.last_failure": why[-_MAX_TAG:]})


def end_abandoned(tx: Writing, experiment: int) -> None:
    """Whatever oneread's runs, and those nested in them, are still running has no process."""
    own = sa.select(schema.tags.c.run_uuid).where(schema.tags.c.key == KIND)
    nested = sa.select(schema.tags.c.run_uuid).where(
        schema.tags.c.key == names.PARENT, schema.tags.c.value.in_(own)
    )
    run = schema.runs.c
    tx.connection.execute(
        schema.runs.update()
        .where(run.experiment_id == experiment, run.status == "RUNNING")
        .where(run.run_uuid.in_(own) | run.run_uuid.in_(nested))
        .values(status="KILLED", end_time=now())
    )


def tagged(tx: Reading, experiment: int, key: str, value: str | None = None) -> set[str]:
    """The experiment's runs that have a tag."""
    tag, run = schema.tags.c, schema.runs.c
    query = sa.select(tag.run_uuid).where(tag.key == key, run.run_uuid == tag.run_uuid)
    query = query.where(run.experiment_id == experiment, run.lifecycle_stage == "active")
    return set(tx.connection.scalars(query.where(tag.value == value) if value else query))


def retire(tx: Writing, run_id: str) -> None:
    """Move a run that never had a result to MLflow's bin."""
    tx.connection.execute(_update(run_id).values(lifecycle_stage="deleted", deleted_time=now()))
    frozen = schema.frozen.c
    tx.connection.execute(schema.frozen.delete().where(frozen.kind == "run", frozen.id == run_id))


_VIEWS = {
    "info": "SELECT 'info', name, status, lifecycle_stage, artifact_uri, experiment_id FROM runs",
    "params": "SELECT key, value FROM params",
    "tags": "SELECT key, value FROM tags",
    "metrics": "SELECT key, value, CAST(is_nan AS INTEGER) FROM latest_metrics",
    "curves": "SELECT key, step, timestamp, value, CAST(is_nan AS INTEGER) FROM metrics",
}
_QUERIES = {name: sa.text(f"{sql} WHERE run_uuid = :id") for name, sql in _VIEWS.items()}
_LOGGED_MODELS = sa.text(
    "SELECT model_id, lifecycle_stage, artifact_location FROM logged_models"
    " WHERE source_run_id = :id"
)


def view(tx: Reading, run_id: str) -> dict[str, list[tuple[Any, ...]]]:
    """What MLflow holds on a run, apart from what the user may edit."""
    found = {
        name: sorted(map(tuple, tx.connection.execute(query, {"id": run_id})), key=repr)
        for name, query in _QUERIES.items()
    }
    found["tags"] = [row for row in found["tags"] if names.is_frozen_on_run(row[0])]
    return found


def shown(tx: Reading, run_id: str) -> dict[str, str]:
    """Digests of `view`, and of any models that the task logged through MLflow."""
    models = [
        (model, stage, tx.storage.files.listing(uri.removeprefix(f"{names.ARTIFACTS}/")))
        for model, stage, uri in sorted(tx.connection.execute(_LOGGED_MODELS, {"id": run_id}))
    ]
    parts = view(tx, run_id) | {"logged models": models}
    return {name: digests.of_json(rows) for name, rows in parts.items()}


def _drop_replaced_points(tx: Writing, run_id: str) -> None:
    """An attempt that logs a step again replaces the point of the attempt that crashed."""
    tx.connection.execute(
        sa.text(
            "DELETE FROM metrics WHERE run_uuid = :id"
            " AND timestamp < (SELECT start_time FROM runs WHERE run_uuid = :id)"
            " AND EXISTS (SELECT 1 FROM metrics later WHERE later.run_uuid = :id"
            " AND later.key = metrics.key AND later.step = metrics.step"
            " AND later.timestamp > metrics.timestamp)"
        ),
        {"id": run_id},
    )


def _update(run_id: str) -> sa.Update:
    return schema.runs.update().where(schema.runs.c.run_uuid == run_id)


def _delete(tx: Writing, table: sa.TableClause, run_id: str, *also: sa.ColumnElement[bool]) -> None:
    tx.connection.execute(table.delete().where(table.c.run_uuid == run_id, *also))


def _put(tx: Writing, table: sa.TableClause, run_id: str, values: Mapping[str, str]) -> None:
    if values:
        _delete(tx, table, run_id, table.c.key.in_(values))
        rows = [{"run_uuid": run_id, "key": key, "value": value} for key, value in values.items()]
        tx.connection.execute(table.insert(), rows)


def storable(value: float) -> float:
    """As MLflow stores it. Adding 0.0 drops the sign of zero, which SQLite would not keep."""
    largest = sys.float_info.max
    return 0.0 if math.isnan(value) else max(-largest, min(largest, value)) + 0.0


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
