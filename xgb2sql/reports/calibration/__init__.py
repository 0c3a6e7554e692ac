"""Predicted against actual rates: whether the probabilities can be trusted."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.options import require_positive
from xgb2sql.options.reports import CalibrationOptions, CalibrationSqlOptions
from xgb2sql.reports.calibration.measure import measure
from xgb2sql.reports.calibration.plot import MAX_PANELS, draw
from xgb2sql.reports.calibration.query import (
    bins_query,
    class_position,
    labelled_scores,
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


def calibrate(job: Job, options: CalibrationOptions, inputs: Sequence[Path]) -> Calibration:
    """`inputs` are the files that the model came from, which no export may overwrite."""
    require_positive(top=options.top)
    require_share(min_auc=options.min_auc)
    exports = Exports(options.csv, options.plot, options.data, *inputs)
    job = _checked(job, options.bins)
    if options.plot and job.scorer.scores > MAX_PANELS:
        raise Xgb2SqlError(
            f"{flag('plot')} draws at most {MAX_PANELS} classes. Use {flag('csv')} for more."
        )
    result = measure(job, options)
    exports.write(result.to_csv(), partial(draw, result))
    return result


def sql(job: Job, options: CalibrationSqlOptions) -> str:
    job, label, by = _checked(job, options.bins), options.label, options.by

    def query(part: Part) -> tuple[Scoring, Query]:
        classes, dialect = job.scorer.classes or (0, 1), job.dialect
        truth = class_position(classes, label, refusal(label, dialect), dialect)
        scores, scored = labelled_scores(job, part, table_name(job).sql(), truth, by)
        outcomes = outcomes_query(job, scored, by is not None)
        return scores, bins_query(job, outcomes, options.bins, by is not None)

    remark = "Predicted against actual rate, by bin. Rows without a label or a score are left out."
    return summary_sql(job, query, remark)


def require_share(**shares: float | None) -> None:
    for keyword, share in shares.items():
        if share is not None and not 0 <= share <= 1:
            raise Xgb2SqlError(f"{flag(keyword)} is {share:g}. Give a number from 0 to 1.")


def require_bins(bins: int) -> None:
    if not 1 <= bins <= MAX_BINS:
        raise Xgb2SqlError(f"{flag('bins')} is {bins}. Give a number from 1 to {MAX_BINS:,}.")


def _checked(job: Job, bins: int) -> Job:
    require_bins(bins)
    require_probabilities(job.scorer)
    return scores_only(job)
