"""Gathering a target's history from the ledger."""

import math
from functools import cache

from oneread.errors import InputError
from oneread.platform.settings import FIRST
from oneread.protocol import events
from oneread.protocol.entry import Entry, in_order
from oneread.protocol.openings import READS, PaperHistory, TargetHistory, joint_of
from oneread.protocol.state import State
from oneread.registry.ledger.transaction import Reading

_SHARED: dict[tuple[frozenset[str], frozenset[str]], bool] = {}
"""Whether two targets share data, by the digests of their inventories."""


def seals(tx: Reading) -> dict[int, tuple[Entry, events.Sealed]]:
    found = tx.entries(events.Sealed.kind)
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
    for entry in tx.entries(events.Identified.kind):
        if isinstance(entry.event, events.Identified):
            known[sealed[entry.event.seal].digest].add(entry.event.inventory)
    return {seq: frozenset(known[target.digest]) for seq, target in sealed.items()}


def _marks(tx: Reading, inventories: frozenset[str]) -> frozenset[str]:
    return frozenset().union(*(tx.inventory(digest).marks for digest in inventories))


def marks(tx: Reading, seq: int) -> frozenset[str]:
    return _marks(tx, _inventories(tx)[seq])


def of(tx: Reading, seq: int) -> TargetHistory:
    """Two targets count as one if they share a file or a session."""
    sights = _about(tx, [seq], tx.entries(events.Opened.kind, events.Looked.kind))
    everything = seals(tx)
    entry, sealing = everything[seq]
    latest = [
        sealed for _, sealed in everything.values() if sealing.name and sealed.name == sealing.name
    ]
    return TargetHistory(
        sealed=entry,
        openers=(latest or [sealing])[-1].openers,
        openings=[sight for sight in sights if sight.kind == events.Opened.kind],
        looks=[sight for sight in sights if sight.kind == events.Looked.kind],
    )


def _about(tx: Reading, targets: list[int], sights: list[Entry]) -> list[Entry]:
    """The openings and looks among `sights` that met the data of any of these seals."""
    if not sights:
        return []
    inventories = _inventories(tx)
    load = cache(lambda key: _marks(tx, key))
    own = {inventories[seq] for seq in targets}

    def share_data(ours: frozenset[str], theirs: frozenset[str]) -> bool:
        if (ours, theirs) not in _SHARED:
            _SHARED[ours, theirs] = ours == theirs or not load(ours).isdisjoint(load(theirs))
        return _SHARED[ours, theirs]

    @cache
    def is_same(seal: int) -> bool:
        return any(share_data(ours, inventories[seal]) for ours in own)

    return [
        sight
        for sight in sights
        if isinstance(sight.event, events.Opened | events.Looked) and is_same(sight.event.seal)
    ]


def of_paper(tx: Reading, state: State) -> PaperHistory | None:
    if (member := state.declaration.paper) is None:
        return None
    paper = tx.paper(member.paper)
    seen = []
    if joint := paper.joint_of(state):
        sights = tx.entries(events.Opened.kind, before=joint)
        sights += [
            entry
            for entry in tx.entries(events.Looked.kind)
            if isinstance(entry.event, events.Looked) and entry.event.how in READS
        ]
        seen = in_order(_about(tx, paper.joints[joint].seals, sights))
    return PaperHistory(entries=paper.entries, joint=joint, seen=seen)


def of_study(tx: Reading, state: State) -> TargetHistory:
    """That of the first target, with those of the further ones."""
    further = {name: of_target(tx, state, name) for name in state.declaration.more_targets}
    return of_target(tx, state, FIRST).replace(further=further)


def of_target(tx: Reading, state: State, target: str) -> TargetHistory:
    """Nothing can tell a mended target from a new one, so what has counted once stays counted."""
    if target not in state.declaration.targets:
        raise InputError(f"`{state.study}` has no target named `{target}`.")
    past = of(tx, state.declaration.targets[target].seal)
    compared = [entry.seq for entry in state.entries if isinstance(entry.event, events.Compared)]
    opened = (seq for seq, opening in state.openings.items() if opening.event.target == target)
    first_opened = min((seq for seq in opened if seq > state.named_at[target]), default=math.inf)

    def is_of_a_sibling(entry: Entry) -> bool:
        """A study's targets may share files. Reading one then chooses nothing for another, if
        that and all that meets it were declared by that time."""
        assert isinstance(entry.event, events.Opened)
        own = entry.study == state.study and entry.seq > state.named_at[target]
        compared_since = any(entry.seq < seq < first_opened for seq in compared)
        return own and entry.event.target != target and not compared_since

    openings = [entry for entry in past.openings if not is_of_a_sibling(entry)]
    if (paper := of_paper(tx, state)) and paper.joint:
        openings = [e for e in openings if e.study == state.study or joint_of(e) != paper.joint]
    looks = list(past.looks)
    for former, until in state.seals.items():
        if until is not None:
            then = of(tx, former)
            openings += [entry for entry in then.openings if entry.seq < until]
            looks += [entry for entry in then.looks if entry.seq < until]
    counted = {entry.seq for entry in openings}
    resumptions = [
        entry
        for entry in tx.entries(events.Resumed.kind)
        if isinstance(entry.event, events.Resumed) and entry.event.opening in counted
    ]
    return past.replace(
        openings=in_order(openings), looks=in_order(looks), resumptions=resumptions, paper=paper
    )
