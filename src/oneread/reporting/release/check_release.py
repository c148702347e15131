#!/usr/bin/env python3
"""Check a oneread release with Python 3.9 or later and nothing else:

    python -I -S check_release.py FOLDER

This reads the folder and runs none of it. It checks
  1. every file against SHA256SUMS, and against the ledger entry that made the release;
  2. the ledger's hash chain, and that no entry of the study or its target is withheld;
  3. the locked model's four digests, and the files of every result;
  4. the order of events: declared, trained, locked, opened, evaluated;
  5. the openings: their numbers, and that a later read is labelled post-selection;
  6. for a paper: all of that for each member, that no member is left out, and that each first
     read was locked before any of the paper's targets was opened.
The exit code is 0 if all of that holds, and 4 if not.

`oneread verify` runs this same code, and then checks what LEFT_TO_VERIFY lists. A copy that comes
with a release is its authors' to edit, so read it, or take the one that `oneread checker` prints.
"""

from __future__ import annotations

import hashlib
import io
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

LEFT_TO_VERIFY = (
    "the authors' signature, without which the whole folder could have been rewritten",
    "a custodian's signature, and that the results are the signed ones",
    "that the rounds, the winner and the tables follow from the results",
)
NEWEST_FORMAT = 3
SUMS, SIGNATURE, PUBLIC_KEY = "SHA256SUMS", "release.sig", "release.pub"
MANIFEST, LEDGER = "manifests/release.json", "manifests/ledger.jsonl"
INDEX, LOCKED_CONFIG = "manifests/entries.json", "configs/locked.json"
MEMBERS = "members"
LEFT_BY_BROWSING = re.compile(r"(.*/)?(\.DS_Store|Thumbs\.db|desktop\.ini)")
# The files that this check or `oneread verify` reads whole, and the most megabytes of each.
MOST_MEGABYTES = {
    re.escape(LEDGER): 1000,
    r"table\.json": 200,
    r"(manifests|configs|environment|tables)/.*|results/cells\.csv|release\.(sig|pub)": 200,
}

Listing = dict[str, str]  # SHA-256 by file name
Json = dict[str, Any]


@dataclass
class Entry:
    seq: int
    study: str
    kind: str
    hash: str
    body: Json


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    redacted: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)  # empty if the ledger cannot be used
    members: dict[str, Findings] = field(default_factory=dict)  # of a paper


# Digests


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).hexdigest()


def sha256_of_json(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True, separators=(",", ":")))


def sha256_of_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def sum_line(name: str, digest: str) -> str:
    """As `sha256sum` prints it."""
    escaped = name.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    return f"{digest}  {name}\n" if escaped == name else f"\\{digest}  {escaped}\n"


def sums_text(files: Listing) -> str:
    return "".join(sorted(sum_line(name, digest) for name, digest in files.items()))


def digest_of(files: Listing) -> str:
    """One file's own, or else that of the sorted lines of `sha256sum`."""
    return next(iter(files.values())) if len(files) == 1 else sha256(sums_text(files))


def below(files: Listing, folder: str) -> Listing:
    return {name[len(folder) :]: d for name, d in files.items() if name.startswith(folder)}


def differences(expected: Listing, actual: Listing) -> Iterator[str]:
    for name in {**expected, **actual}:
        if name not in actual:
            yield f"{name} is missing"
        elif name not in expected:
            yield f"{name} was added"
        elif expected[name] != actual[name]:
            yield f"{name} changed"


# 1. The files


def check_kinds_and_sizes(folder: Path, paths: dict[str, Path]) -> None:
    """Refuses what could not be read to its end, or would not fit into memory."""
    for name, path in paths.items():
        if path.is_symlink():
            raise ValueError(f"{name} is a link")
        if not (path.is_file() or path.is_dir()):
            raise ValueError(f"{name} is a pipe, a socket or a device")
        most = next((mb for kind, mb in MOST_MEGABYTES.items() if re.fullmatch(kind, name)), None)
        if most and path.stat().st_size > most * 10**6:
            raise ValueError(f"{name} is larger than the limit of {most:,} MB")
    # Room for a line for each file, and for the lines of many that are missing.
    room = sum(70 + 4 * len(name) for name in paths) + 20 * 10**6
    if (size := (folder / SUMS).stat().st_size) > room:
        raise ValueError(f"{SUMS} has {size:,} bytes, far more than the release's files need")


def check_sums(folder: Path, findings: Findings) -> Listing:
    """Returns the files that the sums cover."""
    (folder / SUMS).lstat()  # a folder that is no release is not searched
    paths = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*"))}
    check_kinds_and_sizes(folder, paths)
    stored = (folder / SUMS).read_bytes().decode()
    expected = {line[66:]: line[:64] for line in stored.splitlines()}
    files = {}
    for name, path in paths.items():
        litter = name not in expected and LEFT_BY_BROWSING.fullmatch(name)
        if path.is_file() and not litter and name not in (SUMS, SIGNATURE):
            files[name] = sha256_of_file(path)
    if stored != sums_text(files):
        findings.problems += list(differences(expected, files)) or [f"{SUMS} changed"]
    return files


# 2. The chain


def next_hash(head: str, line: Json) -> str:
    return sha256(head + (line["digest"] if "digest" in line else sha256(line["text"])))


def read_chain(text: bytes, redacted: Listing) -> list[Entry]:
    """An entry's hash is sha256(previous hash + sha256(its text)). Other studies' entries are there
    by that inner digest alone. So are those in `redacted`, with an edited copy beside it."""
    entries, head = [], "0" * 64
    for seq, line in enumerate(map(json.loads, io.BytesIO(text)), 1):
        head = next_hash(head, line)
        if "text" not in line:
            continue
        content = json.loads(line["text"])
        place = [seq, line["study"], line["kind"]]
        intact = line["hash"] == head and line["seq"] == seq
        intact = intact and place == [content["seq"], content["study"], content["kind"]]
        if "digest" in line:
            intact = intact and redacted.get(str(seq)) == sha256_of_json(line)
        # Names and free text are in the chain as salted digests, so a release may leave them out.
        for name, salted in json.loads(line["private"]).items():
            intact = intact and content["private"].get(name) == sha256_of_json(salted)
        if not intact:
            raise ValueError(f"{LEDGER}: the chain breaks at entry {seq}")
        body = {**content.get("later", {}), **content["body"]}
        entries.append(Entry(seq, line["study"], line["kind"], head, body))
    return entries


def check_nothing_withheld(entries: list[Entry], due: list[int] | None, findings: Findings) -> None:
    """`due` lists the entries of the study and its target. The first releases have no list."""
    shown = {entry.seq for entry in entries}
    if due is not None:
        findings.problems += [
            f"{LEDGER} withholds entry {seq}, of this study or its target"
            for seq in due
            if seq not in shown
        ]
        return
    if hidden := entries[-1].seq - len(shown):
        findings.unchecked.append(
            f"that the {hidden:,} of {entries[-1].seq:,} entries shown by their digest alone all "
            "belong to other studies, as the release does not list its own"
        )
    declared = [entry.body["declaration"] for entry in entries if entry.kind in DECLARING][-1]
    for place, opened in enumerate((e.body for e in entries if e.kind == "opened"), 1):
        if opened["seal"] == declared["seal"] and opened["number"] > place:
            findings.problems.append(
                f"{LEDGER} withholds an opening that came before opening {opened['number']}"
            )


# 3. The model and the results


def check_digests(files: Listing, own: list[Entry], redacted: list[str]) -> Iterator[str]:
    lock = [entry.body for entry in own if entry.kind == "locked"][-1]
    due = {f"results/{e.body['run_id']}/": e.body["files"] for e in own if e.kind == "evaluated"}
    for entry in own:  # a release has the planning episodes, and no other published run
        folder = f"results/{entry.body.get('run_id')}/"
        if entry.kind == "published" and below(files, folder):
            due[folder] = entry.body["files"]
    for version in lock.get("other_seeds", []):
        listed = version["files"].items()
        its_own = {n: d for n, d in listed if n.startswith(("model/", "config.json"))}
        due[f"seeds/{version['cell']['seed']}/"] = its_own

    # A redacted file stands in with its recorded digest, so that the others are still checked.
    recorded = {**lock["version"]["files"], LOCKED_CONFIG: lock["version"]["files"]["config.json"]}
    recorded |= {folder + name: d for folder, listed in due.items() for name, d in listed.items()}
    files = {name: digest for name, digest in files.items() if name not in redacted}
    files |= {name: recorded[name] for name in redacted if name in recorded}

    model = below(files, "model/")
    normalizer = {name: d for name, d in model.items() if name.startswith("normalizer.")}
    parts = {
        "config": files.get(LOCKED_CONFIG, ""),
        "code": digest_of(below(files, "code/")),
        "normalizer": digest_of(normalizer),
        "checkpoint": digest_of({name: d for name, d in model.items() if name not in normalizer}),
    }
    yield from (f"the locked {text}" for text in differences(lock["version"]["digests"], parts))
    for folder, listed in due.items():
        yield from (folder + text for text in differences(listed, below(files, folder)))


# 4. The order of events

DECLARING = ("declared", "amended")


def check_order(own: list[Entry]) -> Iterator[str]:
    """`own` are the study's entries."""
    declared = False
    trained: dict[str, Listing] = {}  # digests, by run
    locked: dict[str, Listing] = {}  # digests, by model
    waiting: dict[int, set[str]] = {}  # the results that each opening may still give
    results: set[str] = set()
    for entry in own:
        body, at = entry.body, f"entry {entry.seq}"
        if entry.kind in DECLARING:
            if results:
                yield f"{at} changes the study after the target gave a result"
            declared, locked, waiting = True, {}, {}
        elif entry.kind == "accepted":
            if not declared:
                yield f"{at} accepts a run before the study was declared"
            trained[body["run_id"]] = body["digests"]
        elif entry.kind in ("locked", "concluded"):  # a comparison locks its models as it ends
            if entry.kind == "locked" and results:
                yield f"{at} locks a model after the target gave a result"
            for version in body.get("versions") or locked_versions(body):
                digests = version["digests"]
                if trained.get(version["run_id"], {}).get("checkpoint") != digests["checkpoint"]:
                    yield f"{at} locks a checkpoint that no accepted run has"
                locked[f"{version['model']}/{version['number']}"] = digests
        elif entry.kind == "opened":
            if any(locked.get(k.split("@")[0]) != d for k, d in body["versions"].items()):
                yield f"{at} opens the target for a model that was not locked before"
            waiting[entry.seq] = set(body["versions"])
        elif entry.kind == "evaluated":
            if body["version"] not in waiting.get(body["opening"], set()) - results:
                yield f"{at} is a result that no opening was waiting for"
            results.add(body["version"])
    lock = [entry.body for entry in own if entry.kind == "locked"][-1]
    if any(f"{v['model']}/{v['number']}" not in results for v in locked_versions(lock)):
        yield "a locked model has no result"


def locked_versions(body: Json) -> list[Json]:
    return [body["version"], *body.get("other_seeds", [])] if "version" in body else []


# 5. The openings


def check_openings(entries: list[Entry], study: str) -> Iterator[str]:
    """`entries` also have other studies' openings of the same data."""
    openings = {entry.seq: entry for entry in entries if entry.kind == "opened"}
    own = [entry for entry in entries if entry.study == study]
    for entry in openings.values():
        # A study may give one data set two names, and read both before it learns from either.
        earlier = [
            other
            for other in openings.values()
            if other.seq < entry.seq and other.body["seal"] == entry.body["seal"]
            if other.study != entry.study or other.body.get("target") == entry.body.get("target")
        ]
        counted = entry.body.get("answer", {}).get("opening", 0)  # by a custodian
        distinct = {e.body.get("joint", e.seq) for e in [*earlier, entry]}  # a paper's count once
        if entry.study == study and entry.body["number"] < max(len(distinct), counted):
            yield f"entry {entry.seq} calls itself opening {entry.body['number']}, but is later"
    for entry in own:
        opening = openings.get(entry.body["opening"]) if entry.kind == "evaluated" else None
        if opening and not is_first_read(opening.body) and not entry.body["post_selection"]:
            yield f"entry {entry.seq} is a later read, and is not labelled post-selection"


def is_first_read(opened: Json) -> bool:
    answer = opened.get("answer", {})
    return opened["number"] == 1 and not (
        answer.get("prior_reads") or answer.get("declaration_sha256")
    )


# 6. A paper


def check_paper(folder: Path, files: Listing, entries: list[Entry], findings: Findings) -> None:
    """`entries` are the paper's own."""
    last = entries[-1]
    if last.kind != "paper_released":
        raise ValueError(f"{LEDGER} does not end with the release of a paper")
    check_nothing_withheld(entries, last.body["entries"], findings)
    chain = read_hashes((folder / LEDGER).read_bytes())
    for member in [entry.body["members"] for entry in entries if entry.kind == "paper"][-1]:
        name, inner = member["study"], f"{MEMBERS}/{member['study']}/"
        if inner + SUMS not in files:
            findings.problems.insert(0, f"the member {name} is left out")
            continue
        found = findings.members[name] = examine(folder / inner, is_member=True)
        findings.problems += [f"{name}: {text}" for text in found.problems]
        if found.entries and (
            found.entries[-1].hash not in chain or found.entries[-1].study != name
        ):
            findings.problems.append(f"{inner} is not this paper's release of {name}")
    shown = {entry.seq for entry in entries}
    known = {e.seq: e for found in findings.members.values() for e in found.entries}
    findings.problems += [
        f"{LEDGER} withholds entry {seq}, which is the paper's"
        for seq, entry in known.items()
        if entry.study == last.study and seq not in shown
    ]
    findings.problems += check_first_reads(sorted(known.values(), key=lambda entry: entry.seq))


def read_hashes(text: bytes) -> set[str]:
    head, hashes = "0" * 64, set()
    for line in map(json.loads, io.BytesIO(text)):
        hashes.add(head := next_hash(head, line))
    return hashes


def check_first_reads(entries: list[Entry]) -> Iterator[str]:
    """A first read in a paper needs a joint opening that names its lock, and no opening before."""
    by_seq = {entry.seq: entry for entry in entries}
    openings = [entry for entry in entries if entry.kind == "opened"]
    locks: dict[str, str] = {}
    for entry in entries:
        if entry.kind == "locked":
            locks[entry.study] = entry.hash
        if entry.kind == "evaluated" and not entry.body["post_selection"]:
            joint = by_seq.get(by_seq[entry.body["opening"]].body.get("joint", 0))
            if joint is None or joint.body["locks"].get(entry.study) != locks[entry.study]:
                yield f"entry {entry.seq} is a first read of a lock that no joint opening names"
            elif any(e.seq < joint.seq and e.body["seal"] in joint.body["seals"] for e in openings):
                yield f"entry {entry.seq} follows an opening, and is not labelled post-selection"


def examine(folder: Path, is_member: bool = False) -> Findings:
    findings = Findings()
    try:
        files = check_sums(folder, findings)
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > NEWEST_FORMAT:
            raise ValueError(f"format {manifest['format']} is from a newer oneread; upgrade")
        edited = manifest.get("redacted_entries", {})
        entries = read_chain((folder / LEDGER).read_bytes(), edited)
        pinned = {name: d for name, d in files.items() if name not in (LEDGER, PUBLIC_KEY)}
        if "paper" in manifest and not is_member:
            check_paper(folder, files, entries, findings)
            findings.problems += differences(entries[-1].body["files"], pinned)
            findings.entries = entries
            return findings
        own = [entry for entry in entries if entry.study == manifest["study"]]
        # The last entry pins the manifest, which pins the edited entries, so it cannot be one.
        last = entries[-1]
        if last.kind != "released" or last is not own[-1] or str(last.seq) in edited:
            raise ValueError(f"{LEDGER} does not end with the release of a result")
        findings.problems += differences(last.body["files"], pinned)
        due = json.loads((folder / INDEX).read_bytes()) if INDEX in last.body["files"] else None
        check_nothing_withheld(entries, due, findings)
        code = [f"code/{name}" for name in manifest.get("redacted", [])]
        findings.redacted = list(dict.fromkeys(code + manifest.get("redacted_files", [])))
        findings.problems += check_digests(files, own, findings.redacted)
        findings.problems += check_order(own)
        findings.problems += check_openings(entries, manifest["study"])
        findings.unchecked += limits(entries, own, edited)
        findings.entries = entries
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        findings.problems.append(f"the release cannot be read: {error!s:.200}")
    findings.problems = list(dict.fromkeys(findings.problems))
    return findings


def limits(entries: list[Entry], own: list[Entry], edited: Listing) -> Iterator[str]:
    if edited:
        kinds = dict.fromkeys(entry.kind for entry in entries if str(entry.seq) in edited)
        yield (
            f"ledger entry {', '.join(edited)} ({', '.join(kinds)}): edited to redact config "
            "values, so that nothing else in the text changed is the authors' word"
        )
    lock = [entry.body for entry in own if entry.kind == "locked"][-1]
    if lock["version"]["digests"]["checkpoint"] == sha256(""):
        yield "a checkpoint, as `train` saved none and none is locked"


def summary(findings: Findings) -> Iterator[str]:
    last = findings.entries[-1]
    yield "Checked: the files, the chain, the digests, the order of events and the openings."
    yield f"The chain ends at entry {last.seq}, with hash {last.hash}."
    if findings.members:
        yield from paper_summary(findings)
    elif any(entry.kind == "paper" for entry in findings.entries):
        yield "Not checked: the other members of the paper of which this study is one"
    for entry in findings.entries:
        if entry.kind == "opened":
            word = "a custodian's" if "answer" in entry.body else "the authors' own"
            whose = "this study" if entry.study == last.study else "something else"
            yield f"Opening {entry.body['number']} of a target was for {whose}, on {word} word."
            if others := entry.body.get("answer", {}).get("prior_reads"):
                yield f"Other reads that the custodian counted before answering: {others}."
        if entry.kind == "looked":
            yield f"Entry {entry.seq} records another look at the target ({entry.body['how']})."
    yield from (f"Not checked: {name}, which was edited for release" for name in findings.redacted)
    yield from (f"Not checked: {text}" for text in findings.unchecked)
    yield from (f"Left to `oneread verify`: {text}" for text in LEFT_TO_VERIFY)


def paper_summary(findings: Findings) -> Iterator[str]:
    yield f"All {len(findings.members)} members are here, and were opened on the authors' own word."
    lists = [entry.body["members"] for entry in findings.entries if entry.kind == "paper"]
    for name in dict.fromkeys(member["study"] for members in lists for member in members):
        if name not in findings.members:
            yield f"{name} was a member, and was dropped."
    for name, found in findings.members.items():
        results = [entry.body for entry in found.entries if entry.kind == "evaluated"]
        relabelled = any(entry.kind == "relabelled" for entry in found.entries)
        if relabelled or any(result["post_selection"] for result in results):
            yield f"The result of {name} is post-selection."
        yield from (f"Not checked: {name}: {file}, edited for release" for file in found.redacted)
        yield from (f"Not checked: {name}: {text}" for text in found.unchecked)


def main() -> int:
    if len(sys.argv) > 2 or sys.argv[-1] in ("-h", "--help"):
        print(__doc__)
        return 2
    beside = Path(__file__).parent  # a release has this file at its top
    folder = Path(sys.argv[1]) if sys.argv[1:] else beside if (beside / SUMS).exists() else Path()
    findings = examine(folder)
    failed = [f"FAILED: {problem}" for problem in findings.problems]
    for line in failed or summary(findings):
        print(line.encode("unicode_escape").decode())  # a file's name must not drive the terminal
    return 4 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
