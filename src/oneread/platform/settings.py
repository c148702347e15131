"""The keys of a study file, and the values that each may take."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    StrictInt,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from oneread.platform.commands import Commands
from oneread.platform.placeholders import OF_VALIDATION
from oneread.platform.space import Space
from oneread.platform.values import Texts, Value, added

MAX_CELLS = 100_000
MAX_DEPTH = 32
MAX_GRID_KEYS = 100
"""More would not fit into a candidate's name."""
MAX_CONFIG_BYTES = 50_000_000
"""Of all candidates' or arms' settings together, as JSON. The ledger holds each in full."""

Config = dict[str, Any]


def _unquoted(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.strip().isdecimal() else value


Whole = Annotated[StrictInt, BeforeValidator(_unquoted)]
Count = Annotated[Whole, Field(ge=1)]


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
    # Bounded, so that every seed fits the 32 bits that random generators take.
    first: Annotated[Whole, Field(ge=0, le=2_000_000_000)] = added(0)

    @model_validator(mode="after")
    def _ascend(self) -> Self:
        if not self.discovery <= self.confirm <= self.max:
            got = f"{self.discovery}, {self.confirm} and {self.max}"
            raise ValueError(f"needs discovery ≤ confirm ≤ max, but they are {got}.")
        return self

    def numbers(self, count: int) -> range:
        """The first `count` seeds."""
        return range(self.first, self.first + count)

    def race_budget(self, candidates: int) -> int:
        """The cells that a race may take: by default 4 for each candidate, and 35."""
        return (self.discovery + 2) * candidates + 7 * self.confirm

    def race_cells(self, candidates: int) -> tuple[int, int]:
        """The least that a race can take if all runs are valid and every model depends on its seed,
        and the most that any can."""
        start, contenders = candidates * self.discovery, min(3, candidates)
        most = min(self.race_budget(candidates), candidates * self.max)
        steps = math.ceil((self.confirm - self.discovery) / self.step)
        each = min(steps * self.step, self.max - self.discovery, (most - start) // contenders)
        return start + contenders * each, most

    def cells(self, candidates: int, top: int) -> tuple[int, int]:
        """The least and the most cells that a search which finds a leader can take."""
        first, finalists = candidates * self.discovery, min(top, candidates)
        second = self.after(self.discovery) - self.discovery
        return first + finalists * second, first + finalists * (self.max - self.discovery)

    def after(self, current: int) -> int:
        """How many seeds the next round has."""
        return self.confirm if current < self.confirm else min(current + self.step, self.max)


SelectionName = Literal["fixed", "race"]
FinalName = Literal["best", "all", "refit"]
FIRST = ""
"""The key of a study's first target, named or not. Each further one goes by its name."""
VALIDATION = "validation."
"""Before the name of each metric that `evaluate` gives on the validation data."""
_RACE_SEEDS = {"discovery": 2, "step": 1, "max": 100}
"""Where a race's defaults are not those of `Seeds`."""


class Search(Value):
    """The keys that say how candidates are selected."""

    selection: SelectionName = "fixed"
    seeds: Seeds = Field(default={}, validate_default=True)
    top: Count = 5

    @field_validator("seeds", mode="before")
    @classmethod
    def _with_defaults(cls, value: Any, info: ValidationInfo) -> Any:
        value = _unquoted(value)
        if type(value) is int:
            return dict.fromkeys(["discovery", "confirm", "max"], value)
        if isinstance(value, Mapping) and info.data.get("selection") == "race":
            return _RACE_SEEDS | dict(value)
        return value

    @field_validator("seeds")
    @classmethod
    def _show_a_spread(cls, seeds: Seeds, info: ValidationInfo) -> Seeds:
        if seeds.discovery == 1 and info.data.get("selection") == "race":
            raise ValueError("must start a race with 2 or more. For one, use `selection: fixed`.")
        return seeds

    def cells(self, candidates: int) -> tuple[int, int]:
        """The least and the most that the search can take."""
        if self.selection == "race":
            return self.seeds.race_cells(candidates)
        return self.seeds.cells(candidates, self.top)


def directed(given: Any) -> tuple[str, bool | None]:
    """A metric's name, and whether higher is better if that is said."""
    if isinstance(given, str):
        return given, None
    if not (isinstance(given, dict) and list(given.values()) in (["higher"], ["lower"])):
        raise ValueError("takes a name, `{NAME: lower}` or `{NAME: higher}`.")
    ((name, better),) = given.items()
    return name, better == "higher"


class Tune(Value):
    trials: Annotated[Count, Field(le=MAX_CELLS)] = 30
    finalists: Count = 3
    sampler: Literal["tpe", "random"] = "tpe"
    seed: Annotated[Whole, Field(ge=0, lt=2**32)] = 0
    """The sampler's."""
    metric: str | None = None
    prune: Any = None

    @field_validator("prune")
    @classmethod
    def _one_curve(cls, value: Any) -> Any:
        if value is not None:
            directed(value)
        return value


class Resources(Value):
    """For each cell."""

    cpus: Count | None = None
    gpus: Annotated[Whole, Field(ge=0)] | None = None


def as_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    part = r"(\d+(?:\.\d+)?)\s*(d|h|m|s)[a-z]*\s*"
    text = value.strip().lower()
    if clock := re.fullmatch(r"(\d+):(\d\d):(\d\d)", text):
        text = "{}h{}m{}s".format(*clock.groups())
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if not re.fullmatch(f"({part})+", text) or re.search(r"ms|mil|mic|mo", text):
        raise ValueError("takes a time such as 90s, 45m, 12h or 1d12h.")
    seconds = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
    return sum(float(amount) * seconds[unit] for amount, unit in re.findall(part, text))


def plain_name(name: str) -> str:
    """A name that is safe in a file name, a URL and MLflow's registry."""
    name = unicodedata.normalize("NFC", name)
    if not re.fullmatch(r"\w([\w. -]{0,98}\w)?", name):
        raise ValueError(
            "takes up to 100 letters, digits, spaces, `_`, `-` and `.`, "
            f"and starts and ends with a letter or digit, which {name!r:.60} does not."
        )
    return name


def named_configs(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    for name, overrides in value.items():
        if not (name.strip() and len(name) <= 200 and name.isprintable()):
            raise ValueError(f"has the name {name!r:.60}. Use 1 to 200 printable characters.")
        if not isinstance(overrides, dict | None):
            raise ValueError(f"must give `{name}` a mapping, as in `{name}: {{lr: 0.1}}`.")
    return {name: overrides or {} for name, overrides in value.items()}


Name = Annotated[
    str, BeforeValidator(lambda v: str(v) if type(v) is int else v), AfterValidator(plain_name)
]
Block = Annotated[Config, BeforeValidator(lambda v: {} if v is None else v)]
Patterns = Annotated[Texts, Field(min_length=1)]
NamedTargets = Annotated[dict[Name, Patterns], Field(min_length=1)]
NamedConfigs = Annotated[dict[str, Config], BeforeValidator(named_configs)]


class Settings(Search):
    """The keys of a study file; docs/study-file.md describes them."""

    name: Name
    task: str | Commands
    source: Patterns
    target: list[str] | dict[str, list[str]]
    final: FinalName = "best"
    code: Texts = Field(default_factory=list)
    data: Block = Field(default_factory=dict)
    base: Block = Field(default_factory=dict)
    candidates: Any = None
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    space: Space = Field(default_factory=dict)
    tune: Annotated[Tune, BeforeValidator(lambda v: {} if v is None else v)] = Tune()
    score: Score = Field(default=None)  # type: ignore[assignment]
    explored: Count | None = None
    prior_reads: Texts = Field(default_factory=list)
    openers: Texts = Field(default_factory=list)
    editors: Texts = Field(default_factory=list)
    gate_seeds: Annotated[Whole, Field(ge=0, le=100)] = 3
    rehearse: Texts = Field(default_factory=list)
    retain: Literal["all", "finalists"] = "all"
    identity: Block = Field(default_factory=dict)
    licences: dict[Literal["code", "model", "source", "target"], str] = Field(default_factory=dict)
    contract: bool | None = None
    python: str | None = None
    resources: Resources = Resources()
    timeout: Annotated[float, BeforeValidator(as_seconds), Field(gt=0)] | None = None
    inputs: Texts = Field(default_factory=list)
    validation: Texts = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_validation(self) -> Self:
        used = self.task.placeholders("train") if isinstance(self.task, Commands) else set()
        if not self.validation and (wanted := sorted(used.intersection(OF_VALIDATION))):
            raise ValueError(
                f"has `{{{wanted[0]}}}` in its task, and no `validation:`. Add that key."
            )
        return self

    @field_validator("task", mode="before")
    @classmethod
    def _module_or_commands(cls, value: Any) -> Any:
        """Chosen here, so that an error names the key that is wrong and not both kinds of task."""
        if not isinstance(value, str | dict | Commands):
            raise ValueError("takes a Python file or module, or `train:` and `evaluate:` commands.")
        return Commands.model_validate(value) if isinstance(value, dict) else value

    @field_validator("target", mode="before")
    @classmethod
    def _one_or_named(cls, value: Any) -> Any:
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            raise ValueError("takes names without `-`, as in `target: {a: test/, b: more/}`.")
        kind: Any = NamedTargets if isinstance(value, dict) else Patterns
        return TypeAdapter(kind).validate_python(value)

    @property
    def target_name(self) -> str:
        """Of the first target. Empty if it has none."""
        return next(iter(self.target)) if isinstance(self.target, dict) else ""

    @property
    def targets(self) -> dict[str, list[str]]:
        """Each target's paths, by key."""
        if isinstance(self.target, list):
            return {FIRST: self.target}
        return {FIRST if name == self.target_name else name: p for name, p in self.target.items()}

    @property
    def target_paths(self) -> list[str]:
        return [path for paths in self.targets.values() for path in paths]

    @field_validator("space")
    @classmethod
    def _only_source_of_candidates(cls, space: Space, info: ValidationInfo) -> Space:
        if not space:
            raise ValueError("needs a setting to tune, as in `space: {lr: {log: [1e-5, 1e-1]}}`.")
        if others := [key for key in ("candidates", "grid") if info.data.get(key)]:
            raise ValueError(
                f"cannot stand beside `{others[0]}`, as the best trials are the candidates. Tune "
                "a list of values with `{choice: [A, B]}`, or compare both under `methods:`."
            )
        return space

    @field_validator("tune")
    @classmethod
    def _has_space(cls, tune: Tune, info: ValidationInfo) -> Tune:
        if info.data.get("space") == {}:
            raise ValueError("needs a `space:` with the settings to tune. Add it, or remove this.")
        return tune

    @field_validator("grid", "space")
    @classmethod
    def _keys_within_limits(cls, grid: dict[str, Any]) -> dict[str, Any]:
        if len(grid) > MAX_GRID_KEYS:
            raise ValueError(
                f"has {len(grid):,} keys, and the limit is {MAX_GRID_KEYS}. Move those that do "
                "not vary to `base`."
            )
        if deep := [key for key in grid if key.count(".") >= MAX_DEPTH]:
            raise ValueError(
                f"has the key `{deep[0]:.40}…`, whose dots nest it deeper than the limit of "
                f"{MAX_DEPTH} levels. Use fewer."
            )
        return grid

    @field_validator("candidates")
    @classmethod
    def _mapping_or_folder(cls, value: Any) -> Any:
        if not value or not isinstance(value, dict | str):
            raise ValueError("takes lines of `NAME: {overrides}`, or a folder of NAME.yaml files.")
        return named_configs(value)


def within_limit(configs: Iterable[tuple[str, Config]]) -> dict[str, Config]:
    """Takes them one by one, so that too many are refused before they fill the memory."""
    taken, size = {}, 0
    for name, config in configs:
        size += len(json.dumps(config))
        if size > MAX_CONFIG_BYTES:
            raise ValueError(
                f"the settings pass the limit of {MAX_CONFIG_BYTES // 10**6} MB in all, as each "
                "candidate or arm has its own copy of `base`. Move long lists and texts into a "
                "file of the code, and give its name."
            )
        taken[name] = config
    return taken


def merge(base: Config, overrides: Config) -> Config:
    """Mappings merge key by key; anything else, lists included, is replaced."""
    merged = dict(base)
    for key, value in overrides.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both else value
    return merged
