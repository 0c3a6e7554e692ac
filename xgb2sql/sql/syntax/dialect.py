"""What an engine does unless its own class, in xgb2sql/dialects/, says otherwise."""

import math
import re
import string
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar, Literal, TypeVar

import sqlglot
from sqlglot import exp

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.common.text import suggest
from xgb2sql.ir.formulas import NUMBER_PATTERN
from xgb2sql.ir.model import Label, Model
from xgb2sql.options import Quote
from xgb2sql.sql.syntax.facts import NAMES as NAMES
from xgb2sql.sql.syntax.facts import Facts, read_facts
from xgb2sql.sql.syntax.query import aliased
from xgb2sql.sql.syntax.sums import total

if TYPE_CHECKING:
    from xgb2sql.sql.publish.publisher import Publisher
    from xgb2sql.sql.syntax.names import Names
    from xgb2sql.sql.syntax.stage import Stage
    from xgb2sql.sql.trees.cases import TreeWriter

CONSTANTS, NEW_ROW = "xgb_constants", "\n    "
# What a client takes for a parameter or a variable, even in quotes: % in Python's drivers, :name
# and \: in SQLAlchemy, & in Snowflake's shells.
CLIENTS_OWN = r"[%&]|(?<![A-Za-z0-9]):(?=[\w$])|(?<=\\):"
PLAIN_TEXT = re.compile("[A-Za-z0-9_ .-]*")
T = TypeVar("T")
Rows = Iterable[Sequence[str]]  # of SQL literals
MAX_ARGUMENTS = 100  # SQLite and Trino take 127
ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def raw(sql: str) -> exp.Var:
    """Finished SQL, for sqlglot to place as it is, neither parsed nor copied."""
    return exp.Var(this=sql)


@dataclass(frozen=True, kw_only=True)
class Dialect(Facts):
    name: str
    quote: Quote

    # What makes its tables and views, if the plain Publisher will not do.
    publisher: ClassVar["type[Publisher] | None"] = None
    # The type of the column model_version, which a later run may fill with a longer text.
    version_type: ClassVar[str] = "TEXT"
    # What users should do before they run a SELECT or read a view, which can change no setting.
    session_advice: ClassVar[tuple[str, ...]] = ()

    # Literals, names and casts

    def sql(self, node: exp.Expr, pretty: bool = False) -> str:
        return node.sql(self.sqlglot, copy=False, pretty=pretty, comments=False)

    def number(self, value: float, exact: bool = True) -> str:
        """A literal that the engine reads as this double or, unless `exact`, the next one."""
        if not math.isfinite(value) and not math.isfinite(value := self.held(value)):
            text = "'NaN'" if math.isnan(value) else f"'{value}'"
            return self.non_finite.get(str(value)) or self.cast(text, "DOUBLE")
        if self.double == "{precise}":
            return _precise(value) if exact else repr(value)
        plain = repr(value)
        return self.double.format(plain=plain, exponent=plain if "e" in plain else plain + "e0")

    def held(self, value: T) -> T | float:
        """The nearest value that the engine can hold."""
        if isinstance(value, float) and math.isinf(value) and not self.has_infinity:
            return math.copysign(sys.float_info.max, value)
        return value

    def label(self, label: Label) -> str:
        if not isinstance(label, str):
            return str(int(label)) if isinstance(label, int) else self.number(label)
        return self._string(storable(label))

    def member(self, label: Label) -> str:
        """A label, to compare with a column that `read_text` has read."""
        if self.ignores_trailing_spaces and isinstance(label, str) and label.endswith((" ", "|")):
            label += "|"
        return self.label(label)

    def among(self, sql: str, listed: str, negated: bool = False) -> str:
        return self.not_in.format(sql, listed) if negated else f"{sql} IN ({listed})"

    def look_up(self, sql: str, values: Mapping[str, float]) -> str | None:
        """The double for a text, or NULL, from a map. None means a CASE of IN lists."""
        return None

    def matches(self, sql: str, pattern: str) -> str:
        """Whether a regular expression matches the whole text."""
        pattern = re.sub(r"(\[0-9\]){2,}", lambda run: f"[0-9]{{{len(run[0]) // 5}}}", pattern)
        return self.sql(exp.RegexpLike(this=raw(sql), expression=raw(self.label(f"^{pattern}$"))))

    def is_number(self, sql: str) -> str:
        return self.matches(sql, NUMBER_PATTERN)

    def concat(self, *texts: str) -> str:
        if len(texts) == 1:
            return texts[0]
        return f"({' || '.join(texts)})" if self.pipes else f"CONCAT({', '.join(texts)})"

    def greatest(self, *values: str) -> str:
        if len(values) > MAX_ARGUMENTS:
            half = len(values) // 2
            values = self.greatest(*values[:half]), self.greatest(*values[half:])
        return f"{self.extremes[0]}({', '.join(values)})" if values[1:] else values[0]

    def least(self, one: str, other: str) -> str:
        return f"{self.extremes[1]}({one}, {other})"

    def all_but(self, columns: Iterable[str]) -> str:
        return self.sql(exp.Star(except_=list(map(raw, columns))))

    def cast(self, sql: str, type_name: str) -> str:
        return (self.casts.get(type_name) or _cast_template(self.sqlglot, type_name)).format(sql)

    def identifier(self, name: str, quoted: bool | None = None, escaped: bool = True) -> str:
        quoted = self.quotes(name) if quoted is None else quoted
        if escaped and self.ascii_only and self.fragile.search(storable(name)):
            exact = (name if quoted else name.translate(ASCII_LOWER)).replace("\\", "\\\\")
            coded = self.fragile.sub(lambda found: _name_escape(ord(found[0])), exact)
            return "U&" + self.sql(exp.Identifier(this=coded, quoted=True))
        if quoted and self.backticks:
            return "`" + storable(name).replace("`", "``") + "`"
        return self.sql(exp.Identifier(this=storable(name), quoted=quoted))

    def quotes(self, name: str) -> bool:
        if self.quote == "never":  # short of writing a name that would be read as SQL
            return not re.fullmatch(self.bare_name, name) or name.lower() in self.reserved_words
        plain = re.fullmatch("[a-z_][a-z0-9_]*", name) and name not in self.reserved_words
        return self.quote != "auto" or not plain

    def folded(self, name: str) -> str:
        """Equal for two names that mean the same column."""
        if not self.case_sensitive:
            return name.lower()
        if self.unquoted_names == "exact" or self.quotes(name):
            return name
        return name.upper() if self.unquoted_names == "upper" else name.translate(ASCII_LOWER)

    def escaped(self, sql: str) -> str:
        """The user's own SQL, with its strings and names as safe from clients as ours."""
        for token in reversed(sqlglot.tokenize(sql, self.sqlglot)):
            kind, text = token.token_type.name, token.text
            is_unsafe = self.fragile.search(text) or (self.backticks and kind == "IDENTIFIER")
            if is_unsafe and kind in ("STRING", "IDENTIFIER", "VAR"):
                safe = (
                    self._string(text) if kind == "STRING" else self.identifier(text, kind != "VAR")
                )
                sql = sql[: token.start] + safe + sql[token.end + 1 :]
        return sql

    def _string(self, text: str) -> str:
        if PLAIN_TEXT.fullmatch(text):  # sqlglot would take seconds for a column's many labels
            return f"'{text}'"
        if self.character:
            pieces = filter(None, re.split(f"({self.fragile.pattern})", text))
            return self.concat(*(list(map(self._piece, pieces)) or ["''"]))
        # Without its prefix, a setting of the session decides what a backslash means in Postgres.
        if not self.fragile.search(text) and not (self.ascii_only and "\\" in text):
            return self.sql(exp.Literal.string(text))
        if self.escape_prefix:
            literal = self.escape_prefix + "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"
        else:
            literal = self.sql(exp.Literal.string(text))
        return self.fragile.sub(lambda found: self._escape(ord(found[0])), literal)

    def _piece(self, text: str) -> str:
        if self.fragile.fullmatch(text) or text == ":":
            return self.character.format(code=ord(text), utf8=text.encode().hex().upper())
        return "'" + text.replace("'", "''") + "'"

    def _escape(self, code: int) -> str:
        return rf"\U{code:08X}" if code > 0xFFFF else self.escape.format(code)

    @cached_property
    def fragile(self) -> re.Pattern[str]:
        """The characters that may not reach the engine as they were written."""
        return re.compile(CLIENTS_OWN + r"|[^\x00-\x7f]" * self.ascii_only + f"|{self.fragile_too}")

    def check_table_name(self, text: str, option: str) -> None:
        """Refuse a name that the engine would misread."""

    def objection(self, name: str) -> str | None:
        """Why no column can have this name, if so."""
        if not name:
            return "it is empty"
        if found := re.search(self.forbidden_in_names, name):
            return f"it holds {found[0]!r}"
        if self.max_name_bytes and len(storable(name).encode()) > self.max_name_bytes:
            return f"it is longer than {self.max_name_bytes} bytes"
        return None

    @cached_property
    def reserved_words(self) -> frozenset[str]:
        return frozenset(self.reserved.split())

    @cached_property
    def keywords(self) -> frozenset[str]:
        """Words to keep away from where the name is ours to choose."""
        tokenizer = sqlglot.Dialect.get_or_raise(self.sqlglot).tokenizer_class
        return self.reserved_words | {word.lower() for word in tokenizer.KEYWORDS}

    def values(self, rows: Rows, alias: str, columns: Sequence[str], gap: str = " ") -> str:
        """A relation that holds these rows of literals. `gap` goes before each row."""
        return f"(VALUES{tuples(rows, gap)}) AS {alias}({', '.join(columns)})"

    def constant_rows(self, rows: Rows, names: Sequence[str]) -> str:
        """A query for these rows of literals, with a row to a line."""
        # BigQuery repeats the names in every row, so they are short until the SELECT.
        short = [f"c{i}" for i in range(1, len(names) + 1)]
        relation = self.values(rows, CONSTANTS, short, NEW_ROW)
        return f"SELECT {', '.join(map(aliased, short, names))} FROM {relation}"

    # The scoring query

    # Whether a model that is over the size limit may take the compact form.
    compacts: ClassVar[bool] = True
    # How many of the lowest levels of a large model's trees are looked up in lists.
    lookup_levels: ClassVar[int] = 0
    # How --keep '*' gets through the stages: by SELECT * EXCEPT, as one value, or not at all.
    keeps_all_by: ClassVar[Literal["except", "row", "no way"]] = "except"
    # Whether an alias hides a column of the same name within its own SELECT.
    substitutes_aliases: ClassVar[bool] = False
    # Whether a view scores each row in a lateral subquery, so that a filter passes the fences.
    lateral_views: ClassVar[bool] = False
    # Whether a CTE may have a WITH of its own.
    nests_ctes: ClassVar[bool] = True
    # What a check that reads no table cannot show on this engine.
    check_caveats: ClassVar[tuple[str, ...]] = ()
    # What joins a row to its explanation: see sql/explain/stages.py. None refuses explanations.
    row_key: ClassVar[Literal["bins", "number", "none"] | None] = None

    def tree_writer(
        self, model: Model, inputs: Mapping[int, str], names: "Names"
    ) -> "TreeWriter | None":
        """The engine's own way to write these trees. None means plain CASEs."""
        return None

    def sum_of_trees(self, start: str, terms: list[str], writer: "TreeWriter") -> str:
        return total(start, terms)

    def fenced(self, stages: list["Stage"]) -> list["Stage"]:
        """The stages, with whatever keeps them apart where the clause `fence` cannot."""
        return stages

    def refusing_clashes(self, first: "Stage", source: str, ours: Sequence[str]) -> "Stage":
        """The first stage, made to fail if the source has a column named like one of ours.

        Most engines report such a name as ambiguous without being asked.
        """
        return first

    def filter_barrier(self, key: str) -> str | None:
        """An expression equal to the key, if one must stop filters from reaching the trees."""
        return None

    # dbt

    has_dbt_adapter: ClassVar[bool] = True
    # More config for every model, and for an incremental one.
    dbt_config: ClassVar[Mapping[str, object]] = {}
    dbt_incremental: ClassVar[Mapping[str, object]] = {}
    # Whether the adapter can drop a column from an incremental model.
    dbt_drops_columns: ClassVar[bool] = True
    # A statement to run before each model and test, in its transaction.
    dbt_setup: ClassVar[str] = ""

    def dbt_table_config(self, columns: Iterable[str]) -> dict[str, object]:
        """More config for a table with these columns."""
        return {}

    def row_hash(self, values: Sequence[str]) -> str | None:
        """A text that tells apart every double, and NULL from any value. None if there is none.

        The first value is a string literal.
        """
        return None

    def whole_row(self, relation: str) -> str:
        """One value for `row_hash`, with the names and values of all the relation's columns."""
        return relation

    def now(self, updated: bool) -> str:
        """The time. `updated` is for dbt's incremental models, whose tables may differ in kind."""
        return "CURRENT_TIMESTAMP"

    # Reading the SQL back, to run it in DuckDB

    # DuckDB's SQL for each function that sqlglot does not know, by its name in upper case.
    duckdb_functions: ClassVar[Mapping[str, str]] = {}

    def parse(self, sql: str) -> exp.Expr:
        return sqlglot.parse_one(sql, read=self.sqlglot)

    def in_duckdb(self, node: exp.Expr) -> exp.Expr | None:
        """Mend a node that sqlglot would mistranslate, or return one to take its place."""
        return None


@cache
def load_dialect(name: str, quote: Quote = "auto") -> Dialect:
    if name not in NAMES:
        raise Xgb2SqlError(f"There is no dialect {name!r}. {suggest(name, NAMES)}")
    # The engines' classes build on this package, so they are found by name and not imported.
    kind: type[Dialect] = import_module(f"xgb2sql.dialects.{name}").DIALECT
    return kind(name=name, quote=quote, **read_facts(name))


def tuples(rows: Rows, gap: str) -> str:
    return ",".join(f"{gap}({', '.join(row)})" for row in rows)


def union_of(rows: Rows, alias: str, columns: Sequence[str], gap: str) -> str:
    """In place of VALUES, for the engines that take none after FROM."""
    first, *others = rows
    selects = (f"{gap}SELECT {', '.join(row)}" for row in (map(aliased, first, columns), *others))
    return f"({' UNION ALL'.join(selects)}) AS {alias}"


@cache
def _cast_template(dialect: str, type_name: str) -> str:
    return exp.Cast(this=raw("{0}"), to=exp.DataType.build(type_name)).sql(dialect)


def _precise(value: float) -> str:
    """With more digits wherever a parser that rounds twice could arrive at the next double."""
    off_by = abs(float(Decimal(repr(value)) - Decimal(value)))
    return repr(value) if off_by <= 0.45 * math.ulp(value) else f"{value:#.18g}"


def _name_escape(code: int) -> str:
    return rf"\+{code:06X}" if code > 0xFFFF else rf"\{code:04X}"


def storable(text: str) -> str:
    if re.search("[\0\ud800-\udfff]", text):
        raise Xgb2SqlError(f"{text!a} holds a character that SQL text cannot. Rename it.")
    return text
