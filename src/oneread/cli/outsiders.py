"""Commands for those who check a study or keep its target: reviewers and custodians."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from oneread.cli import output
from oneread.cli.options import Device, Json, Without, Workspace, open_study
from oneread.errors import VerificationError
from oneread.reporting.table import Table

if TYPE_CHECKING:
    from oneread.steps.verifying import Verified


def verify(
    study: Annotated[
        str, Argument(metavar="[STUDY]", help="A study, or a release's folder.")
    ] = ".",
    key: Annotated[Path | None, Option(help="For a release: its authors' public key.")] = None,
    custodian: Annotated[
        list[Path] | None, Option(metavar="CARD", help="The card, as the custodian gave it to you.")
    ] = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Check the ledger's chain, every digest, and MLflow's view; or check a release."""
    from oneread.verbs import outsiders

    folder, cards = Path(study), custodian or ()

    def check() -> "Verified":
        release = outsiders.verify_if_release(folder, key, cards)
        return release or open_study(study, workspace).verify(cards)

    if not output.show_verified(check, as_json):
        return None
    if outsiders.is_release(folder):
        return output.note(f"Next: read {folder / 'report.html'}.")
    return output.next_step("status", study, workspace)


def checker() -> None:
    """Print the one file that checks a release with Python's standard library alone."""
    from oneread.reporting.release import bundle

    print(bundle.checker().decode(), end="")


def reproduce(
    release: Annotated[Path, Argument(help="A release's folder.")],
    source: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="The study's source: files, folders or globs."),
    ] = None,
    given: Annotated[
        list[str] | None, Option("--input", metavar="PATH", help="One of the study's `inputs:`.")
    ] = None,
    python: Annotated[
        str | None, Option(metavar="PATH", help="Build on this. Default: the locked version.")
    ] = None,
    without: Without = None,
    tolerance: Annotated[float, Option(min=0, help="The relative gap that is still close.")] = 0.01,
    device: Device = None,
    as_json: Json = False,
    validation: Annotated[
        list[str] | None, Option(metavar="PATH", help="The study's `validation:`, if it has one.")
    ] = None,
) -> None:
    """Install a release's environment, and train its locked model again. Runs its code."""
    from oneread.verbs import outsiders

    found = outsiders.reproduce(
        release,
        source or (),
        inputs=given or (),
        validation=validation or (),
        python=python,
        without=without or (),
        tolerance=tolerance,
        device=device,
    )
    if as_json:
        output.show_json(found.model_dump())
    else:
        output.show(f"{found.candidate} seed {found.seed}: {found.verdict}. {found.reason}")
        rows = [
            {"metric": name, "released": value, "reproduced": found.reproduced.get(name)}
            for name, value in found.released.items()
        ]
        if rows:
            output.show(Table.of(rows).text())
        output.show(f"Environment: {found.environment}.")
        for text in found.differences:
            output.show(f"Not as in the authors' run: {text}.")
        output.note("The target was not read, so this says nothing of the result on it.")
    if found.verdict == "neither":
        raise typer.Exit(VerificationError.exit_code)


def answer(
    request: Annotated[Path, Argument(help="What an author's `evaluate --request` wrote.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Open the target, and write the answer here.")
    ] = None,
    python: Annotated[
        str | None, Option(metavar="PATH", help="The code's interpreter. Default: oneread's.")
    ] = None,
    declare: Annotated[
        str | None, Option(metavar="TEXT", help="Why a target that was opened is opened again.")
    ] = None,
    sample: Annotated[
        list[str] | None, Option(metavar="PATH", help="Try it on these files, and open nothing.")
    ] = None,
    timeout: Annotated[str, Option(metavar="TIME", help="For all models together.")] = "1h",
    memory: Annotated[float, Option(metavar="GB", min=0, max=1e6)] = 8,
    processes: Annotated[int, Option(help="With their threads.", min=1, max=10**6)] = 256,
    max_numbers: Annotated[int, Option(help="How many numbers may leave.")] = 100,
    max_size: Annotated[float, Option(metavar="GB", min=0, max=1e6, help="Of the request.")] = 4,
    yes: Annotated[bool, Option("--yes", help="At a terminal, do not ask before opening.")] = False,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """As a custodian, run an author's request on a sealed target, and sign the numbers."""
    from oneread.verbs import outsiders

    def confirm() -> bool:
        return yes or not sys.stdin.isatty() or typer.confirm("Run it on the target?", err=True)

    found = outsiders.answer(
        request,
        out,
        workspace,
        python=python,
        declare=declare,
        sample=sample or (),
        timeout=timeout,
        memory=memory,
        processes=processes,
        max_numbers=max_numbers,
        max_size=max_size,
        confirm=confirm,
    )
    if as_json:
        signed = found.answer.model_dump() if found.answer else {}
        return output.show_json(signed | found.model_dump(exclude={"answer"}))
    numbers = found.sample or {}
    if found.answer:
        numbers = {key: model.metrics for key, model in found.answer.models.items()}
    rows = [
        {"model": key, "metric": name, "value": repr(value)}
        for key, metrics in numbers.items()
        for name, value in metrics.items()
    ]
    if rows:
        output.show(Table.of(rows).text())
    if found.answer:
        output.show(f"Signed as opening {found.answer.opening}, in {out}.")
        return output.note("Next: look at these numbers, and send that file to the author.")
    words = ["oneread", "answer", str(request), "--out", "answer.json"]
    words += ["--python", python] if python else []
    words += ["--workspace", workspace] if workspace else []
    return output.note(f"Nothing was recorded. Next: `{shlex.join(words)}` opens the target.")
