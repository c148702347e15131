"""Commands that read the record."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from oneread.cli import output
from oneread.cli.options import Csv, Json, Round, StudyPath, Workspace, open_study
from oneread.reporting.table import Table

if TYPE_CHECKING:
    from oneread.reporting.status import Status
    from oneread.study import Study

_MOST_METRICS = 3
"""In a terminal. JSON and CSV have them all."""


def status(study: StudyPath = ".", workspace: Workspace = None, as_json: Json = False) -> None:
    """Show where a study stands."""
    found = open_study(study, workspace).status()
    if found.tracking_uri and not as_json:
        output.note(f"MLflow tracking URI: {found.tracking_uri}")
    output.show_status(found, as_json, study, workspace)


def rank(
    study: StudyPath = ".",
    number: Round = None,
    workspace: Workspace = None,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """Show a round's ranking, by default the latest, and how sure its lead is."""
    from oneread.steps import reading

    opened = open_study(study, workspace)
    if as_json or as_csv:
        with opened.session() as session:
            output.show_data(reading.ranking(session, number), as_json, as_csv)
    else:
        _show_ranking(opened, number)
        found = opened.status()
        for caveat in found.caveats:
            output.show(f"Note: {caveat}")
        output.next_step(found.next, study, workspace)


def show_outcome(
    study: "Study", found: "Status", as_json: bool, path: str, workspace: str | None
) -> None:
    """How a search ends."""
    if not as_json:
        _show_ranking(study, None)
        output.show()
    output.show_status(found, as_json, path, workspace)


def _show_ranking(study: "Study", number: int | None) -> None:
    from oneread.reporting import certainty, tables
    from oneread.steps import reading

    with study.session() as session:
        table, record = reading.ranking(session, number), session.record()
    if (round_ := tables.round_of(record, number)) is None:
        return output.show("No round is complete yet.")
    metrics = list(record.declaration.score.weights)[:_MOST_METRICS]
    simulated = " (simulated data)" * record.declaration.simulated
    output.show(
        f"Round {round_.number}, seeds 0 to {round_.seeds - 1}{simulated}; a lower composite is "
        "better"
    )
    output.show(table.only(*tables.RANK_COLUMNS, "win_share", *metrics).text())
    if round_.standings:
        output.show(certainty.sentence(record, round_))
    if unranked := [
        name for name in round_.pool if name not in {s.candidate for s in round_.standings}
    ]:
        output.show(f"Unranked, with too few valid seeds: {', '.join(unranked)}")
    if (left_out := tables.left_out(record, round_)).rows:
        output.show(f"Left out:\n{left_out.text()}")
    return None


def show_comparison(study: "Study", name: str, every_metric: bool = False) -> None:
    from oneread.reporting import comparisons
    from oneread.steps import reading

    with study.session() as session:
        table, record = reading.comparison(session, name), session.record()
    for on, part in comparisons.headline(record, table, every_metric).items():
        output.show(
            f"{name}, on {on}{' (simulated data)' * record.declaration.simulated}\n{part.text()}\n"
        )


def runs(
    study: StudyPath = ".",
    where: Annotated[
        list[str] | None, Option(metavar="FILTER", help="Such as 'lr < 1e-3 and valid = true'.")
    ] = None,
    number: Round = None,
    group: Annotated[str, Option(help="search, gate, or a comparison's name.")] = "search",
    identity: Annotated[
        bool, Option("--identity", help="Each result's identity fields instead.")
    ] = False,
    workspace: Workspace = None,
    as_json: Json = False,
    as_csv: Csv = False,
) -> None:
    """List the accepted results."""
    from oneread.reporting import queries, tables
    from oneread.steps import reading

    with open_study(study, workspace).session() as session:
        if identity:
            table = queries.where(reading.identities(session), where or ())
        else:
            table = reading.runs(session, where or (), number, group)
        record = session.record()
    if not output.show_data(table, as_json, as_csv):
        if record.declared and not identity:
            metrics = list(record.declaration.score.weights)[:_MOST_METRICS]
            table = table.only(*tables.RUN_COLUMNS[:-1], *metrics, "reason")
        output.show(table.text() if table.rows else "No accepted result matches.")
        if record.declared and record.declaration.simulated:
            output.show("Note: the data is simulated.")
        output.next_step("rank" if record.rounds else "search", study, workspace)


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
    from oneread.reporting import queries, timeline
    from oneread.steps import reading

    with open_study(study, workspace).session() as session:
        table = queries.where(reading.ledger(session), where or ())
    if not output.show_data(table, as_json, as_csv):
        rows = [
            row | {"at": row["at"][:19].replace("T", " ")}
            for row in table.rows
            if everything or where or row["kind"] not in timeline.ROUTINE
        ]
        shown = Table(rows, ["seq", "at", "user", "kind", "summary"])
        output.show(shown.text() if rows else "Nothing is on the record.")
        if hidden := len(table.rows) - len(rows):
            output.note(
                f"`--all` adds {hidden:,} accepted results and logged tables. Times are UTC."
            )
        output.next_step("status", study, workspace)


def studies(workspace: Workspace = None, as_json: Json = False, as_csv: Csv = False) -> None:
    """List a workspace's studies."""
    from oneread.steps import reading
    from oneread.steps.session import locate

    table = reading.studies(locate(workspace, Path.cwd()))
    if not output.show_data(table, as_json, as_csv):
        output.show(table.text())
        output.next_step("status", "NAME", workspace)
