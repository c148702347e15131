"""Putting a draft on the record, as a declaration or an amendment."""

import os

from oneread.errors import InputError, Refused
from oneread.platform import digests, identity
from oneread.platform.declaration import Declaration, Files, changes
from oneread.platform.words import some
from oneread.registry.declarations import refuse_edit, refuse_overlap
from oneread.registry.leases import Lease
from oneread.reporting import aims
from oneread.search.hooks import Check, Fingerprint, ListHooks, Resolve
from oneread.search.pool import Pool
from oneread.steps import drafting, notices, sealing
from oneread.steps.drafting import Draft, gate_of
from oneread.steps.session import Session


def edits(session: Session, draft: Draft) -> list[str]:
    record = session.record()
    if record.declared is None:
        return []
    return changes(record.declaration, draft.revised(record.declaration, session))


def tell_of_unused_edits(session: Session) -> None:
    """`lock` and `evaluate` go by the declaration, even if the task's file is gone."""
    try:
        changed = edits(session, drafting.draft(session))
    except (InputError, Refused) as error:
        changed = [str(error).splitlines()[0].removesuffix(".")]
    if changed:
        session.progress.say(
            f"Note: the study is used as declared, without these changes: {some(changed, 3)}."
        )


def warn(session: Session, warnings: list[str]) -> None:
    for warning in warnings:
        session.progress.say(f"Warning: {warning}")


def declare(
    session: Session,
    lease: Lease,
    draft: Draft,
    pool: Pool,
    reason: str | None = None,
    keep_results: bool = False,
) -> list[str]:
    """Declare the study unless it stands as declared, and return what changed."""
    record, registry, own = session.record(), session.registry, session.file.settings
    changed = edits(session, draft)
    if record.declared is None or changed:
        if record.committed:
            login = os.environ.get("MLFLOW_TRACKING_USERNAME") or identity.user()
            refuse_edit(record, changed, reason, {login, identity.user()})
        warn(session, notices.other_workspace(session))
        session.progress.say("Checking the task and the source.")
        hooks = pool.run(ListHooks())
        candidates = pool.run(Resolve(draft.settings))
        gate = gate_of(session, hooks, pool)
        warn(session, [*pool.run(Check()).warnings, *aims.doubts(draft.score.weights)])
        source = draft.source.but(sessions=pool.run(Fingerprint()))
        seal, plain, target = draft.target.seal, draft.target.plain, draft.target.inventory
        if plain:
            if "fingerprints" in hooks:
                target = sealing.parsed(target, plain, draft.setup)
            refuse_overlap(source, target.marks)
            seal = sealing.seal(registry, plain, target, None, own.openers, session.progress)
        assert seal is not None
        code = draft.setup.code
        kept = keep_results and record.declared
        declaration = Declaration(
            entry=code.entry,
            hooks=hooks,
            code=code.listing,
            trained_with=record.declaration.trained_with
            if kept or (record.declared and code.listing == record.declaration.code)
            else digests.of_json(code.listing),
            data=own.data,
            base=own.base,
            candidates=candidates,
            score=draft.score,
            seeds=own.seeds,
            top=own.top,
            gate=gate,
            source=Files.of(source),
            target=Files.of(target),
            seal=seal,
        )
        registry.declarations.declare(lease, declaration, code, source, own.target, reason)
    sealing.note_own_prior_reads(session)
    return changed
