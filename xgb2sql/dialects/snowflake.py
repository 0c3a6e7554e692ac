"""What we do for Snowflake. Its limits and literals are in dialects/snowflake.toml."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from sqlglot import exp

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.sql.publish.publisher import Publisher, require_qualified_source
from xgb2sql.sql.syntax.dialect import Dialect

# The first UNION fails if the number of columns differs. BY NAME then adds one for each name
# that is new, and the INSERT fails.
# https://docs.snowflake.com/en/sql-reference/sql/insert
NEW_ROWS = """\
SELECT * FROM (SELECT * FROM {table} WHERE FALSE UNION ALL SELECT * FROM {draft} WHERE FALSE)
UNION ALL BY NAME SELECT * FROM {draft}"""


class SnowflakePublisher(Publisher):
    refresh = ("INSERT OVERWRITE INTO {table}\n" + NEW_ROWS,)
    append = ("INSERT INTO {table}\n" + NEW_ROWS,)

    def check_view(self) -> None:
        # https://docs.snowflake.com/en/sql-reference/sql/create-view
        require_qualified_source(self.job, self.name)
        if self.job.options.kept == ("*",):
            raise Xgb2SqlError(
                f"In Snowflake, a view with {flag('keep', '*')} breaks when its source gains a "
                f"column. Name each column with {flag('keep')}, or use "
                f"{flag('statement', 'table')}."
            )

    def create(self, kind: str) -> str:
        return super().create(kind) + " COPY GRANTS" * self.job.options.replace


class Snowflake(Dialect):
    publisher = SnowflakePublisher
    row_key = "bins"
    dbt_config: ClassVar[Mapping[str, object]] = {"copy_grants": True}

    def row_hash(self, values: Sequence[str]) -> str:
        return f"CAST(HASH({', '.join(values)}) AS VARCHAR)"  # a cast to text would round a double

    def whole_row(self, relation: str) -> str:
        return "OBJECT_CONSTRUCT_KEEP_NULL(*)"

    def in_duckdb(self, node: exp.Expr) -> exp.Expr | None:
        if isinstance(node, exp.GetExtract):  # sqlglot would go by way of JSON
            return exp.Anonymous(this="LIST_EXTRACT", expressions=[node.this, node.expression + 1])
        return None


DIALECT = Snowflake
