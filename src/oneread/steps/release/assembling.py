"""Writing the files of one study's release into a folder, from its ledger and its runs."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from oneread.errors import InputError
from oneread.platform import digests, disk, identity
from oneread.platform.disk import write_files
from oneread.platform.temporary import temporary_folder
from oneread.protocol import events
from oneread.protocol.declaration import SEARCH
from oneread.protocol.entry import Entry
from oneread.protocol.openings import INDEX, TargetHistory, entries_about, index_of
from oneread.protocol.state import State
from oneread.registry.mlflow import runs
from oneread.reporting.release import bundle, extract, privacy, questions
from oneread.reporting.release import gates as release_gates
from oneread.reporting.release.bundle import Attestation, Manifest
from oneread.reporting.release.redaction import Redaction
from oneread.reporting.render.report import render
from oneread.reporting.views import (
    attachments,
    caveats,
    identities,
    no_effect,
    planning,
    results,
    status,
)
from oneread.reporting.views.study import StudyView
from oneread.steps import drafting, reading, verifying
from oneread.steps.release.clean_run import CleanRun
from oneread.steps.target import evaluator, lookup
from oneread.steps.workspace import run_store
from oneread.steps.workspace.session import Session

_README = """# {study}

This folder is the record of one model selection and its held-out result. Start with `report.html`.

    python -I -S check_release.py     # files, ledger, digests and openings; needs no package
    oneread verify .                  # also the signatures, the selection and the tables
    oneread reproduce . --source DIR  # installs the environment, and trains the model again

The first two run none of the study's code. `oneread checker` prints oneread's copy of the first.

`manifests/release.json` has the release gates' verdicts, and what the authors did and did not
attest. It also says whether the selected model was separated from its rivals. The target's data is
not here.

{source_test}
"""
_OF_A_PAPER = "\nThis is {member}, one member of the paper `{paper}`.\n"
_REDACTED = "\nThese were edited or added for release, and are not the code that ran: {files}.\n"
_VALUES_REDACTED = (
    "\nConfig values are replaced by `(redacted N)` throughout. `verify` names the files and "
    "ledger entries that it therefore cannot hold to their digests.\n"
)
_NEVER_SHOWN = ("host", "root", "target_paths", "more_paths", "outside_paths", "openers", "editors")


def assemble(
    session: Session,
    folder: Path,
    anonymous: bool,
    attest: Sequence[str],
    edited: dict[str, bytes],
    values: Redaction,
    clean: CleanRun,
) -> release_gates.Assembled:
    """Write all of a release but its ledger and checksums, from entries as they will be shown."""
    registry, settings, whole, past = (
        session.registry,
        session.file.settings,
        session.state(),
        session.history(),
    )
    assert past and whole.lock and whole.result
    entries = entries_about(whole, past)
    by_seq = {e.seq: values.entry(withhold(anonymous, values, e), whole) for e in entries}
    public = list(by_seq.values())
    state = State(session.name, (by_seq[entry.seq] for entry in whole.entries))
    shown, histories = _as_shown(past, by_seq), past.by_target.values()
    version, declaration = whole.lock.version, state.declaration
    form, people = _form(session), _people(session, entries, past)
    given = (dict.fromkeys(identities.DECLARED) if form.whole else {}) | settings.identity
    given = values.apply(given)
    with temporary_folder() as temporary:
        model = evaluator.fetch(registry, version, temporary)
        for part in ("code", "model"):
            (model / part).mkdir(exist_ok=True)
            shutil.copytree(model / part, folder / part)
        config = (model / "config.json").read_bytes()
        for other in whole.lock.other_seeds:
            model = evaluator.fetch(registry, other, temporary)
            for name in bundle.own_files(other):
                path = disk.inside(folder / bundle.seed_folder(other), name)
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(model / name, path)
    write_files(folder, {bundle.LOCKED_CONFIG: config})
    write_files(folder / "code", edited)
    for run in bundle.with_files(whole):
        _copy_results(session, run, folder / attachments.path(run, ""))
    redacted_files = values.files(folder, sorted(folder.rglob("*")))
    for run, name in bundle.score_files(whole):
        write_files(folder, {attachments.path(run, name): reading.read_file(session, run, name)})
    read = bundle.reader(folder)
    texts = {name: table.csv() for name, table in bundle.derived(state, read).items()}
    texts["manifests/identities.csv"] = identities.stated(state, given).csv()
    texts["configs/declaration.json"] = declaration.model_dump_json(indent=2, exclude={"originals"})
    texts["configs/comparisons.json"] = json.dumps(
        [c.model_dump() for c in state.comparisons.values()], indent=2
    )
    texts |= _environments(session, whole)
    texts["README.md"] = _README.format(study=session.name, source_test=results.SOURCE_TEST)
    texts["README.md"] += "".join(f"\n{text}\n" for text in of_what_ran(state))
    if member := declaration.paper:
        texts["README.md"] += _OF_A_PAPER.format(member=member, paper=member.paper)
    if edited:
        texts["README.md"] += _REDACTED.format(files=", ".join(edited))
    attested = form.attestations(state, anonymous, clean.install, attest)
    manifest = _manifest(
        state, read, anonymous, {str(k): v for k, v in settings.licences.items()}, attested
    ).replace(redacted=list(edited), places=_places(session, people, values))
    if values.values:
        texts["README.md"] += _VALUES_REDACTED
        manifest = manifest.replace(
            format=bundle.NEWER_FORMAT,
            redacted_files=redacted_files,
            redacted_entries=extract.pins(public),
        )
    texts[INDEX] = index_of(entries).decode()
    texts[bundle.MANIFEST] = manifest.model_dump_json(indent=2)
    write_files(folder, {name: text.encode() for name, text in texts.items()})
    view = StudyView(state, shown, status.of(state, shown, read, [], None), given, read)
    write_files(folder, render(view))

    home = session.file.folder
    # The extract is scanned with the rest, and written again once the release is on the record.
    write_files(folder, {extract.FILE: extract.write(entries, public)})
    return release_gates.Assembled(
        folder=folder,
        manifest=manifest,
        form=form,
        state=state,
        view=view,
        entries=public,
        target=frozenset().union(
            *(t.inventory.marks for t in lookup.as_declared(session).values())
        ),
        places=[
            str(home),
            str(session.place),
            *(history.seal.root for history in histories),
            identity.host(),
            *(e.host for e in entries),
        ],
        people=people,
        rehearse=lambda: clean.rehearse(drafting.declared_setup(session), folder, config),
        redacted=values.pattern,
    )


def _form(session: Session) -> questions.Form:
    state, settings = session.state(), session.file.settings
    code = session.registry.declarations.code(state.experiment, state.declaration)
    known = identities.table(state, settings.identity).rows
    return questions.Form.of(settings, code, state.declaration.hooks, known)


def _people(session: Session, entries: list[Entry], past: TargetHistory) -> list[str]:
    keys, histories = ("user.name", "user.email", "remote.origin.url"), past.by_target.values()
    return [
        identity.user(),
        *(identity.git(session.file.folder, "config", key) or "" for key in keys),
        *(entry.user for entry in entries),
        *(name for history in histories for name in [*history.seal.openers, *history.openers]),
        *session.state().editors,
    ]


def _as_shown(past: TargetHistory, by_seq: dict[int, Entry]) -> TargetHistory:
    return TargetHistory(
        sealed=by_seq[past.sealed.seq],
        openings=[by_seq[entry.seq] for entry in past.openings],
        looks=[by_seq[entry.seq] for entry in past.looks],
        resumptions=[by_seq[entry.seq] for entry in past.resumptions],
        further={name: _as_shown(history, by_seq) for name, history in past.further.items()},
        paper=past.paper
        and past.paper.replace(
            entries=[by_seq[entry.seq] for entry in past.paper.entries],
            seen=[by_seq[entry.seq] for entry in past.paper.seen],
        ),
    )


def _copy_results(session: Session, run: events.Frozen, folder: Path) -> None:
    try:
        for name in run.files:
            write_files(folder, {name: reading.read_file(session, run, name)})
    except attachments.TooLarge:  # streamed, where the others go through memory
        location = runs.location(session.state().experiment, run.run_id)
        run_store.download(session.registry, location, list(run.files), folder)
        verifying.report(digests.differences(run.files, disk.folder_digests(folder)))


def withhold(anonymous: bool, values: Redaction, entry: Entry) -> Entry:
    """The ledger cannot be reworded, so free text that names a private place is withheld too."""

    def hide(name: str, value: object) -> bool:
        # A list of changes cuts long values short, so a part of one could go unnoticed.
        if values.touches(value) or (values.values and name == "changes"):
            return True
        return anonymous or name in _NEVER_SHOWN or privacy.looks_private(str(value))

    return extract.withhold(entry, hide)


def _manifest(
    state: State,
    read: Callable[[events.Frozen, str], bytes],
    anonymous: bool,
    licences: dict[str, str],
    attested: dict[str, Attestation],
) -> Manifest:
    sure = state.certainty()
    assert state.lock and sure
    version = state.lock.version
    cells = {
        SEARCH: {
            name: len(round_.seeds_of(name)) for round_ in state.rounds for name in round_.pool
        }
    }
    cells |= {c.name: {arm.name: c.seeds for arm in c.arms} for c in state.all_comparisons}
    run = state.published.get(planning.topic(state))
    episodes = (
        {row["episode"] for row in planning.parse(read(run, planning.EPISODES))} if run else None
    )
    return Manifest(
        format=bundle.format_of(state, read),
        study=state.study,
        anonymous=anonymous,
        candidate=version.cell.candidate,
        seed=version.cell.seed,
        digests=version.digests,
        cells=cells,
        episodes=len(episodes) if episodes else None,
        licences=licences,
        attestations=attested,
        isolation=state.isolation,
        verdict=sure.sentence,
        **bundle.selection_of(state),
    )


def _environments(session: Session, state: State) -> dict[str, str]:
    """A custodian's is not known, so the one that the model was trained in stands for it."""
    assert state.lock and state.result
    trained = read = state.results[state.lock.version.cell.key].environment
    if not state.openings[state.result.opening].event.answer:
        read = state.result.environment
    files = {bundle.ENVIRONMENT: read} | (
        {bundle.TRAINING_ENVIRONMENT: trained} if trained != read else {}
    )
    return {name: session.registry.ledger.text(digest) for name, digest in files.items()}


def _places(session: Session, people: list[str], values: Redaction) -> dict[str, str]:
    """For `reproduce`. A path that leads far from the code, or names somebody, is left out."""
    try:
        setup = drafting.declared_setup(session)
    except InputError:  # the clean-environment gate reports it
        return {}
    data = {"": setup.source} | {given.name: given.files for given in setup.inputs}
    home = setup.code_folder or setup.folder
    found = {name: os.path.relpath(files.root, home) for name, files in data.items() if files}
    return {
        name: place
        for name, place in found.items()
        if Path(place).parts.count("..") <= 1 and not values.touches([name, place])
        if not any(person.lower() in place.lower() for person in people if person)
    }


def of_what_ran(state: State) -> list[str]:
    """The caveats that no gate shows, and that a reader must not have to look for."""
    return [
        *caveats.of_outside_code(state.outside_names),
        *no_effect.sentences(no_effect.of(state)),
        *caveats.of_overlaps(state),
    ]
