"""MLflow's rows for oneread's runs: starting, filling and freezing them."""

import json
import math
import re
import sys
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any

import sqlalchemy as sa

from oneread.platform.values import flatten
from oneread.protocol.outcome import Point, Running, Slot
from oneread.registry.ledger import schema
from oneread.registry.ledger.transaction import Reading, Writing, actor
from oneread.registry.mlflow import names, tables

CurveRow = tuple[str, str, int, float | None]
"""Run id, metric, step and value; None stands for NaN."""

KIND = names.KIND
_REAL_NAME = "oneread.metric."
"""With a metric's key, the tag that has its name, where MLflow cannot hold that."""
_FAILURE, _FAILURES = "oneread.last_failure", "oneread.failed_attempts"
_MAX_KEY, _MAX_PARAM, _MAX_TAG = 250, 6000, 5000
# A crash can leave it open whether a point was sent, so it may come twice.
_POINT = "(run_uuid, key, value, timestamp, step, is_nan) VALUES (?, ?, ?, ?, ?, ?)"
_INSERT_POINT = f"INSERT INTO metrics {_POINT} ON CONFLICT DO NOTHING"
_KEEP_LATEST = (
    f"INSERT INTO latest_metrics {_POINT} ON CONFLICT (key, run_uuid) DO UPDATE"
    " SET value = excluded.value, timestamp = excluded.timestamp, step = excluded.step,"
    " is_nan = excluded.is_nan WHERE (excluded.step, excluded.timestamp, excluded.value)"
    " > (latest_metrics.step, latest_metrics.timestamp, latest_metrics.value)"
)


def location(experiment: int, run_id: str) -> str:
    return f"{experiment}/{run_id}/artifacts"


def now() -> int:
    return int(time.time() * 1000)


def start(
    tx: Writing,
    experiment: int,
    run_id: str,
    name: str,
    tags: Mapping[str, str],
    keep_params: bool = False,
) -> bool:
    """Create the run, or revive it for another attempt, and then return True. Of its values only
    the curves carry over."""
    name = name[:_MAX_KEY]
    revived = tx.sql(
        "UPDATE runs SET name = ?, status = 'RUNNING', start_time = ?, end_time = NULL,"
        " deleted_time = NULL, lifecycle_stage = 'active' WHERE run_uuid = ?",
        *(name, now(), run_id),
    ).rowcount
    if revived and not keep_params:
        _delete(tx, tables.params, run_id)
    if not revived:
        uri = f"{names.ARTIFACTS}/{location(experiment, run_id)}"
        tx.sql(
            "INSERT INTO runs (run_uuid, name, start_time, user_id, artifact_uri, experiment_id,"
            " status, lifecycle_stage, source_type, source_name, entry_point_name, source_version)"
            " VALUES (?, ?, ?, ?, ?, ?, 'RUNNING', 'active', 'UNKNOWN', '', '', '')",
            *(run_id, name, now(), actor().user, uri, experiment),
        )
    set_tags(tx, run_id, {"mlflow.runName": name, **tags})
    return bool(revived)


def set_tags(tx: Writing, run_id: str, tags: Mapping[str, str]) -> None:
    _put(tx, tables.tags, run_id, {key: as_tag(value) for key, value in tags.items()})


def set_params(tx: Writing, run_id: str, params: Mapping[str, str]) -> None:
    _put(tx, tables.params, run_id, params)


def remove_tag(tx: Writing, run_id: str, key: str) -> None:
    tx.sql("DELETE FROM tags WHERE run_uuid = ? AND key = ?", run_id, key)


def as_tag(text: str) -> str:
    return _cut(text.replace("\0", ""), _MAX_TAG)


def as_params(config: dict[str, Any]) -> dict[str, str]:
    """Within MLflow's limits; `config.json` has the exact values."""
    return {_param_key(key): _param_text(value) for key, value in flatten(config).items()}


@lru_cache(maxsize=4096)
def _param_key(key: str) -> str:
    return re.sub(r"[^\w./ -]", "_", key)[:_MAX_KEY]


def _param_text(value: object) -> str:
    if type(value) is float and math.isfinite(value):
        return repr(value)  # as JSON has it
    return _cut(
        value.replace("\0", "") if isinstance(value, str) else json.dumps(value), _MAX_PARAM
    )


def finish(
    tx: Writing, run_id: str, params: Mapping[str, str], metrics: Mapping[str, float]
) -> None:
    """Write the final values, and freeze the run."""
    set_params(tx, run_id, params)
    latest = tx.sql("SELECT key, step FROM latest_metrics WHERE run_uuid = ?", run_id)
    if steps := {key: step + 1 for key, step in latest}:
        _drop_replaced_points(tx, run_id)
    at = now()
    add_points(
        tx, run_id, [(k, v, at, steps.get(names.metric_key(k), 0)) for k, v in metrics.items()]
    )
    tx.sql(
        "UPDATE runs SET status = 'FINISHED', end_time = ?, lifecycle_stage = 'active'"
        " WHERE run_uuid = ?",
        *(at, run_id),
    )
    tx.freeze("run", run_id)


def add_points(tx: Writing, run_id: str, points: Sequence[Point]) -> None:
    """As MLflow's `log_batch` would, but in one statement for each table."""
    keys = {name: names.metric_key(name) for name in {point[0] for point in points}}
    set_tags(tx, run_id, {_REAL_NAME + k: name for name, k in keys.items() if k != name})
    rows = [
        (run_id, keys[name], storable(value), time_, step, math.isnan(value))
        for name, value, time_, step in points
    ]
    tx.sql_each(_INSERT_POINT, rows)
    by_step_time_and_value = sorted(rows, key=itemgetter(4, 3, 2))
    tx.sql_each(_KEEP_LATEST, list({row[1]: row for row in by_step_time_and_value}.values()))


def clear(tx: Writing, run_id: str, tag_keys: list[str]) -> None:
    tx.sql_each("DELETE FROM tags WHERE run_uuid = ? AND key = ?", [(run_id, k) for k in tag_keys])
    _delete(tx, tables.metrics, run_id)
    _delete(tx, tables.latest_metrics, run_id)


def fail(tx: Writing, run_id: str, why: str) -> None:
    if tx.connection.execute(_update(run_id).values(status="FAILED", end_time=now())).rowcount:
        before = int(tag_of(tx, run_id, _FAILURES) or 0)
        if len(why) > _MAX_TAG:  # the first line says what failed, and the last ones why
            why = f"{why[:500]}\n…\n{why[-(_MAX_TAG - 510) :]}"
        set_tags(tx, run_id, {_FAILURE: why, _FAILURES: str(before + 1)})


def failures(tx: Reading, experiment: int) -> dict[str, tuple[int, str]]:
    """By run, for those that stand failed: how many attempts failed, and why the last one did."""
    run, tag = tables.runs.c, tables.tags.c
    query = sa.select(run.run_uuid, tag.key, tag.value).where(
        run.experiment_id == experiment,
        run.status.in_(["FAILED", "KILLED"]),
        run.lifecycle_stage == "active",
        tag.run_uuid == run.run_uuid,
        tag.key.in_([_FAILURE, _FAILURES]),
    )
    found: dict[str, dict[str, str]] = {}
    for run_id, key, value in tx.connection.execute(query):
        found.setdefault(run_id, {})[key] = value
    return {run_id: (int(t.get(_FAILURES, 1)), t[_FAILURE]) for run_id, t in found.items()}


def interruptions(tx: Reading) -> dict[int, tuple[int, int | None]]:
    """By experiment, how many runs stand failed or killed, and when the last of them ended."""
    run = tables.runs.c
    query = sa.select(run.experiment_id, sa.func.count(), sa.func.max(run.end_time))
    query = query.where(run.status.in_(["FAILED", "KILLED"]), run.lifecycle_stage == "active")
    rows = tx.connection.execute(query.group_by(run.experiment_id))
    return {experiment: (number, last) for experiment, number, last in rows}


def tag_of(tx: Reading, run_id: str, key: str) -> str | None:
    tag = tables.tags.c
    query = sa.select(tag.value).where(tag.run_uuid == run_id, tag.key == key)
    value: str | None = tx.connection.scalar(query)
    return value


def study_of(tx: Reading, slot: Slot) -> str | None:
    name: str | None = tx.sql(
        "SELECT e.name FROM runs r JOIN experiments e ON e.experiment_id = r.experiment_id"
        " WHERE r.run_uuid = ? AND r.experiment_id = ?",
        *(slot.run_id, slot.experiment),
    ).scalar()
    return name


def task_tags(logged: Mapping[str, str]) -> dict[str, str]:
    """Those that a task may set on its cell's run."""
    fixed = ("mlflow.runName", names.PARENT)
    return {k[:_MAX_KEY]: v for k, v in logged.items() if not (names.is_reserved(k) or k in fixed)}


def end_abandoned(tx: Writing, experiment: int) -> None:
    """Whatever oneread's runs, and those nested in them, are still running has no process."""
    oneread_runs = sa.select(tables.tags.c.run_uuid).where(tables.tags.c.key == KIND)
    nested = sa.select(tables.tags.c.run_uuid).where(
        tables.tags.c.key == names.PARENT, tables.tags.c.value.in_(oneread_runs)
    )
    run = tables.runs.c
    tx.connection.execute(
        tables.runs.update()
        .where(run.experiment_id == experiment, run.status == "RUNNING")
        .where(run.run_uuid.in_(oneread_runs) | run.run_uuid.in_(nested))
        .values(status="KILLED", end_time=now())
    )


def tagged(tx: Reading, experiment: int, key: str, value: str | None = None) -> set[str]:
    """The experiment's runs that have a tag."""
    tag, run = tables.tags.c, tables.runs.c
    query = sa.select(tag.run_uuid).where(tag.key == key, run.run_uuid == tag.run_uuid)
    query = query.where(run.experiment_id == experiment, run.lifecycle_stage == "active")
    return set(tx.connection.scalars(query.where(tag.value == value) if value else query))


def retire(tx: Writing, run_id: str) -> None:
    """Move a run that never had a result to MLflow's bin."""
    tx.connection.execute(_update(run_id).values(lifecycle_stage="deleted", deleted_time=now()))
    frozen = schema.frozen.c
    tx.connection.execute(schema.frozen.delete().where(frozen.kind == "run", frozen.id == run_id))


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
    return tables.runs.update().where(tables.runs.c.run_uuid == run_id)


def _delete(tx: Writing, table: sa.TableClause, run_id: str) -> None:
    tx.sql(f"DELETE FROM {table.name} WHERE run_uuid = ?", run_id)


def _put(tx: Writing, table: sa.TableClause, run_id: str, values: Mapping[str, str]) -> None:
    tx.sql_each(
        f"INSERT INTO {table.name} (run_uuid, key, value) VALUES (?, ?, ?)"
        " ON CONFLICT (key, run_uuid) DO UPDATE SET value = excluded.value",
        [(run_id, key.replace("\0", ""), value) for key, value in values.items()],
    )


def storable(value: float) -> float:
    """As MLflow stores it. Adding 0.0 drops the sign of zero, which SQLite would not keep."""
    largest = sys.float_info.max
    return 0.0 if math.isnan(value) else max(-largest, min(largest, value)) + 0.0


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def running(tx: Reading, experiment: int) -> list[Running]:
    run, last, tag = tables.runs.c, tables.latest_metrics.c, tables.tags.c
    step = sa.select(sa.func.max(last.step)).where(last.run_uuid == run.run_uuid)
    is_oneread_run = sa.exists().where(tag.run_uuid == run.run_uuid, tag.key == KIND)
    query = sa.select(run.name, run.run_uuid.label("run_id"), step.scalar_subquery().label("step"))
    query = query.where(run.experiment_id == experiment, run.status == "RUNNING", is_oneread_run)
    rows = tx.connection.execute(query.order_by(run.start_time)).mappings()
    return [Running.model_validate(dict(row)) for row in rows]


def curves(tx: Reading, run_ids: list[str]) -> list[CurveRow]:
    point = tables.metrics.c
    value = sa.case((point.is_nan, None), else_=point.value)
    tag = tables.tags.c
    real_name = sa.select(tag.value).where(
        tag.run_uuid == point.run_uuid, tag.key == sa.literal(_REAL_NAME).concat(point.key)
    )
    name = sa.func.coalesce(real_name.scalar_subquery(), point.key)
    query = sa.select(point.run_uuid, name, point.step, value)
    query = query.order_by(point.run_uuid, point.key, point.step, point.timestamp)
    return [
        (run_id, key, step, number)
        for start in range(0, len(run_ids), 500)
        for run_id, key, step, number in tx.connection.execute(
            query.where(point.run_uuid.in_(run_ids[start : start + 500]))
        )
    ]


def is_real_name(tag: str) -> bool:
    return tag.startswith(_REAL_NAME)
