"""`clean`: freeing the space that no result, lock or release needs."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from oneread.errors import Refused
from oneread.platform import temporary
from oneread.platform.disk import size_of
from oneread.platform.removal import not_removed, remove_tree
from oneread.platform.values import Value
from oneread.protocol import events
from oneread.protocol.declaration import Cell
from oneread.protocol.state import State
from oneread.runtime.jobs import ATTEMPT, ATTEMPT_LOCK, FINISHED, cell_folder
from oneread.steps.workspace.session import Session, exists

_ABANDONED = "temporary folders of commands that were killed"
_UNNEEDED = "working files of cells that are finished, or no longer declared"
_FAILED = "working files of attempts that failed or were killed"
_CACHES = "caches, which tasks build again"
_REPLACED = "checkpoints of runs that an amendment replaced"
_RESUMABLE = "working files from which interrupted cells go on"
_BUSY_CACHES = "caches, as another study is running"
_RETAINED = f"{_REPLACED}, as the study has `retain: all`"


class Cleaned(Value):
    dry_run: bool
    bytes: int
    """Freed in all, or to be freed."""
    freed: dict[str, int]
    """Bytes by what they were."""
    kept: dict[str, int]
    """The same for what a user might have expected to go."""


def clean_all(sessions: Sequence[Session], dry_run: bool) -> Cleaned:
    """For a paper's members, which share their caches."""
    freed, kept, counted = Counter[str](), Counter[str](), set[Path]()
    for session in sessions:
        cleaned = clean(session, dry_run, counted)
        freed.update(cleaned.freed)
        kept.update(cleaned.kept)
    return Cleaned(dry_run=dry_run, bytes=freed.total(), freed=freed, kept=kept)


def clean(session: Session, dry_run: bool, counted: set[Path] | None = None) -> Cleaned:
    """Local files go first and without the study's lease, as taking that needs room on the disk.
    `counted` has the paths that another member has dealt with, and gets this one's."""
    running = _running_studies(session)
    if session.name in running:
        raise Refused(
            f"Nothing was removed, as `{session.name}` is running.\nWait for it, or stop it."
        )
    state, freed, kept = session.state(), dict[str, int](), dict[str, int]()
    local = [(_ABANDONED, folder) for folder in temporary.abandoned()]
    if state.declared:
        failed = session.registry.cells.failures(state.experiment).keys()
        local += _of_cells(session.local, state, set(failed))
        local += [(_BUSY_CACHES if running else _CACHES, p) for p in session.local.glob("cache/*")]
    if counted is not None:
        local = [(what, path) for what, path in local if path not in counted]
        counted.update(path for _, path in local)
    for what, path in local:
        is_kept, size = what in (_RESUMABLE, _BUSY_CACHES), size_of(path)
        if not (is_kept or dry_run):
            _remove(what, path, session)
            size -= size_of(path)
        totals = kept if is_kept else freed
        totals[what] = totals.get(what, 0) + size
    if state.declared and (size := session.registry.files.replaced(session.name)):
        if not (session.folder and session.file.settings.retain == "finalists"):
            kept[_RETAINED] = size
        else:
            freed[_REPLACED] = size
            if not dry_run:
                with session.holding("clean") as lease:
                    session.registry.files.prune_replaced(lease)
    return Cleaned(
        dry_run=dry_run,
        bytes=sum(freed.values()),
        freed={what: size for what, size in freed.items() if size},
        kept={what: size for what, size in kept.items() if size},
    )


def _running_studies(session: Session) -> list[str]:
    if not exists(session.place):
        return []
    names = {session.name, *session.registry.ledger.studies()}
    holders = {name: session.registry.leases.holder(name) for name in names}
    return [name for name, holder in holders.items() if holder and not holder.process.is_dead()]


def _remove(what: str, path: Path, session: Session) -> None:
    if what == _ABANDONED:
        temporary.discard(path)
    elif not remove_tree(path):
        session.progress.say(f"Warning: {not_removed(path)}")


def _of_cells(local: Path, state: State, failed: set[str]) -> Iterator[tuple[str, Path]]:
    """Each folder of this study's cells, or its parts, with what it is."""
    present = {folder.name for folder in cell_folder(local, "").glob("*")}
    for cell in _every_cell(state) if present else []:
        if (run_id := state.run_id(*cell.key)) not in present:
            continue
        folder = cell_folder(local, run_id)
        # A cluster's worker can outlive its search, and still be at this cell.
        with contextlib.suppress(Timeout), FileLock(folder / ATTEMPT_LOCK, timeout=0):
            if cell.key in state.results or state.candidate_of(cell) is None:
                yield _UNNEEDED, folder
            elif any(folder.glob(f"{FINISHED}*")):  # it is trained, and waits to be handed in
                yield _RESUMABLE, folder
            else:
                yield from ((_FAILED, p) for p in [*folder.glob(f"{ATTEMPT}*"), folder / "files"])
                what = _FAILED if run_id in failed else _RESUMABLE
                yield from ((what, folder / name) for name in ("scratch", "logged"))


def _every_cell(state: State) -> Iterator[Cell]:
    """All that any of the study's declarations could have trained."""
    declared = [e.event.declaration for e in state.entries if isinstance(e.event, events.Declared)]
    compared = [e.event.comparison for e in state.entries if isinstance(e.event, events.Compared)]
    compared += [declaration.gate for declaration in declared if declaration.gate]
    most = max((comparison.seeds for comparison in compared), default=0)
    seeds = {seed for d in declared for seed in d.seeds.numbers(max(d.seeds.max, most))}
    yield from (trial.cell for trial in state.all_trials.values())
    for group, name, inputs in state.configs:
        yield from (Cell(group=group, candidate=name, seed=seed, inputs=inputs) for seed in seeds)
