"""What we do for SQLite. Its limits and literals are in dialects/sqlite.toml."""

from collections.abc import Mapping, Sequence

from xgb2sql.ir.model import Model
from xgb2sql.sql.publish.publisher import Publisher, require_qualified_source
from xgb2sql.sql.query.source import result_columns
from xgb2sql.sql.syntax.dialect import CONSTANTS, NEW_ROW, Dialect, Rows, tuples
from xgb2sql.sql.syntax.names import Names
from xgb2sql.sql.syntax.query import Query, aliased
from xgb2sql.sql.trees.cases import TreeWriter
from xgb2sql.sql.trees.conditions import FilledConditions

# A transaction outlives an error, and the shell goes on after one. So the last step rolls back
# unless all went well. DROP TABLE, like DELETE, cascades to the tables that refer to it.
SWAP = """\
CREATE TEMPORARY TABLE IF NOT EXISTS xgb2sql_check (
  made CONSTRAINT `There are no new rows, so the old ones stay.` CHECK (made),
  cascades CONSTRAINT `Another table would lose rows, so the old ones stay.` CHECK (NOT cascades)
);
BEGIN;
DROP TABLE {table};
CREATE TABLE {table} AS SELECT * FROM {draft};
INSERT OR ROLLBACK INTO xgb2sql_check SELECT
  EXISTS (SELECT 1 FROM PRAGMA_TABLE_INFO({table_name}, {schema_name})),
  EXISTS (
    SELECT 1 FROM pragma_foreign_keys, pragma_table_list AS t, \
PRAGMA_FOREIGN_KEY_LIST(t.name, t.schema)
    WHERE foreign_keys AND on_delete <> 'NO ACTION' AND LOWER(`table`) = LOWER({table_name})
  );
COMMIT;
DROP TABLE temp.xgb2sql_check"""

# A trigger makes one statement of the DELETE and the INSERT, which fails as a whole.
TRIGGER = """\
CREATE TRIGGER {draft} BEFORE INSERT ON {draft_last} BEGIN
  SELECT CASE NEW.{any_column}
    WHEN 'changed' THEN RAISE(ABORT, {changed})
    WHEN 'cascades' THEN RAISE(ABORT, 'Another table would lose rows, so the old ones stay.')
  END; {deleting}INSERT INTO {last} SELECT * FROM {draft_last}; \
SELECT RAISE(IGNORE); END"""

FIRE = """\
INSERT OR ABORT INTO {draft} ({any_column}) SELECT CASE
  WHEN NOT EXISTS (
    SELECT 1 FROM {schema}.sqlite_schema WHERE type = 'trigger' AND name = {draft_name}
  ) THEN JSON_EXTRACT('0', 'Another run has replaced the new rows.')
  WHEN (SELECT JSON_GROUP_ARRAY(LOWER(name)) FROM PRAGMA_TABLE_INFO({table_name}, {schema_name}))
    <> (SELECT JSON_GROUP_ARRAY(LOWER(name)) FROM PRAGMA_TABLE_INFO({draft_name}, {schema_name}))
  THEN 'changed'
  WHEN EXISTS (
    SELECT 1 FROM pragma_foreign_keys, pragma_table_list AS t, \
PRAGMA_FOREIGN_KEY_LIST(t.name, t.schema)
    WHERE foreign_keys AND on_delete <> 'NO ACTION' AND LOWER(`table`) = LOWER({table_name})
  ){unless_appending} THEN 'cascades'
END"""


class SQLitePublisher(Publisher):
    swap = SWAP, "DROP TABLE IF EXISTS {draft}"
    refresh = append = TRIGGER, FIRE
    no_limit = "-1"

    @property
    def target(self) -> str:
        """A bare name may also mean a temporary table, or one in an attached database."""
        return self.name.sql() if self.name.qualifiers else f"main.{self.name.sql()}"

    def check_view(self) -> None:
        require_qualified_source(self.job, self.name)

    def view(self, query: Query) -> str:
        if not self.job.options.replace:
            return super().view(query)
        view = self.target
        return f"BEGIN;\nDROP VIEW IF EXISTS {view};\nCREATE VIEW {view} AS\n{query};\nCOMMIT"

    @property
    def words(self) -> dict[str, str]:
        dialect, appends = self.job.dialect, self.job.options.append
        schema = ["main", *self.name.qualifiers][-1]
        return super().words | {
            "schema": dialect.identifier(schema),
            "schema_name": dialect.label(schema),
            "deleting": "" if appends else f"DELETE FROM {self.name.last_sql}; ",
            "unless_appending": " AND FALSE" if appends else "",
            "draft_last": self.draft.last_sql,
            "any_column": result_columns(self.job)[-1],
        }


class SQLite(Dialect):
    """It has no hash, and dbt-sqlite ignores on_schema_change, so no dbt model is incremental."""

    publisher = SQLitePublisher
    keeps_all_by = "no way"

    def matches(self, sql: str, pattern: str) -> str:
        """SQLite has no regular expressions, but GLOB does for those that describe a date."""
        return f"{sql} GLOB {self.label(pattern.replace('.*', '*'))}"

    def is_number(self, sql: str) -> str:
        """To compare it with a number, SQLite converts a text only if all of it is one."""
        return f"CAST({sql} AS NUMERIC) = {sql}"

    def constant_rows(self, rows: Rows, names: Sequence[str]) -> str:
        """VALUES takes no names for its columns."""
        named = (aliased(f"column{i}", name) for i, name in enumerate(names, start=1))
        return f"SELECT {', '.join(named)} FROM (VALUES{tuples(rows, NEW_ROW)}) AS {CONSTANTS}"

    def tree_writer(self, model: Model, inputs: Mapping[int, str], names: Names) -> TreeWriter:
        """With NULLs out of the way, either branch can come first, which keeps the nesting low."""
        return TreeWriter(FilledConditions(model, inputs, self, names))


DIALECT = SQLite
