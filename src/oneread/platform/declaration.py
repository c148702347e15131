"""What a study commits to before anything trains, and the cells that follow from it."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import Field, FiniteFloat, StrictInt, model_validator

from oneread.platform import digests
from oneread.platform.digests import Listing
from oneread.platform.values import Value
from oneread.platform.words import some

SEARCH = "search"
"""The group of the cells that are ranked."""
GATE = "gate"
"""The group of the cells that a task's gate trains before the search."""

Count = Annotated[StrictInt, Field(ge=1)]


class Score(Value):
    weights: dict[str, FiniteFloat]
    """On z-scores within the pool. Lower is better; a negative weight turns that round."""
    penalties: dict[str, Annotated[FiniteFloat, Field(ge=0)]] = Field(default_factory=dict)
    """Added for each flag that is 1."""

    @model_validator(mode="after")
    def _has_weight(self) -> Self:
        if not any(self.weights.values()):
            raise ValueError("needs a weight other than 0, as in `weights: {val_loss: 1}`.")
        return self

    @property
    def metrics(self) -> list[str]:
        return list(self.weights | self.penalties)


class Seeds(Value):
    discovery: Count = 4
    confirm: Count = 5
    step: Count = 2
    max: Count = 11

    @model_validator(mode="after")
    def _ascend(self) -> Self:
        if not self.discovery <= self.confirm <= self.max:
            got = f"{self.discovery}, {self.confirm} and {self.max}"
            raise ValueError(f"needs discovery ≤ confirm ≤ max, but they are {got}.")
        return self

    def cells(self, candidates: int, top: int) -> tuple[int, int]:
        """The least and the most cells that a search which finds a leader can take."""
        first, finalists = candidates * self.discovery, min(top, candidates)
        second = self.after(self.discovery) - self.discovery
        return first + finalists * second, first + finalists * (self.max - self.discovery)

    def after(self, current: int) -> int:
        """How many seeds the next round has."""
        return self.confirm if current < self.confirm else min(current + self.step, self.max)


class Candidate(Value):
    name: str
    settings: dict[str, Any]
    """The study's `base`, merged with this candidate's overrides."""
    config: dict[str, Any]
    """The same after the task's `resolve` hook: what `train` is given."""
    identity: dict[str, Any] = Field(default_factory=dict)
    """What the task's `identity` hook says of this config."""


class Comparison(Value):
    """Arms that are trained on the same seeds, outside the ranking. The first is the control."""

    name: str
    origin: str
    """What the arms' overrides were applied to: `base`, a candidate or `locked`."""
    seeds: int
    arms: list[Candidate]
    higher: list[str] = Field(default_factory=list)
    """Metrics outside the score on which higher is better."""

    @property
    def group(self) -> str:
        return GATE if self.name == GATE else f"compare/{self.name}"


class Inventory(Value):
    """The files of a source or a target. It can be large, so the ledger holds only its `id`."""

    files: Listing
    sizes: dict[str, int]
    sessions: list[list[str]] | None = None
    """The task's fingerprints, a list for each session; None if no task has parsed the files."""

    @cached_property
    def id(self) -> str:
        return digests.of_bytes(self.model_dump_json())

    @cached_property
    def marks(self) -> frozenset[str]:
        """Two sets of data overlap when they share a mark."""
        filled = (digest for name, digest in self.files.items() if self.sizes[name])
        return frozenset(filled).union(*self.sessions or [])


class Files(Value):
    """How the ledger names a set of files."""

    digest: str
    """As `sha256sum` gives it, which leaves out the name of a lone file."""
    listing: str
    """Covers the names too, which tasks read as sessions or labels."""
    count: int
    inventory: str

    @classmethod
    def of(cls, inventory: Inventory) -> "Files":
        return cls(
            digest=digests.of_listing(inventory.files),
            listing=digests.of_json(inventory.files),
            count=len(inventory.files),
            inventory=inventory.id,
        )


class Cell(Value):
    group: str
    candidate: str
    seed: int
    inputs: str
    """The digest of everything else that decides the result: config, data, code and source."""

    @property
    def key(self) -> tuple[str, str, int, str]:
        return (self.group, self.candidate, self.seed, self.inputs)

    def __str__(self) -> str:
        return f"{self.candidate} seed {self.seed}"


class Declaration(Value):
    entry: str
    """The module, within the snapshot, that has `train` and `evaluate`."""
    hooks: list[str]
    code: Listing
    trained_with: str
    """The code that cells are keyed by. It stays as it was after `amend --keep-results`."""
    data: dict[str, Any]
    base: dict[str, Any]
    candidates: list[Candidate]
    score: Score
    seeds: Seeds
    top: int
    gate: Comparison | None
    source: Files
    target: Files
    seal: int
    """The ledger entry that sealed the target."""

    @cached_property
    def by_name(self) -> dict[str, Candidate]:
        return {candidate.name: candidate for candidate in self.candidates}

    @property
    def simulated(self) -> bool:
        return self.data.get("simulated") is True

    def score_of(self, group: str) -> Score | None:
        return self.score if group == SEARCH else None

    def inputs(self, candidate: Candidate) -> str:
        shared = [self.entry, self.data, self.trained_with, self.source.listing]
        return digests.of_json([candidate.config, *shared])

    def cell(self, candidate: Candidate, seed: int, group: str = SEARCH) -> Cell:
        inputs = self.inputs(candidate)
        return Cell(group=group, candidate=candidate.name, seed=seed, inputs=inputs)

    def cells(self, comparison: Comparison) -> list[Cell]:
        seeds, group = range(comparison.seeds), comparison.group
        return [self.cell(arm, seed, group) for seed in seeds for arm in comparison.arms]

    def config_file(self, candidate: Candidate, seed: int) -> str:
        """The text of `config.json`, the first of the four locked parts."""
        content = {"task": self.entry, "candidate": candidate.name, "seed": seed}
        return json.dumps(content | {"config": candidate.config, "data": self.data}, indent=2)


def changes(old: Declaration, new: Declaration) -> list[str]:
    """What tells two declarations apart, in the study file's words."""
    found = [
        f"{key}: {_show(before)} → {_show(after)}"
        for key, before, after in _differing(_settings(old), _settings(new))
    ]
    if old.by_name.keys() == new.by_name.keys() and list(old.by_name) != list(new.by_name):
        found.append("candidates: their order, which settles ties, changed")
    if code := digests.differences(old.code, new.code):
        found.append(f"code: {some(code)}")
    for side, was, now in [("source", old.source, new.source), ("target", old.target, new.target)]:
        if was.listing != now.listing:
            found.append(f"{side}: the files changed ({was.count} then, {now.count} now)")
    return found


def flatten(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys joined by dots."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        nested = isinstance(value, dict) and value
        flat |= flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


def _settings(declaration: Declaration) -> dict[str, Any]:
    plain = declaration.model_dump(include={"data", "base", "score", "seeds", "top"})
    candidates = {candidate.name: candidate.settings for candidate in declaration.candidates}
    gate = declaration.gate.seeds if declaration.gate else 0
    return plain | {"task": declaration.entry, "candidates": candidates, "gate_seeds": gate}


def _differing(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            inner = f"{path}.{key}" if path else key
            yield from _differing(old.get(key, ...), new.get(key, ...), inner)
    elif old != new and repr(old) != repr(new):  # repr, because NaN is unequal to itself
        yield path, old, new


def _show(value: Any) -> str:
    return "absent" if value is ... else f"{json.dumps(value, ensure_ascii=False):.80}"
