"""The options of drift."""

from typing import Required

from xgb2sql.options import Data, QueryKeywords
from xgb2sql.reports.exports import ExportKeywords

DEFAULT_BINS = 10


class DriftSqlKeywords(QueryKeywords, total=False):
    reference: Required[Data]
    """Rows like those of training: CSV, Parquet, a folder of Parquet files, or a data frame."""
    bins: int
    """The number of bins of near-equal count. Default: 10."""


class DriftKeywords(DriftSqlKeywords, ExportKeywords, total=False):
    data: Required[Data]
    """The raw rows to compare with the reference, in any of the same forms."""
    max_psi: float | None
    """The population stability index above which a column has drifted, such as 0.25."""
