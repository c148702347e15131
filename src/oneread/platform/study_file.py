"""Reading a study file, and the candidates and score that it amounts to."""

import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oneread.errors import InputError
from oneread.platform import fileset, yaml_file
from oneread.platform.commands import Commands
from oneread.platform.settings import (
    FIRST,
    MAX_CELLS,
    Config,
    Score,
    Settings,
    merge,
    named_configs,
    within_limit,
)
from oneread.platform.snapshot import Code
from oneread.platform.values import flatten
from oneread.platform.words import nearest

FILE_NAMES = ("study.yaml", "study.yml")
SEALED, CUSTODIAN = "sealed:", "custodian:"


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
        """Each candidate's settings, in the declared order."""
        settings = self.settings
        given = settings.candidates or (
            {"": {}} if settings.grid else self._default("candidates", code)
        )
        named = self._folder(given) if isinstance(given, str) else given
        size = len(named) * math.prod(map(len, settings.grid.values()))
        if (cells := settings.cells(size)[1]) > MAX_CELLS:
            message = f"the study could take {cells:,} cells, and the limit is {MAX_CELLS:,}."
            raise self.document.error(("seeds",), f"{message} Use fewer candidates or seeds.")
        try:
            expanded = within_limit(self._expand(named))
        except ValueError as error:
            raise self.document.error(("base",), str(error)) from None
        try:
            if len(expanded) < size:
                raise ValueError("lists a value twice. Keep one.")
            return dict(named_configs(expanded))
        except ValueError as error:
            raise self.document.error(("grid",), f"`grid` {error}") from None

    def _expand(self, named: dict[str, Config]) -> Iterator[tuple[str, Config]]:
        settings = self.settings
        for name, overrides in named.items():
            for values in itertools.product(*settings.grid.values()):
                config, label = merge(settings.base, overrides or {}), []
                for key, value in zip(settings.grid, values, strict=True):
                    label.append(f"{key}={value if isinstance(value, str) else json.dumps(value)}")
                    for step in reversed(key.split(".")):
                        value = {step: value}
                    config = merge(config, value)
                yield " ".join(filter(None, [name, ",".join(label)])), config

    def require_config_keys(self, candidates: dict[str, Config]) -> None:
        """Every candidate must have what the commands take from its config."""
        if not isinstance(task := self.settings.task, Commands):
            return
        used = task.placeholders("train") | task.placeholders("evaluate")
        keys = sorted(name.removeprefix("config.") for name in used if name.startswith("config."))
        for name, config in candidates.items() if keys else []:
            known = config | flatten(config)
            if absent := [key for key in keys if key not in known]:
                hint = nearest(absent[0], known) if known else "Add it under `base:`."
                message = f"`{name}` has no `{absent[0]}` for `{{config.{absent[0]}}}`. {hint}"
                raise self.document.error(("task",), message)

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
            return dict(named_configs(found))
        except ValueError as error:
            raise self.document.error(("candidates",), f"`candidates` {error}") from None
