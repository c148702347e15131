"""What would stop or stain the lock, the read or the release, found while it can still be mended.
Each finding comes from the function that would later refuse."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from oneread.errors import OnereadError, Refused
from oneread.platform import identity
from oneread.platform.disk import write_files
from oneread.platform.setting_warnings import setting_warnings
from oneread.platform.settings import Config, Score
from oneread.platform.temporary import temporary_folder
from oneread.platform.words import some
from oneread.protocol import events, openings
from oneread.protocol.declaration import Candidate
from oneread.protocol.entry import Actor
from oneread.protocol.openings import TargetHistory
from oneread.reporting.release import gates, privacy, questions
from oneread.reporting.views import directions, identities
from oneread.runtime.crash import cause_of
from oneread.runtime.pool import Pool
from oneread.runtime.worker_setup import Setup
from oneread.steps import drafting, machine, serving, tune_keys
from oneread.steps.drafting import Draft
from oneread.steps.target import evaluator
from oneread.steps.workspace.session import Session, exists


def of_study(
    session: Session, setup: Setup, candidates: dict[str, Config], score: Score
) -> list[str]:
    """What the study file and the code show by themselves. `check`, `try` and a `search` that
    declares the study all say these."""
    return [
        *directions.sign_warnings(score.weights),
        *tune_keys.warnings(session.file, score),
        *setting_warnings(session.file, candidates, setup.code),
        *privacy.config_warnings([setup.data, *candidates.values()], str(setup.folder)),
        *_private_code(session, setup),
        *(
            f"A release will be refused: {fault}."
            for fault in gates.closed_licences(_licences(session))
        ),
    ]


def undeclared(
    session: Session, setup: Setup, hooks: Sequence[str], candidates: Sequence[Candidate]
) -> dict[str, list[str]]:
    """By key of the study file, what a release will ask for. It can be added at any time."""
    settings = session.file.settings
    known: list[dict[str, Any]] = [
        identities.declared(setup.data, hooks, one, settings.identity) for one in candidates
    ]
    form = questions.Form.of(settings, setup.code, hooks, known)
    found = {
        "identity": [name for name in form.identity if any(one.get(name) is None for one in known)],
        "licences": form.missing_licences(_licences(session)),
    }
    return {key: names for key, names in found.items() if names}


def of_model(session: Session, folder: Path, places: Sequence[str] = ()) -> list[str]:
    """`folder` holds `model/`. `places` stand for the workspace, in which a search saves models."""
    faults = gates.private_files(folder, [*_places(session), *places], below="model")
    if not faults:
        return []
    remedy = "Have `train` leave that out, since a locked model cannot be edited"
    if gates.models_with_paths(faults):
        remedy += ". If the paths may be seen, release with `--attest model-paths`"
    return [f"A release will be refused: {some(faults, 3)}. {remedy}."]


def of_locked_model(session: Session) -> list[str]:
    """The winner's other seeds are saved by the same code, so one stands for all."""
    lock = session.state().lock
    assert lock
    with temporary_folder() as temporary:
        model = evaluator.fetch(session.registry, lock.version, temporary)
        return of_model(session, model) + _of_serving(session, model)


def _of_serving(session: Session, model: Path) -> list[str]:
    declaration = session.state().declaration
    if "predict" not in declaration.hooks:
        return [serving.without_predict(declaration.entry)]
    try:
        return serving.rehearse(
            session, drafting.declared_setup(session), model, machine.slots(session, 1, None)
        )
    except OnereadError as error:  # a lock needs neither the data nor the study's devices
        return [f"`predict` was not tried: {cause_of(error)}"]


def of_evaluation(session: Session, out: Path) -> list[str]:
    """`out` has what a rehearsal of `evaluate` wrote. A release holds what the read writes."""
    if faults := gates.private_files(out, [*_places(session), str(out.parent)]):
        return [
            f"A release may be refused: in `evaluate`'s `out`, {some(faults, 3)}. Write that to "
            "the scratch folder, since the files of a read cannot be edited."
        ]
    return []


def of_read(session: Session, draft: Draft, pool: Pool) -> list[str]:
    """Of the targets that are still to be read."""
    state, found = session.state(), []
    for key, target in draft.targets.items():
        is_read = state.declared and key in state.declaration.targets and state.results_on(key)
        if is_read or target.card or not target.inventory.files:
            continue
        which = f"target {key or draft.setup.target_name}".strip()
        try:
            config = next(iter(draft.settings.values()))
            (model := pool.folder / "untrained").mkdir(exist_ok=True)
            stored = {"config": config, "candidate": "", "seed": 0}
            (model / "config.json").write_text(json.dumps(stored))
            evaluator.require_readable(pool, target.inventory, [model], key)
        except OnereadError as error:
            problem = " ".join(str(error).removeprefix(evaluator.NOT_OPENED).split())
            found.append(f"The read of the {which} will be refused: {problem}")
        if not exists(session.place):
            continue
        histories = list(_histories(session, draft, key))
        found += _seen_before(session, which, histories)
        if target.seal:
            try:
                openings.require_opener(histories[0], _actor(session))
            except Refused as refusal:
                found.append(" ".join(str(refusal).split()))
    return found


def _histories(session: Session, draft: Draft, key: str) -> Iterator[TargetHistory]:
    """The target's own if it is sealed, that of each sealed target with which it shares a file,
    and the study's."""
    registry, target = session.registry, draft.targets[key]
    if target.seal:
        yield registry.targets.history(target.seal)
    else:
        for entry in registry.ledger.entries("", 0):
            if isinstance(entry.event, events.Sealed):
                sealed = registry.declarations.inventory(entry.event.target.inventory)
                if not sealed.marks.isdisjoint(target.inventory.marks):
                    yield registry.targets.history(entry.seq)
    if (past := session.history()) and key in past.by_target:
        yield past.by_target[key]


def _seen_before(session: Session, which: str, histories: list[TargetHistory]) -> list[str]:
    state = session.state()
    # The study's present openings are resumed, or are of its other targets.
    own = {seq for seq, opening in state.openings.items() if state.is_current(opening)}
    if earlier := [e for past in histories for e in past.openings if e.seq not in own]:
        return [
            f"The {which}, or one that shares data with it, was {openings.told(earlier[0])}. "
            "`evaluate` will need `--declare TEXT`, and the result will be post-selection."
        ]
    if looks := [look for past in histories for look in past.looked(*openings.READS)]:
        return [
            f"The {which} has a prior read on the record ({looks[0].text}), so the result will be "
            "post-selection."
        ]
    return []


def _actor(session: Session) -> Actor:
    login = os.environ.get("MLFLOW_TRACKING_USERNAME") if isinstance(session.place, str) else None
    return Actor(user=login or identity.user(), host=identity.host(), authenticated=bool(login))


def _private_code(session: Session, setup: Setup) -> list[str]:
    if setup.code.builtin:
        return []
    with temporary_folder() as temporary:
        write_files(temporary / "code", setup.code.files)
        faults = gates.private_files(temporary, _places(session))
    if not faults:
        return []
    return [
        f"A release will be refused: {some(faults, 3)}. The code goes on the record for good, so "
        "take that out before the search, or release an edited copy with `--redact FILE`."
    ]


def _places(session: Session) -> list[str]:
    return [str(session.file.folder), str(session.place), identity.host()]


def _licences(session: Session) -> dict[str, str]:
    return {str(part): name for part, name in session.file.settings.licences.items()}
