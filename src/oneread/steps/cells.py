"""Training cells and handing their results to the registry."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from oneread.errors import TaskError, Unreachable
from oneread.platform import digests
from oneread.platform.identity import Revision
from oneread.platform.removal import not_removed, remove_tree
from oneread.protocol.declaration import GATE, SEARCH, Cell
from oneread.protocol.outcome import Outcome
from oneread.protocol.state import State, arm_of
from oneread.registry.api.leases import Lease
from oneread.runtime.crash import cause_of
from oneread.runtime.jobs import Train, cell_folder
from oneread.runtime.pool import Executor, Pool
from oneread.runtime.runner import Setup
from oneread.search import coordinator
from oneread.search.sampler import Trials
from oneread.steps.workspace.run_store import WorkspaceStore
from oneread.steps.workspace.session import Session

_MOST_WARNINGS = 20


@contextlib.contextmanager
def executor(
    setup: Setup, pool: Pool, scheduler: str | None, session: Session
) -> Iterator[Executor]:
    """The local pool, or the workers of a Dask scheduler."""
    if scheduler is None:
        yield pool
        return
    from oneread.runtime.cluster import Cluster

    embedded = isinstance(session.place, Path)
    with Cluster(scheduler, setup, embedded, session.progress.say) as cluster:
        yield cluster


def trials_of(state: State, group: str = SEARCH) -> Trials:
    """An Optuna study with a trial for each accepted result of a group."""
    declaration = state.declaration
    names = [name for arm_group, name, _ in state.arms if arm_group == group]
    rows = state.rows(group).values()
    declared = [declaration.seeds.max, *(c.seeds for c in state.all_comparisons)]
    # An amendment may have lowered the cap.
    seeds = max([declaration.seeds.first + max(declared), *(row.seed + 1 for row in rows)])
    return Trials(state.study, names, seeds, declaration.score, rows)


def train(
    session: Session,
    lease: Lease,
    workers: Executor,
    trials: Trials,
    cells: Sequence[Cell],
    title: str,
    after_each: Callable[[], None] = lambda: None,
) -> None:
    state = session.state()
    code = digests.of_listing(state.declaration.code)
    # A comparison's arms may be other kinds of model, so each group is rehearsed for itself.
    rehearsed = any(result.digests["code"] == code for result in state.valid(cells[0].group))
    with (
        session.progress.bar(title, len(cells), "cells") as advance,
        ThreadPoolExecutor(1, "oneread-cleaner") as cleaner,
    ):

        def on_accepted() -> None:
            advance(1)
            after_each()

        recorder = _RegistryRecorder(session, lease, on_accepted, rehearsed, cleaner)
        coordinator.train(cells, trials, workers, recorder)


class _RegistryRecorder:
    def __init__(
        self,
        session: Session,
        lease: Lease,
        on_accepted: Callable[[], None],
        rehearsed: bool,
        cleaner: ThreadPoolExecutor,
    ) -> None:
        """`cleaner` removes finished cells' folders, which can wait long for the disk."""
        self._cleaner = cleaner
        self._session, self._lease, self._on_accepted = session, lease, on_accepted
        self._state, self._git = session.state(), Revision.of(session.file.folder)
        self._store = WorkspaceStore(session.place, lease, session.registry)
        self._said: set[str] = set()
        self.rehearsed, self.committed = rehearsed, self._state.committed

    def begin(self, cell: Cell) -> Train:
        declaration = self._state.declaration
        return Train(
            cell=cell,
            config_file=declaration.config_file(self._state.arms[arm_of(cell)], cell.seed),
            score=declaration.score_of(cell.group),
            slot=self._session.registry.cells.begin(self._lease, cell),
            store=self._store,
        )

    def accept(self, job: Train, outcome: Outcome) -> None:
        self._session.registry.cells.accept(self._lease, job.cell, job.slot, outcome, self._git)
        self.committed = self.committed or job.cell.group != GATE
        folder = cell_folder(self._session.local, job.slot.run_id)
        self._cleaner.submit(self._remove, folder)
        for note in outcome.notes:
            if note not in self._said and len(self._said) < _MOST_WARNINGS:
                self._said.add(note)
                self._session.progress.say(f"Warning, from {job.cell}: {note}")
        self._on_accepted()

    def _remove(self, folder: Path) -> None:
        if not remove_tree(folder):
            self._session.progress.say(f"Warning: {not_removed(folder)}")

    def wait_for_workspace(self) -> None:
        self._session.registry.ledger.ready()

    def say(self, text: str) -> None:
        self._session.progress.say(text)

    def fail(self, job: Train, error: Exception) -> None:
        cause, text = cause_of(error), str(error)
        why = text if text.partition("\n")[0] == cause else f"{cause}\n{text}"
        self._session.registry.cells.fail(self._lease, job.cell, why)
        if isinstance(error, TaskError | Unreachable):  # any other ends the search, and is shown
            self._session.progress.say(f"{job.cell} failed: {cause}")
