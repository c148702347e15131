"""The server: MLflow's app on a guarded workspace, in one process."""

import ipaddress
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import uvicorn

from oneread.errors import InputError
from oneread.registry import plugins
from oneread.registry.api.registry import PARTS
from oneread.registry.mlflow import logins, server
from oneread.registry.storage import Storage
from oneread.tracking_server import pages, routes
from oneread.tracking_server.request_guard import RequestGuard
from oneread.tracking_server.users import Users


def serve(
    folder: Path,
    host: str,
    port: int,
    on_ready: Callable[[str], None],
    make_pages: Callable[[Storage], pages.Pages],
    database: str | None = None,
    bucket: str | None = None,
    authenticate: bool = False,
    hostnames: Sequence[str] = (),
    reset_admin: bool = False,
) -> None:
    """Serve until interrupted. `on_ready` is given the URL."""
    if not authenticate and not _is_loopback(host):
        raise InputError(
            f"{host} is not a loopback address, and without authentication anyone who reaches it "
            "could open a target.\nAdd `--auth`, or leave out `--host`."
        )
    if reset_admin and not authenticate:
        raise InputError("Only a server with logins has an admin to reset. Add `--auth`.")
    with _bind(host, port) as listener:
        port = listener.getsockname()[1]
        storage = _open(folder, database, bucket)
        app = create_app(storage, authenticate, hostnames, make_pages(storage), reset_admin)
        shown = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        # MLflow's start-up hooks only tend its assistant and jobs, partly through Docker.
        config = uvicorn.Config(
            app, lifespan="off", log_level="warning", timeout_graceful_shutdown=5
        )
        listener.listen(config.backlog)
        on_ready(f"http://{shown}:{port}")
        uvicorn.Server(config).run([listener])


def create_app(
    storage: Storage,
    authenticate: bool,
    hostnames: Sequence[str] = (),
    shown: pages.Pages | None = None,
    reset_admin: bool = False,
) -> Any:
    plugins.require_installed()
    server.attach(storage, hostnames)
    parts = [part(storage) for part in PARTS.values()]
    if authenticate:
        parts.append(Users(storage))
    app = logins.create_app(storage, reset_admin) if authenticate else server.open_app()
    endpoints = routes.table(parts)
    own = [*routes.as_routes(endpoints), routes.readiness(storage)]
    app.router.routes[:0] = own + (pages.as_routes(shown) if shown else [])
    return RequestGuard(app, {path: e.right for path, e in endpoints.items()}, authenticate)


def _open(folder: Path, database: str | None, bucket: str | None) -> Storage:
    if database and not database.startswith(("postgresql://", "postgres://")):
        raise InputError("The database must be a postgresql:// URL. Leave it out for SQLite.")
    if bucket and not bucket.startswith("s3://"):
        raise InputError("The artifacts must be an s3:// URI. Leave it out to keep them as files.")
    try:
        return Storage(folder, database, bucket)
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
