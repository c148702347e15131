"""The verbs that act on a workspace, and need no study."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from oneread.errors import InputError
from oneread.protocol.papers import refuse_undeclared
from oneread.registry.mlflow import addresses
from oneread.reporting.render.progress import Progress
from oneread.reporting.table import Table
from oneread.steps import reading
from oneread.steps.target import sealing, unsealing
from oneread.steps.workspace.session import Place, Session, exists, locate

if TYPE_CHECKING:
    from oneread.steps.papers.session import PaperSession


def studies(workspace: str | None) -> Table:
    return reading.studies(locate(workspace, Path.cwd()))


def seal(
    workspace: str | None,
    name: str,
    files: Sequence[str],
    prior_reads: Sequence[str],
    openers: Sequence[str],
    move: bool = False,
    card: Path | None = None,
) -> tuple[Place, sealing.Sealing]:
    """Seal a target without parsing it."""
    place = locate(workspace, Path.cwd())
    with contextlib.closing(Session("", None, place, Progress())) as session:
        return place, sealing.seal_named(session, name, files, prior_reads, openers, move, card)


def unseal(
    workspace: str | None, name: str, out: Path | None, reason: str | None
) -> unsealing.Unsealing:
    place = locate(workspace, Path.cwd())
    with contextlib.closing(Session("", None, place, Progress())) as session:
        return unsealing.unseal(session, name, out, reason)


def serve(
    workspace: str | Path | None,
    host: str,
    port: int,
    on_ready: Callable[[str], None],
    database: str | None = None,
    bucket: str | None = None,
    authenticate: bool = False,
    hostnames: Sequence[str] = (),
    reset_admin: bool = False,
) -> None:
    from oneread.steps.watching import LivePages
    from oneread.tracking_server import app

    if isinstance(place := locate(workspace, Path.cwd()), str):
        raise InputError(
            f"{place} is a server already. Name the folder to serve with `--workspace`."
        )
    app.serve(
        place,
        host,
        port,
        on_ready,
        LivePages,
        database,
        bucket,
        authenticate,
        hostnames,
        reset_admin,
    )


def put_user(
    workspace: str | None,
    name: str,
    role: Literal["reader", "writer"] | None,
    password: Callable[[], str | None],
) -> str:
    """Return the user's role. Without `role` a user keeps theirs, and a new one is a reader.
    `password` is asked for only once the workspace is known to be a server."""
    from oneread.tracking_server.client import Server
    from oneread.tracking_server.users import Users

    if not isinstance(url := locate(workspace, Path.cwd()), str):
        raise InputError("Only a server has users. Set ONEREAD_WORKSPACE to its URL.")
    server = Server(url, Progress().say)
    held: str | None = server.call(Users.role, name)  # first, as an admin may change their password
    server.call(Users.put, name, role, password())
    return "admin" if held == "admin" else role or held or "reader"


def ui_paths(session: Session) -> list[str]:
    """Below the server's address: the study's page, and then its candidates in MLflow's UI."""
    state = session.state()
    if not exists(session.place):
        state.require_declared()
    in_mlflow = [addresses.candidates(state.experiment)] if state.declared else []
    return [addresses.study(state.study), *in_mlflow]


def paper_ui_paths(paper: "PaperSession") -> list[str]:
    if not paper.record().members:
        raise refuse_undeclared(paper.name)
    return [addresses.study(paper.name)]


def is_paper(path: Path, workspace: str | None) -> bool:
    return reading.is_paper(path, workspace)
