"""Trains a list of cells: asks Optuna for each, keeps the workers busy, retries, hands in."""

import logging
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Protocol

import optuna

from oneread.errors import TaskError, Unreachable
from oneread.platform.words import count, some
from oneread.protocol.declaration import Cell
from oneread.protocol.outcome import Outcome
from oneread.protocol.score import why_left_out
from oneread.runtime.jobs import Rehearse, Train
from oneread.runtime.pool import Executor, WorkerLost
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

    def begin(self, cell: Cell) -> Train: ...

    def accept(self, job: Train, outcome: Outcome) -> None: ...

    def fail(self, job: Train, error: Exception) -> None: ...


@dataclass
class _Running:
    trial: optuna.Trial
    job: Train
    failures: int = 0
    losses: int = 0


def train(
    cells: Sequence[Cell], trials: Trials, executor: Executor, recorder: CellRecorder
) -> None:
    """Return once every cell has an accepted result; raise if some keep failing."""
    by_place = {(cell.candidate, cell.seed): cell for cell in cells}
    trials.sampler.queue.extend(by_place)
    running: dict[Future[Outcome], _Running] = {}
    held: list[tuple[_Running, Outcome]] = []
    given_up: dict[str, Exception] = {}

    while running or trials.sampler.queue:
        while trials.sampler.queue and len(running) < executor.slots:
            trial = trials.ask()
            job = recorder.begin(by_place[trial.params["candidate"], trial.params["seed"]])
            _log.debug("Starting %s as run %s", job.cell, job.slot.run_id)
            running[executor.submit(job)] = _Running(trial, job)
        for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
            cell = running.pop(future)
            try:
                outcome = future.result()
                if not recorder.rehearsed and _is_valid(cell.job, outcome):
                    _rehearse(cell.job, executor)
                    recorder.rehearsed = True
                held.append((cell, outcome))
            except (TaskError, Unreachable) as error:
                recorder.fail(cell.job, error)
                if _may_retry(cell, error):
                    running[executor.submit(recorder.begin(cell.job.cell))] = cell
                    continue
                trials.tell(cell.trial, None)
                given_up[str(cell.job.cell)] = error
                if not recorder.rehearsed:  # nothing has worked yet, and edits are still free
                    raise _report(given_up) from None
        # An accepted result, even an invalid one, ends free edits: wait for the rehearsal.
        while held and (recorder.rehearsed or not (running or trials.sampler.queue)):
            cell, outcome = held.pop(0)
            recorder.accept(cell.job, outcome)
            trials.tell(cell.trial, outcome.row(cell.job.cell))
    if given_up:
        raise _report(given_up)


def _may_retry(cell: _Running, error: Exception) -> bool:
    if isinstance(error, WorkerLost | Unreachable):
        cell.losses += 1
    else:
        cell.failures += 1
    return cell.failures < ATTEMPTS and cell.losses < LOSSES


def _rehearse(job: Train, executor: Executor) -> None:
    try:
        executor.submit(Rehearse(job.slot.location, job.access)).result()
    except WorkerLost:
        raise
    except TaskError as error:
        raise TaskError(f"Rehearsing on the source, before any result is kept. {error}") from None


def _is_valid(job: Train, outcome: Outcome) -> bool:
    return why_left_out(outcome.row(job.cell), job.score) is None


def _report(given_up: dict[str, Exception]) -> TaskError:
    name, error = next(iter(given_up.items()))
    return TaskError(
        f"{name}: {error}\n"
        f"{count(len(given_up), 'cell')} kept failing ({some(given_up)}), so the round stays open. "
        "Every accepted result is kept: mend the cause and run the same command again. "
        "If that means changing the code, first run `oneread amend --keep-results --reason TEXT`."
    )
