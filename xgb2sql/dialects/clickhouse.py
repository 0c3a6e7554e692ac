"""What we do for ClickHouse. Its limits and literals are in dialects/clickhouse.toml."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import ClassVar

from sqlglot import exp

from xgb2sql.dialects.duckdb import position_among
from xgb2sql.ir import float32
from xgb2sql.ir.model import Model
from xgb2sql.sql.publish.publisher import Publisher
from xgb2sql.sql.syntax.dialect import CONSTANTS, NEW_ROW, Dialect, Rows, raw, tuples
from xgb2sql.sql.syntax.names import PREFIX, Names, TableName
from xgb2sql.sql.syntax.stage import Stage
from xgb2sql.sql.trees.cases import TreeWriter
from xgb2sql.sql.trees.conditions import FilledConditions
from xgb2sql.sql.trees.lookups import LookupWriter, is_large

FENCE = f"{PREFIX}fence"
CLASH = "The source has a column named like one that the query adds. Name the columns to --keep."

NOT_A_TABLE = """\
SELECT throwIf(COUNT(*) > 0, 'That is a table, which a view never replaces. Choose another --name.')
FROM system.tables
WHERE database = COALESCE({schema_name}, currentDatabase()) AND name = {table_name} \
AND engine != 'View'"""

# The checks are written 0 = (SELECT ...), since 25.8 cannot parse NOT (SELECT ...).
SAME_COLUMNS = """\
0 = (
  SELECT throwIf(
    groupArrayIf((position, name, type), table = {table_name})
      != groupArrayIf((position, name, type), table = {draft_name}),
    {changed}
  )
  FROM system.columns
  WHERE database = COALESCE({schema_name}, currentDatabase())
    AND table IN ({table_name}, {draft_name})
)"""

# The twin of a Distributed table would write to the old rows.
FILL = """\
INSERT INTO {old} SELECT * FROM {draft}
WHERE 0 = (
  SELECT throwIf(NOT endsWith(engine, 'MergeTree'), 'Only a MergeTree table can be refreshed.')
  FROM system.tables
  WHERE database = COALESCE({schema_name}, currentDatabase()) AND name = {table_name}
) AND 0 = (
  SELECT throwIf(COUNT(*) > 0, 'Another run is refreshing the table.') FROM {old}
) AND """


def _has_the_new_rows(table: str, otherwise: str) -> str:
    rows = "(SELECT (COUNT(*), SUM(cityHash64(toString(tuple(*))))) FROM {})".format
    return (
        f"SELECT throwIf(\n  {rows(table)}\n    != {rows('{draft}')},\n  '{otherwise}'\n) AS failed"
    )


class ClickHousePublisher(Publisher):
    # No statement replaces all rows of a partitioned table. So they go into {old}, an empty twin
    # with the same keys and settings, which then changes places with the table. ClickHouse Cloud
    # takes only one pair of tables in a statement.
    # https://clickhouse.com/docs/sql-reference/statements/exchange
    refresh = (
        "DROP TABLE IF EXISTS {ready}, {full}, {old}",
        "CREATE TABLE {old} AS {table}",
        FILL + SAME_COLUMNS,
        # The twin gets the name {full} only if this check passes, and so only then the name
        # {ready}. That holds even in a client that goes on after an error.
        "CREATE OR REPLACE TABLE {full}{properties} AS\n"
        + _has_the_new_rows("{old}", "The table did not take every new row, so the old rows stay."),
        "EXCHANGE TABLES {full} AND {old}",
        "RENAME TABLE {full} TO {ready}",
        # There are no locks, so another run may have put its own tables under those names.
        _has_the_new_rows("{ready}", "Another run is refreshing the table."),
        "EXCHANGE TABLES {table} AND {ready}",
        _has_the_new_rows("{table}", "Another run refreshed the table meanwhile. Run this again."),
        "DROP TABLE IF EXISTS {ready}, {full}, {old}",
    )
    append = ("INSERT INTO {table} SELECT * FROM {draft}\nWHERE " + SAME_COLUMNS,)

    @property
    def properties(self) -> str:
        # MergeTree is the default engine, which ClickHouse Cloud turns into its own.
        return " ENGINE = MergeTree ORDER BY tuple()"

    def before(self, scratch: list[TableName]) -> list[str]:
        if self.job.options.statement == "view" and self.job.options.replace:
            return self.filled(NOT_A_TABLE)  # CREATE OR REPLACE VIEW would replace a table, too
        return super().before(scratch)

    @property
    def words(self) -> dict[str, str]:
        return super().words | {name: self.beside(name).sql() for name in ("full", "ready")}


class ClickHouseLookups(LookupWriter):
    step_cost = 0.5  # so narrow levels are looked up too, which makes the SQL shorter

    def as_float32(self, column: str, threshold: float) -> tuple[str, float]:
        """Against a float32, a threshold needs only half its digits."""
        return f"toFloat32({column})", float32.short_boundary(threshold)


class ClickHouse(Dialect):
    publisher = ClickHousePublisher
    compacts = False  # that form would reach the 50,000 of max_ast_elements sooner
    lookup_levels = 6
    # In SELECT a AS b, b AS c the second b is the alias, even if the table has a column b.
    # https://clickhouse.com/docs/sql-reference/syntax#expression-aliases
    substitutes_aliases = True
    # dbt-clickhouse's default copies the whole table in each run, and fails when a column goes.
    dbt_incremental: ClassVar[Mapping[str, object]] = {"incremental_strategy": "delete+insert"}
    duckdb_functions: ClassVar[Mapping[str, str]] = {
        "TOFLOAT64": "CAST({0} AS DOUBLE)",
        "TOFLOAT32": "COALESCE(TRY_CAST({0} AS FLOAT), {0} * CAST('inf' AS DOUBLE))",
        "TOSTRING": "CAST({0} AS TEXT)",
        "TOTYPENAME": "TYPEOF({0})",
        "THROWIF": "FALSE",
        "REPLACEALL": "REPLACE({0}, {1}, {2})",
        "MATCH": "REGEXP_MATCHES({0}, {1})",
    }

    def constant_rows(self, rows: Rows, names: Sequence[str]) -> str:
        """VALUES is a table function. A UNION ALL would fail with some hundred rows."""

        def signed(cell: str) -> str:
            """A long whole number is unsigned, and has no type in common with a negative one."""
            return self.cast(cell, "BIGINT") if cell.isdecimal() and len(cell) >= 10 else cell

        listed = tuples((list(map(signed, row)) for row in rows), NEW_ROW)
        named = (f"{CONSTANTS}.c{i} AS {name}" for i, name in enumerate(names, start=1))
        return f"SELECT {', '.join(named)} FROM VALUES({listed}) AS {CONSTANTS}"

    def look_up(self, sql: str, values: Mapping[str, float]) -> str:
        texts, numbers = ", ".join(map(self.label, values)), ",".join(map(repr, values.values()))
        return f"transform({sql}, [{texts}], [{numbers}], {self.cast('NULL', 'DOUBLE')})"

    def in_duckdb(self, node: exp.Expr) -> exp.Expr | None:
        if not isinstance(node, exp.Anonymous) or node.name != "transform":
            return None
        key, texts, numbers, _ = node.expressions
        listed = (text.sql("duckdb") for text in texts.expressions)
        return raw(f"({numbers.sql('duckdb')})[{position_among(key.sql('duckdb'), listed)}]")

    def tree_writer(self, model: Model, inputs: Mapping[int, str], names: Names) -> TreeWriter:
        """Each branch of a CASE takes time, and six nodes of the syntax tree. A list takes one."""
        conditions = FilledConditions(model, inputs, self, names)
        return ClickHouseLookups(conditions, names) if is_large(model) else TreeWriter(conditions)

    def fenced(self, stages: list[Stage]) -> list[Stage]:
        """Stages are merged, and what only a branch of a CASE uses is worked out for each use.

        Neither LIMIT nor WHERE stops that. A join does, and still lets a filter on a view through.
        """
        join = f"CROSS JOIN (SELECT 0 AS {FENCE}) AS xgb_one_row"
        return stages[:1] + [
            replace(stage, clauses=(join,), joined=(FENCE,)) if before.fenced else stage
            for before, stage in pairwise(stages)
        ]

    def refusing_clashes(self, first: Stage, source: str, ours: Sequence[str]) -> Stage:
        """A subquery may have two columns of one name, and both may show the first one's values."""
        clashes = f"toTypeName(tuple(*)) != toTypeName(tuple(* EXCEPT ({', '.join(ours)})))"
        guard = f"NOT throwIf({clashes}, {self.label(CLASH)})"
        return replace(first, conditions=(*first.conditions, guard))

    def now(self, updated: bool) -> str:
        return "now()"  # 25.8 knows no CURRENT_TIMESTAMP without brackets

    def row_hash(self, values: Sequence[str]) -> str:
        return f"hex(MD5(toString(tuple({', '.join(values)}))))"

    def whole_row(self, relation: str) -> str:
        return f"formatRow('TSKV', {relation}.*)"


DIALECT = ClickHouse
