"""The options of verification."""

from collections.abc import Callable
from typing import Any, TypeAlias

from xgb2sql.options.declaration import CHECKING, PYTHON_ONLY, Options, option
from xgb2sql.options.values import Data

Progress: TypeAlias = Callable[[int, int], None]

WAYS = "A SQLAlchemy URL, or in Python an open DB-API connection or a Spark session."


class DataOptions(Options):
    """Every function that reads a model takes this, since rows show the types of its columns."""

    data: Data = option(
        CHECKING,
        "Your own raw rows: CSV, Parquet, a folder of Parquet files, or in Python a data frame.",
        "FILE",
    )


class ExpectedOptions(DataOptions):
    expected: Any = option(
        CHECKING,
        "Your own predictions for those rows: a column for each output, or in Python an array.",
        "COLUMN",
        repeatable=True,
    )


class Rows(ExpectedOptions):
    """Which rows to check, and against what. By default, generated rows against the model."""

    connection: Any = option(
        CHECKING,
        f"Run in your own database, and on the source table if one is given. {WAYS}",
        "URL",
    )
    sample: int = option(
        CHECKING, "How many rows of the table to check there.", "N", default=10_000
    )


class VerifyOptions(Rows):
    progress: Progress | None = option(
        PYTHON_ONLY, "Called with the rows done and the rows in all."
    )


class VerifyFirstOptions(Options):
    """For the functions that write SQL."""

    verify: bool = option(CHECKING, "Verify first, and emit nothing if that fails.", default=False)
