"""Compile an XGBoost model to SQL that gives your Python's answer on every row.

The names listed here are the public API. Every submodule is private.
"""

from xgb2sql.api import (
    calibrate,
    calibration_sql,
    compile,
    drift_sql,
    inspect,
    measure_drift,
    to_sql,
    to_statements,
    verification_sql,
    verify,
    write_dbt,
    write_sql,
)
from xgb2sql.common.errors import Note, Xgb2SqlError
from xgb2sql.dbt.project import DbtChanges
from xgb2sql.predictor import Predictor
from xgb2sql.reports.calibration.result import Bin, Calibration, Curve, Metrics, Top
from xgb2sql.reports.comparison.result import Comparison
from xgb2sql.reports.drift.result import BinShares, ColumnDrift, Drift
from xgb2sql.reports.page.document import Page
from xgb2sql.reports.summary import Column, Size, Summary
from xgb2sql.review import compare, report
from xgb2sql.verification.report import Difference, Report, VerificationError

__all__ = [
    "Bin",
    "BinShares",
    "Calibration",
    "Column",
    "ColumnDrift",
    "Comparison",
    "Curve",
    "DbtChanges",
    "Difference",
    "Drift",
    "Metrics",
    "Note",
    "Page",
    "Predictor",
    "Report",
    "Size",
    "Summary",
    "Top",
    "VerificationError",
    "Xgb2SqlError",
    "calibrate",
    "calibration_sql",
    "compare",
    "compile",
    "drift_sql",
    "inspect",
    "measure_drift",
    "report",
    "to_sql",
    "to_statements",
    "verification_sql",
    "verify",
    "write_dbt",
    "write_sql",
]
