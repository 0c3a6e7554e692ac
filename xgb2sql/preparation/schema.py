"""The raw columns, in the form in which the pipeline takes them."""

import glob
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.files import PARQUET_SUFFIXES
from xgb2sql.common.text import listed
from xgb2sql.ir.columns import Column
from xgb2sql.ir.evaluation import Array
from xgb2sql.options import Data

WITHOUT_NULL = ("bool", "int8", "int16", "uint8", "uint16")  # steps may compute in float32 on these


@dataclass(frozen=True)
class Raw:
    column: Column
    dtype: str = "float64"  # as pandas names it
    null: float | None = math.nan  # scikit-learn takes None and NaN for different labels

    def series(self, values: Sequence[Any] | Array) -> Any:
        """Raises ValueError for a value that a column of this type cannot hold."""
        if self.column.labels:
            text = self.column.is_text
            plain = [self.null if x is None or x != x else str(x) if text else x for x in values]
            if self.dtype != "category":
                return pd.Series(plain, dtype=object)
            if {x for x in plain if x == x} - set(self.column.labels):
                raise ValueError("an unseen category")
            return pd.Categorical(plain, self.column.labels)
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
            numbers = np.floor(numbers).clip(np.iinfo(held).min, np.iinfo(held).max)
        held_values = np.where(absent, 0, numbers).astype(held)
        return pd.Series(held_values).astype(self.dtype).mask(absent)


@dataclass(frozen=True)
class Schema:
    columns: Sequence[Raw]
    named: bool  # or the pipeline was fitted on an array
    is_sparse: bool = False  # that array

    def table(self, values: Sequence[Sequence[Any] | Array]) -> Any:
        pairs = zip(self.columns, values, strict=True)
        frame = pd.DataFrame({raw.column.name: raw.series(own) for raw, own in pairs})
        if self.is_sparse:
            return sparse.csr_matrix(frame.to_numpy())
        return frame if self.named else frame.to_numpy(copy=True)

    def typed_as(self, data: Data) -> "Schema":
        """With the types that these rows have, so that the pipeline gets them as they are."""
        names = [raw.column.name for raw in self.columns]
        columns = []
        for raw, own in zip(
            self.columns, shown_columns(sample_of(data), names, self.named), strict=True
        ):
            if own is not None and not raw.column.labels and own.dtype != object:
                raw = replace(raw, dtype=dtype_of(own))
            elif own is not None and {x is None for x in own[own.isna()]} - {raw.null is None}:
                note(
                    f"In {raw.column.name!r}, NULL stands for training's {raw.null}, and these "
                    "rows mark missing values otherwise, which scikit-learn may take for an "
                    f"unseen label. The pipeline is given {raw.null} in their place."
                )
            columns.append(raw)
        return replace(self, columns=columns, is_sparse=self.is_sparse or sparse.issparse(data))


def sample_of(data: Data) -> Any:
    """Some of the rows as a pandas frame, or None if they do not show their types, as in a CSV."""
    if isinstance(data, str | PathLike):
        import duckdb

        path = Path(data)
        if not path.exists():
            raise Xgb2SqlError(
                f"There is no file {path}. Give {flag('data')} a CSV or Parquet file."
            )
        if path.is_dir():
            path = min(path.rglob("*.parquet"), default=path)
        if path.suffix.lower() not in PARQUET_SUFFIXES:
            return None
        try:
            with duckdb.connect() as connection:
                return connection.read_parquet(glob.escape(str(path))).limit(0).df()
        except duckdb.Error:
            raise Xgb2SqlError(f"{path} is not a whole Parquet file. Export it again.") from None
    if sparse.issparse(data):
        return pd.DataFrame(data.tocsr()[:1].toarray())
    if hasattr(data, "to_pandas"):
        return data.slice(0, 10_000).to_pandas()
    if data is not None and not isinstance(data, pd.DataFrame | np.ndarray):
        raise Xgb2SqlError(
            f"data is a {type(data).__name__}. Give the raw rows as a table of pandas, polars or "
            "Arrow, or as a Parquet file."
        )
    if isinstance(data, pd.DataFrame) and not data.columns.is_unique:
        repeated = data.columns[data.columns.duplicated()].unique()
        raise Xgb2SqlError(f"data has more than one column {listed(repeated)}. Drop the others.")
    return None if data is None else pd.DataFrame(data)


def shown_columns(sample: Any, names: Sequence[str], named: bool) -> list[Any]:
    """Each raw column of the sample, or None where it lacks one."""
    if sample is None:
        return [None] * len(names)
    if not named and sample.shape[1] == len(names) and not set(names) <= set(sample):
        return [sample.iloc[:, position] for position in range(len(names))]
    by_name = {str(name).lower(): name for name in sample} | {name: name for name in sample}
    return [sample.get(by_name.get(name, by_name.get(name.lower()))) for name in names]


def dtype_of(series: Any) -> str:
    """Its own, but for wide integers, which every step treats as it does doubles."""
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
