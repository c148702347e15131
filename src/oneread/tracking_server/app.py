"""The server: MLflow's app on a guarded workspace, in one process."""

import ipaddress
import os
import socket
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import uvicorn

from oneread.errors import InputError, OnereadError
from oneread.registry import names, plugins
from oneread.registry.part import Part
from oneread.registry.registry import PARTS
from oneread.registry.storage import Storage


def serve(
    folder: Path,
    host: str,
    port: int,
    on_ready: Callable[[str], None],
    database: str | None = None,
    bucket: str | None = None,
    authenticate: bool = False,
    hostnames: Sequence[str] = (),
) -> None:
    """Serve until interrupted. `on_ready` is given the URL."""
    if not authenticate and not _is_loopback(host):
        raise InputError(
            f"{host} is not a loopback address, and without authentication anyone who reaches it "
            "could open a target.\nAdd `--auth`, or leave out `--host`."
        )
    with _bind(host, port) as listener:
        port = listener.getsockname()[1]
        app = create_app(_open(folder, database, bucket), authenticate, hostnames)
        shown = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        # MLflow's start-up hooks only tend its assistant and jobs, partly through Docker.
        config = uvicorn.Config(
            app, lifespan="off", log_level="warning", timeout_graceful_shutdown=5
        )
        listener.listen(config.backlog)
        on_ready(f"http://{shown}:{port}")
        uvicorn.Server(config).run([listener])


def create_app(storage: Storage, authenticate: bool, hostnames: Sequence[str] = ()) -> Any:
    """MLflow keeps its stores in globals, so a process can do this once."""
    plugins.require_installed()
    _configure(storage, hostnames)
    warnings.filterwarnings("ignore", "starlette.middleware.wsgi is deprecated")  # MLflow's import
    from mlflow.server import handlers

    from oneread.registry.plugins import artifacts, locate, stores
    from oneread.tracking_server import auth, door, routes, users

    locate.served.append(storage)
    if not (
        isinstance(handlers._get_tracking_store(), stores.TrackingStore)
        and isinstance(handlers._get_model_registry_store(), stores.ModelStore)
        and isinstance(handlers._get_artifact_repo_mlflow_artifacts(), artifacts.GuardedArtifacts)
    ):
        raise OnereadError(
            "MLflow did not load oneread's guard, so nothing starts. Reinstall both."
        )
    parts: dict[str, Part] = {name: part(storage) for name, part in PARTS.items()}
    if authenticate:
        app = auth.create_app(storage)
        parts["users"] = users.Users(storage)
    else:
        from mlflow.server.fastapi_app import app
    endpoints = routes.table(parts)
    app.router.routes[:0] = routes.as_routes(endpoints)
    return door.Door(app, {path: e.right for path, e in endpoints.items()}, authenticate)


def _configure(storage: Storage, hostnames: Sequence[str]) -> None:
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
    if hostnames:
        hosts = [*hostnames, "localhost", "127.0.0.1"]
        os.environ["MLFLOW_SERVER_ALLOWED_HOSTS"] = ",".join(f"{h},{h}:*" for h in hosts)
        origins = (
            f"{s}://{h}{p}" for h in hostnames for s in ("http", "https") for p in ("", ":*")
        )
        os.environ["MLFLOW_SERVER_CORS_ALLOWED_ORIGINS"] = ",".join(origins)


def _open(folder: Path, database: str | None, bucket: str | None) -> Storage:
    if database and not database.startswith(("postgresql://", "postgres://")):
        raise InputError("The database must be a postgresql:// URL. Leave it out for SQLite.")
    if bucket and not bucket.startswith("s3://"):
        raise InputError("The artifacts must be an s3:// URI. Leave it out to keep them as files.")
    url = database and sa.make_url(database).set(drivername="postgresql").render_as_string(False)
    try:
        return Storage(folder, url, bucket)
    except ModuleNotFoundError as error:
        raise InputError(f"This needs {error.name}: `pip install '.[server]'`.") from None


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _bind(host: str, port: int) -> socket.socket:
    """Bound at once, so that a taken port is reported before the slow start."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        listener.close()
        raise InputError(
            f"Cannot listen on {host}:{port}: {error}. Choose another `--port`."
        ) from None
    return listener
