"""Fitted objects: how to recognise them, refuse them, and call them quietly.

They are recognised by their classes' names, so that their packages stay optional.
"""

import warnings
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import joblib
import numpy as np
import sklearn

from xgb2sql.common.errors import Xgb2SqlError
from xgb2sql.ir.model import Model

RELEASE = tuple(map(int, sklearn.__version__.split(".")[:2]))
PIPELINES = ("sklearn.Pipeline", "imblearn.Pipeline")
LIBRARIES = {"pandas", "numpy", "scipy", "sklearn", "imblearn", "joblib", "category_encoders"}
LIBRARIES |= {"feature_engine", "xgboost", "lightgbm", "xgb2sql", "functools", "contextlib", "copy"}
STOCK_FUNCTIONS = (None, np.log, np.log1p, np.sqrt)
TRANSFORMING = ("transform", "_transform", "inverse_transform", "get_support")
PREDICTING = ("predict", "predict_proba", "decision_function")
BEFORE_TRAINING = (
    "Compute its result in the table, fit the pipeline on that without this step, and compile "
    "the whole pipeline again."
)


class OwnCodeError(Xgb2SqlError):
    """The pipeline holds code of the user's, and so has to be traced."""


class Member(NamedTuple):
    """One model inside the user's object, and the steps that make its features."""

    estimator: Any  # None for a Booster or a model file
    model: Model
    steps: tuple[tuple[str, Any], ...]  # each with its place in the object
    place: str

    @property
    def feature_names(self) -> list[str] | None:
        """None if the model was trained on an array."""
        names = [feature.name for feature in self.model.features]
        unnamed = map(self.model.library.unnamed.format, range(len(names)))
        return None if names == list(unnamed) else names

    def names_among(self, columns: Iterable[object]) -> list[str] | None:
        """Its features' names as these columns spell them, where the library has changed them."""
        own = {self.model.library.stored_name(column): str(column) for column in columns}
        return self.feature_names and [own.get(name, name) for name in self.feature_names]

    def features(self, rows: Any) -> Any:
        return transformed(rows, (step for _, step in self.steps))

    def predict(self, rows: Any) -> Any:
        features = self.features(rows)
        return features if self.estimator is None else self.estimator.predict(features)


def transformed(rows: Any, steps: Iterable[Any]) -> Any:
    """A step is a fitted transformer or a plain function."""
    for step in steps:
        rows = getattr(step, "transform", step)(rows)
    return rows


def probabilities(classifier: Any, rows: Any, **keywords: Any) -> Any:
    """With a column for each class or, if there are several targets, for the 1 of each."""
    found = classifier.predict_proba(rows, **keywords)
    return np.column_stack([own[:, -1] for own in found]) if isinstance(found, list) else found


def is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in LIBRARIES


def is_own_code(step: Any) -> bool:
    """Whether it transforms by a function or a method that the user wrote."""
    if kind_of(step, ["sklearn.FunctionTransformer"], TRANSFORMING):
        return step.func not in STOCK_FUNCTIONS or bool(step.func and step.kw_args)
    owners = (kind for kind in type(step).__mro__ if "transform" in vars(kind))
    return not is_library(next(owners, object).__module__) and hasattr(step, "transform")


def passes_through(step: Any) -> bool:
    return step is None or (isinstance(step, str) and step == "passthrough")


def steps_of(named: Iterable[tuple[str, Any]], place: str) -> tuple[tuple[str, Any], ...]:
    """Those of a pipeline's steps that act at prediction, which a sampler does not."""
    return tuple(
        (inside(place, name), step)
        for name, step in named
        if not passes_through(step) and not hasattr(step, "fit_resample")
    )


def kind_of(fitted: Any, known: Container[str], methods: tuple[str, ...]) -> str | None:
    """Such as `sklearn.Pipeline`. None if it is unknown, or overrides one of these methods."""
    if any(method in getattr(fitted, "__dict__", ()) for method in methods):
        return None
    for kind in type(fitted).__mro__:
        if (name := f"{kind.__module__.partition('.')[0]}.{kind.__name__}") in known:
            return name
        if any(method in vars(kind) for method in methods):
            break
    return None


def refusal(fitted: Any, place: str, reason: str, remedy: str = BEFORE_TRAINING) -> Xgb2SqlError:
    where = f" at {place!r}" if place else ""
    return Xgb2SqlError(f"Cannot compile the {type(fitted).__name__}{where}: {reason}. {remedy}")


def unknown(fitted: Any, place: str, known: Container[str], remedy: str) -> Xgb2SqlError:
    base = kind_of(fitted, known, ())
    reason = "xgb2sql does not know it"
    if base:
        reason = f"it overrides what {base.partition('.')[2]} computes"
    elif is_library((parent := type(fitted).__mro__[1]).__module__) and (
        hasattr(parent, "predict") and not is_library(type(fitted).__module__)
    ):
        reason = f"it overrides what {parent.__name__} computes"
    return refusal(fitted, place, reason, remedy)


def inside(place: str, name: str) -> str:
    """The name of a nested step, in scikit-learn's form `outer__inner`."""
    return f"{place}__{name}" if place else name


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the steps' warnings, since we give them odd values on purpose.

    They also stay in this process, because the tables are small and the calls are many.
    """
    with warnings.catch_warnings(), np.errstate(all="ignore"), joblib.parallel_config("sequential"):
        for category in RuntimeWarning, FutureWarning, DeprecationWarning:
            warnings.simplefilter("ignore", category)
        warnings.filterwarnings(
            "ignore", module="sklearn|xgboost|lightgbm|category_encoders|feature_engine|imblearn"
        )
        yield
