"""Putting a draft on the record, as a declaration or an amendment."""

import os
from dataclasses import replace

from oneread.errors import InputError, Refused
from oneread.platform import identity
from oneread.platform.inventory import Inventory
from oneread.platform.settings import FIRST
from oneread.platform.words import some
from oneread.protocol import rules
from oneread.protocol.declaration import Declaration, Files, HeldOut
from oneread.protocol.edits import changes, refuse_edit, trained_with
from oneread.protocol.openings import refuse_overlap
from oneread.registry.api.leases import Lease
from oneread.reporting.views import caveats
from oneread.runtime.hooks import Check, Fingerprint, ListHooks, Resolve
from oneread.runtime.pool import Pool
from oneread.steps import drafting, notices, serving, validation_data
from oneread.steps.drafting import Draft, gate_of
from oneread.steps.target import sealing
from oneread.steps.workspace.session import Session


def edits(session: Session, draft: Draft) -> list[str]:
    state = session.state()
    if state.declared is None:
        return []
    return changes(state.declaration, draft.revised(state.declaration, session))


def is_in_folder(session: Session) -> bool:
    """Whether the study's folder has the declared code, byte for byte, and declared settings."""
    try:
        return not edits(session, drafting.draft(session, upgrade=True))
    except (InputError, Refused):
        return False


def tell_of_unused_edits(session: Session) -> None:
    """`lock` and `evaluate` go by the declaration, even if the task's file is gone. Outside
    code is not among these edits, as a change there cannot be left out."""
    remedy = ""
    try:
        draft = replace(drafting.draft(session), outside=session.state().declaration.outside)
        changed = edits(session, draft)
        if serving.is_only_edit(session, draft.setup.code, changed):
            remedy = " To take in the new `predict`, run `oneread run` before the read."
    except (InputError, Refused) as error:
        changed = [str(error).splitlines()[0].removesuffix(".")]
    if changed:
        session.progress.say(
            f"Note: the study is used as declared, without these changes: {some(changed, 3)}."
            + remedy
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
    state, registry, settings = session.state(), session.registry, session.file.settings
    renamed = _name_editors(session, lease, reason)
    changed = edits(session, draft)
    if serving.is_only_edit(session, draft.setup.code, changed):
        again = " Conclude each comparison again with `oneread compare`." * bool(state.concluded)
        session.progress.say(f"Only `predict` has changed, so every result is kept.{again}")
        reason, keep_results = reason or serving.REASON, True
    if state.declared is None or changed:
        from oneread.steps import forewarning  # which `status` should not wait for

        if state.committed:
            login = os.environ.get("MLFLOW_TRACKING_USERNAME") or identity.user()
            revised = draft.revised(state.declaration, session)
            refuse_edit(state, revised, reason, {login, identity.user()})
        warn(session, notices.other_workspace(session))
        session.progress.step("Checking the task and the source.")
        hooks = pool.run(ListHooks())
        candidates = pool.run(Resolve(draft.settings))
        gate = gate_of(session, hooks, pool)
        warn(session, pool.run(Check()).warnings)
        warn(session, forewarning.of_study(session, draft.setup, draft.settings, draft.score))
        source = draft.source.replace(sessions=pool.run(Fingerprint()))
        data = {"source": source}
        if draft.validation:
            sessions = pool.run(Fingerprint(of_validation=True))
            data["validation"] = draft.validation.inventory.replace(sessions=sessions)
        more_targets = {key: _seal(session, draft, key, data, hooks) for key in draft.targets}
        first = more_targets.pop(FIRST)
        overlaps = draft.overlaps(lambda text: warn(session, [text]))
        code, old = draft.setup.code, state.declaration if state.declared else None
        validation = None
        if draft.validation:
            earlier = old.validation if old and keep_results else None
            validation = validation_data.to_declare(
                data["validation"], source, draft.setup, earlier
            )
            warn(session, validation_data.warnings(validation))
        declaration = Declaration(
            entry=code.entry,
            hooks=hooks,
            code=code.listing,
            trained_with=trained_with(old, code.listing, draft.outside, keep_results),
            outside=draft.outside,
            explored=settings.explored,
            data=settings.data,
            base=settings.base,
            candidates=[] if draft.tuning else candidates,
            tuning=draft.tuning,
            paper=session.member,
            score=draft.score,
            seeds=settings.seeds,
            top=settings.top,
            selection=settings.selection,
            rule=rules.to_declare(settings.selection, old),
            validation=validation,
            gate=gate,
            source=Files.of(source),
            target=first.files,
            seal=first.seal,
            final=settings.final,
            target_name=settings.target_name,
            more_targets=more_targets,
            pins={given.name: given.pin for given in draft.setup.inputs},
        )
        paths, more_paths = settings.targets[FIRST], {k: settings.targets[k] for k in more_targets}
        registry.declarations.declare(
            lease,
            declaration,
            code,
            source,
            paths,
            reason,
            more_paths or None,
            overlaps or None,
            data.get("validation"),
        )
    warn(session, caveats.of_overlaps(session.state()))
    sealing.note_file_prior_reads(session)
    return changed + renamed


def _seal(
    session: Session, draft: Draft, key: str, data: dict[str, Inventory], hooks: list[str]
) -> HeldOut:
    target = draft.targets[key]
    seal, plain, inventory = target.seal, target.plain, target.inventory
    if target.card:
        seal = session.registry.requests.keep_card(target.card)
    elif plain:
        if "fingerprints" in hooks:
            inventory = sealing.parsed(inventory, plain, draft.setup)
        for side, own in data.items():
            refuse_overlap(own, inventory.marks, side)
        openers = session.file.settings.openers
        seal = sealing.seal(session.registry, plain, inventory, None, openers, session.progress)
    assert seal is not None
    return HeldOut(files=Files.of(inventory), seal=seal)


def _name_editors(session: Session, lease: Lease, reason: str | None) -> list[str]:
    """Only `amend` changes a list, so that an outdated folder cannot drop or restore a name."""
    old, new = session.state().editors, session.file.settings.editors
    if isinstance(session.place, str) and set(old) != set(new) and (reason or not old):
        session.registry.declarations.name_editors(lease, new, reason)
        before, after = (some(names, 20) or "every writer" for names in (old, new))
        session.progress.say(f"From now on, the study may be edited by {after}.")
        return [f"editors: {before} → {after}"]
    warn(session, notices.of_editors(session))
    return []
