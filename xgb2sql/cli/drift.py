"""xgb2sql drift."""

from typing import Any

import click

import xgb2sql
from xgb2sql.cli import flags
from xgb2sql.cli.flags import flag, given, section
from xgb2sql.cli.shell import CHECK_FAILED, Command, emit
from xgb2sql.cli.summaries import emit_query, exports, require_rows
from xgb2sql.reports.drift.keywords import DriftKeywords


@click.command(cls=Command)
@section(
    "Drift",
    DriftKeywords,
    flag("--reference=FILE", required=True),
    flags.data,
    flag("--bins=N", type=int),
    flag("--max-psi=X", type=float),
    flags.as_json,
    *exports,
)
@flags.scoring
@flags.about_the_model
def drift(model: str, emit_sql: bool, as_json: bool, output: str | None, **options: Any) -> int:
    """Compare today's inputs and scores with those of training.

    The exit status is 1 if a column is past --max-psi.
    """
    options = given(options)
    if emit_sql:
        others = options | {"json": as_json, "max-psi": "max_psi" in options}
        flags.refuse_beside_emit_sql(others, "data", "max-psi", "csv", "json", "plot")
        emit_query(xgb2sql.drift_sql, model, options, output)
        return 0
    require_rows(options, output)
    result = xgb2sql.measure_drift(model, **options)
    emit(result.to_json() if as_json else result)
    return 0 if result.ok else CHECK_FAILED
