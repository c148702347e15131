"""Reading a study file, and the candidates and score that it amounts to."""

import itertools
import json
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from oneread.errors import InputError
from oneread.platform import blanks, fileset, layers, space, yaml_file
from oneread.platform.commands import Commands
from oneread.platform.layers import Combined, Layer, Setting
from oneread.platform.placeholders import PLACEHOLDERS
from oneread.platform.settings import (
    FIRST,
    MAX_CELLS,
    Config,
    Score,
    Settings,
    named_configs,
    within_limit,
)
from oneread.platform.snapshot import Code
from oneread.platform.spelling import Spelling
from oneread.platform.values import flatten
from oneread.platform.words import nearest

FILE_NAMES = ("study.yaml", "study.yml", "paper.yaml", "paper.yml")
SEALED, CUSTODIAN = "sealed:", "custodian:"
PAPER_KEYS = ("methods", "datasets")


def read_document(path: Path) -> yaml_file.Document:
    """Of a study or a paper: the file `path`, or the one in that folder."""
    path = fileset.expand_home(path).absolute()
    if os.path.isdir(path):  # noqa: PTH112  # false for a name that is too long
        path = next((path / n for n in FILE_NAMES if (path / n).exists()), path / FILE_NAMES[0])
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(
            f"There is no study file at {path}.\n"
            "Name the file or its folder, or start one with `oneread init DIR`."
        )
    return yaml_file.read(path)


def is_paper(document: yaml_file.Document) -> bool:
    return isinstance(document.data, dict) and not document.data.keys().isdisjoint(PAPER_KEYS)


@dataclass(frozen=True)
class StudyFile:
    document: yaml_file.Document
    settings: Settings

    @classmethod
    def read(cls, path: Path) -> "StudyFile":
        """Read a study file or the one in a folder. No path in it is followed yet."""
        document = read_document(path)
        if is_paper(document):
            raise InputError(
                f"{document.path} is a paper, and this needs one study.\n"
                "Name a member with `--method NAME --dataset NAME`."
            )
        return cls.of(document)

    @classmethod
    def of(cls, document: yaml_file.Document) -> "StudyFile":
        return cls(document, blanks.without_open_score(document).parse(Settings))

    @property
    def folder(self) -> Path:
        return self.document.path.parent

    @property
    def sealed_name(self) -> str | None:
        return self.sealed_as(FIRST)

    def sealed_as(self, target: str) -> str | None:
        """The NAME of a target that is given as `sealed:NAME`."""
        return self._after(SEALED, target)

    def card_of(self, target: str) -> Path | None:
        """The FILE of a target that is given as `custodian:FILE`."""
        written = self._after(CUSTODIAN, target)
        return None if written is None else Path(fileset.expand(written, self.folder, "target"))

    def _after(self, prefix: str, target: str) -> str | None:
        first, *others = self.settings.targets[target]
        named = first.startswith(prefix) and not others
        return first.removeprefix(prefix).strip() if named else None

    def score(self, code: Code) -> Score:
        return self.settings.score or Score.model_validate(self._default("score", code))

    def candidates(self, code: Code) -> dict[str, Config]:
        """Each candidate's settings, in the declared order. A study with a `space` has no
        candidates yet, and gives samples of its space."""
        settings = self.settings
        if settings.space:
            return {name: made.config for name, made in self._samples()}
        given = settings.candidates or (
            {"": {}} if settings.grid else self._default("candidates", code)
        )
        named = self._folder(given) if isinstance(given, str) else given
        size = len(named) * math.prod(map(len, settings.grid.values()))
        if (cells := settings.cells(size)[1]) > MAX_CELLS:
            amount = f"{cells:,}" if cells < 10**12 else "trillions of"
            message = f"the study could take {amount} cells, and the limit is {MAX_CELLS:,}."
            raise self.document.error(("seeds",), f"{message} Use fewer candidates or seeds.")
        try:
            expanded = within_limit((name, made.config) for name, made in self._expand(named))
        except ValueError as error:
            raise self.document.error(("base",), str(error)) from None
        try:
            if len(expanded) < size:
                raise ValueError("lists a value twice. Keep one.")
            return dict(named_configs(expanded))
        except ValueError as error:
            raise self.document.error(("grid",), f"`grid` {error}") from None

    def replaced_settings(self) -> Iterator[tuple[Setting, Setting]]:
        """As `Combined.replaced`, over all candidates. Call `candidates` first, for its limits."""
        named = self._named()
        for _, made in self._samples() if self.settings.space else self._expand(named):
            yield from made.replaced

    def always_replaced(self) -> dict[str, set[str]]:
        """By the key that sets them, the dotted settings that no run takes from `base`."""
        written = (flatten(one or {}) for one in self._named().values())
        own = [{key for key, value in one.items() if value != {}} for one in written]
        varied = {"space": set(self.settings.space), "grid": set(self.settings.grid)}
        return varied | {"candidates": set.intersection(*own)}

    def _named(self) -> dict[str, Config]:
        """The candidates that the study lists, or else one that changes nothing."""
        given = self.settings.candidates or {"": {}}
        return self._folder(given) if isinstance(given, str) else given

    def _samples(self) -> Iterator[tuple[str, Combined]]:
        for name, point in space.samples(self.settings.space):
            yield name, self._at_point(self.settings.base, point)

    def at_point(self, base: Config, point: Config) -> Config:
        """A trial's settings, from a value for each key of the space."""
        return self._at_point(base, point).config

    def _at_point(self, base: Config, point: Config) -> Combined:
        tuned = (Layer.of_grid(key, value, "space") for key, value in point.items())
        return self._combine([Layer(("base",), base), *tuned])

    def _expand(self, named: dict[str, Config]) -> Iterator[tuple[str, Combined]]:
        grid, base = self.settings.grid, Layer(("base",), self.settings.base)
        for name, overrides in named.items():
            own = Layer(("candidates", name), overrides or {})
            for values in itertools.product(*grid.values()):
                point = dict(zip(grid, values, strict=True))
                label = [
                    f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in point.items()
                ]
                made = self._combine([base, own, *itertools.starmap(Layer.of_grid, point.items())])
                yield " ".join(filter(None, [name, ",".join(label)])), made

    def overlay(self, start: Config, overrides: Config) -> Config:
        """`overrides` on `start`, as a candidate's are on `base`."""
        return self._combine([Layer(("base",), start), Layer(("arms",), overrides)]).config

    def _combine(self, stack: Sequence[Layer]) -> Combined:
        try:
            return layers.combine(stack, self.is_argument)
        except layers.Clash as clash:
            remedy = (
                "Give them different keys, such as `opt.name` and `opt.lr`. Only a command with "
                "`{overrides}` or `{flags}` can be given both a group's name and its members."
            )
            raise self.document.error(clash.place, f"{clash} {remedy}") from None

    def is_argument(self, key: str) -> bool:
        """Whether `train` is a command that gets this dotted key as an argument of its own."""
        return not self._train_placeholders.isdisjoint(("flags", "overrides", f"config.{key}"))

    @cached_property
    def _train_placeholders(self) -> set[str]:
        task = self.settings.task
        return task.placeholders("train") if isinstance(task, Commands) else set()

    def require_config_keys(self, candidates: dict[str, Config]) -> None:
        """Every candidate must have what the commands take from its config, in a form that they
        can pass."""
        if not isinstance(task := self.settings.task, Commands):
            return
        used = set().union(*map(task.placeholders, PLACEHOLDERS))
        keys = sorted(name.removeprefix("config.") for name in used if name.startswith("config."))
        for name, config in candidates.items() if keys else []:
            known = config | flatten(config)
            if absent := [key for key in keys if key not in known]:
                hint = nearest(absent[0], known) if known else "Add it under `base:`."
                message = f"`{name}` has no `{absent[0]}` for `{{config.{absent[0]}}}`. {hint}"
                raise self.document.error(("task",), message)
        for name, config in candidates.items() if task.spelling != Spelling() else []:
            try:
                for command in PLACEHOLDERS:
                    task.outline(command, name, config)
            except InputError as error:
                raise self.document.error(("task", "lists"), f"in `{name}`: {error}") from None

    def _default(self, key: str, code: Code) -> Any:
        if not code.builtin:
            raise self.document.error((), f"the key `{key}` is missing. Add it.")
        name = f"{code.entry}/defaults.yaml"
        return yaml_file.parse(code.files[name], Path(name)).data[key]

    @cached_property
    def candidate_files(self) -> dict[str, yaml_file.Document]:
        """By name, where `candidates:` names a folder."""
        found: dict[str, yaml_file.Document] = {}
        name = self.settings.candidates
        if not (isinstance(name, str) and os.path.isdir(self.folder / name)):  # noqa: PTH112
            return found
        for path in sorted((self.folder / name).glob("[!.]*")):
            if path.suffix.lower() in (".yaml", ".yml"):
                if path.stem in found:
                    raise InputError(f"{path.parent} has two files for `{path.stem}`. Keep one.")
                fileset.require_file(path)
                found[path.stem] = yaml_file.read(path)
        return found

    def _folder(self, name: str) -> dict[str, Config]:
        found = {stem: document.data for stem, document in self.candidate_files.items()}
        try:
            if not found:
                raise ValueError(f"names {self.folder / name}, which holds no NAME.yaml file.")
            return dict(named_configs(found))
        except ValueError as error:
            raise self.document.error(("candidates",), f"`candidates` {error}") from None
