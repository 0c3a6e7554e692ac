"""What watches the inputs: the test for unseen labels, and the model and the test for drift."""

import string
from collections.abc import Mapping, Sequence

from xgb2sql.dbt.jinja import hole, literal, template
from xgb2sql.dbt.models import model_head
from xgb2sql.dbt.target import Target
from xgb2sql.ir.columns import Column
from xgb2sql.reports.drift.query import (
    among,
    as_values,
    counts_query,
    drift_query,
    input_values,
    score_values,
    slots_query,
    value,
)
from xgb2sql.reports.drift.reference import Labels, Reference
from xgb2sql.sql.job import Job
from xgb2sql.sql.syntax.dialect import Dialect
from xgb2sql.sql.syntax.query import Query, select, verbatim

MAX_UNSEEN_LABELS = 5  # to name for each column


def labels_test_file(job: Job, target: Target, reference: Reference | None) -> str | None:
    dialect, limit = job.dialect, min(target.warn_unseen, target.fail_unseen)
    columns = {i: c for i, c in enumerate(job.scorer.used.values()) if c.labels}
    if not columns or limit == 1:
        return None
    values = {i: sql for i, sql in input_values(job).items() if i in columns}
    counts = _union([_label_counts(i, c, reference, dialect) for i, c in columns.items()])
    of_column = "OVER (PARTITION BY column_name)"
    by_count = "ORDER BY row_count DESC, label)"
    judged = [
        "*",
        f"ROW_NUMBER() OVER (PARTITION BY column_name, kind {by_count} AS place",
        f"SUM(row_count) {of_column} AS all_rows",
        f"SUM(CASE WHEN kind = 'known' THEN 1 ELSE 0 END) {of_column} AS known_labels",
    ]
    ranked = [
        "column_name, label, row_count",
        f"SUM(row_count) {of_column} / {dialect.cast('all_rows', 'DOUBLE')} AS unseen_share",
        f"ROW_NUMBER() OVER (PARTITION BY column_name {by_count} AS commonest",
    ]
    unseen = "WHERE kind = 'unseen' OR (kind = 'first' AND (place > 1 OR known_labels = 0))"
    worst = (
        f"WHERE unseen_share > {dialect.number(limit)} AND commonest <= {MAX_UNSEEN_LABELS}",
        "ORDER BY unseen_share DESC, column_name, commonest",
    )
    query = (
        _rows_of("upstream")
        .then("source_rows", select(as_values(values), "source_rows"))
        .then("xgb_values", counts)
        .then("xgb_counts", select(judged, "xgb_counts"))
        .then("xgb_judged", select(ranked, "xgb_judged", unseen))
        .then(
            "xgb_unseen",
            select(["column_name, label, row_count, unseen_share"], "xgb_unseen", *worst),
        )
    )
    failing = f"> 0 AND MAX(unseen_share) > {target.fail_unseen!r}"
    line = (
        "row[0] ~ ' holds \"' ~ row[1] ~ '\" in ' ~ row[2] ~ ' rows. Training never saw '\n"
        "      ~ (100 * row[3] | float) | round(1) ~ '% of its values.'"
    )
    return (
        f"{{{{ config(error_if={literal(failing)}) }}}}\n"
        "-- The commonest labels that the model does not know, and their column's share of such.\n"
        f"-- depends_on: {{{{ ref({literal(target.name)}) }}}}\n"
        f"{_logging_test(query, line, target, target.upstream)}"
    )


def drift_model_file(job: Job, target: Target, reference: Reference) -> str:
    """It reads the scores where they lie, so it stays small whatever the model's size."""
    sides = {"upstream": input_values(job), "scores": score_values(job)}
    query, name, slots = None, "", []
    for side, values in filter(lambda pair: pair[1], sides.items()):
        rows = _rows_of(side).then(f"{side}_rows", select(as_values(values), f"{side}_rows"))
        query, name = query.then(name, rows) if query else rows, f"{side}_values"
        slots.append(slots_query(job, {i: reference.bins[i] for i in values}, name, job.dialect))
    assert query
    whole = drift_query(counts_query(query.then(name, _union(slots))), reference, job.dialect)
    holes = {"upstream": target.upstream, "scores": f"ref({literal(target.name)})"}
    return f"{model_head(job, target, 'table')}{_filled(whole, holes)}\n"


def drift_test_file(job: Job, target: Target) -> str:
    limit, column = job.dialect.number(target.max_psi), job.dialect.identifier("column", True)
    query = select(
        [f"{column}, psi"], hole("upstream"), f"WHERE psi > {limit}", "ORDER BY psi DESC"
    )
    line = "row[0] ~ ' has drifted, with an index of ' ~ row[1] | float | round(2) ~ '.'"
    return (
        "{{ config(severity='warn') }}\n"
        "-- The columns that are no longer distributed as they were in the reference rows.\n"
        f"{_logging_test(query, line, target, f'ref({literal(target.drift)})')}"
    )


def _label_counts(i: int, column: Column, reference: Reference | None, dialect: Dialect) -> Query:
    x, known, first = value(i), column.labels or (), ""
    if reference and isinstance(bins := reference.columns[i].bins, Labels):
        known = tuple(dict.fromkeys([*known, *bins.labels]))
    elif column.may_lack_first:
        first = f"\n    WHEN {_may_be_first(x, list(map(str, known)), dialect)} THEN 'first'"
    figures = [
        f"{dialect.label(column.name)} AS column_name",
        f"{dialect.cast(x, 'TEXT')} AS label",
        "COUNT(*) AS row_count",
        f"CASE WHEN {among(x, known, dialect)} THEN 'known'{first} ELSE 'unseen' END AS kind",
    ]
    return select(figures, "xgb_values", f"WHERE {x} IS NOT NULL GROUP BY {x}")


def _may_be_first(x: str, known: Sequence[str], dialect: Dialect) -> str:
    """The label that drop_first drops sorts before the rest, by Python's order, not a collation."""
    test = f"NOT {among(f'LOWER({x})', map(str.lower, known), dialect)}"
    if later := [letter for letter in sorted(string.ascii_letters) if letter > min(known)[:1]]:
        test += f" AND NOT {among(f'SUBSTRING({x}, 1, 1)', later, dialect)}"
    return test


def _logging_test(query: Query, line: str, target: Target, relation: str) -> str:
    """A test that also prints a line for each of its rows. dbt itself only counts them."""
    return (
        f"{{% set query %}}\n{_filled(query, {'upstream': relation})}\n{{% endset %}}\n"
        f"{{% if execute and flags.WHICH in ['build', 'test'] and not {relation}.is_cte %}}\n"
        "  {% for row in run_query(query) %}\n"
        f"    {{% do log({literal(f'{target.name}: ')} ~ {line}, info=true) %}}\n"
        "  {% endfor %}\n{% endif %}\n{{ query }}\n"
    )


def _rows_of(side: str) -> Query:
    return verbatim(f"SELECT * FROM {hole(side)}")


def _union(queries: Sequence[Query]) -> Query:
    return Query((), tuple(line for query in queries for line in ("UNION ALL", *query.lines))[1:])


def _filled(query: Query, relations: Mapping[str, str]) -> str:
    return template(str(query), {hole(side): f"{{{{ {x} }}}}" for side, x in relations.items()})
