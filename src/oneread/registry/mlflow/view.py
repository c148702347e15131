"""Keeps MLflow's experiment, parent runs, model versions and aliases in step with the ledger."""

import math
from collections.abc import Iterator, Mapping
from datetime import datetime

import sqlalchemy as sa

from oneread.errors import InputError
from oneread.platform import digests
from oneread.protocol import events
from oneread.protocol.events import Version
from oneread.protocol.state import State, arm_of
from oneread.registry.ledger.transaction import Reading, Writing
from oneread.registry.mlflow import (
    descriptions,
    names,
    parent_status,
    preset_view,
    projection,
    run_content,
    runs,
    tables,
)
from oneread.registry.mlflow.projection import Parent

_CHANGE_RUNS = (
    events.Declared,
    events.Compared,
    events.Tuned,
    events.Gated,
    events.Ranked,
    events.RefitPlanned,
    events.Concluded,
)
_CHANGE_VERSIONS = (
    events.Declared,
    events.Compared,
    events.Registered,
    events.Locked,
    events.Concluded,
    events.Evaluated,
    events.Relabelled,
)


def update(tx: Writing, state: State, appended: list[events.Event]) -> None:
    """Bring MLflow up to a study's new events. The write transaction calls this."""
    for event in appended:
        if isinstance(event, events.Compared):
            model = names.comparison_model(state.study, event.comparison.name)
            if not tx.is_frozen("model", model):
                _create_model(tx, model)
    if any(map(_changes_runs, appended)):
        _sync_runs(tx, state)
    elif any(_changes_stages(state, event) for event in appended):
        _sync_finalists(tx, state)
    if any(isinstance(event, _CHANGE_VERSIONS) for event in appended):
        _sync_versions(tx, state)
        descriptions.describe_models(tx, state)
    for arm in {arm_of(event.cell) for event in appended if isinstance(event, events.Accepted)}:
        parent_status.settle(tx, state, arm)


def _changes_runs(event: events.Event) -> bool:
    interim = isinstance(event, events.Ranked) and event.round.interim
    return isinstance(event, _CHANGE_RUNS) and not interim


def _changes_stages(state: State, event: events.Event) -> bool:
    if isinstance(event, events.Evaluated) and state.lock:
        return event.version == state.lock.version.key
    return isinstance(event, events.Registered | events.Locked)


def create_experiment(tx: Writing, study: str) -> int:
    experiment = tables.experiments.c
    if study == "Default" or tx.connection.scalar(sa.select(1).where(experiment.name == study)):
        raise _taken("an experiment", study)
    row = {"name": study, "lifecycle_stage": "active"}
    times = dict.fromkeys(["creation_time", "last_update_time"], runs.now())
    insert = tables.experiments.insert().values(row | times).returning(experiment.experiment_id)
    number: int = tx.connection.execute(insert).scalar_one()
    this_experiment = tables.experiments.update().where(experiment.experiment_id == number)
    tx.connection.execute(this_experiment.values(artifact_location=f"{names.ARTIFACTS}/{number}"))
    tx.freeze("experiment", number)
    _create_model(tx, study)
    return number


def _create_model(tx: Writing, name: str) -> None:
    if tx.connection.scalar(sa.select(1).where(tables.models.c.name == name)):
        raise _taken("a registered model", name)
    times = dict.fromkeys(["creation_time", "last_updated_time"], runs.now())
    tx.connection.execute(tables.models.insert(), {"name": name} | times)
    tx.freeze("model", name)


def _taken(what: str, name: str) -> InputError:
    return InputError(f"The workspace already has {what} named `{name}`. Choose another `name:`.")


def _sync_runs(tx: Writing, state: State) -> None:
    experiment, parents = state.experiment, projection.parents(state)
    for run_id in runs.tagged(tx, experiment, runs.KIND, "candidate") - parents.keys():
        for stale in [run_id, *runs.tagged(tx, experiment, names.PARENT, run_id)]:
            runs.retire(tx, stale)
    _write_parents(tx, state, parents)
    _start_in_rank_order(tx, state, parents)
    descriptions.describe_runs(tx, state)
    preset_view.write(tx, state)


def _sync_finalists(tx: Writing, state: State) -> None:
    """A stage changes only their parents, of what may be thousands."""
    parents = projection.parents(state)
    _write_parents(tx, state, {k: p for k, p in parents.items() if projection.STAGE in p.tags})
    _start_in_rank_order(tx, state, parents)
    descriptions.describe_runs(tx, state)
    preset_view.write(tx, state)


def _write_parents(tx: Writing, state: State, parents: dict[str, Parent]) -> None:
    for run_id, parent in parents.items():
        content = run_content.read(tx, run_id)
        if _departures(content, parent):
            if content:
                runs.clear(tx, run_id, list(content.tags))
            same = content is not None and content.params == parent.params
            runs.start(tx, state.experiment, run_id, parent.name, parent.tags, keep_params=same)
            runs.finish(tx, run_id, {} if same else parent.params, parent.metrics)
            parent_status.settle(tx, state, parent.arm)


def _start_in_rank_order(tx: Writing, state: State, parents: dict[str, Parent]) -> None:
    """A millisecond apart, just before the declaration. The preset view sorts by this."""
    declared = int(datetime.fromisoformat(state.entries[0].at).timestamp() * 1000)
    ordered = sorted(parents, key=lambda run_id: parents[run_id].metrics.get("rank", math.inf))
    moment: sa.BindParameter[int] = sa.bindparam("moment", type_=sa.BigInteger)
    run = tables.runs.c.run_uuid == sa.bindparam("run")
    duration = tables.runs.c.end_time - tables.runs.c.start_time
    tx.connection.execute(
        tables.runs.update().where(run).values(start_time=moment, end_time=duration + moment),
        [
            {"run": run_id, "moment": declared - len(ordered) + n}
            for n, run_id in enumerate(ordered)
        ],
    )


def _sync_versions(tx: Writing, state: State) -> None:
    taken = any(map(names.resembles_selected, _aliases(tx, state.study)))
    with_selected = gave_selected(tx, state.study) or not taken
    moment = runs.now()
    for version in state.versions.values():
        place = {"name": version.model, "version": version.number}
        if _version_row(tx, version) is None:
            moment -= 1  # MLflow lists the newest first, and that should be the leader
            times = dict.fromkeys(["creation_time", "last_updated_time"], moment)
            tx.connection.execute(tables.versions.insert(), place | _columns(version) | times)
        actual, expected = version_tags(tx, version), _tags(state, version, with_selected)
        if actual != expected:
            reserved = _of(tables.version_tags, version) & tables.version_tags.c.key.in_(actual)
            tx.connection.execute(tables.version_tags.delete().where(reserved))
            rows = [place | {"key": key, "value": value} for key, value in expected.items()]
            tx.connection.execute(tables.version_tags.insert(), rows)
    alias = tables.aliases.c
    own = [names.LOCKED, names.EVALUATED, *([names.SELECTED] if with_selected else [])]
    stages = (alias.name == state.study) & alias.alias.in_(own)
    tx.connection.execute(tables.aliases.delete().where(stages))
    for name, number in projection.aliases(state, with_selected).items():
        row = {"name": state.study, "alias": name, "version": number}
        tx.connection.execute(tables.aliases.insert(), row)


def _tags(state: State, version: Version, with_selected: bool) -> dict[str, str]:
    tags = projection.version_tags(state, version)
    if with_selected and state.lock and version == state.lock.version:
        tags[names.HAS_SELECTED] = names.SELECTED
    return tags


def gave_selected(tx: Reading, model: str) -> bool:
    """Whether this model's alias `selected` is oneread's."""
    tag = tables.version_tags.c
    query = sa.select(1).where(tag.name == model, tag.key == names.HAS_SELECTED)
    return bool(tx.connection.scalar(query))


def _aliases(tx: Reading, model: str) -> dict[str, int]:
    alias = tables.aliases.c
    rows = tx.connection.execute(sa.select(alias.alias, alias.version).where(alias.name == model))
    return {row.alias: row.version for row in rows}


def version_tags(tx: Reading, version: Version) -> dict[str, str]:
    tag = tables.version_tags.c
    query = sa.select(tag.key, tag.value).where(_of(tables.version_tags, version))
    return {key: value for key, value in tx.connection.execute(query) if names.is_reserved(key)}


def disagreements(tx: Reading, state: State) -> Iterator[str]:
    """Where MLflow's experiment, parent runs, versions or aliases depart from the ledger."""
    this_experiment = tables.experiments.c.experiment_id == state.experiment
    experiment = tx.connection.execute(sa.select(tables.experiments).where(this_experiment)).first()
    expected = (state.study, "active", f"{names.ARTIFACTS}/{state.experiment}")
    if not experiment or expected != (
        experiment.name,
        experiment.lifecycle_stage,
        experiment.artifact_location,
    ):
        yield "the MLflow experiment was renamed, moved or deleted"
    first_written = projection.parents(state, first_release=True)
    for run_id, parent in projection.parents(state).items():
        content = run_content.read(tx, run_id)
        if _departures(content, first_written[run_id]):
            for difference in _departures(content, parent):
                yield f"the parent run of {parent.name} ({run_id}): {difference}"
    with_selected = gave_selected(tx, state.study)
    for version in state.versions.values():
        row = _version_row(tx, version)
        found = digests.differences(_columns(version), dict(row)) if row else ["it was deleted"]
        actual, tags = version_tags(tx, version), []
        if actual != projection.version_tags(state, version, first_release=True):
            tags = digests.differences(_tags(state, version, with_selected), actual)
        for difference in found + [f"the tag {text}" for text in tags if row]:
            yield f"model version {version.key}: {difference}"
    for model in {state.study} | {version.model for version in state.versions.values()}:
        yield from _model_disagreements(tx, state, model)


def _model_disagreements(tx: Reading, state: State, model: str) -> Iterator[str]:
    if not tx.connection.scalar(sa.select(1).where(tables.models.c.name == model)):
        yield f"the registered model {model} was renamed or deleted"
    if not tx.is_frozen("model", model):
        yield f"the registered model {model} is no longer frozen"
    for tags, what in [(tables.model_tags, "it"), (tables.version_tags, "one of its versions")]:
        hiding = sa.select(1).where(tags.c.name == model, tags.c.key == names.IS_PROMPT)
        if tx.connection.scalar(hiding):
            yield f"the registered model {model}: the tag {names.IS_PROMPT} hides {what}; delete it"
    numbers = sa.select(tables.versions.c.version).where(tables.versions.c.name == model)
    for number in tx.connection.scalars(numbers):
        if f"{model}/{number}" not in state.versions:
            yield f"model version {model}/{number} is not in the ledger"
    with_selected = gave_selected(tx, model)
    actual = {
        name: number
        for name, number in _aliases(tx, model).items()
        if names.resembles_a_stage(name) or (with_selected and names.resembles_selected(name))
    }
    expected = projection.aliases(state, with_selected) if model == state.study else {}
    for difference in digests.differences(expected, actual):
        yield f"the registered model {model}: the alias {difference}"


def _departures(content: run_content.RunContent | None, parent: Parent) -> list[str]:
    is_sound = content and content.is_in_place and content.status in parent_status.STATUSES
    if content is None or not is_sound or content.name != parent.name[:250]:
        return ["it was renamed, reopened or deleted"]
    metrics = {names.metric_key(k): runs.storable(value) for k, value in parent.metrics.items()}
    tags = {key: value for key, value in content.tags.items() if not runs.is_real_name(key)}
    sections: dict[str, tuple[Mapping[str, object], Mapping[str, object]]] = {
        "tags": (parent.tags | {"mlflow.runName": parent.name[:250]}, tags),
        "params": (parent.params, content.params),
        "metrics": (metrics, content.metrics),
    }
    return [
        f"{section}: {difference}"
        for section, (expected, actual) in sections.items()
        for difference in digests.differences(expected, actual)
    ]


def _of(table: sa.TableClause, version: Version) -> sa.ColumnElement[bool]:
    return (table.c.name == version.model) & (table.c.version == version.number)


def _columns(version: Version) -> dict[str, str]:
    source = f"{names.ARTIFACTS}/{version.location}"
    state = {"run_id": version.run_id, "current_stage": "None", "status": "READY"}
    return state | {"source": source, "storage_location": source}


def _version_row(tx: Reading, version: Version) -> sa.RowMapping | None:
    query = sa.select(*(tables.versions.c[name] for name in _columns(version)))
    return tx.connection.execute(query.where(_of(tables.versions, version))).mappings().first()
