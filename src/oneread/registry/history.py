"""What has happened to a target, under any name and by any study in the workspace."""

from functools import cache

from oneread.errors import InputError
from oneread.platform.values import Value
from oneread.registry import events, schema
from oneread.registry.chain import Entry
from oneread.registry.ledger import Reading


class History(Value):
    sealed: Entry
    openings: list[Entry]
    looks: list[Entry]
    openers: list[str] = []  # noqa: RUF012
    """Who may open it besides its sealer. For a named target, the latest sealing decides."""

    @property
    def seal(self) -> events.Sealed:
        assert isinstance(self.sealed.event, events.Sealed)
        return self.sealed.event

    def looked(self, *how: str) -> list[events.Looked]:
        looks = (entry.event for entry in self.looks)
        return [look for look in looks if isinstance(look, events.Looked) and look.how in how]


def seals(tx: Reading) -> dict[int, tuple[Entry, events.Sealed]]:
    found = tx.entries(schema.ledger.c.kind == events.Sealed.kind)
    return {e.seq: (e, e.event) for e in found if isinstance(e.event, events.Sealed)}


def seal(tx: Reading, seq: int) -> events.Sealed:
    if found := seals(tx).get(seq):
        return found[1]
    raise InputError(f"Ledger entry {seq} did not seal a target.")


def _inventories(tx: Reading) -> dict[int, frozenset[str]]:
    """For each seal, every inventory that was ever taken of the same files."""
    sealed = {seq: event.target for seq, (_, event) in seals(tx).items()}
    known: dict[str, set[str]] = {}
    for target in sealed.values():
        known.setdefault(target.digest, set()).add(target.inventory)
    for entry in tx.entries(schema.ledger.c.kind == events.Identified.kind):
        if isinstance(entry.event, events.Identified):
            known[sealed[entry.event.seal].digest].add(entry.event.inventory)
    return {seq: frozenset(known[target.digest]) for seq, target in sealed.items()}


def _marks(tx: Reading, inventories: frozenset[str]) -> frozenset[str]:
    return frozenset().union(*(tx.inventory(digest).marks for digest in inventories))


def marks(tx: Reading, seq: int) -> frozenset[str]:
    return _marks(tx, _inventories(tx)[seq])


def of(tx: Reading, seq: int) -> History:
    """Two targets count as one if they share a file or a session."""
    inventories = _inventories(tx)
    load = cache(lambda key: _marks(tx, key))

    def is_same(entry: Entry) -> bool:
        assert isinstance(entry.event, events.Opened | events.Looked)
        ours, theirs = inventories[seq], inventories[entry.event.seal]
        return ours == theirs or not load(ours).isdisjoint(load(theirs))

    def matching(kind: str) -> list[Entry]:
        return list(filter(is_same, tx.entries(schema.ledger.c.kind == kind)))

    everything = seals(tx)
    entry, own = everything[seq]
    latest = [sealed for _, sealed in everything.values() if own.name and sealed.name == own.name]
    return History(
        sealed=entry,
        openers=(latest or [own])[-1].openers,
        openings=matching(events.Opened.kind),
        looks=matching(events.Looked.kind),
    )
