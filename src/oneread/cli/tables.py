"""The `table` command: of a study, of a paper, or of anyone's file of results."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from oneread.cli import output
from oneread.cli.options import Csv, Json, Workspace, open_study
from oneread.errors import InputError

if TYPE_CHECKING:
    from oneread.reporting.views.paper_table import PaperTable


def is_results_file(source: str, train_seed: str | None = None) -> bool:
    path = Path(source)
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    return not is_yaml and bool(path.is_file() or train_seed) and not path.is_dir()


def table(
    source: Annotated[
        str, Argument(metavar="[FILE]", help="A CSV of results, a study or a paper.")
    ] = ".",
    value: Annotated[str | None, Option(metavar="COL", help="What to average.")] = None,
    by: Annotated[str, Option(metavar="COL,…", help="What tells the table's rows apart.")] = "",
    train_seed: Annotated[str | None, Option(metavar="COL")] = None,
    eval_seed: Annotated[
        str | None, Option(metavar="COL", help="Averaged within a checkpoint.")
    ] = None,
    unit: Annotated[
        str | None, Option(metavar="COL", help="Averaged within an evaluation seed.")
    ] = None,
    macro: Annotated[
        str | None, Option(metavar="COL", help="Add rows that average over it.")
    ] = None,
    style: Annotated[
        Literal["terminal", "markdown", "latex", "csv"], Option("--format")
    ] = "terminal",
    digits: Annotated[int | None, Option(min=0, max=15, help="Decimals to show.")] = None,
    workspace: Workspace = None,
    as_json: Json = False,
    as_csv: Csv = False,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of the file, as cp1250.")] = None,
    rows: Annotated[
        str | None, Option(metavar="COL", help="The file's data sets, for ranks and tests.")
    ] = None,
    columns: Annotated[str | None, Option(metavar="COL", help="The file's methods.")] = None,
    better: Annotated[
        Literal["higher", "lower"] | None, Option(help="Which way `--value` is better.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write every format, and the diagram of ranks.")
    ] = None,
) -> None:
    """Tabulate results as mean ± sample SD across training seeds."""
    from oneread.reporting.views import aggregate

    path, keys = Path(source), [name.strip() for name in by.split(",") if name.strip()]
    if rows or columns or better or out:
        if not (rows and columns and value) or keys or macro:
            raise InputError(
                "A table of data sets against methods comes from a paper, or from a file with "
                "`--rows COL`, `--columns COL` and `--value COL`.\nGive those three, and neither "
                "`--by` nor `--macro`."
            )
        from oneread.verbs import table_files

        recipe = aggregate.Recipe(value, [rows, columns], train_seed or "", eval_seed, None, unit)
        grid = table_files.against(path, recipe, better, encoding, output.note)
        return show_grid(grid, style, digits, out, as_json, as_csv)
    if is_results_file(source, train_seed):
        if not (value and train_seed):
            raise InputError("A table from a file needs `--value COL` and `--train-seed COL`.")
        from oneread.verbs import table_files

        recipe = aggregate.Recipe(value, keys, train_seed, eval_seed, macro, unit)
        result = table_files.tabulate(path, recipe, encoding, output.note)
    else:
        with open_study(source, workspace).view() as view:
            result, value = aggregate.of_study(view.state, value, keys)
        if view.status.simulated:
            value += ", simulated"
        for notice in view.notices:
            output.note(f"Note: {notice}")
    if not output.show_data(result, as_json, as_csv or style == "csv"):
        shown = aggregate.readable(result, value, digits)
        output.show(
            {"terminal": shown.text, "markdown": shown.markdown, "latex": shown.latex}[style]()
        )
        if style == "terminal":
            output.note(
                "n counts training seeds. Next: `--format latex` or `markdown` for a paper."
            )
    return None


def show_grid(
    grid: "PaperTable",
    style: str,
    digits: int | None,
    out: Path | None,
    as_json: bool,
    as_csv: bool,
) -> None:
    from oneread.platform.disk import write_files
    from oneread.reporting.render import paper_formats

    if out:
        write_files(out, files := paper_formats.files(grid, digits))
        output.note(f"Wrote {', '.join(files)} to {out}.")
    if as_json:
        return output.show_json(grid.model_dump())
    if as_csv or style == "csv":
        return print(paper_formats.csv(grid), end="")
    formats = {"markdown": paper_formats.markdown, "latex": paper_formats.latex}
    output.show(formats.get(style, paper_formats.text)(grid, digits))
    if style == "terminal" and not out:
        output.note("Next: `--out DIR` writes it as LaTeX, with the critical-difference diagram.")
    return None
