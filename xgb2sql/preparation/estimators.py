"""Recognise fitted objects by their classes' names, so that their packages stay optional."""

import warnings
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any

import joblib
import numpy as np
import sklearn

from xgb2sql.common.errors import Xgb2SqlError

RELEASE = tuple(map(int, sklearn.__version__.split(".")[:2]))
TRANSFORMING = ("transform", "_transform", "inverse_transform", "get_support")
PREDICTING = ("predict", "predict_proba", "decision_function")
BEFORE_TRAINING = (
    "Compute its result in the table, fit the pipeline on that without this step, and compile "
    "the whole pipeline again."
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
    elif hasattr(parent := type(fitted).__mro__[1], "predict") and hasattr(parent, "fit"):
        reason = f"it overrides what {parent.__name__} computes"
    return refusal(fitted, place, reason, remedy)


def inside(place: str, name: str) -> str:
    """As scikit-learn names a nested step."""
    return f"{place}__{name}" if place else name


@contextmanager
def quietly() -> Iterator[None]:
    """And in this process, since the tables are small and the calls are many."""
    with warnings.catch_warnings(), np.errstate(all="ignore"), joblib.parallel_config("sequential"):
        for category in RuntimeWarning, FutureWarning, DeprecationWarning:
            warnings.simplefilter("ignore", category)
        warnings.filterwarnings("ignore", module="sklearn|xgboost|category_encoders|imblearn")
        yield
