"""Sealing and unsealing targets, and recording looks at them that are no openings."""

from collections.abc import Iterable
from pathlib import Path

from oneread.errors import InputError, Refused, VerificationError
from oneread.platform import digests
from oneread.platform.disk import inside
from oneread.platform.inventory import Inventory
from oneread.platform.values import Value
from oneread.platform.words import nearest, some
from oneread.protocol import events
from oneread.protocol.declaration import Files
from oneread.protocol.openings import (
    TargetHistory,
    require_in_vault,
    require_opener,
    require_right_to_note,
)
from oneread.protocol.state import State
from oneread.registry.api.route import Routes, route
from oneread.registry.ledger.transaction import Reading, Writing, actor
from oneread.registry.target import history
from oneread.registry.target.vault import Sink, Splitter, Vault


class TargetUpload(Value):
    """What is said of a target when it is sealed."""

    name: str | None
    inventory: Inventory
    root: str
    openers: list[str]


class Targets(Routes):
    @route("targets/find", "write")
    def find(self, parcel: TargetUpload) -> int | None:
        """The entry in which this user has sealed just this parcel before."""
        with self.storage.ledger.reading() as tx:
            return _find(tx, parcel)

    @route("targets/seal", "write")
    def seal(self, parcel: TargetUpload, chunks: Iterable[bytes]) -> int:
        inventory, vault = parcel.inventory, Vault(self.storage.folder)
        if inventory.files.keys() != inventory.sizes.keys() or min(inventory.sizes.values()) < 0:
            raise InputError("The target's inventory does not give a size for each file.")
        for name in inventory.files:
            inside(Path("/target"), name)
        cipher, recipient = vault.put(inventory, chunks)
        with self.storage.ledger.writing() as tx:
            if earlier := _find(tx, parcel):
                vault.path(cipher).unlink()
                return earlier
            tx.keep(inventory.model_dump_json())
            sealed = events.Sealed(
                name=parcel.name,
                target=Files.of(inventory),
                sessions=None if inventory.sessions is None else len(inventory.sessions),
                size=sum(inventory.sizes.values()),
                cipher=cipher,
                recipient=recipient,
                root=parcel.root,
                openers=parcel.openers,
            )
            return tx.append("", sealed).seq

    @route("targets/named", "read")
    def named(self, name: str) -> int:
        with self.storage.ledger.reading() as tx:
            known = {e.name: seq for seq, (_, e) in history.seals(tx).items() if e.name}
        if name not in known:
            hint = nearest(name, known) if known else f"Seal it with `oneread seal {name} FILES`."
            raise InputError(f"This workspace has no sealed target named `{name}`. {hint}")
        return known[name]

    @route("targets/history", "read")
    def history(self, seal: int) -> TargetHistory:
        with self.storage.ledger.reading() as tx:
            history.seal(tx, seal)
            return history.of(tx, seal)

    @route("targets/study_history", "read")
    def study_history(self, study: str) -> TargetHistory:
        with self.storage.ledger.reading() as tx:
            # These are enough, and its results can be many.
            needed = (
                events.Declared,
                events.Amended,
                events.Extended,
                events.Compared,
                events.Locked,
                events.Opened,
            )
            kinds = [event.kind for event in needed]
            declared = State(study, tx.entries(*kinds, study=study))
            return history.of_study(tx, declared)

    @route("targets/read_back", "write")
    def read_back(self, seal: int) -> None:
        """Decrypt a target and hash its files. Nothing of it is kept or leaves the registry."""
        sealed = self._intact(seal)
        with self.storage.ledger.reading() as tx:
            splitter = Splitter(tx.inventory(sealed.target.inventory))
        Vault(self.storage.folder).get(sealed.cipher, splitter.write)
        if problems := splitter.finish():
            raise VerificationError(
                f"The vault does not give the target back: {some(problems)}.\n"
                "Keep your own copy, and restore the vault from a backup."
            )

    @route("targets/unseal", "write")
    def unseal(self, seal: int, reason: str | None, token: str, sink: Sink) -> None:
        """Record an opening, and then stream. A request that is sent again has the same `token`."""
        sealed, attempt = self._intact(seal), digests.of_bytes(token)
        with self.storage.ledger.writing() as tx:
            past = history.of(tx, seal)
            require_opener(past, actor())
            if breaks := tx.breaks():
                raise VerificationError(
                    f"Nothing was opened: {some(breaks)}.\nRun `oneread verify`."
                )
            opened = events.Opened(
                seal=seal,
                number=past.count + 1,
                comparison=None,
                versions={},
                attempt=attempt,
                declaration=(reason or "").strip() or None,
            )
            mine = (e.event for e in past.openings if not e.study and e.user == actor().user)
            if not any(isinstance(e, events.Opened) and e.attempt == attempt for e in mine):
                tx.append("", opened)
        Vault(self.storage.folder).get(sealed.cipher, sink)

    def _intact(self, seal: int) -> events.Sealed:
        with self.storage.ledger.reading() as tx:
            sealed = history.seal(tx, seal)
        require_in_vault(sealed)
        if problem := Vault(self.storage.folder).problem(sealed.cipher, sealed.recipient):
            raise VerificationError(
                f"Nothing was opened or deleted: {problem}.\nRestore it from a backup."
            )
        return sealed

    @route("targets/note", "write")
    def note(self, look: events.Looked) -> None:
        """Record a look that was taken elsewhere, unless it is on the record already."""
        with self.storage.ledger.writing() as tx:
            history.seal(tx, look.seal)
            past = history.of(tx, look.seal)
            if (look.text, look.opening) in [(k.text, k.opening) for k in past.looked(look.how)]:
                return
            require_right_to_note(past, look, actor())
            tx.append("", look)
            if look.how == "before":
                for study in dict.fromkeys(entry.study for entry in past.openings if entry.study):
                    _relabel(tx, tx.state(study), {entry.seq for entry in past.openings})
                _relabel_papers(tx)


def _relabel(tx: Writing, state: State, openings: set[int]) -> None:
    results = (result for result in state.evaluations.values() if result.opening in openings)
    if versions := [result.version for result in results if not result.post_selection]:
        tx.append(state.study, events.Relabelled(versions=versions))


def _relabel_papers(tx: Writing) -> None:
    """A prior read of one of a paper's targets could have shaped every member."""
    joints = tx.entries(events.JointOpening.kind)
    for joint in (entry.event for entry in joints):
        assert isinstance(joint, events.JointOpening)
        for state in map(tx.state, joint.locks):
            if state.evaluations and (paper := history.of_paper(tx, state)) and paper.seen:
                _relabel(tx, state, set(state.openings))


def _find(tx: Reading, parcel: TargetUpload) -> int | None:
    files = Files.of(parcel.inventory)
    found = None
    for seq, (entry, sealed) in history.seals(tx).items():
        if sealed.name != parcel.name:
            continue
        same_user = entry.user == actor().user
        if same_user and (sealed.target, sealed.openers) == (files, parcel.openers):
            found = seq
        elif parcel.name:
            # Its sealer may seal the same files again, to add a parser or change the openers.
            found = None
            if not same_user or sealed.target.listing != files.listing:
                raise Refused(
                    f"The name `{parcel.name}` is taken by what {entry.user} sealed on "
                    f"{entry.at[:10]}, and a sealed target never changes.\nChoose another name."
                )
    return found
