"""The ledger's entries and the hash chain that links them."""

import json
import secrets
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from oneread.errors import VerificationError
from oneread.platform import digests
from oneread.platform.values import Value
from oneread.registry.events import KINDS, Event

GENESIS = "0" * 64
WITHHELD = "(withheld)"


class Actor(Value):
    user: str
    host: str
    authenticated: bool = False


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

    @classmethod
    def after(cls, head: Link, study: str, event: Event, actor: Actor) -> "Entry":
        body = event.model_dump()
        values = {name: body.pop(name) for name in event.private}
        values |= {"user": actor.user, "host": actor.host}
        private = {name: [secrets.token_hex(16), v] for name, v in values.items() if v}
        place = {"seq": head.seq + 1, "study": study, "kind": event.kind}
        text = json.dumps(
            place
            | {"at": datetime.now(UTC).isoformat(timespec="milliseconds"), "body": body}
            | {"private": {name: digests.of_json(pair) for name, pair in private.items()}},
            separators=(",", ":"),
        )
        link = chained(head.hash, digests.of_bytes(text))
        return cls.model_validate(
            place | {"text": text, "private": json.dumps(private), "hash": link}
        )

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
            kind, body = KINDS[self.kind], dict(self._content["body"])
            for name in self._content["private"].keys() & kind.private:
                several = kind.model_fields[name].default_factory is list
                body[name] = self._values.get(name, [WITHHELD] if several else WITHHELD)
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


def chained(previous: str, content: str) -> str:
    """An entry's hash. The text enters by its digest, so an extract can skip other studies."""
    return digests.of_bytes(previous + content)


def breaks(entries: Iterable[Entry], head: Link) -> Iterator[str]:
    """Every place where the whole ledger departs from its chain."""
    last = Link(seq=0, hash=GENESIS)
    for entry in entries:
        if entry.seq != last.seq + 1:
            yield f"ledger {_span(last.seq + 1, entry.seq - 1)} removed"
        elif not entry.is_intact(last.hash):
            yield f"ledger entry {entry.seq} ({entry.kind}) was edited"
        last = entry.link
    if head.seq > last.seq:
        yield f"the ledger is truncated: {_span(last.seq + 1, head.seq)} removed"
    elif head != last:
        yield f"the ledger ends at entry {last.seq}, which is not its recorded head"


def _span(first: int, last: int) -> str:
    return f"entry {first} was" if first == last else f"entries {first} to {last} were"
