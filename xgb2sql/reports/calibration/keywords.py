"""The options of calibration."""

from typing import Required

from xgb2sql.options import Data, QueryKeywords
from xgb2sql.reports.exports import ExportKeywords

DEFAULT_BINS = 20


class CalibrationSqlKeywords(QueryKeywords, total=False):
    label: Required[str]
    """The column that says what really happened: 0/1, booleans or the class labels."""
    bins: int
    """The number of bins of near-equal count. Default: 20."""


class CalibrateKeywords(CalibrationSqlKeywords, ExportKeywords, total=False):
    data: Required[Data]
    """The raw rows to score: CSV, Parquet, a folder of Parquet files, or in Python a data frame."""
    top: int | None
    """Also count the positives among so many highest scores."""
