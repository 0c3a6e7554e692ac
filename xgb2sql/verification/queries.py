"""The query that verify runs: the delivered one and its variants, over the same raw rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from xgb2sql.engines.duck import KEY
from xgb2sql.ir.outputs import Role, named, outputs_of
from xgb2sql.sql.explain.tables import loads
from xgb2sql.sql.job import Job
from xgb2sql.sql.query.scoring import SOURCE, Scoring, scoring
from xgb2sql.sql.query.source import column_values, expression, probe_names, row_filter, table_name
from xgb2sql.sql.syntax.query import Cte, Query, select, where
from xgb2sql.sql.syntax.stage import unchanged
from xgb2sql.verification.slices import Slices, position_of_sums
from xgb2sql.verification.tally import CHOSEN

ROWS = "xgb_raw"  # the relation with the rows to check, each of which has a KEY
OUTPUTS = "xgb_outputs"


class Variant(NamedTuple):
    """One way of scoring the rows."""

    parts: Sequence[Scoring]
    results: dict[str, str]  # SQL for what to fetch from the last part, by name


def as_checked(delivered: Sequence[Scoring]) -> list[str]:
    """The text that verify runs. It lacks the names of the table and of the kept columns."""
    queries = (str(scores.reading(ROWS, KEY).query) for scores in delivered)
    return [delivered[0].job.dialect.name, *queries]


def variants_of(delivered: Sequence[Scoring], own_rows: bool) -> list[Variant]:
    """The delivered query, and if that explains only some rows, one that explains them all."""
    job, (*earlier, last) = delivered[0].job, delivered
    if last.part.term_tables:  # CTEs take the place of the tables that explanations read
        source = replace(last.source, term_tables=tuple(cte.name for cte in _term_ctes(last)))
        delivered = [*earlier, scoring(job, last.part, source)]
    if not own_rows:  # generated rows have a column in the place of each expression of the user's
        names, used = probe_names(job), job.scorer.used
        if probed := {i: name for i, name in names.items() if name != used[i].name}:
            first, *later = delivered
            source = replace(first.source, values={**first.source.values, **probed})
            delivered = [scoring(job, first.part, source), *later]
    *earlier, last = delivered
    variants = [_with_margins(Variant(delivered, _results_of(job)))]
    if job.options.explain_where:
        everywhere = replace(job, options=replace(job.options, explain_where=None))
        explained = scoring(everywhere, last.part, last.source)
        variants.append(Variant([*earlier, explained], _results_of(everywhere)))
    return variants


def _with_margins(variant: Variant) -> Variant:
    """The later stages pass the margins on, since a saturated probability hides a wrong leaf."""
    *earlier, last = variant.parts
    if last.job.options.margin:
        return variant
    position = position_of_sums(last.stages) + 1
    passed = {f"xgb_shown_{i}": name for i, name in enumerate(last.stages[position - 1].terms)}
    position += bool(last.job.scorer.model.divisors)  # the next stage makes means of those sums
    stages = last.stages[:position]
    for stage in last.stages[position:]:
        stages.append(replace(stage, columns=stage.columns | passed))
        passed = unchanged(passed)
    names = named(outputs_of(last.job.scorer, margin=True), Role.MARGIN)
    results = variant.results | dict(zip(names, passed, strict=True))
    return Variant([*earlier, replace(last, stages=stages)], results)


def keeping(scores: Scoring, columns: Sequence[str]) -> Scoring:
    return replace(scores, source=replace(scores.source, keep=tuple(columns)))


def _term_ctes(scores: Scoring) -> list[Cte]:
    queries = enumerate(loads(scores.job, scores.part), start=1)
    return [Cte(f"xgb_table_{number}", query.lines) for number, query in queries]


def _results_of(job: Job) -> dict[str, str]:
    results = {output.name: job.dialect.identifier(output.name) for output in job.outputs}
    if job.explanation:
        results[CHOSEN] = f"COALESCE({job.explanation.where or 'TRUE'}, FALSE)"
    return results


def in_one_pass(
    variant: Variant, carried: Sequence[str], fetched: Sequence[str], *clauses: str
) -> Query:
    """For each of ROWS: the `fetched` ones of its `carried` columns, and then the results."""
    query = _chained(variant.parts, ROWS, carried)
    query = replace(query, ctes=(*_term_ctes(variant.parts[-1]), *query.ctes))
    return query.then(OUTPUTS, select([*fetched, *_numbered(variant)], OUTPUTS, *clauses))


def side_by_side(
    variants: Sequence[Variant],
    given: Sequence[str],
    hidden: Sequence[str] = (),
    slices: Slices | None = None,
) -> Query:
    """For each of ROWS, in order: the values of the SQL in `given`, then each variant's results.

    These are joined by KEY, so ROWS must be the same each time that it is read. The variants do
    not see the `hidden` columns, which only DuckDB can leave out.
    """
    raw = select([KEY, *(f"{sql} AS xgb_{i}" for i, sql in enumerate(given))], ROWS)
    ctes, source = [Cte("xgb_given", raw.lines), *_term_ctes(variants[0].parts[-1])], ROWS
    if hidden and not slices:  # slices keep no columns anyway
        source = "xgb_table"
        ctes.append(Cte(source, select([f"* EXCLUDE ({', '.join(hidden)})"], ROWS).lines))
    columns, joins = [f"xgb_given.xgb_{i}" for i in range(len(given))], []
    for number, variant in enumerate(variants):
        parts, name = variant.parts, f"xgb_variant_{number}"
        query = _sliced(parts, source, slices) if slices else _chained(parts, source, [KEY])
        query = query.then(OUTPUTS, select([KEY, *_numbered(variant)], OUTPUTS))
        query = query.nested() if number else query  # the variants have CTEs of the same names
        ctes += (*query.ctes, Cte(name, query.final))
        columns += (f"{name}.xgb_result_{i}" for i in range(len(variant.results)))
        joins.append(f"LEFT JOIN {name} USING ({KEY})")
    return replace(select(columns, "xgb_given", *joins, f"ORDER BY {KEY}"), ctes=tuple(ctes))


def _numbered(variant: Variant) -> list[str]:
    return [f"{sql} AS xgb_result_{i}" for i, sql in enumerate(variant.results.values())]


def _chained(parts: Sequence[Scoring], relation: str, carried: Sequence[str]) -> Query:
    """One query for all parts, in which each reads the one before it and not a staging table."""
    ctes = []
    for scores in parts:
        scores = scores.reading(relation, KEY)
        query = (scores if scores.source.keeps_all else keeping(scores, carried)).query
        ctes.append(Cte(relation := f"xgb_part_{scores.part.number}", query.lines))
    return replace(query, ctes=(*ctes[:-1], *query.ctes))


def _sliced(parts: Sequence[Scoring], relation: str, slices: Slices) -> Query:
    *earlier, last = (keeping(scores, [KEY]) for scores in parts)
    for scores in earlier:
        relation = slices.stored(slices.rest_of(scores.reading(relation, KEY)))
    return slices.rest_of(last.reading(relation, KEY)).query


def first_rows(job: Job, columns: Sequence[str], size: int, *order: str) -> Query:
    """A sample of those rows of the user's table that the SQL would score."""
    clauses = *where(row_filter(job)), *order, f"LIMIT {size}"
    return select(columns, f"{table_name(job).sql()} AS {SOURCE}", *clauses)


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
