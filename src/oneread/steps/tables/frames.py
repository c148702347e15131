"""A DataFrame as one Parquet file, and the digests by which its rows are known in any order."""

import hashlib
import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from oneread.errors import InputError
from oneread.platform import digests

Hashes = NDArray[np.uint64]
_SAVED_INDEX = ("index", "level_0", "Unnamed: 0")
"""What `reset_index` and a trip through CSV call the column that was the index."""
_FEWEST_TO_RECOGNISE = 10


@dataclass(frozen=True, eq=False)
class Frame:
    rows: pd.DataFrame
    table: Any
    """The same rows for Arrow."""

    @classmethod
    def of(cls, rows: pd.DataFrame, key: str) -> "Frame":
        if rows.empty:
            raise InputError(f"`{key}` is an empty DataFrame.")
        if len({type(name) for name in rows.columns}) > 1:
            raise InputError(
                f"`{key}` has both text and numbers as column names, and Parquet would turn them "
                "all into text.\nDo that yourself, with `frame.rename(columns=str)`."
            )
        try:
            return cls(rows, pa.Table.from_pandas(rows))
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            # Arrow's first argument may quote a cell, which for a target must stay unseen.
            cause = error.args[-1] if error.args else type(error).__name__
            raise InputError(
                f"`{key}` cannot be stored as Parquet: {cause}.\nGive each column its own name "
                "and one type, as with `astype(str)`."
            ) from None

    @classmethod
    def to_store(cls, rows: pd.DataFrame, key: str) -> "Frame":
        _require_storable_categories(rows, key)
        return cls.of(rows, key)

    @cached_property
    def parquet(self) -> bytes:
        pq.write_table(self.table, buffer := io.BytesIO())
        return buffer.getvalue()

    def is_stored_as(self, parquet: bytes) -> bool:
        """Another version of Arrow or pandas writes other bytes for the same rows."""
        if parquet == self.parquet:
            return True
        ours, theirs = (pq.read_table(io.BytesIO(one)) for one in (self.parquet, parquet))
        return bool(ours.equals(theirs) and ours.to_pandas().index.equals(theirs.to_pandas().index))

    @cached_property
    def digest(self) -> str:
        """The same only if a task could tell no difference but the order of the rows. It may take
        columns by their place, and categories by their codes."""
        columns = [*self._labels, *(cells for _, cells in self.rows.items())]
        heads = [f"{n} {c.name!r} {c.dtype} {_categories(c)}" for n, c in enumerate(columns)]
        rows = _rows(zip(heads, (_hashes(cells, None) for cells in columns), strict=True))
        return _digest(rows)

    @cached_property
    def marks(self) -> list[str]:
        """The same for frames whose rows hold the same values, whatever the order, names and
        number types of the columns. An index with a meaning may also have become a column."""
        cells = [_hashes(column, np.float32) for column in self._columns.values()]
        labels = [_hashes(level, np.float32) for level in self._labels]
        found = (_rows((_digest(one), one) for one in way) for way in (cells, labels + cells))
        return sorted(set(map(_digest, found)))

    def rows_also_in(self, others: Iterable["Frame"]) -> int:
        """Counted against the frames that have all of this one's columns."""
        ours = self._by_name(self._columns)
        found = np.zeros(len(ours), bool)
        for other in others:
            if self._columns.keys() <= other._columns.keys():
                found |= np.isin(ours, other._by_name(self._columns))
        return int(found.sum())

    def has_column(self, values: list[Any]) -> bool:
        """Whether `values` are the cells of a column, or rows that have those, in their order."""
        if len(values) != len(self.rows) or len(values) < _FEWEST_TO_RECOGNISE:
            return False
        are_rows = {type(value) for value in values} in ({list}, {tuple}, {dict})
        given = pd.DataFrame(values) if are_rows else pd.Series(values).to_frame()
        ours = {_hashes(cells, np.float64).tobytes() for cells in self._columns.values()}
        return any(_hashes(cells, np.float64).tobytes() in ours for _, cells in given.items())

    @cached_property
    def _columns(self) -> dict[str, "pd.Series[Any]"]:
        columns = {str(name): cells for name, cells in self.rows.items()}
        return {name: c for name, c in columns.items() if name not in _SAVED_INDEX} or columns

    @cached_property
    def _labels(self) -> list["pd.Series[Any]"]:
        """The levels of the index, unless that only numbers the rows."""
        index = self.rows.index
        if index.names == [None] and pd.api.types.is_integer_dtype(index):
            return []
        return [index.get_level_values(n).to_series() for n in range(index.nlevels)]

    def _by_name(self, names: Iterable[str]) -> Hashes:
        return _rows((name, _hashes(self._columns[name], np.float64)) for name in names)


def _categories(cells: "pd.Series[Any]") -> tuple[list[Any], bool] | None:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return cells.dtype.categories.tolist(), bool(cells.dtype.ordered)
    return None


def _require_storable_categories(rows: pd.DataFrame, key: str) -> None:
    """Parquet gives categories of numbers back as plain numbers, and cannot store intervals."""
    levels = (rows.index.get_level_values(n).to_series() for n in range(rows.index.nlevels))
    for cells in [*(cells for _, cells in rows.items()), *levels]:
        if (found := _categories(cells)) and not all(isinstance(c, str | bytes) for c in found[0]):
            raise InputError(
                f"In `{key}`, the categories of `{cells.name}` are not text, and Parquet keeps no "
                "others.\nConvert them with `.cat.rename_categories(str)`, or make the column "
                "plain with `astype`."
            )


def _hashes(cells: "pd.Series[Any]", precision: Any) -> Hashes:
    """Of each cell, the same in every process. Numbers are first converted to `precision`."""
    if isinstance(cells.dtype, pd.CategoricalDtype) or cells.dtype == object:
        cells = cells.astype(object).infer_objects()
    if cells.dtype.kind in "fb" or (precision and cells.dtype.kind in "iu"):
        with np.errstate(over="ignore"):
            numbers = cells.to_numpy(precision or np.float64, na_value=np.nan) + 0  # no -0.0
        return pd.util.hash_array(np.where(np.isnan(numbers), np.nan, numbers))
    texts = cells.astype(object).map(_as_text, na_action="ignore").fillna("")
    return pd.util.hash_array(texts.to_numpy(object))


def _as_text(cell: object) -> str:
    return str(cell.tolist() if isinstance(cell, np.ndarray) else cell)


def _rows(columns: Iterable[tuple[str, Hashes]]) -> Hashes:
    """A hash for each row, from each column's key and cells. The columns' order does not count."""
    salted = (cells ^ np.uint64(int(digests.of_bytes(key)[:16], 16)) for key, cells in columns)
    rows: Hashes = sum(map(pd.util.hash_array, salted), np.zeros(1, np.uint64))
    return rows


def _digest(hashes: Hashes) -> str:
    return hashlib.sha256(np.sort(hashes).astype("<u8").tobytes()).hexdigest()
