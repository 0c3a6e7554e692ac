"""A query that carries probe rows and the model's answers, to prove the SQL where it will run."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from xgb2sql.build.scorer import Compiled
from xgb2sql.common.errors import Xgb2SqlError, flag, spelling_options
from xgb2sql.common.text import counted
from xgb2sql.frontends.source import Batch
from xgb2sql.ir.columns import Value
from xgb2sql.ir.evaluation import Array
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part, handover
from xgb2sql.sql.publish.header import header, inert
from xgb2sql.sql.publish.layout import query_limit
from xgb2sql.sql.publish.statements import around_terms, term_tables
from xgb2sql.sql.query.scoring import scoring
from xgb2sql.sql.query.source import Source, probe_names
from xgb2sql.sql.syntax.dialect import Dialect
from xgb2sql.sql.syntax.query import Query, indented, select, verbatim
from xgb2sql.verification.answers import Answers, Classes, Numbers, answers, refused
from xgb2sql.verification.caveats import not_covered
from xgb2sql.verification.choice import best_rows
from xgb2sql.verification.explained import Judge, Pushes
from xgb2sql.verification.oracles import oracle_for, probes_for
from xgb2sql.verification.probes import Probes
from xgb2sql.verification.replay import replay
from xgb2sql.verification.values import literal

PROBES, SCORED, UNSCORED = "xgb_probes", "xgb_scored", "xgb_unscored"
CONDITIONS_PER_GROUP = 50
MAX_ROWS = 500
MAX_ROW_BYTES = 250_000  # of all rows together: enough to prove much, and still easy to paste


@dataclass(frozen=True)
class Check:
    """Probe rows as SQL literals, those that reach the most new leaves first."""

    library: str
    dialect: Dialect
    source: Source  # how the scoring SQL is to read the probes
    columns: dict[str, list[str]]
    conditions: list[str]
    errors: list[str]
    leaves_reached: list[int]  # after each row
    leaves_reachable: int
    not_covered: list[str]
    chosen: str | None = None  # the condition for a row to be explained

    def query(self, scores: Query, rows: int) -> Query:
        """One row: rows_checked, mismatches, largest_error."""
        zero = self.dialect.number(0.0)
        largest = f"MAX({self.dialect.greatest(*self.errors, zero)})" if self.errors else zero
        summary = [
            "COUNT(*) AS rows_checked",
            f"SUM(CASE WHEN {_all(self.conditions)} THEN 0 ELSE 1 END) AS mismatches",
            f"{largest} AS largest_error",
        ]
        if self.chosen:
            summary.append(f"SUM(CASE WHEN {self.chosen} THEN 1 ELSE 0 END) AS rows_explained")
        if self.dialect.nests_ctes:
            summed = scores.nested().then(SCORED, select(summary, SCORED))
        else:  # from dbt, `scores` is a macro's call, whose CTEs cannot join ours
            summed = select(summary, "(", *indented(scores.lines), f") AS {SCORED}")
        return self._probes(rows).then(PROBES, summed)

    def remarks(self, rows: int) -> list[str]:
        return [
            f"A check: {counted(rows, 'probe row')} with {self.library}'s answers, "
            f"reaching {self.leaves_reached[rows - 1]:,} of {self.leaves_reachable:,} leaves.",
            *(inert(f"Not covered: {text}") for text in self.not_covered),
        ]

    def most_rows(self, size: Callable[[int], int], limit: int | None) -> int:
        """As many rows as keep the size of the whole statement within the limit."""
        smallest = size(1)
        if limit is not None and smallest > limit:
            raise Xgb2SqlError(
                f"With one probe row the check takes {smallest:,} bytes, and the limit is "
                f"{limit:,}. Raise {flag('max_bytes')}."
            )
        allowed = min(limit or math.inf, smallest + MAX_ROW_BYTES)
        return bisect_right(range(1, len(self.leaves_reached) + 1), allowed, key=size)

    def _probes(self, rows: int) -> Query:
        cells = list(zip(*self.columns.values(), strict=True))[:rows]
        return verbatim(self.dialect.constant_rows(cells, list(self.columns)))


def check_statements(compiled: Compiled, job: Job, part: Part) -> list[str]:
    """One query, unless it needs tables of terms, which it then loads and drops."""
    check, (loading, unloading) = make_check(compiled, job, part), around_terms(job, part)
    source = replace(check.source, term_tables=term_tables(job, part))
    scores = scoring(job.with_margins(), part, source).query
    reads = "only the tables that the statements before it load" if loading else "no table"

    def text(rows: int) -> str:
        remarks = *check.remarks(rows), f"It reads {reads}. Expect mismatches = 0."
        top = header(job, part, *remarks, *job.dialect.session_advice, columns=False)
        return f"{top}{check.query(scores, rows)};\n"

    rows = check.most_rows(lambda rows: len(text(rows).encode()), query_limit(job))
    return [*loading, text(rows), *unloading]


def make_check(compiled: Compiled, job: Job, part: Part) -> Check:
    """The probe rows and conditions that check the part's query, when it gives margins too."""
    scorer, dialect = job.scorer, job.dialect
    trees = scorer.model.trees[part.trees.start : part.trees.stop]
    probes = probes_for(compiled, trees, part.merged_trees)
    if compiled.origin.recording:
        probes = _unchanged_in(dialect, probes)
    fitting = 1 + MAX_ROW_BYTES // (1 + len("0, ") * len(scorer.used))
    rows, reached = best_rows(scorer, trees, probes, min(MAX_ROWS, fitting))
    rows = {index: list(map(dialect.held, own)) for index, own in rows.items()}

    names = probe_names(job) if part.first else handover(job).values
    values = {index: dialect.identifier(name) for index, name in names.items()}
    columns = {
        values[i]: [literal(scorer.columns[i], value, dialect) for value in own]
        for i, own in rows.items()
    }
    brought, wanted, unscored = _answers(compiled, job, part, rows, len(reached))
    columns |= {name: list(map(dialect.number, sums.tolist())) for name, sums in brought.items()}
    expected, conditions, errors = _expectations(wanted, unscored, part.last, dialect)
    with spelling_options(as_flags=True):  # the SQL is the same, whoever asks for it
        gaps, chosen = not_covered(job, own_rows=False), None
    if part.last and job.explanation and (obstacle := compiled.origin.trained.why_unexplained):
        gaps.append(f"contributions and reasons, {obstacle}.")
    elif part.last and job.explanation:
        oracle, judge = oracle_for(compiled), Judge(scorer, job.explanation)
        shares = oracle.contributions(Batch(rows, len(reached)))
        judge.require_sound(shares, oracle.predict(Batch(rows, len(reached))).margins)
        explained = _explanations(judge, rows, shares, wanted, unscored)
        more = _expectations(explained, unscored, True, dialect, len(wanted))
        expected, errors, agreed = expected | more[0], errors + more[2], more[1]
        if chosen := job.explanation.where:
            nulls = [f"{dialect.identifier(name)} IS NULL" for name in explained]
            agreed = [f"CASE WHEN {chosen} THEN {_all(agreed)} ELSE {_all(nulls)} END"]
            gaps.append("the explanations of probe rows that do not meet --explain-where.")
        conditions += agreed
    return Check(
        scorer.model.library.name,
        dialect,
        Source(PROBES, values, tuple(expected)),
        columns | expected,
        conditions,
        errors,
        reached,
        probes.reachable_leaves,
        [*gaps, *dialect.check_caveats],
        chosen,
    )


def _unchanged_in(dialect: Dialect, probes: Probes) -> Probes:
    """The rows that the engine holds as they are, since no answer was recorded for any other."""
    changed = {
        (index, position)
        for index, values in probes.candidates.items()
        for position, value in enumerate(values)
        if dialect.held(value) is not value
    }
    return replace(probes, rows=[row for row in probes.rows if changed.isdisjoint(row.items())])


def _explanations(
    judge: Judge, rows: dict[int, list[Value]], shares: Array, scores: Answers, unscored: Array
) -> Answers:
    """Nothing is expected of a row whose class, and so whose margin to explain, is in doubt."""
    classes, unknown = np.zeros(len(shares), int), unscored
    if judge.explanation.output is None and isinstance(found := scores["predicted_class"], Classes):
        classes, unknown = found.expected, unscored | (found.tied.sum(axis=1) > 1)
    known = np.where(unknown[:, np.newaxis, np.newaxis], np.nan, shares)
    return judge.answers(rows, known, classes)


def _all(conditions: list[str]) -> str:
    """The conditions joined by AND, in groups, since a long chain is too deep for a parser."""
    while len(conditions) > CONDITIONS_PER_GROUP:
        starts = range(0, len(conditions), CONDITIONS_PER_GROUP)
        conditions = [f"({_all(conditions[i : i + CONDITIONS_PER_GROUP])})" for i in starts]
    return "\n    AND ".join(conditions)


def _expectations(
    wanted: Answers, unscored: Array, are_outputs: bool, dialect: Dialect, start: int = 0
) -> tuple[dict[str, list[str]], list[str], list[str]]:
    """Columns of literals for the answers, the conditions that hold if they are met, and errors."""
    expected: dict[str, list[str]] = {}
    conditions, errors = [], []
    for i, (name, answer) in enumerate(wanted.items(), start):
        actual = dialect.identifier(name) if are_outputs else name
        want, slack = f"xgb_expected_{i}", f"xgb_tolerance_{i}"
        if isinstance(answer, Numbers):
            expected[want], expected[slack] = _number_literals(answer, dialect)
            found, zero = actual, dialect.number(0.0)
            if isinstance(answer, Pushes):
                found = f"COALESCE({actual}, {zero})"
                pushes = f"{actual} {'>' if answer.direction > 0 else '<'} {zero}"
                conditions.append(f"({actual} IS NULL OR {pushes})")
            conditions.append(f"({want} IS NULL OR ABS({found} - {want}) <= {slack})")
            errors.append(f"COALESCE(ABS({actual} - {want}), {zero})")
        else:
            expected[want] = _class_literals(answer, unscored, dialect)
            found = f"COALESCE({actual}, '')" if None in answer.labels else actual
            conditions.append(f"({want} IS NULL OR {found} = {want})")
        if are_outputs and unscored.any():
            expected[UNSCORED] = [str(flag).upper() for flag in unscored.tolist()]
            conditions.append(f"(NOT {UNSCORED} OR {actual} IS NULL)")
    return expected, conditions, errors


def _answers(
    compiled: Compiled, job: Job, part: Part, values: dict[int, list[Value]], rows: int
) -> tuple[dict[str, Array], Answers, Array]:
    """The sums that the part takes over, what it should make of them, and the rows to refuse."""
    scorer, sums = job.scorer, handover(job).sums
    predictions = oracle_for(compiled).predict(Batch(values, rows))
    whole = replay(scorer, values, rows)
    assert predictions.margins is not None
    unscored, shifts = refused(scorer, predictions), scorer.shifts or 0.0

    brought = {}
    if not part.first:
        starts = replay(scorer, values, rows, part.trees.start).margins + shifts
        brought = dict(zip(sums, starts.T, strict=True))
    if part.last:
        return brought, answers(scorer, predictions, whole), unscored
    # The source's own margins, less the trees that are still to come.
    counts = np.array(scorer.model.divisors or 1)
    later = whole.margins * counts - replay(scorer, values, rows, part.trees.stop).margins
    ends, slack = predictions.margins * counts + shifts - later, whole.tolerance * counts
    wanted: Answers = {n: Numbers(ends[:, i], slack[:, i]) for i, n in enumerate(sums)}
    return brought, wanted, unscored


def _number_literals(answer: Numbers, dialect: Dialect) -> tuple[list[str], list[str]]:
    """No answer is expected where the library's arithmetic overflows."""
    null = dialect.cast("NULL", "DOUBLE")
    expected = [dialect.number(v) if math.isfinite(v) else null for v in answer.expected.tolist()]
    # Three digits, never rounded down.
    slack = np.nan_to_num(answer.tolerance).tolist()
    return expected, [dialect.number(float(f"{t * 1.005:.3g}")) for t in slack]


def _class_literals(answer: Classes, unscored: Array, dialect: Dialect) -> list[str]:
    """No answer is expected where classes tie. An empty text stands for no band, or no reason."""
    null = dialect.cast("NULL", "BIGINT" if isinstance(answer.labels[0], int) else "TEXT")
    pairs = zip(answer.expected, unscored | (answer.tied.sum(axis=1) > 1), strict=True)
    literals = ["''" if label is None else dialect.label(label) for label in answer.labels]
    return [null if tie else literals[position] for position, tie in pairs]
