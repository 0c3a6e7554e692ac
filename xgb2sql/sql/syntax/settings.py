"""What differs between engines, as the files in dialects/ state it."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

# Inside the package once it is installed, and beside it in a clone.
FOLDER = next(filter(Path.is_dir, (p / "dialects" for p in Path(__file__).parents[2:4])))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A file lists those in which its engine departs from these, or from one that it is `like`."""

    title: str
    sqlglot: str
    # Numbers
    double: str  # a literal, from {plain} as in 0.1, {exponent} as in 0.1e0, or {precise}
    non_finite: Mapping[str, str] = field(default_factory=dict)  # literals for nan, inf and -inf
    has_infinity: bool = True
    nan_equals_nan: bool = False  # so NULLIF finds it
    is_nan: str = "IS_NAN({0})"  # otherwise; empty if the engine has no NaN
    quotient_decimals: int | None = None  # to which a quotient of integers is rounded
    casts: Mapping[str, str] = field(default_factory=dict)  # templates by type, if not sqlglot's
    casts_to_exponents: bool = False  # as text, the double 1 is 1.0E0
    extremes: Sequence[str] = ("GREATEST", "LEAST")
    not_in: str = "{0} NOT IN ({1})"  # never true for NULL
    # How to read the column {0}, where a cast is not enough
    read_number: str = ""  # it may fail with the {message}
    read_boolean: str = ""  # as a double, also from a column of numbers
    read_text: str = ""  # so that it equals only the very same text
    padded_text: str = ""  # with the spaces that pad a CHAR(n)
    ignores_trailing_spaces: bool = False  # so read_text adds a | after a last space or |
    # Names and text
    backticks: bool = False  # around names, where sqlglot would put double quotes
    reserved: str
    case_sensitive: bool = False  # for quoted names
    bare_is_upper: bool = False  # a name without quotes means its upper case, not its lower
    bare_is_exact: bool = False  # or means neither, but just what it says
    bare_name: str = "[A-Za-z_][A-Za-z0-9_]*"  # a regular expression
    forbidden_in_names: str = "(?!)"  # a regular expression
    substitutes_variables: bool = False
    substitutes_aliases: bool = False  # into the rest of their own SELECT
    renames_duplicates: bool = False
    clash_guard: str = ""  # a clause that fails with {message} if the source has any of {names}
    mapped_in_names: str = "(?!)"  # what a Delta table takes only with column mapping
    escape: str = r"\u{:04X}"  # a template for a character's code, in a string
    escape_prefix: str = ""  # of a string that has backslash escapes
    ascii_only: bool = False  # escape all else, in names too
    character: str = ""  # without escapes: one character, from its {code} or its {utf8} in hex
    fragile_too: str = "(?!)"  # a regular expression: more characters to write in one of those ways
    pipes: bool = False  # join texts with ||, not CONCAT
    # Limits
    max_query_bytes: int | None = None
    max_view_bytes: int | None = None
    limit_settings: str = ""  # what to raise on the server, for a query beyond that limit
    max_name_bytes: int | None = None
    max_columns: int | None = None
    max_numbers_in_a_row: int | None = None  # of a table
    # The shape of the query
    fence: str = ""  # a clause that keeps a stage from being merged into the next
    fence_join: str = ""  # or a join in the next that does, and adds only the column {0}
    lateral_views: bool = False  # so that a filter on a view need not pass a fence
    free_nesting: int = 14  # levels of CASE that may nest for speed and size alone
    compacts: bool = True  # where that makes a model fit
    fill_missing: bool = False
    lookup_levels: int = 0  # with fill_missing: the most levels of a tree to walk through lists
    step_cost: float = 1  # below 1, narrower levels are walked too, for shorter SQL
    constant_list: str = "[{values}]"  # one of those lists, of this {type}
    to_float32: str = ""  # rounds {0} as xgboost does, to shorten the thresholds in them
    walks_arrays: bool = False  # the trees are constants, not CASEs, and have no compact form
    max_in_java: int = 0  # splits and terms; Spark compiles so many, and interprets more
    keeps_all_by: Literal["except", "row", "no way"] = "except"
    names_values: bool = True  # VALUES takes names for its columns
    values_function: bool = False  # VALUES is a table function, with the columns c1, c2, ...
    fail: str = "CAST({0} AS INT)"  # an integer that raises an error with this text
    # Explanations; sql/explain/ has the details
    row_key: Literal["bins", "number", "none"] | None = None  # without it, they are refused
    window_stops_filters: bool = False  # a window that changes nothing keeps them from the trees
    element: str = "{array}[{position}]"  # this and the next count from 1
    nth_field: str = "SPLIT_PART({line}, ',', {position})"
    split_lines: str = ""  # a relation with each `line` of {text}, if that is better than VALUES
    count_reached: str = ""  # how many of {starts} a {value} reaches, if that is better than CASE
    # Statements; sql/target.py has the words that their templates may use
    table_properties: str = ""  # after the name in CREATE TABLE
    create_like: str = (
        "CREATE TABLE IF NOT EXISTS {table}{properties} AS SELECT * FROM {draft} LIMIT 0"
    )
    replaces_tables: bool = True
    swap: Sequence[str] = ()  # otherwise: put {draft} in the place of {table}
    replace_view: str = ""  # without CREATE OR REPLACE
    before_replacing_view: str = ""  # a statement that fails if {table} is not one to replace
    copies_grants: bool = False
    replacing_loses: str = ""  # what deserves a note
    refresh: Sequence[str] = ()  # give {table} the rows of {draft}, or fail if the columns differ
    version_type: str = "TEXT"  # of model_version, which a refresh may lengthen
    refreshing_needs: str = ""  # what deserves a note
    drops_in_backticks: bool = False  # though all other statements quote names with "
    temporary_draft: bool = False
    view_source: Literal["any", "qualified", "as qualified"] = "any"  # as the view itself
    views_keep_all: bool = True
    keeping_all_needs: str = ""  # a version
    default_schema: str = ""  # where CREATE puts a bare name, which DROP may find elsewhere
    default_catalog: str | None = None  # a name for a catalog that has another, too
    omits_schemas: bool = False  # a.t may be database.table, too
    plpgsql: bool = False
    planning_advice: str = ""  # for a model of many trees or features
    jit_advice: Sequence[str] = ()  # for a query that cannot set JIT, if the engine has Postgres's
    dbt_incremental: Mapping[str, str] = field(default_factory=dict)  # further model config
    # For verify: DuckDB's SQL for each function that sqlglot does not know, by upper-case name
    in_duckdb: Mapping[str, str] = field(default_factory=dict)


def read_settings(name: str) -> dict[str, Any]:
    own = tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    return read_settings(own.pop("like")) | own if "like" in own else own
