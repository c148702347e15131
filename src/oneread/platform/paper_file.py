"""Reading a paper's file: a study file with `methods:` or `datasets:`, each pair of which is an
ordinary study."""

import contextlib
import itertools
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict

from oneread.errors import InputError
from oneread.platform import fileset
from oneread.platform.member import Member
from oneread.platform.settings import Config, Name, Settings, directed, merge, named_configs
from oneread.platform.study_file import CUSTODIAN, PAPER_KEYS, StudyFile
from oneread.platform.values import Value, flatten
from oneread.platform.words import folded, nearest, some
from oneread.platform.yaml_file import Document, Place

MAX_MEMBERS = 5_000
_OF_BOTH = ("base", "inputs", "identity", "licences", "resources", "timeout")
OVERRIDES = {
    "datasets": (
        *("source", "validation", "target", "data", "rehearse", "prior_reads", "openers"),
        *("score", "headline", *_OF_BOTH),
    ),
    "methods": (
        *("task", "python", "code", "candidates", "grid", "space", "tune", "explored"),
        *("selection", "seeds", "top", "final", "retain", "gate_seeds", *_OF_BOTH),
    ),
}
"""The keys that a data set and a method may set."""
_MERGED = ("base", "data", "tune", "identity", "licences", "resources")
"""These merge with the paper's own key by key. Every other key is replaced."""
_LISTED = ("candidates", "grid")
_DATA = ("source", "validation", "target", "inputs")


def _named(value: Any) -> Any:
    if not value or not isinstance(value, dict):
        raise ValueError("takes lines of `NAME: {KEY: VALUE}`.")
    named = named_configs(value)
    spelled: dict[str, str] = {}
    for name in named:
        if (first := spelled.setdefault(folded(slug(name)), name)) != name:
            raise ValueError(f"has both `{first}` and `{name}`. Name them further apart.")
    return named


def slug(name: str) -> str:
    """The part of a member's name that stands for a method or a data set."""
    return re.sub(r"[^\w-]", "_", unicodedata.normalize("NFC", name)).rstrip("-") or "_"


class _PaperKeys(Value):
    model_config = ConfigDict(extra="ignore")

    name: Name
    methods: Annotated[dict[str, Config], BeforeValidator(_named)] = {}  # noqa: RUF012
    datasets: Annotated[dict[str, Config], BeforeValidator(_named)] = {}  # noqa: RUF012


@dataclass(frozen=True)
class PaperFile:
    document: Document
    keys: _PaperKeys

    @classmethod
    def of(cls, document: Document) -> "PaperFile":
        paper = cls(document, document.parse(_PaperKeys))
        for group, allowed in OVERRIDES.items():
            for name, own in getattr(paper.keys, group).items():
                if stray := next((key for key in own if key not in allowed), None):
                    raise document.error((group, name, stray), _misplaced(stray, group, name))
        if len(paper.keys.methods) * len(paper.keys.datasets) > MAX_MEMBERS:
            message = f"a paper may have {MAX_MEMBERS:,} pairs of a method and a data set at most."
            raise document.error(("datasets",), message)
        return paper

    @property
    def name(self) -> str:
        return self.keys.name

    @property
    def folder(self) -> Path:
        return self.document.path.parent

    @cached_property
    def members(self) -> dict[Member, StudyFile]:
        """Method by method, so that members with the same task follow each other."""
        found = {}
        for method, dataset in itertools.product(
            self.keys.methods or [""], self.keys.datasets or [""]
        ):
            study = ".".join([self.name, *(slug(part) for part in (dataset, method) if part)])
            member = Member(
                paper=self.name,
                method=method or self.name,
                dataset=dataset or self.name,
                study=study,
            )
            found[member] = self._study_file(member, method, dataset)
        if "tune" in self.document.data and not any(f.settings.space for f in found.values()):
            message = "`tune` needs a method with a `space:`. Add one, or remove this."
            raise self.document.error(("tune",), message)
        return found

    def _study_file(self, member: Member, method: str, dataset: str) -> StudyFile:
        shared = {k: v for k, v in self.document.data.items() if k not in (*PAPER_KEYS, "headline")}
        data: Config = {"final": "all"} | shared
        own = self.keys.methods.get(method, {})
        if "space" in own:
            data = {key: value for key, value in data.items() if key not in _LISTED}
        elif not own.keys().isdisjoint(_LISTED):
            data.pop("space", None)
        lines = dict(self._lines[()])
        for group, name in (("datasets", dataset), ("methods", method)):
            overrides = getattr(self.keys, group).get(name, {})
            for key, value in overrides.items():
                is_merged = key in _MERGED and isinstance(value, dict)
                both = is_merged and isinstance(data.get(key), dict)
                data[key] = merge(data[key], value) if both else value
            lines |= self._lines.get((group, name), {})
        self._refuse_clash(method, dataset)
        data.pop("headline", None)
        if "space" not in data and "tune" not in own:
            data.pop("tune", None)
        if data.keys().isdisjoint(("space", *_LISTED)) and (
            method or data.get("task") != "forecast"
        ):
            data["candidates"] = {member.method: {}}
        for key in ("source", "target", "score"):  # one that is missing belongs to the data set
            if key not in data and dataset:
                lines[(key,)] = self.document.lines["datasets", dataset]
        lines[("name",)] = lines[()]  # one that is too long is mended at the method or data set
        data["name"] = member.study
        words = self.document.words_read_as_booleans
        document = Document(self.document.path, data, lines, words)
        file = StudyFile.of(document)
        _require_one_own_target(file)
        for owner in (("datasets", dataset), ("methods", method)):
            self._refuse_lost_setting(owner, file, own)
        return file

    @cached_property
    def _lines(self) -> dict[Place, dict[Place, int]]:
        """The lines of each method's and data set's keys, and under `()` those of the paper's."""
        found: dict[Place, dict[Place, int]] = {(): {}}
        for place, line in self.document.lines.items():
            owner = place[:2] if place and place[0] in PAPER_KEYS else ()
            if len(owner) != 1:
                found.setdefault(owner, {})[place[len(owner) :]] = line
        return found

    def _refuse_clash(self, method: str, dataset: str) -> None:
        """Neither is the more particular, so neither may silently overrule the other."""
        ours, theirs = self.keys.methods.get(method, {}), self.keys.datasets.get(dataset, {})
        for place in _set_differently(ours, theirs):
            raise self.document.error(
                ("methods", method, *place),
                f"the method `{method}` and the data set `{dataset}` both set "
                f"`{'.'.join(place)}`. Keep it in one of them.",
            )

    def _refuse_lost_setting(self, owner: tuple[str, str], file: StudyFile, method: Config) -> None:
        """A method may vary what its own `base` starts from, and nothing else may."""
        base = flatten(getattr(self.keys, owner[0]).get(owner[1], {}).get("base") or {})
        if not base:
            return
        for under, varied in file.always_replaced().items():
            is_its_own = owner[0] == "methods" and under in method
            if not is_its_own and (lost := base.keys() & varied):
                key = min(lost)
                raise self.document.error(
                    (*owner, "base", *key.split(".")),
                    f"`{key}` also varies under `{under}`, so this value would never reach the "
                    "task. Remove one of the two.",
                )

    def headline(self, dataset: str) -> tuple[str, bool | None] | None:
        """The metric that the file names for the table, and whether higher is better."""
        own = self.keys.datasets.get(dataset, {})
        given = own.get("headline", self.document.data.get("headline"))
        try:
            return None if given is None else directed(given)
        except ValueError as error:
            place = ("datasets", dataset, "headline") if "headline" in own else ("headline",)
            raise self.document.error(place, f"`headline` {error}") from None

    @cached_property
    def data_files(self) -> dict[str, set[Path]]:
        """By key, the files of all members that are on disk."""
        found: dict[str, set[Path]] = {key: set() for key in _DATA}
        settings = [file.settings for file in self.members.values()]
        for key in _DATA:
            patterns = {p for one in settings for p in getattr(one, key)}
            for pattern in patterns:
                with contextlib.suppress(InputError):  # it is sealed, or reported elsewhere
                    found[key].update(fileset.find([pattern], self.folder, key).paths)
        return found


def _set_differently(one: Config, other: Config) -> Iterator[tuple[str, ...]]:
    for key in [key for key in one if key in other]:
        if isinstance(one[key], dict) and isinstance(other[key], dict):
            yield from ((key, *inner) for inner in _set_differently(one[key], other[key]))
        elif one[key] != other[key]:
            yield (key,)


def _misplaced(key: str, group: str, name: str) -> str:
    other = next(kind for kind in OVERRIDES if kind != group)
    said = f"`{key}` under `{group}.{name}`"
    if key in OVERRIDES[other]:
        return f"{said} belongs under `{other}:`, or at the top of the file."
    if key in Settings.model_fields:
        return f"{said} belongs at the top of the file."
    hint = nearest(key, OVERRIDES[group])
    if not hint.startswith("Did"):
        hint = (
            f"A setting for the task goes under `base:`. The keys are {some(OVERRIDES[group], 30)}."
        )
    return f"unknown key {said}. {hint}"


def _require_one_own_target(file: StudyFile) -> None:
    target = file.settings.target
    if isinstance(target, dict):
        message = "a paper's data set has one target. Make a data set of each."
        raise file.document.error(("target",), message)
    if target[0].startswith(CUSTODIAN):
        raise file.document.error(
            ("target",),
            "a paper cannot have a target that a custodian keeps. The custodian counts each "
            "request as an opening, so all methods but the first would be post-selection. Make "
            "one study, with the other methods as the arms of a comparison (docs/custodian.md).",
        )
