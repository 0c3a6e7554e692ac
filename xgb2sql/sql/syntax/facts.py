"""The facts about each engine, as the files in the top-level dialects/ folder state them."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Facts:
    """A file lists where its engine differs from these defaults, or from an engine it is `like`."""

    title: str
    sqlglot: str  # the name of the dialect there

    # Numbers
    double: str  # a literal, from {plain} as in 0.1, {exponent} as in 0.1e0, or {precise}
    non_finite: Mapping[str, str] = field(default_factory=dict)  # literals for nan, inf and -inf
    has_infinity: bool = True
    underflow_is_an_error: bool = False  # and not a product of 0
    nan_equals_nan: bool = False  # if so, NULLIF finds a NaN
    is_nan: str = "IS_NAN({0})"  # if not, this does; it is empty where there is no NaN
    quotient_decimals: int | None = None  # a quotient of integers is rounded to so many
    casts_to_exponents: bool = False  # as text, the double 1 is 1.0E0

    # How to read the column {0}, where a cast is not enough
    read_number: str = ""  # as a double, or else fail with the {message}
    read_boolean: str = ""  # as a double, also from a column of numbers
    read_text: str = ""  # so that it equals only the very same text
    padded_text: str = ""  # with the spaces that pad a CHAR(n)
    ignores_trailing_spaces: bool = False  # if so, read_text adds a | after a last space or |

    # Names
    reserved: str
    backticks: bool = False  # around names, where sqlglot would put double quotes
    case_sensitive: bool = False  # for quoted names
    unquoted_names: Literal["lower", "upper", "exact"] = "lower"  # the case that they stand for
    bare_name: str = "[A-Za-z_][A-Za-z0-9_]*"  # matches a name that can go without quotes
    forbidden_in_names: str = "(?!)"  # a regular expression
    default_catalog: str | None = None  # a second name of the session's catalog

    # Strings
    escape: str = r"\u{:04X}"  # a character, from its code
    escape_prefix: str = ""  # goes before a string that has such escapes
    character: str = ""  # where there are no escapes: a character, from its {code} or {utf8} in hex
    ascii_only: bool = False  # escape every other character, in names too
    fragile_too: str = "(?!)"  # a regular expression for more characters that need escaping

    # Functions and clauses
    casts: Mapping[str, str] = field(default_factory=dict)  # by type, where sqlglot's will not do
    extremes: Sequence[str] = ("GREATEST", "LEAST")
    rounding: str = "{function}({0})"  # FLOOR or CEIL, as a double
    not_in: str = "{0} NOT IN ({1})"  # it must never be true for NULL
    pipes: bool = False  # texts are joined with ||, not CONCAT
    fail: str = "CAST({0} AS INT)"  # an integer expression that raises an error with this text
    fence: str = ""  # a clause that keeps the planner from merging a stage into the next
    element: str = "{array}[{position}]"  # this and the next count from 1
    nth_field: str = "SPLIT_PART({line}, ',', {position})"
    split_lines: str = ""  # a relation with each `line` of {text}, if that is better than VALUES
    count_reached: str = ""  # how many of {starts} a {value} reaches, if that is better than CASE

    # Limits
    max_query_bytes: int | None = None
    max_view_bytes: int | None = None
    limit_settings: str = ""  # what to raise on the server, for a query beyond that limit
    max_name_bytes: int | None = None
    max_columns: int | None = None
    max_numbers_in_a_row: int | None = None  # of a table
    max_steps: int | None = None  # CTEs of a preparation, each of which reads the one before
    max_nested_views: int = 15
    free_nesting: int = 14  # CASEs may nest so deep before depth matters more than speed
    needs_short_sums: bool = False  # a long sum must be spread over several columns


def _folder() -> Traversable:
    """An install has the files inside the package, and a clone beside it. Either may be zipped."""
    package: Any = files("xgb2sql")
    places: list[Traversable] = [package / "dialects" / "facts", package.parent / "dialects"]
    for folder in places:
        if (folder / "duckdb.toml").is_file():
            return folder
    raise ImportError(
        f"xgb2sql at {package} lacks its dialects' TOML files. Use its wheel, which is also a zip, "
        "or put the clone's dialects/ folder beside xgb2sql/."
    )


FOLDER = _folder()
NAMES = sorted(f.name.removesuffix(".toml") for f in FOLDER.iterdir() if f.name.endswith(".toml"))


def read_facts(name: str) -> dict[str, Any]:
    own = tomllib.loads((FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    return read_facts(own.pop("like")) | own if "like" in own else own
