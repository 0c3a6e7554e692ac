"""The query that verify runs: the delivered one and its variants, over the same raw rows."""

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
from xgb2sql.verification.slices import Slices, position_of_sums
from xgb2sql.verification.tally import CHOSEN

ROWS = "xgb_raw"  # the relation with the rows to check, each of which has a KEY


class Variant(NamedTuple):
    """One way of scoring the rows: the delivered one, or one that shows more."""

    parts: Sequence[Scoring]
    results: dict[str, str]  # SQL for what to fetch from the last part, by name


def as_checked(delivered: Sequence[Scoring]) -> list[str]:
    """The text that verify runs. It lacks the names of the table and of the kept columns."""
    queries = (str(scores.reading(ROWS, KEY).query) for scores in delivered)
    return [delivered[0].job.dialect.name, *queries]


def variants_of(delivered: Sequence[Scoring], own_rows: bool) -> list[Variant]:
    """The delivered query, and then variants that show what it hides.

    One explains every row, where the user's explains only some. Another gives the margins.
    """
    job, (*earlier, last) = delivered[0].job, delivered
    if last.part.term_tables:  # CTEs take the place of the tables that explanations read
        source = replace(last.source, term_tables=tuple(_term_ctes(last)))
        delivered = [*earlier, scoring(job, last.part, source)]
    if not own_rows:  # generated rows have a column in the place of each expression of the user's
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
        position = position_of_sums(last.stages)
        sums = last.stages[position].terms
        stages = [*last.stages[: position + 1], Stage("xgb_margins", unchanged(sums))]
        margins = named(outputs_of(job.scorer, margin=True), Role.MARGIN)
        parts = map(_keeping_the_key, [*earlier, replace(last, stages=stages)])
        variants.append(Variant(list(parts), dict(zip(margins, sums, strict=True))))
    return variants


def _keeping_the_key(scores: Scoring) -> Scoring:
    return replace(scores, source=replace(scores.source, keep=(KEY,)))


def _term_ctes(scores: Scoring) -> dict[str, str]:
    queries = enumerate(loads(scores.job, scores.part), start=1)
    return {f"xgb_table_{number}": str(query) for number, query in queries}


def _results_of(job: Job) -> dict[str, str]:
    results = {output.name: job.dialect.identifier(output.name) for output in job.outputs}
    if job.explanation:
        results[CHOSEN] = f"COALESCE({job.explanation.where or 'TRUE'}, FALSE)"
    return results


def side_by_side(
    variants: Sequence[Variant],
    given: Sequence[str],
    hidden: Sequence[str] = (),
    slices: Slices | None = None,
) -> Query:
    """For each of ROWS, in order: the values of the SQL in `given`, then each variant's results.

    The variants do not see the `hidden` columns, which only DuckDB can leave out.
    """
    listed = ", ".join([KEY, *(f"{sql} AS xgb_{i}" for i, sql in enumerate(given))])
    first = {"xgb_given": f"SELECT {listed} FROM {ROWS}", **_term_ctes(variants[0].parts[-1])}
    source = ROWS
    if hidden and not slices:  # slices keep no columns anyway
        source = "xgb_table"
        first[source] = f"SELECT * EXCLUDE ({', '.join(hidden)}) FROM {ROWS}"
    columns, queries = [f"xgb_given.xgb_{i}" for i in range(len(given))], []
    for number, (parts, results) in enumerate(variants):
        query = _sliced(parts, source, slices) if slices else _chained(parts, source)
        names = [f"{sql} AS xgb_result_{i}" for i, sql in enumerate(results.values())]
        queries.append(query.then("xgb_outputs", select([KEY, *names], "xgb_outputs")))
        columns += (f"xgb_{number}.xgb_result_{i}" for i in range(len(results)))
    joins = (f"LEFT JOIN xgb_{number} USING ({KEY})" for number in range(len(variants)))
    ctes = (*(Cte(name, (sql,)) for name, sql in first.items()), *_sharing(queries))
    return replace(select(columns, "xgb_given", *joins, f"ORDER BY {KEY}"), ctes=ctes)


def _chained(parts: Sequence[Scoring], relation: str) -> Query:
    *earlier, last = parts
    ctes = []
    for scores in earlier:
        lines = scores.reading(relation, KEY).query.lines
        ctes.append(Cte(relation := f"xgb_part_{scores.part.number}", lines))
    query = last.reading(relation, KEY).query
    return replace(query, ctes=(*ctes, *query.ctes))


def _sliced(parts: Sequence[Scoring], relation: str, slices: Slices) -> Query:
    *earlier, last = map(_keeping_the_key, parts)
    for scores in earlier:
        relation = slices.stored(slices.rest_of(scores.reading(relation, KEY)))
    return slices.rest_of(last.reading(relation, KEY)).query


def _sharing(queries: Sequence[Query]) -> list[Cte]:
    """A CTE for each query. The CTEs with which they all start come first, and only once."""
    alike = takewhile(
        lambda same: len(set(same)) == 1, zip(*(q.ctes for q in queries), strict=False)
    )
    shared = [first for first, *_ in alike]
    own = (replace(query, ctes=query.ctes[len(shared) :]) for query in queries)
    return [*shared, *(Cte(f"xgb_{number}", query.lines) for number, query in enumerate(own))]


def raw_values(job: Job) -> list[str]:
    """SQL for each input column, without any cast of ours.

    Only a division in the user's own SQL is made one of doubles, as it would be in Python.
    """
    values = column_values(job)
    for index in values.keys() & job.scorer.expressions.keys():
        parsed = expression(job, index)
        for division in list(parsed.find_all(exp.Div)):
            if division.args.get("typed") or job.dialect.quotient_decimals:
                division.set("this", exp.cast(division.left, "DOUBLE", copy=False))
        values[index] = job.dialect.sql(parsed)
    return list(values.values())
