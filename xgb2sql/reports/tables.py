"""The rows that a report sums up, in the engine that is to score them."""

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

GIVEN_LABELS, GIVEN_SEGMENTS = "xgb_given_label", "xgb_given_segment"  # where a user gave values


@dataclass(frozen=True)
class SourceTable:
    engine: Engine
    job: Job  # in the dialect of that engine
    relation: str  # SQL to follow FROM
    is_ours: bool = False  # it is in our own DuckDB, where no limit on a query's size applies
    label: str | None = None  # the column of outcomes
    by: str | None = None  # the column of segments

    @property
    def label_option(self) -> str:
        """For a message on the outcomes."""
        return flag("label") + f" {self.label}" * (self.label != GIVEN_LABELS)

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
    job: Job, data: Data, connection: Any, label: Any = None, by: Any = None
) -> Iterator[SourceTable]:
    """The rows of `data`, or the job's source table in the user's database."""
    if (data is None) == (connection is None):
        raise Xgb2SqlError(f"Give the rows with either {flag('data')} or {flag('connection')}.")
    if data is not None:
        with loaded(job, data, label, by) as table:
            yield table
    elif not isinstance(label, str | None) or not isinstance(by, str | None):
        raise Xgb2SqlError(
            f"With {flag('connection')}, {flag('label')} and {flag('by')} name columns of the "
            "table. Give a name in place of the values."
        )
    else:
        with connect(connection, job.dialect) as engine:
            yield SourceTable(engine, job, table_name(job).sql(), label=label, by=by)


@contextmanager
def loaded(
    job: Job, data: Data, label: Any = None, by: Any = None, others: Sequence[Job] = ()
) -> Iterator[SourceTable]:
    """A file or a data frame, in a temporary DuckDB, which spills to disk beyond memory.

    `label` and `by` each name a column, or hold its values. `others` will read the rows too.
    """
    from xgb2sql.data import attached, rows
    from xgb2sql.engines import duck
    from xgb2sql.engines.read_back import for_duckdb

    with duck.connect(rows.name_of(data)) as connection:
        labels, groups = ([x] if isinstance(x, str) else [] for x in (label, by))
        count = rows.load(connection, data, job, labels=labels, groups=groups, others=others)
        if label is not None and not labels:
            attached.add(connection, GIVEN_LABELS, attached.values(label, "label", data, count))
            label = GIVEN_LABELS
        if by is not None and not groups:
            attached.add(connection, GIVEN_SEGMENTS, attached.values(by, "by", data, count))
            by = GIVEN_SEGMENTS
        engine = duck.DuckDBEngine(connection)
        yield SourceTable(engine, for_duckdb(job), duck.TABLE, True, label, by)
