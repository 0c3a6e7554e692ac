"""Queries that score a table only to sum it up, as calibration and drift do."""

from collections.abc import Callable

from xgb2sql.common.errors import flag, note
from xgb2sql.options import SqlOptions
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part
from xgb2sql.sql.publish.header import header
from xgb2sql.sql.publish.layout import Written, advise_on_size, lay_out
from xgb2sql.sql.query.scoring import Scoring
from xgb2sql.sql.syntax.query import Query

WHERE_IT_RUNS = ("dialect", "table", "quote", "merge_trees", "max_bytes")


def scores_only(job: Job) -> Job:
    """The job without kept columns, margins or explanations, which would only cost time."""
    return Job(job.scorer, SqlOptions(**{key: getattr(job.options, key) for key in WHERE_IT_RUNS}))


def summary_sql(job: Job, query: Callable[[Part], tuple[Scoring, Query]], remark: str) -> str:
    """`query` gives the scoring of a part, and the whole query around it."""
    advice = job.dialect.session_advice

    def write(part: Part) -> Written:
        scores, whole = query(part)
        return Written(scores, f"{header(job, part, remark, *advice)}{whole}\n")

    remedy = f"Export a sample and use {flag('data')}, or try {flag('merge_trees', True)}."
    (written,) = lay_out(job, write, may_split=False, remedy=remedy)
    advise_on_size(job, [written])
    for line in advice:
        note(line)
    return written.sql
