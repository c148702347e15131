"""An entry of the ledger: the text that is hashed, and the event that it holds."""

import json
from collections.abc import Iterable
from functools import cached_property
from typing import Any, get_origin

from oneread.errors import VerificationError
from oneread.platform import digests
from oneread.platform.values import Value
from oneread.protocol.events import KINDS, Event

GENESIS = "0" * 64
WITHHELD = "(withheld)"
_STAND_INS: dict[object, object] = {list: [WITHHELD], dict: {}}


class Actor(Value):
    user: str
    host: str
    authenticated: bool = False
    remote: bool = False
    """Whether they act through a server."""


class Link(Value):
    """A place in the chain. Its hash covers every entry up to it."""

    seq: int
    hash: str


class Entry(Value):
    seq: int
    study: str
    """Empty for what belongs to a target rather than to a study."""
    kind: str
    text: str
    """The JSON that is hashed, byte for byte."""
    private: str
    """JSON of [salt, value] by name, for the values whose digests are in `text`."""
    hash: str

    @cached_property
    def _content(self) -> dict[str, Any]:
        content: dict[str, Any] = json.loads(self.text)
        return content

    @cached_property
    def _values(self) -> dict[str, Any]:
        return {name: value for name, (_, value) in json.loads(self.private).items()}

    @cached_property
    def event(self) -> Event:
        try:
            kind, body = KINDS[self.kind], self._content["body"] | self._content.get("more", {})
            later = self._content.get("later", {})
            body |= {name: later[name] for name in kind.ignorable if name in later}
            for name in self._content["private"].keys() & kind.private:
                stand_in = _STAND_INS.get(get_origin(kind.model_fields[name].annotation), WITHHELD)
                body[name] = self._values.get(name, stand_in)
            return kind.model_validate(body)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise VerificationError(
                f"Ledger entry {self.seq} cannot be read: it is damaged, or from a newer oneread.\n"
                "Run `oneread verify`, and restore the workspace from a backup or upgrade."
            ) from error

    @property
    def at(self) -> str:
        return str(self._content["at"])

    @property
    def user(self) -> str:
        return str(self._values.get("user", WITHHELD))

    @property
    def host(self) -> str:
        return str(self._values.get("host", WITHHELD))

    @property
    def link(self) -> Link:
        return Link(seq=self.seq, hash=self.hash)

    def is_intact(self, previous: str, may_withhold: bool = False) -> bool:
        try:
            content, private = self._content, json.loads(self.private)
            given = {name: digests.of_json(pair) for name, pair in private.items()}
            expected = content["private"]
            return (
                self.hash == chained(previous, digests.of_bytes(self.text))
                and [self.seq, self.study, self.kind]
                == [content[k] for k in ("seq", "study", "kind")]
                and (given.items() <= expected.items() if may_withhold else given == expected)
            )
        except (ValueError, KeyError, TypeError, AttributeError):
            return False


def in_order(entries: Iterable[Entry]) -> list[Entry]:
    """Each of them once."""
    return sorted({entry.seq: entry for entry in entries}.values(), key=lambda entry: entry.seq)


def chained(previous: str, content: str) -> str:
    """An entry's hash. The text enters by its digest, so an extract can skip other studies."""
    return digests.of_bytes(previous + content)
