"""Whether today's rows and scores are still distributed like those of training."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.options import Data
from xgb2sql.options.reports import DriftOptions, DriftSqlOptions
from xgb2sql.reports.drift.plot import draw
from xgb2sql.reports.drift.query import drift_query, scored_counts_query, watched
from xgb2sql.reports.drift.reference import Reference, read_reference
from xgb2sql.reports.drift.result import Drift
from xgb2sql.reports.exports import Exports
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part
from xgb2sql.sql.publish.summaries import scores_only, summary_sql
from xgb2sql.sql.query.scoring import Scoring
from xgb2sql.sql.query.source import table_name
from xgb2sql.sql.syntax.query import Query

MAX_BINS = 100


def compare(job: Job, options: DriftOptions, inputs: Sequence[Path]) -> Drift:
    """`inputs` are the files that the model came from, which no export may overwrite."""
    from xgb2sql.reports.drift.measure import measure_drift

    require_limit(options.max_psi)
    exports = Exports(options.csv, options.plot, options.reference, options.data, *inputs)
    reference = reference_for(job, options.reference, options.bins)
    result = measure_drift(scores_only(job), reference, options)
    exports.write(result.to_csv(), partial(draw, result))
    return result


def drift_sql(job: Job, options: DriftSqlOptions) -> str:
    job = scores_only(job)
    known = reference_for(job, options.reference, options.bins)

    def query(part: Part) -> tuple[Scoring, Query]:
        scores, counts = scored_counts_query(job, part, known.bins, table_name(job).sql())
        return scores, drift_query(counts, known, job.dialect)

    remark = f"Drift of each input column and of the score from {known.rows:,} reference rows."
    return summary_sql(job, query, remark)


def reference_for(job: Job, source: Data, bins: int = DriftOptions.bins) -> Reference:
    """From rows, or from the file in which a dbt project keeps their bins."""
    if not 2 <= bins <= MAX_BINS:
        raise Xgb2SqlError(f"{flag('bins')} is {bins}. Give a number from 2 to {MAX_BINS}.")
    if not is_stored(source):
        from xgb2sql.reports.drift.measure import measure_reference

        return measure_reference(scores_only(job), source, bins)
    if not suits(reference := read_reference(Path(source)), job):
        raise Xgb2SqlError(
            f"{source} describes the scores of another model. Give {flag('reference')} the rows "
            "again."
        )
    return reference


def is_stored(source: Data) -> bool:
    return isinstance(source, str | PathLike) and Path(source).suffix == ".json"


def suits(reference: Reference, job: Job) -> bool:
    same_columns = [c.column for c in reference.columns] == [c.name for c in watched(job)]
    return reference.fingerprint == job.fingerprint and same_columns


def require_limit(max_psi: float | None) -> None:
    if max_psi is not None and not 0 <= max_psi < float("inf"):
        raise Xgb2SqlError(
            f"{flag('max_psi')} is {max_psi:g}. Give a number of 0 or more, such as 0.25."
        )
