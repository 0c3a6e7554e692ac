"""The rows that calibration and drift sum up, in the engine that is to score them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xgb2sql.engines.engine import Engine, Row
from xgb2sql.options import Data
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part, part_of
from xgb2sql.sql.query.scoring import Scoring
from xgb2sql.sql.syntax.query import Query


@dataclass(frozen=True)
class Table:
    engine: Engine
    job: Job  # in the dialect of that engine
    relation: str  # SQL to follow FROM

    def summed_up(self, query: Callable[[Part], tuple[Scoring, Query]]) -> list[Row]:
        """`query` gives the scoring of the model, and the whole query around it."""
        _, whole = query(part_of(self.job, range(len(self.job.scorer.model.trees))))
        return self.engine.rows(str(whole))


@contextmanager
def loaded(job: Job, data: Data, labels: Sequence[str] = ()) -> Iterator[Table]:
    """A file or a data frame, in a temporary DuckDB, which spills to disk beyond memory."""
    from xgb2sql.data.rows import load, name_of
    from xgb2sql.engines import duck
    from xgb2sql.engines.read_back import for_duckdb

    with duck.connect(name_of(data)) as connection:
        load(connection, data, job, labels=labels)
        yield Table(duck.DuckDB(connection), for_duckdb(job), duck.TABLE)
