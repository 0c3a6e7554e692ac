"""Run the queries that the user gets over raw rows, and tally the results."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress

from xgb2sql.build.scorer import Compiled
from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.common.text import counted
from xgb2sql.engines.connections import connect
from xgb2sql.frontends.source import Batch, Oracle
from xgb2sql.options import Data, require_positive
from xgb2sql.options.verification import Progress, Rows
from xgb2sql.sql.job import Job
from xgb2sql.sql.query.scoring import Scoring
from xgb2sql.verification import connected, feeds
from xgb2sql.verification.caveats import RowChecks, earlier_preparation, explanations, not_covered
from xgb2sql.verification.expected import Expected
from xgb2sql.verification.oracles import oracle_for, probes_for
from xgb2sql.verification.reading import compare_reading
from xgb2sql.verification.report import Report, VerificationError
from xgb2sql.verification.tally import Tally


def run(
    compiled: Compiled, delivered: Sequence[Scoring], rows: Rows, progress: Progress | None = None
) -> Report:
    """`delivered` has the query of each part.

    Where the scores of a table's rows cannot be checked, `obstacle` says why. Then the scores are
    those of generated rows, and the table shows only whether its columns are read correctly.
    """
    job, table = delivered[0].job, delivered[0].job.options.table
    on_table = rows.connection is not None and table is not None
    expected = Expected.of(rows.expected, job.scorer)
    _check_usage(rows, on_table, expected)
    obstacle = _why_no_oracle(compiled) if on_table and not expected else None
    own_rows = rows.data is not None or (on_table and not obstacle)
    oracle = expected or oracle_for(compiled, own_rows, rows.data)
    explainer = _explainer(compiled, job, rows.data)
    merged = [tree for scores in delivered for tree in scores.part.merged_trees]
    probes = probes_for(compiled, job.scorer.model.trees, merged)
    tally, row_checks, reading = Tally(job), RowChecks(job), None

    with ExitStack() as stack:
        if rows.connection is None:
            feed = stack.enter_context(feeds.locally(delivered, rows.data, probes, expected))
        else:
            engine = stack.enter_context(connect(rows.connection, job.dialect))
            sample = own_rows and connected.sampled(engine, delivered, rows.sample, expected)
            if own_rows and not sample:
                own_rows, obstacle = False, _too_large(job, expected)
            feed = sample or connected.generated(engine, delivered, probes)
        for count, values, results, predicted in feed.batches:
            if own_rows:
                row_checks.add(values)
            batch = Batch(values, count, tally.rows, predicted)
            shares = explainer.contributions(batch) if explainer else None
            tally.add(values, results, oracle.predict(batch), shares)
            if progress:
                progress(tally.rows, feed.size)
        if obstacle or (on_table and tally.differing):
            reading = compare_reading(engine, job, rows.sample)
    if not tally.rows or (reading and not reading.rows):
        rows_meant = f"rows that meet {flag('where')}" if job.options.where else "rows"
        raise Xgb2SqlError(
            f"{table} has no {rows_meant}. Leave out {flag('table')} to generate some."
        )

    method = f"the {job.dialect.name} SQL, {feed.description}, against {oracle.name}"
    gaps = [] if expected else not_covered(job, own_rows)
    # A pipeline vouches for the raw columns, but it gets an expression's result as the SQL does.
    confirmed = set(job.scorer.used if expected or compiled.origin.pipeline else ())
    confirmed -= set(() if expected else job.scorer.expressions)
    if obstacle:
        confirmed.clear()
        gaps.append(f"the scores of the rows of {table}. {obstacle}")
        if reading:
            row_checks.add(reading.values)
            method += f", and how it reads {counted(reading.rows, 'row')} of {table}"
    problems = list(row_checks.problems(confirmed, feed.emulated or tally.differing > 0))
    problems += reading.problems if reading else ()
    if tally.without_score == tally.rows:
        problems.append("No row gets a score, so no score was checked.")
    elif own_rows and 2 * tally.without_score > tally.rows:
        problems.append(
            f"{tally.without_score:,} of {tally.rows:,} rows get no score. The notes below say "
            "which values cause that: mend them, or check only the rows that you mean to score."
        )
    notes = [*row_checks.notes(confirmed)]
    notes += explanations(compiled, delivered, tally.differing > 0, bool(expected))
    if own_rows and not (expected or compiled.origin.pipeline):
        gaps.append(earlier_preparation())
    if explainer:
        method += f", and its explanations against {job.scorer.model.library.explainer}"
    elif job.explanation:
        unloaded = f"for which {job.scorer.model.library.name} itself must load the model"
        gaps.append(
            f"contributions and reasons, {compiled.origin.trained.why_unexplained or unloaded}."
        )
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
        library=job.scorer.model.library.name,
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
    for message in reports[-1].notes:
        if message not in reports[0].notes:  # only the user's rows show it
            note(message)


def _explainer(compiled: Compiled, job: Job, data: Data) -> Oracle | None:
    """The user's own predictions have no contributions, so the library is asked where it can be."""
    if not job.explanation or compiled.origin.trained.why_unexplained:
        return None
    with suppress(Xgb2SqlError):
        return oracle_for(compiled, data=data)
    return None


def _why_no_oracle(compiled: Compiled) -> str | None:
    """For the user's own rows. A saved pipeline has answers only for generated ones."""
    try:
        oracle_for(compiled, own_rows=True)
    except Xgb2SqlError as error:
        return str(error)
    return None


def _too_large(job: Job, expected: Expected | None) -> str:
    message = (
        f"The model is too large for one query in {job.dialect.title}. Export some rows, and pass "
        f"them with {flag('data')}."
    )
    if expected:  # the user's predictions are for the table, so generated rows cannot stand in
        raise Xgb2SqlError(message)
    return message


def _check_usage(rows: Rows, on_table: bool, expected: Expected | None) -> None:
    if rows.connection is not None and rows.data is not None:
        raise Xgb2SqlError(
            f"{flag('connection')} checks generated rows or {flag('table')}. Leave out "
            f"{flag('data')}."
        )
    require_positive(sample=rows.sample)
    if expected and rows.data is None and not (on_table and expected.columns):
        raise Xgb2SqlError(
            f"{flag('expected')} goes with your own rows. Pass those with {flag('data')}."
        )
