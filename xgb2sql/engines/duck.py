"""A scratch DuckDB, for running our SQL over probe rows or a user's file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.sql.syntax.dialect import load_dialect

TABLE, KEY = "xgb_rows", "xgb_key"
# Their time grows faster than the number of trees, and they find nothing to improve there.
SLOW_OPTIMIZERS = ("projection_placement", "common_subexpressions")
DUCKDB = load_dialect("duckdb", "always")
Connection = duckdb.DuckDBPyConnection


@contextmanager
def connect(data: str | None = None) -> Iterator[Connection]:
    """`data` names the user's rows, if they may be the cause of an error."""
    with tempfile.TemporaryDirectory() as spill:
        try:
            config = {"temp_directory": spill, "autoinstall_known_extensions": "false"}
            with duckdb.connect(config=dict(config)) as connection:
                connection.execute("SET enable_progress_bar = false")
                known = connection.execute("FROM duckdb_optimizers()").fetchall()
                slow = ",".join(name for (name,) in known if name in SLOW_OPTIMIZERS)
                connection.execute(f"SET disabled_optimizers = '{slow}'")
                yield connection
        except duckdb.Error as error:
            cause = " ".join(str(error).split("\n")[0].split())[:300].rstrip(".")
            if data is None:
                raise Xgb2SqlError(f"DuckDB could not run the SQL. {cause}.") from None
            raise Xgb2SqlError(
                f"Cannot score {data}. {cause}. Give Parquet, or CSV with a header. "
                f"{flag('columns')} can convert a column."
            ) from None
