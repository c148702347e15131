"""MLflow's entry points for the `oneread+` schemes.

MLflow loads this module while it is itself being imported, and only warns if that fails. So
nothing here imports MLflow until it is called.
"""

from functools import cache
from typing import Any


def tracking_store(store_uri: str, artifact_uri: str | None = None) -> Any:
    from oneread.registry import locate
    from oneread.registry.mlflow import stores

    # Only a server passes `artifact_uri`, and a stock one would serve the files unguarded.
    return stores.TrackingStore(locate.by_database(store_uri, by_server=artifact_uri is not None))


def model_store(store_uri: str) -> Any:
    from oneread.registry import locate
    from oneread.registry.api.stages import Stages
    from oneread.registry.mlflow import stores

    storage = locate.by_database(store_uri)
    return stores.ModelStore(storage, Stages(storage).lock)


def artifact_repository(
    artifact_uri: str, tracking_uri: str | None = None, registry_uri: str | None = None
) -> Any:
    from oneread.registry import locate
    from oneread.registry.mlflow.artifacts import GuardedArtifacts

    storage, location = locate.by_artifacts(artifact_uri)
    return GuardedArtifacts(storage, location, artifact_uri, tracking_uri, registry_uri)


@cache
def require_installed() -> None:
    """Stop unless MLflow will find the guards. Like MLflow, this looks once in a process."""
    from importlib.metadata import entry_points

    from oneread.errors import OnereadError

    installed = entry_points()  # each call reads every installed package
    for group, name, factory in [
        ("mlflow.tracking_store", "oneread+sqlite", "tracking_store"),
        ("mlflow.model_registry_store", "oneread+sqlite", "model_store"),
        ("mlflow.artifact_repository", "oneread+artifacts", "artifact_repository"),
    ]:
        found = {point.value for point in installed.select(group=group, name=name)}
        if found != {f"oneread.registry.plugins:{factory}"}:
            raise OnereadError(
                f"oneread's guard is not registered with MLflow ({group}), so nothing starts.\n"
                "Install oneread with pip; putting its source on PYTHONPATH is not enough."
            )
