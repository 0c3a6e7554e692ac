"""Rows to check and their scores, in batches. Here they are scored on this machine."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from xgb2sql.data.rows import load, name_of
from xgb2sql.engines import duck, sqlite
from xgb2sql.engines.duck import DUCKDB, KEY, TABLE, DuckDBEngine
from xgb2sql.engines.emulator import Emulator
from xgb2sql.engines.engine import Row
from xgb2sql.ir.columns import Column, Value
from xgb2sql.options import Data
from xgb2sql.sql.job import Job
from xgb2sql.sql.query.scoring import Scoring
from xgb2sql.sql.query.source import probe_names
from xgb2sql.verification.expected import Expected
from xgb2sql.verification.probes import Probes
from xgb2sql.verification.queries import ROWS, Variant, raw_values, side_by_side, variants_of
from xgb2sql.verification.slices import Slices, is_too_large
from xgb2sql.verification.tally import Results
from xgb2sql.verification.values import column_type, literal

CELLS_PER_BATCH = 2_000_000
MAX_BATCH = 50_000
ROWS_PER_QUERY = 250_000  # enough to outweigh the planning, and few enough to show progress

Values: TypeAlias = Mapping[int, Sequence[Any]]  # raw values, by the index of their column


class Scored(NamedTuple):
    rows: int
    values: Values
    results: Sequence[Results]  # of each variant of the query
    expected: Sequence[Sequence[Any]]  # the columns with the user's own predictions


class Feed(NamedTuple):
    batches: Iterable[Scored]
    size: int  # the number of rows, or the most that there can be
    description: str  # of the engine and the rows, for the report
    emulated: bool = False  # DuckDB takes the place of the dialect's own engine


class Chunk(NamedTuple):
    """A query for some of the rows, each with a KEY. Generated rows come with their values."""

    sql: str
    values: Values | None = None


def batch_size(job: Job) -> int:
    scorer, preparation = job.scorer, job.scorer.preparation
    width = len(scorer.model.features)
    if preparation and not (preparation.traced or scorer.dummies or job.explanation):
        # One-hot features may be sparse. If they are not, the pipeline's oracle cuts the batch.
        width = len(scorer.columns) + len(scorer.model.used)
    width += 3 * scorer.model.outputs
    return max(1, min(MAX_BATCH, CELLS_PER_BATCH // width))


@contextmanager
def locally(
    delivered: Sequence[Scoring], data: Data, probes: Probes, expected: Expected | None
) -> Iterator[Feed]:
    """DuckDB reads or makes the rows. It scores them too, unless the SQL is SQLite's."""
    job, variants = delivered[0].job, variants_of(delivered, own_rows=data is not None)
    with ExitStack() as stack:
        scratch = DuckDBEngine(
            stack.enter_context(duck.connect(None if data is None else name_of(data)))
        )
        if data is None:
            size, given, origin = len(probes.rows), [], "generated rows"
            chunks = _generated(scratch, job, probes)
        else:
            size = load(scratch.connection, data, job, numbers=expected.columns if expected else ())
            if expected:
                expected.require_rows(size)
            name = Path(data).name if isinstance(data, str | PathLike) else name_of(data)
            given, origin = given_columns(job, expected), f"the rows of {name}"
            chunks = _loaded(size)

        engine: DuckDBEngine | sqlite.SQLiteEngine = scratch
        if job.dialect.name == "sqlite":
            engine = stack.enter_context(sqlite.connect())
        elif job.dialect.name != "duckdb":
            engine = Emulator(scratch.connection, job.dialect)
        hidden, slices = [], None
        if isinstance(engine, DuckDBEngine):
            hidden = _not_in_the_source(job, expected)
            slices = Slices(engine) if is_too_large(delivered, engine) else None
        query = str(side_by_side(variants, given, hidden, slices))

        def batches() -> Iterator[Scored]:
            for chunk in chunks:
                if isinstance(engine, sqlite.SQLiteEngine):
                    rows = chain.from_iterable(scratch.batches(chunk.sql, batch_size(job)))
                    engine.load(ROWS, scratch.connection.sql(chunk.sql).columns, rows)
                else:
                    scratch.store(ROWS, chunk.sql)
                if slices:
                    slices.store()
                yield from unpacked(engine.batches(query, batch_size(job)), variants, chunk.values)

        has_terms = any(any(stage.terms.values()) for stage in delivered[-1].stages)
        how = engine.description + ", a slice of the trees at a time" * bool(slices and has_terms)
        yield Feed(batches(), size, f"{how}, on {origin}", isinstance(engine, Emulator))


def given_columns(job: Job, expected: Expected | None) -> list[str]:
    """SQL for what is fetched of the user's own rows: the inputs, and any predictions."""
    return [*raw_values(job), *map(job.dialect.identifier, expected.columns if expected else ())]


def unpacked(
    fetched: Iterable[Sequence[Row]], variants: Sequence[Variant], generated: Values | None
) -> Iterator[Scored]:
    """Each row has the results of each variant. The user's own rows start with `given_columns`."""
    used, start = variants[0].parts[0].job.scorer.used, 0
    width = sum(len(variant.results) for variant in variants)
    for rows in fetched:
        columns = list(zip(*rows, strict=True))
        given, scored = columns[:-width], iter(columns[-width:])
        values: Values
        if generated is None:
            values = dict(zip(used, given, strict=False))
        else:
            values = {index: own[start : start + len(rows)] for index, own in generated.items()}
        results = [{name: next(scored) for name in variant.results} for variant in variants]
        yield Scored(len(rows), values, results, given[len(used) :])
        start += len(rows)


def _generated(scratch: DuckDBEngine, job: Job, probes: Probes) -> Iterator[Chunk]:
    """Each row picks its values from lists, by positions that numpy hands over.

    numpy could not hand over the values themselves, because it has only NaN for a NULL.
    """
    columns = [KEY]
    for index, name in probe_names(job).items():
        listed = _list_of(job.scorer.columns[index], probes.candidates[index])
        columns.append(f"{listed}[p{index} + 1] AS {DUCKDB.identifier(name)}")
    for rows, positions in probes.positions(min(ROWS_PER_QUERY, 10 * batch_size(job))):
        arrays = {f"p{index}": column for index, column in positions.items()}
        scratch.connection.register("positions", {KEY: np.arange(rows), **arrays})
        yield Chunk(f"SELECT {', '.join(columns)} FROM positions", probes.values(positions))


def _list_of(column: Column, values: Sequence[Value]) -> str:
    if column_type(column) != "DOUBLE":
        return f"[{', '.join(literal(column, value, DUCKDB) for value in values)}]"
    # One string takes far less time and memory than a literal for each number.
    return f"CAST('[{','.join('NULL' if x is None else str(x) for x in values)}]' AS DOUBLE[])"


def _loaded(count: int) -> Iterator[Chunk]:
    for start in range(0, count, ROWS_PER_QUERY):
        yield Chunk(f"FROM {TABLE} WHERE {KEY} BETWEEN {start + 1} AND {start + ROWS_PER_QUERY}")


def _not_in_the_source(job: Job, expected: Expected | None) -> list[str]:
    """The columns of the user's predictions, which `--keep '*'` might confuse with the outputs."""
    inputs = {column.name.lower() for column in job.scorer.used.values()}
    names = expected.columns if expected else ()
    return [job.dialect.identifier(name) for name in names if name.lower() not in inputs]
