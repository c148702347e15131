"""Trains a list of cells: asks Optuna for each, keeps the workers busy, retries, hands in."""

import logging
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Protocol

import optuna

from oneread.errors import InputError, Refused, TaskError, Unreachable
from oneread.platform.words import count, some
from oneread.protocol.declaration import Cell
from oneread.protocol.outcome import Outcome
from oneread.protocol.score import why_left_out
from oneread.runtime.jobs import Rehearse, Train
from oneread.runtime.pool import Executor
from oneread.runtime.runner import BadResult
from oneread.runtime.supervised import WorkerLost
from oneread.search.sampler import Trials

_log = logging.getLogger(__name__)

ATTEMPTS = 3
"""For a cell whose task raises."""
LOSSES = 5
"""For a cell whose worker dies or loses the server, counted apart: that is seldom its fault."""


class CellRecorder(Protocol):
    """Gives the coordinator a cell's job, and records what became of it."""

    rehearsed: bool
    """Whether `evaluate` has been seen to work with this code."""
    committed: bool
    """Whether an edit needs an amendment by now."""

    def begin(self, cell: Cell) -> Train: ...

    def accept(self, job: Train, outcome: Outcome) -> None: ...

    def fail(self, job: Train, error: Exception) -> None: ...


@dataclass
class _Running:
    trial: optuna.Trial
    job: Train
    failures: int = 0
    losses: int = 0


class _RehearsalFailed(BadResult):
    pass


def train(
    cells: Sequence[Cell], trials: Trials, executor: Executor, recorder: CellRecorder
) -> None:
    """Return once every cell has an accepted result; raise if some keep failing."""
    by_place = {(cell.candidate, cell.seed): cell for cell in cells}
    waiting = trials.sampler.queue
    waiting.extend(by_place)
    running: dict[Future[Outcome], _Running] = {}
    held: list[tuple[_Running, Outcome]] = []
    given_up: dict[Cell, Exception] = {}

    while running or waiting:
        while waiting and len(running) < executor.slots:
            trial = trials.ask()
            job = recorder.begin(by_place[trial.params["candidate"], trial.params["seed"]])
            _log.debug("Starting %s as run %s", job.cell, job.slot.run_id)
            running[executor.submit(job)] = _Running(trial, job)
        for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
            cell = running.pop(future)
            try:
                outcome = future.result()
                if not recorder.rehearsed and _is_valid(cell.job, outcome):
                    _rehearse(cell.job, outcome, executor)
                    recorder.rehearsed = True
                held.append((cell, outcome))
            except (TaskError, Unreachable) as error:
                recorder.fail(cell.job, error)
                if _may_retry(cell, error):
                    running[executor.submit(recorder.begin(cell.job.cell))] = cell
                    continue
                trials.tell(cell.trial, None)
                given_up[cell.job.cell] = error
                if not recorder.rehearsed and _is_hopeless(cells, given_up):
                    raise _report(given_up, edits_are_free=not recorder.committed) from None
            except (InputError, Refused) as error:
                recorder.fail(cell.job, error)
                raise
        # An accepted result, even an invalid one, ends free edits: wait for the rehearsal.
        while held and (recorder.rehearsed or not (running or waiting or given_up)):
            cell, outcome = held.pop(0)
            recorder.accept(cell.job, outcome)
            trials.tell(cell.trial, outcome.row(cell.job.cell))
    if given_up:
        raise _report(given_up, edits_are_free=not recorder.committed)


def _may_retry(cell: _Running, error: Exception) -> bool:
    if isinstance(error, WorkerLost | Unreachable):
        cell.losses += 1
    else:
        cell.failures += 1
    return cell.failures < ATTEMPTS and cell.losses < LOSSES and not isinstance(error, BadResult)


def _is_hopeless(cells: Sequence[Cell], given_up: dict[Cell, Exception]) -> bool:
    """While nothing has worked: every candidate has failed, or `evaluate` has on two of them."""
    failed = {cell.candidate for cell in given_up}
    unscored = {c.candidate for c, error in given_up.items() if isinstance(error, _RehearsalFailed)}
    return len(unscored) > 1 or all(cell.candidate in failed for cell in cells)


def _rehearse(job: Train, outcome: Outcome, executor: Executor) -> None:
    try:
        executor.submit(Rehearse(job, outcome)).result()
    except WorkerLost:
        raise
    except TaskError as error:
        cause = f"Rehearsing on the source, before any result is kept. {error}"
        raise _RehearsalFailed(cause) from None


def _is_valid(job: Train, outcome: Outcome) -> bool:
    return why_left_out(outcome.row(job.cell), job.score) is None


def _report(given_up: dict[Cell, Exception], edits_are_free: bool) -> TaskError:
    cell, error = next(iter(given_up.items()))
    remedy = "`oneread try` runs a cell in the foreground. Mend the cause and run this again."
    if not edits_are_free:
        remedy += (
            " Every accepted result is kept. If you change the code or drop the candidate, first "
            "run `oneread amend --keep-results --reason TEXT`."
        )
    return TaskError(
        f"{cell}: {error}\n"
        f"{count(len(given_up), 'cell')} failed ({some(given_up)}), so the round stays open. "
        + remedy
    )
