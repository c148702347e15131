"""What a study commits to before anything trains, and the cells that follow from it."""

import json
from functools import cached_property
from typing import Any

from pydantic import Field

from oneread.platform import digests
from oneread.platform.digests import Listing
from oneread.platform.inventory import Inventory
from oneread.platform.member import Member
from oneread.platform.settings import FIRST, FinalName, Score, Seeds, SelectionName
from oneread.platform.space import Space
from oneread.platform.values import Value, added

SEARCH = "search"
"""The group of the cells that are ranked."""
GATE = "gate"
"""The group of the cells that a task's gate trains before the search."""
REFIT = "refit"
"""The group of the cell that trains the winner once more, under `final: refit`."""
TUNE = "tune"
"""The group of a tuning's trials."""
COMPARE = "compare/"
"""How the group starts of the cells of a user's comparison."""
_TRIAL_SEED = 1_000_000
"""After the study's first seed. No search or comparison may have that many seeds."""


class Candidate(Value):
    name: str
    settings: dict[str, Any]
    """The study's `base`, merged with this candidate's overrides."""
    config: dict[str, Any]
    """The same after the task's `resolve` hook: what `train` is given."""
    identity: dict[str, Any] = Field(default_factory=dict)
    """What the task's `identity` hook says of this config."""
    selected: dict[str, float] = added({})
    """Only for a refit: the candidate's mean metrics in the search."""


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
        return GATE if self.name == GATE else COMPARE + self.name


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


class HeldOut(Value):
    files: Files
    seal: int
    """The ledger entry that sealed them."""


class Validation(Value):
    files: Files
    in_training: bool = added(False)
    """Whether `train` asks for these files."""
    in_source: bool = added(False)
    """Whether the source has some of their files, sessions or rows."""


class Tuning(Value):
    """The study file's `space` and `tune`, with what they leave to the score filled in."""

    space: Space
    trials: int
    finalists: int
    sampler: str
    seed: int
    metric: str
    prune: str | None = None
    prune_higher: bool = False
    """Whether a higher value of the curve `prune` is better."""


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
    """With `tuning` it is declared empty, and the study's state fills it with the finalists."""
    score: Score
    seeds: Seeds
    top: int
    gate: Comparison | None
    source: Files
    target: Files
    explored: int | None = added(None)
    """How many trials the exploration had from which the candidates were taken."""
    seal: int
    """The ledger entry that sealed the target."""
    selection: SelectionName = added("fixed")
    """As the study file has it."""
    rule: str = added("")
    """The selection rule's stored name. Empty for the first two, whose name is `selection`."""
    validation: Validation | None = added(None)
    pins: dict[str, str] = added({})
    """Of the study's `inputs:`, by name."""
    final: FinalName = added("best")
    target_name: str = added("")
    more_targets: dict[str, HeldOut] = added({})
    outside: Listing = added({})
    """Outside code that changed after results had loaded it, as an amendment accepted it."""
    tuning: Tuning | None = added(None)
    paper: Member | None = added(None)

    @property
    def targets(self) -> dict[str, HeldOut]:
        """By key: `FIRST`, and then the name of each further one."""
        return {FIRST: HeldOut(files=self.target, seal=self.seal)} | self.more_targets

    @property
    def open_data(self) -> dict[str, Files]:
        """The data that is not held out, by side."""
        return {"source": self.source} | (
            {"validation": self.validation.files} if self.validation else {}
        )

    def name_of(self, target: str) -> str:
        return target or self.target_name

    @cached_property
    def by_name(self) -> dict[str, Candidate]:
        return {candidate.name: candidate for candidate in self.candidates}

    @property
    def simulated(self) -> bool:
        return self.data.get("simulated") is True

    def score_of(self, group: str) -> Score | None:
        return self.score if group in (SEARCH, TUNE) else None

    def inputs(self, candidate: Candidate) -> str:
        shared = [self.entry, self.data, self.trained_with, self.source.listing]
        if self.pins:
            shared.append(self.pins)
        if self.seeds.first:  # so that runs on the seeds of another start never count
            shared.append(str(self.seeds.first))
        if self.validation:
            shared.append({"validation": self.validation.files.listing})
        if candidate.selected:
            shared.append(candidate.selected)
        return digests.of_json([candidate.config, *shared])

    def subset(self, files: Files) -> str:
        """The digest of the source or the target, with what `data` says of it."""
        return digests.of_json([files.listing, self.data])

    def cell(self, candidate: Candidate, seed: int, group: str = SEARCH) -> Cell:
        inputs = self.inputs(candidate)
        return Cell(group=group, candidate=candidate.name, seed=seed, inputs=inputs)

    def trial_cell(self, candidate: Candidate) -> Cell:
        return self.cell(candidate, self.seeds.first + _TRIAL_SEED, TUNE)

    @cached_property
    def trial_basis(self) -> str:
        """A digest of all that trials depend on. While it stays, an amendment keeps them."""
        if self.tuning is None:
            return ""
        fixed = self.tuning.model_dump(exclude={"trials", "finalists"})
        start = self.inputs(Candidate(name="", settings={}, config=self.base))
        return digests.of_json([fixed, self.score.weights[self.tuning.metric] > 0, start])

    def cells(self, comparison: Comparison) -> list[Cell]:
        seeds, group = self.seeds.numbers(comparison.seeds), comparison.group
        return [self.cell(arm, seed, group) for seed in seeds for arm in comparison.arms]

    def config_file(self, candidate: Candidate, seed: int) -> str:
        """The text of `config.json`, the first of the four locked parts."""
        content: dict[str, Any] = {"task": self.entry, "candidate": candidate.name, "seed": seed}
        content |= {"config": candidate.config, "data": self.data}
        if self.pins:
            content["inputs"] = self.pins
        if candidate.selected:
            content |= {"final": True, "selected": candidate.selected}
        return json.dumps(content, indent=2)
