"""The options of verification. Importing them loads neither xgboost nor DuckDB."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypedDict

from xgb2sql.options import Data, SqlKeywords

Progress: TypeAlias = Callable[[int, int], None]


class Rows(NamedTuple):
    """Which rows to check, and against what. By default, probes against the source's answers."""

    data: Data = None
    expected: Any = None
    connection: str | None = None
    sample: int = 10_000


class DataKeywords(TypedDict, total=False):
    data: Data
    """Your own raw rows: CSV, Parquet, a folder of Parquet files, or in Python a data frame."""


class RowsKeywords(DataKeywords, total=False):
    expected: Any
    """Your own predictions for those rows: a column for each output, or in Python an array."""


class VerifyFirstKeywords(TypedDict, total=False):
    verify: bool
    """Verify first, and emit nothing if that fails."""


class VerifyKeywords(RowsKeywords, SqlKeywords, total=False):
    connection: str | None
    """Run on this Postgres server, read-only, and on the source table if one is given."""
    sample: int
    """How many rows of the table to check there. Default: 10000."""
    progress: Progress | None
    """Called with the rows done and the rows in all."""
