"""The options that decide a score. `compile` takes them, and a saved predictor keeps them."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import fields, replace
from typing import Any, Literal, TypeAlias

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.options.declaration import PYTHON_ONLY, SCORING, Options, option
from xgb2sql.options.sql import ExplainOptions
from xgb2sql.options.values import (
    FilePath,
    Names,
    Numbers,
    parse_names,
    parse_numbers,
    require_positive,
)

Categories: TypeAlias = FilePath | Mapping[str, Sequence[Any]]
Bands: TypeAlias = Mapping[str, float | None] | str

DECIDING = "Points and bands"
REBALANCING, NOT_IN_FILE, DUMP = "Rebalancing", "What the model file may not say", "For a dump"


def _parse_iterations(text: str) -> int | str:
    return int(text) if text.isdecimal() else text.lower()


class CodeOptions(Options):
    """The user's own code is read once. What comes of it is saved, and the code itself is not."""

    prepare: Any = option(
        PYTHON_ONLY,
        "A function from raw rows to the model's input, a fitted transformer, or a list of those. "
        "It needs `data`.",
    )
    freeze: bool = option(
        PYTHON_ONLY,
        "`data` holds the training rows: take what the code computes over its batch, such as a "
        "median, from them.",
        default=False,
    )


class ModelOptions(Options):
    columns: Mapping[str, str] | Names | None = option(
        SCORING,
        "Take an input from another column, or from an SQL expression.",
        "FEATURE=SQL",
        repeatable=True,
    )
    dummies: Names | None = option(
        NOT_IN_FILE,
        "Raw columns from which pd.get_dummies made features, such as A for A_rent.",
        "A,B",
        parse=parse_names,
    )
    offset: str | None = option(
        NOT_IN_FILE,
        "SQL for a base_margin or init_score, such as LN(exposure). It replaces the intercept.",
        "SQL",
    )
    transform: Literal["exp", "expm1"] | None = option(
        NOT_IN_FILE,
        "Undo a log that was taken of a regression's target.",
        hidden_in=("calibration",),
    )
    threshold: float | None = option(
        SCORING,
        "Predict class 1 above this probability. Default: 0.5.",
        "P",
        hidden_in=("calibration", "drift"),
    )
    class_labels: Sequence[Any] | None = option(
        SCORING, "Labels for the classes, in order.", "A,B", parse=parse_names
    )
    points: Sequence[float] | None = option(
        DECIDING,
        "Add points. With 600,50,20 they are 600 at odds of 50 to 1 against class 1, and 20 more "
        "each time the odds double.",
        "BASE,ODDS,PDO",
        parse=parse_numbers,
    )
    bands: Bands | None = option(
        DECIDING,
        "Add band: the first whose lower bound the points, or else the score, reach.",
        "A:720,B:660,C",
    )
    train_rate: Numbers | None = option(
        REBALANCING,
        "The share of positives in training; one per class if there are many.",
        "R",
        parse=parse_numbers,
    )
    true_rate: Numbers | None = option(
        REBALANCING, "The share of positives in the population.", "R", parse=parse_numbers
    )
    negative_fraction: float | None = option(
        REBALANCING, "In place of the two rates: the share of negatives that was kept.", "F"
    )
    undo_class_weight: bool = option(
        REBALANCING, "Correct for the model's scale_pos_weight.", default=False
    )
    feature_names: Sequence[str] | None = option(
        NOT_IN_FILE,
        "Names in the order of training, for a model trained on an array. Default: f0, f1, "
        "..., or LightGBM's Column_0, Column_1, ...",
        "A,B,C",
        parse=parse_names,
    )
    categories: Categories | None = option(
        NOT_IN_FILE, 'Category labels, in the form {"feature": ["label of code 0", ...]}.', "FILE"
    )
    category_codes: bool = option(
        NOT_IN_FILE,
        "Categorical columns without labels in `categories` hold codes, not labels.",
        default=False,
    )
    missing: float | None = option(
        NOT_IN_FILE,
        "A value that also means missing, such as -999, or 0 after training on a sparse matrix.",
        "X",
    )
    iterations: Literal["best", "all"] | int | None = option(
        NOT_IN_FILE,
        "How many rounds to use: best, all or a number. Default: best, but all for a live Booster.",
        "best|all|N",
        parse=_parse_iterations,
    )
    objective: str | None = option(DUMP, "A dump's objective, such as binary:logistic.", "NAME")
    base_score: Numbers | None = option(
        DUMP,
        "A dump's base_score, as xgboost stores it: one number or a list.",
        "X",
        parse=parse_numbers,
    )
    num_class: int | None = option(DUMP, "A dump's number of classes or targets.", "K")
    num_parallel_tree: int | None = option(
        DUMP, "A dump's trees per class and round, if it is a forest.", "N"
    )

    def __post_init__(self) -> None:
        require_positive(num_class=self.num_class, num_parallel_tree=self.num_parallel_tree)
        for keyword in "feature_names", "class_labels", "train_rate", "true_rate", "base_score":
            value = getattr(self, keyword)
            # A set has no order, and a Series from value_counts is in order of frequency.
            if isinstance(value, Set) or hasattr(value, "keys"):
                raise Xgb2SqlError(
                    f"{keyword} is a {type(value).__name__}. Give a list, in the model's order."
                )
        if isinstance(self.points, Set) or hasattr(self.points, "keys"):
            raise Xgb2SqlError("points must be in order. Give a tuple, such as (600, 50, 20).")

    def over(self, saved: "ModelOptions") -> "ModelOptions":
        """The saved options, with those given here in their place."""
        given = {f.name: v for f in fields(self) if (v := getattr(self, f.name)) is not f.default}
        sampling = dict.fromkeys(("train_rate", "true_rate", "negative_fraction"))
        return replace(saved, **(sampling | given if sampling.keys() & given else given))


class SavedOptions(ExplainOptions, ModelOptions):
    """All the options that a saved predictor can hold."""
