"""A release's folder: what goes into it, and the check that needs nothing but the folder."""

import csv
import io
import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oneread.errors import OnereadError, VerificationError
from oneread.platform import digests
from oneread.platform.disk import inside
from oneread.platform.values import Value, added
from oneread.protocol import custody, events, final
from oneread.protocol.entry import Entry
from oneread.protocol.events import ReadFile
from oneread.protocol.exchange import Card
from oneread.protocol.outcome import Isolation
from oneread.protocol.state import State
from oneread.reporting.release import check_release, extract
from oneread.reporting.table import Table
from oneread.reporting.views import aggregate, attachments, planning, results, target

FORMAT = 1
NEWER_FORMAT = 2
"""Of a release that the first oneread would misjudge, as one with redacted config values."""
PAPER_FORMAT = check_release.NEWEST_FORMAT
"""Of a paper, one of its members, or a tuned study."""
MANIFEST, SUMS = check_release.MANIFEST, check_release.SUMS
SIGNATURE, PUBLIC_KEY = check_release.SIGNATURE, check_release.PUBLIC_KEY
LOCKED_CONFIG, CHECKER = check_release.LOCKED_CONFIG, "check_release.py"
ENVIRONMENT, TRAINING_ENVIRONMENT = "environment/requirements.txt", "environment/training.txt"
"""A release has the second only if the locked model was trained in another than it was read in."""


class Attestation(Value):
    statement: str
    attested: bool


class Manifest(Value):
    format: int = FORMAT
    study: str
    anonymous: bool
    candidate: str
    seed: int
    digests: dict[str, str]
    cells: dict[str, dict[str, int]]
    """How many seeds each candidate and arm has, by cohort."""
    episodes: int | None
    """For each interface, checkpoint and evaluation seed, if planning was run."""
    licences: dict[str, str]
    attestations: dict[str, Attestation]
    gates: list[events.Verdict] = []  # noqa: RUF012
    redacted: list[str] = []  # noqa: RUF012
    """Files in `code/` that the authors edited or added for release."""
    isolation: Isolation | None = None
    redacted_files: list[str] = added([])
    """Those from which config values were taken out."""
    redacted_entries: dict[str, str] = added({})
    """The digests of the ledger entries from which they were taken out, as they are shown."""
    selection: str
    """The rule's name. This and what follows are as in `status`."""
    confidence: float | None
    separated: bool
    rivals: list[str]
    covers: list[str] | None = added(None)
    """Like `within`, left out under the first two rules."""
    within: float | None = added(None)
    verdict: str
    installed: bool = False
    """Whether the clean-environment gate installed the environment lock."""
    places: dict[str, str] = added({})
    """Where the task had the source, under the empty name, and each input, seen from its code."""

    @property
    def edited(self) -> list[str]:
        return [*(f"code/{name}" for name in self.redacted), *self.redacted_files]


def selection_of(state: State) -> dict[str, Any]:
    """What a manifest says of the selection, apart from the sentence, whose words may change."""
    sure = state.certainty()
    if sure is None:
        raise VerificationError("the ledger has a lock and no leader")
    keys = {
        "confidence",
        "separated",
        "rivals",
        *(["covers", "within"] if state.declaration.rule else []),
    }
    said = {key: getattr(sure, key) for key in sorted(keys)}
    return {"selection": state.declaration.selection} | said


def format_of(state: State, read: ReadFile) -> int:
    """The first oneread then asks for an upgrade, where it would report wrong figures."""
    declaration = state.declaration
    if declaration.paper or state.all_trials:
        return PAPER_FORMAT
    if declaration.final != "best" or declaration.target_name or state.requests:
        return NEWER_FORMAT
    now, then = (derived(state, read, first_release) for first_release in (False, True))
    same = all(table.csv() == then[name].csv() for name, table in now.items())
    return FORMAT if same else NEWER_FORMAT


def checker() -> bytes:
    return Path(check_release.__file__).read_bytes()


def is_release(folder: Path) -> bool:
    return (folder / SUMS).exists() or (folder / MANIFEST).exists()


def reader(folder: Path) -> ReadFile:
    def read(run: events.Frozen, name: str) -> bytes:
        path = inside(folder, attachments.path(run, name))
        attachments.require_small(run, path.stat().st_size)
        return path.read_bytes()

    return read


def with_files(state: State) -> list[events.Frozen]:
    """The runs whose per-unit results a release carries."""
    episodes = state.published.get(planning.topic(state))
    return [*state.evaluations.values(), *([episodes] if episodes else [])]


def score_files(state: State) -> list[tuple[events.Accepted, str]]:
    """The scores by example from which `verify` computes the verdict again."""
    metrics = state.declaration.score.weights
    return [(r, r.by_example[m].file) for r in state.valid() for m in metrics if m in r.by_example]


def derived(state: State, read: ReadFile, first_release: bool = False) -> dict[str, Table]:
    """Every table of a release, from the ledger and the per-unit results alone."""
    from oneread.reporting.views import comparisons  # NumPy would slow `status` down

    found = {"results/cells.csv": aggregate.from_state(state)}
    found |= {
        f"tables/round-{r.number}.csv": results.ranking(state, r)
        for r in state.rounds
        if not r.interim
    }
    for comparison in state.all_comparisons:
        table = comparisons.table(state, comparison, read, first_release)
        columns = [name for name in table.columns if name not in ("differences", "seeds_vary")]
        found[f"tables/comparison-{comparison.name}.csv"] = table.only(*columns)
    for number, result in enumerate(target.of(state, read)):
        shown = result.replace(intervals={}) if first_release else result
        found[f"tables/target{f'-{result.name}' if number else ''}.csv"] = target.figures(shown)
    if episodes := state.published.get(planning.topic(state)):
        found["tables/planning.csv"] = planning.figures(
            planning.parse(read(episodes, planning.EPISODES))
        )
    return found


def as_recorded(listing: digests.Listing, state: State, redacted: Sequence[str]) -> digests.Listing:
    """A redacted file stands in with its recorded digest, so that the others are still checked."""
    assert state.lock
    recorded = dict(state.lock.version.files)
    recorded[LOCKED_CONFIG] = recorded["config.json"]
    for version in state.lock.other_seeds:
        recorded |= {f"{seed_folder(version)}/{k}": v for k, v in own_files(version).items()}
    for run in with_files(state):
        recorded |= {attachments.path(run, name): digest for name, digest in run.files.items()}
    kept = {name: digest for name, digest in listing.items() if name not in redacted}
    return kept | {name: recorded[name] for name in redacted if name in recorded}


def seed_folder(version: events.Version) -> str:
    """Where a release has one of the winner's other seeds."""
    return f"seeds/{version.cell.seed}"


def own_files(version: events.Version) -> digests.Listing:
    """What a seed does not share with the others."""
    return {k: v for k, v in version.files.items() if k.startswith(("model/", "config.json"))}


def model_digests(listing: digests.Listing) -> dict[str, str]:
    return digests.of_parts(listing | {"config.json": listing.get(LOCKED_CONFIG, "")})


def stale_tables(folder: Path, state: State, first_release: bool = False) -> Iterator[str]:
    """Figures are compared as numbers, so that a later release may lay its tables out otherwise."""
    for name, table in derived(state, reader(folder), first_release).items():
        path = inside(folder, name)
        stored, fresh = _rows(path.read_text("utf-8") if path.exists() else ""), _rows(table.csv())
        if len(stored) != len(fresh):
            yield f"{name} has {len(stored)} rows, and its results give {len(fresh)}"
        for line, (had, has) in enumerate(zip(stored, fresh, strict=False), 2):
            for column, text in had.items():
                if not _same(text, due := has.get(column)):
                    yield f"{name}, line {line}: {column} is {text}, and its results give {due}"


def _rows(text: str) -> list[dict[str, Any]]:
    return list(csv.DictReader(io.StringIO(text)))


def _same(one: Any, other: Any) -> bool:
    try:
        return bool(one == other) or math.isclose(float(one), float(other), rel_tol=1e-9)
    except (TypeError, ValueError):
        return False


@dataclass(frozen=True)
class ExaminedRelease:
    problems: list[str]
    entry: Entry | None = None
    """The one that made the release."""
    redacted: Sequence[str] = ()
    """The files that were edited for release."""
    unchecked: Sequence[str] = ()
    state: State | None = None
    cards: dict[str, Card] = field(default_factory=dict)
    """Of the targets that custodians keep."""


def examine(folder: Path) -> ExaminedRelease:
    """What `check_release` checks, and then what needs the protocol. No released code is run."""
    basic = check_release.examine(folder)
    found = list(basic.problems)
    if not basic.entries:
        return ExaminedRelease(found)
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        entries = extract.read((folder / extract.FILE).read_bytes())
        state = State(manifest["study"], (e for e in entries if e.study == manifest["study"]))
        if not (state.lock and state.result):
            return ExaminedRelease(
                [*found, f"{extract.FILE} does not end with the release of a result"]
            )
        found += final.departures(state)
        if state.rounds != state.selection(reader(folder)).rounds:
            found.append("the recorded rounds are not those that the results give")
        cards = custody.cards_of(state, entries)
        found += custody.departures(state, cards)
        first_release = "selection" not in manifest
        if not first_release:
            due = selection_of(state)
            said = {key: manifest.get(key) for key in due}
            found += [f"{MANIFEST}: {text}" for text in digests.differences(due, said)]
        found += stale_tables(folder, state, first_release)
    except (OSError, ValueError, LookupError, TypeError, csv.Error, OnereadError) as error:
        return ExaminedRelease([*found, f"the release cannot be read: {error!s:.200}"])
    return ExaminedRelease(found, entries[-1], basic.redacted, basic.unchecked, state, cards)
