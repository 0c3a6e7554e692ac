"""Whether today's rows and scores are still distributed like those of training."""

from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from xgb2sql.build.scorer import Compiled
from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.options import Data, FilePath, SqlOptions
from xgb2sql.reports.drift.keywords import DEFAULT_BINS
from xgb2sql.reports.drift.plot import draw
from xgb2sql.reports.drift.query import (
    counts_query,
    drift_query,
    scoring_with_inputs,
    slots_query,
    values_query,
    watched,
)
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


def compare(
    compiled: Compiled,
    *,
    reference: Data,
    data: Data,
    bins: int = DEFAULT_BINS,
    max_psi: float | None = None,
    csv: FilePath | None = None,
    plot: FilePath | None = None,
    **options: Any,
) -> Drift:
    from xgb2sql.reports.drift.measure import measure_drift

    require_limit(max_psi)
    exports = Exports(csv, plot, reference, data, *compiled.files)
    job = Job(compiled.scorer, SqlOptions(**options))
    result = measure_drift(scores_only(job), reference_for(job, reference, bins), data, max_psi)
    exports.write(result.to_csv(), partial(draw, result))
    return result


def drift_sql(
    compiled: Compiled, *, reference: Data, bins: int = DEFAULT_BINS, **options: Any
) -> str:
    job = scores_only(Job(compiled.scorer, SqlOptions(**options)))
    known, dialect = reference_for(job, reference, bins), job.dialect

    def query(part: Part) -> tuple[Scoring, Query]:
        scores = scoring_with_inputs(job, part)
        slots = slots_query(job, known.bins, "xgb_values", dialect)
        values = values_query(scores, table_name(job).sql())
        return scores, drift_query(counts_query(values.then("xgb_values", slots)), known, dialect)

    remark = f"Drift of each input column and of the score from {known.rows:,} reference rows."
    return summary_sql(job, query, remark)


def reference_for(job: Job, source: Data, bins: int = DEFAULT_BINS) -> Reference:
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
