"""Score rows in the user's own database. Nothing is stored there, so each query stands alone."""

import math
from collections.abc import Iterator, Sequence

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.engines.duck import KEY
from xgb2sql.engines.engine import Engine, Row
from xgb2sql.ir.columns import Value
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import handover
from xgb2sql.sql.publish.layout import query_limit
from xgb2sql.sql.query.scoring import Scoring
from xgb2sql.sql.query.source import column_values, probe_names
from xgb2sql.sql.syntax.query import Query, select, verbatim
from xgb2sql.sql.syntax.stage import unchanged
from xgb2sql.verification.choice import best_rows
from xgb2sql.verification.expected import Expected
from xgb2sql.verification.feeds import Feed, Scored, batch_size, given_columns, unpacked
from xgb2sql.verification.probes import Probes
from xgb2sql.verification.queries import (
    ROWS,
    Variant,
    first_rows,
    in_one_pass,
    keeping,
    side_by_side,
    variants_of,
)
from xgb2sql.verification.reading import require_numbers
from xgb2sql.verification.values import literal

# These bound the time that generated rows take. A query carries about as many bytes of rows as of
# trees, so that planning the trees again is not most of the work.
MIN_ROW_BYTES = 100_000
MAX_QUERIES = 4
# Some engines plan a long list of literals much faster than others, and some much slower.
MAX_QUERIES_ON = {"mysql": 40, "postgres": 40, "sqlite": 40, "duckdb": 10, "athena": 1, "trino": 1}
MAX_ROWS = 20_000
LONG_DOUBLE = -2.2250738585072014e-308  # no double has a longer literal


def generated(engine: Engine, delivered: Sequence[Scoring], probes: Probes) -> Feed:
    """Probe rows as literals: all that the bounds allow, or those that reach the most leaves."""
    job, variants = delivered[0].job, variants_of(delivered, own_rows=False)
    statements = _statements(variants)
    per_query = min(_rows_that_fit(statement, probes) for statement in statements)
    queries = MAX_QUERIES_ON.get(job.dialect.name, MAX_QUERIES)
    if len(probes.rows) <= (most := min(per_query * queries, MAX_ROWS)):
        [(count, positions)] = probes.positions(len(probes.rows))
        chosen, origin = probes.values(positions), "generated rows"
    else:
        chosen, reached = best_rows(job.scorer, job.scorer.model.trees, probes, most)
        count, origin = len(reached), f"{len(reached):,} of the {len(probes.rows):,} generated rows"

    def batches() -> Iterator[Scored]:
        for start in range(0, count, per_query):
            values = {
                index: list(map(job.dialect.held, own[start : start + per_query]))
                for index, own in chosen.items()
            }
            rows = _scored(engine, statements, values, min(per_query, count - start))
            yield from unpacked([rows], variants, values)

    return Feed(batches(), count, f"{engine.description}, on {origin}")


def sampled(
    engine: Engine, delivered: Sequence[Scoring], size: int, expected: Expected | None
) -> Feed | None:
    """The first rows of the table, raw and scored, or None if no one query can hold the model.

    The raw columns travel through the scoring, because an engine that read the sample twice might
    find other rows the second time.
    """
    job, variant = delivered[0].job, variants_of(delivered, own_rows=True)[0]
    given = {f"xgb_given_{i}": sql for i, sql in enumerate(given_columns(job, expected))}
    # Naming the columns spares the others, which the user may have no right to read.
    needs_all = job.scorer.expressions or delivered[0].source.keeps_all
    read = ["*"] if needs_all else list(column_values(job).values())
    widest = max(len(stage.columns) for scores in variant.parts for stage in scores.stages)
    if len(given) + max(widest, len(read)) <= (job.dialect.max_columns or math.inf):
        rows = _sample(job, [*read, *(f"{sql} AS {name}" for name, sql in given.items())], size)
        query = rows.then(ROWS, in_one_pass(variant, list(given), list(given)))
    else:  # Postgres, MySQL and SQLite, which allow few columns, read a CTE only once
        numbered = select([f"ROW_NUMBER() OVER () AS {KEY}", "xgb_first.*"], "xgb_first")
        rows = _sample(job, ["*"], size).then("xgb_first", numbered)
        query = rows.then(ROWS, side_by_side([variant], list(given.values())))
    if _size(query) > _limit(job):
        return None

    def batches() -> Iterator[Scored]:
        for batch in unpacked(engine.batches(str(query), batch_size(job)), [variant], None):
            require_numbers(job, batch.values)
            yield batch

    return Feed(batches(), size, f"{engine.description}, on the first rows of {job.options.table}")


def _sample(job: Job, columns: Sequence[str], size: int) -> Query:
    """Where explanations read the rows twice, a hash of the inputs makes them the same rows."""
    dialect, order = job.dialect, []
    if job.explanation and dialect.row_key == "bins" and job.scorer.used:
        texts = (f"COALESCE({dialect.cast(x, 'TEXT')}, '')" for x in column_values(job).values())
        order.append("ORDER BY MD5(CONCAT({}, ''))".format(", ',', ".join(texts)))
    return first_rows(job, columns or ["*"], size, *order)


def _statements(variants: Sequence[Variant]) -> list[Variant]:
    """Each has one part: the earlier parts of a split model, and then each variant's last."""
    *earlier, last = variants[0].parts
    if not earlier:
        return list(variants)
    sums = unchanged(handover(last.job).sums)
    ends = [(scores, sums) for scores in earlier] + [(v.parts[-1], v.results) for v in variants]
    return [Variant([keeping(scores, [KEY])], results) for scores, results in ends]


def _scored(
    engine: Engine, statements: Sequence[Variant], values: dict[int, list[Value]], count: int
) -> list[Row]:
    """The results of all variants, side by side. Each part's sums go into the next as literals."""
    sums: Sequence[Row] = [()] * count
    results: list[Row] = [()] * count
    for statement in statements:
        (scores,) = statement.parts
        found = engine.rows(str(_over_literals(statement, values, sums)))
        if len(found) != count:
            raise Xgb2SqlError(
                f"The query scores {count:,} rows, and {flag('connection')} returned "
                f"{len(found):,}. Lift any limit that it sets on the rows of a result."
            )
        if scores.part.last:
            results = [(*before, *more) for before, more in zip(results, found, strict=True)]
        else:
            sums = found
    return results


def _over_literals(
    statement: Variant, values: dict[int, list[Value]], sums: Sequence[Row]
) -> Query:
    """`sums` has a row for each row of `values`, with what the part before hands over, if any."""
    (scores,) = statement.parts
    job, dialect, handed = scores.job, scores.job.dialect, handover(scores.job)
    names = probe_names(job) if scores.part.first else handed.values
    columns = {KEY: list(map(str, range(len(sums))))}
    for index, own in values.items():
        column = job.scorer.columns[index]
        columns[dialect.identifier(names[index])] = [literal(column, x, dialect) for x in own]
    for position, name in enumerate([] if scores.part.first else handed.sums):
        columns[name] = [dialect.number(float(row[position])) for row in sums]
    rows = verbatim(dialect.constant_rows(zip(*columns.values(), strict=True), list(columns)))
    return rows.then(ROWS, in_one_pass(statement, [KEY], [], f"ORDER BY {KEY}"))


def _rows_that_fit(statement: Variant, probes: Probes) -> int:
    """How many rows one query takes, even if each has the longest literal of every column."""
    job = statement.parts[0].job

    def longest(index: int) -> Value:
        column, held = job.scorer.columns[index], map(job.dialect.held, probes.candidates[index])
        return max(held, key=lambda value: len(literal(column, value, job.dialect).encode()))

    row = {index: longest(index) for index in job.scorer.used}
    sums = [LONG_DOUBLE] * job.scorer.model.outputs
    one, two, three = (
        _size(_over_literals(statement, {i: [x] * n for i, x in row.items()}, [sums] * n))
        for n in (1, 2, 3)
    )
    if (room := min(_limit(job) - one, max(one, MIN_ROW_BYTES))) < 0:
        remedy = "Leave out the explanations, or use" if job.explanation else "Use"
        raise Xgb2SqlError(
            f"With one generated row a query takes {one:,} bytes, and {job.dialect.title} allows "
            f"{_limit(job):,}. {remedy} {flag('emit_sql')}."
        )
    return 1 + int(room // (max(two - one, three - two) + len(str(MAX_ROWS))))


def _limit(job: Job) -> float:
    """`max_bytes` can split a model for an engine without a limit, but does not give it one."""
    return (job.dialect.max_query_bytes and query_limit(job)) or math.inf


def _size(query: Query) -> int:
    return len(str(query).encode())
