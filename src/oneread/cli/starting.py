"""Commands that make a study, or its data."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from oneread.cli import output
from oneread.cli.options import Device, Json, Workers, Workspace, open_study
from oneread.errors import InputError


def demo(
    folder: Annotated[
        Path | None, Argument(metavar="[DIR]", help="Default: demo, or quick-demo.")
    ] = None,
    workers: Workers = None,
    device: Device = None,
    workspace: Workspace = None,
    as_json: Json = False,
    quick: Annotated[
        bool, Option("--quick", help="Three forests on handwritten digits instead. Needs no torch.")
    ] = False,
) -> None:
    """Run the whole protocol on a simulated pair of machines."""
    from oneread.cli import templates
    from oneread.platform.study_file import StudyFile

    name = "quick-demo" if quick else "demo"
    folder = folder or Path(name)
    if not (folder / "study.yaml").exists():
        what = "Writing a study of handwritten digits"
        if not quick:
            what = "Simulating a source machine and a target machine"
        output.note(f"{what} in {folder}.")
        templates.write(folder, "custom" if quick else "forecast", name)
    settings = StudyFile.read(folder).settings
    if not (settings.name == name if quick else settings.data.get("simulated") is True):
        raise InputError(
            f"{folder} holds a real study, whose target the demo would spend. Name another folder."
        )
    study = open_study(str(folder), workspace)
    status = study.run(True, workers, device)
    page = study.report()
    output.show_outcome(study, status.replace(next="ui"), as_json, str(folder), workspace)
    output.note(f"The report is {page}")
    output.note(f"`{output.command('ui', str(folder), workspace)}` shows the study in a browser.")


def init(
    folder: Annotated[Path, Argument(metavar="DIR")],
    template: Annotated[
        Literal["forecast", "custom"] | None, Option(help="Default: forecast.")
    ] = None,
    log: Annotated[
        Path | None, Option("--from", metavar="FILE", help="Draft `data:` from this machine log.")
    ] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of the log, as cp1250.")] = None,
    script: Annotated[
        Path | None, Option("--from-script", metavar="FILE", help="Draft `task:` from this script.")
    ] = None,
    optuna: Annotated[
        str | None, Option("--from-optuna", metavar="URL", help="A database, or a journal file.")
    ] = None,
    mlflow: Annotated[
        str | None, Option("--from-mlflow", metavar="URI", help="A server, database or mlruns.")
    ] = None,
    name: Annotated[str | None, Option(help="The study or experiment there.")] = None,
    metric: Annotated[str | None, Option(help="What ranks the trials, and is the score.")] = None,
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="How many become candidates. Default: 5.")
    ] = None,
    maximize: Annotated[
        bool | None, Option("--maximize/--minimize", help="Where nothing else says which.")
    ] = None,
) -> None:
    """Write a study that runs as it is, or draft one from a script or an exploration."""
    from oneread.cli import templates

    if script or optuna or mlflow or name or metric or top or maximize is not None:
        from oneread.platform.blanks import CHANGE_ME
        from oneread.verbs import drafts

        origins = drafts.Origins(script, optuna, mlflow, name, metric, top, maximize)
        if template or log or encoding:
            raise InputError("That draft takes no `--template`, `--from` or `--encoding`.")
        checks = drafts.write(folder, templates.study_name(folder), origins)
        output.show(f"Wrote {folder / 'study.yaml'}")
        output.note("\n".join(["It is a draft. Check:", *(f"  - {check}" for check in checks)]))
        is_open = CHANGE_ME in (folder / "study.yaml").read_text(encoding="utf-8")
        output.next_step("check", str(folder), None, f"Replace each {CHANGE_ME}" * is_open)
        return
    template = template or "forecast"
    if log and template != "forecast":
        raise InputError("`--from` drafts the data of a forecast study. Leave out `--template`.")
    if encoding and not log:
        raise InputError("`--encoding` is that of the file given with `--from`. Add the file.")
    templates.write(folder, template, log=log, encoding=encoding)
    simulated = ", with simulated data" if template == "forecast" and not log else ""
    output.show(f"Wrote {folder / 'study.yaml'}{simulated}")
    output.next_step("check" if log else "run", str(folder), None)


def split(
    file: Annotated[Path, Argument(help="A CSV, TSV, JSONL, Parquet or xlsx file, or a folder.")],
    column: Annotated[
        str | None, Option(metavar="COL", help="Hold out by this column's value.")
    ] = None,
    value: Annotated[list[str] | None, Option(help="A value to hold out.")] = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="Hold out by this column's time.")
    ] = None,
    after: Annotated[str | None, Option(metavar="TIME", help="The first time to hold out.")] = None,
    share: Annotated[float | None, Option(help="Hold out this fraction of the groups.")] = None,
    group: Annotated[str | None, Option(metavar="COL", help="Default: each row.")] = None,
    seed: Annotated[int | None, Option(help="For a random draw. Default: 0.")] = None,
    out: Annotated[Path | None, Option(help="Default: the file's folder.")] = None,
    as_json: Json = False,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of the file, as cp1250.")] = None,
    names: Annotated[str, Option(metavar="COL,…", help="For a file without a header.")] = "",
    header: Annotated[
        bool, Option("--header", help="The first row is a header, though it looks like data.")
    ] = False,
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="For dates like 01/02/2024.")
    ] = None,
    stratify: Annotated[
        str | None, Option(metavar="COL", help="Give each part the same mix of these classes.")
    ] = None,
    validation: Annotated[
        float | None, Option(metavar="SHARE", help="Also cut a validation part of this size.")
    ] = None,
    quotes: Annotated[
        bool | None,
        Option("--quotes/--no-quotes", help="Whether quotes enclose cells, or are only text."),
    ] = None,
) -> None:
    """Cut a table or a folder into a source and a target, and record the rule."""
    from oneread.verbs import table_files

    rule = table_files.Rule(
        column, value, time, after, group, share, seed, day_first, stratify, validation
    )
    folder = out or (file / ".." if file.name in ("", "..") else file.parent)
    note = table_files.split(
        file,
        rule,
        folder,
        encoding=encoding,
        names=[name.strip() for name in names.split(",")] if names else [],
        has_header=header,
        has_quotes=quotes,
    )
    if as_json:
        return output.show_json(note)
    if units := note["input"].get("units_rows"):
        output.note(f"Rows of units under the header, left out of every part: {units}.")
    for warning in note.get("warnings", []):
        output.note(f"Warning: {warning}")
    unit = "files" if file.is_dir() else "rows"
    for side in rule.sides:
        output.show(f"{side}: {folder / note[side]['file']}  # {note[side]['rows']:,} {unit}")
    return output.note("Next: put those lines in a study. The file *.split.json has the rule.")
