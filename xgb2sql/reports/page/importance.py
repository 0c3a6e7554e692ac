"""How much each column matters: how far the score moves when that column is shuffled.

This asks nothing of the model but its scores, so it works for any kind, and in the same units.
"""

from xgb2sql.engines.duck import DUCKDB, KEY
from xgb2sql.ir.outputs import Role, named
from xgb2sql.reports.scores import scored
from xgb2sql.reports.tables import SourceTable
from xgb2sql.sql.query.source import Source, column_values

FEWEST_ROWS, MOST_ROWS = 100, 5_000
CELLS = 20_000_000  # to score in all, since each row is scored once more for each column


def importance(table: SourceTable) -> tuple[int, dict[str, float]]:
    """The size of the sample, and each column's mean absolute change, the largest first."""
    job, engine, read = table.job, table.engine, column_values(table.job)
    shuffled = [index for index in read if index != job.scorer.offset]
    if not shuffled:
        return 0, {}
    size = max(FEWEST_ROWS, min(MOST_ROWS, CELLS // len(read) ** 2))
    # A hash of its position puts the rows in an order that is random, yet the same in every run.
    engine.rows(
        f"""
        CREATE TABLE xgb_sample AS
        SELECT ROW_NUMBER() OVER (ORDER BY xgb_hash) AS xgb_place,
            {", ".join(f"{sql} AS xgb_{index}" for index, sql in read.items())}
        FROM (SELECT *, MD5(CAST({KEY} AS TEXT)) AS xgb_hash FROM {table.relation}
            ORDER BY xgb_hash LIMIT {size})
        """
    )
    [(size,)] = engine.rows("SELECT COUNT(*) FROM xgb_sample")
    # In each copy of the sample, one column comes from the next row. In copy -1, none does.
    mixed = (f"IF(xgb_copy = {i}, other.xgb_{i}, own.xgb_{i}) AS xgb_{i}" for i in read)
    copies = f"""(
        SELECT own.xgb_place, xgb_copy, {", ".join(mixed)}
        FROM xgb_sample AS own
        JOIN xgb_sample AS other ON other.xgb_place = own.xgb_place % {size} + 1
        CROSS JOIN (SELECT UNNEST({[-1, *shuffled]}) AS xgb_copy)
    )"""
    source = Source(copies, {i: f"xgb_{i}" for i in read}, ("xgb_place", "xgb_copy"))
    engine.rows(f"CREATE TABLE xgb_shuffled AS {scored(job, source)}")

    scores, classes = (
        list(map(DUCKDB.identifier, named(job.outputs, role))) for role in (Role.SCORE, Role.CLASS)
    )
    changes = [f"ABS(b.{name} - a.{name})" for name in scores]
    changes = changes or [f"CAST(b.{name} <> a.{name} AS INTEGER)" for name in classes]
    found = engine.rows(
        f"""
        SELECT b.xgb_copy, COALESCE(AVG(LIST_AVG([{", ".join(changes)}])), 0) AS change
        FROM xgb_shuffled AS a JOIN xgb_shuffled AS b USING (xgb_place)
        WHERE a.xgb_copy = -1 AND b.xgb_copy >= 0
        GROUP BY 1 ORDER BY CAST(change AS FLOAT) DESC, 1
        """
    )
    return size, {job.scorer.columns[index].name: change for index, change in found}
