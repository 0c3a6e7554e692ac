"""Python's own SQLite as the engine of a check. DuckDB reads or makes the rows."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.engines.duck import TABLE
from xgb2sql.verification.feeds import Chunk, DuckDB, batch_size
from xgb2sql.verification.probes import Probes


@dataclass(frozen=True)
class SQLite:
    rows: DuckDB
    connection: sqlite3.Connection
    stands_in: bool = False
    description: str = f"in SQLite {sqlite3.sqlite_version}"

    def translated(self, sql: str) -> str:
        return sql

    def holding(self, probes: Probes) -> Iterable[Chunk]:
        return map(self._copied, self.rows.holding(probes))

    def loaded(self, count: int) -> Iterable[Chunk]:
        return map(self._copied, self.rows.loaded(count))

    def batches(self, sql: str) -> Iterator[list[tuple[Any, ...]]]:
        cursor = self.connection.execute(sql)
        while batch := cursor.fetchmany(batch_size(self.rows.job)):
            yield batch

    def _copied(self, chunk: Chunk) -> Chunk:
        """The columns have no type, so each value keeps its own."""
        identifier = self.rows.job.dialect.identifier
        names = [identifier(name, True) for name in self.rows.connection.sql(chunk.sql).columns]
        self.connection.execute(f"DROP TABLE IF EXISTS {TABLE}")
        self.connection.execute(f"CREATE TABLE {TABLE} ({', '.join(names)})")
        insert = f"INSERT INTO {TABLE} VALUES ({', '.join('?' * len(names))})"
        for batch in self.rows.batches(chunk.sql):
            self.connection.executemany(insert, (list(map(_stored, row)) for row in batch))
        return Chunk(f"SELECT * FROM {TABLE}", chunk.values)


@contextmanager
def if_it_is_the_target(rows: DuckDB) -> Iterator[SQLite | DuckDB]:
    if rows.job.dialect.sqlglot != "sqlite":
        yield rows
        return
    try:
        with closing(sqlite3.connect(":memory:")) as connection:
            yield SQLite(rows, connection)
    except (sqlite3.Error, OverflowError) as error:
        raise Xgb2SqlError(
            f"SQLite {sqlite3.sqlite_version} could not run the SQL: {error}. It takes 3.38 or "
            f"later, with the math functions. Check the columns' types, and any {flag('columns')}."
        ) from None


def _stored(value: object) -> object:
    if isinstance(value, Decimal):
        return float(value)
    return value if isinstance(value, int | float | str | bytes | None) else str(value)
