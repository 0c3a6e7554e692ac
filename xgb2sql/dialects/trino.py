"""What we do for Trino. Its limits and literals are in dialects/trino.toml."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from sqlglot import exp

from xgb2sql.common.errors import flag, note
from xgb2sql.ir.model import Model
from xgb2sql.sql.publish.publisher import Publisher
from xgb2sql.sql.query.source import result_columns
from xgb2sql.sql.syntax.dialect import Dialect, load_dialect, raw
from xgb2sql.sql.syntax.names import Names
from xgb2sql.sql.syntax.stage import Stage
from xgb2sql.sql.trees.cases import TreeWriter
from xgb2sql.sql.trees.conditions import Conditions
from xgb2sql.sql.trees.walks import WalkWriter

# The draft and the target may be different kinds of table. So types are compared without their
# lengths and precisions, and as Iceberg widens them: it has no tinyint, smallint or char.
COLUMNS = """\
REGEXP_REPLACE(
    REGEXP_REPLACE(TYPEOF((SELECT 0 AS xgb_first, * FROM {} LIMIT 0)), '[(][0-9]+[)]|var(?=char)'),
    ' (tiny|small)int', ' integer'
  )"""
SAME_COLUMNS = f"""\
SELECT IF(
  {COLUMNS.format("{table}")} = {COLUMNS.format("{draft}")},
  TRUE,
  CAST(FAIL({{changed}}) AS BOOLEAN)
) AS same_columns"""

# There are no transactions, so one MERGE both deletes and inserts. It has no NOT MATCHED BY SOURCE.
# https://trino.io/docs/current/sql/merge.html
REFRESH = """\
MERGE INTO {table} AS xgb_old USING (
  SELECT * FROM (VALUES TRUE, FALSE) AS xgb_markers(xgb_marker) FULL JOIN {draft} ON FALSE
) AS xgb_new
-- Every old row matches one of the two markers, and no new row matches anything.
ON xgb_new.xgb_marker = (xgb_old.{any_column} IS NULL)
WHEN MATCHED THEN DELETE
WHEN NOT MATCHED AND xgb_new.xgb_marker IS NULL THEN INSERT ({columns}) VALUES ({new_columns})"""

RESTORE = """\
-- This changes nothing, unless a step has failed and the client went on.
CREATE TABLE IF NOT EXISTS {table} AS SELECT * FROM {old}"""


class TrinoPublisher(Publisher):
    # It copies the rows too, so that a later step that the connector refuses leaves no empty table.
    create_like = "CREATE TABLE IF NOT EXISTS {table} AS SELECT * FROM {draft}"
    # Only some connectors have CREATE OR REPLACE TABLE. One that cannot rename fails before any
    # harm.
    swap: ClassVar[Sequence[str]] = (
        "DROP TABLE IF EXISTS {old}",
        "ALTER TABLE {table} RENAME TO {old}",
        "ALTER TABLE {draft} RENAME TO {table}",
        RESTORE,
        "DROP TABLE IF EXISTS {old}",
    )
    refresh = SAME_COLUMNS, REFRESH
    append = SAME_COLUMNS, "INSERT INTO {table} SELECT * FROM {draft}"
    refreshable = "a table that takes MERGE, such as one of Iceberg or Delta Lake"

    def moving_rows(self) -> list[str]:
        if self.job.options.append:  # the table must start empty
            return self.filled(Publisher.create_like, *self.append)
        return super().moving_rows()

    def advise_on_table(self) -> None:
        if self.job.options.refresh:
            note(
                f"{flag('refresh', True)} needs {self.refreshable}. For any other table, use "
                f"{flag('replace', True)}."
            )

    @property
    def words(self) -> dict[str, str]:
        columns = result_columns(self.job)
        return super().words | {
            "any_column": columns[-1],
            "columns": ", ".join(columns),
            "new_columns": ", ".join(f"xgb_new.{column}" for column in columns),
        }


class Trino(Dialect):
    publisher: ClassVar[type[Publisher]] = TrinoPublisher
    compacts = False
    keeps_all_by = "no way"  # it has neither SELECT * EXCEPT nor a value for a whole row
    duckdb_functions: ClassVar[Mapping[str, str]] = {
        "INFINITY": "CAST('inf' AS DOUBLE)",
        "NAN": "CAST('NaN' AS DOUBLE)",
    }
    # dbt-trino appends by default, whatever the unique key. It would merge from a view, whose
    # types differ from those that Iceberg has widened, and then rewrite the table in each run.
    dbt_incremental: ClassVar[Mapping[str, object]] = {
        "incremental_strategy": "merge",
        "views_enabled": False,
    }

    def look_up(self, sql: str, values: Mapping[str, float]) -> str:
        """One string, since a CASE with many lists would overflow a Java method."""
        text = json.dumps(values, ensure_ascii=False)
        text = self.fragile.sub(lambda found: rf"\u{ord(found[0]):04x}", text)
        return f"ELEMENT_AT(CAST(JSON_PARSE({self.label(text)}) AS MAP(VARCHAR, DOUBLE)), {sql})"

    def tree_writer(
        self, model: Model, inputs: Mapping[int, str], names: Names
    ) -> TreeWriter | None:
        """An expression is compiled into one Java method, which 20 trees of CASEs overflow."""
        return WalkWriter(Conditions(model, inputs, self, names), names) if model.used else None

    def fenced(self, stages: list[Stage]) -> list[Stage]:
        """Stages are merged into one expression, unless a join stands between.

        This one parts a stage from the one before it. A LIMIT would gather all rows on one worker.
        """
        join = ("CROSS JOIN UNNEST(ARRAY[0])",)
        return [replace(stage, clauses=join) if stage.fenced else stage for stage in stages]

    def row_hash(self, values: Sequence[str]) -> str:
        # Only an aggregate hashes every type. The partitions spread the rows over the workers.
        checksum = f"CHECKSUM(ROW({', '.join(values)}))"
        return f"TO_HEX({checksum} OVER (PARTITION BY RANDOM(1000) ROWS CURRENT ROW))"

    def now(self, updated: bool) -> str:
        # Hive stores 3 digits and no zone. Iceberg, which can be updated, stores 6.
        return f"CAST(CURRENT_TIMESTAMP AT TIME ZONE 'UTC' AS TIMESTAMP({6 if updated else 3}))"

    def in_duckdb(self, node: exp.Expr) -> exp.Expr | None:
        match node:
            case exp.Reduce(args={"finish": exp.Lambda() as last}):  # DuckDB has no last step
                if last.this.sql() == last.expressions[0].sql():
                    last.pop()
            case exp.Bracket(this=exp.Cast() as cast) if cast.to.is_type("MAP"):
                values, key = json.loads(cast.this.name), node.expressions[0].sql("duckdb")
                return raw(str(load_dialect("duckdb").look_up(key, values)))
        return None


DIALECT = Trino
