"""The options of calibration and drift. Each gives either its table, or a query that makes it."""

from typing import Any

from xgb2sql.options.declaration import Options, option
from xgb2sql.options.values import Data, FilePath
from xgb2sql.options.verification import WAYS

CALIBRATION, DRIFT, OUTPUT = "Calibration", "Drift", "Output"
IN_PLACE_OF_DATA = f"Or score the source table in your own database. {WAYS}"


class ExportOptions(Options):
    csv: FilePath | None = option(OUTPUT, "Write the table to this file too.", "FILE")
    plot: FilePath | None = option(OUTPUT, "Draw it, as .png or .svg.", "FILE")


class CalibrationSqlOptions(Options):
    label: str = option(
        CALIBRATION,
        "The column that says what really happened: 0/1, booleans or the class labels.",
        "COLUMN",
        required=True,
    )
    bins: int = option(CALIBRATION, "The number of bins of near-equal count.", "N", default=20)


class CalibrationOptions(ExportOptions, CalibrationSqlOptions):
    data: Data = option(
        CALIBRATION,
        "The raw rows to score: CSV, Parquet, a folder of Parquet files, or in Python a data "
        "frame.",
        "FILE",
    )
    connection: Any = option(CALIBRATION, IN_PLACE_OF_DATA, "URL")
    top: int | None = option(
        CALIBRATION, "Also count the positives among so many highest scores.", "N"
    )


class DriftSqlOptions(Options):
    reference: Data = option(
        DRIFT,
        "Rows like those of training: CSV, Parquet, a folder of Parquet files, or a data frame.",
        "FILE",
        required=True,
    )
    bins: int = option(DRIFT, "The number of bins of near-equal count.", "N", default=10)


class DriftOptions(ExportOptions, DriftSqlOptions):
    data: Data = option(
        DRIFT,
        "The raw rows to compare with the reference, in any of the same forms.",
        "FILE",
    )
    connection: Any = option(DRIFT, IN_PLACE_OF_DATA, "URL")
    max_psi: float | None = option(
        DRIFT, "The population stability index above which a column has drifted, such as 0.25.", "X"
    )
