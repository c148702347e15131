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
    """Serve the live page of a study or a paper, and MLflow's UI."""
    from oneread.verbs import workspaces

    opened = open_study(study, workspace)
    with opened.session() as session:
        paths = workspaces.ui_paths(session)
    show_pages(opened.workspace, paths, port)


def show_pages(workspace: Path | str, paths: list[str], port: int) -> None:
    """Print the pages' links, and serve them unless a server already does."""
    from oneread.verbs import workspaces

    if isinstance(workspace, str):
        return output.show("\n".join(workspace + path for path in paths))

    def ready(url: str) -> None:
        output.show("\n".join(url + path for path in paths))
        output.note("Next: open the first link. Ctrl-C stops the server.")

    return workspaces.serve(workspace, "127.0.0.1", port, ready)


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
    reset_admin: Annotated[
        bool,
        Option(
            "--reset-admin",
            envvar="ONEREAD_RESET_ADMIN",
            help="Give the user admin the password in $ONEREAD_ADMIN_PASSWORD.",
        ),
    ] = False,
) -> None:
    """Serve a workspace to a team: MLflow's server, with oneread's guards and routes."""
    from oneread.verbs import workspaces

    def ready(url: str) -> None:
        output.show(url)
        output.note(
            f"Next: on each client, `export ONEREAD_WORKSPACE={url}`. The studies' pages are at "
            f"{url}/studies. Ctrl-C stops the server."
        )

    workspaces.serve(
        workspace, host, port, ready, database, artifacts, auth, hostname or (), reset_admin
    )


def user(
    name: Annotated[str, Argument()],
    role: Annotated[
        Literal["reader", "writer"] | None, Option(help="Default: unchanged; reader if new.")
    ] = None,
    keep_password: Annotated[bool, Option("--keep-password", help="Only change the role.")] = False,
    workspace: Workspace = None,
) -> None:
    """Add a user to a server, or change one. Needs its admin's login."""
    from oneread.verbs import workspaces

    if keep_password and role is None:
        raise InputError("`--keep-password` changes only the role. Give that with `--role`.")

    def password() -> str | None:
        if keep_password:
            return None
        return os.environ.get("ONEREAD_NEW_PASSWORD") or str(
            typer.prompt(f"Password for {name}", hide_input=True, confirmation_prompt=True)
        )

    held = workspaces.put_user(workspace, name, role, password)
    output.show(f"{name} is {'an' if held == 'admin' else 'a'} {held}.")
    output.note("Next: they set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.")
