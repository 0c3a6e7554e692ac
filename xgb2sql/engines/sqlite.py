"""Python's own SQLite, in memory."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.engines.engine import Engine, Row
from xgb2sql.sql.syntax.dialect import load_dialect


@dataclass
class SQLiteEngine(Engine):
    connection: sqlite3.Connection
    description: str = f"in SQLite {sqlite3.sqlite_version}"

    def batches(self, sql: str, size: int) -> Iterator[Sequence[Row]]:
        cursor = self.connection.execute(sql)
        while batch := cursor.fetchmany(size):
            yield batch

    def load(self, table: str, names: Sequence[str], rows: Iterable[Row]) -> None:
        """Create or replace a table. Its columns have no types, so each value keeps its own."""
        columns = ", ".join(map(load_dialect("sqlite", "always").identifier, names))
        self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        self.connection.execute(f"CREATE TABLE {table} ({columns})")
        insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(names))})"
        self.connection.executemany(insert, (list(map(_storable, row)) for row in rows))


@contextmanager
def connect() -> Iterator[SQLiteEngine]:
    try:
        with closing(sqlite3.connect(":memory:")) as connection:
            yield SQLiteEngine(connection)
    except (sqlite3.Error, OverflowError) as error:
        raise Xgb2SqlError(
            f"SQLite {sqlite3.sqlite_version} could not run the SQL: {error}. It takes 3.38 or "
            f"later, with the math functions. Check the columns' types, and any {flag('columns')}."
        ) from None


def _storable(value: object) -> object:
    if isinstance(value, Decimal):
        return float(value)
    return value if isinstance(value, int | float | str | bytes | None) else str(value)
