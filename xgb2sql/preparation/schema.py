"""The raw columns, in the form in which the pipeline takes them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.common.files import PARQUET_SUFFIXES
from xgb2sql.common.text import listed
from xgb2sql.ir.columns import Column
from xgb2sql.ir.evaluation import Array
from xgb2sql.ir.formulas import Preparation
from xgb2sql.options import Data

# "numbered" is a pandas frame whose columns are called 0, 1, 2, ...
Layout: TypeAlias = Literal["pandas", "numbered", "polars", "arrow", "sparse"]
WITHOUT_NULL = ("bool", "int8", "int16", "uint8", "uint16")  # steps may compute in float32 on these
ROWS_TO_TRY = 20


@dataclass(frozen=True)
class RawColumn:
    column: Column
    dtype: str = "float64"  # as pandas names it
    null: float | None = math.nan  # scikit-learn takes None and NaN for different labels
    text_dtype: Any = object  # or a type whose NULL is pandas' NA, which is a third label
    takes_unseen: bool = False  # a category may have labels that training's did not

    def series(self, values: Sequence[Any] | Array) -> Any:
        """Raises ValueError for a value that a column of this type cannot hold."""
        if self.column.labels:
            text = self.column.is_text
            plain = [self.null if x is None or x != x else str(x) if text else x for x in values]
            if self.dtype != "category":
                return pd.Series(plain, dtype=self.text_dtype)
            unseen = sorted({x for x in plain if x == x} - set(self.column.labels), key=str)
            if unseen and not self.takes_unseen:
                raise ValueError("an unseen category")
            return pd.Categorical(plain, [*self.column.labels, *unseen])
        numbers = np.array(values, float)
        absent, boolean = np.isnan(numbers), self.column.kind == "boolean"
        if boolean and not (absent | np.isin(numbers, (0, 1))).all():
            raise ValueError("neither true nor false")
        if self.dtype == "object":
            plain = [self.null if x != x else bool(x) if boolean else x for x in numbers.tolist()]
            return pd.Series(plain, dtype=object)
        if self.dtype in WITHOUT_NULL and absent.any():
            return numbers  # as pandas would read it
        if self.dtype == "float64":
            return numbers
        if (held := numpy_type(self.dtype)).kind in "iu":
            limits = np.iinfo(held)  # as a double, the largest of 64 bits would be too large
            numbers = np.floor(numbers.clip(limits.min, math.nextafter(limits.max + 1, 0)))
        held_values = np.where(absent, 0, numbers).astype(held)
        return pd.Series(held_values).astype(self.dtype).mask(absent)


@dataclass(frozen=True)
class Schema:
    columns: Sequence[RawColumn]
    named: bool  # or else the pipeline was fitted on an array
    layout: Layout = "pandas"  # of the user's own tables: steps compute differently on each

    def table(self, values: Sequence[Sequence[Any] | Array]) -> Any:
        """Generated rows, in the kind of table that the user has."""
        frame = self._frame(values)
        if self.layout == "sparse":
            return sparse.csr_matrix(frame.to_numpy())
        if self.layout in ("polars", "arrow"):
            return self._from_pandas(frame)
        return self._as_fitted(frame)

    def _frame(self, values: Sequence[Sequence[Any] | Array]) -> Any:
        """The doubles come as one block, since pandas takes long for each column of its own."""
        doubles, others = self._by_type
        rest = {self._names[i]: self.columns[i].series(values[i]) for i in others}
        if not doubles:
            return pd.DataFrame(rest)
        block = np.array([values[i] for i in doubles], float).T
        frame = pd.DataFrame(block, columns=self._names.take(doubles), copy=False)
        return pd.concat([frame, pd.DataFrame(rest)], axis=1)[self._names] if rest else frame

    @cached_property
    def _names(self) -> Any:
        return pd.Index([raw.column.name for raw in self.columns], object)

    @cached_property
    def _by_type(self) -> tuple[list[int], list[int]]:
        """The positions of the columns of plain doubles, and of the others."""
        plain = np.array([(r.dtype, r.column.kind) == ("float64", "number") for r in self.columns])
        return np.flatnonzero(plain).tolist(), np.flatnonzero(~plain).tolist()

    def _as_fitted(self, table: Any) -> Any:
        """Without its names, if the pipeline was fitted on a table that had none."""
        if self.layout == "numbered" and isinstance(table, pd.DataFrame):
            return table.set_axis(range(len(self.columns)), axis=1)
        return np.array(table) if self.layout == "pandas" and not self.named else table

    def _from_pandas(self, frame: Any) -> Any:
        import pyarrow

        # A column with nothing but NULLs would otherwise have no type.
        empty = (raw.column for raw in self.columns if frame[raw.column.name].isna().all())
        types = {c.name: _nullable_type(c) for c in empty if frame[c.name].dtype == object}
        table = pyarrow.Table.from_pandas(frame.astype(types)).replace_schema_metadata()
        if self.layout == "arrow":
            return table
        polars = import_module("polars")
        fixed = (raw for raw in self.columns if raw.dtype == "category" and not raw.takes_unseen)
        categories = (raw.column for raw in fixed)
        return polars.from_arrow(table).cast({c.name: polars.Enum(c.labels) for c in categories})

    def with_integers_of(self, rows: Any) -> "Schema":
        """Beside integers, polars gives a boolean's NULL as None, and beside floats as NaN.

        So where there is such a NULL, its integers cannot count as doubles.
        """
        if self.layout != "polars" or not any(
            c.dtype.to_python() is bool and c.has_nulls() for c in rows
        ):
            return self
        names, columns = [raw.column.name for raw in self.columns], list(self.columns)
        for index, found in enumerate(_matching(rows.columns, names, self.named)):
            is_integer = found is not None and rows.dtypes[found].is_integer()
            if is_integer and not columns[index].column.labels:
                columns[index] = replace(columns[index], dtype=str(rows.dtypes[found]))
        return replace(self, columns=columns)

    def with_nulls_of_training(self, frame: Any) -> Any:
        """For a frame that we made, as from a file: pandas 2 reads a missing text as None."""
        for (name, series), raw in zip(frame.items(), self.columns, strict=True):
            if series.dtype == object and raw.column.is_text and raw.null is not None:
                frame[name] = series.where(series.notna(), raw.null)
        return frame

    def fits(self, rows: Any) -> bool:
        """Whether the user's rows have all of the pipeline's columns."""
        if rows is None or sparse.issparse(rows) or isinstance(rows, np.ndarray):
            return rows is not None and not self.named
        has = list(getattr(rows, "column_names", None) or rows.columns)
        return None not in _matching(has, [raw.column.name for raw in self.columns], self.named)

    def as_taken(self, rows: Any, steps: Callable[[Any], Any]) -> Any:
        """The user's rows, in pandas only if the steps cannot take their own kind of table."""
        if layout_for(rows, self.named) not in ("polars", "arrow"):
            return rows
        if not self.fits(rows):
            return rows.to_pandas()
        # One at a time, since a step may raise on a row for other reasons.
        own = replace(self, layout=layout_of(rows))
        single = [own.chosen(rows, np.array([i])) for i in range(min(len(rows), ROWS_TO_TRY))]
        if any(_takes(steps, row) for row in single):
            return rows
        return rows.to_pandas() if any(_takes(steps, x.to_pandas()) for x in single) else rows

    def chosen(self, rows: Any, positions: Array) -> Any:
        """A copy of some of the user's rows, with the pipeline's columns and nothing converted."""
        names = [raw.column.name for raw in self.columns]
        if sparse.issparse(rows) or isinstance(rows, np.ndarray):
            return (rows.tocsr() if sparse.issparse(rows) else rows)[positions]
        has = list(getattr(rows, "column_names", None) or rows.columns)
        found = _matching(has, names, self.named)
        if isinstance(rows, pd.DataFrame):
            part = rows.iloc[positions, found].set_axis(names, axis=1).reset_index(drop=True).copy()
        elif layout_of(rows) == "arrow":
            part = rows.take(positions).select(found).rename_columns(names)
        else:
            renamed = {has[i]: name for i, name in zip(found, names, strict=True)}
            part = rows[positions][:, found].rename(renamed)
        return self._as_fitted(part)


class Prepared(NamedTuple):
    """What was learned of the code in front of the models."""

    schema: Schema
    preparation: Preparation
    feature_names: tuple[str, ...]
    types: tuple[str | None, ...]  # of the raw columns; None where float64 is assumed
    typical: Sequence[Any]  # a value for each raw column, for where it decides nothing
    width: int = 1  # the columns of the widest step's output that is not sparse


def read(data: Data) -> Any:
    """The rows as the user's Python has them, or None if they do not show their types."""
    if isinstance(data, str | PathLike):
        if not (path := Path(data)).exists():
            raise Xgb2SqlError(f"There is no file {path}. Give a CSV or Parquet file.")
        if not path.is_dir() and path.suffix.lower() not in PARQUET_SUFFIXES:
            return None
        try:
            return pd.read_parquet(path)
        except ImportError:
            raise Xgb2SqlError(f"Reading {path} needs pyarrow: pip install pyarrow") from None
        except (OSError, ValueError):
            raise Xgb2SqlError(f"{path} is not a whole Parquet file. Export it again.") from None
    if layout_of(data) == "pandas" and not isinstance(data, pd.DataFrame | np.ndarray | None):
        raise Xgb2SqlError(
            f"data is a {type(data).__name__}. Give the raw rows as a table of pandas, polars or "
            "Arrow, or as a Parquet file."
        )
    if isinstance(data, pd.DataFrame) and not data.columns.is_unique:
        repeated = data.columns[data.columns.duplicated()].unique()
        raise Xgb2SqlError(f"data has more than one column {listed(repeated)}. Drop the others.")
    return data


def layout_of(rows: Any) -> Layout:
    if sparse.issparse(rows):
        return "sparse"
    if not hasattr(rows, "to_pandas") or not hasattr(rows, "columns"):
        return "pandas"
    return "arrow" if hasattr(rows, "column_names") else "polars"


def layout_for(rows: Any, named: bool) -> Layout:
    """That of the rows, unless the pipeline must have been given them as an array.

    It was, if it knows no names although scikit-learn finds some in these rows.
    """
    if named or rows is None or sparse.issparse(rows) or isinstance(rows, np.ndarray):
        return layout_of(rows)
    if isinstance(rows, pd.DataFrame):
        return "numbered" if list(rows) == list(range(rows.shape[1])) else "pandas"
    has_names = hasattr(FunctionTransformer().fit(rows), "feature_names_in_")
    return "pandas" if has_names else layout_of(rows)


def as_pandas(rows: Any) -> Any:
    """The rows, only to see their types and labels. No step is given this frame."""
    if sparse.issparse(rows):
        return pd.DataFrame(rows.tocsr()[:1].toarray())
    if layout_of(rows) == "polars":  # it gives steps small integers with a NULL as float32
        integers = (column for column in rows if column.dtype.is_integer())
        return rows.to_pandas().assign(**{column.name: column.to_numpy() for column in integers})
    if layout_of(rows) == "arrow":
        return rows.to_pandas(ignore_metadata=True)
    return None if rows is None else pd.DataFrame(rows)


def shown_columns(sample: Any, names: Sequence[str], named: bool) -> list[Any]:
    """Each raw column of the sample, or None where it lacks one."""
    if sample is None:
        return [None] * len(names)
    return [None if i is None else sample.iloc[:, i] for i in _matching(list(sample), names, named)]


def _nullable_type(column: Column) -> str:
    return "string" if column.is_text else "boolean" if column.is_boolean else "Float64"


def _takes(steps: Callable[[Any], Any], rows: Any) -> bool:
    try:
        steps(rows)
    except Exception:  # a step that does not know a kind of table may fail in any way
        return False
    return True


def _matching(has: Sequence[Any], names: Sequence[str], named: bool) -> list[Any]:
    """The position of each name among a table's columns, in any letter case, or else None."""
    if not named and len(has) == len(names) and not set(names) <= set(has):
        return list(range(len(names)))
    known = {str(name).lower(): i for i, name in enumerate(has)} | {n: i for i, n in enumerate(has)}
    return [known.get(name, known.get(name.lower())) for name in names]


def dtype_of(series: Any) -> str:
    """The series' own type, except that wide integers count as doubles, as in every step."""
    if not pd.api.types.is_numeric_dtype(series.dtype):
        return "float64"
    name, held = str(series.dtype), numpy_type(series.dtype)
    if held.kind not in "iu" or held.itemsize < 4:
        return name
    return "double[pyarrow]" if "pyarrow" in name else "Float64" if name[0].isupper() else "float64"


def numpy_type(dtype: Any) -> np.dtype[Any]:
    own = pd.api.types.pandas_dtype(dtype)
    return np.dtype(getattr(own, "numpy_dtype", own if isinstance(own, np.dtype) else object))


def is_narrow(dtype: str) -> bool:
    """Whether a step may compute with it in less than doubles."""
    held = numpy_type(dtype)
    return held.kind in "iuf" and held.itemsize < (8 if held.kind == "f" else 4)
