"""Keeps MLflow's experiment, parent runs, model versions and aliases in step with the ledger."""

import math
from collections.abc import Iterator
from datetime import datetime

import sqlalchemy as sa

from oneread.errors import InputError
from oneread.platform import digests
from oneread.registry import names, preset_view, projection, runs, schema
from oneread.registry.events import Version
from oneread.registry.ledger import Reading, Writing
from oneread.registry.projection import Parent
from oneread.registry.record import Record


def create_experiment(tx: Writing, study: str) -> int:
    experiment = schema.experiments.c
    if study == "Default" or tx.connection.scalar(sa.select(1).where(experiment.name == study)):
        raise _taken("an experiment", study)
    row = {"name": study, "lifecycle_stage": "active"}
    times = dict.fromkeys(["creation_time", "last_update_time"], runs.now())
    insert = schema.experiments.insert().values(row | times).returning(experiment.experiment_id)
    number: int = tx.connection.execute(insert).scalar_one()
    own = schema.experiments.update().where(experiment.experiment_id == number)
    tx.connection.execute(own.values(artifact_location=f"{names.ARTIFACTS}/{number}"))
    tx.freeze("experiment", number)
    create_model(tx, study)
    return number


def create_model(tx: Writing, name: str) -> None:
    if tx.connection.scalar(sa.select(1).where(schema.models.c.name == name)):
        raise _taken("a registered model", name)
    times = dict.fromkeys(["creation_time", "last_updated_time"], runs.now())
    tx.connection.execute(schema.models.insert(), {"name": name} | times)
    tx.freeze("model", name)


def _taken(what: str, name: str) -> InputError:
    return InputError(f"The workspace already has {what} named `{name}`. Choose another `name:`.")


def sync_runs(tx: Writing, record: Record) -> None:
    experiment, parents = record.experiment, projection.parents(record)
    for run_id in runs.tagged(tx, experiment, runs.KIND, "candidate") - parents.keys():
        for stale in [run_id, *runs.tagged(tx, experiment, names.PARENT, run_id)]:
            runs.retire(tx, stale)
    for run_id, parent in parents.items():
        view = runs.view(tx, run_id)
        if _departures(view, parent):
            runs.clear(tx, run_id, [key for key, _ in view["tags"]])
            runs.start(tx, experiment, run_id, parent.name, parent.tags)
            runs.finish(tx, run_id, parent.params, parent.metrics)
    _start_in_rank_order(tx, record, parents)
    tag = schema.experiment_tags.c
    for key, value in preset_view.tags(record).items():
        own = (tag.experiment_id == experiment) & (tag.key == key)
        tx.connection.execute(schema.experiment_tags.delete().where(own))
        row = {"experiment_id": experiment, "key": key, "value": value}
        tx.connection.execute(schema.experiment_tags.insert(), row)


def _start_in_rank_order(tx: Writing, record: Record, parents: dict[str, Parent]) -> None:
    """A millisecond apart, just before the declaration. The preset view sorts by this."""
    declared = int(datetime.fromisoformat(record.entries[0].at).timestamp() * 1000)
    ordered = sorted(parents, key=lambda run_id: parents[run_id].metrics.get("rank", math.inf))
    moment: sa.BindParameter[int] = sa.bindparam("moment")
    run = schema.runs.c.run_uuid == sa.bindparam("run")
    tx.connection.execute(
        schema.runs.update().where(run).values(start_time=moment, end_time=moment),
        [
            {"run": run_id, "moment": declared - len(ordered) + n}
            for n, run_id in enumerate(ordered)
        ],
    )


def sync_versions(tx: Writing, record: Record) -> None:
    for version in record.versions.values():
        place = {"name": version.model, "version": version.number}
        if _version_row(tx, version) is None:
            times = dict.fromkeys(["creation_time", "last_updated_time"], runs.now())
            tx.connection.execute(schema.versions.insert(), place | _columns(version) | times)
        actual, expected = version_tags(tx, version), projection.version_tags(record, version)
        if actual != expected:
            reserved = _of(schema.version_tags, version) & schema.version_tags.c.key.in_(actual)
            tx.connection.execute(schema.version_tags.delete().where(reserved))
            rows = [place | {"key": key, "value": value} for key, value in expected.items()]
            tx.connection.execute(schema.version_tags.insert(), rows)
    alias = schema.aliases.c
    stages = (alias.name == record.study) & alias.alias.in_([names.LOCKED, names.EVALUATED])
    tx.connection.execute(schema.aliases.delete().where(stages))
    for name, number in projection.aliases(record).items():
        row = {"name": record.study, "alias": name, "version": number}
        tx.connection.execute(schema.aliases.insert(), row)


def version_tags(tx: Reading, version: Version) -> dict[str, str]:
    tag = schema.version_tags.c
    query = sa.select(tag.key, tag.value).where(_of(schema.version_tags, version))
    return {key: value for key, value in tx.connection.execute(query) if names.is_reserved(key)}


def disagreements(tx: Reading, record: Record) -> Iterator[str]:
    """Where MLflow's experiment, parent runs, versions or aliases depart from the ledger."""
    own = schema.experiments.c.experiment_id == record.experiment
    experiment = tx.connection.execute(sa.select(schema.experiments).where(own)).first()
    expected = (record.study, "active", f"{names.ARTIFACTS}/{record.experiment}")
    if not experiment or expected != (
        experiment.name,
        experiment.lifecycle_stage,
        experiment.artifact_location,
    ):
        yield "the MLflow experiment was renamed, moved or deleted"
    for run_id, parent in projection.parents(record).items():
        for difference in _departures(runs.view(tx, run_id), parent):
            yield f"the parent run of {parent.name} ({run_id}): {difference}"
    for version in record.versions.values():
        row = _version_row(tx, version)
        found = digests.differences(_columns(version), dict(row)) if row else ["it was deleted"]
        tags = digests.differences(
            projection.version_tags(record, version), version_tags(tx, version)
        )
        for difference in found + [f"the tag {text}" for text in tags if row]:
            yield f"model version {version.key}: {difference}"
    for model in {record.study} | {version.model for version in record.versions.values()}:
        yield from _model_disagreements(tx, record, model)


def _model_disagreements(tx: Reading, record: Record, model: str) -> Iterator[str]:
    if not tx.connection.scalar(sa.select(1).where(schema.models.c.name == model)):
        yield f"the registered model {model} was renamed or deleted"
    if not tx.is_frozen("model", model):
        yield f"the registered model {model} is no longer frozen"
    numbers = sa.select(schema.versions.c.version).where(schema.versions.c.name == model)
    for number in tx.connection.scalars(numbers):
        if f"{model}/{number}" not in record.versions:
            yield f"model version {model}/{number} is not in the ledger"
    alias = schema.aliases.c
    rows = tx.connection.execute(sa.select(alias.alias, alias.version).where(alias.name == model))
    actual = {name: number for name, number in rows if names.resembles_a_stage(name)}
    expected = projection.aliases(record) if model == record.study else {}
    for difference in digests.differences(expected, actual):
        yield f"the registered model {model}: the alias {difference}"


def _departures(view: dict[str, list[tuple[object, ...]]], parent: Parent) -> list[str]:
    if [row[1:4] for row in view["info"]] != [(parent.name[:250], "FINISHED", "active")]:
        return ["it was renamed, reopened or deleted"]
    expected = {
        "tags": parent.tags | {"mlflow.runName": parent.name[:250]},
        "params": parent.params,
        "metrics": {key: runs.storable(value) for key, value in parent.metrics.items()},
    }
    return [
        f"{section}: {difference}"
        for section, values in expected.items()
        for difference in digests.differences(values, {str(r[0]): r[1] for r in view[section]})  # type: ignore[arg-type]
    ]


def _of(table: sa.TableClause, version: Version) -> sa.ColumnElement[bool]:
    return (table.c.name == version.model) & (table.c.version == version.number)


def _columns(version: Version) -> dict[str, str]:
    source = f"{names.ARTIFACTS}/{version.location}"
    state = {"run_id": version.run_id, "current_stage": "None", "status": "READY"}
    return state | {"source": source, "storage_location": source}


def _version_row(tx: Reading, version: Version) -> sa.RowMapping | None:
    query = sa.select(*(schema.versions.c[name] for name in _columns(version)))
    return tx.connection.execute(query.where(_of(schema.versions, version))).mappings().first()
