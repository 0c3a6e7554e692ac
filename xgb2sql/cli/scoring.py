"""xgb2sql compile, verify and inspect."""

from typing import Any

import click

import xgb2sql
from xgb2sql.cli import flags
from xgb2sql.cli.flags import flag, given, refuse_beside_emit_sql, section, switch
from xgb2sql.cli.shell import CHECK_FAILED, Command, emit, progress_bar
from xgb2sql.sql.publish.script import write_statements
from xgb2sql.verification.keywords import VerifyKeywords


@click.command("compile", cls=Command)
@flags.scoring
@flags.explaining
@flags.statement
@section("Output", None, flags.output)
@flags.checking_first
@flags.about_the_model
def compile_(model: str, output: str | None, **options: Any) -> None:
    """Print the SQL that scores a table.

    MODEL is a file from xgboost's save_model or dump_model, or from a Predictor's save.
    """
    options = flags.verifying_data(given(options))
    if output is None:
        emit(xgb2sql.to_sql(model, **options))
    else:
        xgb2sql.write_sql(model, output, **options)


@click.command(cls=Command)
@section(
    "Checking",
    VerifyKeywords,
    flags.data,
    flags.expected,
    flag("--connection=URL"),
    flag("--sample=N", type=int),
    switch("--emit-sql", "Print a query that checks the model in your own warehouse."),
    flags.output,
    flags.as_json,
)
@flags.scoring
@flags.explaining
@flags.statement
@flags.about_the_model
def verify(model: str, emit_sql: bool, output: str | None, as_json: bool, **options: Any) -> int:
    """Run the SQL and compare it with xgboost.

    By default it uses generated rows that reach every leaf and sit on and beside the thresholds.
    SQLite's SQL runs in SQLite, and any other in DuckDB.
    """
    options = given(options)
    if emit_sql:
        others = options | {"json": as_json}
        refuse_beside_emit_sql(others, "data", "expected", "connection", "sample", "json")
        if output is None:
            emit("\n".join(xgb2sql.verification_sql(model, **options)))
        else:
            queries = xgb2sql.verification_sql(model, **options)
            inputs = model, options.get("categories"), options.get("reason_labels")
            write_statements(queries, output, *inputs)
        return 0
    if output is not None:
        raise xgb2sql.Xgb2SqlError("-o goes with --emit-sql. To keep a report, redirect it with >.")
    with progress_bar() as progress:
        report = xgb2sql.verify(model, progress=progress, **options)
    emit(report.to_json() if as_json else report)
    return 0 if report.ok else CHECK_FAILED


@click.command(cls=Command)
@section("Output", None, flags.as_json)
@flags.scoring
@flags.about_the_model
def inspect(model: str, as_json: bool, **options: Any) -> None:
    """Show what the model is, what it needs, and where it fits."""
    summary = xgb2sql.inspect(model, **given(options))
    emit(summary.to_json() if as_json else summary)
