"""What we do for Spark. Its limits and literals are in dialects/spark.toml."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from sqlglot import exp

from xgb2sql.common.errors import Xgb2SqlError, flag, note
from xgb2sql.ir.model import Label, Model
from xgb2sql.sql.publish.publisher import Publisher
from xgb2sql.sql.syntax.dialect import Dialect, Rows, raw, tuples
from xgb2sql.sql.syntax.names import Names
from xgb2sql.sql.syntax.sums import total
from xgb2sql.sql.trees.cases import TreeWriter
from xgb2sql.sql.trees.conditions import Conditions
from xgb2sql.sql.trees.templates import TemplateWriter

# A sum of IFs becomes the fastest Java, but compiling 74,000 splits exhausts a 2 GB driver.
MAX_COMPILED_SPLITS = 20_000
# Planning a template takes time in the square of its size. Each margin has a copy of it.
MAX_TEMPLATE_SPLITS, MAX_IN_ALL_TEMPLATES = 3_000, 10_000

INTERPRETED = "ARRAY_SORT(ARRAY({}))[0]"

NOT_TEMPORARY = """\
-- This changes nothing, but fails on a temporary view, which DROP TABLE would take.
ALTER TABLE {table} UNSET TBLPROPERTIES IF EXISTS ('xgb2sql')"""

# This inserts nothing, and is no SELECT only because spark.sql() runs none until it is read.
SAME_COLUMNS = """\
INSERT INTO {draft} SELECT * FROM {draft} WHERE (
  SELECT ASSERT_TRUE(
    (SELECT LOWER(TYPEOF(FIRST(STRUCT(*)))) FROM (SELECT * FROM {table} LIMIT 0))
      = (SELECT LOWER(TYPEOF(FIRST(STRUCT(*)))) FROM (SELECT * FROM {draft} LIMIT 0)),
    {changed}
  )
) IS NOT NULL"""


class SparkPublisher(Publisher):
    # The built-in catalog has no CREATE OR REPLACE TABLE.
    swap: ClassVar[Sequence[str]] = (
        NOT_TEMPORARY,
        "DROP TABLE IF EXISTS {table}",
        "ALTER TABLE {draft} RENAME TO {table}",
    )
    # INSERT OVERWRITE removes the old files first, so the columns are checked before it.
    refresh = SAME_COLUMNS, "INSERT OVERWRITE TABLE {table} SELECT * FROM {draft}"
    append = SAME_COLUMNS, "INSERT INTO {table} SELECT * FROM {draft}"

    @property
    def properties(self) -> str:
        """Without it, Spark 3.5 makes a Hive table of text, in which a line break starts a row."""
        return " USING parquet"

    def advise_on_query(self) -> None:
        if self.job.options.kept == ("*",):  # SELECT * EXCEPT came after 3.5
            note(f"{flag('keep', '*')} needs Spark 4. Before that, name each column.")


class SparkTemplate(TemplateWriter):
    def total(self, start: str, terms: list[str]) -> str:
        """The start is interpreted for the reason that `sum_of_trees` gives."""
        return super().total(INTERPRETED.format(start), terms)


class Spark(Dialect):
    publisher: ClassVar[type[Publisher]] = SparkPublisher
    row_key = "bins"
    # dbt-spark appends by default, whatever the unique key.
    dbt_incremental: ClassVar[Mapping[str, object]] = {
        "incremental_strategy": "merge",
        "file_format": "delta",
    }
    dbt_drops_columns = False  # Delta does only with column mapping, and dbt-spark never
    duckdb_functions: ClassVar[Mapping[str, str]] = {"GET": "{0}[{1} + 1]"}

    def label(self, label: Label) -> str:
        """Spark replaces ${name} before it parses, even inside quotes."""
        if not isinstance(label, str):
            return super().label(label)
        return self.concat(*map(super().label, re.split(r"(?<=\$)(?=\{)", label)))

    def check_table_name(self, text: str, option: str) -> None:
        if "${" in text:
            raise Xgb2SqlError(
                f"{self.title} would replace the ${{ in {option}. Write the name out."
            )

    def values(self, rows: Rows, alias: str, columns: Sequence[str], gap: str = " ") -> str:
        return f"VALUES{tuples(rows, gap)} AS {alias}({', '.join(columns)})"

    def tree_writer(self, model: Model, inputs: Mapping[int, str], names: Names) -> TreeWriter:
        plain = TreeWriter(Conditions(model, inputs, self, names), with_if=True)
        if plain.size <= MAX_COMPILED_SPLITS or model.weighed:
            return plain
        writer = SparkTemplate(plain.conditions, names)
        limit = min(MAX_TEMPLATE_SPLITS, MAX_IN_ALL_TEMPLATES // model.outputs)
        return writer if 0 < len(writer.splits) <= limit else plain

    def sum_of_trees(self, start: str, terms: list[str], writer: TreeWriter) -> str:
        """Spark generates no Java for ARRAY_SORT or for what it holds, which is interpreted.

        Even around the start alone, it keeps Spark from trying the whole stage as one Java method,
        which trees overflow. The rest then becomes many small methods.
        """
        if not terms:
            return start
        if writer.size <= MAX_COMPILED_SPLITS:
            return total(INTERPRETED.format(start), terms)
        return INTERPRETED.format(total(start, terms))

    def filter_barrier(self, key: str) -> str:
        """With a filter on a score below the join, planning is exponential in the features."""
        return f"MAX({key}) OVER (PARTITION BY {key})"

    def row_hash(self, values: Sequence[str]) -> str:
        exact_times = "MAP('timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')"
        return f"MD5(TO_JSON(STRUCT({', '.join(values)}), {exact_times}))"

    def whole_row(self, relation: str) -> str:
        return f"STRUCT({relation}.*)"

    def in_duckdb(self, node: exp.Expr) -> exp.Expr | None:
        match node:
            case exp.Transform(this=exp.FromJson(this=exp.Literal()) as records):
                return raw(_by_column(records, node.expression))
        return None


def _by_column(records: exp.FromJson, function: exp.Lambda) -> str:
    """DuckDB's SQL for a function of each record, with a list for each field.

    With structs, DuckDB would handle all fields for each one that is read.
    """
    rows, record = json.loads(records.this.name), function.expressions[0].name
    (struct,) = exp.DataType.build(records.expression.name, dialect="spark").expressions
    types = {field.name: field.kind.sql("duckdb") for field in struct.expressions}

    def looked_up(field: re.Match[str]) -> str:
        values = json.dumps([row.get(field[1]) for row in rows], separators=(",", ":"))
        return f"CAST(CAST('{values}' AS JSON) AS {types[field[1]]}[])[{record}]"

    body = re.sub(rf"\b{record}\.(\w+)", looked_up, function.this.sql("duckdb"))
    return f"LIST_TRANSFORM(GENERATE_SERIES(1, {len(rows)}), LAMBDA {record} : {body})"


DIALECT = Spark
