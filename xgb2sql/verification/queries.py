"""The query that verify runs: the user's own, beside its variants, over the same raw rows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from sqlglot import exp

from xgb2sql.engines.duck import KEY
from xgb2sql.ir.outputs import Role, named, outputs_of
from xgb2sql.sql.explain.tables import loads
from xgb2sql.sql.job import Job
from xgb2sql.sql.query.scoring import Scoring, scoring
from xgb2sql.sql.query.source import column_values, expression, probe_names
from xgb2sql.sql.syntax.query import Cte, Query, select
from xgb2sql.sql.syntax.stage import Stage, unchanged
from xgb2sql.verification import feeds
from xgb2sql.verification.expected import Expected
from xgb2sql.verification.slices import Slices, is_too_large
from xgb2sql.verification.tally import CHOSEN

ROWS = "xgb_raw"


class Variant(NamedTuple):
    parts: Sequence[Scoring]
    results: dict[str, str]  # SQL for what to fetch from the last, by name


class Plan(NamedTuple):
    tables: dict[str, str]  # queries whose rows must be stored first, by name
    query: str

    def statements(self, rows: str) -> list[str]:
        """Over the rows of this query. The last gives the results."""
        first = f"WITH {ROWS} AS MATERIALIZED ({rows})"
        return [
            *(
                f"CREATE OR REPLACE TABLE {name} AS {first} FROM ({sql})"
                for name, sql in self.tables.items()
            ),
            f"{first},{self.query.removeprefix('WITH')}",
        ]


def as_checked(delivered: Sequence[Scoring]) -> list[str]:
    """Equal for jobs that differ only in what verify leaves out: the names of table and keys."""
    queries = (str(scores.reading(ROWS, KEY).query) for scores in delivered)
    return [delivered[0].job.dialect.name, *queries]


def variants_of(delivered: Sequence[Scoring], own_rows: bool) -> list[Variant]:
    """The delivered queries, and what they hide: rows not explained, and their margins.

    Probes stand in for any expression, and steps of the query for any tables of terms.
    """
    job, (*earlier, last) = delivered[0].job, delivered
    if last.part.term_tables:
        source = replace(last.source, term_tables=tuple(_term_steps(last)))
        delivered = [*earlier, scoring(job, last.part, source)]
    if not own_rows:
        names, used = probe_names(job), job.scorer.used
        if probed := {i: name for i, name in names.items() if name != used[i].name}:
            first, *later = delivered
            source = replace(first.source, values={**first.source.values, **probed})
            delivered = [scoring(job, first.part, source), *later]
    *earlier, last = delivered
    variants = [Variant(delivered, _results_of(job))]
    if job.options.explain_where:
        everywhere = replace(job, options=replace(job.options, explain_where=None))
        explained = scoring(everywhere, last.part, last.source)
        variants.append(Variant([*earlier, explained], _results_of(everywhere)))
    if not job.options.margin:
        position, stage = [(i, stage) for i, stage in enumerate(last.stages) if stage.terms][-1]
        stages = [*last.stages[: position + 1], Stage("xgb_margins", unchanged(stage.terms))]
        margins = named(outputs_of(job.scorer, margin=True), Role.MARGIN)
        results = dict(zip(margins, stage.terms, strict=True))
        parts = map(_keeping_the_key, [*earlier, replace(last, stages=stages)])
        variants.append(Variant(list(parts), results))
    return variants


def _keeping_the_key(scores: Scoring) -> Scoring:
    return replace(scores, source=replace(scores.source, keep=(KEY,)))


def _term_steps(scores: Scoring) -> dict[str, str]:
    queries = enumerate(loads(scores.job, scores.part), start=1)
    return {f"xgb_table_{number}": str(query) for number, query in queries}


def _results_of(job: Job) -> dict[str, str]:
    results = {output.name: job.dialect.identifier(output.name) for output in job.outputs}
    if job.explanation:
        results[CHOSEN] = f"COALESCE({job.explanation.where or 'TRUE'}, FALSE)"
    return results


def side_by_side(
    variants: list[Variant], engine: feeds.Engine, own_rows: bool, expected: Expected | None
) -> Plan:
    """Its query gives each row's raw values, then each variant's results, in order."""
    delivered, scored, joins = variants[0].parts, list[str](), []
    job, slices = delivered[0].job, None
    given = _raw_values(job) if own_rows else []
    given += map(job.dialect.identifier, expected.columns if expected else ())
    listed = ", ".join([KEY, *(f"{sql} AS xgb_{i}" for i, sql in enumerate(given))])
    steps = {"xgb_given": f"SELECT {listed} FROM {ROWS}", **_term_steps(delivered[-1])}
    source = ROWS
    if is_too_large(delivered, engine):
        slices = Slices(job.dialect, engine)
    elif isinstance(engine, feeds.DuckDB) and expected and expected.columns:
        # The user's table has no such columns, which may well be named like the outputs.
        inputs = {column.name.lower() for column in job.scorer.used.values()}
        if extra := [name for name in expected.columns if name.lower() not in inputs]:
            source, left_out = "xgb_table", ", ".join(map(job.dialect.identifier, extra))
            steps[source] = f"SELECT * EXCLUDE ({left_out}) FROM {ROWS}"
    queries = []
    for number, (parts, results) in enumerate(variants):
        query = _sliced(parts, source, slices) if slices else _chained(parts, source)
        names = [f"{sql} AS xgb_result_{i}" for i, sql in enumerate(results.values())]
        queries.append(query.then("xgb_outputs", select([KEY, *names], "xgb_outputs")))
        scored += (f"xgb_{number}.xgb_result_{i}" for i in range(len(results)))
        joins.append(f"LEFT JOIN xgb_{number} USING ({KEY})")
    raw = [f"xgb_given.xgb_{i}" for i in range(len(given))]
    own = len(job.scorer.used) * own_rows
    final = select([*raw[:own], *scored, *raw[own:]], "xgb_given", *joins, f"ORDER BY {KEY}")
    ctes = (*(Cte(name, (sql,)) for name, sql in steps.items()), *_sharing(queries))
    tables = {name: sql for sql, name in slices.tables.items()} if slices else {}
    return Plan(tables, engine.translated(str(replace(final, ctes=ctes))))


def _chained(parts: Sequence[Scoring], relation: str) -> Query:
    *earlier, last = parts
    steps = []
    for scores in earlier:
        lines = scores.reading(relation, KEY).query.lines
        steps.append(Cte(relation := f"xgb_part_{scores.part.number}", lines))
    query = last.reading(relation, KEY).query
    return replace(query, ctes=(*steps, *query.ctes))


def _sliced(parts: Sequence[Scoring], relation: str, slices: Slices) -> Query:
    *earlier, last = map(_keeping_the_key, parts)
    for scores in earlier:
        relation = slices.stored(slices.rest_of(scores.reading(relation, KEY)))
    return slices.rest_of(last.reading(relation, KEY)).query


def _sharing(queries: Sequence[Query]) -> list[Cte]:
    """A step for each query, after the steps that they all start with, which then run once."""
    alike = takewhile(
        lambda same: len(set(same)) == 1, zip(*(q.ctes for q in queries), strict=False)
    )
    shared = [first for first, *_ in alike]
    own = (replace(query, ctes=query.ctes[len(shared) :]) for query in queries)
    return [*shared, *(Cte(f"xgb_{number}", query.lines) for number, query in enumerate(own))]


def _raw_values(job: Job) -> list[str]:
    """Each column without any cast of ours. An expression divides as it would in Python."""
    values = column_values(job)
    for index in values.keys() & job.scorer.expressions.keys():
        parsed = expression(job, index)
        for division in list(parsed.find_all(exp.Div)):
            if division.args.get("typed") or job.dialect.quotient_decimals:
                division.set("this", exp.cast(division.left, "DOUBLE", copy=False))
        values[index] = job.dialect.sql(parsed)
    return list(values.values())
