"""The release gates, each judging the folder as it would be published."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from oneread.errors import OnereadError
from oneread.platform import digests, disk
from oneread.platform.words import listing, some
from oneread.protocol import evidence
from oneread.protocol.entry import Entry
from oneread.protocol.events import Verdict, Version
from oneread.protocol.state import State
from oneread.reporting.release import bundle, privacy, questions
from oneread.reporting.release.bundle import Manifest
from oneread.reporting.views import attachments, planning
from oneread.reporting.views.study import StudyView
from oneread.task import Planning

_PATH_IN_MODEL = re.compile(r"((?:seeds/\d+/)?model/.*) holds an internal path.*", re.DOTALL)
_CLOSED = re.compile(
    r"(?i)proprietary|all rights reserved|confidential|no redistribution|unlicensed"
)
_EVERYONE = {
    *("root", "admin", "user", "nobody", "ubuntu", "runner", "jovyan"),
    *("localhost", "test", "data"),
}
_SCORES = re.compile(rf"results/\w+/{evidence.FOLDER}/\w{{16}}\.f64")
"""These hold only doubles, which would spell a short name by chance."""
_CHUNK = 1 << 22
_NOT_INSTALLED = "nothing was installed; `release --install` builds the environment afresh"


@dataclass(frozen=True)
class CleanResult:
    done: str
    unchecked: str = ""
    """Why the run does not show that the release is enough to run the model, if it does not."""


@dataclass(frozen=True)
class Assembled:
    """A release before it is published."""

    folder: Path
    manifest: Manifest
    form: questions.Form
    state: State
    view: StudyView
    entries: list[Entry]
    """The ledger entries in the release, after redaction."""
    target: frozenset[str]
    """The digests of the target's files."""
    places: list[str]
    """Paths and hosts that the ledger or this machine know."""
    people: list[str]
    rehearse: Callable[[], CleanResult]
    """Runs the release's own code and model apart from everything else, and says what it did."""
    redacted: str = ""
    """A pattern for the config values that must be nowhere in it."""

    @cached_property
    def rehearsal(self) -> CleanResult:
        return self.rehearse()

    @cached_property
    def listing(self) -> digests.Listing:
        return disk.folder_digests(self.folder)

    @property
    def missing_identity(self) -> list[str]:
        rows = _rows(self.folder / "manifests/identities.csv")
        return [name for name in self.form.identity if any(row[name] == "--" for row in rows)]

    @property
    def missing_licences(self) -> list[str]:
        has_model = any(name.startswith("model/") for name in self.listing)
        return self.form.missing_licences(self.manifest.licences, has_model)

    @property
    def as_recorded(self) -> digests.Listing:
        return bundle.as_recorded(self.listing, self.state, self.manifest.edited)


Inspection = tuple[list[str], str]
"""The faults, and what was checked."""


def config(release: Assembled) -> Inspection:
    declared = release.state.results[_locked(release).cell.key].digests["config"]
    same = release.as_recorded.get(bundle.LOCKED_CONFIG) == declared
    faults = [] if same else ["the released config is not the declared one"]
    return faults, "the config is the declared one"


def objective(release: Assembled) -> Inspection:
    """The contract's first gate, which includes `config`."""
    faults, checked = config(release)
    if absent := release.missing_identity:
        faults.insert(0, f"declare {some(absent, 15)} under `identity:`, or mark each `n/a`")
    return faults, f"every result names its objective and identity, and {checked}"


def seeds_and_counts(release: Assembled) -> Inspection:
    state, manifest = release.state, release.manifest
    rows = _rows(release.folder / "results/cells.csv")
    seen = Counter((r["cohort"], r["candidate"]) for r in rows if r["evaluator"] == "validation")
    faults = []
    for cohort, arms in manifest.cells.items():
        for name, seeds in arms.items():
            found = seen[cohort, name] or seen[cohort, f"'{name}"]
            if found < seeds:
                faults.append(f"{cohort}: {name} has {found} of its {seeds} seeds")
    faults += [
        f"opening {o.event.number} is unfinished"
        for o in state.openings.values()
        if not o.finished and state.is_current(o)
    ]
    faults += [
        f"the target {name} has not been read"
        for name in state.declaration.more_targets
        if not state.results_on(name)
    ]
    if episodes := _episodes(release):
        counts = Counter((r["interface"], r["train_seed"], r["eval_seed"]) for r in episodes)
        evaluation_seeds = {int(seed) for *_, seed in counts}
        if set(counts.values()) != {manifest.episodes} or evaluation_seeds != set(Planning.SEEDS):
            faults.append(
                f"planning does not have {manifest.episodes} episodes on every evaluation seed"
            )
    counted = "seeds and episode counts" if episodes else "seeds"
    return faults, f"the results have the manifest's {counted}"


def model_digests(release: Assembled) -> Inspection:
    version, state = _locked(release), release.state
    redacted = [*release.manifest.redacted, *release.manifest.redacted_files]
    actual = bundle.model_digests(release.as_recorded)
    faults = [f"the {text}" for text in digests.differences(version.digests, actual)]
    if release.manifest.digests != version.digests:
        faults.append("the manifest names other digests")
    accepted = {(r.cell.seed, r.digests["checkpoint"]) for r in state.results.values()}
    named = [
        (r["seed"], r["sha256.checkpoint"]) for r in _rows(release.folder / "results/cells.csv")
    ]
    named += [(r["train_seed"], r["checkpoint"]) for r in _episodes(release)]
    if strays := [digest[:12] for seed, digest in named if (int(seed), digest) not in accepted]:
        faults.append(f"result rows name checkpoints that were never accepted: {some(set(strays))}")
    checked = (
        f"the model's four digests and the checkpoints of {len(named):,} rows match the ledger"
    )
    if not version.has_checkpoint:
        checked += "; no checkpoint is locked"
    return faults, f"{checked}, but for the redacted {some(redacted)}" if redacted else checked


def nothing_private(release: Assembled) -> Inspection:
    faults = private_files(release.folder, release.places, release.redacted)
    faults += [
        f"{name} is a file of the target"
        for name, d in release.listing.items()
        if d in release.target
    ]
    checked = "no known path or host, common token, private URI or target file was found"
    if questions.MODEL_PATHS in release.manifest.attestations and (
        files := models_with_paths(faults)
    ):
        faults = [fault for fault in faults if not _PATH_IN_MODEL.fullmatch(fault)]
        checked += f", but for the paths in {some(files)}, which the authors chose to publish"
    return faults, checked


def private_files(
    folder: Path, places: list[str], redacted: str = "", below: str = ""
) -> list[str]:
    """The faults of the files in `folder`, or only of those in its subfolder `below`."""
    patterns = privacy.PRIVATE | _literals("an internal path or host", places)
    return list(_scan(folder, patterns, redacted, below))


def models_with_paths(faults: Iterable[str]) -> list[str]:
    found = (_PATH_IN_MODEL.fullmatch(fault) for fault in faults)
    return list(dict.fromkeys(match[1] for match in found if match))


def licences(release: Assembled) -> Inspection:
    declared = release.manifest.licences
    absent = release.missing_licences
    faults = [f"declare {some(absent)} under `licences:`"] if absent else []
    faults += closed_licences(declared)
    parts = [part for part in questions.LICENSED if declared.get(part, "").strip()]
    return faults, f"licences are declared for {listing(parts)}" if parts else ""


def closed_licences(declared: Mapping[str, str]) -> list[str]:
    return [
        f"the {part} is in the release, and is declared `{declared[part]}`"
        for part in ("code", "model")
        if _CLOSED.search(declared.get(part, ""))
    ]


def clean_environment(release: Assembled) -> Inspection:
    try:
        return [], release.rehearsal.done
    except OnereadError as error:
        lines = str(error).splitlines()
        return [" ".join(dict.fromkeys([lines[0], lines[-1]]))], ""


def tables_regenerate(release: Assembled) -> Inspection:
    return list(
        bundle.stale_tables(release.folder, release.state)
    ), "every table follows from per-seed and per-unit results"


def anonymity(release: Assembled) -> Inspection:
    if not release.manifest.anonymous:
        return [], "does not apply: the release is not anonymous"
    patterns = privacy.AUTHORSHIP | _literals("a user's, author's or remote's name", release.people)
    return list(
        _scan(release.folder, patterns)
    ), "no user, git identity, email or author line was found"


GATES: dict[str, Callable[[Assembled], Inspection]] = {
    "objective": objective,
    "config": config,
    "seeds and counts": seeds_and_counts,
    "model digests": model_digests,
    "nothing private": nothing_private,
    "licences": licences,
    "clean environment": clean_environment,
    "tables regenerate": tables_regenerate,
    "anonymity": anonymity,
}
"""By the names that the ledger stores."""
OF_CODE = ("nothing private", "clean environment", "anonymity")
"""Those that the locked code can fail."""


def _gates_of(release: Assembled) -> dict[str, Callable[[Assembled], Inspection]]:
    """The contract's eight under its whole form, and otherwise those that apply."""
    if release.form.whole:
        left_out = {"config"}
    else:
        left_out = {"objective"} if release.manifest.anonymous else {"objective", "anonymity"}
    return {name: gate for name, gate in GATES.items() if name not in left_out}


def judge(release: Assembled) -> list[Verdict]:
    verdicts = []
    for name, gate in _gates_of(release).items():
        faults, checked = gate(release)
        detail = "; ".join(faults[:4])
        if len(faults) > 4:
            detail += f"; and {len(faults) - 4} more"
        verdicts.append(Verdict(gate=name, passed=not faults, detail=detail or checked))
    return verdicts


def qualified(verdicts: list[Verdict], release: Assembled, installed: bool) -> list[Verdict]:
    """For a reader: licences are only declared, and a named release has no anonymity to test."""
    untested = {"licences"} if release.manifest.anonymous else {"licences", "anonymity"}
    notes = {} if installed else {"clean environment": _NOT_INSTALLED}
    ran = any(verdict.gate == "clean environment" and verdict.passed for verdict in verdicts)
    if ran and release.rehearsal.unchecked:
        untested.add("clean environment")
        notes["clean environment"] = release.rehearsal.unchecked
    return [
        v.replace(tested=v.gate not in untested, note=notes.get(v.gate, "")) if v.passed else v
        for v in verdicts
    ]


def _locked(release: Assembled) -> Version:
    assert release.state.lock
    return release.state.lock.version


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _episodes(release: Assembled) -> list[dict[str, str]]:
    run = release.state.published.get(planning.topic(release.state))
    return _rows(release.folder / attachments.path(run, planning.EPISODES)) if run else []


def _literals(what: str, texts: list[str]) -> dict[str, bytes]:
    telling = {t for t in texts if len(t) > 2 and t.lower() not in _EVERYONE and t != "(withheld)"}
    choices = b"|".join(re.escape(text.encode()) for text in sorted(telling))
    return {what: rb"(?i)(?<![A-Za-z0-9])(" + choices + rb")(?![A-Za-z0-9])"} if telling else {}


def _scan(
    folder: Path, patterns: Mapping[str, bytes], redacted: str = "", below: str = ""
) -> Iterator[str]:
    """Checkpoints are searched too, since a pickle keeps paths, but only in their runs of text."""
    for path in sorted(p for p in (folder / below).rglob("*") if p.is_file()):
        name, tail = path.relative_to(folder).as_posix(), b""
        if _SCORES.fullmatch(name):
            continue
        found: dict[str, bool] = {}
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK):
                if redacted and re.search(redacted.encode(), name.encode() + b"\n" + tail + chunk):
                    found["a redacted value"] = True
                text = re.sub(rb"base64,[\w+/=]+", b"", tail + chunk)
                if b"\0" in text:
                    text = b"\n".join(re.findall(rb"[ -~]{20,}", text))
                found |= {
                    what: True
                    for what, p in patterns.items()
                    if re.search(p, text + b"\n" + name.encode())
                }
                tail = chunk[-1000:]
        yield from (f"{name} holds {what}" for what in found)
