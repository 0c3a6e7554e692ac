"""What we do for DuckDB. Its limits and literals are in dialects/duckdb.toml."""

from collections.abc import Iterable, Mapping, Sequence

from xgb2sql.common.errors import note
from xgb2sql.ir.model import Model
from xgb2sql.sql.publish.publisher import Publisher
from xgb2sql.sql.query.source import table_name
from xgb2sql.sql.syntax.dialect import Dialect
from xgb2sql.sql.syntax.names import PREFIX, Names
from xgb2sql.sql.syntax.query import Query
from xgb2sql.sql.syntax.stage import Stage
from xgb2sql.sql.trees.cases import TreeWriter
from xgb2sql.sql.trees.conditions import FilledConditions
from xgb2sql.sql.trees.lookups import LookupWriter, is_large

SLOW_TO_PLAN = 1_000  # trees or features
NAME_CHECK = f"{PREFIX}name_check"

# The check is a LIMIT, which unlike a WHERE is worked out even when there are no rows.
NEW_ROWS = """\
  FROM {draft} LIMIT (
    SELECT ERROR({changed})
    WHERE (SELECT LIST((LOWER(column_name), column_type)) FROM (DESCRIBE {table}))
      <> (SELECT LIST((LOWER(column_name), column_type)) FROM (DESCRIBE {draft}))
  )"""

# This is one statement, since before 2.0 a transaction outlives a failed INSERT and commits the
# DELETE.
REFRESH = f"""\
MERGE INTO {{table}} AS xgb_old USING (
{NEW_ROWS}
) AS xgb_new
-- Never true, as odd is never even. ON FALSE would compare every pair of rows.
ON HASH(xgb_old) | 1 = HASH(xgb_new) >> 1 << 1
WHEN NOT MATCHED BY SOURCE THEN DELETE
WHEN NOT MATCHED THEN INSERT BY NAME"""


class DuckDBPublisher(Publisher):
    refresh = (REFRESH,)
    append = (f"INSERT INTO {{table}} BY NAME\n{NEW_ROWS}",)
    no_limit = "NULL"

    def source(self) -> str:
        """It fails, before anything is written, if the source is the target too.

        The name a.t may be in the schema a or in the database a, which only the session can tell.
        """
        job, target = self.job, self.name
        source, label = table_name(job), job.dialect.label
        names = [[part.lower() for part in name.qualifiers] for name in (source, target)]
        if source.last.lower() != target.last.lower():
            return source.sql()
        tests = []
        for (database, *more), other in names, names[::-1]:
            if more or (other[1:] and other[0] != database):
                continue
            in_path = f"IN_SEARCH_PATH({label(database)}, {label(other[-1])})"
            if other[-1] != "main":
                tests.append(in_path)
            else:  # every database falls back on it
                tests.append(
                    "TRUE"
                    if other[1:]
                    else f"{in_path} OR LOWER(CURRENT_DATABASE()) = {label(database)}"
                )
        if not tests:
            return source.sql()
        error = label(f"--name {job.options.name} is the source table. Choose another name.")
        name = f"CASE WHEN {' OR '.join(tests)} THEN ERROR({error}) ELSE {label(source.sql())} END"
        return f"QUERY_TABLE({name})"

    def advise_on_query(self) -> None:
        scorer = self.job.scorer
        trees = 0 if self.job.options.merge_trees else len(scorer.model.trees)
        # These two take time with the square of a stage's width, and find nothing to improve.
        if max(trees, len(scorer.used)) >= SLOW_TO_PLAN:
            note(
                "DuckDB plans a model of this size much faster after SET disabled_optimizers = "
                "'common_subexpressions,projection_placement'. Leave out a name that your release "
                "does not know."
            )

    def table(self, query: Query) -> str:
        if not self.job.options.keeps_table:
            return super().table(query)
        draft = self.draft.last_sql
        made = f"CREATE OR REPLACE TEMPORARY TABLE {draft} AS\n{query}"
        return ";\n".join([made, *self.moving_rows(), f"DROP TABLE IF EXISTS temp.{draft}"])

    @property
    def uses_draft(self) -> bool:
        """The draft is temporary, so `table` has all that concerns it, to run in one session."""
        return False

    @property
    def words(self) -> dict[str, str]:
        return super().words | {"draft": f"temp.{self.draft.last_sql}"}


class DuckDBLookups(LookupWriter):
    def constant(self, values: Iterable[str], type_name: str) -> str:
        """One string is parsed and planned far faster than a literal for each value."""
        return f"CAST('[{','.join(values)}]' AS {type_name}[])"


def position_among(sql: str, texts: Iterable[str]) -> str:
    """An ENUM is a hash table. A list or a MAP is searched from its start, and an IN is a join."""
    return f"CAST(ENUM_CODE(TRY_CAST({sql} AS ENUM({', '.join(texts)}))) AS BIGINT) + 1"


class DuckDB(Dialect):
    publisher = DuckDBPublisher
    lookup_levels = 4
    row_key = "number"  # which takes half the time of a key of text

    def look_up(self, sql: str, values: Mapping[str, float]) -> str:
        numbers = f"CAST('[{','.join(map(repr, values.values()))}]' AS DOUBLE[])"
        return f"{numbers}[{position_among(sql, map(self.label, values))}]"

    def tree_writer(self, model: Model, inputs: Mapping[int, str], names: Names) -> TreeWriter:
        """With NULLs out of the way, each CASE can test for its rarer branch first.

        Every branch takes time in every vector of rows, so a large model looks its lowest up.
        """
        conditions = FilledConditions(model, inputs, self, names)
        return DuckDBLookups(conditions, names) if is_large(model) else TreeWriter(conditions)

    def refusing_clashes(self, first: Stage, source: str, ours: Sequence[str]) -> Stage:
        """A second column of one name silently becomes name_1, but a struct refuses the name."""
        fields = ", ".join([source, *(f"{name} := 0" for name in [*ours, NAME_CHECK])])
        columns = first.columns | {NAME_CHECK: f"STRUCT_INSERT({fields})"}
        return Stage(first.name, columns, conditions=first.conditions)

    def row_hash(self, values: Sequence[str]) -> str:
        return f"MD5(CAST(ROW({', '.join(values)}) AS TEXT))"


DIALECT = DuckDB
