"""The statements that put a query's rows in the table or view that the user named."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.sql.explain.terms import digest
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part, handover
from xgb2sql.sql.query.source import table_name
from xgb2sql.sql.syntax.names import PREFIX, TableName
from xgb2sql.sql.syntax.query import Query, select

CHANGED = "The columns have changed, so the old rows stay. To make the table anew, use --replace."


def publisher_for(job: Job) -> "Publisher":
    return (job.dialect.publisher or Publisher)(job)


@dataclass(frozen=True)
class Publisher:
    """Makes one job's table or view. An engine's subclass overrides what it does differently.

    Where one statement cannot put the new rows in place, they first go into a *draft*. The draft
    and the other scratch tables lie beside the target, and are gone after a run that ends.
    """

    job: Job

    # The next four are statements, in which `words` fills the braces.
    # This creates the target if it is missing, so that its name then means the right table.
    create_like: ClassVar[str] = (
        "CREATE TABLE IF NOT EXISTS {table}{properties} AS SELECT * FROM {draft} LIMIT 0"
    )
    # These put the draft in the target's place, where there is no CREATE OR REPLACE TABLE.
    swap: ClassVar[Sequence[str]] = ()
    # These give the target the draft's rows, or fail if their columns differ.
    refresh: ClassVar[Sequence[str]] = ()
    # These add the draft's rows to the target's, or fail if their columns differ.
    append: ClassVar[Sequence[str]] = ()
    # SQL for "no limit", where a LIMIT may be a subquery. The scoring statement can then check
    # --min-rows by itself, since a LIMIT is worked out even when there are no rows.
    no_limit: ClassVar[str] = ""

    @cached_property
    def name(self) -> TableName:
        # A SELECT has no target, but is measured as a table's parts when it is too large.
        return TableName(self.job.options.name or "scores", self.job.dialect, flag("name"))

    @property
    def target(self) -> str:
        """SQL for the name, in a statement that drops or changes the table."""
        return self.name.sql()

    @property
    def draft(self) -> TableName:
        """Holds the new rows until they are whole. Any later run clears one that is left."""
        return self.beside("new")

    def beside(self, purpose: str) -> TableName:
        """A scratch table. Runs that append different rows to one table must not share it."""
        return self.staging(purpose) if self.job.options.append else self._named(purpose)

    def staging(self, number: int | str) -> TableName:
        """A scratch table that only runs of the same model over the same rows share."""
        options, tag = self.job.options, self.job.fingerprint
        if options.append or options.where is not None:
            tag = digest([tag, options.table, options.where, options.model_version])
        return self._named(f"{tag[:6]}_{number}")

    def _named(self, suffix: str) -> TableName:
        return self.name.beside(f"_xgb2sql_{suffix}")

    def source(self) -> str:
        """SQL for what the first statement reads."""
        return table_name(self.job).sql()

    def check_jit(self) -> None:
        if self.job.options.jit != "auto":
            raise Xgb2SqlError(
                f"{flag('jit')} is for Postgres. For {self.job.dialect.title}, leave it out."
            )

    def check_view(self) -> None:
        """Refuse a view that would break, or read the wrong table."""

    def advise_on_query(self) -> None:
        """Give any notes on the scoring query, whether it goes into a statement or into dbt."""

    def advise_on_table(self) -> None:
        """Give any notes on the statements that make a table."""

    def check_function(self) -> None:
        raise Xgb2SqlError(
            f"{flag('statement', 'function')} is for Postgres. In {self.job.dialect.title}, use "
            f"{flag('statement', 'view')}."
        )

    def function(self, query: Query) -> str:
        raise NotImplementedError  # check_function has refused it

    def view(self, query: Query) -> str:
        return f"{self.create('VIEW')} AS\n{query}"

    def store(self, part: Part, query: Query) -> str:
        """The statement that scores this part into a table."""
        if not part.last:
            return self.scratch(self.staging(part.number), query)
        if self._counting_tables:
            return self.scratch(self._counting_tables[0], query)
        if self.job.options.min_rows:
            scored = f"{PREFIX}scored"
            limit = f"LIMIT (SELECT {self.enough_rows(self.no_limit)} FROM {scored})"
            query = query.then(scored, select(["*"], scored, limit), materialized=True)
        return self.table(query)

    def table(self, query: Query) -> str:
        """The statement that puts the finished rows in the target, or in its draft."""
        if self.uses_draft:
            return self.scratch(self.draft, query)
        return f"{self.create('TABLE')}{self.properties} AS\n{query}"

    def enough_rows(self, result: str = "0") -> str:
        """An aggregate over the new rows, which fails if fewer than --min-rows have a score."""
        dialect, least = self.job.dialect, self.job.options.min_rows
        count = f"COUNT({dialect.identifier(self.job.outputs[0].name)})"
        text = dialect.concat(dialect.label(self.too_few), dialect.cast(count, "TEXT"))
        failure = dialect.fail.format(text)
        return f"CASE WHEN {count} < {least} THEN {failure} ELSE {result} END"

    @property
    def too_few(self) -> str:
        """The error's text, which the number of rows is to follow."""
        return f"Nothing has changed, as --min-rows is {self.job.options.min_rows}. Rows scored: "

    @property
    def _counting_tables(self) -> list[TableName]:
        """For --min-rows: one for the new rows, and one that exists only if they are enough."""
        if not self.job.options.min_rows or self.no_limit:
            return []
        return [self.staging("all"), self.staging("ok")]

    def tuning(self, part: Part, query: Query, source: str) -> str:
        """A statement that suits the transaction's settings to this query, if any are needed.

        `source` is SQL for the name of the table that it reads, as text.
        """
        return ""

    def scratch(self, name: TableName, query: Query) -> str:
        replacing = "" if self.swap else "OR REPLACE "
        return f"CREATE {replacing}TABLE {name.sql()}{self.properties} AS\n{query}"

    def drop(self, name: TableName) -> str:
        return f"DROP TABLE IF EXISTS {name.sql()}"

    def before(self, scratch: list[TableName]) -> list[str]:
        """Make way for the scratch tables, and see that no stale draft can reach the target."""
        stale = [*self._counting_tables, *[self.draft] * self.uses_draft]
        return self.making_way(scratch) + list(map(self.drop, stale))

    def making_way(self, scratch: list[TableName]) -> list[str]:
        return list(map(self.drop, scratch)) if self.swap else []

    def after(self, scratch: list[TableName]) -> list[str]:
        """Move the draft's rows to the target, and drop the scratch tables."""
        steps: list[str] = []
        if self._counting_tables:
            # The second statement reads the first one's table, so it fails if that one has failed,
            # even in a client that goes on after an error.
            rows, proof = self._counting_tables
            counted = select([f"{self.enough_rows()} AS failed"], rows.sql())
            proven = select(["*"], rows.sql(), f"WHERE EXISTS (SELECT 1 FROM {proof.sql()})")
            steps += self.scratch(proof, counted), self.table(proven)
        if self.uses_draft and self.job.options.keeps_table:
            steps += *self.moving_rows(), self.drop(self.draft)
        elif self.uses_draft:
            steps += self.filled(self.create_like, *self.swap)
        return steps + list(map(self.drop, [*self._counting_tables, *scratch]))

    def moving_rows(self) -> list[str]:
        """The statements that refresh the target from the draft, or append to it."""
        steps = self.append if self.job.options.append else self.refresh
        return self.filled(self.create_like, *steps)

    @property
    def uses_draft(self) -> bool:
        """Whether statements of their own move the rows from a draft to the target."""
        options = self.job.options
        swaps = options.statement == "table" and options.replace and bool(self.swap)
        return swaps or options.keeps_table

    def create(self, kind: str) -> str:
        return f"CREATE {'OR REPLACE ' * self.job.options.replace}{kind} {self.name.sql()}"

    @property
    def properties(self) -> str:
        """What follows the name in CREATE TABLE."""
        return ""

    def filled(self, *templates: str) -> list[str]:
        return [template.format_map(self.words) for template in templates if template]

    @property
    def words(self) -> dict[str, str]:
        """SQL for each word that a template may have in braces. A `_name` is a string literal."""
        label, name = self.job.dialect.label, self.name
        return {
            "table": self.target,
            "draft": self.draft.sql(),
            "old": self.beside("old").sql(),
            "last": name.last_sql,
            "table_name": label(name.last),
            "draft_name": label(self.draft.last),
            "schema_name": label(name.qualifiers[-1]) if name.qualifiers else "NULL",
            "properties": self.properties,
            "changed": label(CHANGED),
        }


def require_storable(job: Job, part: Part) -> None:
    """Refuse a part whose rows are too wide for a table."""
    ours = len(job.outputs if part.last else handover(job).columns) + bool(job.options.kept)
    if (limit := job.dialect.max_numbers_in_a_row) and ours > limit:
        has_margins = job.options.margin and part.last
        remedy = f"Leave out {flag('margin', True)}, or use" if has_margins else "Use"
        raise Xgb2SqlError(
            f"The table needs {ours:,} columns, and a row in {job.dialect.title} has room for "
            f"{limit:,} numbers. {remedy} a view."
        )


def require_qualified_source(job: Job, view: TableName) -> None:
    """For the engines in which a view looks for its source in its own schema."""
    source = table_name(job)
    if len(source.qualifiers) < len(view.qualifiers):
        form = ".".join(["DATABASE", "SCHEMA", "TABLE"][-1 - len(view.qualifiers) :])
        raise Xgb2SqlError(
            f"{job.dialect.title} would look for {source.last!r} where the view is, and not where "
            f"your session is. Pass {flag('table')} {form}."
        )
