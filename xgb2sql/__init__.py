"""Compile an XGBoost model to SQL that gives xgboost's answer on every row.

The names listed here are the public API. Every submodule is private.
"""

from xgb2sql.api import to_sql, to_statements, verification_sql, verify, write_sql
from xgb2sql.calibration import calibrate, calibration_sql
from xgb2sql.calibration.result import Calibration
from xgb2sql.dbt import write_dbt
from xgb2sql.dbt.project import DbtChanges
from xgb2sql.errors import Note, Xgb2SqlError
from xgb2sql.summary import Summary, inspect
from xgb2sql.verification.report import Report, VerificationError

__all__ = [
    "Calibration",
    "DbtChanges",
    "Note",
    "Report",
    "Summary",
    "VerificationError",
    "Xgb2SqlError",
    "calibrate",
    "calibration_sql",
    "inspect",
    "to_sql",
    "to_statements",
    "verification_sql",
    "verify",
    "write_dbt",
    "write_sql",
]
