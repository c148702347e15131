"""MLflow's own users and passwords, with three roles: reader, writer and admin."""

import configparser
import contextlib
import os
import secrets
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oneread.errors import InputError
from oneread.platform import outages

if TYPE_CHECKING:
    from oneread.registry.storage import Storage

WRITERS = "writer"
"""An MLflow role, so that its admin pages can assign it too."""
WORKSPACE = "default"


def create_app(storage: "Storage") -> Any:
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
                "default password.\nSet ONEREAD_ADMIN_PASSWORD to 12 or more ASCII characters."
            ) from error
    with contextlib.suppress(MlflowException):  # it exists from an earlier start
        auth.store.create_role(WRITERS, WORKSPACE, "Runs studies and edits experiments")
    role = auth.store.get_role_by_name(WORKSPACE, WRITERS)
    for kind in {"experiment", "registered_model"} - {p.resource_type for p in role.permissions}:
        auth.store.add_role_permission(role.id, kind, "*", "EDIT")
    _let_writers_remove_labels()
    return app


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
    if user is None:
        return set()
    if user.is_admin:
        return {"read", "write", "admin"}
    roles = {role.name for role in auth.store.list_user_roles(user.id)}
    return {"read", "write"} if WRITERS in roles else {"read"}


def put_user(name: str, role: str, password: str | None) -> None:
    """Create a user, or change one's role or password."""
    from mlflow.exceptions import MlflowException
    from mlflow.server import auth

    store = auth.store
    if password is not None and not (name + password).isascii():
        raise InputError("MLflow's login takes only ASCII names and passwords.")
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
    writes = any(held.id == writers.id for held in store.list_user_roles(user.id))
    if writes != (role == WRITERS):
        change = store.unassign_role_from_user if writes else store.assign_role_to_user
        change(user.id, writers.id)
