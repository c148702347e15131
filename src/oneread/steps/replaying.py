"""Running a selection rule on a function, with no workspace."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import ValidationError

from oneread.errors import InputError
from oneread.platform import digests
from oneread.platform.settings import Score, Search
from oneread.platform.values import listed
from oneread.platform.words import count
from oneread.protocol.evidence import Column
from oneread.protocol.examples import ScoreFiles
from oneread.protocol.rules import CURRENT, RULES
from oneread.protocol.score import Row
from oneread.task import InvalidRun

if TYPE_CHECKING:
    from numpy import ndarray

C = TypeVar("C")
Scored = float | Iterable[float]
_METRIC = "score"
_SCORE = Score(weights={_METRIC: 1})


@dataclass(frozen=True)
class Replayed(Generic[C]):
    leader: C | None
    """None if no candidate has enough valid runs."""
    separated: bool
    confidence: float | None
    rivals: list[C]
    runs: int
    covers: list[str] = field(default_factory=list)
    within: float | None = None
    needs: dict[str, int] = field(default_factory=dict)


def replay(
    candidates: Iterable[C],
    score: Callable[[C, int], Scored],
    selection: str = "race",
    seeds: int | Mapping[str, int] | None = None,
    top: int = 5,
) -> Replayed[C]:
    """Select among `candidates` as a search would, calling `score(candidate, seed)` once for each
    run. It returns one number, or a sequence of them by example, always in the same order. Lower
    is better. One number that is not finite, or `InvalidRun`, makes the run invalid.
    `selection`, `seeds` and `top` are as in a study file."""
    given = listed(candidates)
    if not given or any(candidate in given[:place] for place, candidate in enumerate(given)):
        raise InputError("`replay` needs one candidate or more, and each of them once.")
    search = _search(selection=selection, seeds={} if seeds is None else seeds, top=top)
    by_name = {str(place): candidate for place, candidate in enumerate(given)}
    rule = RULES[CURRENT[search.selection]](list(by_name), _SCORE, search.seeds, search.top)
    runs = _Runs()
    results = runs.results
    for step in rule.play(results, files=runs.files):
        for name, seed in step.missing:
            runs.add(name, seed, by_name[name], score)
    found = rule.certainty(step.rounds, results)
    if found is None:
        return Replayed(None, False, None, [], len(results))
    return Replayed(
        leader=by_name[found.leader],
        separated=found.separated,
        confidence=found.confidence,
        rivals=[by_name[name] for name in found.rivals],
        runs=len(results),
        covers=found.covers,
        within=found.within,
        needs=found.needs,
    )


def _search(**settings: Any) -> Search:
    try:
        return Search.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        name, problem = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise InputError(f"`replay` cannot use this `{name}`: {problem}") from None


class _Runs:
    """The results so far, with their scores by example in memory."""

    def __init__(self) -> None:
        self.results: dict[tuple[str, int], Row] = {}
        self._content: dict[str, bytes] = {}
        self.files = ScoreFiles(lambda _, column: self._content[column.digest])
        self._first: tuple[str, int | None] | None = None
        """The first valid run, and how many examples it scored."""

    def add(self, name: str, seed: int, candidate: C, score: Callable[[C, int], Scored]) -> None:
        try:
            value = score(candidate, seed)
        except InvalidRun as error:
            row = Row(candidate=name, seed=seed, metrics={}, invalid=str(error))
        else:
            mean, columns = self._taken(value, f"{candidate!r:.60} on seed {seed}")
            row = Row(candidate=name, seed=seed, metrics={_METRIC: mean}, by_example=columns)
        self.results[name, seed] = row

    def _taken(self, value: object, run: str) -> tuple[float, dict[str, Column]]:
        if isinstance(value, Real):
            if math.isfinite(value):
                self._require_alike(run, None)
            return float(value), {}
        values = _by_example(value, run)
        self._require_alike(run, len(values))
        content = values.tobytes()
        column = Column(digest=digests.of_bytes(content), examples=len(values), pairing="")
        self._content[column.digest] = content
        return float(values.mean()), {_METRIC: column}

    def _require_alike(self, run: str, size: int | None) -> None:
        self._first = self._first or (run, size)
        first, due = self._first
        if size != due:
            now, then = ("one number" if n is None else count(n, "score") for n in (size, due))
            raise InputError(
                f"`score` returned {now} for {run}, and {then} for {first}. Scores by example are "
                "paired by position, so return one for each of the same examples in every run."
            )


def _by_example(value: Any, run: str) -> "ndarray":
    import numpy as np

    try:
        values = np.asarray(list(value) if isinstance(value, Iterator) else value)
    except (ValueError, TypeError):
        values = np.array([])
    if values.ndim != 1 or values.size < 2 or values.dtype.kind not in "biuf":
        raise InputError(
            f"`score` returned {value!r:.60} for {run}. Return one number or a sequence of two "
            "or more by example, lower being better, or NaN for an invalid run."
        )
    values = values.astype("<f8")
    if not (finite := np.isfinite(values)).all():
        raise InputError(
            f"`score` returned {values[finite.argmin()]} at index {finite.argmin()} for {run}. "
            "Scores by example must be finite. For an invalid run, return NaN alone."
        )
    return values
