"""Commands that start MLflow's UI or the team server, and manage its users."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from oneread.cli import output
from oneread.cli.options import StudyPath, Workspace, open_study
from oneread.errors import InputError

Port = Annotated[int, Option(help="0 picks a free one.")]


def ui(study: StudyPath = ".", port: Port = 5000, workspace: Workspace = None) -> None:
    """Open MLflow's UI on a study's candidates."""
    from oneread.registry import preset_view
    from oneread.steps.session import exists

    with open_study(study, workspace).session() as session:
        record, place = session.record(), session.place
    if not exists(place):
        record.require_declared()
    view = preset_view.path(record.experiment) if record.declared else "/"
    if isinstance(place, str):
        return output.show(place + view)
    from oneread.tracking_server.app import serve

    def ready(url: str) -> None:
        output.show(url + view)
        output.note("Next: open that link. Ctrl-C stops the server.")

    return serve(place, "127.0.0.1", port, ready)


def serve(
    port: Port = 5000,
    host: Annotated[str, Option(help="Any but loopback needs --auth.")] = "127.0.0.1",
    auth: Annotated[bool, Option("--auth", help="Ask every client to log in.")] = False,
    hostname: Annotated[
        list[str] | None,
        Option(envvar="ONEREAD_HOSTNAMES", help="A name that clients reach it by."),
    ] = None,
    database: Annotated[
        str | None, Option(envvar="ONEREAD_DATABASE", help="A postgresql:// URL. Default: SQLite.")
    ] = None,
    artifacts: Annotated[
        str | None, Option(envvar="ONEREAD_ARTIFACTS", help="An s3:// URI. Default: files.")
    ] = None,
    workspace: Annotated[
        str | None, Option(help="The folder, which holds the vault. Default: .oneread here.")
    ] = None,
) -> None:
    """Serve a workspace to a team: MLflow's server, with oneread's guards and routes."""
    from oneread.steps.session import locate
    from oneread.tracking_server import app

    if isinstance(place := locate(workspace, Path.cwd()), str):
        raise InputError(
            f"{place} is a server already. Name the folder to serve with `--workspace`."
        )

    def ready(url: str) -> None:
        output.show(url)
        output.note(
            f"Next: on each client, `export ONEREAD_WORKSPACE={url}`. Ctrl-C stops the server."
        )

    app.serve(place, host, port, ready, database, artifacts, auth, hostname or ())


def user(
    name: Annotated[str, Argument()],
    role: Annotated[Literal["reader", "writer"], Option()] = "reader",
    keep_password: Annotated[bool, Option("--keep-password", help="Only change the role.")] = False,
    workspace: Workspace = None,
) -> None:
    """Add a user to a server, or change one. Needs its admin's login."""
    from oneread.steps.session import locate
    from oneread.tracking_server.client import Server
    from oneread.tracking_server.users import Users

    if not isinstance(url := locate(workspace, Path.cwd()), str):
        raise InputError("Only a server has users. Set ONEREAD_WORKSPACE to its URL.")
    password = None
    if not keep_password:
        password = os.environ.get("ONEREAD_NEW_PASSWORD") or typer.prompt(
            f"Password for {name}", hide_input=True, confirmation_prompt=True
        )
    Server(url, output.note).call("users", Users.put, name, role, password)
    output.show(f"{name} is a {role}.")
    output.note("Next: they set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.")
