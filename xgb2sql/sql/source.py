"""Where a query's rows come from, and which of their columns it reads and keeps."""

import shlex
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import sqlglot
from sqlglot import exp

from xgb2sql.errors import Xgb2SqlError
from xgb2sql.job import Job
from xgb2sql.sql.dialect import Dialect, load_dialect, storable
from xgb2sql.sql.names import TableName, column

DEFAULT_TABLE = "features"


@dataclass(frozen=True)
class Source:
    relation: str  # SQL to follow FROM
    values: Mapping[int, str]  # SQL for each used feature
    keep: tuple[str, ...] = ()  # SQL for each kept column, or just "*"
    names: frozenset[str] | None = frozenset()  # what helpers must avoid; None if unknown
    constants: Mapping[str, str] = field(default_factory=dict)  # further output columns
    needs_alias: bool = False  # a column has the table's name, and BigQuery would take the table

    @property
    def keeps_all(self) -> bool:
        return self.keep == ("*",)


def dialect_of(job: Job) -> Dialect:
    return load_dialect(job.options.dialect, job.options.quote)


def table_name(job: Job) -> TableName:
    table = job.options.table
    return TableName(DEFAULT_TABLE if table is None else table, dialect_of(job), "--table")


def users_table(job: Job) -> Source:
    table, kept = table_name(job), job.options.kept
    if kept == ("*",):
        return Source(table.sql(), feature_values(job), kept, names=None)
    columns = [*kept, *(feature.name for feature in job.model.used.values())]
    clash = table.last.lower() in map(str.lower, [*columns, *job.expressions.values()])
    names = frozenset({*kept, table.last})
    return Source(table.sql(), feature_values(job), _kept(job), names, needs_alias=clash)


def feature_values(job: Job) -> dict[int, str]:
    dialect = dialect_of(job)
    values = {}
    owners: dict[str, str] = {}
    for index, feature in job.model.used.items():
        if index in job.expressions:
            values[index] = _expression(feature.name, job.expressions[index], job)
            continue
        remedy = f"Say which column holds it: --column {shlex.quote(feature.name + '=COLUMN')}"
        values[index] = column(feature.name, dialect, remedy)
    for index, feature in enumerate(job.model.features):
        if index not in job.expressions:
            other = owners.setdefault(dialect.folded(feature.name), feature.name)
            if other != feature.name and index in values:
                raise Xgb2SqlError(
                    f"The features {other!r} and {feature.name!r} would be one column in "
                    f"{dialect.title}. Say where one of them is: --column FEATURE=COLUMN"
                )
    return values


def probe_names(job: Job) -> dict[int, str]:
    """Probe rows use a feature's name, unless --column replaces it or only case sets it apart."""
    uses = Counter(feature.name.lower() for feature in job.model.used.values())
    return {
        i: f"xgb_feature_{i}" if i in job.expressions or uses[f.name.lower()] > 1 else f.name
        for i, f in job.model.used.items()
    }


def _kept(job: Job) -> tuple[str, ...]:
    dialect, outputs = dialect_of(job), {name.lower() for name in job.output_columns}
    kept: dict[str, str] = {}
    for name in job.options.kept:
        if name.lower() in outputs:
            raise Xgb2SqlError(
                f"--keep {name!r} has the name of an output column. Leave it out, or rename it "
                "in a view."
            )
        kept.setdefault(dialect.folded(name), column(name, dialect, "Check --keep."))
    return tuple(kept.values())


def _expression(feature: str, sql: str, job: Job) -> str:
    dialect = dialect_of(job)
    try:
        (parsed,) = sqlglot.parse(storable(sql), read=dialect.sqlglot)
    except (sqlglot.errors.SqlglotError, ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, exp.Condition | exp.Subquery):
        raise Xgb2SqlError(
            f"--column for {feature!r}: {sql!r} is not one expression in {dialect.title}'s SQL. "
            f"A column's name may need quotes: {dialect.identifier('unit price')}."
        )
    if job.options.table is not None:  # it goes by other names in checks and with --keep '*'
        for found in parsed.find_all(exp.Column):
            ours = found.table.lower() == table_name(job).last.lower() and not found.db
            if ours and not found.find_ancestor(exp.Select):
                found.set("table", None)
    return dialect.sql(parsed)
