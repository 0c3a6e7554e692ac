"""Where a query's rows come from, and which of their columns it reads and keeps."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import sqlglot
from sqlglot import exp

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.sql.job import Job
from xgb2sql.sql.syntax.dialect import Dialect, storable
from xgb2sql.sql.syntax.names import TableName, column

DEFAULT_TABLE = "features"
VERSION, SCORED_AT = "model_version", "scored_at"


@dataclass(frozen=True)
class Source:
    relation: str  # SQL to follow FROM
    values: Mapping[int, str]  # SQL for each input column that is used
    keep: tuple[str, ...] = ()  # SQL for each kept column, or just "*"
    names: frozenset[str] | None = frozenset()  # what helpers must avoid; None if unknown
    constants: Mapping[str, str] = field(default_factory=dict)  # further output columns
    needs_alias: bool = False  # a column has the table's name, and BigQuery would take the table
    conditions: tuple[str, ...] = ()  # SQL that a row must meet to be read
    term_tables: tuple[str, ...] = ()  # SQL for the name of each that the part reads

    @property
    def keeps_all(self) -> bool:
        return self.keep == ("*",)


def table_name(job: Job) -> TableName:
    table = job.options.table
    return TableName(DEFAULT_TABLE if table is None else table, job.dialect, flag("table"))


def users_table(job: Job) -> Source:
    table, kept, scorer = table_name(job), job.options.kept, job.scorer
    if kept == ("*",):
        return Source(table.sql(), column_values(job), kept, names=None)
    columns = [*kept, *(column.name for column in scorer.used.values())]
    clash = table.last.lower() in map(str.lower, [*columns, *scorer.expressions.values()])
    names = frozenset({*kept, table.last})
    return Source(table.sql(), column_values(job), _kept(job), names, needs_alias=clash)


def stamps(job: Job) -> dict[str, str]:
    """SQL for the columns that say which model scored a row, and when, by their names."""
    dialect, options, added = job.dialect, job.options, {}
    if (version := options.model_version) is not None:
        text = dialect.label(job.version if version == "fingerprint" else version)
        added[VERSION] = dialect.cast(text, dialect.version_type)
    if options.scored_at:
        added[SCORED_AT] = dialect.now(updated=False)
    for name in added:
        if name in map(str.lower, options.kept):
            raise Xgb2SqlError(
                f"{flag(name)} adds the column {name}. Leave it out of {flag('keep')}."
            )
    return {dialect.identifier(name): sql for name, sql in added.items()}


def row_filter(job: Job) -> tuple[str, ...]:
    """SQL for the condition of --where, if there is one."""
    if job.options.where is None:
        return ()
    return (job.dialect.escaped(job.dialect.sql(_parsed(job, job.options.where, flag("where")))),)


def result_columns(job: Job) -> list[str]:
    """SQL for the name of each column of the result. Those of --keep '*' are not known."""
    kept = () if job.options.kept == ("*",) else _kept(job)
    return [*kept, *(job.dialect.identifier(output.name) for output in job.outputs), *stamps(job)]


def column_values(job: Job) -> dict[int, str]:
    scorer, dialect = job.scorer, job.dialect
    values = {}
    owners: dict[str, str] = {}
    for index, used in scorer.used.items():
        if index in scorer.expressions:
            values[index] = dialect.escaped(dialect.sql(expression(job, index)))
            continue
        remedy = f"Say which column holds it: {flag('columns', {used.name: 'COLUMN'})}"
        values[index] = column(used.name, dialect, remedy)
    for index, name in enumerate(each.name for each in scorer.columns):
        if index not in scorer.expressions:
            other = owners.setdefault(dialect.folded(name), name)
            if other != name and index in values:
                raise Xgb2SqlError(
                    f"The features {other!r} and {name!r} would be one column in {dialect.title}. "
                    f"Say where one of them is: {flag('columns', {'FEATURE': 'COLUMN'})}"
                )
    return values


def probe_names(job: Job) -> dict[int, str]:
    """Probe rows use a column's name, unless SQL replaces it or only case sets it apart."""
    used, replaced = job.scorer.used, job.scorer.expressions
    uses = Counter(column.name.lower() for column in used.values())
    return {
        i: f"xgb_feature_{i}" if i in replaced or uses[column.name.lower()] > 1 else column.name
        for i, column in used.items()
    }


def option_for(job: Job, index: int) -> str:
    """The option that gave the SQL for this column."""
    name = job.scorer.columns[index].name
    return flag("offset") if index == job.scorer.offset else f"{flag('columns')} for {name!r}"


def expression(job: Job, index: int) -> exp.Expr:
    """The user's SQL for a column, parsed."""
    return _parsed(job, job.scorer.expressions[index], option_for(job, index))


def _parsed(job: Job, sql: str, option: str) -> exp.Expr:
    dialect = job.dialect
    try:
        # On its own, a REPLACE(...) would be taken for a statement.
        (query,) = sqlglot.parse(f"SELECT {storable(sql)}", read=dialect.sqlglot)
        (parsed,) = query.iter_expressions() if isinstance(query, exp.Select) else [None]
    except (sqlglot.errors.SqlglotError, ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, exp.Condition | exp.Subquery):
        raise Xgb2SqlError(
            f"{option}: {sql!r} is not one expression in {dialect.title}'s SQL. "
            f"A column's name may need quotes: {dialect.identifier('unit price')}."
        )
    parsed = parsed.pop()
    if job.options.table is not None:  # it goes by other names in checks and with --keep '*'
        for found in parsed.find_all(exp.Column):
            ours = found.table.lower() == table_name(job).last.lower() and not found.db
            if ours and not found.find_ancestor(exp.Select):
                found.set("table", None)
    return parsed


def advise_on_columns(job: Job) -> None:
    for name in job.options.kept:
        if "," in name:
            note(f"{flag('keep')} {name!r} is one column. To keep several, repeat {flag('keep')}.")
    for index in sorted(job.scorer.expressions.keys() & job.scorer.used.keys()):
        if divisions := inexact_divisions(job, index):
            note(
                f"{option_for(job, index)} divides, and {on_integers(job.dialect)} if both sides "
                "are integers, where Python does not. For Python's answer, write "
                f"{job.dialect.cast(job.dialect.sql(divisions[0].left), 'DOUBLE')} on the left."
            )


def on_integers(dialect: Dialect) -> str:
    if dialect.quotient_decimals:
        return f"{dialect.title} rounds to {dialect.quotient_decimals} decimals"
    return f"{dialect.title} drops the remainder"


def inexact_divisions(job: Job, index: int) -> list[exp.Div]:
    """The divisions in a column's SQL that the engine may work out less exactly than Python."""
    rounds = job.dialect.quotient_decimals  # the quotient of decimals, too

    def is_exact(side: exp.Expr) -> bool:
        side = side.unnest()
        if isinstance(side, exp.Cast):
            return side.to.is_type(*(("FLOAT", "DOUBLE") if rounds else exp.DataType.REAL_TYPES))
        if isinstance(side, exp.Add | exp.Sub | exp.Mul | exp.Div):
            return is_exact(side.left) or is_exact(side.right)
        return side.is_number and not side.is_int and not rounds

    divisions = expression(job, index).find_all(exp.Div)
    return [div for div in divisions if (rounds or div.args.get("typed")) and not is_exact(div)]


def _kept(job: Job) -> tuple[str, ...]:
    dialect, outputs = job.dialect, {output.name.lower() for output in job.outputs}
    kept: dict[str, str] = {}
    for name in job.options.kept:
        if name.lower() in outputs:
            raise Xgb2SqlError(
                f"{flag('keep')} {name!r} has the name of an output column. Leave it out, or "
                "rename it in a view."
            )
        kept.setdefault(dialect.folded(name), column(name, dialect, f"Check {flag('keep')}."))
    return tuple(kept.values())
