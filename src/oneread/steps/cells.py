"""Training cells and handing their results to the registry."""

import contextlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from oneread.platform import digests
from oneread.platform.identity import Revision
from oneread.protocol.declaration import SEARCH, Cell
from oneread.protocol.outcome import Outcome
from oneread.protocol.state import State, arm_of
from oneread.registry.api.leases import Lease
from oneread.runtime.jobs import Train
from oneread.runtime.pool import Executor, Pool
from oneread.runtime.runner import Setup
from oneread.search import coordinator
from oneread.search.sampler import Trials
from oneread.steps.session import Session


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
    seeds = max(declared + [row.seed + 1 for row in rows])  # an amendment may have lowered it
    return Trials(state.study, names, seeds, declaration.score, rows)


def train(
    session: Session,
    lease: Lease,
    workers: Executor,
    trials: Trials,
    cells: Sequence[Cell],
    title: str,
) -> None:
    state = session.state()
    code = digests.of_listing(state.declaration.code)
    # A comparison's arms may be other kinds of model, so each group is rehearsed for itself.
    rehearsed = any(result.digests["code"] == code for result in state.valid(cells[0].group))
    with session.progress.bar(title, len(cells), "cells") as advance:
        recorder = _RegistryRecorder(
            session, lease, state, Revision.of(session.file.folder), advance, rehearsed
        )
        coordinator.train(cells, trials, workers, recorder)


@dataclass
class _RegistryRecorder:
    session: Session
    lease: Lease
    state: State
    git: Revision
    advance: Callable[[int], None]
    rehearsed: bool

    def begin(self, cell: Cell) -> Train:
        registry, declaration = self.session.registry, self.state.declaration
        return Train(
            cell=cell,
            config_file=declaration.config_file(self.state.arms[arm_of(cell)], cell.seed),
            score=declaration.score_of(cell.group),
            slot=registry.cells.begin(self.lease, cell),
            access=registry.access,
        )

    def accept(self, job: Train, outcome: Outcome) -> None:
        self.session.registry.cells.accept(self.lease, job.cell, job.slot, outcome, self.git)
        shutil.rmtree(job.folder(self.session.local), ignore_errors=True)
        self.advance(1)

    def fail(self, job: Train, error: Exception) -> None:
        self.session.registry.cells.fail(self.lease, job.cell, str(error))
        self.session.progress.say(f"{job.cell} failed: {str(error).splitlines()[-1]}")
