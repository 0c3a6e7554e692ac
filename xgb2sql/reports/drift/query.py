"""The SQL of a drift table. The same steps run in DuckDB, in a warehouse and in dbt."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from xgb2sql.ir.columns import Column
from xgb2sql.ir.formulas import Number
from xgb2sql.ir.model import Label
from xgb2sql.ir.outputs import Role, named
from xgb2sql.reports.drift.reference import Bins, Labels, Reference
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part
from xgb2sql.sql.query.columns import cleaned, digits_in, number_in
from xgb2sql.sql.query.scoring import SOURCE, Scoring, scoring
from xgb2sql.sql.query.source import Source, column_values
from xgb2sql.sql.syntax.dialect import Dialect
from xgb2sql.sql.syntax.query import Query, select

SMALLEST_SHARE = 0.0001  # a smaller share counts as this, since the index takes its logarithm
LONGEST_CASE = 16  # a CASE over more columns is split in halves, so that no row tries them all


def watched(job: Job) -> list[Column]:
    """The input columns and then the scores. Queries name each by its position here."""
    inputs = list(job.scorer.used.values())
    taken = {column.name for column in inputs}
    scores = (replace(c, name=f"{c.name} (score)") if c.name in taken else c for c in _scores(job))
    return [*inputs, *scores]


def _scores(job: Job) -> list[Column]:
    classes, values = named(job.outputs, Role.CLASS), job.scorer.class_values
    scores = [Column(name) for name in named(job.outputs, Role.SCORE)]
    return scores or [Column(name, "category", values) for name in classes]


def value(position: int) -> str:
    return f"xgb_value_{position}"


def input_values(job: Job) -> dict[int, str]:
    """SQL for each input column as the model reads it, by position."""
    scorer, sql = job.scorer, column_values(job)
    return {position: _read(job, index, sql[index]) for position, index in enumerate(scorer.used)}


def _read(job: Job, index: int, sql: str) -> str:
    """Of free text, only the number or the date in it is watched, or else whether it is NULL."""
    column, reading, dialect = job.scorer.columns[index], job.scorer.reading(index), job.dialect
    value = cleaned(column, sql, job.scorer.feature_of(index), dialect)
    if not column.is_open:
        return value
    if reading is None:
        return f"CASE WHEN {value} IS NOT NULL THEN {dialect.number(0.0)} END"
    return (
        number_in(reading, value, dialect)
        if isinstance(reading, Number)
        else digits_in(reading, value, dialect)
    )


def score_values(job: Job) -> dict[int, str]:
    scores = enumerate(_scores(job), start=len(job.scorer.used))
    return {position: job.dialect.identifier(column.name) for position, column in scores}


def as_values(values: Mapping[int, str]) -> list[str]:
    return [f"{sql} AS {value(position)}" for position, sql in values.items()]


def scoring_with_inputs(job: Job, part: Part) -> Scoring:
    kept = tuple(map(value, range(len(job.scorer.used))))
    return scoring(job, part, Source("xgb_read", column_values(job), kept))


def values_query(scored: Scoring, relation: str) -> Query:
    """For each row, the value of each input column and of each score."""
    job = scored.job
    return (
        select(["*", *as_values(input_values(job))], f"{relation} AS {SOURCE}")
        .then("xgb_read", scored.query.nested())
        .then(
            "xgb_scored", select([*scored.source.keep, *as_values(score_values(job))], "xgb_scored")
        )
    )


def slots_query(job: Job, bins: Mapping[int, Bins], relation: str, dialect: Dialect) -> Query:
    """For each row and column, in one scan, its slot.

    That is the number of its bin, with 0 for NULL. It is negative if the value lies outside the
    reference's range, or is a label that training never saw.
    """
    columns = watched(job)
    slots = {i: _slot(value(i), own, columns[i].labels or (), dialect) for i, own in bins.items()}
    positions = dialect.constant_rows([[str(position)] for position in bins], ["xgb_column"])
    return select(
        ["xgb_column", f"{_by_column(list(slots.items()))} AS slot"],
        relation,
        f"CROSS JOIN ({positions}) AS c",
    )


def counts_query(slots: Query) -> Query:
    counts = select(["xgb_column, slot, COUNT(*) AS n"], "xgb_slots", "GROUP BY xgb_column, slot")
    return slots.then("xgb_slots", counts)


def scored_counts_query(
    job: Job, part: Part, bins: Mapping[int, Bins], relation: str
) -> tuple[Scoring, Query]:
    """The scoring of raw rows, and the query around it that counts them by column and bin."""
    scores = scoring_with_inputs(job, part)
    slots = slots_query(job, bins, "xgb_values", job.dialect)
    return scores, counts_query(values_query(scores, relation).then("xgb_values", slots))


def drift_query(counts: Query, reference: Reference, dialect: Dialect) -> Query:
    """A row for each column, the worst first."""
    cells = [
        [
            str(position),
            dialect.label(each.column),
            str(number),
            dialect.number(share),
        ]
        for position, each in enumerate(reference.columns)
        for number, share in enumerate(each.shares)
    ]
    names = ["xgb_column", "column_name", "bin", "share_then"]
    keys = ", ".join(f"r.{name}" for name in names)
    by_bin = select(
        [
            keys,
            "COALESCE(SUM(c.n), 0) AS n",
            "SUM(CASE WHEN slot < 0 THEN c.n ELSE 0 END) AS outside",
        ],
        f"({dialect.constant_rows(cells, names)}) AS r",
        "LEFT JOIN xgb_counts AS c ON c.xgb_column = r.xgb_column AND ABS(c.slot) = r.bin",
        f"GROUP BY {keys}",
    )
    total = dialect.cast(dialect.greatest("SUM(n) OVER (PARTITION BY xgb_column)", "1"), "DOUBLE")
    shares = select(
        ["*", f"n / {total} AS share_now", f"outside / {total} AS share_out"], "xgb_bins"
    )
    then, now = (
        dialect.greatest(share, dialect.number(SMALLEST_SHARE))
        for share in ("share_then", "share_now")
    )
    figures = [
        f"column_name AS {dialect.identifier('column', quoted=True)}",
        f"SUM(({now} - {then})\n    * LN({now} / {then})) AS psi",
        "SUM(CASE WHEN bin = 0 THEN share_then END) AS null_share_reference",
        "SUM(CASE WHEN bin = 0 THEN share_now END) AS null_share",
        "SUM(share_out) AS outside_share",
    ]
    order = "GROUP BY xgb_column, column_name", "ORDER BY psi DESC, xgb_column"
    return (
        counts.then("xgb_counts", by_bin)
        .then("xgb_bins", shares)
        .then("xgb_shares", select(figures, "xgb_shares", *order))
    )


def among(sql: str, labels: Iterable[Label], dialect: Dialect) -> str:
    return f"{sql} IN ({', '.join(map(dialect.member, labels))})"


def _slot(x: str, bins: Bins, known: Sequence[Label], dialect: Dialect) -> str:
    last = len(bins.names)
    if isinstance(bins, Labels):
        tests = [(f"{x} = {dialect.member(own)}", i) for i, own in enumerate(bins.labels, start=1)]
        if others := [label for label in known if label not in bins.labels]:
            tests.append((among(x, others, dialect), last - 1))
    else:
        tests = [(f"{x} < {dialect.number(bins.low)}", -1)]
        tests += [(f"{x} < {dialect.number(e)}", i) for i, e in enumerate(bins.edges, start=1)]
        tests.append((f"{x} <= {dialect.number(bins.high)}", last))
    branches = "".join(f"\n      WHEN {test} THEN {slot}" for test, slot in tests)
    return f"CASE WHEN {x} IS NULL THEN 0{branches}\n      ELSE {-last} END"


def _by_column(choices: list[tuple[int, str]]) -> str:
    if len(choices) <= LONGEST_CASE:
        branches = "".join(f"\n    WHEN {position} THEN {sql}" for position, sql in choices)
        return f"CASE xgb_column{branches}\n  END"
    low, high = choices[: len(choices) // 2], choices[len(choices) // 2 :]
    return f"CASE WHEN xgb_column < {high[0][0]} THEN {_by_column(low)} ELSE {_by_column(high)} END"
