"""Adding to the hash chain, and finding where it is broken."""

import json
import secrets
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from oneread.platform import digests
from oneread.protocol.entry import GENESIS, Actor, Entry, Link, chained
from oneread.protocol.events import Event

START = Link(seq=0, hash=GENESIS)
_UNDER_MORE = ("isolation", "stated")
"""Released clients refuse any other field there. Under `later`, each takes those that it knows."""


def entry_after(head: Link, study: str, event: Event, actor: Actor) -> Entry:
    body = event.model_dump()
    values = {name: body.pop(name, None) for name in event.private}
    values |= {"user": actor.user, "host": actor.host}
    private = {name: [secrets.token_hex(16), value] for name, value in values.items() if value}
    later = {name: body.pop(name) for name in event.ignorable if name in body}
    more = {name: later.pop(name) for name in _UNDER_MORE if name in later}
    content = {
        "seq": head.seq + 1,
        "study": study,
        "kind": event.kind,
        "at": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "body": body,
        "private": {name: digests.of_json(pair) for name, pair in private.items()},
    }
    if more:
        content["more"] = more
    if later:
        content["later"] = later
    text = json.dumps(content, separators=(",", ":"))
    return Entry(
        seq=head.seq + 1,
        study=study,
        kind=event.kind,
        text=text,
        private=json.dumps(private),
        hash=chained(head.hash, digests.of_bytes(text)),
    )


def breaks(entries: Iterable[Entry], head: Link, last: Link = START) -> Iterator[str]:
    """Every place where the ledger's entries after `last` depart from its chain."""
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
