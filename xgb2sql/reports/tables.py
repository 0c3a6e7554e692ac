"""The rows that calibration and drift sum up, in the engine that is to score them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.engines.connections import connect
from xgb2sql.engines.engine import Engine, Row
from xgb2sql.options import Data
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part, part_of
from xgb2sql.sql.publish.layout import Written, lay_out
from xgb2sql.sql.query.scoring import Scoring
from xgb2sql.sql.query.source import table_name
from xgb2sql.sql.syntax.query import Query


@dataclass(frozen=True)
class SourceTable:
    engine: Engine
    job: Job  # in the dialect of that engine
    relation: str  # SQL to follow FROM
    is_ours: bool = False  # it is in our own DuckDB, where no limit on a query's size applies

    def summed_up(self, query: Callable[[Part], tuple[Scoring, Query]]) -> list[Row]:
        """`query` gives the scoring of the model, and the whole query around it."""

        def write(part: Part) -> Written:
            scores, whole = query(part)
            return Written(scores, str(whole))

        job = self.job
        if self.is_ours:
            return self.engine.rows(write(part_of(job, range(len(job.scorer.model.trees)))).sql)
        remedy = f"Export a sample and use {flag('data')}, or try {flag('merge_trees', True)}."
        (written,) = lay_out(job, write, may_split=False, remedy=remedy)
        return self.engine.rows(written.sql)


@contextmanager
def located(
    job: Job, data: Data, connection: Any, labels: Sequence[str] = ()
) -> Iterator[SourceTable]:
    """The rows of `data`, or the job's source table in the user's database."""
    if (data is None) == (connection is None):
        raise Xgb2SqlError(f"Give the rows with either {flag('data')} or {flag('connection')}.")
    if data is not None:
        with loaded(job, data, labels) as table:
            yield table
    else:
        with connect(connection, job.dialect) as engine:
            yield SourceTable(engine, job, table_name(job).sql())


@contextmanager
def loaded(job: Job, data: Data, labels: Sequence[str] = ()) -> Iterator[SourceTable]:
    """A file or a data frame, in a temporary DuckDB, which spills to disk beyond memory."""
    from xgb2sql.data.rows import load, name_of
    from xgb2sql.engines import duck
    from xgb2sql.engines.read_back import for_duckdb

    with duck.connect(name_of(data)) as connection:
        load(connection, data, job, labels=labels)
        yield SourceTable(duck.DuckDBEngine(connection), for_duckdb(job), duck.TABLE, is_ours=True)
