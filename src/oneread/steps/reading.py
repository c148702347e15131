"""Reading the record. Nothing here creates a workspace, or imports MLflow or a task."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from oneread.errors import InputError
from oneread.platform.declaration import GATE, SEARCH
from oneread.platform.disk import explained
from oneread.platform.study_file import StudyFile
from oneread.platform.values import listed
from oneread.platform.words import nearest
from oneread.registry.record import Record
from oneread.reporting import identities as contract
from oneread.reporting import queries, tables, timeline
from oneread.reporting import status as standing
from oneread.reporting.progress import Progress
from oneread.reporting.table import Table
from oneread.steps import notices
from oneread.steps.session import Place, Session, connect, exists, locate

if TYPE_CHECKING:
    import pandas as pd


def identify(
    path: Path, workspace: str | os.PathLike[str] | None
) -> tuple[Path | None, str, Place]:
    """The study's file, if it was named by one, with its name and its workspace."""
    place = locate(workspace, Path.cwd())
    if len(path.parts) == 1 and not path.exists() and exists(place):
        known = _names(place)
        if str(path) in known:
            return None, str(path), place
        if known and path.suffix not in (".yaml", ".yml"):
            raise InputError(f"`{path}` is no file, folder or study. {nearest(str(path), known)}")
    file = StudyFile.read(path)
    return file.document.path, file.settings.name, locate(workspace, file.folder)


def _names(place: Place) -> list[str]:
    with explained(), contextlib.closing(connect(place, Progress())) as registry:
        return registry.journal.studies()


def studies(place: Place) -> Table:
    if not exists(place):
        raise InputError(f"There is no workspace at {place}. Name one with `--workspace`.")
    columns, rows = ["study", "stage", "winner", "runs", "openings", "post_selection"], []
    for name in _names(place):
        with contextlib.closing(Session(name, None, place, Progress())) as session:
            rows.append(status(session).model_dump(include=set(columns)))
    return Table(rows, columns)


def status(session: Session) -> standing.Status:
    record = session.record()
    if record.declared is None:
        return standing.of(record, None, [], None).but(caveats=notices.of(session))
    registry = session.registry
    # A killed search leaves its runs open until the next holder of the study ends them.
    holder = registry.leases.holder(session.name)
    alive = holder and not holder.process.is_dead()
    running = registry.cells.running(record.experiment) if alive else []
    found = standing.of(record, session.history(), running, registry.access.tracking_uri)
    return found.but(caveats=found.caveats + notices.of(session))


def runs(
    session: Session,
    where: str | Sequence[str],
    number: int | None,
    group: str = SEARCH,
    equal: Mapping[str, object] | None = None,
) -> Table:
    record = session.record()
    round_ = None if number is None else tables.round_of(record, number)
    table = tables.runs(record, _group(record, group), round_)
    for column, wanted in (equal or {}).items():
        if wanted is not None:
            allowed = listed(wanted)
            table = Table([row for row in table.rows if row[column] in allowed], table.columns)
    return queries.where(table, listed(where))


def _group(record: Record, name: str) -> str:
    groups = {SEARCH: SEARCH, GATE: GATE} | {n: c.group for n, c in record.comparisons.items()}
    if name not in groups:
        raise InputError(f"There is no comparison `{name}`. {nearest(name, groups)}")
    return groups[name]


def curves(session: Session, chosen: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    points = session.registry.journal.curves(list(chosen["run_id"])) if len(chosen) else []
    frame = pd.DataFrame(points, columns=["run_id", "metric", "step", "value"])
    cells = chosen[["candidate", "seed", "run_id"]]
    return cells.merge(frame.astype({"value": float, "run_id": cells["run_id"].dtype}))


def ranking(session: Session, number: int | None) -> Table:
    from oneread.reporting import certainty

    record = session.record()
    round_ = tables.round_of(record, number)
    table = tables.ranking(record, round_)
    if round_ is None:
        return table
    shares = certainty.win_shares(round_, record.declaration.top)
    rows = [row | {"win_share": shares.get(row["candidate"])} for row in table.rows]
    return Table.of(rows, *tables.RANK_COLUMNS, "win_share")


def identities(session: Session) -> Table:
    given = session.file.settings.identity if session.folder else {}
    return contract.table(session.record(), given)


def ledger(session: Session) -> Table:
    return timeline.table(timeline.entries(session.record(), session.history()))


def comparison(session: Session, name: str) -> Table:
    from oneread.reporting import comparisons

    record = session.record()
    known = {comparison.name: comparison for comparison in record.all_comparisons}
    if name not in known:
        raise InputError(f"There is no comparison `{name}`. Declare it with `oneread compare`.")
    read = partial(session.registry.journal.file, record.experiment)
    return comparisons.table(record, known[name], read)
