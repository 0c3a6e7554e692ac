"""Each shared flag, declared once. Its value goes to the keyword of the same name."""

import csv
from collections.abc import Callable
from typing import Any, TypeVar, get_args

import click

from xgb2sql.options import Quote, Statement
from xgb2sql.sql.dialect import NAMES

Command = TypeVar("Command", bound=Callable[..., Any])


class Flag(click.Option):
    """An option that --help lists under a heading."""

    def __init__(self, *declarations: Any, section: str, **settings: Any) -> None:
        super().__init__(*declarations, **settings)
        self.section = section


def section(title: str, *flags: tuple[str, dict[str, Any]]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for declarations, settings in reversed(flags):
            command = click.option(*declarations.split(), cls=Flag, section=title, **settings)(
                command
            )
        return command

    return add


def flag(declarations: str, text: str, **settings: Any) -> tuple[str, dict[str, Any]]:
    name, _, metavar = declarations.partition("=")
    return name, {"help": text, "metavar": metavar or None, **settings}


def switch(declarations: str, text: str) -> tuple[str, dict[str, Any]]:
    return flag(declarations, text, is_flag=True)


def given(values: dict[str, Any]) -> dict[str, Any]:
    """Leave out the flags that were not used, so that defaults stand in one place."""
    return {name: value for name, value in values.items() if value is not None and value != ()}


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


model = click.argument("model")

dialect = flag("--dialect=NAME", f"One of {', '.join(NAMES)}. Default: duckdb.", type=str.lower)
table = flag("--table=NAME", "The source table, with its schema if needed. Default: features.")
keep = flag("--keep=COLUMN", "Pass a column through, or '*' for all. Repeatable.", multiple=True)
margin = switch("--margin", "Also output the raw margin.")
threshold = flag(
    "--threshold=P", "Predict class 1 above this probability. Default: 0.5.", type=float
)
class_labels = flag("--class-labels=A,B", "Labels for the classes, in order.", type=names)
column = flag(
    "--column columns=FEATURE=SQL",
    "Take a feature from another column or an expression. Repeatable.",
    multiple=True,
)
quote = flag(
    "--quote",
    "Which names to quote. Default: auto, all but plain lower-case ones.",
    type=choice(Quote),
)
merge_trees = switch("--merge-trees", "Merge trees where that makes the SQL smaller and faster.")
max_bytes = flag("--max-bytes=N", "Override the dialect's limit on one statement.", type=int)
output = flag("-o --output=PATH", "Write to a file, or to DIR/ with one file per statement.")
as_json = switch("--json as_json", "Print JSON, for scripts.")
data = flag("--data=FILE", "Your own rows, as CSV or Parquet.")

verify_first = switch("--verify", "Verify first, and emit nothing if that fails.")

_scoring = (keep, margin, threshold, class_labels, column, quote, merge_trees, max_bytes)
scoring = section("Scoring", dialect, table, *_scoring)
scoring_without_table = section("Scoring", dialect, *_scoring)

statement = section(
    "What to create",
    flag(
        "--as statement",
        "Default: select. A function is for Postgres.",
        type=choice(Statement),
    ),
    flag("--name=NAME", "The name of the table, view or function."),
    switch("--replace", "Replace it if it exists."),
)

_rebalancing = section(
    "Rebalancing",
    flag(
        "--train-rate=R", "The share of positives in training; one per class if many.", type=numbers
    ),
    flag("--true-rate=R", "Their share in the population.", type=numbers),
    flag("--negative-fraction=F", "Or: the share of negatives that was kept.", type=float),
    switch("--undo-class-weight", "Correct for the model's scale_pos_weight."),
)

_unsaved = section(
    "What the model file may not say",
    flag("--feature-names=A,B,C", "Names in the order of training. Default: f0,f1,...", type=names),
    flag("--categories=FILE", 'Category labels as JSON: {"feature": ["label of code 0", ...]}.'),
    switch("--category-codes", "Categorical columns not in --categories hold codes, not labels."),
    flag("--missing=X", "A value that also means missing, such as -999.", type=float),
    flag("--iterations=best|all|N", "How many rounds to use. Default: best.", type=iterations),
)

_dump = section(
    "For a dump",
    flag("--objective=NAME", "The objective, such as binary:logistic."),
    flag("--base-score=X", "base_score as xgboost stores it: one number or a list.", type=numbers),
    flag("--num-class=K", "The number of classes or targets.", type=int),
    flag("--num-parallel-tree=N", "Trees per class and round, in a forest.", type=int),
)


def about_the_model(command: Command) -> Command:
    return model(_rebalancing(_unsaved(_dump(command))))
