"""What commands print. Results go to stdout; notes and the next step go to stderr."""

import json
import shlex
import sys
from typing import TYPE_CHECKING, Any

from oneread.reporting.table import Table, json_ready, printable

if TYPE_CHECKING:
    from oneread.reporting.views.status import Status
    from oneread.study import Study

_WHY = {
    "search": "train what is missing",
    "try": "run one cell in the foreground",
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
    words = ["oneread", name]
    if study != "." or (more and not more[0].startswith("-")):
        words.append(study)
    words += more
    if workspace:
        words += ["--workspace", workspace]
    return shlex.join(words)


def next_step(name: str, study: str, workspace: str | None, *more: str) -> None:
    more = more or (("--reason", "TEXT") if name == "amend" else ())
    note(f"Next: `{command(name, study, workspace, *more)}` to {_WHY[name]}.")


def show_status(status: "Status", as_json: bool, study: str, workspace: str | None) -> None:
    if as_json:
        return show_json(status.model_dump())
    from oneread.reporting.render import text

    show(text.status(status))
    return next_step(status.next, study, workspace)


def show_outcome(
    opened: "Study", status: "Status", as_json: bool, study: str, workspace: str | None
) -> None:
    """How a search ends."""
    from oneread.reporting.render import text

    if not as_json:
        with opened.view() as view:
            show(text.ranking(view, None, with_verdict=False) + "\n")
    show_status(status, as_json, study, workspace)
