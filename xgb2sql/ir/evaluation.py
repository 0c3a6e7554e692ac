"""Formulas applied to arrays. NaN stands for missing, and a label's code for the label."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from xgb2sql.ir.float32 import ROUNDOFF
from xgb2sql.ir.formulas import (
    Call,
    Formula,
    Formulas,
    Function,
    Input,
    Lookup,
    Ramp,
    Shared,
    StepFunction,
    parts,
)

Array: TypeAlias = NDArray[Any]
EXP_ULPS = 4  # float32's exp and log are a few roundings off

FUNCTIONS: dict[Function, Callable[..., Any]] = {
    "sum": lambda *terms: reduce(np.add, terms),
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "greatest": lambda *values: reduce(np.maximum, values),
    "exp": lambda x: np.exp(np.clip(x, -700, 700)),
    "ln": lambda x: np.log(np.where(x > 0, x, np.nan)),
    "sqrt": np.sqrt,
    "coalesce": lambda x, other: np.where(np.isnan(x), other, x),
    "clip": np.clip,
    "without": lambda x, low, high: np.where((x >= low) & (x <= high), np.nan, x),
}


def evaluate(
    wanted: Sequence[Formula], formulas: Formulas, inputs: Mapping[int, Array], rows: int
) -> list[Array]:
    shared: dict[int, Array] = {}

    def value(formula: Formula) -> Array:
        if isinstance(formula, Input):
            return inputs[formula.index]
        if isinstance(formula, Shared):
            if formula.index not in shared:
                shared[formula.index] = value(formulas.shared[formula.index])
            return shared[formula.index]
        return _applied(formula, list(map(value, parts(formula))))

    with np.errstate(all="ignore"):
        return [np.broadcast_to(value(formula), rows) for formula in wanted]


def bounds(formulas: Formulas, low: Array, high: Array) -> tuple[Array, Array]:
    """How low and high the results can be, for inputs in these ranges and float32 arithmetic.

    Every function is monotone in each argument, so its extremes lie at the corners.
    """
    shared: list[tuple[Array, Array]] = []

    def span(formula: Formula) -> tuple[Array, Array]:
        if isinstance(formula, Input):
            return low[:, formula.index], high[:, formula.index]
        if isinstance(formula, Shared):
            return shared[formula.index]
        spans = list(map(span, parts(formula)))
        function = formula.function if isinstance(formula, Call) else None
        corners = zip(*spans, strict=True) if function in ("sum", "greatest") else product(*spans)
        found = np.array(np.broadcast_arrays(*(_applied(formula, list(c)) for c in corners)))
        roundings = len(spans) + EXP_ULPS if function in ("exp", "ln", None) else len(spans)
        slack = np.abs(found).max(axis=0) * ROUNDOFF * (roundings if spans else 1)
        return found.min(axis=0) - slack, found.max(axis=0) + slack

    with np.errstate(all="ignore"):
        for formula in formulas.shared:
            shared.append(span(formula))
        lows, highs = zip(*map(span, formulas.results), strict=True)
    return np.column_stack(lows), np.column_stack(highs)


def _applied(formula: Formula, arguments: list[Array]) -> Array:
    if isinstance(formula, Call):
        return np.asarray(FUNCTIONS[formula.function](*arguments))
    if isinstance(formula, Ramp):
        return np.asarray(np.interp(arguments[0], formula.points, formula.values))
    if not isinstance(formula, StepFunction | Lookup):
        return np.array(formula)
    (x,) = arguments
    if isinstance(formula, StepFunction):
        table, places = formula.values, np.searchsorted(formula.cuts, x, side="right")
    else:
        table, places = (*formula.values, formula.when_unseen), np.fmin(x, len(formula.values))
    values = np.array([*table, formula.when_missing], float)
    return np.asarray(values[np.where(np.isnan(x), -1, places).astype(int)])
