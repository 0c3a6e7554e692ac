"""Rows to check, on the engine that is to score them: a scratch DuckDB, or the user's Postgres."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import duckdb
import numpy as np

from xgb2sql.engines import duck
from xgb2sql.engines.duck import KEY, TABLE
from xgb2sql.engines.read_back import read_back
from xgb2sql.ir.columns import Value
from xgb2sql.sql.job import Job
from xgb2sql.sql.query.source import probe_names
from xgb2sql.sql.syntax.dialect import load_dialect
from xgb2sql.verification.probes import Probes
from xgb2sql.verification.values import column_type, literal

if TYPE_CHECKING:
    import psycopg

CELLS_PER_BATCH = 2_000_000
MAX_BATCH = 50_000
ROWS_PER_QUERY = 250_000  # enough to outweigh the planning, and few enough to show progress
QUERIES_ON_A_SERVER = 10


def batch_size(job: Job) -> int:
    width = len(job.scorer.model.features) + 3 * job.scorer.model.outputs
    return max(1, min(MAX_BATCH, CELLS_PER_BATCH // width))


class Chunk(NamedTuple):
    """A query for some rows, each with a KEY. Generated ones come with their values."""

    sql: str
    values: Mapping[int, list[Value]] | None = None


class Engine(Protocol):
    @property
    def description(self) -> str: ...

    @property
    def stands_in(self) -> bool:
        """True if it is not the engine that the SQL is for."""

    def translated(self, sql: str) -> str: ...

    def holding(self, probes: Probes) -> Iterable[Chunk]: ...

    def batches(self, sql: str) -> Iterator[list[tuple[Any, ...]]]: ...


@dataclass(frozen=True)
class DuckDB:
    job: Job
    connection: duck.Connection

    @property
    def stands_in(self) -> bool:
        return self.job.dialect.sqlglot != "duckdb"

    @property
    def description(self) -> str:
        return "read back through sqlglot and run " * self.stands_in + (
            f"in DuckDB {duckdb.__version__}"
        )

    def translated(self, sql: str) -> str:
        return read_back(sql, self.job.dialect)

    def holding(self, probes: Probes) -> Iterable[Chunk]:
        # Positions go in by way of numpy; values would not, since it has one NaN for NULL too.
        own, columns = load_dialect("duckdb", "always"), [KEY]
        for index, name in probe_names(self.job).items():
            column = self.job.scorer.columns[index]
            listed = ", ".join(literal(column, value, own) for value in probes.candidates[index])
            columns.append(f"[{listed}][p{index} + 1] AS {own.identifier(name)}")
        query = f"SELECT {', '.join(columns)} FROM positions"
        for rows, positions in probes.positions(min(ROWS_PER_QUERY, 10 * batch_size(self.job))):
            arrays = {f"p{index}": column for index, column in positions.items()}
            self.connection.register("positions", {KEY: np.arange(rows), **arrays})
            self.connection.execute(f"CREATE OR REPLACE TABLE {TABLE} AS {query}")
            yield Chunk(f"FROM {TABLE}", probes.values(positions))

    def loaded(self, count: int) -> Iterable[Chunk]:
        for start in range(0, count, ROWS_PER_QUERY):
            yield Chunk(
                f"FROM {TABLE} WHERE {KEY} BETWEEN {start + 1} AND {start + ROWS_PER_QUERY}"
            )

    def batches(self, sql: str) -> Iterator[list[tuple[Any, ...]]]:
        self.connection.execute(sql)
        while batch := self.connection.fetchmany(batch_size(self.job)):
            yield batch


@dataclass(frozen=True)
class Postgres:
    job: Job
    connection: "psycopg.Connection[Any]"
    stands_in: bool = False

    @property
    def description(self) -> str:
        version = (self.connection.info.parameter_status("server_version") or "").split(" ")[0]
        return f"on your Postgres {version} server, read-only"

    def translated(self, sql: str) -> str:
        return sql

    def holding(self, probes: Probes) -> Iterable[Chunk]:
        from psycopg.sql import Literal

        dialect, names = self.job.dialect, probe_names(self.job)
        size = min(batch_size(self.job), -(-len(probes.rows) // QUERIES_ON_A_SERVER))
        lookups = [KEY]
        for index, name in names.items():
            texts = [None if value is None else str(value) for value in probes.candidates[index]]
            kind = column_type(self.job.scorer.columns[index]) + "[]"
            array = dialect.cast(Literal(texts).as_string(self.connection), kind)
            lookups.append(f"({array})[p{index} + 1] AS {dialect.identifier(name)}")
        for rows, positions in probes.positions(size):
            columns = [f"GENERATE_SERIES(1, {rows}) AS {KEY}"] + [
                f"UNNEST('{{{','.join(map(str, own.tolist()))}}}'::INT[]) AS p{index}"
                for index, own in positions.items()
            ]
            sql = f"SELECT {', '.join(lookups)} FROM (SELECT {', '.join(columns)}) AS positions"
            yield Chunk(sql, probes.values(positions))

    def batches(self, sql: str) -> Iterator[list[tuple[Any, ...]]]:
        with self.connection.cursor("xgb2sql", binary=True) as cursor:
            cursor.execute(sql.encode())
            while batch := cursor.fetchmany(min(batch_size(self.job), 2_000)):
                yield batch
