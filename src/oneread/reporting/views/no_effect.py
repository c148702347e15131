"""The seed and the settings whose change left the runs as they were."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from weakref import WeakKeyDictionary

from oneread.platform import digests
from oneread.platform.settings import Config
from oneread.platform.values import written_settings
from oneread.platform.words import listing
from oneread.protocol import measures
from oneread.protocol.declaration import SEARCH
from oneread.protocol.events import Accepted
from oneread.protocol.state import State, arm_of

SEED = "seed"
Figures = tuple[tuple[str, ...], tuple[float | None, ...]]
"""The names in order, and their values."""
_FOUND: WeakKeyDictionary[State, tuple[int, list[str]]] = WeakKeyDictionary()
"""With the entry that each is of. One page asks several times."""


@lru_cache(maxsize=64)  # most runs of a study have the same metrics
def _names_of_kind(
    kind: measures.Kind, names: frozenset[str], scored: frozenset[str]
) -> tuple[str, ...]:
    return tuple(sorted(name for name in names if measures.kind_of(name, scored) == kind))


@dataclass
class _Run:
    result: Accepted
    scored: frozenset[str]
    rehearsal: dict[str, float] | None
    """What `evaluate` gave on the source, for a model that has been read."""

    def figures(self, metrics: dict[str, float], kind: measures.Kind) -> Figures:
        names = _names_of_kind(kind, frozenset(metrics), self.scored)
        return names, tuple([v if v == v else None for v in map(metrics.get, names)])

    @cached_property
    def quality(self) -> tuple[Figures, str | None]:
        curves = self.result.curves
        return self.figures(self.result.metrics, "quality"), curves.quality if curves else None

    @cached_property
    def other(self) -> tuple[Figures, str | None]:
        """An older result has only one digest of all its curves."""
        curves = self.result.curves
        digest = curves.other if curves else self.result.shown.get("curves")
        return self.figures(self.result.metrics, "other"), digest

    @cached_property
    def by_example(self) -> set[str]:
        return {
            column.digest
            for name, column in self.result.by_example.items()
            if measures.kind_of(name, self.scored) == "quality"
        }

    @property
    def evidence(self) -> int:
        """One figure of the run counts, since its metrics tend to tie together."""
        figures = zip(*self.quality[0], strict=True)
        found = [measures.evidence(name, value) for name, value in figures if value is not None]
        return max([*found, self.result.curves.evidence if self.result.curves else 0])

    def has_model_of(self, other: "_Run") -> bool:
        mine, theirs = self.result.digests, other.result.digests
        same = all(mine[part] == theirs[part] for part in ("checkpoint", "normalizer"))
        return same and mine["checkpoint"] != digests.NOTHING

    def is_like(self, other: "_Run") -> bool:
        """One checkpoint can still score in two ways, as for the k of nearest neighbours."""
        if self.quality != other.quality or self.by_example != other.by_example:
            return False
        return self.has_model_of(other) or self.other == other.other

    def is_evaluated_unlike(self, other: "_Run") -> bool:
        if self.rehearsal is None or other.rehearsal is None:
            return False
        return self.figures(self.rehearsal, "quality") != self.figures(other.rehearsal, "quality")


Pair = tuple[_Run, _Run]


@dataclass
class _Arm:
    declared: Config
    runs: dict[int, _Run]

    @cached_property
    def settings(self) -> dict[str, str]:
        """Written out only where needed, since most arms are like no other."""
        return written_settings(self.declared)

    def pairs_with(self, other: "_Arm") -> list[Pair]:
        return [(run, other.runs[seed]) for seed, run in self.runs.items() if seed in other.runs]

    def is_like(self, other: "_Arm") -> bool:
        return all(a.is_like(b) and not a.is_evaluated_unlike(b) for a, b in self.pairs_with(other))

    def keys_unlike(self, other: "_Arm") -> set[str]:
        return {key for key, _ in self.settings.items() ^ other.settings.items()}


def of(state: State) -> list[str]:
    """`seed`, and the dotted keys that had no effect in the search or in some comparison."""
    if state not in _FOUND or _FOUND[state][0] != state.seq:
        _FOUND[state] = state.seq, _find(state)
    return list(_FOUND[state][1])


def _find(state: State) -> list[str]:
    searched = _arms(state, SEARCH)
    groups = [searched, *(_arms(state, c.group) for c in state.comparisons.values())]
    keys = {key for arms in groups for key in _keys(arms)}
    seeds = [pair for arm in searched for pair in pairwise(arm.runs.values())]
    is_fixed = all(a.is_like(b) for a, b in seeds) and _is_beyond_chance(seeds)
    return list(dict.fromkeys([*([SEED] if is_fixed else []), *sorted(keys)]))


def sentences(found: Sequence[str]) -> list[str]:
    said = []
    if SEED in found:
        said.append(
            "The seed had no effect: a candidate's runs have the same checkpoint, or the same "
            "metrics and curves, on every seed. They count as one run, so their spread and the "
            "leader's stability say nothing. Check that the task uses the seed that it is given."
        )
    if keys := [f"`{key}`" for key in found if key != SEED]:
        said.append(
            f"{listing(keys, 10)} had no effect on training: runs with different values have the "
            "same checkpoint, or the same metrics and curves. The ranking says nothing about "
            f"{'these settings' if len(keys) > 1 else 'that setting'}. Check that each value "
            "reaches `train`, and that `train` uses it."
        )
    return said


def _arms(state: State, group: str) -> list[_Arm]:
    scored = frozenset(state.declaration.score.metrics)
    rehearsals = {
        state.version_read(key).run_id: read.source_test
        for key, read in state.evaluations.items()
        if not read.target
    }
    arms: dict[str, _Arm] = {}
    for result in state.valid(group):
        cell = result.cell
        if cell.candidate not in arms:
            arms[cell.candidate] = _Arm(state.arms[arm_of(cell)].settings, {})
        arms[cell.candidate].runs[cell.seed] = _Run(result, scored, rehearsals.get(result.run_id))
    return list(arms.values())


def _keys(arms: list[_Arm]) -> set[str]:
    """A key is suspected where arms that differ in it are alike. It is cleared where arms that
    differ in nothing else, or only in suspected keys, are not alike."""
    ties: dict[str, list[Pair]] = {}
    for first, second in _equal_on_a_seed(arms):
        if first.is_like(second):
            for key in first.keys_unlike(second):
                ties.setdefault(key, []).extend(first.pairs_with(second))
    if not ties:
        return set()
    varied = {key for arm in arms for key in arm.keys_unlike(arms[0])}
    suspected = {
        key
        for key, pairs in ties.items()
        if all(a.is_like(b) for a, b in _equal_but_for({key}, varied, arms))
        and _is_beyond_chance(pairs)
    }
    cleared = {
        key
        for first, second in _equal_but_for(suspected, varied, arms)
        if not first.is_like(second)
        for key in first.keys_unlike(second)
    }
    return suspected - cleared


def _equal_on_a_seed(arms: list[_Arm]) -> Iterator[tuple[_Arm, _Arm]]:
    """The arms that may be alike, without trying every pair. Arms can have different numbers of
    seeds, so they are matched by their first runs, and by all of them."""
    latest: dict[object, _Arm] = {}
    firsts = [next(iter(arm.runs.items())) for arm in arms]
    counts = Counter((seed, run.quality) for seed, run in firsts)
    for arm, (seed, run) in zip(arms, firsts, strict=True):
        if counts[seed, run.quality] == 1:
            continue
        marks = [
            (seed, run.quality, run.result.digests["checkpoint"]),
            (seed, run.quality, run.other),
            tuple((seed, run.quality, run.other) for seed, run in arm.runs.items()),
        ]
        earlier = {id(latest[mark]): latest[mark] for mark in marks if mark in latest}
        yield from ((other, arm) for other in earlier.values())
        latest |= dict.fromkeys(marks, arm)


def _equal_but_for(
    keys: set[str], varied: set[str], arms: list[_Arm]
) -> Iterator[tuple[_Arm, _Arm]]:
    others = sorted(varied - keys)
    latest: dict[tuple[str | None, ...], _Arm] = {}
    for arm in arms:
        rest = tuple(map(arm.settings.get, others))
        if rest in latest and latest[rest].settings != arm.settings:
            yield latest[rest], arm
        latest[rest] = arm


def _is_beyond_chance(ties: Iterable[Pair]) -> bool:
    """The same tie, seen again, adds nothing."""
    seen, total = set(), 0
    for first, second in ties:
        if first.has_model_of(second):
            return True
        if first.quality not in seen:
            seen.add(first.quality)
            total += first.evidence
        if total >= measures.ENOUGH:
            return True
    return False
