"""Optuna's view of a search: a sampler that walks a fixed list, and one trial for each cell.

The Optuna study lives in memory and is rebuilt from the ledger, which is the only record.
"""

import copy
import os
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, Self

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.storages import BaseStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from oneread.errors import InputError
from oneread.platform.settings import Score
from oneread.protocol.score import Row, why_left_out


def quiet_optuna() -> None:
    optuna.logging.set_verbosity(max(optuna.logging.get_verbosity(), optuna.logging.WARNING))


class CellSampler(optuna.samplers.BaseSampler):
    """Gives each new trial the next (candidate, seed) in its queue.

    Optuna's grid samplers repeat cells under concurrency, and indexing by trial number loses a
    cell after a crash. This one is only ever given the cells that have no accepted result.
    """

    def __init__(self) -> None:
        self.queue: deque[tuple[str, int]] = deque()
        self._current: dict[str, Any] = {}

    def before_trial(self, study: optuna.Study, trial: FrozenTrial) -> None:
        candidate, seed = self.queue.popleft()
        self._current = {"candidate": candidate, "seed": seed}

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        return self._current[param_name]


class _Candidates(CategoricalDistribution):
    """Optuna compares and copies a distribution's choices for every trial, which is slow where
    there are thousands. These never change."""

    def __eq__(self, other: object) -> bool:
        return self is other or super().__eq__(other)

    __hash__ = CategoricalDistribution.__hash__

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Trials:
    """An Optuna study whose objectives are the score's weighted metrics.

    The composite is no objective, because it changes with the pool that it is computed in.
    """

    def __init__(
        self, name: str, candidates: Sequence[str], seeds: int, score: Score, done: Iterable[Row]
    ) -> None:
        self._score = score
        self._space: dict[str, BaseDistribution] = {
            "candidate": _Candidates(candidates),
            "seed": IntDistribution(0, seeds - 1),
        }
        self.sampler = CellSampler()
        quiet_optuna()
        directions = [
            StudyDirection.MAXIMIZE if weight < 0 else StudyDirection.MINIMIZE
            for weight in score.weights.values()
        ]
        self._candidates = candidates
        self.study = optuna.create_study(
            study_name=name, sampler=self.sampler, directions=directions
        )
        for row in done:
            self.sampler.queue.append((row.candidate, row.seed))
            self.tell(self.ask(), row)

    def ask(self) -> optuna.Trial:
        return self.study.ask(self._space)

    def tell(self, trial: optuna.Trial, row: Row | None) -> None:
        """Close a trial with its cell's result, or as failed if the cell has none."""
        reason = why_left_out(row, self._score) if row else "crashed"
        if row and reason is None:
            trial.set_user_attr("metrics", row.metrics)
            self.study.tell(trial, [row.metrics[name] for name in self._score.weights])
        else:
            trial.set_user_attr("reason", reason)
            self.study.tell(trial, state=TrialState.FAIL)

    def export(self, storage: str | os.PathLike[str] | BaseStorage | None) -> optuna.Study:
        name = self.study.study_name
        if isinstance(storage, str | os.PathLike):
            storage = os.fspath(storage)
            storage = storage if "://" in storage else f"sqlite:///{storage}"
        if isinstance(storage, str) and storage.endswith("oneread.db"):
            raise InputError("Optuna and MLflow cannot share a database. Name another file.")
        space = self._space | {"candidate": CategoricalDistribution(self._candidates)}
        trials = list(map(copy.copy, self.study.get_trials(deepcopy=False)))
        for trial in trials:
            trial.distributions = space
        try:
            directions = self.study.directions
            exported = optuna.create_study(study_name=name, storage=storage, directions=directions)
            exported.set_user_attr("objectives", list(self._score.weights))
            exported.add_trials(trials)
        except optuna.exceptions.DuplicatedStudyError:
            raise InputError(
                f"That storage already has a study `{name}`. Delete it there, or name another."
            ) from None
        except (ImportError, SQLAlchemyError) as error:
            raise InputError(
                f"Optuna cannot use that storage: {str(error).splitlines()[0]}\n"
                "Give a database's URL, or a file in a folder that exists."
            ) from None
        return exported
