"""Each row's outputs, stored in our own DuckDB, for whatever needs more than one pass over them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xgb2sql.common.display import pandas
from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.engines.duck import DUCKDB, KEY, DuckDBEngine
from xgb2sql.ir.scorer import Scorer
from xgb2sql.options import Data
from xgb2sql.reports.calibration.measure import curves_of, read_labels
from xgb2sql.reports.calibration.query import (
    TRUTH,
    measures_query,
    require_probabilities,
)
from xgb2sql.reports.calibration.result import Curve
from xgb2sql.reports.tables import SourceTable, loaded
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import part_of
from xgb2sql.sql.query.scoring import scoring
from xgb2sql.sql.query.source import Source, column_values
from xgb2sql.sql.syntax.query import Query, select

NO_TRUTH = "CAST(NULL AS INTEGER)"


def predictions(job: Job, data: Data) -> Any:
    """The job's outputs as a pandas DataFrame, with the index of `data` if that has one."""
    pandas()
    with loaded(job, data) as table:
        assert isinstance(table.engine, DuckDBEngine)
        scores = scored(table.job, Source(table.relation, column_values(table.job), (KEY,)))
        query = f"SELECT * EXCLUDE ({KEY}) FROM ({scores}) ORDER BY {KEY}"
        frame = table.engine.connection.execute(query).df()
    return frame.set_axis(data.index) if hasattr(data, "iloc") else frame


def scored(job: Job, source: Source) -> Query:
    return scoring(job, part_of(job, range(len(job.scorer.model.trees))), source).query


def store_scores(table: SourceTable, job: Job, name: str, truth: str) -> None:
    """Make a table with each row's KEY, its TRUTH, and the outputs of a job for DuckDB."""
    scores = scored(job, Source("xgb_labelled", column_values(job), (KEY, TRUTH)))
    rows = select(["*", f"{truth} AS {TRUTH}"], table.relation)
    table.engine.rows(f"CREATE TABLE {name} AS {rows.then('xgb_labelled', scores)}")


def truth_of(table: SourceTable) -> str:
    """SQL for what really happened: the position of a row's class, or a regression's target."""
    scorer = table.job.scorer
    if table.label is None:
        return NO_TRUTH
    if not is_regression(scorer):
        require_probabilities(scorer)
        return read_labels(table)[0]
    text = f"NULLIF(TRIM(CAST({DUCKDB.identifier(table.label)} AS TEXT)), '')"
    number = f"NULLIF(TRY_CAST({DUCKDB.identifier(table.label)} AS DOUBLE), 'NaN')"
    [(odd, known)] = table.engine.rows(
        f"SELECT MIN({text}) FILTER ({number} IS NULL AND LOWER({text}) <> 'nan'), "
        f"COUNT({number}) FROM {table.relation}"
    )
    if odd is not None or not known:
        found = "is empty in every row" if odd is None else f"holds {odd[:60]!r}"
        raise Xgb2SqlError(
            f"{table.label_option} {found}, and the model predicts a number. Name the column of "
            "its true values."
        )
    return number


def is_regression(scorer: Scorer) -> bool:
    return scorer.scores == 1 and not scorer.classes and not scorer.gives_probabilities


def stored_curves(table: SourceTable, scores: Query, bins: int) -> Sequence[Curve]:
    """The calibration of stored scores, which have a TRUTH and the names of the job's outputs."""
    job = replace(table.job, scorer=replace(table.job.scorer, shifts=None))  # only as delivered
    return curves_of(
        job.scorer, table.engine.rows(str(measures_query(job, scores, bins, 0, False)))
    )


def errors(table: SourceTable, prediction: str, relation: str) -> dict[str, float | None]:
    """Of a regression, over the rows that have a TRUTH."""
    error = f"({prediction} - {TRUTH})"
    sums = {
        "mean_error": f"AVG({error})",
        "mean_absolute_error": f"AVG(ABS({error}))",
        "root_mean_squared_error": f"SQRT(AVG({error} * {error}))",
    }
    [found] = table.engine.rows(f"SELECT {', '.join(sums.values())} FROM {relation}")
    return dict(zip(sums, found, strict=True))
