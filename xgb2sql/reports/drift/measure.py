"""Score rows in DuckDB, and count them by bin. Nothing here needs them all in memory."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from xgb2sql.data.rows import load, name_of
from xgb2sql.engines import duck
from xgb2sql.engines.read_back import for_duckdb
from xgb2sql.ir import float32
from xgb2sql.ir.columns import Column
from xgb2sql.options import Data
from xgb2sql.reports.drift.query import (
    counts_query,
    drift_query,
    scoring_with_inputs,
    slots_query,
    value,
    values_query,
    watched,
)
from xgb2sql.reports.drift.reference import Bins, Distribution, Labels, Ranges, Reference
from xgb2sql.reports.drift.result import BinShares, ColumnDrift, Drift
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import part_of
from xgb2sql.sql.syntax.dialect import load_dialect
from xgb2sql.sql.syntax.query import verbatim

VALUES, COUNTS = "xgb_values", "xgb_counted"
MAX_LABEL_BINS = 50  # with more, chance alone would raise the index
DUCKDB = load_dialect("duckdb")


def measure_reference(job: Job, data: Data, count: int) -> Reference:
    with _scored(job, data) as (connection, rows):
        columns = watched(job)
        bins: dict[int, Bins] = {
            i: _labels(connection, value(i), c)
            if c.labels
            else _ranges(connection, value(i), count)
            for i, c in enumerate(columns)
        }
        shares = _shares(connection, job, bins, rows)
    found = (Distribution(c.name, bins[i], shares[i]) for i, c in enumerate(columns))
    return Reference(job.fingerprint, rows, tuple(found))


def measure_drift(job: Job, reference: Reference, data: Data, max_psi: float | None) -> Drift:
    with _scored(job, data) as (connection, rows):
        shares = _shares(connection, job, reference.bins, rows)
        query = drift_query(verbatim(f"FROM {COUNTS}"), reference, DUCKDB)
        table = connection.execute(str(query)).fetchall()
    by_name = {
        each.column: tuple(map(BinShares, ["NULL", *each.bins.names], each.shares, shares[i]))
        for i, each in enumerate(reference.columns)
    }
    columns = (ColumnDrift(n, psi, then, now, out, by_name[n]) for n, psi, then, now, out in table)
    return Drift(rows, reference.rows, tuple(columns), max_psi)


@contextmanager
def _scored(job: Job, data: Data) -> Iterator[tuple[duck.Connection, int]]:
    with duck.connect(name_of(data)) as connection:
        rows = load(connection, data, job)
        job = for_duckdb(job)
        scores = scoring_with_inputs(job, part_of(job, range(len(job.scorer.model.trees))))
        query = values_query(scores, duck.TABLE)
        connection.execute(f"CREATE TABLE {VALUES} AS {query}")
        connection.execute(f"DROP TABLE {duck.TABLE}")
        yield connection, rows


def _shares(
    connection: duck.Connection, job: Job, bins: Mapping[int, Bins], rows: int
) -> list[tuple[float, ...]]:
    query = counts_query(slots_query(job, bins, VALUES, DUCKDB))
    connection.execute(f"CREATE TABLE {COUNTS} AS {query}")
    counts = [[0] * (1 + len(own.names)) for own in bins.values()]
    for position, slot, count in connection.table(COUNTS).fetchall():
        counts[position][abs(slot)] += count
    return [tuple(count / rows for count in own) for own in counts]


def _labels(connection: duck.Connection, x: str, column: Column) -> Labels:
    def commonest(operator: str) -> list[str | int]:
        query = (
            f"SELECT {x} FROM {VALUES} WHERE {x} {operator} (SELECT UNNEST(?)) "
            f"GROUP BY 1 ORDER BY COUNT(*) DESC, 1 LIMIT {MAX_LABEL_BINS}"
        )
        return [label for (label,) in connection.execute(query, [column.labels]).fetchall()]

    unlisted = commonest("NOT IN") if column.may_lack_first else []
    dropped = set(unlisted) - set(column.strangers(unlisted))
    labels = [*dropped, *commonest("IN")][:MAX_LABEL_BINS]
    return Labels(tuple(label if column.is_text else int(label) for label in labels))


def _ranges(connection: duck.Connection, x: str, count: int) -> Ranges:
    finite = f"(SELECT {x} AS x FROM {VALUES} WHERE ISFINITE({x}))"
    [(rows, low, high)] = connection.execute(
        f"SELECT COUNT(*), MIN(x), MAX(x) FROM {finite}"
    ).fetchall()
    if not rows:
        return Ranges((), math.inf, -math.inf)
    at_quantiles = connection.execute(
        f"""
        WITH ranked AS (
            SELECT LAG(x) OVER w AS below, x, LEAD(x) OVER w AS above, n, SUM(n) OVER w AS so_far
            FROM (SELECT x, COUNT(*) AS n FROM {finite} GROUP BY x)
            WINDOW w AS (ORDER BY x ROWS UNBOUNDED PRECEDING)
        )
        SELECT below, x, above,
            LEAST(so_far * {count} // {rows}, {count - 1})
                - (so_far - n) * {count} // {rows} AS cuts
        FROM ranked WHERE cuts > 0
        """
    ).fetchall()
    edges = set()
    for below, number, above, cuts in at_quantiles:
        if above is not None:
            edges.add(_between(number, above))
        if below is not None and (cuts > 1 or above is None):  # so common, it gets its own bin
            edges.add(_between(below, number))
    return Ranges(tuple(sorted(edges)), _widened(low), -_widened(-high) + 0.0)


def _between(low: float, high: float) -> float:
    """No row lies on an edge, where the last digit of a score would move it to another bin."""
    middle = low / 2 + high / 2
    return next(x for x in (float(f"{middle:.10g}"), middle, high) if low < x <= high)


def _widened(low: float) -> float:
    """Down to where xgboost's float32 would first see a difference."""
    if low == int(low):
        return float(low)
    return float32.boundary(float32.rounded(low))
