"""The options of calibration, drift, compare, the report and predict."""

from typing import Any

from xgb2sql.options.declaration import SCORING, Options, option
from xgb2sql.options.sql import ExplainOptions
from xgb2sql.options.values import Data, FilePath
from xgb2sql.options.verification import WAYS

CALIBRATION, DRIFT, OUTPUT = "Calibration", "Drift", "Output"
COMPARING, REPORTING = "Comparing", "The report"
IN_PLACE_OF_DATA = f"Or score the source table in your own database. {WAYS}"
ROWS = "The raw rows to score: CSV, Parquet, a folder of Parquet files, or in Python a data frame."
OUTCOMES = "The column that says what really happened: 0/1, booleans or the class labels"
SEGMENTS = "Also make a table for each value of this column, such as a month or a region"
OR_VALUES = "In Python, the values themselves will do."
BINS = "The number of bins of near-equal count."


class ExportOptions(Options):
    csv: FilePath | None = option(OUTPUT, "Write the table to this file too.", "FILE")
    plot: FilePath | None = option(OUTPUT, "Draw it, as .png or .svg.", "FILE")


class CalibrationSqlOptions(Options):
    label: str = option(CALIBRATION, f"{OUTCOMES}.", "COLUMN", required=True)
    bins: int = option(CALIBRATION, BINS, "N", default=20)
    by: str | None = option(CALIBRATION, f"{SEGMENTS}.", "COLUMN")


class CalibrationOptions(ExportOptions, CalibrationSqlOptions):
    label: str | Any = option(CALIBRATION, f"{OUTCOMES}. {OR_VALUES}", "COLUMN", required=True)
    by: str | Any = option(CALIBRATION, f"{SEGMENTS}. {OR_VALUES}", "COLUMN")
    data: Data = option(CALIBRATION, ROWS, "FILE")
    connection: Any = option(CALIBRATION, IN_PLACE_OF_DATA, "URL")
    top: int | None = option(
        CALIBRATION, "Also count the positives among so many highest scores.", "N"
    )
    min_auc: float | None = option(CALIBRATION, "Fail if the AUC is below this.", "X")


class DriftSqlOptions(Options):
    reference: Data = option(
        DRIFT,
        "Rows like those of training: CSV, Parquet, a folder of Parquet files, or a data frame.",
        "FILE",
        required=True,
    )
    bins: int = option(DRIFT, BINS, "N", default=10)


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


class LocalOptions(Options):
    """For what runs only in our own DuckDB."""

    dialect: str | None = option(
        SCORING, "The dialect of any SQL in the other options.", "NAME", parse=str.lower
    )


class PredictOptions(ExplainOptions, LocalOptions):
    data: Data = option(SCORING, ROWS, "FILE")
    margin: bool = option(SCORING, "Also give the raw margin.", default=False)


class CompareOptions(LocalOptions):
    data: Data = option(COMPARING, ROWS, "FILE", required=True)
    label: str | Any = option(COMPARING, f"{OUTCOMES}. {OR_VALUES}", "COLUMN")
    max_auc_drop: float | None = option(
        COMPARING,
        "Fail if the AUC falls by more than this, such as 0.005, or if any row loses its score.",
        "X",
    )
    bins: int = option(COMPARING, BINS, "N", default=20)


class ReportOptions(Options):
    data: Data = option(REPORTING, ROWS, "FILE", required=True)
    label: str | Any = option(REPORTING, f"{OUTCOMES}. {OR_VALUES}", "COLUMN")
    reference: Data = option(REPORTING, "Rows like those of training, to show drift from.", "FILE")
    bins: int = option(REPORTING, BINS, "N", default=20)
