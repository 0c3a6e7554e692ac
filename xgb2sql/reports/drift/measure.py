"""Score rows, and count them by bin. Nothing here needs them all in memory."""

import math
from collections.abc import Iterable, Mapping, Sequence

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.engines.engine import Engine, Row
from xgb2sql.ir.columns import Column
from xgb2sql.options import Data
from xgb2sql.options.reports import DriftOptions
from xgb2sql.reports.drift.query import (
    SMALLEST_SHARE,
    counts_query,
    scored_counts_query,
    scoring_with_inputs,
    slots_query,
    value,
    values_query,
    watched,
)
from xgb2sql.reports.drift.reference import (
    Bins,
    Distribution,
    Labels,
    Ranges,
    Reference,
    as_label,
    edges_around,
    widened,
)
from xgb2sql.reports.drift.result import BinShares, ColumnDrift, Drift
from xgb2sql.reports.tables import SourceTable, loaded, located
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import part_of

VALUES = "xgb_values"
MAX_LABEL_BINS = 50  # with more bins, chance alone would raise the index


class Counts:
    """The result of `counts_query`, by the position of each column."""

    def __init__(self, found: Iterable[Row], bins: Mapping[int, Bins]) -> None:
        self._by_bin = [[0] * (1 + len(own.names)) for own in bins.values()]
        self.outside = [0] * len(bins)
        for position, slot, count in (map(int, row) for row in found):
            self._by_bin[position][abs(slot)] += count
            self.outside[position] += count if slot < 0 else 0
        self.rows = sum(self._by_bin[0])

    def shares(self, position: int) -> tuple[float, ...]:
        """Of NULL, and then of each bin."""
        return tuple(count / self.rows for count in self._by_bin[position])


def measure_reference(job: Job, data: Data, bin_count: int) -> Reference:
    """The scores are stored in our own DuckDB, since choosing the bins takes many passes."""
    with loaded(job, data) as table:
        engine, local, columns = table.engine, table.job, watched(job)
        scores = scoring_with_inputs(local, part_of(local, range(len(job.scorer.model.trees))))
        engine.rows(f"CREATE TABLE {VALUES} AS {values_query(scores, table.relation)}")
        engine.rows(f"DROP TABLE {table.relation}")
        bins: dict[int, Bins] = {
            i: _labels(table, value(i), column)
            if column.labels
            else _ranges(engine, value(i), bin_count)
            for i, column in enumerate(columns)
        }
        query = counts_query(slots_query(local, bins, VALUES, local.dialect))
        counts = Counts(engine.rows(str(query)), bins)
    found = (Distribution(c.name, bins[i], counts.shares(i)) for i, c in enumerate(columns))
    return Reference(job.fingerprint, counts.rows, tuple(found))


def measure_drift(job: Job, reference: Reference, options: DriftOptions) -> Drift:
    with located(job, options.data, options.connection) as table:
        found = table.summed_up(
            lambda part: scored_counts_query(table.job, part, reference.bins, table.relation)
        )
    if not found:
        raise Xgb2SqlError(f"{table.relation} has no rows. Check {flag('table')}.")
    counts, columns = Counts(found, reference.bins), []
    for position, each in enumerate(reference.columns):
        then, now = each.shares, counts.shares(position)
        bins = tuple(map(BinShares, ["NULL", *each.bins.names], then, now))
        outside = counts.outside[position] / counts.rows
        columns.append(ColumnDrift(each.column, _psi(then, now), then[0], now[0], outside, bins))
    worst_first = sorted(columns, key=lambda column: -column.psi)
    return Drift(counts.rows, reference.rows, tuple(worst_first), options.max_psi)


def _psi(then: Sequence[float], now: Sequence[float]) -> float:
    """The population stability index, which `drift_query` computes in SQL."""
    old, new = ([max(share, SMALLEST_SHARE) for share in shares] for shares in (then, now))
    return math.fsum((b - a) * math.log(b / a) for a, b in zip(old, new, strict=True))


def _labels(table: SourceTable, x: str, column: Column) -> Labels:
    """The commonest of the model's labels, after any that get_dummies dropped as the first."""
    known = ", ".join(map(table.job.dialect.label, column.labels or ()))

    def commonest(operator: str) -> list[str | int]:
        query = (
            f"SELECT {x} FROM {VALUES} WHERE {x} {operator} (SELECT UNNEST([{known}])) "
            f"GROUP BY 1 ORDER BY COUNT(*) DESC, 1 LIMIT {MAX_LABEL_BINS}"
        )
        return [label for (label,) in table.engine.rows(query)]

    unlisted = commonest("NOT IN") if column.may_lack_first else []
    dropped = set(unlisted) - set(column.unseen(unlisted))
    labels = [*dropped, *commonest("IN")][:MAX_LABEL_BINS]
    return Labels(tuple(map(as_label, labels)))


def _ranges(engine: Engine, x: str, count: int) -> Ranges:
    """Bins of near-equal count. `cuts` is the number of quantiles that fall on a value."""
    finite = f"(SELECT {x} AS x FROM {VALUES} WHERE ISFINITE({x}))"
    [(rows, low, high)] = engine.rows(f"SELECT COUNT(*), MIN(x), MAX(x) FROM {finite}")
    if not rows:
        return Ranges((), math.inf, -math.inf)
    at_quantiles = engine.rows(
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
    )
    edges = set[float]()
    for below, number, above, cuts in at_quantiles:
        # A value at either end would share the open bin with whatever lies beyond it.
        if cuts > 1 or below is None or above is None:
            edges.update(edges_around(number))
        else:
            edges.add(_between(number, above))
    return Ranges(tuple(sorted(edges)), widened(low), -widened(-high) + 0.0)


def _between(low: float, high: float) -> float:
    """An edge on which no row lies, since there the last digit of a score would decide its bin."""
    middle = low / 2 + high / 2
    return next(x for x in (float(f"{middle:.10g}"), middle, high) if low < x <= high)
