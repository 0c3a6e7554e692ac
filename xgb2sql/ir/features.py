"""Raw rows as the trees see them, and the side of a split that each takes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from xgb2sql.ir import float32
from xgb2sql.ir.columns import Column, Value
from xgb2sql.ir.evaluation import Array, Evaluator
from xgb2sql.ir.formulas import Formula, Input
from xgb2sql.ir.model import Below, Feature, Rule
from xgb2sql.ir.scorer import Scorer

UNSEEN = float(2**24 - 1)  # a valid code that no model reaches


def encoded(column: Column, values: Sequence[Any], missing: float | None) -> Array:
    """Doubles, with NaN for NULL. Rounding them, and matching `missing`, is left to the model."""
    if not column.labels and not column.is_open:
        return np.array(values, np.float64)
    codes: dict[Value, float] = {label: code for code, label in enumerate(column.coded)}

    def code(value: Any) -> float:
        if value is None or value != value:
            return math.nan
        if column.is_text:  # training's labels came from Python's str, if from anything else
            return codes.get(str(value), UNSEEN)
        number = float(value) if isinstance(value, str) else value
        return codes.get(number, math.nan if float32.rounded(number) == missing else UNSEEN)

    return np.array([codes[v] if v in codes else code(v) for v in values], np.float64)


class Seen(NamedTuple):
    """Raw columns, as they reach the trees."""

    features: dict[int, Array]  # each in its own precision, with NaN for missing
    offset: Array
    rejected: Array  # the rows that get no score


def prepared(
    scorer: Scorer,
    values: Mapping[int, Sequence[Value]],
    rows: int,
    required: Sequence[Formula] | None = None,
) -> Seen:
    """`values` has every used column, or just one with what is `required` of it alone."""
    evaluate = evaluator(scorer, values, rows)
    known = scorer.features_of[min(values)] if len(values) == 1 else list(scorer.model.used)
    if required is None:
        required = scorer.preparation.required if scorer.preparation else ()
        known = list(scorer.model.used)
    offset = evaluate(
        Input(scorer.offset) if scorer.offset is not None and scorer.offset in values else 0.0
    )
    return Seen(
        {f: as_seen(evaluate(scorer.formula(f)), scorer.model.features[f]) for f in known},
        np.nan_to_num(offset),
        np.isnan(offset) | evaluate.missing(required).any(axis=0),
    )


def evaluator(scorer: Scorer, values: Mapping[int, Sequence[Value]], rows: int) -> Evaluator:
    numbers = {i: encoded(scorer.columns[i], values[i], scorer.missing_in(i)) for i in values}
    return Evaluator(scorer.preparation.shared if scorer.preparation else (), numbers, rows, values)


def offset_of(scorer: Scorer, values: Mapping[int, Sequence[Value]]) -> Array | None:
    return None if scorer.offset is None else np.array(values[scorer.offset], float)


def feature_matrix(scorer: Scorer, values: Mapping[int, Sequence[Value]], rows: int) -> Array:
    """The features by our own formulas, for where the user's code cannot be asked for them."""
    matrix = np.full((rows, len(scorer.model.features)), np.nan)
    for index, seen in prepared(scorer, values, rows).features.items():
        matrix[:, index] = seen
    return matrix


def as_seen(values: Array, feature: Feature) -> Array:
    """The values in the feature's precision, with NaN for all that are missing."""
    with np.errstate(over="ignore"):
        seen: Array = values.astype(np.float32 if feature.precision == "float32" else np.float64)
    if feature.missing is not None:
        seen[seen == feature.missing] = np.nan
    if feature.zero_band:
        seen[np.abs(seen) <= feature.zero_band] = np.nan
    if feature.numbers == "truncate":
        seen[(seen > -1) & (seen < 0)] = 0
    return seen


def goes_left(rule: Rule, seen: Array) -> Array:
    if isinstance(rule, Below):
        return ~(seen >= rule.threshold) if rule.missing_left else seen < rule.threshold
    listed = np.isin(np.floor(seen), list(rule.codes))
    return np.where(np.isnan(seen), rule.missing_left, ~listed)
