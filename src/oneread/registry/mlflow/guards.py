"""What MLflow's clients may not do to oneread's runs and models, by store method.

A rule sees the call's arguments by name, and returns the reason to refuse it, or None.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import sqlalchemy as sa
from mlflow.utils.file_utils import local_file_uri_to_path

from oneread.registry.ledger import schema
from oneread.registry.ledger.transaction import Reading
from oneread.registry.mlflow import names, serving, tables, view

Arguments = dict[str, Any]
Rule = Callable[[Reading, Arguments], str | None]


def _experiment(tx: Reading, call: Arguments) -> str | None:
    number = str(call["experiment_id"]).strip()
    if number.isdecimal() and tx.is_frozen("experiment", int(number)):
        return "This experiment is a study's record, so it cannot be renamed or deleted."
    return None


def _new_experiment(tx: Reading, call: Arguments) -> str | None:
    location = call.get("artifact_location")
    scheme = urlparse(location or "").scheme
    if not location or f"{scheme}:" == names.ARTIFACTS:
        return None
    if any(storage.folder == tx.folder for storage in serving.served):
        # The server would read and write there with its own rights, the vault's included.
        return "This server keeps all artifacts itself. Leave out `artifact_location`."
    local = scheme in ("", "file") and Path(local_file_uri_to_path(location)).resolve()
    if local and local.is_relative_to(tx.folder):
        return "That location is inside the workspace. Leave it out, or choose one elsewhere."
    return None


def _closed(tx: Reading, run_id: object) -> str | None:
    if run_id and tx.is_frozen("run", run_id):
        return f"Run {run_id} is on the record. Only its note and your own tags can change."
    return None


def _run(tx: Reading, call: Arguments) -> str | None:
    return _closed(tx, call["run_id"])


def open_name(tx: Reading, run_id: object) -> str | None:
    """The name of a run of oneread's that the study's present holder may yet finish."""
    run, tag, experiment = tables.runs.c, tables.tags.c, tables.experiments.c
    query = sa.select(run.name).where(
        run.run_uuid == run_id,
        run.lifecycle_stage == "active",
        tag.run_uuid == run.run_uuid,
        tag.key == names.KIND,
        experiment.experiment_id == run.experiment_id,
        schema.leases.c.study == experiment.name,
    )
    name: str | None = tx.connection.scalar(query)
    return None if name is None or tx.is_frozen("run", run_id) else name


def _in_progress(name: str) -> str:
    return f"`{name}` is part of a study in progress, so it cannot be renamed, moved or deleted."


def _deletion(tx: Reading, call: Arguments) -> str | None:
    name = open_name(tx, call["run_id"])
    return _in_progress(name) if name else _run(tx, call)


def _run_info(tx: Reading, call: Arguments) -> str | None:
    name = open_name(tx, call["run_id"]) if call.get("run_name") else None
    return _in_progress(name) if name and name != call["run_name"] else _run(tx, call)


def _run_tags(tx: Reading, call: Arguments, tags: Iterable[tuple[str, object]]) -> str | None:
    run = tables.runs.c
    of_run = sa.select(run.experiment_id).where(run.run_uuid == call.get("run_id"))
    for key, value in tags:
        if names.is_frozen_on_run(key) and (reason := _closed(tx, call.get("run_id"))):
            return reason
        fixed = key == names.PARENT or (key == names.RUN_NAME and value is None)
        if fixed and (name := open_name(tx, call.get("run_id"))):
            return _in_progress(name)
        if names.is_reserved(key) or (key == names.PARENT and _closed(tx, value)):
            experiment = call.get("experiment_id") or tx.connection.scalar(of_run)
            if _experiment(tx, {"experiment_id": experiment}):
                return f"In a study's experiment, only oneread sets or removes the tag `{key}`."
    return None


def _tags(call: Arguments) -> list[tuple[str, object]]:
    if "key" in call:
        return [(call["key"], None)]
    given = [call["tag"]] if "tag" in call else call.get("tags") or []
    return [(tag.key, tag.value) for tag in given]


def _logging(tx: Reading, call: Arguments) -> str | None:
    metrics = [call["metric"]] if "metric" in call else call.get("metrics") or []
    if (metrics or call.get("params") or "param" in call) and (reason := _run(tx, call)):
        return reason
    for model_id in {metric.model_id for metric in metrics} - {None}:
        if reason := _logged_model(tx, {"model_id": model_id}):
            return reason
    return _run_tags(tx, call, _tags(call))


def source_run(tx: Reading, model_id: str) -> str | None:
    model = tables.logged_models.c
    query = sa.select(model.source_run_id).where(model.model_id == model_id)
    run_id: str | None = tx.connection.scalar(query)
    return run_id


def _logged_model(tx: Reading, call: Arguments) -> str | None:
    return _closed(tx, source_run(tx, call["model_id"]))


def _model(tx: Reading, call: Arguments) -> str | None:
    if tx.is_frozen("model", call["name"]):
        return (
            f"`{call['name']}` belongs to a study, and its versions follow the ledger. Notes, "
            f"your own tags and your own aliases can change; the alias `{names.LOCKED}` promotes."
        )
    return None


def _hiding(tx: Reading, call: Arguments) -> str | None:
    if "tag" in call and call["tag"].key == names.IS_PROMPT and _model(tx, call):
        return f"The tag `{names.IS_PROMPT}` would hide a study's model from MLflow's lists."
    return None


def _version_tags(tx: Reading, call: Arguments) -> str | None:
    for key, _ in _tags(call):
        if key.lower().startswith("oneread.") or (names.is_reserved(key) and _model(tx, call)):
            return f"Only oneread sets or removes the tag `{key}`."
    return _hiding(tx, call)


def _alias(tx: Reading, call: Arguments) -> str | None:
    if _model(tx, call) and names.resembles_a_stage(call["alias"]):
        return (
            f"`{call['alias']}` is, or could be read as, a stage. `{names.LOCKED}` is set through "
            f"the gates and withdrawn by `oneread amend`; `{names.EVALUATED}` is set by `oneread "
            "evaluate` alone. Your own aliases may use any other ASCII name."
        )
    return None


def _set_alias(tx: Reading, call: Arguments) -> str | None:
    if _model(tx, call) and names.resembles_selected(call["alias"]):
        return (
            f"`{call['alias']}` is, or could be read as, `{names.SELECTED}`, which oneread keeps "
            "on the locked model. Choose another name for an alias of your own."
        )
    return _alias(tx, call)


def _delete_alias(tx: Reading, call: Arguments) -> str | None:
    """A user may still remove a `selected` of their own, from before oneread took the name."""
    return _set_alias(tx, call) if view.gave_selected(tx, call["name"]) else _alias(tx, call)


def _each(rule: Rule, methods: str) -> dict[str, Rule]:
    return dict.fromkeys(methods.split(), rule)


TRACKING: dict[str, Rule] = {
    "create_experiment": _new_experiment,
    "create_logged_model": lambda tx, call: _closed(tx, call.get("source_run_id")),
    **_each(_experiment, "delete_experiment rename_experiment _hard_delete_experiment"),
    "update_run_info": _run_info,
    **_each(_deletion, "delete_run _hard_delete_run"),
    **_each(_run, "restore_run log_inputs log_outputs record_logged_model"),
    **_each(_logging, "log_batch log_metric log_param set_tag delete_tag create_run"),
    **_each(_logging, "log_batch_async log_metric_async log_param_async set_tag_async"),
    **_each(_logged_model, "delete_logged_model _hard_delete_logged_model"),
    **_each(_logged_model, "finalize_logged_model log_logged_model_params"),
}

MODELS: dict[str, Rule] = {
    "set_registered_model_tag": _hiding,
    **_each(_model, "rename_registered_model delete_registered_model create_model_version"),
    **_each(_model, "delete_model_version transition_model_version_stage"),
    **_each(_version_tags, "set_model_version_tag delete_model_version_tag"),
    "set_registered_model_alias": _set_alias,
    "delete_registered_model_alias": _delete_alias,
}
