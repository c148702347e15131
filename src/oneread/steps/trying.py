"""`try`: one cell and its rehearsal in the foreground. Nothing is recorded, and no file of the
target is opened, not even to hash it."""

import contextlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

from oneread.errors import InputError, OnereadError, Refused
from oneread.platform import digests, fileset
from oneread.platform.values import Value
from oneread.platform.words import nearest, some
from oneread.protocol.declaration import SEARCH, Cell
from oneread.protocol.outcome import Isolation, Slot
from oneread.protocol.score import why_left_out
from oneread.reporting.views import caveats
from oneread.runtime.crash import cause_of
from oneread.runtime.evaluation import Evaluate
from oneread.runtime.hooks import ListHooks, Resolve
from oneread.runtime.isolation.hiding import Hidden, inode
from oneread.runtime.jobs import Rehearse, Train, cell_folder
from oneread.runtime.pool import Pool
from oneread.runtime.worker_setup import Setup
from oneread.steps import drafting, forewarning, machine, serving, snapshots, validation_data
from oneread.steps.release import clean_run
from oneread.steps.target import lookup
from oneread.steps.workspace.session import Session


class Tried(Value):
    candidate: str
    seed: int
    metrics: dict[str, float]
    invalid: str | None
    """Why a search would not rank this run."""
    model: list[str]
    """The files that a search would keep."""
    rehearsal: dict[str, float] | None
    warnings: list[str]
    isolation: Isolation | None


def try_cell(
    session: Session, candidate: str | None, seed: int, debug: bool, device: str | None
) -> Tried:
    file, setup = session.file, replace(_setup(session), foreground=True, debug=debug)
    if debug:
        setup = replace(setup, timeout=None)
    candidates, score = file.candidates(setup.code), file.score(setup.code)
    if file.settings.space and (trial := session.state().all_trials.get(candidate or "")):
        candidates[trial.candidate.name] = trial.candidate.settings
    name = next(iter(candidates)) if candidate is None else candidate
    if name not in candidates:
        raise InputError(f"There is no candidate `{name}`. {nearest(name, candidates)}")
    if not 0 <= seed < 2**32:
        raise InputError(f"`--seed` takes a whole number from 0 up, not {seed}.")
    file.require_config_keys({name: candidates[name]})
    slots = machine.slots(session, 1, device)
    with Pool(setup, slots) as pool:
        (resolved,) = pool.run(Resolve({name: candidates[name]}))
        cell = Cell(group=SEARCH, candidate=name, seed=seed, inputs="")
        config = json.dumps({"candidate": name, "seed": seed, "config": resolved.config})
        job = Train(cell, config, score, Slot(experiment=0, run_id="0" * 32), store=None)
        session.progress.say(f"Training {cell}.")
        outcome, rehearsal = pool.run(job), None
        if (invalid := why_left_out(outcome.row(cell), score)) is None:
            session.progress.say("Rehearsing `evaluate` on the source.")
            rehearsal = pool.run(Rehearse(job, outcome))
        warnings = outcome.notes + (rehearsal.notes if rehearsal else [])
        warnings += forewarning.of_study(session, setup, candidates, score)
        loaded = outcome.outside | (rehearsal.outside if rehearsal else {})
        warnings += caveats.of_outside_code(loaded)
        warnings += caveats.of_unlisted(
            outcome.unlisted + (rehearsal.unlisted if rehearsal else [])
        )
        if rehearsal:
            folder = cell_folder(pool.folder / "0", job.slot.run_id)  # of the only worker
            if digests.of_parts(outcome.files)["checkpoint"] == digests.NOTHING:
                warnings.append(caveats.NO_CHECKPOINT)
            warnings += forewarning.of_model(session, folder / "files", [str(folder)])
            if not debug:
                session.progress.say("Rehearsing it again as a release will, in a clean process.")
                warnings += _clean_rehearsal(session, setup, slots, folder / "files")
                if "predict" in pool.run(ListHooks()):
                    warnings += serving.rehearse(session, setup, folder / "files", slots)
    return Tried(
        candidate=name,
        seed=seed,
        metrics=outcome.metrics,
        invalid=invalid,
        model=[path.removeprefix("model/") for path in outcome.files if path.startswith("model/")],
        rehearsal=rehearsal.metrics if rehearsal else None,
        warnings=warnings,
        isolation=outcome.isolation,
    )


def _clean_rehearsal(session: Session, setup: Setup, slots: list[str], files: Path) -> list[str]:
    """As the release's clean-environment gate will run `evaluate`."""
    with Pool(clean_run.bare(setup), slots) as pool:
        shutil.copytree(files, pool.folder / "in")
        try:
            pool.run(Evaluate(pool.folder / "in", pool.folder / "out"))
        except OnereadError as error:
            return [
                "A release will be refused: `evaluate` fails without your environment variables, "
                f"your home folder and the study's folder ({cause_of(error)}). Put what "
                "it needs in the config, or under `code:` or `inputs:`."
            ]
        return forewarning.of_evaluation(session, pool.folder / "out")


def _setup(session: Session) -> Setup:
    file = session.file
    forbidden: list[str] = []
    for pattern in file.settings.target_paths:
        with contextlib.suppress(InputError):  # it is sealed, or not there yet
            forbidden += map(str, fileset.find([pattern], file.folder, "target").paths)
    for target in filter(file.sealed_as, file.settings.targets):
        with contextlib.suppress(InputError):
            forbidden += lookup.find(session, target).forbidden
    source, hidden = (
        fileset.find(file.settings.source, file.folder, "source"),
        Hidden.find(forbidden),
    )
    _require_apart("source", source, hidden)
    if file.settings.validation:
        files = fileset.find(file.settings.validation, file.folder, "validation")
        _require_apart("validation", files, hidden)
    inventory = source.inventory(session.local / "digests")
    code = snapshots.present(session)
    setup = drafting.setup_of(session, code, file.settings.data, source, inventory, forbidden)
    validation = validation_data.present(session)
    return validation.given_to(setup) if validation else setup


def _require_apart(side: str, files: fileset.FileSet, hidden: Hidden) -> None:
    if shared := [path.name for path in files.paths if inode(path) in hidden.inodes]:
        name = "source" if side == "source" else "validation data"
        raise Refused(
            f"The {name} overlaps the target: both have {some(shared)}.\n"
            f"Narrow `{side}:` or `target:` until they are apart."
        )
