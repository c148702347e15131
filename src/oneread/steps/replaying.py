"""Running a selection rule on a function, with no workspace."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from oneread.errors import InputError
from oneread.platform.settings import Score, Search
from oneread.platform.values import listed
from oneread.protocol.rules import RULES
from oneread.protocol.score import Row
from oneread.task import InvalidRun

C = TypeVar("C")
_SCORE = Score(weights={"score": 1})


@dataclass(frozen=True)
class Replayed(Generic[C]):
    leader: C | None
    """None if no candidate has enough valid runs."""
    separated: bool
    confidence: float | None
    rivals: list[C]
    runs: int


def replay(
    candidates: Iterable[C],
    score: Callable[[C, int], float],
    selection: str = "race",
    seeds: int | Mapping[str, int] | None = None,
    top: int = 5,
) -> Replayed[C]:
    """Select among `candidates` as a search would, calling `score(candidate, seed)` once for each
    run. Lower is better. A score that is not finite, or `InvalidRun`, makes the run invalid.
    `selection`, `seeds` and `top` are as in a study file."""
    given = listed(candidates)
    if not given or any(candidate in given[:place] for place, candidate in enumerate(given)):
        raise InputError("`replay` needs one candidate or more, and each of them once.")
    search = _search(selection=selection, seeds={} if seeds is None else seeds, top=top)
    by_name = {str(place): candidate for place, candidate in enumerate(given)}
    rule = RULES[search.selection](list(by_name), _SCORE, search.seeds, search.top)
    results: dict[tuple[str, int], Row] = {}
    for step in rule.play(results):
        for name, seed in step.missing:
            results[name, seed] = _row(name, seed, by_name[name], score)
    found = rule.certainty(step.rounds, results)
    if found is None:
        return Replayed(None, False, None, [], len(results))
    rivals = [by_name[name] for name in found.rivals]
    return Replayed(by_name[found.leader], found.separated, found.confidence, rivals, len(results))


def _search(**settings: Any) -> Search:
    try:
        return Search.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        name, problem = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise InputError(f"`replay` cannot use this `{name}`: {problem}") from None


def _row(name: str, seed: int, candidate: C, score: Callable[[C, int], float]) -> Row:
    try:
        value = score(candidate, seed)
    except InvalidRun as error:
        return Row(candidate=name, seed=seed, metrics={}, invalid=str(error))
    if not isinstance(value, Real):
        raise InputError(
            f"`score` returned {value!r:.60} for {candidate!r:.60} on seed {seed}. "
            "Return one number, lower being better, or NaN for an invalid run."
        )
    return Row(candidate=name, seed=seed, metrics={"score": float(value)})
