"""The part of the ledger that a release carries, and whether any of it is withheld."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from oneread.errors import VerificationError
from oneread.platform import digests
from oneread.platform.words import some
from oneread.protocol import events
from oneread.protocol.entry import GENESIS, Entry, Link, chained
from oneread.protocol.state import State
from oneread.reporting.release.redaction import RedactedEntry

FILE = "manifests/ledger.jsonl"


def withhold(entry: Entry, hide: Callable[[str, object], bool]) -> Entry:
    kept = {
        name: pair for name, pair in json.loads(entry.private).items() if not hide(name, pair[1])
    }
    return entry.replace(private=json.dumps(kept))


def write(everything: Sequence[Entry], shown: Sequence[Entry]) -> bytes:
    """Other studies' entries appear by their digest alone, which is all that the chain needs."""
    whole = {entry.seq: entry for entry in shown}
    last = max(whole)
    lines = (
        whole[e.seq].model_dump()
        if e.seq in whole
        else {"seq": e.seq, "digest": digests.of_bytes(e.text)}
        for e in everything
        if e.seq <= last
    )
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def pins(shown: Sequence[Entry]) -> dict[str, str]:
    """The digests of the entries that were edited, by their numbers. The chain has none of them."""
    edited = (entry for entry in shown if isinstance(entry, RedactedEntry))
    return {str(entry.seq): digests.of_json(entry.model_dump()) for entry in edited}


def read(content: bytes, pinned: Mapping[str, str]) -> list[Entry]:
    entries: list[Entry] = []
    last = Link(seq=0, hash=GENESIS)
    for line in map(json.loads, content.splitlines()):
        seq = last.seq + 1
        if "text" not in line:
            last = Link(seq=seq, hash=chained(last.hash, line["digest"]))
            continue
        entry: Entry
        if "digest" in line:
            entry = edited = RedactedEntry.model_validate(line)
            intact = pins([edited]).items() <= pinned.items()
            intact = intact and edited.hash == chained(last.hash, edited.digest)
        else:
            entry = Entry.model_validate(line)
            intact = entry.is_intact(last.hash, may_withhold=True)
        if entry.seq != seq or not intact:
            raise VerificationError(f"{FILE}: the chain breaks at entry {seq}")
        entries.append(entry)
        last = entry.link
    return entries


@dataclass(frozen=True)
class Completeness:
    problems: list[str]
    unchecked: list[str]


def completeness(entries: Sequence[Entry], state: State, index: bytes | None) -> Completeness:
    """`index` lists the entries that are due. The first releases have none."""
    shown = {entry.seq for entry in entries}
    if index is not None:
        withheld = [seq for seq in json.loads(index) if seq not in shown]
        problem = f"{FILE} withholds entry {some(withheld)}, of this study or its target"
        return Completeness([problem] if withheld else [], [])
    unchecked = []
    if hidden := entries[-1].seq - len(shown):
        unchecked.append(
            f"that the {hidden:,} of {entries[-1].seq:,} entries shown by their digest alone all "
            "belong to other studies, as the release does not list its own"
        )
    return Completeness(list(_missing_openings(entries, state)), unchecked)


def _missing_openings(entries: Sequence[Entry], state: State) -> Iterator[str]:
    """An opening's number says how many came before it."""
    openings = [entry.event for entry in entries if isinstance(entry.event, events.Opened)]
    for place, opened in enumerate(openings, 1):
        if opened.seal == state.declaration.seal and opened.number > place:
            yield f"{FILE} withholds an opening that came before opening {opened.number}"
