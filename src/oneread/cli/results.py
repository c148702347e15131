"""Commands that put the winner in context, use it, and publish it."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from oneread.cli import output
from oneread.cli.options import (
    Csv,
    Device,
    Full,
    Json,
    Scheduler,
    StudyPath,
    Without,
    Workers,
    Workspace,
    open_study,
)
from oneread.errors import InputError
from oneread.reporting.table import Table

NamedStudy = Annotated[str, Argument(metavar="STUDY", help="A study file or its folder.")]


def compare(
    study: NamedStudy,
    file: Annotated[Path, Argument(help="A YAML file with name, from, seeds and arms.")],
    workers: Workers = None,
    device: Device = None,
    scheduler: Scheduler = None,
    workspace: Workspace = None,
    as_json: Json = False,
    as_csv: Csv = False,
    full: Full = False,
) -> None:
    """Train declared arms on matched seeds, outside the ranking, and compare them."""
    from oneread.reporting.render import text
    from oneread.reporting.views.comparisons import DIFFERENCE, NOTE

    opened = open_study(study, workspace)
    name = opened.compare(file, workers, device, scheduler).attrs["name"]
    with opened.view() as view:
        if output.show_data(view.comparison(name), as_json, as_csv):
            return
        output.show(text.comparison(view, name, every_metric=full))
    output.note(
        NOTE if full else f"{DIFFERENCE} `--full` has every metric, and explains the tests."
    )
    output.show_next(view.status, study, workspace)


def predict(
    study: NamedStudy,
    file: Annotated[Path, Argument(help="The data to apply the model to.")],
    out: Annotated[Path | None, Option(help="Default: FILE-prediction in this folder.")] = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Apply the locked model to a file, and write a CSV and any plots."""
    from oneread.platform.disk import write_atomically

    out = out or Path(f"{file.name.partition('.')[0]}-prediction")
    result = open_study(study, workspace).predict(file, out)
    for note in getattr(result, "attrs", {}).get("notes", []):
        output.note(str(note))
    table = _as_table(result)
    write_atomically(out / "prediction.csv", table.csv(missing=""))
    if not output.show_data(table, as_json, False):
        output.show(table.head(10).text())
        output.show(f"{len(table.rows):,} rows in {out / 'prediction.csv'}")
        output.note(f"Next: open {', '.join(str(path) for path in sorted(out.iterdir())[:3])}.")


def plan(
    study: StudyPath = ".",
    state: Annotated[Path | None, Option(help="A log whose last rows are the present.")] = None,
    goal: Annotated[
        list[str] | None, Option(metavar="SENSOR=VALUE", help="In physical units.")
    ] = None,
    limit: Annotated[
        list[str] | None, Option(metavar="NAME=LOW:HIGH", help="On an action or a sensor.")
    ] = None,
    interface: Annotated[
        Literal["direct", "guarded", "cem"] | None, Option(help="The planner.")
    ] = None,
    episodes: Annotated[int, Option(help="For each checkpoint and evaluation seed.")] = 100,
    workers: Workers = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Plan toward a goal with the locked model; without one, run simulated episodes."""
    from oneread.reporting.views import planning

    opened = open_study(study, workspace)
    if not (state or goal or limit):
        rows = _as_table(opened.episodes(episodes, interface, workers)).rows
        if not output.show_data(planning.figures(rows), as_json, False):
            output.show(f"{planning.summary(rows).text()}\n{planning.NOTE}")
            output.show_next(opened.status(), study, workspace)
        return None
    if not (state and goal):
        raise InputError("A plan needs both `--state FILE` and `--goal SENSOR=VALUE`.")
    goals = {name: values[0] for name, values in _numbers(goal, "SENSOR=VALUE").items()}
    limits = {
        name: (low, high) for name, (low, high) in _numbers(limit or [], "NAME=LOW:HIGH").items()
    }
    result = opened.plan(state, goals, limits, interface)
    if as_json:
        return output.show_json(result)
    for name, value in result.items():
        is_table = isinstance(value, list) and value and isinstance(value[0], dict)
        output.show(f"\n{name}\n{Table.of(value).text()}" if is_table else f"{name}: {value}")
    return output.note(
        "Next: check the plan by other means. It has not been tried on a real machine."
    )


def _numbers(pairs: list[str], form: str) -> dict[str, list[float]]:
    found = {}
    for pair in pairs:
        name, _, text = pair.rpartition("=")
        ends = text.split(":")
        try:
            values = [
                float(end or ("-inf", "inf")[i]) if ":" in form else float(end)
                for i, end in enumerate(ends)
            ]
            if not name or len(values) != form.count(":") + 1 or any(map(math.isnan, values)):
                raise ValueError
        except (ValueError, IndexError):
            raise InputError(f"Cannot read `{pair}`. Write it as {form}, with numbers.") from None
        found[name.strip()] = values
    return found


def _as_table(result: Any) -> Table:
    import pandas as pd

    frame = pd.DataFrame(result).rename(columns=str).astype(object)
    return Table(frame.where(frame.notna(), None).to_dict("records"), list(frame.columns))  # type: ignore[arg-type]


def report(
    study: StudyPath = ".",
    out: Annotated[Path | None, Option(help="Default: NAME-report beside the study.")] = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Write one self-contained HTML page and its Markdown twin, and log them to MLflow."""
    opened = open_study(study, workspace)
    page = opened.report(out)
    if as_json:
        return output.show_json({"html": page, "markdown": page.with_suffix(".md")})
    output.show(f"{page}\n{page.with_suffix('.md')}")
    return output.show_next(opened.status(), study, workspace)


def release(
    study: StudyPath = ".",
    out: Annotated[
        Path | None, Option(help="A new folder. Default: NAME-release beside the study.")
    ] = None,
    anonymous: Annotated[bool, Option("--anonymous", help="Withhold names and free text.")] = False,
    attest: Annotated[
        list[str] | None, Option(metavar="NAME", help="Vouch for what no program can check.")
    ] = None,
    key: Annotated[Path | None, Option(help="An elliptic-curve key. Default: a new one.")] = None,
    redact: Annotated[
        list[str] | None,
        Option(metavar="FILE|KEY", help="Release your edited code file, or hide a config value."),
    ] = None,
    install: Annotated[
        bool, Option("--install", help="Try the release in a new environment, built from its lock.")
    ] = False,
    without: Without = None,
    device: Device = None,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Write a signed folder that a reviewer checks with `oneread verify`."""
    import shlex

    from oneread.reporting.render import text

    opened = open_study(study, workspace)
    out = out or (opened.path.parent if opened.path else Path()) / f"{opened.name}-release"
    manifest = opened.release(
        out, anonymous, attest or (), key, redact or (), install, without or (), device
    )
    if as_json:
        return output.show_json(manifest.model_dump() | {"folder": out})
    output.show(f"Released to {out}\n{text.release(manifest)}")
    return output.note(f"Next: a reviewer runs `oneread verify {shlex.quote(str(out))}`.")
