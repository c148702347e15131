"""The tables that the registry reads and writes: its own, and some of MLflow's.

They are described here, not imported from MLflow, so that reading the ledger stays quick.
"""

import sqlalchemy as sa

REVISION = "0001"
"""The newest of `migrations/versions`."""
VERSION_TABLE = "oneread_version"


def _table(name: str, columns: str, **typed: type[sa.types.TypeEngine[bool]]) -> sa.TableClause:
    described: list[sa.ColumnClause[object]] = [sa.column(column) for column in columns.split()]
    return sa.table(name, *described, *(sa.column(column, t) for column, t in typed.items()))


ledger = _table("oneread_ledger", "seq study kind key text private hash")
head = _table("oneread_head", "seq hash writing")
blobs = _table("oneread_blobs", "id content")
frozen = _table("oneread_frozen", "kind id")
leases = _table("oneread_leases", "study token holder expires")

experiments = _table(
    "experiments",
    "experiment_id name artifact_location lifecycle_stage creation_time last_update_time",
)
experiment_tags = _table("experiment_tags", "experiment_id key value")
runs = _table(
    "runs",
    "run_uuid name source_type source_name entry_point_name source_version user_id status "
    "start_time end_time deleted_time lifecycle_stage artifact_uri experiment_id",
)
tags = _table("tags", "run_uuid key value")
params = _table("params", "run_uuid key value")
metrics = _table("metrics", "run_uuid key value timestamp step", is_nan=sa.Boolean)
latest_metrics = _table("latest_metrics", "run_uuid key value timestamp step", is_nan=sa.Boolean)
logged_models = _table("logged_models", "model_id source_run_id lifecycle_stage artifact_location")
models = _table("registered_models", "name creation_time last_updated_time")
versions = _table(
    "model_versions",
    "name version creation_time last_updated_time current_stage source storage_location run_id "
    "status",
)
version_tags = _table("model_version_tags", "name version key value")
aliases = _table("registered_model_aliases", "name alias version")
