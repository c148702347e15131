"""The study file: its keys, and the candidates and score that they amount to."""

import itertools
import json
import math
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt, field_validator

from oneread.errors import InputError
from oneread.platform import yaml_file
from oneread.platform.declaration import Count, Score, Seeds
from oneread.platform.snapshot import Code
from oneread.platform.values import Value

FILE_NAMES = ("study.yaml", "study.yml")
SEALED = "sealed:"
MAX_CELLS = 100_000

Config = dict[str, Any]


def plain_name(name: str) -> str:
    """A name that is safe in a file name, a URL and MLflow's registry."""
    name = unicodedata.normalize("NFC", name)
    if not re.fullmatch(r"\w([\w. -]{0,98}\w)?", name):
        raise ValueError(
            "takes up to 100 letters, digits, spaces, `_`, `-` and `.`, "
            f"and starts and ends with a letter or digit, which {name!r:.60} does not."
        )
    return name


def _named_configs(value: Any) -> Any:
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
Texts = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Block = Annotated[Config, BeforeValidator(lambda v: {} if v is None else v)]
NamedConfigs = Annotated[dict[str, Config], BeforeValidator(_named_configs)]


class Settings(Value):
    """The keys of a study file; docs/study-file.md describes them."""

    name: Name
    task: str
    source: Annotated[Texts, Field(min_length=1)]
    target: Annotated[Texts, Field(min_length=1)]
    code: Texts = Field(default_factory=list)
    data: Block = Field(default_factory=dict)
    base: Block = Field(default_factory=dict)
    candidates: Any = None
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    score: Score = Field(default=None)  # type: ignore[assignment]
    seeds: Seeds = Seeds()
    top: Count = 5
    prior_reads: Texts = Field(default_factory=list)
    openers: Texts = Field(default_factory=list)
    gate_seeds: Annotated[StrictInt, Field(ge=0, le=100)] = 3
    rehearse: Texts = Field(default_factory=list)
    retain: Literal["all", "finalists"] = "all"
    identity: Block = Field(default_factory=dict)
    licences: dict[Literal["code", "model", "source", "target"], str] = Field(default_factory=dict)

    @field_validator("seeds", mode="before")
    @classmethod
    def _fixed_count(cls, value: Any) -> Any:
        return (
            dict.fromkeys(["discovery", "confirm", "max"], value) if type(value) is int else value
        )

    @field_validator("candidates")
    @classmethod
    def _mapping_or_folder(cls, value: Any) -> Any:
        if not value or not isinstance(value, dict | str):
            raise ValueError("takes lines of `NAME: {overrides}`, or a folder of NAME.yaml files.")
        return _named_configs(value)


@dataclass(frozen=True)
class StudyFile:
    document: yaml_file.Document
    settings: Settings

    @classmethod
    def read(cls, path: Path) -> "StudyFile":
        """Read a study file or the one in a folder. No path in it is followed yet."""
        path = path.expanduser().absolute()
        if path.is_dir():
            path = next((path / n for n in FILE_NAMES if (path / n).exists()), path / FILE_NAMES[0])
        if not path.exists():
            raise InputError(
                f"There is no study file at {path}.\n"
                "Name the file or its folder, or start one with `oneread init DIR`."
            )
        document = yaml_file.read(path)
        return cls(document, document.parse(Settings))

    @property
    def folder(self) -> Path:
        return self.document.path.parent

    @property
    def sealed_name(self) -> str | None:
        first, *others = self.settings.target
        named = first.startswith(SEALED) and not others
        return first.removeprefix(SEALED).strip() if named else None

    def score(self, code: Code) -> Score:
        return self.settings.score or Score.model_validate(self._default("score", code))

    def candidates(self, code: Code) -> dict[str, Config]:
        """Each candidate's settings, in the declared order."""
        settings = self.settings
        given = settings.candidates or (
            {"": {}} if settings.grid else self._default("candidates", code)
        )
        named = self._folder(given) if isinstance(given, str) else given
        size = len(named) * math.prod(map(len, settings.grid.values()))
        if (cells := settings.seeds.cells(size, settings.top)[1]) > MAX_CELLS:
            message = f"the study could take {cells:,} cells, and the limit is {MAX_CELLS:,}."
            raise self.document.error(("seeds",), f"{message} Use fewer candidates or seeds.")
        expanded = {}
        for name, overrides in named.items():
            for values in itertools.product(*settings.grid.values()):
                config, label = merge(settings.base, overrides or {}), []
                for key, value in zip(settings.grid, values, strict=True):
                    label.append(f"{key}={value if isinstance(value, str) else json.dumps(value)}")
                    for step in reversed(key.split(".")):
                        value = {step: value}
                    config = merge(config, value)
                expanded[" ".join(filter(None, [name, ",".join(label)]))] = config
        try:
            if len(expanded) < size:
                raise ValueError("lists a value twice. Keep one.")
            return dict(_named_configs(expanded))
        except ValueError as error:
            raise self.document.error(("grid",), f"`grid` {error}") from None

    def _default(self, key: str, code: Code) -> Any:
        if not code.builtin:
            raise self.document.error((), f"the key `{key}` is missing. Add it.")
        name = f"{code.entry}/defaults.yaml"
        return yaml_file.parse(code.files[name], Path(name)).data[key]

    def _folder(self, name: str) -> dict[str, Config]:
        found: dict[str, Any] = {}
        for path in sorted((self.folder / name).glob("[!.]*")):
            if path.suffix.lower() in (".yaml", ".yml"):
                if path.stem in found:
                    raise InputError(f"{path.parent} has two files for `{path.stem}`. Keep one.")
                found[path.stem] = yaml_file.read(path).data
        try:
            if not found:
                raise ValueError(f"names {self.folder / name}, which holds no NAME.yaml file.")
            return dict(_named_configs(found))
        except ValueError as error:
            raise self.document.error(("candidates",), f"`candidates` {error}") from None


def merge(base: Config, overrides: Config) -> Config:
    """Mappings merge key by key; anything else, lists included, is replaced."""
    merged = dict(base)
    for key, value in overrides.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both else value
    return merged
