"""The tables that steps return: arrays, sparse matrices, and frames of pandas or polars."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from xgb2sql.ir.evaluation import Array


class SideBySide(list[Any]):
    """Several tables, to be read as one without converting any."""


def as_frame(table: Any) -> Any:
    return table.to_pandas() if hasattr(table, "to_pandas") else table


def column_of(table: Any, absent: float = 0.0) -> Callable[[int], Array]:
    """Its columns by position, with this value for the entries that a sparse matrix leaves out."""
    if isinstance(table, SideBySide):
        readers = [(column_of(part, absent), part.shape[1]) for part in table]
        columns = [partial(read, position) for read, width in readers for position in range(width)]
        return lambda position: columns[position]()
    if isinstance(table := as_frame(table), pd.DataFrame):
        return lambda position: table.iloc[:, position].to_numpy()
    if not sparse.issparse(table):
        return np.asarray(table).T.__getitem__
    stored = table.tocsc()

    def column(position: int) -> Array:  # one at a time, since all of them may not fit in memory
        values = np.full(stored.shape[0], absent, np.result_type(stored.dtype, np.float32))
        span = slice(*stored.indptr[position : position + 2])
        values[stored.indices[span]] = stored.data[span]
        return values

    return column


def columns_of(table: Any, absent: float = 0.0) -> list[Array]:
    return list(map(column_of(table, absent), range(table.shape[1])))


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
