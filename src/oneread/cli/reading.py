"""Commands that only read."""

from typing import Annotated

from typer import Option

from oneread.cli import output
from oneread.cli.options import Csv, Full, Json, Round, StudyPath, Workspace, open_study


def status(
    study: StudyPath = ".", workspace: Workspace = None, as_json: Json = False, full: Full = False
) -> None:
    """Show where a study stands."""
    with open_study(study, workspace).view() as view:
        if as_json:
            return output.show_json(view.status.model_dump())
        if full and view.status.tracking_uri:
            output.note(f"MLflow tracking URI: {view.status.tracking_uri}")
        return output.show_view(view, study, workspace, full)


def rank(
    study: StudyPath = ".",
    number: Round = None,
    workspace: Workspace = None,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """Show a round's ranking, by default the latest, and how sure its lead is."""
    from oneread.reporting.render import text

    with open_study(study, workspace).view() as view:
        if not output.show_data(view.ranking(number), as_json, as_csv):
            output.show(text.ranking(view, number))
            for caveat in view.status.caveats:
                output.show(f"Note: {caveat}")
            output.show_next(view.status, study, workspace)


def runs(
    study: StudyPath = ".",
    where: Annotated[
        list[str] | None, Option(metavar="FILTER", help="Such as 'lr < 1e-3 and valid = true'.")
    ] = None,
    number: Round = None,
    group: Annotated[str, Option(help="search, gate, refit, or a comparison's name.")] = "search",
    identity: Annotated[
        bool, Option("--identity", help="Each result's identity fields instead.")
    ] = False,
    workspace: Workspace = None,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """List the accepted results."""
    from oneread.reporting.render import text

    with open_study(study, workspace).view() as view:
        table = view.identities(where or ()) if identity else view.runs(where or (), number, group)
    if not output.show_data(table, as_json, as_csv):
        output.show(text.runs(view, table, every_column=identity))
        output.show_next(view.status, study, workspace)


def log(
    study: StudyPath = ".",
    everything: Annotated[bool, Option("--all", help="Also each accepted result.")] = False,
    where: Annotated[
        list[str] | None, Option(metavar="FILTER", help="Such as 'kind = refused'.")
    ] = None,
    workspace: Workspace = None,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """Show the ledger: who did what, and when."""
    from oneread.reporting.render import text

    with open_study(study, workspace).view() as view:
        table = view.ledger(where or ())
    if not output.show_data(table, as_json, as_csv):
        shown, hidden = text.ledger(table, with_routine=everything or bool(where))
        output.show(shown)
        if hidden:
            output.note(
                f"`--all` adds {hidden:,} accepted results and logged tables. Times are UTC."
            )
        output.show_next(view.status, study, workspace)


def studies(workspace: Workspace = None, as_json: Json = False, as_csv: Csv = False) -> None:
    """List a workspace's studies."""
    from oneread.verbs import workspaces

    table = workspaces.studies(workspace)
    if not output.show_data(table, as_json, as_csv):
        output.show(table.text())
        output.next_step("status", "NAME", workspace)
