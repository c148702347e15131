"""What MLflow holds on a run, as oneread's own values, and the digests that freeze it."""

import math
from dataclasses import dataclass
from typing import Any

from oneread.platform import digests
from oneread.registry.ledger.transaction import Reading
from oneread.registry.mlflow import names

_SELECTS = {
    "info": "SELECT 'info', name, status, lifecycle_stage, artifact_uri, experiment_id FROM runs",
    "params": "SELECT key, value FROM params",
    "tags": "SELECT key, value FROM tags",
    "metrics": "SELECT key, value, CAST(is_nan AS INTEGER) FROM latest_metrics",
    "curves": "SELECT key, step, timestamp, value, CAST(is_nan AS INTEGER) FROM metrics",
}
_LOGGED_MODELS = (
    "SELECT model_id, lifecycle_stage, artifact_location FROM logged_models WHERE source_run_id = ?"
)


@dataclass(frozen=True)
class RunContent:
    """Without what the user may edit: the note, and their own tags."""

    name: str
    status: str
    is_in_place: bool
    """Not deleted, and with its files where oneread put them."""
    params: dict[str, str]
    tags: dict[str, str]
    metrics: dict[str, float]
    curves: list[tuple[str, int, float]]


def read(tx: Reading, run_id: str) -> RunContent | None:
    rows = _rows(tx, run_id)
    if not rows["info"]:
        return None
    _, name, status, stage, uri, experiment = rows["info"][0]
    in_place = uri == f"{names.ARTIFACTS}/{experiment}/{run_id}/artifacts"
    return RunContent(
        name=name,
        status=status,
        is_in_place=stage == "active" and in_place,
        params=dict(rows["params"]),
        tags=dict(rows["tags"]),
        metrics={key: math.nan if nan else value for key, value, nan in rows["metrics"]},
        curves=[
            (key, step, math.nan if nan else value)
            for key, step, _, value, nan in sorted(rows["curves"])
        ],
    )


def freeze_digests(tx: Reading, run_id: str, content: RunContent | None = None) -> dict[str, str]:
    """For a ledger entry. They do not depend on how MLflow lays out its tables. `content` is the
    run's, if the caller has read it."""
    content = content or read(tx, run_id)
    parts: dict[str, object] = {}
    if content:
        parts = {
            "name": content.name,
            "status": content.status == "FINISHED" and content.is_in_place,
            "params": content.params,
            "tags": content.tags,
            "metrics": content.metrics,
            "curves": content.curves,
        }
    parts["logged models"] = [
        (model, stage == "active", files) for model, stage, files in _logged_models(tx, run_id)
    ]
    return {name: digests.of_json(part) for name, part in parts.items()}


def changes(tx: Reading, run_id: str, recorded: dict[str, str]) -> list[str]:
    if "info" not in recorded:
        return digests.differences(recorded, freeze_digests(tx, run_id))
    # Entries of format 0001 hold digests of the rows themselves.
    parts = {name: sorted(rows, key=repr) for name, rows in _rows(tx, run_id).items()}
    parts |= {"logged models": _logged_models(tx, run_id)}
    return digests.differences(recorded, {k: digests.of_json(rows) for k, rows in parts.items()})


def _rows(tx: Reading, run_id: str) -> dict[str, list[Any]]:
    found = {
        name: list(map(tuple, tx.sql(f"{select} WHERE run_uuid = ?", run_id).all()))
        for name, select in _SELECTS.items()
    }
    found["tags"] = [row for row in found["tags"] if names.is_frozen_on_run(row[0])]
    return found


def _logged_models(tx: Reading, run_id: str) -> list[tuple[str, str, digests.Listing]]:
    return [
        (model, stage, tx.files.listing(uri.removeprefix(f"{names.ARTIFACTS}/")))
        for model, stage, uri in sorted(tx.sql(_LOGGED_MODELS, run_id))
    ]
