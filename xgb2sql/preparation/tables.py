"""The tables that steps return: arrays, sparse matrices, and frames of pandas or polars."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from xgb2sql.ir.evaluation import Array


class SideBySide(list[Any]):
    """Several tables, to be read as one without converting any."""


def as_frame(table: Any) -> Any:
    return table.to_pandas() if hasattr(table, "to_pandas") else table


class Entries(NamedTuple):
    """What a table stores of one column."""

    values: Array
    rows: Array | None = None  # of those values, if it is sparse

    def first(self, count: int) -> "Entries":
        if self.rows is None:
            return Entries(self.values[:count])
        return Entries(self.values[self.rows < count], self.rows[self.rows < count])

    def dense(self, count: int, absent: float) -> Array:
        """The first rows, with this value for the entries that a sparse matrix leaves out."""
        stored, rows = self.first(count)
        if rows is None:
            return stored
        values = np.full(count, absent, stored.dtype)
        values[rows] = stored
        return values


def entries_of(table: Any) -> Callable[[int], Entries]:
    """Its columns by position. They come one at a time, since all may not fit in memory."""
    if isinstance(table, SideBySide):
        readers = [(entries_of(part), part.shape[1]) for part in table]
        columns = [partial(read, position) for read, width in readers for position in range(width)]
        return lambda position: columns[position]()
    if isinstance(table := as_frame(table), pd.DataFrame):
        return lambda position: Entries(table.iloc[:, position].to_numpy())
    if not sparse.issparse(table):
        array = np.asarray(table)
        return lambda position: Entries(array.T[position])
    stored = table.tocsc()
    data = stored.data.astype(np.result_type(stored.dtype, np.float32))

    def column(position: int) -> Entries:
        span = slice(*stored.indptr[position : position + 2])
        return Entries(data[span], stored.indices[span])

    return column


def columns_of(table: Any, absent: float = 0.0) -> list[Array]:
    entries, (rows, width) = entries_of(table), table.shape
    return [entries(position).dense(rows, absent) for position in range(width)]


def numbers(values: Array) -> Array:
    return np.where(pd.isna(values), math.nan, values).astype(float)


def raw_values(series: Any) -> list[Any]:
    """As a driver would return them, with None for every kind of missing value."""
    return [None if gone else x for x, gone in zip(series.tolist(), series.isna(), strict=True)]


def with_columns(table: Any, columns: Mapping[int, Array]) -> Any:
    """A table of the same kind, with other values in these columns."""
    # The type stays, since a later step would round otherwise in another.
    values = [np.asarray(columns.get(i, x), x.dtype) for i, x in enumerate(columns_of(table))]
    if sparse.issparse(table):
        return type(table)(np.column_stack(values))
    if isinstance(table, np.ndarray):
        return np.column_stack(values)
    return type(table)(dict(zip(table.columns, values, strict=True)))
