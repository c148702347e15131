"""A Parquet table for `split`: its cells are compared as text, and written with their types."""

import io
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from oneread.errors import InputError
from oneread.platform.csv_file import Sheet
from oneread.platform.words import nearest


class ParquetFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            with pq.ParquetFile(path) as file:
                self._table = file.read()
        except (pa.ArrowException, OSError):
            raise InputError(
                f"{path} starts as Parquet, but is cut short or damaged. Copy or save it again."
            ) from None
        if not self._table.num_rows:
            raise InputError(f"{path} has no rows.")

    def sheet(self, column: str | None) -> Sheet:
        """That column or, without one, all. Its lines are the rows, counted from 1."""
        table = self._table
        if column:
            index = Sheet(self._path, ",", table.column_names, [], []).index(column)
            if index is None:
                hint = nearest(column, table.column_names)
                raise InputError(f"{self._path} has no column `{column}`. {hint}")
            table = table.select([index])
        columns = (map(_text, values.to_pylist()) for values in table.columns)
        rows = list(map(list, zip(*columns, strict=True)))
        return Sheet(self._path, ",", table.column_names, rows, list(range(1, len(rows) + 1)))

    def part(self, kept: Sequence[bool]) -> bytes:
        buffer = io.BytesIO()
        pq.write_table(self._table.filter(pa.array(kept)), buffer)
        return buffer.getvalue()


def _text(value: object) -> str:
    return "" if value is None or value != value else str(value)
