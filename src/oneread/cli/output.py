"""What commands print. Results go to stdout; notes and the next step go to stderr."""

import json
import shlex
import sys
from typing import TYPE_CHECKING, Any

from oneread.reporting.table import Table, json_ready, printable
from oneread.reporting.views.next_step import NEEDS, WAIT, purpose

if TYPE_CHECKING:
    from oneread.reporting.views.status import Status
    from oneread.reporting.views.study import StudyView
    from oneread.study import Study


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
    more = more or NEEDS.get(name, ())
    note(f"Next: `{command(name, study, workspace, *more)}` to {purpose(name, more)}.")


def show_view(view: "StudyView", study: str, workspace: str | None, then: str) -> None:
    from oneread.reporting.render import text

    show(text.status(view))
    if view.activity:
        return note(f"Next: {WAIT}")
    arguments = view.status.next_arguments if then == view.status.next else []
    return next_step(then, study, workspace, *arguments)


def show_status(
    opened: "Study", status: "Status", as_json: bool, study: str, workspace: str | None
) -> None:
    if as_json:
        return show_json(status.model_dump())
    with opened.view() as view:
        return show_view(view, study, workspace, status.next)


def show_comparisons(opened: "Study", only: str | None = None) -> None:
    """Those that have met the target."""
    from oneread.reporting.render import text

    with opened.view() as view:
        for name in view.comparisons_on_target():
            if only in (None, name):
                show(text.comparison(view, name))


def show_outcome(
    opened: "Study", status: "Status", as_json: bool, study: str, workspace: str | None
) -> None:
    """How a search ends."""
    from oneread.reporting.render import text

    if as_json:
        return show_json(status.model_dump())
    with opened.view() as view:
        show(text.ranking(view, None, with_verdict=False) + "\n")
        return show_view(view, study, workspace, status.next)
