"""Sealing targets, and recording looks at them that are no openings."""

from collections.abc import Iterable
from pathlib import Path

from oneread.errors import InputError, Refused
from oneread.platform.declaration import Files, Inventory
from oneread.platform.disk import inside
from oneread.platform.values import Value
from oneread.platform.words import nearest
from oneread.registry import events, history, mirror
from oneread.registry.history import History
from oneread.registry.ledger import Reading, Writing, actor, reading, writing
from oneread.registry.part import Part, route
from oneread.registry.record import Record
from oneread.registry.vault import Vault


class Parcel(Value):
    """What is said of a target when it is sealed."""

    name: str | None
    inventory: Inventory
    root: str
    openers: list[str]


class Targets(Part):
    @route("write")
    def find(self, parcel: Parcel) -> int | None:
        """The entry in which this user has sealed just this parcel before."""
        with reading(self.storage) as tx:
            return _find(tx, parcel)

    @route("write")
    def seal(self, parcel: Parcel, chunks: Iterable[bytes]) -> int:
        inventory, vault = parcel.inventory, Vault(self.storage.folder)
        if inventory.files.keys() != inventory.sizes.keys() or min(inventory.sizes.values()) < 0:
            raise InputError("The target's inventory does not give a size for each file.")
        for name in inventory.files:
            inside(Path("/target"), name)
        cipher, recipient = vault.put(inventory, chunks)
        with writing(self.storage) as tx:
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

    @route("read")
    def named(self, name: str) -> int:
        with reading(self.storage) as tx:
            known = {e.name: seq for seq, (_, e) in history.seals(tx).items() if e.name}
        if name not in known:
            hint = nearest(name, known) if known else f"Seal it with `oneread seal {name} FILES`."
            raise InputError(f"This workspace has no sealed target named `{name}`. {hint}")
        return known[name]

    @route("read")
    def history(self, seal: int) -> History:
        with reading(self.storage) as tx:
            history.seal(tx, seal)
            return history.of(tx, seal)

    @route("write")
    def note(self, look: events.Looked) -> None:
        """Record a look that was taken elsewhere, unless it is on the record already."""
        with writing(self.storage) as tx:
            history.seal(tx, look.seal)
            past = history.of(tx, look.seal)
            if (look.text, look.opening) in [(k.text, k.opening) for k in past.looked(look.how)]:
                return
            tx.append("", look)
            if look.how == "before":
                for study in dict.fromkeys(entry.study for entry in past.openings):
                    _relabel(tx, tx.record(study), {entry.seq for entry in past.openings})


def _relabel(tx: Writing, record: Record, openings: set[int]) -> None:
    results = (result for result in record.evaluations.values() if result.opening in openings)
    if versions := [result.version for result in results if not result.post_selection]:
        tx.append(record.study, events.Relabelled(versions=versions))
        mirror.sync_versions(tx, record)


def require_opener(past: History) -> None:
    """Without authentication a name proves nothing, so only a list that was given is applied."""
    who, allowed = actor(), [past.sealed.user, *past.openers]
    if (who.authenticated or past.openers) and who.user not in allowed:
        again = f", or {allowed[0]} to seal `{past.seal.name}` again with `--allow`"
        raise Refused(
            f"{who.user} may not open this target: its sealer allows {', '.join(allowed)}.\n"
            "Ask one of them to run the command in a copy of the study's folder"
            f"{again * bool(past.seal.name)}."
        )


def _find(tx: Reading, parcel: Parcel) -> int | None:
    files = Files.of(parcel.inventory)
    found = None
    for seq, (entry, sealed) in history.seals(tx).items():
        if sealed.name != parcel.name:
            continue
        own = entry.user == actor().user
        if own and (sealed.target, sealed.openers) == (files, parcel.openers):
            found = seq
        elif parcel.name:
            # Its sealer may seal the same files again, to add a parser or change the openers.
            found = None
            if not own or sealed.target.listing != files.listing:
                raise Refused(
                    f"The name `{parcel.name}` is taken by what {entry.user} sealed on "
                    f"{entry.at[:10]}, and a sealed target never changes.\nChoose another name."
                )
    return found
