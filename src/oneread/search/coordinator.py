"""Trains the cells of a schedule: asks for each, keeps the workers busy, retries, hands in."""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, TypeVar

import optuna

from oneread.errors import InputError, OnereadError, Refused, TaskError, Unreachable
from oneread.platform import outages, waiting
from oneread.platform.words import count, some
from oneread.protocol.declaration import COMPARE, Cell
from oneread.protocol.outcome import Outcome
from oneread.runtime.crash import BadResult, JobLost, RehearsalFailed, WorkerLost
from oneread.runtime.jobs import Rehearse, Train, rehearsed
from oneread.runtime.pool import Executor
from oneread.search.sampler import Trials

_log = logging.getLogger(__name__)

ATTEMPTS = 3
"""For a cell whose task raises."""
LOSSES = 5
"""For a cell whose worker dies, counted apart: that is seldom its fault."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0

T = TypeVar("T")


class CellRecorder(Protocol):
    """Gives the coordinator a cell's job, and records what became of it."""

    rehearsed: bool
    """Whether `evaluate` has been seen to work with this code."""
    committed: bool
    """Whether an edit needs an amendment by now."""

    def begin(self, cell: Cell) -> Train: ...

    def accept(self, job: Train, outcome: Outcome) -> None: ...

    def fail(self, job: Train, error: Exception) -> None: ...

    def wait_for_workspace(self) -> None: ...

    def say(self, text: str) -> None: ...


class Schedule(Protocol):
    """Which cells to train: a list, or the trials that a sampler proposes."""

    learns: bool
    """Whether each cell follows from the results before it. A task that raises is then a result
    too, and the cell gets no second attempt."""

    def has_more(self) -> bool: ...

    def ask(self) -> Cell | None:
        """None if that cell has ended before it could train."""

    def prepared(self, job: Train) -> Train: ...

    def tell(self, cell: Cell, outcome: Outcome) -> None: ...

    def crashed(self, cell: Cell, error: Exception) -> None: ...

    def is_hopeless(self, failed: dict[Cell, Exception]) -> bool:
        """Asked while nothing has worked."""


class Listed:
    """The schedule of a declared list of cells, which Optuna walks with `CellSampler`."""

    learns = False

    def __init__(self, cells: Sequence[Cell], trials: Trials) -> None:
        self._by_place = {(cell.candidate, cell.seed): cell for cell in cells}
        self._trials = trials
        self._open: dict[Cell, optuna.Trial] = {}
        trials.sampler.queue.extend(self._by_place)

    def has_more(self) -> bool:
        return bool(self._trials.sampler.queue)

    def ask(self) -> Cell:
        trial = self._trials.ask()
        cell = self._by_place[trial.params["candidate"], trial.params["seed"]]
        self._open[cell] = trial
        return cell

    def prepared(self, job: Train) -> Train:
        return job

    def tell(self, cell: Cell, outcome: Outcome) -> None:
        self._trials.tell(self._open.pop(cell), outcome.row(cell))

    def crashed(self, cell: Cell, error: Exception) -> None:
        self._trials.tell(self._open.pop(cell), None)

    def is_hopeless(self, failed: dict[Cell, Exception]) -> bool:
        names = {cell.candidate for cell in failed}
        return all(candidate in names for candidate, _ in self._by_place)


@dataclass
class _Running:
    job: Train
    failures: int = 0
    losses: int = 0
    paused_for: float = 0
    """Seconds in all, after its worker could not hand it in."""
    due: float = 0
    """When the present pause ends."""


def train(
    cells: Sequence[Cell], trials: Trials, executor: Executor, recorder: CellRecorder
) -> None:
    """Return once every cell has an accepted result; raise if some keep failing."""
    run(Listed(cells, trials), executor, recorder)


def run(schedule: Schedule, executor: Executor, recorder: CellRecorder) -> None:
    round_ = _Round(schedule, executor, recorder)
    try:
        round_.run()
    except OnereadError as error:
        # A failure of the system is no reason to lose the work of the cells in training.
        if type(error) is OnereadError and (training := round_.training()):
            recorder.say(
                f"{outages.first_line(error)}\nStopping once the {count(len(training), 'cell')} in "
                "training can be kept for the next run. Ctrl-C stops at once."
            )
            list(waiting.finished(training))
        raise


class _Round:
    def __init__(self, schedule: Schedule, executor: Executor, recorder: CellRecorder) -> None:
        self._schedule, self._executor, self._recorder = schedule, executor, recorder
        self._running: dict[Future[Outcome], _Running] = {}
        self._paused: list[_Running] = []
        """Trained, and to be handed in again."""
        self._held: list[tuple[_Running, Outcome]] = []
        self._given_up: dict[Cell, Exception] = {}

    def run(self) -> None:
        while self._has_work():
            if self._schedule.learns and self._recorder.rehearsed:
                self._accept_held()
            self._start_cells()  # first, so that no worker waits while a result is recorded
            # An accepted result, even an invalid one, ends free edits: wait for the rehearsal.
            if self._recorder.rehearsed:
                self._accept_held()
            if not self._running:
                time.sleep(0.1)
            for future in wait(self._running, timeout=1, return_when=FIRST_COMPLETED).done:
                self._take(self._running.pop(future), future)
        if self._recorder.rehearsed or not self._given_up or self._schedule.learns:
            self._accept_held()
        if self._given_up and not self._schedule.learns:
            raise _report(self._given_up, edits_are_free=not self._recorder.committed)

    def training(self) -> list[Future[Outcome]]:
        return [future for future in self._running if not future.done()]

    def _has_work(self) -> bool:
        return bool(self._running or self._paused or self._schedule.has_more())

    def _start_cells(self) -> None:
        for cell in [cell for cell in self._paused if cell.due <= time.monotonic()]:
            self._paused.remove(cell)
            self._running[self._executor.submit(cell.job)] = cell
        while self._schedule.has_more() and self._has_room():
            if asked := self._schedule.ask():
                job = self._begin(asked)
                self._running[self._executor.submit(job)] = _Running(job)

    def _has_room(self) -> bool:
        return len(self._running) + len(self._paused) < self._executor.slots

    def _begin(self, cell: Cell) -> Train:
        job = self._schedule.prepared(self._record(lambda: self._recorder.begin(cell)))
        if self._schedule.learns:
            job = replace(job, rehearses=not self._recorder.rehearsed)
        _log.debug("Starting %s as run %s", job.cell, job.slot.run_id)
        return job

    def _take(self, cell: _Running, future: Future[Outcome]) -> None:
        try:
            outcome = future.result()
            if not self._recorder.rehearsed and cell.job.is_valid(outcome):
                if not cell.job.rehearses:
                    rehearsal = self._executor.submit(Rehearse(cell.job, outcome))
                    outcome = rehearsed(outcome, partial(waiting.result, rehearsal))
                self._recorder.rehearsed = True
            self._held.append((cell, outcome))
        except Unreachable as error:
            self._pause(cell, error)
        except TaskError as error:
            self._fail(cell, error)
            if _may_retry(cell, error, 1 if self._schedule.learns else ATTEMPTS):
                self._running[self._executor.submit(self._begin(cell.job.cell))] = cell
            else:
                self._give_up(cell, error)
        except (InputError, Refused) as error:
            self._fail(cell, error)
            raise

    def _pause(self, cell: _Running, error: Unreachable) -> None:
        """The cell is trained, so this is no attempt. Waiting time counts only while the
        coordinator can reach the workspace. If it can and the worker cannot, waiting won't help.
        """
        if not cell.paused_for:
            self._recorder.say(f"{cell.job.cell} is trained, and waits to be handed in.")
        self._record(self._recorder.wait_for_workspace)
        if cell.paused_for > outages.wait_seconds():
            self._fail(cell, error)
            return self._give_up(cell, error)
        if 0 < cell.paused_for <= _FIRST_PAUSE:
            self._recorder.say(f"From the worker of {cell.job.cell}: {outages.first_line(error)}")
        pause = min(cell.paused_for or _FIRST_PAUSE, _LONGEST_PAUSE)
        cell.paused_for, cell.due = cell.paused_for + pause, time.monotonic() + pause
        return self._paused.append(cell)

    def _fail(self, cell: _Running, error: Exception) -> None:
        self._record(lambda: self._recorder.fail(cell.job, error))

    def _give_up(self, cell: _Running, error: Exception) -> None:
        if self._schedule.learns and isinstance(error, JobLost | Unreachable):
            raise OnereadError(  # to count it would spend the budget on an outage
                f"{cell.job.cell}: {error}\nNo trial is lost. Run this again once that is mended."
            )
        self._record(lambda: self._schedule.crashed(cell.job.cell, error))
        self._given_up[cell.job.cell] = error
        if self._recorder.rehearsed:
            return
        unscored = {c: e for c, e in self._given_up.items() if isinstance(e, RehearsalFailed)}
        if len({c.candidate for c in unscored}) > 1 or self._schedule.is_hopeless(self._given_up):
            raise _report(self._given_up, edits_are_free=not self._recorder.committed) from None

    def _accept_held(self) -> None:
        while self._held:
            cell, outcome = self._held.pop(0)
            self._record(partial(self._recorder.accept, cell.job, outcome))
            self._schedule.tell(cell.job.cell, outcome)

    def _record(self, call: Callable[[], T]) -> T:
        """Each call waits for the workspace for a while. To give up would end the cells in
        training, so with any of those it waits on."""
        while True:
            try:
                return call()
            except Unreachable:
                if not self.training():
                    raise
                time.sleep(1)


def _may_retry(cell: _Running, error: Exception, attempts: int) -> bool:
    if isinstance(error, WorkerLost):
        cell.losses += 1
    else:
        cell.failures += 1
    return cell.failures < attempts and cell.losses < LOSSES and not isinstance(error, BadResult)


def _report(given_up: dict[Cell, Exception], edits_are_free: bool) -> TaskError:
    cell, error = next(iter(given_up.items()))
    remedy = "`oneread try` runs a cell in the foreground. Mend the cause and run this again."
    if cell.group.startswith(COMPARE):
        remedy += (
            " If you change the code, first run `oneread amend --keep-results --reason TEXT`. To "
            "change the arms, give the comparison another `name:`, and `evaluate --skip` this one."
        )
    elif not edits_are_free:
        remedy += (
            " Every accepted result is kept. If you change the code or drop the candidate, first "
            "run `oneread amend --keep-results --reason TEXT`."
        )
    return TaskError(
        f"{cell}: {error}\n"
        f"{count(len(given_up), 'cell')} failed ({some(given_up)}), so the round stays open. "
        + remedy
    )
