"""The contract's eight release gates, each judging the folder as it would be published."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from oneread.errors import OnereadError
from oneread.platform import digests, disk
from oneread.platform.words import some
from oneread.protocol import evidence
from oneread.protocol.entry import Entry
from oneread.protocol.events import Verdict, Version
from oneread.protocol.state import State
from oneread.reporting.release import bundle, privacy, questions
from oneread.reporting.release.bundle import Manifest
from oneread.reporting.views import attachments, planning
from oneread.task import Planning

ATTESTATIONS = {
    "objective": "The objective and gradient routing in the code are those that the paper defines.",
    "licences": "The declared licences are the true ones, and permit this redistribution.",
    "install": "The environment lock installs on a fresh machine.",
    "no-sota-claim": "The paper claims no state of the art from the search alone.",
    "no-official-claim": "The paper calls no in-house approximation an official reproduction.",
    "no-scale-claim": "The paper does not claim that one source and one target settle generality.",
    "no-target-selection": "No method was chosen after anyone had seen a target metric.",
    "anonymity": "No prose, name or figure in the release reveals its authors.",
    "model-paths": "The paths that were saved inside the locked model's files may be published.",
}
"""What no program can check. The authors vouch for each by name, or it stands as not attested."""

MODEL_PATHS = "model-paths"
"""Asked only of those who need it. Libraries such as Lightning save paths in a checkpoint, which
nobody can edit once it is locked."""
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
    state: State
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
        code = (path.read_bytes() for path in (self.folder / "code").rglob("*") if path.is_file())
        fields = questions.identity_fields(code)
        return [name for name in fields if any(row[name] == "--" for row in rows)]

    @property
    def as_recorded(self) -> digests.Listing:
        return bundle.as_recorded(self.listing, self.state, self.manifest.edited)


Inspection = tuple[list[str], str]
"""The faults, and what was checked."""


def objective(release: Assembled) -> Inspection:
    absent = release.missing_identity
    faults = [f"declare {some(absent, 15)} under `identity:`, or mark each `n/a`"] if absent else []
    declared = release.state.results[_locked(release).cell.key].digests["config"]
    if release.as_recorded.get(bundle.LOCKED_CONFIG) != declared:
        faults.append("the released config is not the declared one")
    return (
        faults,
        "every result names its objective and identity, and the config is the declared one",
    )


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
    return faults, "the results have the manifest's seeds and episode counts"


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
    if MODEL_PATHS in release.manifest.attestations and (files := models_with_paths(faults)):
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
    absent = questions.missing_licences(declared)
    faults = [f"declare {some(absent)} under `licences:`"] if absent else []
    faults += closed_licences(declared)
    return faults, "licences are declared for code, model, source and target"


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


def judge(release: Assembled) -> list[Verdict]:
    verdicts = []
    for name, gate in GATES.items():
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
