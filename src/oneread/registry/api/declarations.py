"""Declaring and amending a study, and declaring its comparisons."""

from oneread.errors import InputError, Refused, VerificationError
from oneread.platform import digests
from oneread.platform.inventory import Inventory
from oneread.platform.snapshot import Code
from oneread.platform.words import some
from oneread.protocol import events, papers
from oneread.protocol.declaration import Comparison, Declaration, Files
from oneread.protocol.editors import require_right_to_name
from oneread.protocol.edits import changes, extension, refuse_edit, refuse_reranking
from oneread.protocol.openings import refuse_overlap, require_in_vault
from oneread.protocol.outcome import Overlap
from oneread.registry.api import leases, tuning
from oneread.registry.api.leases import Lease
from oneread.registry.api.route import Routes, route
from oneread.registry.ledger.transaction import Reading, actor
from oneread.registry.mlflow import versions, view
from oneread.registry.target import history


class Declarations(Routes):
    @route("declarations/declare", "write")
    def declare(
        self,
        lease: Lease,
        declaration: Declaration,
        code: Code,
        source: Inventory,
        target_paths: list[str],
        reason: str | None,
        more_paths: dict[str, list[str]] | None = None,
        overlaps: dict[str, Overlap] | None = None,
        validation: Inventory | None = None,
    ) -> None:
        """Put a study on the record. Once it has results, a change needs a `reason`."""
        with self.storage.ledger.writing() as tx:
            state = leases.require(tx, lease)
            targets = declaration.targets.values()
            data = {"source": source} | ({"validation": validation} if validation else {})
            given = (code.entry, code.listing, {side: Files.of(one) for side, one in data.items()})
            if given != (declaration.entry, declaration.code, declaration.open_data) or any(
                history.seal(tx, held.seal).target != held.files for held in targets
            ):
                raise InputError("The declaration's digests are not those of its code and data.")
            if declaration.tuning and declaration.candidates:
                raise InputError("A tuned study takes its candidates from its trials alone.")
            if tx.paper(lease.study).entries:
                raise InputError(f"`{lease.study}` is a paper here. Choose another `name:`.")
            if member := declaration.paper or (state.declared and state.declaration.paper):
                papers.require_member(tx.paper(member.paper), lease.study, state, declaration)
                require_in_vault(history.seal(tx, declaration.seal))
            for held in targets:
                for side, inventory in data.items():
                    refuse_overlap(inventory, history.marks(tx, held.seal), side)
            changed = changes(state.declaration, declaration) if state.declared else []
            if state.declared and not changed:
                return
            kind = events.Declared
            if state.committed:
                refuse_edit(state, declaration, reason, {actor().user})
                refuse_reranking(state, declaration)
                kind = events.Amended
                if extended := extension(state, declaration):
                    kind, declaration = events.Extended, extended
            experiment = (
                state.experiment if state.declared else view.create_experiment(tx, lease.study)
            )
            location = versions.code_location(experiment, declaration)
            if self.storage.files.listing(location) != code.listing:
                self.storage.files.remove(location)
                self.storage.files.write(location, code.files)
            for inventory in data.values():
                tx.keep(inventory.model_dump_json())
            event = kind(
                declaration=declaration,
                experiment=experiment,
                reason=reason,
                changes=changed,
                target_paths=target_paths,
                more_paths=more_paths or {},
                overlaps=overlaps or {},
                narrowed=_narrowed(tx, state.declaration, declaration) if state.declared else [],
            )
            tx.append(lease.study, event)
            tuning.name_finalists(tx, lease.study)  # an amendment may have kept every trial

    @route("declarations/compare", "write")
    def compare(self, lease: Lease, comparison: Comparison) -> None:
        with self.storage.ledger.writing() as tx:
            state = leases.require(tx, lease)
            papers.require_alone(state, "a comparison")
            old = state.comparisons.get(comparison.name)
            if old and old.model_dump_json() == comparison.model_dump_json():
                return
            # An amendment may have changed what the arms start from, and that is on the record.
            if old and old.name in state.compared_since and state.accepted(old.group):
                raise Refused(
                    f"The comparison `{old.name}` has results, and its file no longer says what "
                    "was declared.\nRestore the file, or give the new comparison another `name:`."
                )
            compared = events.Compared(comparison=comparison, after_read=bool(state.openings))
            tx.append(lease.study, compared)

    @route("declarations/editors", "write")
    def name_editors(self, lease: Lease, editors: list[str], reason: str | None) -> None:
        """This is no amendment: it leaves the lock alone, and is allowed after the result."""
        with self.storage.ledger.writing() as tx:
            state = leases.require(tx, lease)
            if set(editors) != set(state.editors):
                require_right_to_name(state, editors, actor())
                tx.append(lease.study, events.EditorsNamed(editors=editors, reason=reason))

    @route("declarations/code", "read")
    def code(self, experiment: int, declaration: Declaration) -> Code:
        """The snapshot that a declaration names."""
        location = versions.code_location(experiment, declaration)
        files = self.storage.files
        if problems := digests.differences(declaration.code, files.listing(location)):
            raise VerificationError(
                f"The stored snapshot of the code is not the declared one: {some(problems)}.\n"
                f"Restore {location} in the workspace's artifacts from a backup."
            )
        content = {name: files.read(location, name) for name in declaration.code}
        return Code(entry=declaration.entry, files=content)

    @route("declarations/inventory", "read")
    def inventory(self, digest: str) -> Inventory:
        with self.storage.ledger.reading() as tx:
            return tx.inventory(digest)


def _narrowed(tx: Reading, old: Declaration, new: Declaration) -> list[str]:
    """The keys of the changed targets that gain no file which the task could open before."""
    before = [held.files for held in old.targets.values()]
    changed = {key: held.files for key, held in new.targets.items() if held.files not in before}
    if not changed:
        return []
    hidden = {digest for files in before for digest in tx.inventory(files.inventory).files.values()}
    return [
        key
        for key, files in changed.items()
        if hidden.issuperset(tx.inventory(files.inventory).files.values())
    ]
