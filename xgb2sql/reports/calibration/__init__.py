"""Predicted against actual rates: whether the probabilities can be trusted."""

from functools import partial
from typing import Any

from xgb2sql.build.scorer import Compiled
from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.options import Data, FilePath, SqlOptions, require_positive
from xgb2sql.reports.calibration.keywords import DEFAULT_BINS
from xgb2sql.reports.calibration.plot import MAX_PANELS, draw
from xgb2sql.reports.calibration.query import (
    bins_query,
    labelled_scoring,
    outcomes_query,
    refusal,
    require_probabilities,
)
from xgb2sql.reports.calibration.result import Calibration
from xgb2sql.reports.exports import Exports
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part
from xgb2sql.sql.publish.summaries import scores_only, summary_sql
from xgb2sql.sql.query.scoring import Scoring
from xgb2sql.sql.query.source import table_name
from xgb2sql.sql.syntax.query import Query

MAX_BINS = 100_000


def calibrate(
    compiled: Compiled,
    *,
    data: Data,
    label: str,
    bins: int = DEFAULT_BINS,
    top: int | None = None,
    csv: FilePath | None = None,
    plot: FilePath | None = None,
    **options: Any,
) -> Calibration:
    from xgb2sql.reports.calibration.measure import measure

    require_positive(top=top)
    exports = Exports(csv, plot, data, *compiled.files)
    job = _job(compiled, bins, SqlOptions(**options))
    if plot and job.scorer.scores > MAX_PANELS:
        raise Xgb2SqlError(
            f"{flag('plot')} draws at most {MAX_PANELS} classes. Use {flag('csv')} for more."
        )
    result = measure(job, data, label, bins, top)
    exports.write(result.to_csv(), partial(draw, result))
    return result


def sql(compiled: Compiled, *, label: str, bins: int = DEFAULT_BINS, **options: Any) -> str:
    job = _job(compiled, bins, SqlOptions(**options))

    def query(part: Part) -> tuple[Scoring, Query]:
        scores = labelled_scoring(job, part)
        outcomes = outcomes_query(scores, table_name(job).sql(), label, refusal(label, job.dialect))
        return scores, bins_query(job, outcomes, bins)

    remark = "Predicted against actual rate, by bin. Rows without a label or a score are left out."
    return summary_sql(job, query, remark)


def _job(compiled: Compiled, bins: int, options: SqlOptions) -> Job:
    if not 1 <= bins <= MAX_BINS:
        raise Xgb2SqlError(f"{flag('bins')} is {bins}. Give a number from 1 to {MAX_BINS:,}.")
    require_probabilities(compiled.scorer)
    return scores_only(Job(compiled.scorer, options))
