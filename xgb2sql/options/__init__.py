"""The options that the commands share: those that decide a score, and those for where it runs."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, fields, replace
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

from xgb2sql.common.errors import Xgb2SqlError, flag

FilePath: TypeAlias = str | PathLike[str]
Numbers: TypeAlias = float | Sequence[float]
Quote: TypeAlias = Literal["auto", "always", "never", "columns"]
Statement: TypeAlias = Literal["select", "table", "view", "function"]
Iterations: TypeAlias = Literal["best", "all"] | int
Transform: TypeAlias = Literal["exp", "expm1"]
Categories: TypeAlias = FilePath | Mapping[str, Sequence[Any]]
ReasonLabels: TypeAlias = FilePath | Mapping[str, str]
Jit: TypeAlias = Literal["auto", "always", "never"]
Direction: TypeAlias = Literal["up", "down"]
Data: TypeAlias = Any  # a path, or a table of pandas, polars or Arrow, none of which we import


class ModelKeywords(TypedDict, total=False):
    """What decides a score."""

    columns: Mapping[str, str] | str | Sequence[str] | None
    """Take an input from another column, or from an SQL expression."""
    dummies: str | Sequence[str] | None
    """Raw columns from which pd.get_dummies made features, such as A for A_rent."""
    offset: str | None
    """SQL for xgboost's base_margin, such as LN(exposure). It replaces the intercept."""
    transform: Transform | None
    """Undo a log that was taken of a regression's target."""
    threshold: float | None
    """Predict class 1 above this probability. Default: 0.5."""
    class_labels: Sequence[Any] | None
    """Labels for the classes, in order."""
    train_rate: Numbers | None
    """The share of positives in training; one per class if there are many."""
    true_rate: Numbers | None
    """The share of positives in the population."""
    negative_fraction: float | None
    """In place of the two rates: the share of negatives that was kept."""
    undo_class_weight: bool
    """Correct for the model's scale_pos_weight."""
    feature_names: Sequence[str] | None
    """Names in the order of training, for a model trained on an array. Default: f0, f1, ..."""
    categories: Categories | None
    """Category labels, in the form {"feature": ["label of code 0", ...]}."""
    category_codes: bool
    """Categorical columns without labels in `categories` hold codes, not labels."""
    missing: float | None
    """A value that also means missing, such as -999, or 0 after training on a sparse matrix."""
    iterations: Iterations | None
    """How many rounds to use: best, all or a number. Default: best, but all for a live Booster."""
    objective: str | None
    """A dump's objective, such as binary:logistic."""
    base_score: Numbers | None
    """A dump's base_score, as xgboost stores it: one number or a list."""
    num_class: int | None
    """A dump's number of classes or targets."""
    num_parallel_tree: int | None
    """A dump's trees per class and round, if it is a forest."""


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    columns: Mapping[str, str] | str | Sequence[str] | None = None
    dummies: str | Sequence[str] | None = None
    offset: str | None = None
    transform: Transform | None = None
    threshold: float | None = None
    class_labels: Sequence[Any] | None = None
    train_rate: Numbers | None = None
    true_rate: Numbers | None = None
    negative_fraction: float | None = None
    undo_class_weight: bool = False
    feature_names: Sequence[str] | None = None
    categories: Categories | None = None
    category_codes: bool = False
    missing: float | None = None
    iterations: Iterations | None = None
    objective: str | None = None
    base_score: Numbers | None = None
    num_class: int | None = None
    num_parallel_tree: int | None = None

    def __post_init__(self) -> None:
        require_positive(num_class=self.num_class, num_parallel_tree=self.num_parallel_tree)
        for keyword in "feature_names", "class_labels", "train_rate", "true_rate", "base_score":
            value = getattr(self, keyword)
            # A Series from value_counts is in order of frequency.
            if isinstance(value, Set) or hasattr(value, "keys"):
                raise Xgb2SqlError(
                    f"{keyword} is a {type(value).__name__}. Give a list, in the model's order."
                )

    def over(self, saved: "ModelOptions") -> "ModelOptions":
        """The saved options, with those given here in their place."""
        given = {f.name: v for f in fields(self) if (v := getattr(self, f.name)) is not f.default}
        sampling = dict.fromkeys(("train_rate", "true_rate", "negative_fraction"))
        return replace(saved, **(sampling | given if sampling.keys() & given else given))


class QueryKeywords(TypedDict, total=False):
    """Where the scoring query runs, and what it returns."""

    dialect: str
    """The SQL dialect, such as postgres. Default: duckdb."""
    table: str | None
    """The source table, with its schema if needed. Default: features."""
    keep: str | Sequence[str] | None
    """Columns to pass through, or '*' for all."""
    margin: bool
    """Also output the raw margin."""
    quote: Quote
    """Which names to quote. Default: auto, all but plain lower-case ones."""
    merge_trees: bool
    """Merge trees where that makes the SQL smaller and faster."""
    max_bytes: int | None
    """Override the dialect's limit on one statement."""


class ExplainKeywords(TypedDict, total=False):
    """Why each row has its score."""

    contributions: bool
    """Add each input column's SHAP value, and the baseline. They sum to the margin."""
    reasons: int | None
    """Add so many of the columns that raise the score most, each with its contribution."""
    reason_labels: ReasonLabels | None
    """Words for the reasons, as {"column": "words"}. Columns with the same words are summed."""
    reason_direction: Direction | None
    """With down, reasons are what lowers the score most. Default: up."""
    explain_output: str | None
    """The class or output to explain. Default: the predicted class."""
    explain_where: str | None
    """Explain only the rows that meet this condition on the score columns."""


class JitKeywords(TypedDict, total=False):
    jit: Jit
    """Whether Postgres compiles the trees to make a table. Default: auto, if the rows repay it."""


class SqlKeywords(JitKeywords, ExplainKeywords, QueryKeywords, total=False):
    """Those, and what to create from the query."""

    statement: Statement
    """What to create. Default: select. A function is for Postgres."""
    name: str | None
    """The name of the table, view or function."""
    replace: bool
    """Replace it if it exists."""
    refresh: bool
    """Create the table, or replace its rows and keep the table itself, with its grants."""
    model_version: str | None
    """Add a model_version column with this text, or for 'fingerprint' with the model's."""


@dataclass(frozen=True, kw_only=True)
class SqlOptions:
    dialect: str = "duckdb"
    table: str | None = None
    keep: str | Sequence[str] | None = None
    margin: bool = False
    quote: Quote = "auto"
    merge_trees: bool = False
    max_bytes: int | None = None
    contributions: bool = False
    reasons: int | None = None
    reason_labels: ReasonLabels | None = None
    reason_direction: Direction | None = None
    explain_output: str | None = None
    explain_where: str | None = None
    statement: Statement = "select"
    name: str | None = None
    replace: bool = False
    refresh: bool = False
    model_version: str | None = None
    jit: Jit = "auto"

    def __post_init__(self) -> None:
        require_positive(max_bytes=self.max_bytes, reasons=self.reasons)

    @property
    def kept(self) -> tuple[str, ...]:
        names = as_names(self.keep)
        return ("*",) if "*" in names else names


def require_positive(**counts: int | None) -> None:
    for keyword, count in counts.items():
        if count is not None and count < 1:
            raise Xgb2SqlError(f"{flag(keyword)} is {count}. Give a number of 1 or more.")


def as_names(names: str | Sequence[str] | None) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,)
    return () if names is None else tuple(dict.fromkeys(names))


def as_tuple(numbers: Numbers) -> tuple[float, ...]:
    return tuple(map(float, numbers)) if hasattr(numbers, "__iter__") else (float(numbers),)
