"""A task that is made of commands, and its keys."""

import posixpath
import re
import shlex
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, field_validator, model_validator

from oneread.platform import placeholders
from oneread.platform.spelling import Booleans, Lists, Spelling, as_text, config_file_text
from oneread.platform.values import Texts, Value, added
from oneread.platform.words import nearest

__all__ = ["Commands", "Pattern", "Take", "as_text", "config_file_text", "fill"]

_SHELL = ("|", "||", "&&", "&", ";", ">", ">>", "<", "2>&1")


def _as_words(command: Any) -> Any:
    if not isinstance(command, str):
        return [as_text(word) for word in command] if isinstance(command, list) else command
    try:
        words = shlex.split(command.replace("\\\n", " "))
    except ValueError as error:
        raise ValueError(f"cannot be split: {error}. Close it, or write a list.") from None
    if operators := [word for word in words if word in _SHELL]:
        raise ValueError(
            f"has `{operators[0]}`, and no shell runs. Put the steps in a script, or write the "
            "command as a list to pass that as an argument."
        )
    return words


Words = Annotated[list[str], BeforeValidator(_as_words), Field(min_length=1)]
Take = Literal["last", "min", "max"]


class Pattern(Value):
    """How a metric is read from what a command prints."""

    pattern: str
    take: Take = "last"
    """Which of the matches is the result."""


def _pattern(name: str, written: Any) -> str | Pattern:
    """One that takes the last match is stored as its text, however it was written."""
    if isinstance(written, Pattern):
        written = written.model_dump()
    keys = written if isinstance(written, dict) else {"pattern": written}
    if unknown := [key for key in keys if key not in Pattern.model_fields]:
        hint = nearest(unknown[0], Pattern.model_fields)
        raise ValueError(f"has the unknown key `{unknown[0]}` for `{name}`. {hint}")
    pattern, take = keys.get("pattern"), keys.get("take", "last")
    if not isinstance(pattern, str):
        raise ValueError(rf"needs a pattern for `{name}`, in quotes, as in 'loss: (\S+)'.")
    if take not in get_args(Take):
        raise ValueError(f"has `take: {as_text(take):.60}` for `{name}`. Use last, min or max.")
    try:
        groups = re.compile(pattern).groups
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise ValueError(f"has a broken pattern for `{name}`: {error}.") from None
    if groups != 1:
        raise ValueError(rf"needs one group around the number of `{name}`, as in 'loss: (\S+)'.")
    return pattern if take == "last" else Pattern(pattern=pattern, take=take)


class Commands(Value):
    train: Words
    evaluate: Words
    predict: Words | None = added(None)
    metrics: dict[str, str | Pattern] = Field(default_factory=dict)
    keep: Texts = Field(default_factory=list)
    place: dict[str, str] = Field(default_factory=dict)
    booleans: Booleans = added("bare")
    lists: Lists = added("json")
    folder: str = Field(default=".", exclude=True)
    """Where the code is. Like the place of the data, that is no part of the declaration."""

    @field_validator("metrics", mode="before")
    @classmethod
    def _are_patterns(cls, metrics: Any) -> Any:
        if not isinstance(metrics, dict):
            return metrics
        return {name: _pattern(name, written) for name, written in metrics.items()}

    @field_validator("keep")
    @classmethod
    def _stay_inside(cls, patterns: list[str]) -> list[str]:
        for path in map(posixpath.normpath, patterns):
            if path.partition("/")[0] in ("", ".", ".."):
                raise ValueError(f"takes paths inside the working folder, which {path} is not.")
        return patterns

    @field_validator("place")
    @classmethod
    def _are_relative(cls, places: dict[str, str]) -> dict[str, str]:
        for path in map(posixpath.normpath, places):
            if path.startswith("/") or posixpath.basename(path) in (".", ".."):
                raise ValueError(f"takes relative paths that end in a name, which {path} is not.")
        return places

    @model_validator(mode="after")
    def _placeholders_fit(self) -> Self:
        for name in placeholders.PLACEHOLDERS:
            for word in [*self.words(name), *self.places(name).values()]:
                placeholders.check(word, name)
        scoring = self.placeholders("evaluate")
        if not scoring & {"root", "files"}:
            raise ValueError(
                "must give `evaluate` its data, as `{root}` or `{files}` or through `place:`. "
                "Otherwise it would never see the target."
            )
        serving = self.placeholders("predict")
        if self.predict and not ("predictions" in serving and serving & {"root", "files"}):
            raise ValueError(
                "must give `predict` its input, as `{files}` or `{root}` or through `place:`, and "
                "the CSV file to write, as `{predictions}`."
            )
        return self

    def words(self, name: str) -> list[str]:
        return {"train": self.train, "evaluate": self.evaluate, "predict": self.predict or []}[name]

    def places(self, name: str) -> dict[str, str]:
        """`evaluate` gets no validation data by `place:`, or it could score that for the target.
        `predict` gets the places for which it has the placeholders."""
        if name == "predict":
            return {
                place: path
                for place, path in self.place.items()
                if self.predict
                and all(placeholders.is_known(n, name) for n in placeholders.names_in([path]))
            }
        withheld = set(() if name == "train" else placeholders.OF_VALIDATION)
        return {
            k: v for k, v in self.place.items() if withheld.isdisjoint(placeholders.names_in([v]))
        }

    def placeholders(self, name: str) -> set[str]:
        return set(placeholders.names_in([*self.words(name), *self.places(name).values()]))

    @property
    def patterns(self) -> dict[str, Pattern]:
        return {
            name: Pattern(pattern=given) if isinstance(given, str) else given
            for name, given in self.metrics.items()
        }

    @property
    def spelling(self) -> Spelling:
        return Spelling(self.booleans, self.lists)

    def fill(
        self, words: list[str], values: Mapping[str, Any], code: Mapping[str, bytes] | None = None
    ) -> list[str]:
        """A command's arguments. `code`, the snapshot's files, shows whether it starts Hydra."""
        return placeholders.fill(words, values, self.spelling, code or {})

    def outline(self, name: str, candidate: str, config: dict[str, Any]) -> list[str]:
        """A command and its `place:` for one candidate. What all candidates share is left as the
        name of its placeholder."""
        used = self.placeholders(name)
        values: dict[str, Any] = {word: word for word in used}
        values |= {"files": ["files"], "validation": ["validation"]}
        for kind in ("data", "inputs"):
            values[kind] = {word.removeprefix(f"{kind}."): word for word in used}
        values |= {"candidate": candidate, "config": config}
        return self.fill(self.words(name), values) + fill(list(self.places(name).values()), values)


def fill(words: list[str], values: Mapping[str, Any]) -> list[str]:
    """As `Commands.fill`, with the defaults of `booleans:` and `lists:`."""
    return placeholders.fill(words, values, Spelling(), {})
