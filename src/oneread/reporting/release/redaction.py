"""Keeping config values out of a release.

A config is part of the text that the ledger hashes. So an entry that holds such a value enters
the chain by its digest, and an edited copy stands beside it. The manifest pins that copy.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from oneread.errors import InputError
from oneread.platform import digests
from oneread.platform.values import flatten
from oneread.protocol import events
from oneread.protocol.declaration import Candidate, Declaration, Files
from oneread.protocol.entry import Entry
from oneread.protocol.state import State
from oneread.reporting.release import privacy
from oneread.reporting.views.attachments import MOST_BYTES

_SHORTEST = 4
_BLOCKS = ("", "base.", "config.", "data.")


class RedactedDeclaration(Declaration):
    """Gives the digests that the declaration gave, which its results are filed under."""

    originals: dict[str, str]

    def inputs(self, candidate: Candidate) -> str:
        digest = super().inputs(candidate)
        return self.originals.get(digest, digest)

    def subset(self, files: Files) -> str:
        digest = super().subset(files)
        return self.originals.get(digest, digest)


class RedactedEntry(Entry):
    digest: str
    """Of the text that it had."""
    originals: dict[str, str]
    """Digests over configs: what each was, by what it is after the edit."""

    @cached_property
    def event(self) -> events.Event:
        event = Entry(**self.model_dump(include=set(Entry.model_fields))).event
        if not isinstance(event, events.Declared):
            return event
        fields = {name: getattr(event.declaration, name) for name in Declaration.model_fields}
        return event.replace(declaration=RedactedDeclaration(**fields, originals=self.originals))


def values_named(state: State, name: str) -> list[str]:
    """The text that a config key has anywhere in the study, or `name` if it is such text."""
    settings = list(_settings(state))
    keyed = [value for key, value in settings if name in [block + key for block in _BLOCKS]]
    found = list(dict.fromkeys(privacy.texts(keyed)))
    if not keyed and any(name in text for text in privacy.texts([v for _, v in settings])):
        found = [name]
    long_enough = [text for text in found if len(text) >= _SHORTEST]
    if (keyed or found) and not long_enough:
        raise InputError(
            f"`--redact` takes text of {_SHORTEST} or more characters out of a config, and "
            f"`{name}` has none. Name another key."
        )
    return long_enough


def keys(state: State) -> list[str]:
    return list(dict.fromkeys(key for key, _ in _settings(state)))


def _settings(state: State) -> Iterator[tuple[str, Any]]:
    made = [e.event.declaration for e in state.entries if isinstance(e.event, events.Declared)]
    configs = [block for declaration in made for block in (declaration.base, declaration.data)]
    configs += [config for arm in state.configs.values() for config in (arm.settings, arm.config)]
    configs += [
        {key: dimension.get("choice", [])}
        for declaration in made
        if declaration.tuning
        for key, dimension in declaration.tuning.space.items()
    ]
    for config in configs:
        yield from flatten(config).items()


class Redaction:
    def __init__(self, values: Sequence[str] = ()) -> None:
        self.values = list(dict.fromkeys(values))
        # Each value has its own mark, so that configs which differed still do.
        self._marks = {
            spelling: f"(redacted {number})"
            for number, value in enumerate(self.values, 1)
            for spelling in (value, json.dumps(value)[1:-1])
        }
        longest_first = sorted(self._marks, key=len, reverse=True)
        self.pattern = "|".join(map(re.escape, longest_first))

    def apply(self, value: Any) -> Any:
        """To text, or to every string in something that JSON can hold."""
        if not self.values:
            return value
        if isinstance(value, str):
            return re.sub(self.pattern, lambda match: self._marks[match[0]], value)
        if isinstance(value, dict):
            return {self.apply(key): self.apply(item) for key, item in value.items()}
        return [self.apply(item) for item in value] if isinstance(value, list) else value

    def touches(self, value: Any) -> bool:
        return bool(self.values) and json.dumps(self.apply(value)) != json.dumps(value)

    def entry(self, entry: Entry, state: State) -> Entry:
        """`state` is the study's, as the ledger has it."""
        if not self.values or not self.touches((content := json.loads(entry.text))["body"]):
            return entry
        text = json.dumps(content | {"body": self.apply(content["body"])}, separators=(",", ":"))
        edited = entry.replace(text=text)
        try:
            event = type(entry.event).model_validate(self.apply(entry.event.model_dump()))
        except ValueError:
            raise InputError(
                f"A redacted value is also one of oneread's own words, in entry {entry.seq}.\n"
                "Give `--redact` a longer part of it."
            ) from None
        originals = {}
        if isinstance(entry.event, events.Declared) and isinstance(event, events.Declared):
            originals = self._originals(entry.event.declaration, event.declaration, state)
        return RedactedEntry(
            **edited.model_dump(), digest=digests.of_bytes(entry.text), originals=originals
        )

    def _originals(self, old: Declaration, new: Declaration, state: State) -> dict[str, str]:
        sides = [old.source, *(held.files for held in old.targets.values())]
        pairs = {new.subset(files): old.subset(files) for files in sides}
        for arm in state.configs.values():
            pairs[new.inputs(arm.replace(config=self.apply(arm.config)))] = old.inputs(arm)
        return {edited: original for edited, original in pairs.items() if edited != original}

    def files(self, folder: Path, paths: Iterable[Path]) -> list[str]:
        """Edit those that are text, and return their names. A gate finds what is left."""
        edited = []
        for path in paths if self.values else ():
            if not path.is_file() or path.stat().st_size > MOST_BYTES:
                continue
            try:
                text = path.read_bytes().decode()
            except UnicodeDecodeError:
                continue
            if "\0" not in text and self.touches(text):
                path.write_bytes(self.apply(text).encode())
                edited.append(path.relative_to(folder).as_posix())
        return edited
