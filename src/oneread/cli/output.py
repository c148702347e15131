"""What commands print. Results go to stdout; notes and the next step go to stderr."""

import json
import shlex
import sys
from typing import TYPE_CHECKING, Any

from oneread.reporting.table import Table, json_ready, printable

if TYPE_CHECKING:
    from oneread.reporting.status import Status

_WHY = {
    "search": "train what is missing",
    "run": "search and lock",
    "lock": "lock the leader",
    "evaluate": "read the target, once",
    "amend": "put a change to the study on the record",
    "report": "write the report",
    "ui": "look at the runs in MLflow",
    "rank": "see the ranking",
    "check": "validate the study",
    "release": "write a folder for reviewers",
    "status": "see where the study stands",
}


def show(text: str = "") -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def show_json(value: Any) -> None:
    print(json.dumps(json_ready(value), indent=2, default=str), flush=True)


def show_data(table: Table, as_json: bool, as_csv: bool) -> bool:
    """Print a table for a program, if that was asked for."""
    if as_json:
        show_json(table.records())
    elif as_csv:
        print(table.csv(), end="")
    return as_json or as_csv


def command(name: str, study: str, workspace: str | None, *more: str) -> str:
    """A command line that can be pasted into a shell."""
    words = [
        "oneread",
        name,
        *([study] * (study != "." or bool(more and more[0][0] != "-"))),
        *more,
    ]
    return shlex.join(words + (["--workspace", workspace] if workspace else []))


def next_step(name: str, study: str, workspace: str | None, *more: str) -> None:
    more = more or (("--reason", "TEXT") if name == "amend" else ())
    note(f"Next: `{command(name, study, workspace, *more)}` to {_WHY[name]}.")


def show_status(status: "Status", as_json: bool, study: str, workspace: str | None) -> None:
    if as_json:
        return show_json(status.model_dump())
    from oneread.platform.words import count
    from oneread.registry.gates import lines
    from oneread.reporting.tables import result

    show(
        f"{status.study}{' (simulated data)' * status.simulated}: "
        f"{status.stage or 'not declared yet'}"
    )
    if status.stage:
        show(
            f"  {count(status.runs, 'run')} accepted; the target has "
            f"{count(status.openings, 'opening')}"
        )
    for number, round_ in enumerate(status.rounds, 1):
        show(
            f"  Round {number}: {round_.leader or 'nobody'} leads at {count(round_.seeds, 'seed')}"
        )
    for run in status.running:
        show(f"  Running: {run.name}" + ("" if run.step is None else f", at step {run.step}"))
    if status.gates and status.digests:
        show(f"\nLocked: {status.winner}, seed {status.seed}\n{lines(status.gates)}")
        for part, digest in status.digests.items():
            show(f"  sha256.{part:<10} {digest}")
    if status.target is not None:
        show(f"\nTarget result{' (simulated data)' * status.simulated}")
        show(result(status.target, status.source_test or {}, bool(status.post_selection)).text())
    if status.caveats:
        show("\n" + "\n".join(f"Note: {caveat}" for caveat in status.caveats))
    return next_step(status.next, study, workspace)
