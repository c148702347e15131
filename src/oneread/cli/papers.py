"""The commands as they act on a paper. Each takes the options of the command for a study."""

import functools
import inspect
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from oneread.cli import output, serving, tables
from oneread.cli.options import MemberPath
from oneread.errors import InputError
from oneread.platform.words import count, span
from oneread.reporting.table import Table

if TYPE_CHECKING:
    from oneread.paper import Paper

_NARROWING = {
    "method": Annotated[
        list[str] | None, Option(metavar="NAME", help="Of a paper: only this method.")
    ],
    "dataset": Annotated[
        list[str] | None, Option(metavar="NAME", help="Of a paper: only this data set.")
    ],
}
_ALWAYS_THE_PAPER = ("run", "search", "lock", "evaluate", "amend", "table")
"""With both flags, every other command is that of the one member."""


def with_papers(name: str, command: Callable[..., None]) -> Callable[..., None]:
    """Give a command on a study `--method` and `--dataset`, and hand a paper to `COMMANDS`."""
    signature = inspect.signature(command)
    key = "source" if name == "table" else "study"
    if key not in signature.parameters:
        return command

    @functools.wraps(command)
    def run(method: list[str] | None, dataset: list[str] | None, **given: Any) -> None:
        is_results = name == "table" and tables.is_results_file(given[key])
        paper = None if is_results else _paper_at(given[key], given.get("workspace"))
        if paper is None:
            if method or dataset:
                raise InputError(
                    "`--method` and `--dataset` narrow a paper, which is a study file with "
                    "`methods:` or `datasets:`. Leave them out."
                )
            return command(**given)
        paper = paper.only(method or (), dataset or ())
        is_one = len(method or ()) == len(dataset or ()) == 1
        is_whole = name in _ALWAYS_THE_PAPER and not given.get("by")
        if name in COMMANDS and (is_whole or not is_one):
            wanted = inspect.signature(COMMANDS[name]).parameters
            _refuse_unused(signature, {k: v for k, v in given.items() if k not in wanted})
            return COMMANDS[name](paper, **{k: v for k, v in given.items() if k in wanted})
        members = paper.pairs()
        flags = members[0].flags
        # These need only a task and a data set, which the first member has.
        if name == "try" or (name in ("seal", "unseal") and len({m.dataset for m in members}) == 1):
            paper = paper.only(members[0].method, members[0].dataset)
            if name == "try" and len(members) > 1:
                flags = []  # the next step is the whole paper's
                output.note(f"Trying {members[0]}. `--method` and `--dataset` name another member.")
        return command(**given | {key: MemberPath(given[key], paper.member(), flags)})

    narrowing = [
        inspect.Parameter(flag, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for flag, kind in _NARROWING.items()
    ]
    run.__signature__ = signature.replace(parameters=[*signature.parameters.values(), *narrowing])  # type: ignore[attr-defined]
    return run


def _paper_at(path: str | None, workspace: str | None) -> "Paper | None":
    from oneread.verbs import workspaces

    if path is None or not workspaces.is_paper(Path(path), workspace):
        return None
    from oneread.paper import Paper

    return Paper(path, workspace)


def _refuse_unused(signature: inspect.Signature, others: dict[str, Any]) -> None:
    for name, value in others.items():
        if value and value != signature.parameters[name].default and name not in _EVERYWHERE:
            flag = {"number": "round", "everything": "all"}.get(name, name).replace("_", "-")
            custody = name in ("request", "answer", "metric", "custodian")
            why = "A paper cannot have a target that a custodian keeps. " * custody
            raise InputError(
                f"{why}`--{flag}` is for one study, and this is a paper. Leave it out."
            )


_EVERYWHERE = ("study", "source", "workspace")


def status(paper: "Paper", study: str, workspace: str | None, as_json: bool, full: bool) -> None:
    from oneread.reporting.render import paper_page
    from oneread.reporting.views import paper as views

    with paper.view() as view:
        if as_json:
            return output.show_json(views.status(view).model_dump())
        output.show(paper_page.text(view, full))
        return output.show_step(views.next_step(view), study, workspace)


def check(
    paper: "Paper", study: str, workspace: str | None, as_json: bool, target_units: bool
) -> None:
    found = paper.check(target_units)
    if as_json:
        return output.show_json(found.model_dump())
    before = [count(found.trials, "trial")] * bool(found.trials)
    before += [f"{found.cells['gate']:,} cells for the task's gate"] * bool(found.cells["gate"])
    total = found.trials + found.cells["gate"] + found.cells["most"]
    output.show(
        f"{found.paper}: {count(len(found.methods), 'method')} on "
        f"{count(len(found.datasets), 'data set')}, {count(len(found.members), 'member')}\n"
        f"The searches take {span([found.cells['least'], found.cells['most']])} "
        f"cells{''.join(f', after {text}' for text in before)}: at most {total:,} runs in all."
    )
    for warning in found.warnings:
        output.show(f"Warning: {warning}")
    asked: dict[str, set[str]] = {}
    for member in found.members.values():
        for key, names in member.undeclared.items():
            asked.setdefault(key, set()).update(names)
    output.show_undeclared({key: sorted(names) for key, names in asked.items()})
    for edit in found.edits:
        output.show(f"Edited since the declaration: {edit}")
    return output.show_step(paper.status().next_step, study, workspace)


def run(
    paper: "Paper",
    study: str,
    workspace: str | None,
    as_json: bool,
    full: bool,
    evaluate: bool,
    workers: int | None,
    device: str | None,
    scheduler: str | None,
) -> None:
    paper.run(evaluate, workers, device, scheduler)
    status(paper.only(), study, workspace, as_json, full)


def search(
    paper: "Paper",
    study: str,
    workspace: str | None,
    as_json: bool,
    full: bool,
    workers: int | None,
    device: str | None,
    scheduler: str | None,
) -> None:
    paper.search(workers, device, scheduler)
    status(paper.only(), study, workspace, as_json, full)


def lock(
    paper: "Paper", study: str, workspace: str | None, as_json: bool, full: bool, override: str
) -> None:
    paper.lock(override)
    status(paper.only(), study, workspace, as_json, full)


def evaluate(
    paper: "Paper",
    study: str,
    workspace: str | None,
    as_json: bool,
    full: bool,
    declare: str | None,
    device: str | None,
    accept: int | None,
) -> None:
    paper.evaluate(declare, device, accept)
    status(paper, study, workspace, as_json, full)


def amend(
    paper: "Paper",
    study: str,
    workspace: str | None,
    as_json: bool,
    reason: str,
    keep_results: bool,
) -> None:
    changes, said = paper.amend(reason, keep_results), paper.only().status()
    if as_json:
        return output.show_json(said.model_dump() | {"changes": changes})
    output.show("\n  ".join(["On the record:", *changes]) if changes else "Nothing has changed.")
    return output.show_step(said.next_step, study, workspace)


def table(
    paper: "Paper",
    value: str | None,
    better: Any,
    style: str,
    digits: int | None,
    out: Path | None,
    as_json: bool,
    as_csv: bool,
) -> None:
    tables.show_grid(paper.table(value, better), style, digits, out, as_json, as_csv)


def report(
    paper: "Paper", study: str, workspace: str | None, as_json: bool, out: Path | None
) -> None:
    page = paper.report(out)
    if as_json:
        return output.show_json({"html": page, "markdown": page.with_suffix(".md")})
    output.show("\n".join(str(path) for path in sorted(page.parent.iterdir()) if path.is_file()))
    return output.note(f"Next: open {page}.")


def release(
    paper: "Paper",
    as_json: bool,
    out: Path | None,
    anonymous: bool,
    attest: list[str] | None,
    key: Path | None,
    redact: list[str] | None,
    install: bool,
    without: list[str] | None,
    device: str | None,
) -> None:
    out = out or (paper.path.parent if paper.path else Path()) / f"{paper.name}-release"
    manifest = paper.release(
        out, anonymous, attest or (), key, redact or (), install, without or (), device
    )
    if as_json:
        return output.show_json(manifest.model_dump() | {"folder": out})
    output.show(
        f"Released to {out}\nAll {count(len(manifest.members), 'member')} passed the gates."
    )
    return output.note(f"Next: a reviewer runs `oneread verify {shlex.quote(str(out))}`.")


def verify(paper: "Paper", study: str, workspace: str | None, as_json: bool) -> None:
    if output.show_verified(paper.verify, as_json):
        output.next_step("status", study, workspace)


def ui(paper: "Paper", port: int) -> None:
    from oneread.verbs import workspaces

    with paper.session() as session:
        paths = workspaces.paper_ui_paths(session)
    serving.show_pages(paper.workspace, paths, port)


def clean(paper: "Paper", as_json: bool, dry_run: bool) -> None:
    output.show_cleaned(paper.clean(dry_run), as_json)


def _show_stacked(stacked: Table, as_json: bool, as_csv: bool) -> None:
    if not output.show_data(stacked, as_json, as_csv):
        output.show(stacked.only(*(c for c in stacked.columns if c not in _FOR_PROGRAMS)).text())


_FOR_PROGRAMS = ("run_id", "composite", "composite_sd")


def runs(paper: "Paper", as_json: bool, as_csv: bool, where: list[str] | None, group: str) -> None:
    with paper.view() as view:
        _show_stacked(view.runs(where or (), group), as_json, as_csv)


def rank(paper: "Paper", as_json: bool, as_csv: bool) -> None:
    with paper.view() as view:
        _show_stacked(view.ranking(), as_json, as_csv)


def log(
    paper: "Paper", as_json: bool, as_csv: bool, everything: bool, where: list[str] | None
) -> None:
    from oneread.reporting.render import text

    with paper.view() as view:
        entries = view.ledger(where or ())
    if not output.show_data(entries, as_json, as_csv):
        output.show(text.ledger(entries, everything or bool(where), with_study=True)[0])


COMMANDS: dict[str, Callable[..., None]] = {
    command.__name__: command
    for command in (
        *(status, check, run, search, lock, evaluate, amend),
        *(table, report, release, verify, clean, runs, rank, log, ui),
    )
}
