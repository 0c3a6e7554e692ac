"""The commands. Each passes its flags to a public function, and prints the result."""

from collections.abc import Callable
from typing import Any

import xgb2sql
from xgb2sql.cli.flags import command
from xgb2sql.cli.shell import CHECK_FAILED, Flag, emit, progress_bar
from xgb2sql.common.errors import Xgb2SqlError, flag_of
from xgb2sql.dbt.target import drift_name, part_name, terms_name
from xgb2sql.options.dbt import MODEL
from xgb2sql.options.declaration import taken_by
from xgb2sql.options.reports import OUTPUT
from xgb2sql.sql.publish.script import write_statements

JSON = Flag(["--json"], OUTPUT, is_flag=True, help="Print JSON, for scripts.")


def _output(text: str) -> Flag:
    return Flag(["-o", "--output"], OUTPUT, metavar="PATH", help=text)


def _emit_sql(purpose: str) -> tuple[Flag, Flag]:
    text = f"Print a query that {purpose} in your own warehouse."
    switch = Flag(["--emit-sql"], OUTPUT, is_flag=True, help=text)
    return switch, _output("Write that query to a file.")


@command(
    "compile", xgb2sql.to_sql, _output("Write to a file, or to DIR/ with one file per statement.")
)
def compile_(model: str, output: str | None = None, **options: Any) -> None:
    """Print the SQL that scores a table.

    MODEL is a file from XGBoost or LightGBM, or from a Predictor's save.
    """
    if "data" in options:  # a model file's types are settled, so rows can only be for checking
        options["verify"] = True
    if output is None:
        emit(xgb2sql.to_sql(model, **options))
    else:
        xgb2sql.write_sql(model, output, **options)


@command("verify", xgb2sql.verify, JSON, *_emit_sql("checks the model"))
def verify(model: str, **options: Any) -> int:
    """Run the SQL and compare it with the model's own library.

    By default it uses generated rows that reach every leaf and sit on and beside the thresholds.
    Without --connection, SQLite's SQL runs in SQLite, and any other in DuckDB.
    """

    def with_progress(model: str, **options: Any) -> xgb2sql.Report:
        with progress_bar() as progress:
            return xgb2sql.verify(model, progress=progress, **options)

    return _result_or_query(with_progress, xgb2sql.verification_sql, model, options)


@command("inspect", xgb2sql.inspect, JSON)
def inspect(model: str, json: bool = False, **options: Any) -> None:
    """Show what the model is, what it needs, and where it fits."""
    summary = xgb2sql.inspect(model, **options)
    emit(summary.to_json() if json else summary)


PROMOTED = Flag(
    ["--model", "promoted"],
    MODEL,
    metavar="FILE",
    help="Put this model in the place of the one recorded as --name, and keep its options.",
)


@command("dbt", xgb2sql.write_dbt, PROMOTED, needs_model=False)
def dbt(model: str | None = None, promoted: str | None = None, **options: Any) -> int:
    """Add the model to a dbt project, with docs and tests.

    Its options are recorded in xgb2sql.yml. Without MODEL, regenerate every model listed there.
    """
    if promoted is not None:
        if model is not None or options.keys() & {"ref", "source"}:
            raise Xgb2SqlError(
                "--model replaces a model that xgb2sql.yml records, and keeps what it scores. "
                "Leave out MODEL, --ref and --source."
            )
        model = promoted
    changes, check = xgb2sql.write_dbt(model, **options), options.get("check")
    for path in changes.written:
        emit(f"{'out of date' if check else 'wrote'}  {path}")
    for path in changes.removed:
        emit(f"{'not needed ' if check else 'removed'}  {path}")
    if not changes:
        emit("All files are up to date.")
    elif not check:
        stems = {path.stem for path in (*changes.written, *changes.unchanged)}
        emit(f"Next: dbt build{_selection(options.get('name'), stems)}")
    return CHECK_FAILED if check and changes else 0


def _selection(name: str | None, models: set[str]) -> str:
    if name is None:
        return ""
    drift = f" {drift_name(name)}" if drift_name(name) in models else ""
    parents = "+" if models & {part_name(name, 1), terms_name(name, 1)} else ""
    return f" --select {parents}{name}{drift}"


@command("calibration", xgb2sql.calibrate, JSON, *_emit_sql("makes the table from --table"))
def calibration(model: str, **options: Any) -> int:
    """Compare predicted with actual rates, by bin.

    The exit status is 1 if the AUC is below --min-auc.
    """
    _require_rows(options)
    return _result_or_query(xgb2sql.calibrate, xgb2sql.calibration_sql, model, options)


@command("drift", xgb2sql.measure_drift, JSON, *_emit_sql("makes the table from --table"))
def drift(model: str, **options: Any) -> int:
    """Compare today's inputs and scores with those of training.

    The exit status is 1 if a column is past --max-psi.
    """
    _require_rows(options)
    return _result_or_query(xgb2sql.measure_drift, xgb2sql.drift_sql, model, options)


@command("compare", xgb2sql.compare, JSON, models=("old", "new"))
def compare(old: str, new: str, json: bool = False, **options: Any) -> int:
    """Show what a new model would change, and whether it is better.

    Options that describe a model apply to both. The exit status is 1 if the AUC falls by more than
    --max-auc-drop, or if with that flag any row loses its score.
    """
    comparison = xgb2sql.compare(old, new, **options)
    emit(comparison.to_json() if json else comparison)
    return 0 if comparison else CHECK_FAILED


@command(
    "report",
    xgb2sql.report,
    _output("The HTML file to write."),
    without=("table", "keep", "margin"),
)
def report(model: str, output: str | None = None, **options: Any) -> int:
    """Write one HTML page for a model's reviewer.

    It holds none of the rows. The exit status is 1 if the verification in it failed.
    """
    if output is None:
        raise Xgb2SqlError("The report needs a file. Pass -o FILE.html.")
    return 0 if xgb2sql.report(model, output, **options) else CHECK_FAILED


def _require_rows(options: dict[str, Any]) -> None:
    if not options.keys() & {"data", "connection", "emit_sql"}:
        raise Xgb2SqlError(
            "There are no rows to score. Pass --data FILE, or --emit-sql, or --connection URL."
        )


def _result_or_query(
    measure: Callable[..., Any], query: Callable[..., Any], model: str, options: dict[str, Any]
) -> int:
    """Print a result, or with --emit-sql the query that finds it in a warehouse."""
    output = options.pop("output", None)
    if not options.pop("emit_sql", False):
        if output is not None:
            raise Xgb2SqlError("-o goes with --emit-sql. To keep the result, redirect it with >.")
        as_json = options.pop("json", False)
        result = measure(model, **options)
        emit(result.to_json() if as_json else result)
        return 0 if getattr(result, "ok", True) else CHECK_FAILED

    # Python passes `data` for the types of a live model's columns, which a file has settled.
    if unused := [name for name in options if name == "data" or name not in taken_by(query)]:
        flags = ", ".join(map(flag_of, unused))
        raise Xgb2SqlError(f"--emit-sql only prints a query. Leave out {flags}.")
    sql = query(model, **options)
    queries = [sql] if isinstance(sql, str) else sql
    if output is None:
        emit("\n".join(queries))
    else:
        inputs = map(options.get, ("categories", "reason_labels", "reference"))
        write_statements(queries, output, model, *inputs)
    return 0
