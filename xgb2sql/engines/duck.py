"""A temporary DuckDB, which runs our SQL over generated rows or a user's file."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import duckdb

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.engines.engine import Engine, Row
from xgb2sql.sql.syntax.dialect import load_dialect

TABLE, KEY = "xgb_rows", "xgb_row_number"
# These optimizers take time that grows faster than the number of trees, and improve nothing.
SLOW_OPTIMIZERS = ("projection_placement", "common_subexpressions")
DUCKDB = load_dialect("duckdb", "always")
Connection = duckdb.DuckDBPyConnection


class DuckDBEngine(Engine):
    description = f"in DuckDB {duckdb.__version__}"

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def batches(self, sql: str, size: int) -> Iterator[Sequence[Row]]:
        self.connection.execute(sql)
        while batch := self.connection.fetchmany(size):
            yield batch

    def store(self, table: str, query: object) -> None:
        """Create or replace a table with the rows of a query, which is in DuckDB's own SQL."""
        self.connection.execute(f"CREATE OR REPLACE TABLE {table} AS {query}")

    def translated(self, sql: str) -> str:
        """DuckDB's own SQL for a query in the dialect that this engine runs."""
        return sql

    def translated_tree(self, sql: str) -> str:
        """The same, for the expression of one tree."""
        return sql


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
