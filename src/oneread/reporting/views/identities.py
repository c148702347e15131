"""The identity that the reproducibility contract asks of every result."""

from collections.abc import Collection, Mapping
from typing import Any

from oneread.platform.values import flatten
from oneread.protocol.declaration import Candidate
from oneread.protocol.events import Accepted, Evaluated
from oneread.protocol.state import State, arm_of
from oneread.reporting.table import Table

DECLARED = (
    *("dataset", "split", "objective", "loss_weights", "architecture", "parameter_sharing"),
    *("optimizer", "learning_rate", "batch_size", "precision", "epoch"),
    *("inference_interface", "planner", "evaluation_seed", "episodes"),
)
"""What the task declares, or else the study file, or else the record has. `n/a` says that one does
not apply."""
OF_PLANNING = ("inference_interface", "planner", "evaluation_seed", "episodes")
_CONFIG_KEYS = {
    "dataset": ("dataset", "dataset_name"),
    "objective": ("objective", "loss_function", "loss_fn", "criterion"),
    "loss_weights": ("loss_weights",),
    "architecture": ("architecture", "arch", "backbone", "model", "model_name", "estimator"),
    "optimizer": ("optimizer", "optimiser", "solver"),
    "learning_rate": ("learning_rate", "lr", "learning_rate_init"),
    "batch_size": ("batch_size", "batchsize", "train_batch_size"),
    "precision": ("precision",),
    "epoch": ("epochs", "max_epochs", "num_epochs", "n_epochs", "num_train_epochs"),
}
"""The usual names of those fields in a config."""
_METRIC = "metric:"


def of(
    state: State, trained: Accepted, read: Evaluated | None, given: Mapping[str, Any]
) -> dict[str, Any]:
    """Of a cell's validation result or, with `read`, of its result on the target."""
    declaration, cell, result = state.declaration, trained.cell, read or trained
    files = declaration.targets[read.target].files if read else declaration.source
    arm = state.configs[arm_of(cell)]
    fields = declared(declaration.data, declaration.hooks, arm, given, trained.metrics)
    metrics = trained.metrics | result.metrics
    code = state.version_read(read.version).digests["code"] if read else trained.digests["code"]
    known = {
        "cohort": cell.group,
        "candidate": cell.candidate,
        "on": f"target {declaration.name_of(read.target)}".strip() if read else "validation",
        "task": declaration.entry,
        "dataset_revision": files.digest,
        "subset_digest": declaration.subset(files),
        "training_seed": cell.seed,
        "checkpoint_sha256": trained.digests["checkpoint"],
        "evaluator_version": f"code {code}" + (f", {read.evaluator}" if read else ""),
        "git_revision": result.commit or "not in git",
        "git_dirty": "n/a" if result.dirty is None else result.dirty,
        "environment_digest": result.environment,
    }
    return known | {name: _filled(fields.get(name), metrics) for name in DECLARED}


def declared(
    data: dict[str, Any],
    hooks: Collection[str],
    arm: Candidate,
    given: Mapping[str, Any],
    metrics: Collection[str] = (),
) -> dict[str, Any]:
    """Those of `DECLARED` that the task, the study file or the record has."""
    stated = {name: value for name, value in given.items() if value not in (None, "")}
    found = {**_from_record(data, hooks, arm.config, metrics), **stated, **arm.identity}
    return found | ({"dataset": stated["dataset"]} if "dataset" in stated else {})


def _from_record(
    data: dict[str, Any], hooks: Collection[str], config: dict[str, Any], metrics: Collection[str]
) -> dict[str, Any]:
    """A value from a config is given with its key, so that a reader sees where it is from."""
    found: dict[str, Any] = {"split": "the source and the held-out target, by their digests"}
    if "episodes" not in hooks and "plan" not in hooks:
        found |= dict.fromkeys(OF_PLANNING, "n/a")
    settings = flatten(data) | flatten(config)
    for field, names in _CONFIG_KEYS.items():
        keys = [key for key in settings if key.rpartition(".")[2].replace("-", "_") in names]
        if values := [f"{key}: {settings[key]}" for key in keys if settings[key] is not None]:
            found[field] = ", ".join(values)
    if "best_epoch" in metrics:
        found["epoch"] = f"{_METRIC}best_epoch"
    return found


def _filled(value: Any, metrics: dict[str, float]) -> Any:
    """`metric:NAME` stands for something that differs from run to run, such as the best epoch."""
    if isinstance(value, str) and value.startswith(_METRIC):
        number = metrics.get(value.removeprefix(_METRIC))
        return "n/a" if number is None else int(number) if number.is_integer() else number
    if isinstance(value, dict):
        return ", ".join(f"{key} {_filled(item, metrics)}" for key, item in value.items())
    return value


def table(state: State, given: Mapping[str, Any]) -> Table:
    """A row for each result. A field that nobody declared is None."""
    rows = [of(state, result, None, given) for result in state.all_accepted()]
    for key, read in state.evaluations.items():
        rows.append(of(state, state.results[state.version_read(key).cell.key], read, given))
    return Table.of(rows)


def stated(state: State, given: Mapping[str, Any]) -> Table:
    """`table` without the fields that do not apply: those that nobody named and the record lacks,
    and a planner's where the task has none."""
    whole = table(state, given)
    named = {*given, *(name for arm in state.configs.values() for name in arm.identity)}
    idle = [
        name
        for name in DECLARED
        if name not in named and all(row[name] in (None, "n/a") for row in whole.rows)
    ]
    return whole.only(*(name for name in whole.columns if name not in idle))
