"""Another dialect's SQL, made to run in DuckDB."""

import re
from dataclasses import replace

import sqlglot
from sqlglot import exp

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.sql.job import Job
from xgb2sql.sql.query.source import expression
from xgb2sql.sql.syntax.dialect import Dialect, raw

EXACT = "(?i)_bin$|^(binary|case_sensitive|c)$"  # collations that compare as DuckDB does


def for_duckdb(job: Job) -> Job:
    """The same scores, where it is the rows that are examined and not the SQL."""
    expressions = {
        index: read_back(job.dialect.sql(expression(job, index)), job.dialect)
        for index in job.scorer.expressions.keys() & job.scorer.used.keys()
    }
    options = replace(job.options, dialect="duckdb", quote="always")
    return Job(replace(job.scorer, expressions={**job.scorer.expressions, **expressions}), options)


def read_back(sql: str, dialect: Dialect) -> str:
    """Another dialect's text, as sqlglot translates it."""
    if dialect.sqlglot == "duckdb":
        return sql
    try:
        query = dialect.parse(sql)
    except sqlglot.errors.ParseError as error:
        raise Xgb2SqlError(
            f"sqlglot cannot read the SQL back at {error.errors[0]['highlight']!r}. If that is the "
            f"name of a column, pass {flag('quote', 'columns')}."
        ) from None
    for node in reversed(list(query.walk())):  # the innermost first
        if (rewritten := _in_duckdb(node, dialect)) is not None:
            node.replace(rewritten)
    return query.sql("duckdb", copy=False, comments=False)


def _in_duckdb(node: exp.Expr, dialect: Dialect) -> exp.Expr | None:
    """What takes the place of a node that sqlglot would mistranslate, or not translate."""
    match node:
        case exp.Literal(this=str(digits)) if node.is_number and "." in digits:
            is_double = "e" not in digits.lower() and dialect.number(0.1) == "0.1"
            return exp.Literal.number(digits + "e0") if is_double else None
        case exp.Cast():
            return dialect.in_duckdb(node) or _cast(node, dialect)
        case exp.Div() if node.args.get("typed"):  # DuckDB's // truncates only integers, too
            return exp.IntDiv(this=node.left, expression=node.right)
        case exp.Div() if dialect.quotient_decimals:
            exact, product = node.sql("duckdb"), (node.left * node.right).sql("duckdb")
            rounded = f"ROUND({exact}, {dialect.quotient_decimals})"
            return raw(f"IF(TYPEOF({product}) IN ('FLOAT', 'DOUBLE'), {exact}, {rounded})")
        case exp.Collate(this=exp.Expr() as text) if re.search(EXACT, node.expression.name):
            return text
        case exp.Anonymous() if template := dialect.duckdb_functions.get(node.name.upper()):
            return raw(template.format(*(each.sql("duckdb") for each in node.expressions)))
    return dialect.in_duckdb(node)


def _cast(cast: exp.Cast, dialect: Dialect) -> exp.Expr | None:
    if cast.to.this in (exp.DataType.Type.CHARACTER_SET, exp.DataType.Type.VARCHAR):  # also (MAX)
        cast.set("to", exp.DataType.build("TEXT"))
    if cast.to.is_type("FLOAT") and dialect.cast("x", "FLOAT") == dialect.cast("x", "DOUBLE"):
        cast.set("to", exp.DataType.build("DOUBLE"))
    if cast.to.is_type("DOUBLE") and not dialect.is_nan:  # a loader would have stored NULL
        return raw(f"NULLIF({cast.sql('duckdb')}, 'NaN')")
    return None
