"""Pointing MLflow's server at a guarded workspace."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oneread.errors import OnereadError
from oneread.registry.mlflow import names

if TYPE_CHECKING:
    from oneread.registry.storage import Storage


def attach(storage: "Storage", hostnames: Sequence[str] = ()) -> None:
    """MLflow keeps its stores in globals, so a process can do this once."""
    _configure(storage, hostnames)
    warnings.filterwarnings("ignore", "starlette.middleware.wsgi is deprecated")  # MLflow's import
    from mlflow.server import handlers

    from oneread.registry.mlflow import artifacts, serving, stores

    serving.served.append(storage)
    if not (
        isinstance(handlers._get_tracking_store(), stores.TrackingStore)
        and isinstance(handlers._get_model_registry_store(), stores.ModelStore)
        and isinstance(handlers._get_artifact_repo_mlflow_artifacts(), artifacts.GuardedArtifacts)
    ):
        raise OnereadError(
            "MLflow did not load oneread's guard, so nothing starts. Reinstall both."
        )


def open_app() -> Any:
    """MLflow's app, without logins."""
    from mlflow.server.fastapi_app import app

    return app


def index_page() -> str:
    """The one HTML page of MLflow's UI."""
    return Path(wsgi_app().static_folder, "index.html").read_text("utf-8")


def wsgi_app() -> Any:
    """MLflow's REST routes alone, which start faster."""
    from mlflow.server import app

    return app


def _configure(storage: "Storage", hostnames: Sequence[str]) -> None:
    access = storage.access
    os.environ.update(
        _MLFLOW_SERVER_FILE_STORE=access.tracking_uri,
        _MLFLOW_SERVER_REGISTRY_STORE=access.tracking_uri,
        _MLFLOW_SERVER_ARTIFACT_ROOT=f"{names.ARTIFACTS}/",
        _MLFLOW_SERVER_ARTIFACT_DESTINATION=access.artifact_uri,
        _MLFLOW_SERVER_SERVE_ARTIFACTS="true",
        _MLFLOW_SGI_NAME="uvicorn",
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        MLFLOW_ENABLE_AI_GATEWAY="false",
        MLFLOW_ENABLE_WORKSPACES="false",
    )
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
    if hostnames := [name for given in hostnames for name in given.replace(",", " ").split()]:
        hosts = [*hostnames, "localhost", "127.0.0.1"]
        os.environ["MLFLOW_SERVER_ALLOWED_HOSTS"] = ",".join(f"{h},{h}:*" for h in hosts)
        origins = (
            f"{s}://{h}{p}" for h in hostnames for s in ("http", "https") for p in ("", ":*")
        )
        os.environ["MLFLOW_SERVER_CORS_ALLOWED_ORIGINS"] = ",".join(origins)
