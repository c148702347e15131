"""Sealing targets, and recording looks at them that are no openings."""

from collections.abc import Iterable
from pathlib import Path

from oneread.errors import InputError, Refused
from oneread.platform.disk import inside
from oneread.platform.inventory import Inventory
from oneread.platform.values import Value
from oneread.platform.words import nearest
from oneread.protocol import events
from oneread.protocol.declaration import Files
from oneread.protocol.openings import TargetHistory
from oneread.protocol.state import State
from oneread.registry.api.route import Routes, route
from oneread.registry.ledger.transaction import Reading, Writing, actor
from oneread.registry.target import history
from oneread.registry.target.vault import Vault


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

    @route("targets/note", "write")
    def note(self, look: events.Looked) -> None:
        """Record a look that was taken elsewhere, unless it is on the record already."""
        with self.storage.ledger.writing() as tx:
            history.seal(tx, look.seal)
            past = history.of(tx, look.seal)
            if (look.text, look.opening) in [(k.text, k.opening) for k in past.looked(look.how)]:
                return
            tx.append("", look)
            if look.how == "before":
                for study in dict.fromkeys(entry.study for entry in past.openings):
                    _relabel(tx, tx.state(study), {entry.seq for entry in past.openings})


def _relabel(tx: Writing, state: State, openings: set[int]) -> None:
    results = (result for result in state.evaluations.values() if result.opening in openings)
    if versions := [result.version for result in results if not result.post_selection]:
        tx.append(state.study, events.Relabelled(versions=versions))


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
