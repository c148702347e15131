"""The part of the ledger that a release carries."""

import json
from collections.abc import Callable, Sequence

from oneread.platform import digests
from oneread.protocol.entry import Entry
from oneread.reporting.release import check_release
from oneread.reporting.release.redaction import RedactedEntry

FILE = check_release.LEDGER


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


def read(content: bytes) -> list[Entry]:
    """Of a release that `check_release` has passed."""
    lines = [line for line in map(json.loads, content.splitlines()) if "text" in line]
    return [(RedactedEntry if "digest" in line else Entry).model_validate(line) for line in lines]
