"""The contract's eight release gates, each judging the folder as it would be published."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from oneread.errors import OnereadError
from oneread.platform import digests
from oneread.platform.words import some
from oneread.registry.events import Verdict, Version
from oneread.registry.record import Record
from oneread.reporting import bundle, identities, planning
from oneread.reporting.bundle import Manifest

ATTESTATIONS = {
    "objective": "The objective and gradient routing in the code are those that the paper defines.",
    "licences": "The declared licences are the true ones, and permit this redistribution.",
    "install": "The environment lock installs on a fresh machine.",
    "no-sota-claim": "The paper claims no state of the art from the search alone.",
    "no-official-claim": "The paper calls no in-house approximation an official reproduction.",
    "no-scale-claim": "The paper does not claim that one source and one target settle generality.",
    "no-target-selection": "No method was chosen after anyone had seen a target metric.",
    "anonymity": "No prose, name or figure in the release reveals its authors.",
}
"""What no program can check. The authors vouch for each by name, or it stands as not attested."""

_PRIVATE = {
    "an internal path": rb"(?<![\w./~-])(/(home|Users|root|"
    rb"mnt|scratch|srv|work|nfs|lustre|gpfs|data)/[\w.]|[A-Za-z]:\\{1,2}Users\\)",
    "an internal host": rb"\b(10\.\d{1,3}|192\.168|172\.(1[6-9]|2\d|3[01]))\.\d{1,3}\.\d{1,3}"
    rb"(?=[:/\"'])|[/@][\w.-]+\.(internal|corp|lan|local)\b",
    "a token": rb"AKIA[0-9A-Z]{16}|gh[pousr]_[A-Za-z0-9]{30}|hf_[A-Za-z0-9]{30}"
    rb"|\bsk-[\w-]{20}|xox[abp]-[\w-]{10}|PRIVATE KEY-----"
    rb"|(?i:(password|secret|token|api_?key)[\"']?\s*[:=]\s*[\"'][^\"'\s]{8,}[\"'])",
    "a private URI": rb"\b(s3|gs|abfss|wasbs|hdfs|ssh|postgresql|mysql|file)://[\w/]|://[^\s/:@]+:[^\s/@]+@",
}
_AUTHORSHIP = {
    "an email address": rb"\b[\w.+-]{2,}@[A-Za-z][\w-]+\.(com|org|net|edu|gov|ac\.\w\w|[a-z]{2})\b",
    "an author line": rb"(?im)__author__|@author\b|^\W*(authors?|maintainer|affiliation)\s*:"
    rb"|\bcopyright\s+(\(c\)|\xc2\xa9|\d{4})"
    rb"|\b(written|created|developed|authored) by (?-i:[A-Z][\w.]+ [A-Z])",
}
_CLOSED = re.compile(
    r"(?i)proprietary|all rights reserved|confidential|no redistribution|unlicensed"
)
_EVERYONE = {"root", "admin", "user", "ubuntu", "runner", "jovyan", "localhost", "test", "data"}
_CHUNK = 1 << 22


@dataclass(frozen=True)
class Case:
    folder: Path
    manifest: Manifest
    record: Record
    target: frozenset[str]
    """The digests of the target's files."""
    places: list[str]
    """Paths and hosts that the ledger or this machine know."""
    people: list[str]
    rehearse: Callable[[], str]
    """Runs the release's own code and model apart from everything else, and says what it did."""

    @cached_property
    def listing(self) -> digests.Listing:
        return digests.list_folder(self.folder)


Finding = tuple[list[str], str]
"""The faults, and what was checked."""


def objective(case: Case) -> Finding:
    rows = _rows(case.folder / "manifests/identities.csv")
    absent = [name for name in identities.DECLARED if any(row[name] == "--" for row in rows)]
    faults = [f"declare {some(absent, 15)} under `identity:`, or mark each `n/a`"] if absent else []
    declared = case.record.results[_locked(case).cell.key].digests["config"]
    if digests.of_file(case.folder / bundle.LOCKED_CONFIG) != declared:
        faults.append("the released config is not the declared one")
    return (
        faults,
        "every result names its objective and identity, and the config is the declared one",
    )


def seeds_and_counts(case: Case) -> Finding:
    record, manifest = case.record, case.manifest
    rows = _rows(case.folder / "results/cells.csv")
    seen = Counter((r["cohort"], r["candidate"]) for r in rows if r["evaluator"] == "validation")
    faults = []
    for cohort, arms in manifest.cells.items():
        for name, seeds in arms.items():
            found = seen[cohort, name] or seen[cohort, f"'{name}"]
            faults += [f"{cohort}: {name} has {found} of its {seeds} seeds"] * (found < seeds)
    faults += [
        f"opening {o.event.number} is unfinished"
        for o in record.openings.values()
        if not o.finished and o.entry.seq > record.declared_at
    ]
    if episodes := _episodes(case):
        counts = Counter((r["interface"], r["train_seed"], r["eval_seed"]) for r in episodes)
        seeds_ = {int(seed) for *_, seed in counts}
        if set(counts.values()) != {manifest.episodes} or seeds_ != set(planning.EVALUATION_SEEDS):
            faults.append(
                f"planning does not have {manifest.episodes} episodes on every evaluation seed"
            )
    return faults, "the results have the manifest's seeds and episode counts"


def model_digests(case: Case) -> Finding:
    version, record = _locked(case), case.record
    redacted = case.manifest.redacted
    actual = bundle.model_digests(case.listing, record, redacted)
    faults = [f"the {text}" for text in digests.differences(version.digests, actual)]
    faults += ["the manifest names other digests"] * (case.manifest.digests != version.digests)
    accepted = {(r.cell.seed, r.digests["checkpoint"]) for r in record.results.values()}
    named = [(r["seed"], r["sha256.checkpoint"]) for r in _rows(case.folder / "results/cells.csv")]
    named += [(r["train_seed"], r["checkpoint"]) for r in _episodes(case)]
    if strays := [digest[:12] for seed, digest in named if (int(seed), digest) not in accepted]:
        faults.append(f"result rows name checkpoints that were never accepted: {some(set(strays))}")
    return (
        faults,
        f"the model's four digests and the checkpoints of {len(named):,} rows match the ledger"
        + f", but for the redacted {some(redacted)}" * bool(redacted),
    )


def nothing_private(case: Case) -> Finding:
    faults = list(_scan(case.folder, _PRIVATE | _literals("an internal path or host", case.places)))
    faults += [
        f"{name} is a file of the target" for name, d in case.listing.items() if d in case.target
    ]
    return faults, "no known path or host, common token, private URI or target file was found"


def licences(case: Case) -> Finding:
    declared = case.manifest.licences
    absent = [k for k in ("code", "model", "source", "target") if not declared.get(k, "").strip()]
    faults = [f"declare {some(absent)} under `licences:`"] if absent else []
    faults += [
        f"the {part} is in the release, and is declared `{declared[part]}`"
        for part in ("code", "model")
        if _CLOSED.search(declared.get(part, ""))
    ]
    return faults, "licences are declared for code, model, source and target"


def clean_environment(case: Case) -> Finding:
    try:
        return [], case.rehearse()
    except OnereadError as error:
        lines = str(error).splitlines()
        return [" ".join(dict.fromkeys([lines[0], lines[-1]]))], ""


def tables_regenerate(case: Case) -> Finding:
    return list(
        bundle.stale_tables(case.folder, case.record)
    ), "every table follows from per-seed and per-unit results"


def anonymity(case: Case) -> Finding:
    if not case.manifest.anonymous:
        return [], "does not apply: the release is not anonymous"
    patterns = _AUTHORSHIP | _literals("a user's, author's or remote's name", case.people)
    return list(
        _scan(case.folder, patterns)
    ), "no user, git identity, email or author line was found"


GATES = (
    *(objective, seeds_and_counts, model_digests, nothing_private),
    *(licences, clean_environment, tables_regenerate, anonymity),
)


def judge(case: Case) -> list[Verdict]:
    verdicts = []
    for gate in GATES:
        faults, checked = gate(case)
        detail = "; ".join(faults[:4]) + f"; and {len(faults) - 4} more" * (len(faults) > 4)
        name = gate.__name__.replace("_", " ")
        verdicts.append(Verdict(gate=name, passed=not faults, detail=detail or checked))
    return verdicts


def looks_private(text: str) -> bool:
    return any(re.search(pattern, text.encode()) for pattern in _PRIVATE.values())


def _locked(case: Case) -> Version:
    assert case.record.lock
    return case.record.lock.version


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _episodes(case: Case) -> list[dict[str, str]]:
    run = case.record.published.get(planning.topic(case.record))
    return _rows(case.folder / bundle.result_path(run, planning.EPISODES)) if run else []


def _literals(what: str, texts: list[str]) -> dict[str, bytes]:
    telling = {t for t in texts if len(t) > 2 and t.lower() not in _EVERYONE and t != "(withheld)"}
    choices = b"|".join(re.escape(text.encode()) for text in sorted(telling))
    return {what: rb"(?i)(?<![A-Za-z0-9])(" + choices + rb")(?![A-Za-z0-9])"} if telling else {}


def _scan(folder: Path, patterns: Mapping[str, bytes]) -> Iterator[str]:
    """Checkpoints are searched too, since a pickle keeps paths, but only in their runs of text."""
    for path in sorted(p for p in folder.rglob("*") if p.is_file()):
        name, tail = path.relative_to(folder).as_posix(), b""
        found: dict[str, bool] = {}
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK):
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
