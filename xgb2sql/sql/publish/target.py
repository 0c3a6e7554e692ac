"""The statements that put a query's rows in the table or view that the user named."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part, handover
from xgb2sql.sql.query.source import version_column
from xgb2sql.sql.syntax.names import TableName

COLUMN_MAPPING = " TBLPROPERTIES ('delta.columnMapping.mode' = 'name')"
CHANGED = "The columns have changed, so the old rows stay. To make the table anew, use --replace."


@dataclass(frozen=True)
class Target:
    """Scratch tables are ours: they lie beside the target, and are gone after a run that ends."""

    job: Job

    @cached_property
    def name(self) -> TableName:
        # A SELECT has no target, but is measured as a table's parts when it is too large.
        return TableName(self.job.options.name or "scores", self.job.dialect, flag("name"))

    def staging(self, number: int | str) -> TableName:
        return self.name.beside(f"_xgb2sql_{self.job.fingerprint[:6]}_{number}")

    @property
    def draft(self) -> TableName:
        """Holds the new rows until they are whole. Any later run clears one that is left."""
        return self.name.beside("_xgb2sql_new")

    def view(self, query: str) -> str:
        if self.job.options.replace and (template := self.job.dialect.replace_view):
            return template.strip().format(view=self._qualified, query=query)
        return f"{self._create('VIEW')} AS\n{query}"

    def store(self, part: Part, query: str) -> str:
        """The statement that scores this part."""
        return self._table(query) if part.last else self.scratch(self.staging(part.number), query)

    def _table(self, query: str) -> str:
        dialect = self.job.dialect
        if self.job.options.refresh and dialect.temporary_draft:  # so all in one session
            made = f"CREATE OR REPLACE TEMPORARY TABLE {self.draft.last_sql} AS\n{query}"
            return ";\n".join([made, *self._refresh(f"temp.{self.draft.last_sql}")])
        if self._drafts:
            return self.scratch(self.draft, query)
        return f"{self._create('TABLE')}{self._properties} AS\n{query}"

    def scratch(self, name: TableName, query: str) -> str:
        replacing = "OR REPLACE " * self.job.dialect.replaces_tables
        return f"CREATE {replacing}TABLE {name.sql()}{self._properties} AS\n{query}"

    def drop(self, name: TableName) -> str:
        sql = name.sql()
        if self.job.dialect.drops_in_backticks:
            sql = sql.replace("`", "``").replace('"', "`")
        return f"DROP TABLE IF EXISTS {sql}"

    def before(self, scratch: list[TableName]) -> list[str]:
        """Make way for the scratch tables, and see that no stale draft can reach the target."""
        options, guard = self.job.options, self.job.dialect.before_replacing_view
        if options.statement == "view" and options.replace and guard:
            return [guard.strip().format(**self._words)]
        in_the_way = [] if self.job.dialect.replaces_tables else scratch
        return list(map(self.drop, in_the_way + [self.draft] * self._drafts))

    def after(self, scratch: list[TableName]) -> list[str]:
        steps = []
        if self._drafts and self.job.options.refresh:
            steps = self._refresh(self.draft.sql())
        elif self._drafts:
            steps = self._filled(self.job.dialect.swap, self.draft.sql())
        return steps + list(map(self.drop, scratch))

    @property
    def _drafts(self) -> bool:
        """Whether statements of their own move the rows from the draft to the target."""
        options, dialect = self.job.options, self.job.dialect
        if options.refresh:
            return not dialect.temporary_draft
        return options.statement == "table" and options.replace and not dialect.replaces_tables

    def _create(self, kind: str) -> str:
        if self.job.options.replace:
            keeping = " COPY GRANTS" * self.job.dialect.copies_grants
            return f"CREATE OR REPLACE {kind} {self.name.sql()}{keeping}"
        return f"CREATE {kind} {self.name.sql()}"

    @property
    def _qualified(self) -> str:
        schema = "" if self.name.qualifiers else self.job.dialect.default_schema
        return f"{schema}.{self.name.sql()}" if schema else self.name.sql()

    @property
    def _properties(self) -> str:
        names = [*self.job.options.kept, *(output.name for output in self.job.outputs)]
        dialect = self.job.dialect
        return dialect.table_properties + COLUMN_MAPPING * dialect.needs_column_mapping(names)

    def _filled(self, templates: Sequence[str], draft: str) -> list[str]:
        """The dialect's steps, after one that sees to it that the name means the right table."""
        steps = self.job.dialect.create_like, *templates
        return [step.strip().format(**self._words, draft=draft) for step in steps if step]

    @property
    def _words(self) -> dict[str, str]:
        dialect, name = self.job.dialect, self.name
        schema = name.qualifiers[-1] if name.qualifiers else dialect.default_schema
        named = [*self.job.options.kept, *(output.name for output in self.job.outputs)]
        columns = [*map(dialect.identifier, named), *version_column(self.job)]
        return {
            "table": self._qualified,
            "old": name.beside("_xgb2sql_old").sql(),
            "ready": name.beside("_xgb2sql_ready").sql(),
            "last": name.last_sql,
            "draft_last": self.draft.last_sql,
            "table_name": dialect.label(name.last),
            "draft_name": dialect.label(self.draft.last),
            "schema_name": dialect.label(schema) if schema else "NULL",
            "drop_table": self.drop(name),
            "drop_draft": self.drop(self.draft),
            "any_column": columns[-1],
            "columns": ", ".join(columns),  # unless all are kept
            "new_columns": ", ".join(f"xgb_new.{column}" for column in columns),
            "properties": self._properties,
            "changed": dialect.label(CHANGED),
        }

    def _refresh(self, draft: str) -> list[str]:
        dialect = self.job.dialect
        drop = f"DROP TABLE IF EXISTS {draft}" if dialect.temporary_draft else self.drop(self.draft)
        return [*self._filled(dialect.refresh, draft), drop]


def require_storable(job: Job, part: Part) -> None:
    """That a table can hold a row of the part's result."""
    ours = len(job.outputs if part.last else handover(job).columns) + bool(job.options.kept)
    if (limit := job.dialect.max_numbers_in_a_row) and ours > limit:
        remedy = (
            f"Leave out {flag('margin', True)}, or use"
            if job.options.margin and part.last
            else "Use"
        )
        raise Xgb2SqlError(
            f"The table needs {ours:,} columns, and a row in {job.dialect.title} has room for "
            f"{limit:,} numbers. {remedy} a view."
        )
