"""What commands print. Results go to stdout; notes and the next step go to stderr."""

import json
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from oneread.cli.options import MemberPath
from oneread.errors import VerificationError
from oneread.reporting.table import Table, json_ready, printable

if TYPE_CHECKING:
    from oneread.reporting.views.next_step import NextStep
    from oneread.reporting.views.status import Status
    from oneread.reporting.views.study import StudyView
    from oneread.steps.cleaning import Cleaned
    from oneread.steps.verifying import Verified
    from oneread.study import Study


_PURPOSES = {
    "check": "validate the study",
    "run": "search and lock",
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
    from oneread.reporting.views.next_step import with_study

    place = ["--workspace", workspace] if workspace else []
    if isinstance(study, MemberPath) and name != "evaluate":
        place += study.flags
    return shlex.join(["oneread", *with_study([name, *more], study), *place])


def next_step(name: str, study: str, workspace: str | None, edit: str = "") -> None:
    """For a study that is not declared yet, or where no one study is meant."""
    first = f"{edit}, then run " if edit else ""
    note(f"Next: {first}`{command(name, study, workspace)}` to {_PURPOSES[name]}.")


def show_next(status: "Status", study: str, workspace: str | None) -> None:
    show_step(status.next_step, study, workspace)


def show_step(step: "NextStep", study: str, workspace: str | None) -> None:
    ways = [
        way.sentence(command(way.command[0], study, workspace, *way.command[1:]))
        for way in step.ways
    ]
    if not step.is_choice:
        return note(" ".join(filter(None, [step.why, *(f"Next: {way}" for way in ways)])))
    heading = f"{step.why} {'You may also:' if step.finished else 'Next, choose one:'}".strip()
    return note("\n  - ".join([heading, *ways]))


def show_run_or_next(
    opened: "Study", study: str, workspace: str | None, edits: Sequence[str] = ()
) -> None:
    """After `check` or `try`, on a study that may or may not have begun."""
    from oneread.reporting.views.next_step import after_edits

    with opened.view() as view:
        if view.status.stage is None:
            return next_step("run", study, workspace)
        step = after_edits(view.state, list(edits)) if edits else view.status.next_step
    return show_step(step, study, workspace)


def show_view(view: "StudyView", study: str, workspace: str | None, full: bool = False) -> None:
    from oneread.reporting.render import text

    show(text.status(view) if full else text.summary(view))
    show_next(view.status, study, workspace)


def show_status(
    opened: "Study",
    status: "Status",
    as_json: bool,
    study: str,
    workspace: str | None,
    full: bool = False,
) -> None:
    if as_json:
        return show_json(status.model_dump())
    with opened.view() as view:
        return show_view(view, study, workspace, full)


def show_comparisons(opened: "Study", only: str | None = None, full: bool = False) -> None:
    """Those that have met the target."""
    from oneread.reporting.render import text

    with opened.view() as view:
        for name in view.comparisons_on_target():
            if only in (None, name):
                show(text.comparison(view, name, every_metric=full))


def show_outcome(
    opened: "Study",
    status: "Status",
    as_json: bool,
    study: str,
    workspace: str | None,
    full: bool = False,
) -> None:
    """How a search ends."""
    from oneread.reporting.render import text

    if full and not as_json:
        with opened.view() as view:
            show(text.ranking(view, None, with_verdict=False) + "\n")
    show_status(opened, status, as_json, study, workspace, full)


def show_undeclared(names: Mapping[str, Sequence[str]]) -> None:
    if names:
        asked = "; ".join(f"`{key}:` {', '.join(these)}" for key, these in names.items())
        show(f"A release will ask for these, which you can add at any time: {asked}.")


def show_verified(verify: Callable[[], "Verified"], as_json: bool) -> bool:
    """Returns whether a next step may follow."""
    try:
        found = verify()
    except VerificationError as error:
        if as_json:
            show_json({"verified": False, "message": str(error)})
        raise
    if as_json:
        show_json({"verified": True} | found.model_dump())
        return False
    show("\n  ✓ ".join(["Verified:", *found.checked]))
    for text in found.unchecked:
        show(f"  Not checked: {text}")
    if found.isolation:
        from oneread.reporting.views.isolation import SENTENCES

        show(f"  On the record: {SENTENCES[found.isolation]}")
    for text in found.openings:
        show(text)
    return True


def show_cleaned(cleaned: "Cleaned", as_json: bool) -> None:
    from rich.filesize import decimal

    if as_json:
        return show_json(cleaned.model_dump())
    lines = [f"{'Would free' if cleaned.dry_run else 'Freed'} {decimal(cleaned.bytes)}."]
    lines += [f"  {decimal(size):>10}  {what}" for what, size in cleaned.freed.items()]
    lines += ["Kept:"] if cleaned.kept else []
    lines += [f"  {decimal(size):>10}  {what}" for what, size in cleaned.kept.items()]
    return show("\n".join(lines))
