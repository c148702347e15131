"""MLflow's own users and passwords, with three roles: reader, writer and admin."""

import base64
import configparser
import contextlib
import logging
import os
import secrets
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from oneread.errors import InputError
from oneread.platform import outages
from oneread.platform.words import some
from oneread.registry.mlflow import permissions
from oneread.registry.mlflow.permissions import WRITERS

if TYPE_CHECKING:
    from oneread.registry.storage import Storage

_log = logging.getLogger(__name__)

WORKSPACE = "default"
Role = Literal["reader", "writer", "admin"]
_RIGHTS = {"reader": {"read"}, "writer": {"read", "write"}, "admin": {"read", "write", "admin"}}


def create_app(storage: "Storage", reset_admin: bool = False) -> Any:
    """MLflow's app behind its basic authentication. It reads its settings when imported."""
    from mlflow.exceptions import MlflowException

    sqlite = storage.engine.name == "sqlite"
    url = storage.url.set(database=str(storage.folder / "users.db")) if sqlite else storage.url
    config = configparser.ConfigParser()
    config["mlflow"] = {
        "default_permission": "READ",
        "database_uri": url.render_as_string(hide_password=False).replace("%", "%%"),
        "admin_username": "admin",
        # Hashing a password costs a tenth of a second, and a search makes thousands of requests.
        "auth_cache_ttl_seconds": "60",
    }
    if password := os.environ.get("ONEREAD_ADMIN_PASSWORD"):
        os.environ["MLFLOW_AUTH_ADMIN_PASSWORD"] = password
    os.environ.setdefault("MLFLOW_FLASK_SERVER_SECRET_KEY", secrets.token_hex(32))
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "auth.ini")).open("w") as file:
            config.write(file)
        os.environ["MLFLOW_AUTH_CONFIG_PATH"] = str(path)
        try:
            from mlflow.server import auth
        except ImportError:
            raise InputError(
                "`--auth` needs the extra `server`: `pip install '.[server]'`."
            ) from None
        try:
            app = auth.create_app()
        except MlflowException as error:
            raise InputError(
                "The first start with authentication creates the user `admin`, and there is no "
                "default password.\nSet ONEREAD_ADMIN_PASSWORD to 12 or more characters."
            ) from error
    with contextlib.suppress(MlflowException):  # it exists from an earlier start
        auth.store.create_role(WRITERS, WORKSPACE, "Runs studies and edits experiments")
    role = auth.store.get_role_by_name(WORKSPACE, WRITERS)
    for kind in {"experiment", "registered_model"} - {p.resource_type for p in role.permissions}:
        auth.store.add_role_permission(role.id, kind, "*", "EDIT")
    if reset_admin:
        _reset_admin(password or "")
    _let_writers_remove_labels()
    _take_any_login_that_can_be_sent()
    permissions.restrict(auth.store)
    if denied := permissions.denied_users(auth.store):
        _log.warning(
            "Warning: %s can read every study, although MLflow's admin screen shows a denial. "
            "Remove the denial there, or the user.",
            some(denied),
        )
    return app


def _reset_admin(password: str) -> None:
    from mlflow.exceptions import MlflowException
    from mlflow.server import auth

    try:
        auth.store.update_user("admin", password=password, is_admin=True)
    except MlflowException as error:
        raise InputError(
            f"`--reset-admin` takes the new password from ONEREAD_ADMIN_PASSWORD. {error.message}"
        ) from None


def credentials(authorization: str) -> tuple[str, str] | None:
    """The name and the password in a request's header."""
    scheme, _, encoded = authorization.partition(" ")
    try:
        name, _, password = base64.b64decode(encoded).decode().partition(":")
    except ValueError:
        return None
    return (name, password) if scheme.lower() == "basic" and name and name.isprintable() else None


def _take_any_login_that_can_be_sent() -> None:
    """MLflow stores any name and password, but some of its routes read a login only as ASCII.
    And no client can send a name that has a colon."""
    from mlflow.server import auth

    from oneread.registry.mlflow.serving import refusal

    create = auth.store.create_user

    def create_user(name: str, *more: Any, **options: Any) -> Any:
        if not (isinstance(name, str) and name.isprintable()) or ":" in name:
            raise refusal("A user's name cannot have a colon or a control character.")
        return create(name, *more, **options)

    def read_login(request: Any, request_path: str) -> tuple[str, str] | None:
        return credentials(request.headers.get("authorization", ""))

    auth.store.create_user = create_user  # type: ignore[method-assign, assignment]
    auth._basic_auth_credentials = read_login


def _let_writers_remove_labels() -> None:
    """MLflow asks for the right to delete a model before it removes an alias or a version's tag.
    Here whoever may set one may remove it, and the guards keep oneread's own."""
    from mlflow.server import auth

    removals = ("/mlflow/registered-models/alias", "/mlflow/model-versions/delete-tag")
    for path, method in auth.BEFORE_REQUEST_VALIDATORS:
        if method == "DELETE" and path.endswith(removals):
            may_update = auth._validate_can_update_registered_model_or_prompt
            auth.BEFORE_REQUEST_VALIDATORS[path, method] = may_update


def rights(name: str, password: str) -> set[str]:
    """Empty if the login is wrong."""
    from mlflow.exceptions import MlflowException

    try:
        return _rights(name, password)
    except MlflowException as error:
        if error.error_code != "TEMPORARILY_UNAVAILABLE":
            raise
        # Without the detail, since nobody is logged in yet.
        raise outages.unreachable(
            "The workspace's database is not answering: no login can be checked",
            "Check the server's log",
        ) from None


def _rights(name: str, password: str) -> set[str]:
    from mlflow.server import auth

    user = auth._authenticate_cached(name, password)
    return set() if user is None else _RIGHTS[_role(user)]


def role_of(name: str) -> Role | None:
    """None if there is no such user."""
    from mlflow.server import auth

    return _role(auth.store.get_user(name)) if auth.store.has_user(name) else None


def _role(user: Any) -> Role:
    from mlflow.server import auth

    if user.is_admin:
        return "admin"
    return "writer" if permissions.is_writer(auth.store, user.id) else "reader"


def put_user(name: str, role: str | None, password: str | None) -> None:
    """Create a user, or change one's role or password. What is None stays as it is."""
    from mlflow.exceptions import MlflowException
    from mlflow.server import auth

    store = auth.store
    try:
        if not store.has_user(name):
            if password is None:
                raise InputError(f"There is no user `{name}`. Give a password to create one.")
            store.create_user(name, password)
        elif password is not None:
            store.update_user(name, password=password)
            auth._invalidate_user_auth_cache(name)
    except MlflowException as error:
        raise InputError(error.message) from None
    user, writers = store.get_user(name), store.get_role_by_name(WORKSPACE, WRITERS)
    writes = permissions.is_writer(store, user.id)
    if role is not None and writes != (role == WRITERS):
        change = store.unassign_role_from_user if writes else store.assign_role_to_user
        change(user.id, writers.id)
