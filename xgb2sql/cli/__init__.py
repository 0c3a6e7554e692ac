"""The commands. Each is a thin layer over a public function."""

from pathlib import Path
from typing import Any

import click

import xgb2sql
from xgb2sql.cli import flags
from xgb2sql.cli.flags import flag, given, section, switch
from xgb2sql.cli.shell import CHECK_FAILED, Group, emit, progress_bar
from xgb2sql.files import refuse_overwriting
from xgb2sql.output import write_statements


@click.group(
    cls=Group,
    subcommand_metavar="[COMMAND] MODEL [OPTIONS]",
    options_metavar="",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="xgb2sql-compiler", message="xgb2sql %(version)s")
def main() -> None:
    """Compile an XGBoost model to SQL that gives xgboost's answer on every row.

    \b
      xgb2sql model.json --dialect postgres --table customers --keep id
      xgb2sql verify model.json --dialect postgres

    Without a command, MODEL is compiled: see xgb2sql compile --help. The exit status is 1 when a
    check fails, and 2 for bad input.
    """


@main.command("compile")
@flags.scoring
@flags.statement
@section("Output", flags.output, switch("--verify", "Verify first, and emit nothing on failure."))
@flags.about_the_model
def compile_(model: str, output: str | None, **options: Any) -> None:
    """Print the SQL that scores a table.

    MODEL is a file from save_model, as JSON or UBJSON, or one from dump_model.
    """
    if output is None:
        emit(xgb2sql.to_sql(model, **given(options)))
    else:
        xgb2sql.write_sql(model, output, **given(options))


@main.command()
@section(
    "Checking",
    flags.data,
    flag("--expected=COLUMN", "Compare with your own predictions; once per output.", multiple=True),
    flag("--connection=URL", "Run on this Postgres server, read-only, on --table if given."),
    flag("--sample=N", "How many rows of --table to check there. Default: 10000.", type=int),
    switch("--emit-sql", "Print a query that checks the model in your own warehouse."),
    flags.output,
    flags.as_json,
)
@flags.scoring
@flags.statement
@flags.about_the_model
def verify(model: str, emit_sql: bool, output: str | None, as_json: bool, **options: Any) -> int:
    """Run the SQL and compare it with xgboost.

    By default this runs in DuckDB, on generated rows that reach every leaf and sit on and beside
    the thresholds.
    """
    options = given(options)
    if emit_sql:
        if as_json or options.keys() & {"data", "expected", "connection", "sample"}:
            raise xgb2sql.Xgb2SqlError(
                "--emit-sql prints a query that holds its own rows. Leave out --data, --expected, "
                "--connection, --sample and --json."
            )
        if output is None:
            emit("\n".join(xgb2sql.verification_sql(model, **options)))
        else:
            refuse_overwriting(Path(output), model, options.get("categories"))
            write_statements(xgb2sql.verification_sql(model, **options), output)
        return 0
    if output is not None:
        raise xgb2sql.Xgb2SqlError("-o goes with --emit-sql. To keep a report, redirect it with >.")
    with progress_bar() as progress:
        report = xgb2sql.verify(model, progress=progress, **options)
    emit(report.to_json() if as_json else report)
    return 0 if report.ok else CHECK_FAILED


@main.command()
@section("Output", flags.as_json)
@flags.scoring
@flags.about_the_model
def inspect(model: str, as_json: bool, **options: Any) -> None:
    """Show what the model is, what it needs, and where it fits."""
    summary = xgb2sql.inspect(model, **given(options))
    emit(summary.to_json() if as_json else summary)
