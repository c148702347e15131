"""Finding a study's targets: on disk, in the vault, or both."""

from dataclasses import dataclass

from oneread.errors import InputError
from oneread.platform import fileset
from oneread.platform.fileset import FileSet
from oneread.platform.inventory import Inventory
from oneread.platform.settings import FIRST
from oneread.platform.words import count
from oneread.protocol import custody
from oneread.protocol.exchange import Card
from oneread.steps.target import exchange_files
from oneread.steps.workspace.session import Session, exists


@dataclass(frozen=True)
class Target:
    seal: int | None
    """The ledger entry that holds these files, if one does."""
    plain: FileSet | None
    """The user's own copy, if all of it is still there."""
    inventory: Inventory
    forbidden: list[str]
    card: Card | None = None
    """If a custodian keeps it."""


def find(session: Session, target: str = FIRST) -> Target:
    """As the study file names it now."""
    file, declared = session.file, session.state().declared
    if name := file.sealed_as(target):
        if not exists(session.place):
            raise InputError(
                f"There is no workspace at {session.place}, so no target is sealed as `{name}`.\n"
                f"Run `oneread seal {name} FILES --study {file.folder}`."
            )
        return _sealed(session, session.registry.targets.named(name))
    paths, sealed = file.settings.targets[target], None
    if declared and paths == ({FIRST: declared.target_paths} | declared.more_paths).get(target):
        sealed = _sealed(session, declared.declaration.targets[target].seal)
    if path := file.card_of(target):
        if sealed and not path.exists():  # the ledger has the card too
            return sealed
        card = exchange_files.read(Card, path)
        return Target(None, None, card.inventory, [], card)
    try:
        plain = fileset.find(paths, file.folder, "target")
    except InputError:
        if sealed:  # once it is sealed, the study needs no plain copy
            return sealed
        raise
    _refuse_card(plain)
    inventory = plain.inventory(session.local / "digests")
    forbidden = [str(path) for path in plain.paths]
    if sealed and set(inventory.files.values()) < set(sealed.inventory.files.values()):
        gone = len(sealed.inventory.files) - len(inventory.files)
        session.progress.say(
            f"Note: {count(gone, 'file')} of the sealed target no longer on disk will still be "
            "read. To drop a file from the target, change `target:`."
        )
        return Target(sealed.seal, None, sealed.inventory, sealed.forbidden + forbidden)
    return Target(None, plain, inventory, forbidden)


def as_declared(session: Session) -> dict[str, Target]:
    """As the ledger has them, whatever the study file says now."""
    held_out = session.state().declaration.targets
    return {target: _sealed(session, held.seal) for target, held in held_out.items()}


def cards(session: Session) -> dict[str, Card]:
    """By target, for those that a custodian keeps."""
    past = session.history()
    assert past
    return custody.cards_of(session.state(), (one.sealed for one in past.by_target.values()))


def _refuse_card(plain: FileSet) -> None:
    """With a space after its colon, `custodian: card.json` would seal the card as the target."""
    if len(plain.names) == 1 and plain.paths[0].stat().st_size < 1000:
        try:
            exchange_files.read(Card, plain.paths[0])
        except InputError:
            return
        raise InputError(
            f"The target {plain.names[0]} is a custodian's card.\n"
            f"Write `target: custodian:{plain.names[0]}`, with no space after the second colon."
        )


def _sealed(session: Session, seq: int) -> Target:
    seal = session.registry.targets.history(seq).seal
    inventory = session.registry.declarations.inventory(seal.target.inventory)
    if seal.custodian:
        return Target(seq, None, inventory, [], seal.custodian)
    return Target(seq, None, inventory, [f"{seal.root}/{name}" for name in inventory.files])
