"""Reading a study. Nothing here creates a workspace, or imports MLflow or a task."""

import contextlib
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from oneread.errors import InputError, OnereadError
from oneread.platform import study_file
from oneread.platform.disk import explained
from oneread.platform.paper_file import PaperFile
from oneread.platform.study_file import StudyFile
from oneread.platform.words import nearest
from oneread.protocol.events import Frozen
from oneread.reporting.render.progress import Progress
from oneread.reporting.table import Table
from oneread.reporting.views import attachments, failures, status
from oneread.reporting.views.study import Activity, StudyView
from oneread.steps import logs, notices, obstacles
from oneread.steps.workspace.session import Place, Session, connect, exists, locate

if TYPE_CHECKING:
    import pandas as pd


def identify(
    path: Path, workspace: str | os.PathLike[str] | None
) -> tuple[Path | None, str, Place]:
    """The file of a study or a paper, if it was named by one, with its name and its workspace."""
    place = locate(workspace, Path.cwd())
    if _may_be_a_name(path, place):
        known = _names(place)
        if str(path) in known or is_paper(path, workspace):
            return None, str(path), place
        if known and path.suffix not in (".yaml", ".yml"):
            raise InputError(f"`{path}` is no file, folder or study. {nearest(str(path), known)}")
    document = study_file.read_document(path)
    is_one_study = not study_file.is_paper(document)
    name = StudyFile.read(path).settings.name if is_one_study else PaperFile.of(document).name
    return document.path, name, locate(workspace, document.path.parent)


def is_paper(path: Path, workspace: str | os.PathLike[str] | None) -> bool:
    """False also for what cannot be read, so that opening it as a study says why."""
    try:
        if _may_be_a_name(path, place := locate(workspace, Path.cwd())):
            with explained(), contextlib.closing(connect(place, Progress())) as registry:
                return str(path) in registry.papers.names()
        return study_file.is_paper(study_file.read_document(path))
    except (OnereadError, OSError):
        return False


def _may_be_a_name(path: Path, place: Place) -> bool:
    return len(path.parts) == 1 and not path.exists() and exists(place)


def _names(place: Place) -> list[str]:
    with explained(), contextlib.closing(connect(place, Progress())) as registry:
        return registry.ledger.studies()


def studies(place: Place) -> Table:
    if not exists(place):
        raise InputError(f"There is no workspace at {place}. Name one with `--workspace`.")
    columns, rows = ["study", "stage", "winner", "runs", "openings", "post_selection"], []
    for name in _names(place):
        with contextlib.closing(Session(name, None, place, Progress())) as session:
            rows.append(view(session).status.model_dump(include=set(columns)))
    return Table(rows, columns)


def view(session: Session, with_notices: bool = True, with_obstacles: bool = True) -> StudyView:
    state, past = session.state(), session.history()
    running, failed, uri, activity = [], [], None, None
    if state.declared:
        registry = session.registry
        uri = registry.access.tracking_uri
        # A killed search leaves its runs open until the next holder of the study ends them.
        holder = registry.leases.holder(session.name)
        if holder and not holder.process.is_dead():
            running = registry.cells.running(state.experiment)
            activity = Activity(holder.doing, holder.started)
        failed = failures.standing(state, registry.cells.failures(state.experiment))
    session.catch_up_receipt()
    looks_at_folder = with_obstacles and session.folder and not activity
    folder = obstacles.StudyFolder(session) if looks_at_folder else None
    doing = activity.command if activity else None
    found = status.of(state, past, partial(read_file, session), running, uri, failed, folder, doing)
    noticed = notices.of(session) if with_notices else []
    return StudyView(
        state=state,
        past=past,
        status=found.replace(caveats=found.caveats + noticed),
        identity=session.file.settings.identity if session.folder else {},
        read=partial(read_file, session),
        notices=noticed,
        activity=activity,
        curves=lambda run_ids: session.registry.ledger.curves(run_ids),
        output=partial(logs.last_output, session),
    )


def read_file(session: Session, run: Frozen, name: str) -> bytes:
    ledger, experiment = session.registry.ledger, session.state().experiment
    attachments.require_small(run, ledger.size(experiment, run.run_id, name))
    return ledger.file(experiment, run, name)


def curves(session: Session, chosen: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    points = session.registry.ledger.curves(list(chosen["run_id"])) if len(chosen) else []
    frame = pd.DataFrame(points, columns=["run_id", "metric", "step", "value"])
    cells = chosen[["candidate", "seed", "run_id"]]
    return cells.merge(frame.astype({"value": float, "run_id": cells["run_id"].dtype}))
