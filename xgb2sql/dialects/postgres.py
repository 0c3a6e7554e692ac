"""What we do for Postgres. Its limits and literals are in dialects/postgres.toml."""

import re
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from sqlglot import exp

from xgb2sql.common.errors import Xgb2SqlError, flag
from xgb2sql.ir.columns import Column
from xgb2sql.ir.model import Node, Split
from xgb2sql.sql.job import Job
from xgb2sql.sql.parts import Part
from xgb2sql.sql.publish.publisher import CHANGED, Publisher
from xgb2sql.sql.query.columns import is_padded, value_type
from xgb2sql.sql.query.source import VERSION, expression, row_filter, table_name
from xgb2sql.sql.syntax.dialect import Dialect, load_dialect
from xgb2sql.sql.syntax.names import TableName
from xgb2sql.sql.syntax.query import Query, where

MAX_ARGUMENTS = 100
TYPES = {"DOUBLE": "DOUBLE PRECISION", "BIGINT": "BIGINT", "TEXT": "TEXT"}
# How the body of each function of ours starts, in every release.
OUR_BODY = r"^\s*#variable_conflict use_column\s+BEGIN\s+RETURN QUERY SELECT CAST"

# JIT compiles the trees to machine code, which pays only over enough rows. Postgres decides by a
# plan's cost, and so would compile a model for a few thousand rows. Our statements weigh the rows
# against the model when they run. Left to choose, they only ever take away from what the server's
# settings allow. docs/benchmarks.md has the measurements behind the numbers.
#
# Compiling takes time for each operation in the query, and saves some for each comparison that a
# row meets. One operation is paid for, with room to spare, by so many comparisons:
PAYS_UNOPTIMIZED, PAYS_OPTIMIZED = 75_000, 250_000
STARTUP = 50  # loading LLVM takes as long as so many operations
MAX_OPERATIONS = 10_000  # for these, LLVM takes about 0.6 GB in each process
MIN_COMPARISONS = 50  # in a row; with fewer, counting the rows would eat into the gain

ALWAYS = {"jit": "on", **{f"jit{step}_above_cost": "0" for step in ("", "_inline", "_optimize")}}

# A view could be costly to count, or bring a large query of its own to compile. The count is there
# because an estimate from missing or stale statistics can be far too high.
CHOOSING = """\
-- Each process compiles the trees for itself, so JIT pays only if each gets enough rows.
DECLARE
  source REGCLASS := TO_REGCLASS({source});
  width INT := (SELECT relnatts FROM pg_class WHERE oid = source AND relkind IN ('r', 'm', 'p'));
  processes INT := 1 + LEAST(
    CURRENT_SETTING('max_parallel_workers_per_gather')::INT,
    CURRENT_SETTING('max_parallel_workers')::INT
  );
  plan JSONB;
  operations BIGINT;
  to_compile BIGINT;
  to_optimize BIGINT;
  counted BIGINT := 0;
BEGIN
  IF width IS NOT NULL AND CURRENT_SETTING('jit')::BOOLEAN THEN -- a table, and JIT is allowed
    EXECUTE 'EXPLAIN (FORMAT JSON) SELECT FROM ' || {rows} INTO plan;
    operations := {operations} + (width + {inputs}) -- for each partition
      * JSONB_ARRAY_LENGTH(JSONB_PATH_QUERY_ARRAY(plan, 'strict $.**."Relation Name"'));
    to_compile := processes * operations * {to_compile};
    to_optimize := processes * operations * {to_optimize};
    IF operations <= {most} AND (plan -> 0 -> 'Plan' ->> 'Plan Rows')::FLOAT8 >= to_compile THEN
      EXECUTE 'SELECT COUNT(*) FROM (SELECT FROM ' || {rows} || ' LIMIT $1) AS enough'
        INTO counted USING to_optimize; -- the estimate may be stale
    END IF;
  END IF;
  IF counted = 0 OR counted < to_compile THEN
    SET LOCAL jit = off;
  ELSIF counted < to_optimize THEN
    SET LOCAL jit_optimize_above_cost = -1;
  END IF;
END"""


class JitChoice(NamedTuple):
    code: str  # PL/pgSQL, whose effect lasts until the transaction ends
    settings: tuple[str, ...]  # those that it may change
    is_block: bool = False  # if not, it is plain SQL too


JIT_OFF = JitChoice("SET LOCAL jit = off", ("jit",))


class PostgresPublisher(Publisher):
    """Each statement is one atomic block, so none needs another before or after it."""

    def check_jit(self) -> None:
        options = self.job.options
        if options.jit != "auto" and options.statement != "table":
            raise Xgb2SqlError(
                f"{flag('jit')} is for tables, and this is a {options.statement}. Leave it out."
            )

    def check_function(self) -> None:
        """Postgres is the one engine that has them."""

    def source(self) -> str:
        if self.job.options.statement != "function":
            return super().source()
        named = (f"${place} AS {name}" for place, name in enumerate(_arguments(self.job), start=1))
        return f"(SELECT {', '.join(named)}) AS one_row"

    def tuning(self, part: Part, query: Query, source: str) -> str:
        choice = _jit_choice(self.job, part, query, source)
        return _do(choice.code) if choice.is_block else choice.code

    def store(self, part: Part, query: Query) -> str:
        source = table_name(self.job) if part.first else self.staging(part.number - 1)
        name = self.job.dialect.label(source.sql(escaped=False))
        steps = self._making(query) if part.last else self._anew(self.staging(part.number), query)
        return _atomic(_jit_choice(self.job, part, query, name), steps)

    def scratch(self, name: TableName, query: Query) -> str:
        return _atomic(JIT_OFF, self._anew(name, query))

    def before(self, scratch: list[TableName]) -> list[str]:
        return []

    def making_way(self, scratch: list[TableName]) -> list[str]:
        return self.after(scratch)

    def after(self, scratch: list[TableName]) -> list[str]:
        return list(map(self.drop, scratch))

    def drop(self, name: TableName) -> str:
        return _do(f"BEGIN {self._drop(name)}; END")

    def function(self, query: Query) -> str:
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
            earlier = "RAISE EXCEPTION USING MESSAGE = earlier || ' already exists. Use --replace.'"
        signature = self._text(name, after=f"({', '.join(arguments.values())})")
        return _do(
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

    def _making(self, query: Query) -> list[str]:
        options, draft = self.job.options, self.draft
        if options.keeps_table:
            return self._copying(query)
        if not options.replace:
            return [f"CREATE TABLE {self.name.sql()} AS\n{query}", *self._counting(self.name)]
        made = f"CREATE TABLE {draft.sql()} AS\n{query}"
        rename = self._on(draft, "ALTER TABLE ", f" RENAME TO {self.name.last_sql}")
        return [made, *self._counting(draft), self._drop(self.name), rename]

    def _counting(self, rows: TableName) -> list[str]:
        """The check of --min-rows, whose error undoes the whole statement."""
        if not self.job.options.min_rows:
            return []
        dialect, least = self.job.dialect, self.job.options.min_rows
        score = dialect.identifier(self.job.outputs[0].name, escaped=False)
        counting = f"EXECUTE {self._text(rows, f'SELECT COUNT({score}) FROM ')} INTO scored"
        failure = f"RAISE EXCEPTION USING MESSAGE = {dialect.label(self.too_few)} || scored"
        check = f"IF scored < {least} THEN\n    {failure};\n  END IF"
        return [f"DECLARE\n  scored BIGINT;\nBEGIN\n  {counting};\n  {check};\nEND"]

    def _anew(self, name: TableName, query: Query) -> list[str]:
        return [self._drop(name), f"CREATE TABLE {name.sql()} AS\n{query}"]

    def _copying(self, query: Query) -> list[str]:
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
            *self._counting(TableName(draft, load_dialect("postgres"), flag("name"))),
            f"IF TO_REGCLASS({table}) IS NULL THEN\n"
            f"  CREATE TABLE {self.name.sql()} (LIKE {draft});\n"
            f"ELSIF {columns(table)} <> {columns(repr(draft))} THEN\n"
            f"  RAISE EXCEPTION {self.job.dialect.label(CHANGED)};\nEND IF",
            # DELETE would cascade to other tables, and spare the rows that a policy hides.
            *[self._on(self.name, "TRUNCATE ")] * self.job.options.refresh,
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


class Postgres(Dialect):
    publisher = PostgresPublisher
    session_advice = (
        "Run SET jit = off first: Postgres's JIT pays only for a small model on millions of rows.",
    )
    keeps_all_by = "row"  # it has no SELECT * EXCEPT
    lateral_views = True
    row_key = "none"  # a lateral subquery needs memory for one row only
    dbt_setup = JIT_OFF.code

    def row_hash(self, values: Sequence[str]) -> str:
        return f"MD5(CAST(ROW({', '.join(values)}) AS TEXT))"

    def whole_row(self, relation: str) -> str:
        return f"TO_JSON({relation})"

    def parse(self, sql: str) -> exp.Expr:
        return super().parse(_with_plain_names(sql))

    def in_duckdb(self, node: exp.Expr) -> exp.Expr | None:
        match node:
            case exp.Dot(expression=exp.Star()):  # (row).* is row.* there
                node.set("this", node.this.unnest())
            case exp.Lateral():
                _simplify(node)
        return None


def _jit_choice(job: Job, part: Part, query: Query, source: str) -> JitChoice:
    """For the query that scores this part. `source` is SQL for the name of the table it reads."""
    if job.options.jit == "always":
        code = ";\n".join(f"SET LOCAL {name} = {value}" for name, value in ALWAYS.items())
        return JitChoice(code, tuple(ALWAYS))
    if job.options.jit == "never" or (part.last and job.explanation):
        return JIT_OFF
    model, operations = part.model, STARTUP + query.operations
    if operations > MAX_OPERATIONS:
        return JIT_OFF
    comparisons = len(model.weights) + sum(_mean_depth(tree.root) for tree in model.trees)
    if comparisons < MIN_COMPARISONS:
        return JIT_OFF
    conditions = row_filter(job) if part.first else ()
    code = CHOOSING.format(
        source=source,
        rows=" || ".join(["source", *(job.dialect.label(f" {x}") for x in where(conditions))]),
        operations=operations,
        inputs=len(job.scorer.used),
        to_compile=round(PAYS_UNOPTIMIZED / comparisons),
        to_optimize=round(PAYS_OPTIMIZED / comparisons),
        most=MAX_OPERATIONS,
    )
    return JitChoice(code, ("jit", "jit_optimize_above_cost"), is_block=True)


def _mean_depth(root: Node) -> float:
    """The mean depth that the training rows reached. A split without covers halves its rows."""
    total, pending = 0.0, [(root, 1.0)]
    while pending:
        node, share = pending.pop()
        if isinstance(node, Split):
            _, left, right = node.covers or (0, 0, 0)
            to_left = left / (left + right) if left > 0 and right > 0 else 0.5
            total += share
            pending += (node.left, share * to_left), (node.right, share * (1 - to_left))
    return total


def _atomic(choice: JitChoice, statements: list[str]) -> str:
    """One statement, after which the settings are as before, in any transaction."""
    names = choice.settings
    saved = "".join(f"  {name}_before TEXT := CURRENT_SETTING('{name}');\n" for name in names)
    restoring = (f"PERFORM SET_CONFIG('{name}', {name}_before, TRUE)" for name in names)
    steps = "".join(f"{step};\n" for step in (choice.code, *statements, *restoring))
    return "DO " + _block(f"DECLARE\n{saved}BEGIN\n{steps}END")


def _do(code: str) -> str:
    return "DO " + _dollar_quoted(code)


def _arguments(job: Job) -> dict[str, str]:
    """The types of a function's arguments, by name."""
    options, scorer = job.options, job.scorer
    reads = options.table is not None or options.kept or options.where is not None
    if reads or scorer.expressions.keys() - {scorer.offset}:
        raise Xgb2SqlError(
            "A function takes the features as arguments and reads no table. Leave out "
            f"{flag('table')}, {flag('keep')}, {flag('where')} and {flag('columns')}, or use "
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


def _simplify(lateral: exp.Lateral) -> None:
    """In a lateral subquery, DuckDB is slow with Postgres's fences, and 1.4 fails on a WITH."""
    for fence in list(lateral.find_all(exp.Offset)):
        if fence.expression.name == "0":
            fence.pop()
    for steps in list(lateral.find_all(exp.With)):
        for step in steps.expressions:
            for table in list(steps.parent.find_all(exp.Table)) if steps.parent else ():
                if table.name == step.alias:
                    table.replace(step.this.subquery(table.alias_or_name))
        steps.pop()


def _with_plain_names(sql: str) -> str:
    """For sqlglot 30.22, which cannot read U&"...". No string of ours has an & to mislead this."""

    def decoded(escape: re.Match[str]) -> str:
        return "\\" if escape[1] == "\\" else chr(int(escape[1], 16))

    codes = re.compile(r"\\(\\|\+\w{6}|\w{4})")
    return re.sub(r'U&("(?:[^"]|"")+")', lambda name: codes.sub(decoded, name[1]), sql)


DIALECT = Postgres
