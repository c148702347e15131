"""Declaring and amending a study, and declaring its comparisons."""

from oneread.errors import InputError, Refused, VerificationError
from oneread.platform import digests
from oneread.platform.declaration import Comparison, Declaration, Files, Inventory, changes
from oneread.platform.snapshot import Code
from oneread.platform.words import some
from oneread.registry import events, history, leases, mirror, versions
from oneread.registry.leases import Lease
from oneread.registry.ledger import actor, reading, writing
from oneread.registry.part import Part, route
from oneread.registry.record import Record

_CODE_FIX = (
    "\nAfter a change to the code, that trains every cell again. If the change leaves the accepted "
    "results as they would have been, add `--keep-results`."
)


class Declarations(Part):
    @route("write")
    def declare(
        self,
        lease: Lease,
        declaration: Declaration,
        code: Code,
        source: Inventory,
        target_paths: list[str],
        reason: str | None,
    ) -> None:
        """Put a study on the record. Once it has results, a change needs a `reason`."""
        with writing(self.storage) as tx:
            record = leases.require(tx, lease)
            seal = history.seal(tx, declaration.seal)
            given = (code.entry, code.listing, Files.of(source), seal.target)
            d = declaration
            if given != (d.entry, d.code, d.source, d.target):
                raise InputError("The declaration's digests are not those of its code and data.")
            refuse_overlap(source, history.marks(tx, declaration.seal))
            changed = changes(record.declaration, declaration) if record.declared else []
            if record.declared and not changed:
                return
            amending = record.committed
            if amending:
                refuse_edit(record, changed, reason, {actor().user})
                _refuse_reranking(record, declaration)
            experiment = (
                record.experiment if record.declared else mirror.create_experiment(tx, lease.study)
            )
            location = versions.code_location(experiment, declaration)
            if self.storage.files.listing(location) != code.listing:
                self.storage.files.remove(location)
                self.storage.files.write(location, code.files)
            tx.keep(source.model_dump_json())
            event = (events.Amended if amending else events.Declared)(
                declaration=declaration,
                experiment=experiment,
                reason=reason,
                changes=changed,
                target_paths=target_paths,
            )
            tx.append(lease.study, event)
            mirror.sync_runs(tx, record)
            mirror.sync_versions(tx, record)

    @route("write")
    def compare(self, lease: Lease, comparison: Comparison) -> None:
        with writing(self.storage) as tx:
            record = leases.require(tx, lease)
            old = record.comparisons.get(comparison.name)
            if old and old.model_dump_json() == comparison.model_dump_json():
                return
            # An amendment may have changed what the arms start from, and that is on the record.
            if old and old.name in record.compared_since and record.accepted(old.group):
                raise Refused(
                    f"The comparison `{old.name}` has results, and its file no longer says what "
                    "was declared.\nRestore the file, or give the new comparison another `name:`."
                )
            if old is None:
                mirror.create_model(tx, model_name(lease.study, comparison.name))
            tx.append(lease.study, events.Compared(comparison=comparison))
            mirror.sync_runs(tx, record)
            mirror.sync_versions(tx, record)

    @route("read")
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

    @route("read")
    def inventory(self, digest: str) -> Inventory:
        with reading(self.storage) as tx:
            return tx.inventory(digest)


def model_name(study: str, comparison: str) -> str:
    """No study can have this name, since a study's takes no brackets."""
    return f"{study} ({comparison})"


def refuse_edit(record: Record, changed: list[str], reason: str | None, editor: set[str]) -> None:
    """`editor` has each name under which the ledger may know whoever made the edit."""
    listed = "\n".join(f"  {change}" for change in changed[:10])
    listed += f"\n  and {len(changed) - 10} more" if len(changed) > 10 else ""
    if (author := record.entries[0].user) not in editor:
        listed += f"\n{author} declared it. If yours is another study, give it another `name:`."
    if record.evaluations:
        raise Refused(
            f"The target has a result, so `{record.study}` can no longer change:\n{listed}\n"
            "Undo the edit, or start a study under another name; its result will be post-selection."
        )
    if not (reason or "").strip():
        raise Refused(
            f"The study has results, and has been edited since it was declared:\n{listed}\n"
            "Undo the edit, or put it on the record with `oneread amend --reason TEXT`."
            + _CODE_FIX
            * any(change.startswith("code:") for change in changed)
        )


def _refuse_reranking(record: Record, new: Declaration) -> None:
    """Another ranking could make a finalist of a run whose checkpoint has been deleted."""

    def rule(d: Declaration) -> object:
        return d.score, d.seeds, d.top, [(c.name, d.inputs(c)) for c in d.candidates]

    arms = {(c.name, new.inputs(c)) for c in new.candidates}
    pruned = (r.cell for r in record.results.values() if r.run_id in record.pruned)
    if rule(new) != rule(record.declaration) and any(
        (c.candidate, c.inputs) in arms for c in pruned
    ):
        raise Refused(
            "`retain: finalists` has deleted checkpoints that a new ranking could need.\n"
            "Undo the edit, drop the candidates that missed the final, or use another `name:`."
        )


def refuse_overlap(source: Inventory, target: frozenset[str]) -> None:
    if shared := source.marks & target:
        copies = [name for name, digest in source.files.items() if digest in shared]
        sessions = sum(not shared.isdisjoint(session) for session in source.sessions or [])
        what = (
            f"the target also has {some(copies)}"
            if copies
            else f"they share {sessions} of the source's sessions"
        )
        raise Refused(
            f"The source overlaps the target: {what}.\n"
            "A model would train on held-out data. Narrow `source:` or `target:` until they are "
            "apart."
        )
