"""Commands about cells: trying one, reading its output, and clearing up after them."""

import re
import sys
from typing import Annotated

from typer import Argument, Option

from oneread.cli import output
from oneread.cli.options import Device, Json, StudyPath, Workspace, open_study
from oneread.platform.words import some
from oneread.reporting.table import printable, show


def try_cell(
    study: StudyPath = ".",
    candidate: Annotated[str | None, Option(metavar="NAME", help="Default: the first.")] = None,
    seed: Annotated[int, Option()] = 0,
    pdb: Annotated[bool, Option("--pdb", help="Open Python's debugger where it fails.")] = False,
    device: Device = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Run one cell and its rehearsal in the foreground, off the record."""
    from oneread.platform.settings import VALIDATION

    opened = open_study(study, workspace)
    tried = opened.try_cell(candidate, seed, pdb, device)
    if as_json:
        return output.show_json(tried.model_dump())
    output.show(f"\n{tried.candidate} seed {tried.seed}; nothing was recorded")
    scored = {name: v for name, v in tried.metrics.items() if name.startswith(VALIDATION)}
    if trained := {name: v for name, v in tried.metrics.items() if name not in scored}:
        output.show(f"  train:     {_figures(trained)}")
    if scored:
        output.show(f"  score:     {_figures(scored)}")
    output.show(f"  model:     {some(tried.model, 10) or 'no file was saved'}")
    if tried.rehearsal is None:
        output.show(f"  A search would not rank this run: {tried.invalid}")
    else:
        output.show(f"  rehearsal: {_figures(tried.rehearsal)} (on the source)")
    for warning in tried.warnings:
        output.show(f"Warning: {warning}")
    return output.show_run_or_next(opened, study, workspace)


def _figures(metrics: dict[str, float]) -> str:
    return some((f"{name} {show(value)}" for name, value in metrics.items()), 12)


def logs(
    study: Annotated[str, Argument(metavar="STUDY", help="A study file or its folder.")],
    candidate: Annotated[str, Argument()],
    seed: Annotated[int, Argument()],
    follow: Annotated[bool, Option("--follow", help="Go on while the cell runs.")] = False,
    group: Annotated[str | None, Option(help="For an arm: its comparison's name.")] = None,
    workspace: Workspace = None,
) -> None:
    """Show what a cell printed, in every attempt."""
    for text in open_study(study, workspace).logs(candidate, seed, follow, group):
        # Without its colours, and without the other codes by which text could drive a terminal.
        lines = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text).split("\r")
        sys.stdout.write("\r".join(map(printable, lines)))
        sys.stdout.flush()


def clean(
    study: StudyPath = ".",
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Free the space that no result, lock or release needs."""
    output.show_cleaned(open_study(study, workspace).clean(dry_run), as_json)
