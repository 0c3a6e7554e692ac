"""xgb2sql calibration."""

from typing import Any

import click

import xgb2sql
from xgb2sql.cli import flags
from xgb2sql.cli.flags import flag, given, refuse_beside_emit_sql, section
from xgb2sql.cli.shell import Command, emit
from xgb2sql.cli.summaries import emit_query, exports, require_rows
from xgb2sql.reports.calibration.keywords import CalibrateKeywords


@click.command(cls=Command)
@section(
    "Calibration",
    CalibrateKeywords,
    flags.data,
    flag("--label=COLUMN", required=True),
    flag("--bins=N", type=int),
    flag("--top=N", type=int),
    *exports,
)
@flags.scoring
@flags.about_the_model
def calibration(model: str, emit_sql: bool, output: str | None, **options: Any) -> None:
    """Compare predicted with actual rates, by bin."""
    options = given(options)
    if emit_sql:
        refuse_beside_emit_sql(options, "data", "top", "csv", "plot")
        emit_query(xgb2sql.calibration_sql, model, options, output)
    else:
        require_rows(options, output)
        emit(xgb2sql.calibrate(model, **options))
