"""The files through which a `predict` command gets its input and gives its answer."""

import io
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oneread.errors import InputError, TaskError
from oneread.platform import fileset
from oneread.platform.fileset import FileSet
from oneread.platform.words import count
from oneread.runtime.guest.numbers import as_number
from oneread.runtime.links import link_files

if TYPE_CHECKING:
    import pandas as pd

CSV = ".csv"
_WRITERS: dict[str, Callable[["pd.DataFrame", Path], object]] = {
    CSV: lambda rows, path: rows.to_csv(path, index=False),
    ".tsv": lambda rows, path: rows.to_csv(path, index=False, sep="\t"),
    ".parquet": lambda rows, path: rows.rename(columns=str).to_parquet(path),
    ".jsonl": lambda rows, path: rows.to_json(
        path, orient="records", lines=True, double_precision=15, date_format="iso"
    ),
}
_HEADER = "Have it write a CSV whose first line names the columns, as in `label,probability`."


def usual_ending(names: list[str]) -> str:
    """That of most files, so that a list of labels does not make a folder of images a table."""
    endings = Counter(Path(name).suffix.lower() for name in sorted(names))
    return max(endings, key=lambda ending: (endings[ending], ending in _WRITERS))


def table_format(names: list[str]) -> str | None:
    """The files' usual ending, if a DataFrame can be saved under it."""
    return ending if (ending := usual_ending(names)) in _WRITERS else None


def first_rows(file: Path, number: int) -> "pd.DataFrame | None":
    """Of a file whose ending is a `table_format`. None if pandas cannot read it."""
    import pandas as pd
    import pyarrow as pa
    import pyarrow.parquet as pq

    ending = file.suffix.lower()
    try:
        if ending == ".parquet":
            rows: pd.DataFrame = next(pq.ParquetFile(file).iter_batches(number)).to_pandas()
            return rows
        if ending == ".jsonl":
            return pd.read_json(file, lines=True, nrows=number, dtype=False, convert_dates=False)
        return pd.read_csv(file, sep="," if ending == CSV else "\t", nrows=number)
    except (pa.ArrowException, StopIteration, ValueError):
        return None


def as_files(inputs: Any, folder: Path, ending: str) -> tuple[FileSet, int | None]:
    """In `folder`, which holds nothing else, with the number of rows where that is known. Only a
    Path names a file: text may come from whoever can reach a served model."""
    folder.mkdir()
    if isinstance(inputs, Path):
        found = fileset.find([os.fspath(inputs)], Path.cwd(), "input")
        link_files(folder, found)
        return FileSet(folder, found.names), None
    import pandas as pd

    try:
        rows = pd.DataFrame(inputs)
    except (TypeError, ValueError):
        raise InputError(
            f"A `predict` command takes a table or a pathlib.Path, not a {type(inputs).__name__}."
        ) from None
    _WRITERS[ending](rows, folder / f"input{ending}")
    return FileSet(folder, [f"input{ending}"]), len(rows)


def read(file: Path, input_rows: int | None) -> "pd.DataFrame":
    """Text stays text, so that the labels `NA` and `007` come back as they were written."""
    import pandas as pd

    if not file.is_file():
        raise TaskError(f"`predict` did not write its `{{predictions}}` file.\n{_HEADER}")
    options: dict[str, Any] = {"keep_default_na": False, "skip_blank_lines": False, "dtype": str}
    try:
        text = file.read_text("utf-8-sig")
        lines = pd.read_csv(io.StringIO(text), header=None, **options).fillna("")
    except ValueError as error:
        raise TaskError(f"`{{predictions}}` is no CSV in UTF-8: {error}\n{_HEADER}") from None
    names, cells = list(lines.iloc[0]), lines[1:].reset_index(drop=True)
    is_data = all(as_number(name) is not None for name in names) or text[0] in "[{"
    if is_data or len(lines) in (1, input_rows) or (cells == names).any().all():
        raise TaskError(
            f"`{{predictions}}` has {count(len(lines), 'line')}, and the first, "
            f"`{','.join(names):.60}`, does not look like a header above the rest.\n{_HEADER}"
        )
    return pd.DataFrame({at: _typed(cells[at]) for at in cells}).set_axis(names, axis="columns")


def _typed(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    filled = cells[cells != ""]
    if filled.str.fullmatch(r"-?(0|[1-9]\d{0,17})").all() and len(filled) == len(cells):
        return cells.astype("int64")
    number = r"(?i)[-+]?((0|[1-9]\d{0,17})?\.\d+|(0|[1-9]\d{0,14})\.?|nan|inf)(e[-+]?\d+)?"
    if filled.str.fullmatch(number).all():
        return cells.map(lambda cell: float(cell or "nan"))
    return cells.where(cells != "")
