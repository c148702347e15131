"""`reproduce`: train a release's locked cell again, in an environment built from its lock."""

import json
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from oneread.errors import InputError
from oneread.platform import digests, fileset, inputs
from oneread.platform.fileset import FileSet
from oneread.platform.inputs import HUB, Input
from oneread.platform.settings import VALIDATION
from oneread.platform.snapshot import Code
from oneread.platform.temporary import temporary_folder
from oneread.platform.values import Value
from oneread.platform.words import count, some
from oneread.protocol.declaration import Declaration
from oneread.protocol.outcome import Slot
from oneread.reporting.release import bundle, paper_bundle
from oneread.runtime.environment import devices, fresh_environment, interpreter
from oneread.runtime.jobs import Train
from oneread.runtime.pool import Pool
from oneread.runtime.stand_in_folder import StandInFolder
from oneread.runtime.worker_setup import Setup
from oneread.steps import verifying

Verdict = Literal["identical", "close", "neither"]


class Reproduction(Value):
    verdict: Verdict
    reason: str
    candidate: str
    seed: int
    released: dict[str, float]
    """The locked cell's validation metrics."""
    reproduced: dict[str, float]
    released_checkpoint: str
    reproduced_checkpoint: str
    environment: str
    differences: list[str]
    """What was not as in the authors' run."""


def judge(
    released: dict[str, str],
    reproduced: dict[str, str],
    scores: dict[str, tuple[float, float]],
    tolerance: float,
) -> tuple[Verdict, str]:
    """From the digests of both models, and each metric of the score as it was and as it is now."""
    saved = released["checkpoint"] != digests.NOTHING
    if saved and all(released[part] == reproduced[part] for part in ("checkpoint", "normalizer")):
        return "identical", "The checkpoint is identical, byte for byte."
    files = "The model's files differ" if saved else "No checkpoint is locked"
    if not scores:
        return "neither", f"{files}, and there is no score of the locked cell to compare."
    apart = [
        f"{name} is {new:.6g} for {old:.6g}"
        for name, (old, new) in scores.items()
        if not math.isclose(old, new, rel_tol=tolerance, abs_tol=1e-12)
    ]
    within = f"within {100 * tolerance:g} % of"
    if apart:
        return "neither", f"{files}, and the score is not {within} the released: {some(apart)}."
    return "close", f"{files}, and the score's metrics are {within} the released ones."


def reproduce(
    release: Path,
    source: Sequence[str],
    given_inputs: Sequence[str],
    python: str | None,
    without: Sequence[str],
    tolerance: float,
    device: str | None,
    say: Callable[[str], None],
    validation: Sequence[str] = (),
) -> Reproduction:
    if not bundle.is_release(release):
        raise InputError(f"{release} is no release. Name the folder that has {bundle.SUMS}.")
    if paper_bundle.is_paper(release):
        raise InputError(f"{release} is a paper's release. Name a folder in its `members/`.")
    findings = bundle.examine(release)
    verifying.report(findings.problems)
    assert findings.state and findings.state.lock
    declaration, version = findings.state.declaration, findings.state.lock.version
    trained = findings.state.results[version.cell.key]
    files, needed = _data(declaration, "source", source), _inputs(declaration, given_inputs)
    declared, held = declaration.validation, None
    if validation and not declared:
        raise InputError("The study has no `validation:`. Leave out `--validation`.")
    if declared and (validation or declared.in_training):
        held = _data(declaration, "validation", validation)
    resources = trained.resources
    if resources.gpus is None and (gpus := trained.device.count("cuda:")) > 1:
        resources = resources.replace(gpus=gpus)  # an older result records only its devices
    kind = device or trained.device.partition(":")[0]
    slot = devices.assign(1, kind, resources, own_torch=False)[0]
    locks = (release / bundle.TRAINING_ENVIRONMENT, release / bundle.ENVIRONMENT)
    lock = next(path for path in locks if path.exists()).read_text("utf-8")
    base = interpreter.find(python, Path.cwd(), "--python") if python else None
    say("The release and the source are as recorded. Building the environment.")
    with temporary_folder() as temporary:
        built = fresh_environment.build(lock, temporary / "env", base, without)
        say(f"Training {version.cell}. This runs the authors' code, with your rights.")
        setup = _setup(release, declaration, files, needed, built.python, temporary)
        listing = held.inventory().files if held else {}
        setup = replace(
            setup, validation=held, validation_digests=listing, scored_apart=bool(declared)
        )
        config = (release / bundle.LOCKED_CONFIG).read_text("utf-8")
        with Pool(replace(setup, resources=resources), [slot]) as pool:
            job = Train(version.cell, config, None, Slot(experiment=0, run_id="0" * 32), None)
            outcome = pool.run(job)
    parts = digests.of_parts(outcome.files)
    scores = {
        name: (trained.metrics[name], outcome.metrics.get(name, math.nan))
        for name in declaration.score.metrics
        if name in trained.metrics
    }
    if unscored := bool(declared and not held):
        scores = {name: pair for name, pair in scores.items() if not name.startswith(VALIDATION)}
    verdict, reason = judge(version.digests, parts, scores, tolerance)
    differences = [*built.differences]
    if unscored:
        differences.append("no validation score, as `--validation` did not name that data")
    if slot != trained.device:
        differences.append(f"the device {slot}, for {trained.device}")
    if changed := digests.differences(trained.outside, outcome.outside):
        differences.append(f"code from outside the release: {some(changed)}")
    if findings.redacted:
        differences.append(f"edited for release: {some(findings.redacted)}")
    if trained.digests["code"] != version.digests["code"]:
        differences.append("the code was amended after the locked cell was trained")
    return Reproduction(
        verdict=verdict,
        reason=reason,
        candidate=version.cell.candidate,
        seed=version.cell.seed,
        released=trained.metrics,
        reproduced=outcome.metrics,
        released_checkpoint=version.digests["checkpoint"],
        reproduced_checkpoint=parts["checkpoint"],
        environment=built.summary,
        differences=differences,
    )


def _data(declaration: Declaration, side: str, patterns: Sequence[str]) -> FileSet:
    declared, name = (
        declaration.open_data[side],
        "source" if side == "source" else "validation data",
    )
    expected = f"{count(declared.count, 'file')} with sha256 {declared.digest[:12]}"
    if not patterns:
        raise InputError(f"A release has no data. Name its {name}, {expected}, with `--{side}`.")
    files = fileset.find(patterns, Path.cwd(), side)
    listing = files.inventory().files
    if digests.of_json(listing) != declared.listing:
        raise InputError(
            f"Nothing was run, as this is not the study's {name}. That is {expected}, and this is "
            f"{count(len(listing), 'file')} with sha256 {digests.of_listing(listing)[:12]}.\n"
            f"Give `--{side}` the same files, under the same names, as the study's `{side}:`."
        )
    return files


def _inputs(declaration: Declaration, written: Sequence[str]) -> list[Input]:
    found = {given.name: given for given in inputs.find(written, Path.cwd(), None)}
    for name, pin in declaration.pins.items():
        if pin.startswith(HUB):
            found.setdefault(name, Input(name, pin, pin.removeprefix(HUB)))
    if changed := digests.differences(declaration.pins, {k: v.pin for k, v in found.items()}):
        raise InputError(
            f"Nothing was run, as these are not the study's inputs: {some(changed)}.\n"
            "Give each with `--input PATH`, where the path ends in its name."
        )
    return list(found.values())


def _setup(
    release: Path,
    declaration: Declaration,
    source: FileSet,
    needed: list[Input],
    python: str | None,
    temporary: Path,
) -> Setup:
    places = json.loads((release / bundle.MANIFEST).read_bytes()).get("places", {})
    code = Code.stored(declaration.entry, release / "code")
    home = StandInFolder(temporary / "home", code, list(places.values()))
    placed = []
    for given in needed:
        if given.files:
            files = home.put(given.files, places.get(given.name))
            path = files.root / os.path.relpath(given.for_task, given.files.root)
            given = Input(given.name, given.pin, path, files)
        placed.append(given)
    source = home.put(source, places.get(""))
    return Setup(
        code=code,
        folder=home.path,
        data=declaration.data,
        source=source,
        source_digests=source.inventory().files,
        inputs=placed,
        python=python,
    )
