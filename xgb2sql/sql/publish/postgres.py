"""What only PL/pgSQL can do: choose JIT, keep a plan between calls, and act atomically."""

from itertools import count

from sqlglot import exp

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.ir.columns import Column
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part
from xgb2sql.sql.publish import jit
from xgb2sql.sql.publish.target import CHANGED, Target
from xgb2sql.sql.query.columns import is_padded, value_type
from xgb2sql.sql.query.source import VERSION, expression, table_name
from xgb2sql.sql.syntax.names import TableName

MAX_ARGUMENTS = 100
TYPES = {"DOUBLE": "DOUBLE PRECISION", "BIGINT": "BIGINT", "TEXT": "TEXT"}
# How the body of each function of ours starts, in every release.
OUR_BODY = r"^\s*#variable_conflict use_column\s+BEGIN\s+RETURN QUERY SELECT CAST"


class PostgresTarget(Target):
    """Each statement is one atomic block, so none needs another before or after it."""

    def store(self, part: Part, query: str) -> str:
        source = table_name(self.job) if part.first else self.staging(part.number - 1)
        name = self.job.dialect.label(source.sql(escaped=False))
        steps = self._making(query) if part.last else self._anew(self.staging(part.number), query)
        return _atomic(jit.choice(self.job, part, query, name), steps)

    def scratch(self, name: TableName, query: str) -> str:
        return _atomic(jit.OFF, self._anew(name, query))

    def before(self, scratch: list[TableName]) -> list[str]:
        return []

    def after(self, scratch: list[TableName]) -> list[str]:
        return list(map(self.drop, scratch))

    def drop(self, name: TableName) -> str:
        return do(f"BEGIN {self._drop(name)}; END")

    def function(self, query: str) -> str:
        """A function from the input columns, by name or in their order, to one row of scores."""
        job, label = self.job, self.job.dialect.label
        arguments, name = _arguments(job), self.name.quoted()
        types = {output.name: TYPES[output.type] for output in job.outputs}
        if job.options.model_version is not None:
            types[VERSION] = TYPES["TEXT"]
        returned = {job.dialect.identifier(column): kind for column, kind in types.items()}
        casts = ", ".join(f"CAST({column} AS {kind})" for column, kind in returned.items())
        body = f"BEGIN\nRETURN QUERY SELECT {casts} FROM (\n{query}\n) AS scores;\nEND"
        declared = ",".join(f"\n  {argument} {kind}" for argument, kind in arguments.items())
        outputs = ", ".join(f"{column} {kind}" for column, kind in returned.items())
        definition = (
            f"CREATE {'OR REPLACE ' * job.options.replace}FUNCTION {name.sql()}({declared}\n)\n"
            f"RETURNS TABLE ({outputs})\n"
            "LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE ROWS 1\n"
            "SET jit = off\n"
            "SET plan_cache_mode = force_generic_plan\n"
            f"AS {_block(body)}"
        )
        create, earlier = "EXECUTE definition;", "EXECUTE 'DROP FUNCTION ' || earlier"
        if job.options.replace:
            create = (
                f"BEGIN\n  {create}\n"
                "EXCEPTION WHEN invalid_function_definition THEN -- other names or outputs\n"
                f"  EXECUTE 'DROP FUNCTION ' || signature;\n  {create}\nEND;"
            )
        else:
            earlier = (
                "RAISE EXCEPTION USING MESSAGE = earlier || ' already exists. Use "
                f"{flag('replace', True)}.'"
            )
        signature = self._text(name, after=f"({', '.join(arguments.values())})")
        return do(
            f"DECLARE\n  earlier REGPROCEDURE;\n  signature TEXT := {signature};\n"
            f"  definition TEXT := {_dollar_quoted(definition)};\n"
            f"BEGIN\n{create}\n"
            "-- Postgres would keep a model with other arguments beside this one.\n"
            "FOR earlier IN\n"
            "  SELECT other.oid\n"
            "  FROM pg_proc AS made JOIN pg_proc AS other USING (pronamespace, proname)\n"
            "  WHERE made.oid = CAST(signature AS REGPROCEDURE) AND other.oid <> made.oid\n"
            f"    AND other.prosrc ~ {label(OUR_BODY)}\n"
            f"LOOP\n  {earlier};\nEND LOOP;\nEND"
        )

    def _making(self, query: str) -> list[str]:
        options, draft = self.job.options, self.draft
        if options.refresh:
            return self._refreshing(query)
        if not options.replace:
            return [f"CREATE TABLE {self.name.sql()} AS\n{query}"]
        made = f"CREATE TABLE {draft.sql()} AS\n{query}"
        rename = self._on(draft, "ALTER TABLE ", f" RENAME TO {self.name.last_sql}")
        return [made, self._drop(self.name), rename]

    def _anew(self, name: TableName, query: str) -> list[str]:
        return [self._drop(name), f"CREATE TABLE {name.sql()} AS\n{query}"]

    def _refreshing(self, query: str) -> list[str]:
        """The table is locked only while the finished rows are copied."""
        draft, table = "pg_temp.xgb2sql_new", self._text(self.name)

        def columns(text: str) -> str:
            return (
                "ARRAY(\n  SELECT (attname, atttypid, atttypmod) FROM pg_attribute\n"
                f"  WHERE attrelid = TO_REGCLASS({text}) AND attnum > 0 AND NOT attisdropped\n"
                "  ORDER BY attnum\n)"
            )

        return [
            f"CREATE TABLE {draft} AS\n{query}",
            f"IF TO_REGCLASS({table}) IS NULL THEN\n"
            f"  CREATE TABLE {self.name.sql()} (LIKE {draft});\n"
            f"ELSIF {columns(table)} <> {columns(repr(draft))} THEN\n"
            f"  RAISE EXCEPTION {self.job.dialect.label(CHANGED)};\nEND IF",
            # DELETE would cascade to other tables, and spare the rows that a policy hides.
            self._on(self.name, "TRUNCATE "),
            self._on(self.name, "INSERT INTO ", f" SELECT * FROM {draft}"),
            f"DROP TABLE {draft}",
        ]

    def _drop(self, name: TableName) -> str:
        return self._on(name, "DROP TABLE IF EXISTS ")

    def _on(self, name: TableName, before: str, after: str = "") -> str:
        """A statement on the very table that CREATE would make, not on the first that is found."""
        if name.qualifiers:
            return f"{before}{name.sql()}{after}"
        return f"EXECUTE {self._text(name, before, after)}"

    def _text(self, name: TableName, before: str = "", after: str = "") -> str:
        """SQL for a text that has the name with its schema."""
        label, rest = self.job.dialect.label, name.sql(escaped=False) + after
        if name.qualifiers:
            return label(before + rest)
        pieces = [label(before)] * bool(before) + ["QUOTE_IDENT(CURRENT_SCHEMA)", label("." + rest)]
        return " || ".join(pieces)


def _atomic(choice: jit.Choice, statements: list[str]) -> str:
    """One statement, after which the settings are as before, in any transaction."""
    names = choice.settings
    saved = "".join(f"  {name}_before TEXT := CURRENT_SETTING('{name}');\n" for name in names)
    restoring = (f"PERFORM SET_CONFIG('{name}', {name}_before, TRUE)" for name in names)
    steps = "".join(f"{step};\n" for step in (choice.code, *statements, *restoring))
    return "DO " + _block(f"DECLARE\n{saved}BEGIN\n{steps}END")


def do(code: str) -> str:
    return "DO " + _dollar_quoted(code)


def arguments_row(job: Job) -> str:
    """A function's arguments as a table of one row."""
    named = (f"${position} AS {name}" for position, name in enumerate(_arguments(job), start=1))
    return f"(SELECT {', '.join(named)}) AS one_row"


def _arguments(job: Job) -> dict[str, str]:
    """Their types, by name."""
    options, scorer = job.options, job.scorer
    if options.table is not None or options.kept or scorer.expressions.keys() - {scorer.offset}:
        raise Xgb2SqlError(
            "A function takes the features as arguments and reads no table. Leave out "
            f"{flag('table')}, {flag('keep')} and {flag('columns')}, or use "
            f"{flag('statement', 'view')}."
        )
    types = {c.name: _argument_type(c) for i, c in scorer.used.items() if i != scorer.offset}
    if scorer.offset is not None:
        for column in expression(job, scorer.offset).find_all(exp.Column):
            name = column.name if column.this.quoted else column.name.lower()
            types.setdefault(name, TYPES["DOUBLE"])
    if len(types) > MAX_ARGUMENTS:
        raise Xgb2SqlError(
            f"The model uses {len(types):,} features, and a Postgres function takes at most "
            f"{MAX_ARGUMENTS} arguments. Use {flag('statement', 'view')}, and filter it by key."
        )
    for name in types:
        if name.lower() in (output.name.lower() for output in job.outputs):
            raise Xgb2SqlError(
                f"The feature {name!r} has the name of an output column, which a function's "
                f"argument cannot have. Use {flag('statement', 'view')}."
            )
    # Words such as `time` can name a column, but only in quotes an argument or a function.
    dialect = job.dialect
    return {dialect.identifier(dialect.folded(name), True): kind for name, kind in types.items()}


def _argument_type(column: Column) -> str:
    if is_padded(column):
        return "BPCHAR"
    return "BOOLEAN" if column.is_boolean else TYPES[value_type(column)]


def _block(code: str) -> str:
    # A column that has a variable's name, such as `found`, must mean the column.
    return _dollar_quoted(f"#variable_conflict use_column\n{code}")


def _dollar_quoted(body: str) -> str:
    tag = next(tag for i in count() if (tag := f"$xgb2sql{i or ''}$") not in body)
    return f"{tag}\n{body}\n{tag}"
