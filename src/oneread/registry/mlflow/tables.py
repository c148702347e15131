"""Those of MLflow's tables that the registry reads and writes.

They are described here, not imported from MLflow, so that reading the ledger stays quick.
"""

import sqlalchemy as sa

from oneread.registry.ledger.schema import table

experiments = table(
    "experiments",
    "experiment_id name artifact_location lifecycle_stage creation_time last_update_time",
)
experiment_tags = table("experiment_tags", "experiment_id key value")
runs = table(
    "runs",
    "run_uuid name source_type source_name entry_point_name source_version user_id status "
    "start_time end_time deleted_time lifecycle_stage artifact_uri experiment_id",
)
tags = table("tags", "run_uuid key value")
params = table("params", "run_uuid key value")
metrics = table("metrics", "run_uuid key value timestamp step", is_nan=sa.Boolean)
latest_metrics = table("latest_metrics", "run_uuid key value timestamp step", is_nan=sa.Boolean)
logged_models = table("logged_models", "model_id source_run_id lifecycle_stage artifact_location")
models = table("registered_models", "name creation_time last_updated_time description")
model_tags = table("registered_model_tags", "name key value")
versions = table(
    "model_versions",
    "name version creation_time last_updated_time current_stage source storage_location run_id "
    "status description",
)
version_tags = table("model_version_tags", "name version key value")
aliases = table("registered_model_aliases", "name alias version")
