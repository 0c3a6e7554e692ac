"""Run the queries that the user gets over raw rows, and tally the results."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress

from xgb2sql.build.scorer import Compiled
from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.frontends.source import Batch, Oracle
from xgb2sql.options import Data, require_positive
from xgb2sql.options.verification import Progress, Rows
from xgb2sql.sql.job import Job
from xgb2sql.sql.query.scoring import Scoring
from xgb2sql.verification import feeds
from xgb2sql.verification.caveats import RowChecks, explanations, not_covered
from xgb2sql.verification.expected import Expected
from xgb2sql.verification.oracles import oracle_for, probes_for
from xgb2sql.verification.probes import Probes
from xgb2sql.verification.report import Report, VerificationError
from xgb2sql.verification.tally import Tally


def run(
    compiled: Compiled, delivered: Sequence[Scoring], rows: Rows, progress: Progress | None = None
) -> Report:
    """`delivered` has the query of each part."""
    job = delivered[0].job
    own_rows = rows.data is not None or None not in (rows.connection, job.options.table)
    expected = Expected.of(rows.expected, job.scorer)
    _check_usage(job, rows, own_rows, expected)
    oracle = expected or oracle_for(compiled, own_rows, rows.data)
    explainer = _explainer(compiled, job, rows.data)
    merged = [tree for scores in delivered for tree in scores.part.merged_trees]
    probes = probes_for(compiled, job.scorer.model.trees, merged)
    tally, row_checks = Tally(job), RowChecks(job)

    with _feed(delivered, rows, probes, expected) as feed:
        for count, values, results, predicted in feed.batches:
            if own_rows:
                row_checks.add(values)
            batch = Batch(values, count, tally.rows, predicted)
            shares = explainer.contributions(batch) if explainer else None
            tally.add(values, results, oracle.predict(batch), shares)
            if progress:
                progress(tally.rows, feed.size)
    if not tally.rows:
        raise Xgb2SqlError(
            f"{job.options.table} has no rows. Leave out {flag('table')} to generate some."
        )

    # A pipeline vouches for the raw columns, but it gets an expression's result as the SQL does.
    confirmed = set(job.scorer.used if expected or compiled.origin.pipeline else ())
    confirmed -= set(() if expected else job.scorer.expressions)
    problems = list(row_checks.problems(confirmed, feed.emulated or tally.differing > 0))
    if tally.without_score == tally.rows:
        problems.append("No row gets a score, so no score was checked.")
    notes = explanations(compiled, delivered, tally.differing > 0, bool(expected))
    method = f"the {job.dialect.name} SQL, {feed.description}, against {oracle.name}"
    gaps = [] if expected else not_covered(job, own_rows)
    if explainer:
        method += ", and its explanations against pred_contribs"
    elif job.explanation:
        gaps.append("contributions and reasons, for which xgboost itself must load the model.")
    return Report(
        fingerprint=job.fingerprint,
        method=method,
        rows=tally.rows,
        rows_differing=tally.differing,
        ties=tally.ties,
        largest_error=tally.largest_error,
        leaves_reached=len(tally.leaves),
        leaves_reachable=probes.reachable_leaves,
        rows_with_unseen_labels=row_checks.rows_with_unseen_labels,
        unseen_labels=row_checks.unseen_labels,
        worst=tuple(found for _, found in tally.worst),
        notes=tuple(notes),
        rows_without_score=tally.without_score,
        problems=tuple(problems),
        not_covered=tuple(gaps),
    )


def require_verified(compiled: Compiled, delivered: Sequence[Scoring], rows: Rows) -> None:
    """On generated rows, unless only the user's predictions can judge, and on the user's rows."""
    checks = [rows] if rows.data is not None or rows.expected is not None else []
    try:
        oracle_for(compiled)
        checks.insert(0, Rows())
    except Xgb2SqlError:
        if rows.expected is None:
            raise
    reports = []
    for check in checks:
        reports.append(report := run(compiled, delivered, check))
        if not report:
            raise VerificationError(report)
    done = "; and ".join(f"on {report.rows:,} rows: {report.method}" for report in reports)
    note(" ".join([f"Verified {done}.", *(f"Not covered: {x}" for x in reports[-1].not_covered)]))


def _explainer(compiled: Compiled, job: Job, data: Data) -> Oracle | None:
    """The user's own predictions have no contributions, so xgboost is asked wherever it can be."""
    with suppress(Xgb2SqlError):
        return oracle_for(compiled, data=data) if job.explanation else None
    return None


def _feed(
    delivered: Sequence[Scoring], rows: Rows, probes: Probes, expected: Expected | None
) -> AbstractContextManager[feeds.Feed]:
    if rows.connection is not None:
        return feeds.on_postgres(delivered, rows.connection, rows.sample, probes, expected)
    return feeds.locally(delivered, rows.data, probes, expected)


def _check_usage(job: Job, rows: Rows, own_rows: bool, expected: Expected | None) -> None:
    if rows.connection is not None and rows.data is not None:
        raise Xgb2SqlError(
            f"{flag('connection')} checks generated rows or {flag('table')}. Leave out "
            f"{flag('data')}."
        )
    if rows.connection is not None and job.dialect.name != "postgres":
        raise Xgb2SqlError(
            f"{flag('connection')} is for Postgres. For {job.dialect.title}, use "
            f"{flag('emit_sql')}."
        )
    require_positive(sample=rows.sample)
    if expected and not (own_rows if expected.columns else rows.data is not None):
        raise Xgb2SqlError(
            f"{flag('expected')} goes with your own rows. Pass those with {flag('data')}."
        )
