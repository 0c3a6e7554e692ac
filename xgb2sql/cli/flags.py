"""Each shared flag, declared once. It takes its meaning from the keyword of the same name."""

import csv
from collections.abc import Callable
from typing import Any, TypeVar, get_args

import click

from xgb2sql.api import ToSql
from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.options import Direction, Jit, Quote, Statement, Transform
from xgb2sql.options.declaration import keywords_of
from xgb2sql.sql.syntax.dialect import NAMES

Command = TypeVar("Command", bound=Callable[..., Any])


class Flag(click.Option):
    """An option that --help lists under a heading."""

    def __init__(self, *declarations: Any, section: str, keywords: Any, **settings: Any) -> None:
        super().__init__(*declarations, **settings)
        self.section = section
        self.help = self.help or keywords_of(keywords)[self.name or ""].meaning
        self.help += " Repeatable." * self.multiple


def section(
    title: str, keywords: Any, *flags: tuple[str, dict[str, Any]]
) -> Callable[[Command], Command]:
    """`keywords` is the TypedDict that explains the flags that have no text of their own."""

    def add(command: Command) -> Command:
        for names, settings in reversed(flags):
            settings = {"cls": Flag, "section": title, "keywords": keywords, **settings}
            command = click.option(*names.split(), **settings)(command)
        return command

    return add


def flag(declarations: str, text: str = "", **settings: Any) -> tuple[str, dict[str, Any]]:
    name, _, metavar = declarations.partition("=")
    return name, {"help": text, "metavar": metavar or None, **settings}


def switch(declarations: str, text: str = "") -> tuple[str, dict[str, Any]]:
    return flag(declarations, text, is_flag=True)


def given(values: dict[str, Any]) -> dict[str, Any]:
    """Leave out the flags that were not used, so that defaults stand in one place."""
    return {name: value for name, value in values.items() if value is not None and value != ()}


def verifying_data(options: dict[str, Any]) -> dict[str, Any]:
    """A model file's types are settled, so rows can only be meant for checking."""
    return options | {"verify": True} if "data" in options else options


def refuse_beside_emit_sql(options: dict[str, Any], *names: str) -> None:
    if used := [f"--{name}" for name in names if options.get(name) not in (None, False)]:
        raise Xgb2SqlError(f"--emit-sql only prints a query. Leave out {', '.join(used)}.")


def choice(literal: object) -> "click.Choice[str]":
    return click.Choice(get_args(literal), case_sensitive=False)


def names(text: str) -> list[str]:
    return next(csv.reader([text.replace("\n", " ")], skipinitialspace=True))


def numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.strip("[]").split(",")]
    except ValueError:
        raise ValueError(
            f"{text!r} is not a number such as 0.055, or a list such as 0.2,0.8"
        ) from None


def iterations(text: str) -> int | str:
    return int(text) if text.isdecimal() else text.lower()


def dialect(default: str = "duckdb") -> tuple[str, dict[str, Any]]:
    return flag("--dialect=NAME", f"One of {', '.join(NAMES)}. Default: {default}.", type=str.lower)


model = click.argument("model")

output = flag("-o --output=PATH", "Write to a file, or to DIR/ with one file per statement.")
as_json = switch("--json as_json", "Print JSON, for scripts.")
data = flag("--data=FILE")
expected = flag("--expected=COLUMN", multiple=True)

_jit = flag("--jit", type=choice(Jit))
_scoring = (
    flag("--keep=COLUMN", multiple=True),
    switch("--margin"),
    flag("--threshold=P", type=float),
    flag("--class-labels=A,B", type=names),
    flag("--column columns=FEATURE=SQL", multiple=True),
    flag("--quote", type=choice(Quote)),
    switch("--merge-trees"),
    flag("--max-bytes=N", type=int),
)
scoring = section("Scoring", ToSql, dialect(), flag("--table=NAME"), *_scoring)
scoring_in_dbt = section("Scoring", ToSql, dialect("that of the dbt profile"), *_scoring, _jit)

explaining = section(
    "Explanations",
    ToSql,
    switch("--contributions"),
    flag("--reasons=N", type=int),
    flag("--reason-labels=FILE"),
    flag("--reason-direction", type=choice(Direction)),
    flag("--explain-output=NAME"),
    flag("--explain-where=SQL"),
)

statement = section(
    "What to create",
    ToSql,
    flag("--as statement", type=choice(Statement)),
    flag("--name=NAME"),
    switch("--replace"),
    switch("--refresh"),
    flag("--model-version=TEXT"),
    _jit,
)

checking_first = section("Checking", ToSql, switch("--verify"), data, expected)

_rebalancing = section(
    "Rebalancing",
    ToSql,
    flag("--train-rate=R", type=numbers),
    flag("--true-rate=R", type=numbers),
    flag("--negative-fraction=F", type=float),
    switch("--undo-class-weight"),
)

_unsaved = section(
    "What the model file may not say",
    ToSql,
    flag("--feature-names=A,B,C", type=names),
    flag("--categories=FILE"),
    switch("--category-codes"),
    flag("--missing=X", type=float),
    flag("--iterations=best|all|N", type=iterations),
    flag("--dummies=A,B", type=names),
    flag("--offset=SQL"),
    flag("--transform", type=choice(Transform)),
)

_dump = section(
    "For a dump",
    ToSql,
    flag("--objective=NAME"),
    flag("--base-score=X", type=numbers),
    flag("--num-class=K", type=int),
    flag("--num-parallel-tree=N", type=int),
)


def about_the_model(command: Command) -> Command:
    return model(_rebalancing(_unsaved(_dump(command))))
