"""A release's folder: what goes into it, and the check that needs nothing but the folder."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from oneread.errors import VerificationError
from oneread.platform import digests, disk
from oneread.platform.disk import inside
from oneread.platform.values import Value
from oneread.protocol import events
from oneread.protocol.entry import GENESIS, Entry, Link, chained
from oneread.protocol.events import ReadFile
from oneread.protocol.state import State
from oneread.reporting.table import Table
from oneread.reporting.views import aggregate, comparisons, planning, results

FORMAT = 1
MANIFEST, LEDGER, SUMS = "manifests/release.json", "manifests/ledger.jsonl", "SHA256SUMS"
SIGNATURE, PUBLIC_KEY = "release.sig", "release.pub"
LOCKED_CONFIG, ENVIRONMENT = "configs/locked.json", "environment/requirements.txt"
_LEFT_BY_BROWSING = re.compile(r"(.*/)?(\.DS_Store|Thumbs\.db|desktop\.ini)")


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


def is_release(folder: Path) -> bool:
    return (folder / SUMS).exists() or (folder / MANIFEST).exists()


def redacted(folder: Path) -> list[str]:
    return [f"code/{n}" for n in json.loads((folder / MANIFEST).read_bytes()).get("redacted", [])]


def result_path(run: events.Frozen, name: str) -> str:
    return f"results/{run.run_id}/{name}"


def reader(folder: Path) -> ReadFile:
    return lambda run, name: inside(folder, result_path(run, name)).read_bytes()


def with_files(state: State) -> list[events.Frozen]:
    """The runs whose per-unit results a release carries."""
    episodes = state.published.get(planning.topic(state))
    return [*state.evaluations.values(), *([episodes] if episodes else [])]


def derived(state: State, read: ReadFile) -> dict[str, Table]:
    """Every table of a release, from the ledger and the per-unit results alone."""
    found = {"results/cells.csv": aggregate.from_state(state)}
    found |= {
        f"tables/round-{r.number}.csv": results.ranking(state, r) for r in state.selection().rounds
    }
    for comparison in state.all_comparisons:
        table = comparisons.table(state, comparison, read)
        columns = [name for name in table.columns if name != "differences"]
        found[f"tables/comparison-{comparison.name}.csv"] = table.only(*columns)
    if result := state.result:
        found["tables/target.csv"] = results.result(
            result.metrics, result.source_test, result.post_selection
        )
    if episodes := state.published.get(planning.topic(state)):
        found["tables/planning.csv"] = planning.figures(
            planning.parse(read(episodes, planning.EPISODES))
        )
    return found


def model_digests(
    listing: digests.Listing, state: State, redacted: Sequence[str]
) -> dict[str, str]:
    """A redacted file stands in with its declared digest, so that the others are still checked."""
    edited = {f"code/{name}" for name in redacted}
    declared = {k: v for n, v in state.declaration.code.items() if (k := f"code/{n}") in edited}
    kept = {name: digest for name, digest in listing.items() if name not in edited}
    return digests.of_parts(kept | declared | {"config.json": listing.get(LOCKED_CONFIG, "")})


def withhold(entry: Entry, hide: Callable[[str, object], bool]) -> Entry:
    kept = {
        name: pair for name, pair in json.loads(entry.private).items() if not hide(name, pair[1])
    }
    return entry.replace(private=json.dumps(kept))


def extract(everything: Sequence[Entry], shown: Sequence[Entry]) -> bytes:
    """Other studies' entries appear by their digest alone, which is all that the chain needs."""
    whole = {entry.seq: entry for entry in shown}
    lines = (
        whole[e.seq].model_dump()
        if e.seq in whole
        else {"seq": e.seq, "digest": digests.of_bytes(e.text)}
        for e in everything
        if e.seq <= max(whole)
    )
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def read_extract(content: bytes) -> list[Entry]:
    entries, last = [], Link(seq=0, hash=GENESIS)
    for line in map(json.loads, content.splitlines()):
        if "digest" in line:
            last = Link(seq=last.seq + 1, hash=chained(last.hash, line["digest"]))
            continue
        entry = Entry.model_validate(line)
        if entry.seq != last.seq + 1 or not entry.is_intact(last.hash, may_withhold=True):
            raise VerificationError(f"{LEDGER}: the chain breaks at entry {last.seq + 1}")
        entries.append(entry)
        last = entry.link
    return entries


def stale_tables(folder: Path, state: State) -> Iterator[str]:
    """Figures are compared as numbers, so that a later release may lay its tables out otherwise."""
    for name, table in derived(state, reader(folder)).items():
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


def problems(folder: Path) -> tuple[list[str], Entry | None]:
    """What is wrong with a release, and the ledger entry that made it. Nothing in it is run."""
    if links := [path for path in folder.rglob("*") if path.is_symlink()]:
        return [f"{links[0].relative_to(folder)} is a link"], None
    listing = disk.folder_digests(folder)
    found = []
    try:
        stored = (folder / SUMS).read_text("utf-8")
        expected = {line[66:]: line[:64] for line in stored.splitlines()}
        listing = {
            k: v for k, v in listing.items() if k in expected or not _LEFT_BY_BROWSING.fullmatch(k)
        }
        signed = {k: v for k, v in listing.items() if k not in (SUMS, SIGNATURE)}
        if stored != digests.sha256sum(signed):
            found += digests.differences(expected, signed) or [f"{SUMS} changed"]
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            return [*found, f"format {manifest['format']} is from a newer oneread; upgrade"], None
        *_, last = entries = read_extract((folder / LEDGER).read_bytes())
        state = State(manifest["study"], (e for e in entries if e.study == manifest["study"]))
        if not (isinstance(last.event, events.Released) and state.lock and state.result):
            return [*found, f"{LEDGER} does not end with the release of a result"], None
        released = {k: v for k, v in signed.items() if k not in (LEDGER, PUBLIC_KEY)}
        found += digests.differences(last.event.files, released)
        actual = model_digests(listing, state, manifest.get("redacted", []))
        parts = digests.differences(state.lock.version.digests, actual)
        found += [f"the locked {part}" for part in parts]
        for run in with_files(state):
            stored_files = digests.below(listing, f"results/{run.run_id}")
            found += [
                f"results/{run.run_id}/{text}"
                for text in digests.differences(run.files, stored_files)
            ]
        if state.rounds != state.selection().rounds:
            found.append("the recorded rounds are not those that the results give")
        found += stale_tables(folder, state)
    except (OSError, ValueError, LookupError, TypeError, VerificationError) as error:
        return [*found, f"the release cannot be read: {error!s:.200}"], None
    return list(dict.fromkeys(found)), last
