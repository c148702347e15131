"""Commands that move a study along, or keep up its record."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from oneread.cli import output
from oneread.cli.options import (
    Device,
    Full,
    Json,
    Scheduler,
    StudyPath,
    Workers,
    Workspace,
    open_study,
)
from oneread.platform.words import count, marked


def check(
    study: StudyPath = ".",
    target_units: Annotated[
        bool,
        Option("--target-units", help="Name channels whose scale is off on the target. Recorded."),
    ] = False,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Validate a study and audit its source data. Trains nothing."""
    opened = open_study(study, workspace)
    found = opened.check(target_units)
    if as_json:
        return output.show_json(found.facts | found.model_dump(exclude={"facts", "report"}))
    gate = f", after {found.cells['gate']} for the task's gate" if found.cells["gate"] else ""
    if found.trials:
        gate += f"{' and' if gate else ', after'} {count(found.trials, 'trial')} of tuning"
    output.show(
        f"{marked(found.study, found.simulated)}: "
        f"{count(found.candidates, 'candidate')}, "
        f"{count(found.source_files, 'source file')}, {count(found.target_files, 'target file')}\n"
        f"The search takes at least {found.cells['least']:,} and at most {found.cells['most']:,} "
        f"cells{gate}."
    )
    if found.report:
        output.show(f"\n{found.report}\n")
    for warning in found.warnings:
        output.show(f"Warning: {warning}")
    output.show_undeclared(found.undeclared)
    if found.odd_units is not None:
        names = ", ".join(found.odd_units) or "none"
        output.show(
            f"Channels whose scale is off on the target: {names}. This look is on the record."
        )
    for edit in found.edits:
        output.show(f"Edited since the declaration: {edit}")
    return output.show_run_or_next(opened, study, workspace, found.edits)


def run(
    study: StudyPath = ".",
    evaluate: Annotated[bool, Option("--evaluate", help="Also read the target.")] = False,
    workers: Workers = None,
    device: Device = None,
    scheduler: Scheduler = None,
    workspace: Workspace = None,
    as_json: Json = False,
    full: Full = False,
) -> None:
    """Search and lock. Reads the target only with --evaluate."""
    opened = open_study(study, workspace)
    status = opened.run(evaluate, workers, device, scheduler)
    if evaluate and full and not as_json:
        output.show_comparisons(opened, full=True)
    output.show_outcome(opened, status, as_json, study, workspace, full)


def search(
    study: StudyPath = ".",
    workers: Workers = None,
    device: Device = None,
    scheduler: Scheduler = None,
    workspace: Workspace = None,
    as_json: Json = False,
    full: Full = False,
) -> None:
    """Train the missing cells, round by round. Resumes where it stopped."""
    opened = open_study(study, workspace)
    status = opened.search(workers, device, scheduler)
    output.show_outcome(opened, status, as_json, study, workspace, full)


def lock(
    study: StudyPath = ".",
    override: Annotated[
        str | None,
        Option(metavar="REASON", help="Waive the evidence gates. Every report shows it."),
    ] = None,
    workspace: Workspace = None,
    as_json: Json = False,
    full: Full = False,
) -> None:
    """Lock the leader by SHA-256, if the gates allow."""
    opened = open_study(study, workspace)
    output.show_status(opened, opened.lock(override), as_json, study, workspace, full)


def evaluate(
    study: StudyPath = ".",
    declare: Annotated[
        str | None, Option(metavar="TEXT", help="Why a target that was opened is opened again.")
    ] = None,
    comparison: Annotated[
        str | None, Option(metavar="NAME", help="Read a comparison that missed the first opening.")
    ] = None,
    skip: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Leave a comparison out of the first opening."),
    ] = None,
    device: Device = None,
    accept: Annotated[
        int | None,
        Option(metavar="ENTRY", help="Accept others' changes, up to the entry a refusal named."),
    ] = None,
    request: Annotated[
        Path | None, Option(metavar="FILE", help="Write a request for the target's custodian.")
    ] = None,
    metric: Annotated[
        list[str] | None, Option(metavar="NAME", help="Request only these. Default: all.")
    ] = None,
    answer: Annotated[
        Path | None, Option(metavar="FILE", help="Record the custodian's signed answer.")
    ] = None,
    workspace: Workspace = None,
    as_json: Json = False,
    full: Full = False,
) -> None:
    """Read the target with the Locked model, once."""
    opened = open_study(study, workspace)
    status = opened.evaluate(
        declare, comparison, skip or (), device, accept, request, answer, metric or ()
    )
    if request and not as_json:
        return output.show_next(status, study, workspace)
    if comparison and as_json:
        return output.show_json(
            status.model_dump() | {"comparison": opened.comparison(comparison).to_dict("records")}
        )
    if (comparison or full) and not as_json:
        output.show_comparisons(opened, comparison, full)
    return output.show_status(opened, status, as_json, study, workspace, full)


def amend(
    reason: Annotated[str, Option(metavar="TEXT", help="Why. Every report shows it.")],
    study: StudyPath = ".",
    keep_results: Annotated[
        bool, Option("--keep-results", help="The code changed, but not what it trains.")
    ] = False,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Record edits to a study that has results. Withdraws a lock."""
    opened = open_study(study, workspace)
    changes, status = opened.amend(reason, keep_results), opened.status()
    if as_json:
        return output.show_json(status.model_dump() | {"changes": changes})
    output.show("\n  ".join(["On the record:", *changes]) if changes else "Nothing has changed.")
    output.show(f"{count(status.runs, 'result')} kept.")
    return output.show_next(status, study, workspace)


def seal(
    name: Annotated[str, Argument(help="For `target: sealed:NAME`.")],
    files: Annotated[list[str] | None, Argument(help="Files, folders or globs.")] = None,
    study: Annotated[str | None, Option(help="Check the structure with this study's task.")] = None,
    prior_reads: Annotated[
        list[str] | None, Option(metavar="TEXT", help="A look that was taken before oneread.")
    ] = None,
    allow: Annotated[list[str] | None, Option(metavar="USER", help="Who else may open it.")] = None,
    move: Annotated[
        bool, Option("--move", help="Delete the plain files once the vault gives them back.")
    ] = False,
    card: Annotated[
        Path | None, Option(metavar="FILE", help="As a custodian, write the card for authors.")
    ] = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Encrypt a target into the workspace ahead of time."""
    from oneread.verbs import workspaces

    files, looks, openers = files or [], prior_reads or (), allow or ()
    if study:
        opened = open_study(study, workspace)
        place, sealed = opened.workspace, opened.seal(name, files, looks, openers, move, card)
    else:
        place, sealed = workspaces.seal(workspace, name, files, looks, openers, move, card)
    if as_json:
        return output.show_json(sealed.model_dump())
    parsed = (
        "not parsed"
        if sealed.sessions is None
        else f"structure sound, {count(sealed.sessions, 'session')}"
    )
    output.show(
        f"Sealed as {name} in {place}: {count(sealed.files, 'file')}, {parsed}, "
        f"{count(sealed.openings, 'opening')} so far\nsha256 {sealed.sha256}"
    )
    if sealed.openers:
        output.show(f"Besides you, it may be opened by {', '.join(sealed.openers)}.")
    copy = "Your own copy is untouched."
    if move:
        output.show(f"Read back, and deleted {count(sealed.removed, 'plain file')}.")
        copy = "Back up the workspace: only `oneread unseal` gives the files back."
    if card and sealed.card:
        output.show(f"Wrote the card {card}. Your public key is {sealed.card.key}.")
        return output.note(
            f"Next: give the card to authors, who set `target: custodian:{card.name}`. {copy}"
        )
    return output.note(f"Next: set `target: sealed:{name}` in the study. {copy}")


def unseal(
    name: Annotated[
        str | None, Argument(help="The name it was sealed as. Default: the study's target.")
    ] = None,
    study: Annotated[str | None, Option(help="Use this study's workspace and receipt.")] = None,
    out: Annotated[Path | None, Option(help="Default: the folder it was sealed from.")] = None,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Why. Reports show it.")] = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Write a sealed target's files out. An opening: later results are post-selection."""
    from oneread.verbs import workspaces

    if study or name is None:
        found = open_study(study or ".", workspace).unseal(name, out, reason)
    else:
        found = workspaces.unseal(workspace, name, out, reason)
    if as_json:
        return output.show_json(found.model_dump())
    output.show(
        f"Unsealed {count(found.files, 'file')} into {found.folder}\nsha256 {found.sha256}\n"
        f"The target has {count(found.openings, 'opening')}, with this one."
    )
    return output.note("Next: any read of it needs `--declare TEXT`, and is post-selection.")
