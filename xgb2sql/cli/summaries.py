"""What calibration and drift share: a table from --data, or with --emit-sql its query."""

from collections.abc import Callable
from typing import Any

from xgb2sql.cli.flags import flag, switch
from xgb2sql.cli.shell import emit
from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.sql.publish.script import write_statements

exports = (
    flag("--csv=FILE"),
    flag("--plot=FILE"),
    switch("--emit-sql", "Print a query that makes the table from --table in your warehouse."),
    flag("-o --output=PATH", "Write that query to a file."),
)


def emit_query(
    query: Callable[..., str], model: str, options: dict[str, Any], output: str | None
) -> None:
    if output is None:
        emit(query(model, **options))
    else:
        inputs = model, options.get("categories"), options.get("reference")
        write_statements([query(model, **options)], output, *inputs)


def require_rows(options: dict[str, Any], output: str | None) -> None:
    if "data" not in options:
        raise Xgb2SqlError("There are no rows to score. Pass --data FILE, or --emit-sql.")
    if output is not None:
        raise Xgb2SqlError("-o goes with --emit-sql. To keep the table, use --csv.")
