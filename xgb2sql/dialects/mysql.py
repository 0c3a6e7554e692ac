"""What we do for MySQL. Its limits and literals are in dialects/mysql.toml."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from sqlglot import exp

from xgb2sql.sql.publish.publisher import Publisher
from xgb2sql.sql.syntax.dialect import Dialect, Rows, union_of

# RENAME would take a view too, and would move foreign keys along with the old table.
REPLACEABLE = """\
DO IF(
  EXISTS (
    SELECT 1 FROM information_schema.views
    WHERE table_schema = COALESCE({schema_name}, DATABASE()) AND table_name = {table_name}
  ) OR EXISTS (
    SELECT 1 FROM information_schema.referential_constraints
    WHERE unique_constraint_schema = COALESCE({schema_name}, DATABASE())
      AND referenced_table_name = {table_name}
  ),
  UUID_TO_BIN('That is a view, or another table refers to it. For the latter, use --refresh.'), 0
)"""

# A transaction outlives an error, and the client's `source` goes on after one. So the rows are
# first tried on a copy of the table, and the last step commits only if all went well. The hints
# keep the DELETE from cascading to other tables, and a long text from being cut short.
PREPARING = """\
SET @xgb2sql_end = 'ROLLBACK', @xgb2sql_fits = NOT EXISTS (
  SELECT 1 FROM information_schema.columns
  WHERE table_schema = COALESCE({schema_name}, DATABASE())
    AND table_name IN ({table_name}, {draft_name})
  GROUP BY ordinal_position, column_name, data_type HAVING COUNT(*) = 1
);
DO IF(@xgb2sql_fits, 0, UUID_TO_BIN({changed}));
DROP TABLE IF EXISTS {old};
CREATE TABLE {old} LIKE {table};
INSERT /*+ SET_VAR(sql_mode = 'STRICT_ALL_TABLES') */ INTO {old} SELECT * FROM {draft};
DROP TABLE {old};
START TRANSACTION;
"""
DELETING = """\
DELETE /*+ SET_VAR(foreign_key_checks = OFF) SET_VAR(sql_safe_updates = OFF) */
FROM {table} WHERE @xgb2sql_fits;
"""
INSERTING = """\
INSERT INTO {table} SELECT * FROM {draft} WHERE @xgb2sql_fits;
SET @xgb2sql_end = IF(
  ROW_COUNT() = (SELECT COUNT(*) FROM {draft}){and_no_others},
  'COMMIT', 'ROLLBACK'
);
PREPARE xgb2sql_end FROM @xgb2sql_end;
EXECUTE xgb2sql_end"""


class MySQLPublisher(Publisher):
    create_like = "CREATE TABLE IF NOT EXISTS {table} LIKE {draft}"
    swap = (
        REPLACEABLE,
        "DROP TABLE IF EXISTS {old}",
        "RENAME TABLE {table} TO {old}, {draft} TO {table}",  # which is atomic
        "DROP TABLE {old}",
    )
    refresh = (PREPARING + DELETING + INSERTING,)
    append = (PREPARING + INSERTING,)

    @property
    def words(self) -> dict[str, str]:
        only_new = f" AND ROW_COUNT() = (SELECT COUNT(*) FROM {self.target})"
        return super().words | {"and_no_others": only_new * self.job.options.refresh}


class MySQL(Dialect):
    publisher = MySQLPublisher
    version_type = "CHAR(255)"
    # A lateral subquery would do, but 9.6 gives every row the scores of the first if it has a WITH.
    keeps_all_by = "no way"
    has_dbt_adapter = False
    duckdb_functions: ClassVar[Mapping[str, str]] = {
        "CHARSET": "IF(TYPEOF({0}) = 'VARCHAR', 'utf8mb4', 'binary')",
        "UUID_TO_BIN": "ERROR({0})",
    }

    def values(self, rows: Rows, alias: str, columns: Sequence[str], gap: str = " ") -> str:
        return union_of(rows, alias, columns, gap)

    def in_duckdb(self, node: exp.Expr) -> exp.Expr | None:
        match node:
            case exp.Introducer(expression=exp.HexString(name=code)):  # as in _utf8mb4 X'C3B6'
                return exp.Literal.string(bytes.fromhex(code).decode())
        return None


DIALECT = MySQL
