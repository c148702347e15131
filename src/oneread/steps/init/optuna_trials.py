"""Someone's Optuna study as an exploration.

A database is read in SQL, since Optuna writes to one that it opens, and refuses an older one.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from oneread.errors import InputError
from oneread.platform import foreign_database
from oneread.platform.fileset import expand_home
from oneread.platform.foreign_database import choose
from oneread.steps.init.exploration import Exploration, PastTrial

_METRIC_NAMES = "study:metric_names"


@dataclass
class _Trial:
    state: str
    values: list[float | None] = field(default_factory=list)
    params: dict[str, Any] = field(default_factory=dict)
    user_attrs: dict[str, Any] = field(default_factory=dict)
    system_attrs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Study:
    name: str
    directions: list[str]
    metrics: list[str]
    trials: list[_Trial]
    """In the order of their numbers."""


def read(address: str, name: str | None, metric: str | None) -> Exploration:
    """`metric` chooses among several objectives, and names a single one."""
    if "://" in address or foreign_database.is_sqlite(expand_home(Path(address))):
        with foreign_database.connect(address, "Optuna") as connection:
            study = _from_database(connection, name)
    else:
        study = _from_journal(expand_home(Path(address)), name)
    at = _objective(study, metric)
    if study.metrics and (metric is None or len(study.directions) > 1):
        metric = study.metrics[at]
    elif len(study.directions) > 1:
        metric = None  # it was a position
    tried = [
        PastTrial(f"trial-{number}", trial.params, trial.values[at] if _counts(trial) else None)
        for number, trial in enumerate(study.trials)
        if trial.state != "WAITING"
    ]
    maximize = study.directions[at] == "MAXIMIZE"
    return Exploration(study.name, metric, maximize, tried, [t.user_attrs for t in study.trials])


def _objective(study: _Study, metric: str | None) -> int:
    if len(study.directions) == 1:
        return 0
    names = study.metrics or [str(at) for at in range(len(study.directions))]
    if metric in names:
        return names.index(metric)
    listed = ", ".join(f"{n} ({d.lower()})" for n, d in zip(names, study.directions, strict=True))
    raise InputError(f"`{study.name}` has several objectives. Choose with `--metric`: {listed}.")


def _counts(trial: _Trial) -> bool:
    """A pruned trial has a value too, but from an earlier step."""
    violations: list[float] = []
    for key, value in trial.system_attrs.items():
        if key.partition(":")[0] == "constraints" and value is not None:
            violations += value if isinstance(value, list | tuple) else [value]
    return trial.state == "COMPLETE" and bool(trial.values) and all(v <= 0 for v in violations)


def _from_journal(path: Path, name: str | None) -> _Study:
    from optuna.storages.journal import JournalFileBackend, JournalStorage

    try:
        storage = JournalStorage(JournalFileBackend(str(path)))
        studies = {study.study_name: study for study in storage.get_all_studies()}
    except (ValueError, KeyError, TypeError, AssertionError):
        raise InputError(
            f"{path} is neither an SQLite database nor an Optuna journal. Check the path."
        ) from None
    study = studies[choose(name, list(studies), "Optuna study")]
    trials = [
        _Trial(t.state.name, list(t.values or []), t.params, t.user_attrs, t.system_attrs)
        for t in storage.get_all_trials(storage.get_study_id_from_name(study.study_name))
    ]
    directions = [direction.name for direction in study.directions]
    return _Study(study.study_name, directions, study.system_attrs.get(_METRIC_NAMES, []), trials)


def _from_database(connection: sa.Connection, name: str | None) -> _Study:
    ids = {r.study_name: r.study_id for r in connection.execute(sa.text("SELECT * FROM studies"))}
    name = choose(name, list(ids), "Optuna study")

    def select(table: str, order: str) -> list[Any]:
        query = f"SELECT * FROM {table} WHERE study_id = :study ORDER BY {order}"
        return list(connection.execute(sa.text(query), {"study": ids[name]}))

    def of_trials(table: str, order: str = "trial_id") -> list[tuple[_Trial, Any]]:
        rows = select(f"{table} JOIN trials USING (trial_id)", order)
        return [(trials[row.trial_id], row) for row in rows if row.trial_id in trials]

    # The states come first, so that a trial which ends meanwhile still counts as running.
    trials = {row.trial_id: _Trial(row.state) for row in select("trials", "trial_id")}
    if sa.inspect(connection).has_table("trial_values"):
        directions = [row.direction for row in select("study_directions", "objective")]
        values = of_trials("trial_values", "objective")
    else:  # before Optuna 2.4
        directions = [row.direction for row in select("studies", "study_id")]
        values = [(trials[r.trial_id], r) for r in select("trials", "trial_id")[: len(trials)]]
    for trial, row in values:
        trial.values.append(row.value)
    for trial, row in of_trials("trial_params", "param_id"):
        trial.params[row.param_name] = _param(row.param_value, json.loads(row.distribution_json))
    for trial, row in of_trials("trial_user_attributes"):
        trial.user_attrs[row.key] = json.loads(row.value_json)
    for trial, row in of_trials("trial_system_attributes"):
        trial.system_attrs[row.key] = json.loads(row.value_json)
    attrs = {row.key: row.value_json for row in select("study_system_attributes", "study_id")}
    return _Study(name, directions, json.loads(attrs.get(_METRIC_NAMES, "[]")), [*trials.values()])


def _param(stored: float, distribution: dict[str, Any]) -> Any:
    if distribution["name"] == "CategoricalDistribution":
        return distribution["attributes"]["choices"][int(stored)]
    return int(stored) if distribution["name"].startswith("Int") else stored
