"""Training cells and handing their results to the registry."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from oneread.errors import Refused, TaskError, Unreachable
from oneread.platform import digests
from oneread.platform.identity import Revision
from oneread.platform.removal import not_removed, remove_tree
from oneread.protocol.declaration import GATE, SEARCH, TUNE, Cell
from oneread.protocol.outcome import Outcome
from oneread.protocol.state import State
from oneread.registry.api.leases import Lease
from oneread.runtime.crash import cause_of
from oneread.runtime.jobs import Train, cell_folder
from oneread.runtime.pool import Executor, Pool
from oneread.runtime.worker_setup import Setup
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
    if state.is_tuning and group == SEARCH:
        raise Refused("The study has no candidates until its tuning ends. Run `oneread search`.")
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
    with recording(session, lease, cells[0].group, title, len(cells), after_each) as recorder:
        coordinator.train(cells, trials, workers, recorder)


@contextlib.contextmanager
def recording(
    session: Session,
    lease: Lease,
    group: str,
    title: str,
    total: int,
    after_each: Callable[[], None] = lambda: None,
) -> Iterator["RegistryRecorder"]:
    """A recorder for `total` cells of one group, with its progress bar."""
    state = session.state()
    code = digests.of_listing(state.declaration.code)
    # A comparison's arms may be other kinds of model, so each group is rehearsed for itself.
    valid = state.valid(group)
    if group == TUNE:
        valid = [t.result for t in state.trials if t.result and t.ending == "complete"]
    rehearsed = any(result.digests["code"] == code for result in valid)
    with (
        session.progress.bar(title, total, "trials" if group == TUNE else "cells") as advance,
        ThreadPoolExecutor(1, "oneread-cleaner") as cleaner,
    ):

        def on_ended() -> None:
            advance(1)
            after_each()

        yield RegistryRecorder(session, lease, on_ended, rehearsed, cleaner)


class RegistryRecorder:
    def __init__(
        self,
        session: Session,
        lease: Lease,
        on_ended: Callable[[], None],
        rehearsed: bool,
        cleaner: ThreadPoolExecutor,
    ) -> None:
        """`cleaner` removes finished cells' folders, which can wait long for the disk."""
        self._cleaner = cleaner
        self._session, self._lease, self._on_ended = session, lease, on_ended
        self._state, self._git = session.state(), Revision.of(session.file.folder)
        self._store = WorkspaceStore(session.place, lease, session.registry)
        self._said: set[str] = set()
        self.rehearsed, self.committed = rehearsed, self._state.committed

    def begin(self, cell: Cell) -> Train:
        declaration, candidate = self._state.declaration, self._state.candidate_of(cell)
        assert candidate
        return Train(
            cell=cell,
            config_file=declaration.config_file(candidate, cell.seed),
            score=declaration.score_of(cell.group),
            slot=self._session.registry.cells.begin(self._lease, cell),
            store=self._store,
        )

    def accept(self, job: Train, outcome: Outcome) -> None:
        self._session.registry.cells.accept(self._lease, job.cell, job.slot, outcome, self._git)
        self.committed = self.committed or job.cell.group != GATE
        for note in outcome.notes:
            if note not in self._said and len(self._said) < _MOST_WARNINGS:
                self._said.add(note)
                self._session.progress.say(f"Warning, from {job.cell}: {note}")
        self.ended(job.cell)

    def ended(self, cell: Cell) -> None:
        folder = cell_folder(self._session.local, self._state.run_id(*cell.key))
        self._cleaner.submit(self._remove, folder)
        self._on_ended()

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
